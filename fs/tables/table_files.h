/* .tables: tables, rows and families as directories, and cells as files, by node id. Threads and
 * errors are as in fs.h. A node that has been forgotten is -ESTALE until it is looked up again.
 *
 * The store changes unknown to the mount, so every answer comes from the store, and the kernel may
 * keep no name, listing or page. docs/reference/tables-as-files.md has what users see. */
#pragma once

#include "fs/views/node.h"

#define TABLES_NAME ".tables"

struct held_times;
struct tables;

/* Borrows `fs`, its store and `held_times` until tables_close. `is_shared` is as in
 * fs/views/access.h.
 */
int tables_open(struct fs *fs, struct held_times *held_times, bool is_shared, struct tables **out,
                vv_error *err);

/* Also closes the files and listings that are left, without putting anything. Accepts NULL. */
void tables_close(struct tables *t);

/* ---- Nodes ---- */

/* Gives the .tables in `dir`, which is the root, .versions, or the root of a view of `time`. */
int tables_enter(struct tables *t, uint64_t dir, int64_t time, struct node *out);

/* The parent may lie outside .tables. */
int tables_parent(struct tables *t, uint64_t id, uint64_t *out);

/* With `is_creating`, a row or family without cells is found, for a cell to be made in it. */
int tables_lookup(struct tables *t, struct caller caller, struct fs_name name, bool is_creating,
                  struct node *out);

/* Whether `is_creating` could make a difference in that directory. */
bool tables_can_grow(struct tables *t, uint64_t dir);

int tables_getattr(struct tables *t, struct caller caller, uint64_t id, struct node *out);
int tables_readlink(struct tables *t, uint64_t id, char out[static FS_MAX_TARGET + 1]);

/* -EROFS or -EACCES unless the caller may change it. */
int tables_check_writable(struct tables *t, struct caller caller, uint64_t id);

/* ---- Names ---- */

/* Stores nothing: the row or family can be entered until it has a cell or is removed. */
int tables_mkdir(struct tables *t, struct caller caller, struct fs_name name, struct node *out);
int tables_rmdir(struct tables *t, struct caller caller, struct fs_name name);
int tables_unlink(struct tables *t, struct caller caller, struct fs_name name);

/* Moves a cell, in one batch. A directory is -EXDEV, so that mv copies it, unless that would drop
 * versions. */
int tables_rename(struct tables *t, struct caller caller, struct fs_name from, struct fs_name to,
                  bool may_replace);

/* ---- Listings ---- */

/* It shows the instant at which it was last read from the start, and keeps that readable. */
struct table_listing;

int table_listing_open(struct tables *t, struct caller caller, uint64_t dir,
                       struct table_listing **out);
void table_listing_close(struct table_listing *l);

/* As fs_list, with node ids. One thread at a time. A cookie is good for its own listing only. */
int table_listing_read(struct table_listing *l, struct caller caller, uint64_t cookie,
                       fs_entry_visitor *visit, void *context);

/* ---- Files ---- */

/* What is written to it is a buffer, which others see once it has been put. After a write has
 * failed, so does all that follows, and the cell keeps its value. */
struct table_file;

/* `flags` are open(2)'s. */
int table_file_open(struct tables *t, struct caller caller, uint64_t id, int flags,
                    struct table_file **out);
int table_file_create(struct tables *t, struct caller caller, struct fs_name name, int flags,
                      struct node *node, struct table_file **out);

/* A read from the start takes the cell's newest value, and later ones go on with that. */
ssize_t table_file_read(struct table_file *f, uint64_t offset, size_t len, void *out);

#define TABLE_FILE_END UINT64_MAX /* As an offset: after whatever the cell holds at the put. */

/* `writer` tells processes apart, or is 0. */
int table_file_write(struct table_file *f, uint64_t writer, uint64_t offset, vv_slice data);
int table_file_truncate(struct table_file *f, uint64_t size);

/* The kernel names no file for O_TRUNC, so this goes to one that the caller is opening, if any.
 * Otherwise it is a put. */
int tables_truncate(struct tables *t, struct caller caller, uint64_t id, uint64_t size);

uint64_t table_file_size(const struct table_file *f);

/* Whether it has been created or emptied by its open, and not written since. */
bool table_file_is_blank(struct table_file *f);
pid_t table_file_opener(const struct table_file *f); /* A thread. */

/* Whether all that is yet to be put was written by one process, and not by this one. */
bool table_file_is_anothers(struct table_file *f, uint64_t closer);

int table_file_put(struct table_file *f);  /* The buffer, if it has changed. */
int table_file_sync(struct table_file *f); /* Puts, and makes every commit durable. */

/* Puts buffered writes, unless that has been tried. A blank file is put only if the cell has not
 * changed since it was opened. */
void table_file_close(struct table_file *f);
