/* One pass of fsck over the filesystem's cells: those of the present, or all those of a period of
 * the past. */
#pragma once

#include "fs/fsck/fs_check.h"
#include "fs/history/history.h"
#include "fs/history/id_set.h"
#include "table/fsck.h"

#define PASS_ID_END (UINT64_C(1) << FS_ID_BITS)

struct problem {
    enum fsck_kind kind;
    uint64_t id;
    struct period period;
    const struct varve_cell *cell; /* NULL unless one is to blame. */
    const char *message;
};

struct pass {
    const struct rows *rows;
    bool has_seed; /* Without it, no name can be looked up. */
    bool is_past;
    bool is_scratch; /* The table without history, which can only be read at VARVE_PRESENT. */
    int64_t as_of;   /* Pinned; or VARVE_PRESENT, if nobody else writes. */
    /* The times covered. In a pass over the present, every cell is taken to last through all of
     * it. */
    struct period window;
    const struct id_set *only; /* Unless NULL, pass_scan_all passes over all other inodes. */
    void *context;
    int (*on_problem)(void *context, const struct problem *problem, vv_error *err);
};

int pass_ignore(void *context, const struct problem *problem, vv_error *err); /* As on_problem. */

/* Adds the message to the problem, and hands it on. */
int pass_note(const struct pass *p, struct problem problem, vv_error *err, const char *format, ...)
    VV_PRINTF(4, 5);

static inline struct varve_table *pass_table(const struct pass *p) {
    return p->is_scratch ? p->rows->scratch : p->rows->table;
}

/* Whether the inode's row belongs in that table. */
static inline bool pass_has_inode(const struct pass *p, uint64_t id) {
    return fs_keeps_history(id) != p->is_scratch;
}

static inline bool pass_covers(const struct pass *p, uint64_t id) {
    return !p->only || id_set_has(p->only, id);
}

/* A time at which to read what held in a period. */
static inline int64_t pass_time(const struct pass *p, struct period period) {
    return p->is_past ? period.from : p->as_of;
}

/* Visits the cells of the ids from `first` up to, and without, `end`. */
int pass_scan_ids(const struct pass *p, uint64_t first, uint64_t end, uint64_t families,
                  history_visitor *visit, void *context, vv_error *err);

/* Visits the cells of one family in a row. */
int pass_scan_row(const struct pass *p, vv_slice row, enum rows_family family,
                  history_visitor *visit, void *context, vv_error *err);

/* Returns whether any id from `first` on has a cell. */
int pass_has_cells(const struct pass *p, uint64_t first, uint64_t families, vv_error *err);

struct pass_hooks {
    void *context;
    history_visitor *on_cell;
    /* Some cells of these ids, of which `end` is not one, cannot be read. May be NULL. */
    int (*on_gap)(void *context, uint64_t first, uint64_t end, vv_error *err);
};

/* Visits the cells of every id in order, stepping over damage. */
int pass_scan_all(const struct pass *p, uint64_t families, const struct pass_hooks *hooks,
                  vv_error *err);

/* For a read outside the main scan, which will report the same damage when it gets there. */
static inline int ignore_damage(int status) {
    return is_bad_file(status) ? 0 : status;
}
