/* Plans a restore, by walking two trees together: the original, as of the time to restore, and the
 * tree as of the restore's start, which is its undo time. Whatever another program changes after
 * the start is left alone, so an undo can bring back all that the restore removes. */
#pragma once

#include "fs/history/compare.h"
#include "fs/history/retained_paths.h"
#include "fs/undo/excludes.h"
#include "fs/undo/id_map.h"
#include "fs/undo/restore.h"
#include "fs/undo/walk.h"

struct restore {
    const struct restore_request *request;
    struct restore_result *result;
    const struct rows *rows;
    bool is_in_place;
    struct moment then;
    struct moment start;
    struct retained *retained; /* Up to the start. */
    bool may_meet_discarded;   /* A preview then looks for such content, and fails at it. */
    size_t top_len;            /* Of the destination's path, or of what several have in common. */
    struct id_map named;       /* The hashes of the destinations. */
    struct excludes excludes;

    /* Of one pass. */
    struct plan *plan;
    bool is_preview;
    bool is_below_makefile;
    bool has_met_obstacle; /* One that was not there when the restore began. */
    struct walk walk;
    uint32_t *undo_path_len;    /* Of the destination at hand. May be NULL. */
    struct id_map made_parents; /* From the hashes of their paths. */
    struct id_map
        /* For each original with hard links, the file that its names are to lead to. */
        link_targets;
    struct id_map claimed; /* The files with hard links that already stand for some original. */
};

/* For a path whose directory has given up the time to restore, and kept `nearest` before it, which
 * may be 0. Fails unless the request takes that. */
int restore_allow_nearest(const struct restore *r, const char *path, int64_t nearest,
                          vv_error *err);

/* The walk is at the name. An id of 0 stands for no original. Returns whether the name's directory
 * has changed. */
int restore_name(struct restore *r, struct fs_name name, uint64_t original_id, vv_error *err);

int restore_root(struct restore *r, const struct fs_attr *root,
                 const struct inode_version *original, vv_error *err);

/* Makes a missing directory above the destination as it was, but empty, unless that has been
 * done for another. The walk is at the name. */
int restore_parent(struct restore *r, struct fs_name name, struct fs_attr *out, vv_error *err);

/* For the plan, with the restore as its context: counts a step, or reports that it was skipped. */
int restore_conclude(void *context, const struct step *step, vv_error *err);
