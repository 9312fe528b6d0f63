/* The filesystem's table: every key and value but for file content, which is chunks.h's. Reads
 * return 1, or 0 for something that is not there. docs/format.md has the layouts. */
#pragma once

#include <pthread.h>

#include "base/buf.h"
#include "fs/core/fs.h"

enum rows_family {
    FAMILY_ENTRY,
    FAMILY_META,
    FAMILY_XATTR,
    FAMILY_LINK,
    FAMILY_DATA,
};

#define FAMILY_BIT(family) (UINT64_C(1) << (family))

#define ROWS_ID_END FS_NO_HISTORY_BIT

enum {
    ROWS_MAX_CLIMB = 1 << 20 /* A longer chain of parents is taken for a loop. */
};

struct rows {
    struct varve *db;
    struct varve_table *table;
    /* The same families, without history. A branch has none until it has such a file. */
    struct varve_table *_Atomic scratch;
    struct varve_table
        *marks;    /* Has the purge marks of all trees. It is the main tree's scratch. */
    uint64_t seed; /* Of the hash of names. */
};

/* Where an inode's row is, and each entry that leads to it. */
static inline struct varve_table *rows_table_of(const struct rows *rows, uint64_t id) {
    return fs_keeps_history(id) ? rows->table : rows->scratch;
}

/* Makes the tables, the header and the root if they are missing. */
int rows_open(struct varve *db, struct rows *out, vv_error *err);

/* The same, making nothing. Returns 0 if the header is missing, and leaves the tables NULL if they
 * are too. They stay set if the header cannot be read. */
int rows_find(struct varve *db, struct rows *out, vv_error *err);

/* The schema of the filesystem's tables, under another name. */
struct varve_schema rows_schema(const char *name, bool no_history);

/* Adds the header to the batch, with a new seed for the hash of names. */
int rows_put_header(struct rows *rows, struct varve_batch *batch, vv_error *err);

/* No id at or above the limit has been handed out. A missing limit is damage. */
int rows_get_id_limit(const struct rows *rows, uint64_t *limit, vv_error *err);
void rows_put_id_limit(const struct rows *rows, struct varve_batch *batch, uint64_t limit);

/* Hands out inode ids, each at most once in the life of a store. */
struct id_source {
    pthread_mutex_t mu;
    uint64_t next;
    uint64_t limit; /* As stored. Both are 0 until the first id is taken. */
};

int ids_take(struct id_source *ids, const struct rows *rows, uint64_t *out, vv_error *err);

/* ---- Keys and cells, for scans made elsewhere ---- */

#define ROWS_ATTR "attr" /* Qualifiers of FAMILY_META. */
#define ROWS_SAVED "saved"
#define ROWS_TARGET "target"
#define ROWS_PURGED "purged" /* Only in the table without history, for ids of the other. */

/* Room for a key or a small value. The longest is an entry's row, so none needs the heap. */
struct rows_key {
    size_t len;
    uint8_t bytes[2 * sizeof(uint64_t) + FS_MAX_NAME];
};

/* Each starts `key` afresh. */
vv_slice rows_id_key(struct rows_key *key, uint64_t id);
vv_slice rows_orphan_key(struct rows_key *key, uint64_t id);
vv_slice rows_entry_key(const struct rows *rows, struct rows_key *key, struct fs_name name);

/* Columns and queries borrow the keys that they are given. */
struct varve_column rows_entry_column(const struct rows *rows, struct rows_key *row,
                                      struct fs_name name);
struct varve_column rows_link_column(struct rows_key *row, struct rows_key *qualifier, uint64_t id,
                                     struct fs_name name);

struct varve_query rows_inode_query(struct rows_key *row, struct fs_ref file, uint64_t families);

struct varve_query rows_entry_query(const struct rows *rows, struct rows_key *row,
                                    struct fs_name name, int64_t as_of);

/* The entries whose cookies are above `cookie`. */
struct varve_query rows_entries_query(struct rows_key *from, struct rows_key *to, struct fs_ref dir,
                                      uint64_t cookie);

struct varve_query rows_orphans_query(struct rows_key *from, struct rows_key *to);

/* For a cell whose rows_id_of is 0. Returns 1 and an orphan, or 0 if it is the header's. */
int rows_decode_orphan(const struct varve_cell *cell, uint64_t *id, vv_error *err);

/* The inode, or an entry's directory; 0 for the header and the list of orphans. */
uint64_t rows_id_of(vv_slice row);

/* These return 1, or -EBADMSG. */
int rows_decode_name(vv_slice row, char name[static FS_MAX_NAME + 1], vv_error *err);
int rows_decode_entry(const struct varve_cell *cell, char name[static FS_MAX_NAME + 1],
                      struct fs_entry *out, vv_error *err);
int rows_decode_link(const struct varve_cell *cell, uint64_t *dir,
                     char name[static FS_MAX_NAME + 1], vv_error *err);
int rows_decode_attr(const struct varve_cell *cell, struct fs_attr *out, vv_error *err);

/* Puts what a cell holds at another column. A blob is shared. */
void rows_put_copy(struct varve_batch *batch, struct varve_table *table,
                   const struct varve_column *column, const struct varve_cell *cell);

/* ---- Inodes ---- */

int rows_get_attr(const struct rows *rows, struct fs_ref file, struct fs_attr *out, vv_error *err);
void rows_put_attr(const struct rows *rows, struct varve_batch *batch, const struct fs_attr *attr);

/* The same for a directory of which only the entries have changed. If those keep no history, the
 * attributes go to the table without history too. */
void rows_put_entry_counts(const struct rows *rows, struct varve_batch *batch,
                           const struct fs_attr *dir);

/* Deletes that second copy of the attributes, when a directory goes back to keeping history. */
void rows_delete_entry_counts(const struct rows *rows, struct varve_batch *batch, uint64_t id);

int rows_get_target(const struct rows *rows, struct fs_ref link, char out[static FS_MAX_TARGET + 1],
                    vv_error *err);
void rows_put_target(const struct rows *rows, struct varve_batch *batch, uint64_t id,
                     const char *target);

/* The commit times of this cell are the file's versions. */
void rows_put_saved(const struct rows *rows, struct varve_batch *batch, uint64_t id);

void rows_put_orphan(const struct rows *rows, struct varve_batch *batch, uint64_t id);
void rows_adopt_orphan(const struct rows *rows, struct varve_batch *batch, uint64_t id);

/* rows_put_orphan for a file that is made without a name. It needs FEATURE_TMPFILES. The file is
 * also put in an index by directory, which it must leave when it is linked or deleted. */
void rows_put_tmpfile(const struct rows *rows, struct varve_batch *batch, uint64_t id,
                      uint64_t dir);
void rows_unindex_tmpfile(const struct rows *rows, struct varve_batch *batch, uint64_t id,
                          uint64_t dir);

/* That index: of one directory, or with 0 of all. A cell of it gives an id, or 0 if malformed. */
struct varve_query rows_tmpfiles_query(struct rows_key *from, struct rows_key *to, uint64_t dir);
uint64_t rows_indexed_tmpfile(const struct varve_cell *cell);

/* For an orphan's cell: the directory in which such a file was made, or else 0. */
uint64_t rows_tmpfile_dir(const struct varve_cell *cell);

/* Deletes the inode's row, and the one that lists it as an orphan. */
void rows_delete_orphan(const struct rows *rows, struct varve_batch *batch, uint64_t id);

/* A negative result ends the listing and is returned. */
typedef int rows_orphan_visitor(void *context, uint64_t id, vv_error *err);
int rows_list_orphans(const struct rows *rows, rows_orphan_visitor *visit, void *context,
                      vv_error *err);

/* Opens a scan of one family of the inode's row. */
int rows_scan_family(const struct rows *rows, struct fs_ref file, enum rows_family family,
                     struct varve_scan **out, vv_error *err);

/* ---- Extended attributes ---- */

/* The caller frees *out with varve_cell_free. */
int rows_get_xattr(const struct rows *rows, struct fs_ref file, const char *name,
                   struct varve_cell **out, vv_error *err);
void rows_put_xattr(const struct rows *rows, struct varve_batch *batch, uint64_t id,
                    const char *name, vv_slice value);
void rows_delete_xattr(const struct rows *rows, struct varve_batch *batch, uint64_t id,
                       const char *name);

/* Appends each name and a NUL. */
int rows_list_xattrs(const struct rows *rows, struct fs_ref file, struct buf *out, vv_error *err);

/* ---- Names, of at most FS_MAX_NAME bytes: rows_names.c ---- */

/* Sets *id to 0 if the name is not there. */
int rows_get_entry(const struct rows *rows, struct fs_ref dir, const char *name, uint64_t *id,
                   vv_error *err);

/* Visits the entries whose cookies are above `cookie`. */
int rows_list_entries(const struct rows *rows, struct fs_ref dir, uint64_t cookie,
                      fs_entry_visitor *visit, void *context, vv_error *err);

/* Reads a directory's entries a page at a time, with no scan open in between. */
struct entry_reader {
    struct fs_ref dir;
    uint64_t cookie; /* Of the last entry that was returned. */
    struct buf page;
    size_t offset;
    bool is_last_page;
};

static inline struct entry_reader entry_reader_start(struct fs_ref dir) {
    return (struct entry_reader){.dir = dir, .cookie = FS_COOKIE_START};
}

/* The entry's name is borrowed until the next call on the reader. */
int entry_reader_next(const struct rows *rows, struct entry_reader *reader, struct fs_entry *out,
                      vv_error *err);

/* Frees its memory. It can still go on from where it was. */
void entry_reader_release(struct entry_reader *reader);

/* Visits all entries in that way, so a visitor may take long. A negative result ends the walk and
 * is returned. To go through subdirectories too, use tree_walk.h. */
typedef int rows_entry_walker(void *context, const struct fs_entry *entry, vv_error *err);
int rows_walk_entries(const struct rows *rows, struct fs_ref dir, rows_entry_walker *visit,
                      void *context, vv_error *err);

/* Both change the directory's entry and the inode's link back to it. */
void rows_put_name(const struct rows *rows, struct varve_batch *batch, struct fs_name name,
                   const struct fs_attr *inode);
void rows_delete_name(const struct rows *rows, struct varve_batch *batch, struct fs_name name,
                      uint64_t id);

/* One of the names that the inode has. */
int rows_get_link(const struct rows *rows, struct fs_ref file, uint64_t *dir,
                  char name[static FS_MAX_NAME + 1], vv_error *err);

/* ---- What a purge leaves ---- */

/* Marks an inode whose past is about to lose names to a purge: a file's links, or a directory's
 * entries. */
void rows_put_purge_mark(const struct rows *rows, struct varve_batch *batch, uint64_t id);

/* Returns whether the inode has been marked after that time. */
int rows_has_purge_mark(const struct rows *rows, uint64_t id, int64_t time, vv_error *err);

/* Returns whether the cell is an entry that was purged, but had to stay in a row that other files
 * have used. The functions above leave those out. */
int rows_is_purged(const struct rows *rows, const struct varve_cell *cell, vv_error *err);

/* Takes purged names off the link count, and a directory's size, in attributes of a past time. */
int rows_discount_purged(const struct rows *rows, int64_t as_of, struct fs_attr *attr,
                         vv_error *err);
