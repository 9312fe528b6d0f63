/* The table that `diff --stat` prints. Rows are held back until their columns can be aligned. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

enum {
    STAT_NOTE_SIZE = 80
};

struct stat_row {
    char *name; /* As it is to be printed. */
    uint64_t added;
    uint64_t removed;
    char note[STAT_NOTE_SIZE]; /* Unless it is empty, it takes the place of the counts. */
};

struct stat_table { /* Start it zeroed. */
    VEC(struct stat_row) rows;
};

/* Takes over the row's name, also on failure. A NULL name means that there was no memory. */
int stat_table_add(struct stat_table *table, const struct stat_row *row, vv_error *err);

/* Prints the rows that are still held, and frees them. */
void stat_table_flush(struct stat_table *table);
