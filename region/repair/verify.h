/* Reads all of a sorted file, stepping over damage, and checks it against itself and its
 * summary. */
#pragma once

#include "region/repair/gaps.h"

struct verify_hooks {
    void *context;
    /* Gets each cell that can be read, in order. May be NULL. */
    int (*on_cell)(void *context, const struct cell *cell, vv_error *err);
    /* Afterwards, gets what is missing from each stretch of damage. May be NULL. */
    int (*on_gap)(void *context, const struct loss *loss, vv_error *err);
};

enum verdict {
    FILE_SOUND,
    FILE_FLAWED, /* But every cell is there. */
    FILE_INCOMPLETE,
};

/* Returns a verdict, or an error other than damage. *flaw says what is wrong first. */
int verify_sorted_file(struct env *env, const struct sorted_summary *summary,
                       const struct verify_hooks *hooks, vv_error *flaw, vv_error *err);

/* Finds the summary at a file's end. *out borrows from `bytes`. */
int verify_read_summary(struct env *env, uint64_t id, struct buf *bytes, struct sorted_summary *out,
                        vv_error *err);
