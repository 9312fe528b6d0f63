/* What the restore_*.c files share. Unless it says otherwise, the walk is at the name that a
 * function is about. */
#pragma once

#include "fs/core/tree_walk.h"
#include "fs/undo/restore_tree.h"

enum {
    NO_COPY = FS_FIRST_ID - 1 /* The id of what a preview would have made. No inode has it. */
};

/* What is set aside while one directory is restored to an earlier time than the rest. A file that
 * has names on both sides then differs between them, so those are not linked. */
struct nearest {
    struct moment then;
    struct id_map link_targets;
};

enum denial {
    DENIED_PAST,
    DENIED_PRESENT,
    DENIED_CHANGE,
    DENIED_ATTRIBUTES,
    DENIED_DATABASE,
    DENIED_LAST_NAME,
};

/* ---- restore_report.c ---- */

int restore_report(const struct restore *r, enum restore_action_kind kind, uint32_t mode,
                   vv_error *err);

int restore_skip(struct restore *r, uint32_t mode, const char *reason, vv_error *err);

/* Takes the answer to a question of user_rights.h and returns it. After a no, it skips the name. */
int restore_allow(struct restore *r, int answer, uint32_t mode, enum denial denial, vv_error *err);

/* Likewise, for a change that takes the name from `now`, which may be NULL. */
int restore_allow_change(struct restore *r, int answer, uint64_t dir, const struct fs_attr *now,
                         uint32_t mode, vv_error *err);

/* ---- restore_times.c ---- */

/* A step for the walk's path. `now` is what the undo time has there, or NULL. */
struct step restore_step_at(const struct restore *r, enum step_kind kind, uint64_t dir,
                            const struct fs_attr *now);

int restore_get_at_start(const struct restore *r, uint64_t id, struct fs_attr *out, vv_error *err);

int restore_get_original(const struct restore *r, uint64_t id, struct inode_version *out,
                         vv_error *err);

int restore_walk_original(const struct restore *r, uint64_t dir, void *state,
                          const struct tree_visitor *visitor, void *context, vv_error *err);

/* As restore_allow, for reading an inode of either tree. */
int restore_allow_copy(struct restore *r, const struct fs_attr *attr, enum denial tree,
                       vv_error *err);

bool restore_is_excluded(const struct restore *r);

int restore_is_ignored(const struct restore *r, const struct fs_attr *attr, int64_t time,
                       vv_error *err);

int restore_has_expired(const struct restore *r, const struct fs_entry *original, vv_error *err);

/* The walk is at the directory. Returns 1, after which restore_end_nearest is due, or 0 if it is
 * skipped.
 */
int restore_begin_nearest(struct restore *r, uint64_t id, struct nearest *saved, vv_error *err);

void restore_end_nearest(struct restore *r, struct nearest *saved);

/* ---- restore_databases.c ---- */

/* As restore_allow, for a file that is about to change. `original` may be NULL. */
int restore_allow_database(struct restore *r, uint64_t dir, const struct fs_attr *original,
                           vv_error *err);

/* ---- restore_remove.c ---- */

/* Goes a name at a time, as rm -r would. Returns whether all of it is to go. */
int restore_remove_tree(struct restore *r, uint64_t dir, const struct fs_attr *now, vv_error *err);

/* ---- restore_links.c ---- */

/* The walk is at the original's name. */
int restore_refuse_discarded(const struct restore *r, const struct fs_attr *original,
                             vv_error *err);

/* As history_similarity, but blind to what the restore is not to change, or cannot. */
int restore_compare(const struct restore *r, uint64_t id, const struct inode_version *original,
                    vv_error *err);

/* As user_fit_attributes, for the original's. */
int restore_fit(const struct restore *r, const struct fs_attr *now,
                const struct inode_version *original, vv_error *err);

int restore_note_link_target(struct restore *r, const struct fs_attr *original,
                             const struct fs_attr *target, vv_error *err);

/* Sets *target to the file that the original's names are to lead to, or to 0 if none has been
 * chosen yet. The original itself serves if it is unchanged and has kept one of those names. */
int restore_find_link_target(struct restore *r, const struct inode_version *original,
                             uint64_t *target, vv_error *err);

/* ---- restore_copy.c ---- */

/* Gives the name a copy of the original, or a link to `target` unless that is 0. Returns whether
 * the user may. */
int restore_make(struct restore *r, uint64_t dir, const struct fs_attr *now,
                 const struct fs_attr *original, uint64_t target, vv_error *err);
