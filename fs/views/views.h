/* The main tree or a branch as a mount shows it, by node id: the present with .snapshots, .versions
 * and .varve, or one past time. All reading goes through here; live nodes are changed through fs.h.
 * Threads and errors are as in fs.h. A node that thinning or a purge has taken away is -ESTALE. */
#pragma once

#include "fs/views/handles.h"

struct views;

struct view_rules {
    int64_t time;   /* Of the tree at the root: VARVE_PRESENT, or one that the caller pins. */
    bool is_shared; /* See access.h. */
    /* The kernel acts on a setuid bit or a device number without asking, so the past must hide
     * those that the mount would honour. The others are shown, for the sake of faithful copies. */
    bool hide_setid; /* And file capabilities. */
    bool hide_devices;
    /* Borrowed. All of a store's mounts must have the same. If it is NULL, they are opened. */
    struct view_numbers *numbers;
};

/* Borrows `db` and `fs` until views_close. The process's user is the owner. */
int views_open(struct varve *db, struct fs *fs, struct view_rules rules, struct views **out,
               vv_error *err);
void views_close(struct views *v); /* Accepts NULL. */

/* For a branch in the .varve/branches of `host`, with the view number of its present. It follows
 * the host's rules and shares its memory, so close it first. */
int views_open_branch(struct views *host, struct fs *branch, uint32_t number, struct views **out,
                      vv_error *err);

/* Returns that number for the branch that one of the kernel's nodes is in, or else 0. */
uint32_t views_branch_of(struct views *host, uint64_t id);

struct view_numbers *views_numbers(struct views *v); /* NULL in a mount of the past. */

/* Whether it is an inode of the present. Only those can change, and their ids are fs.h's. */
bool views_is_live(const struct views *v, uint64_t id);

/* Whether the caller is the mount's owner or root, who alone decide what history is kept. */
bool views_is_owner(const struct views *v, struct caller caller);

/* Whether the directory's names, and their absence, must be asked about each time. */
bool views_has_uncacheable_names(const struct views *v, uint64_t dir);

/* What the kernel cannot check; `rights` are as in access.h. The main tree's live nodes always
 * pass. */
int views_check_access(struct views *v, struct caller caller, uint64_t id, int rights);

/* The name may be ".", for a node of any type, or "..". */
int views_lookup(struct views *v, struct caller caller, uint64_t dir, const char *name,
                 struct node *out);
int views_getattr(struct views *v, uint64_t id, struct node *out);
/* The times of a directory among versions depend on what the caller may see. */
int views_getattr_as(struct views *v, struct caller caller, uint64_t id, struct node *out);
int views_readlink(struct views *v, uint64_t id, char out[static FS_MAX_TARGET + 1]);
ssize_t views_read(struct views *v, uint64_t id, uint64_t offset, size_t len, void *out);

/* Checks access, and keeps the node's time readable until handles_close. A live node needs none. */
int views_open_node(struct views *v, struct caller caller, uint64_t id, int rights,
                    struct view_handle **out);
struct handles *views_handles(struct views *v);
struct held_times *views_held_times(struct views *v); /* NULL in a mount of the past. */

/* `handle` is the directory's, or NULL for a live one. */
int views_list(struct views *v, struct caller caller, uint64_t dir, struct view_handle *handle,
               uint64_t cookie, fs_entry_visitor *visit, void *context);

/* When a node of the past was last given out, by thread_now_ns; or 0. */
int64_t views_last_shown_ns(const struct views *v);

/* Whether the node keeps an extended attribute of its inode to itself. */
bool views_hides_xattr(const struct views *v, uint64_t id, const char *name);

/* Takes from the attributes of a branch's node what view_rules hide, if it has inherited that. */
void views_hide_inherited(const struct views *v, struct fs_attr *attr);

/* The inode and time that a node stands for. -EINVAL if it stands for none. */
int views_resolve(struct views *v, uint64_t id, struct fs_ref *out);

/* Whether it is .snapshots, a .varve or a view's root. */
bool views_is_unlisted(struct views *v, uint64_t id);

/* Whether it is .snapshots or any .varve/snapshots. */
bool views_is_snapshots_dir(struct views *v, uint64_t id);

/* Whether it is .snapshots or the root's .varve/snapshots. */
bool views_names_snapshots(struct views *v, uint64_t id);

/* Returns the live directory below the root whose .varve the node is, or else 0. */
uint64_t views_directory_of_varve(struct views *v, uint64_t id);

/* The name of .snapshots, a .varve or a view's root, which their parents need not list. */
int views_unlisted_name(struct views *v, uint64_t id, char out[static FS_MAX_NAME + 1]);

/* Make or delete a snapshot. -EROFS in any other directory than those that name snapshots. */
int views_mkdir(struct views *v, struct caller caller, uint64_t dir, const char *name,
                struct node *out);
int views_rmdir(struct views *v, struct caller caller, uint64_t dir, const char *name);
