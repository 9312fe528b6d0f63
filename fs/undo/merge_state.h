/* What the merge*.c files share. merge.c turns entries into items, merge_check.c finds out which of
 * those can be taken, merge_schedule.c puts them in order, and merge_apply.c makes the steps. */
#pragma once

#include "fs/history/sorter.h"
#include "fs/undo/merge.h"
#include "fs/undo/merge_tree.h"

/* Why an item is not taken: one of these, or a conflict. */
enum {
    LEFT_SILENTLY = CONFLICT_KINDS, /* Its directory or unit has the conflict. */
    LEFT_AS_DONE,                   /* They have made the same change, or it does not matter. */
};

/* An item that changes place is filed under both names, so that all that concerns one name comes
 * together, in this order. */
enum role {
    ROLE_LEAVES,
    ROLE_STAYS,
    ROLE_ARRIVES,
};

/* Names are freed before they are needed, and directories are in place before their files come. */
enum phase {
    PHASE_REMOVE_FILES,
    PHASE_PLACE_DIRECTORIES, /* From the top down, with the files of those that come back. */
    PHASE_MOVE_FILES,
    PHASE_INSTALL_FILES,
    PHASE_ATTRIBUTES,
    PHASE_END,
};

struct merge {
    struct merge_options options;
    const struct rows *rows;
    struct merge_tree tree;
    uint64_t serials;
    struct merged_file merged; /* Of the item at hand. */
    struct buf past_path;

    struct sorter *items;  /* By name, and after the schedule by phase. */
    struct sorter *report; /* Of conflicts. */
    struct id_map left;    /* From serials to reasons. */
    VEC(struct unit *) units;
    struct id_map databases; /* From hashes of their names to units. */
    uint64_t hidden_changes; /* Those of the user's own that are where they cannot see them. */
    struct id_map sightings; /* Of the user's files with several names; see merge_rights.c. */
};

static inline const struct rows *merge_our_rows(const struct merge *m) {
    return m->options.our_rows ? m->options.our_rows : m->rows;
}

/* ---- merge.c ---- */

int merge_file_item(struct sorter *items, const struct merge_item *item, enum role role,
                    vv_error *err);
enum role merge_take_item(vv_slice record, struct merge_item *out);

/* Whether it is the last of the item's records, or the only one. */
static inline bool is_main_role(const struct merge_item *item, enum role role) {
    return role != ROLE_LEAVES || !item->to.dir;
}

/* As tree_path, but for the path that the item's `our_side` had. */
int merge_past_path(struct merge *m, const struct merge_item *item, const char **out,
                    vv_error *err);

/* ---- merge_rights.c. Without a user, each returns 1. ---- */

/* For an item that has been decided. Returns whether the user may know of it, and gives it a
 * conflict if they may not read it or take it from its place. */
int merge_limit_to_user(struct merge *m, const struct merge_entry *entry, struct merge_item *item,
                        vv_error *err);

/* For a path that an item had before the changes that are taken back. */
int merge_user_knows_path(const struct merge *m, const char *path, int64_t as_of, vv_error *err);

int merge_user_may_list(const struct merge *m, uint64_t dir, vv_error *err);

/* ---- merge_check.c ---- */

int merge_check(struct merge *m, vv_error *err);

/* Returns whether the user's paths take the item in. */
int merge_is_in_scope(struct merge *m, const struct merge_item *item, vv_error *err);

/* ---- merge_units.c ---- */

int merge_find_directory_units(struct merge *m, vv_error *err);

/* Makes a unit if the item is a journal, or has one. Returns whether that is new. */
int merge_find_database(struct merge *m, const struct merge_item *item, vv_error *err);

/* The units of its two places. Either may be NULL. */
void merge_units_of(const struct merge *m, const struct merge_item *item, struct unit *out[2]);

/* Whether the item is best left as they have it, without harm to its unit. */
bool merge_can_omit(const struct merge *m, const struct merge_item *item);

/* Blocks the units that they have changed too. Returns whether there were new ones. */
int merge_check_units(struct merge *m, vv_error *err);

static inline struct position unit_position(const struct unit *unit) {
    return (struct position){unit->dir, unit->database ? unit->database : ""};
}

/* ---- merge_conflicts.c ---- */

/* These three add to the report, once the final view is settled. */
int merge_note_item_conflict(struct merge *m, const struct merge_item *item, enum conflict kind,
                             vv_error *err);
int merge_note_unit_conflict(struct merge *m, const struct unit *unit, vv_error *err);
int merge_note_hidden_conflict(struct merge *m, vv_error *err);

int merge_report_conflicts(struct merge *m, const struct merge_listener *listener, vv_error *err);

/* ---- merge_schedule.c ---- */

/* A record of the schedule is about the item's file or directory; for a directory that comes back
 * inside another, only once that is being filled. */
enum phase merge_take_scheduled(vv_slice record, struct merge_item *out);
