/* Stands before the writer of a history file, and applies a discard to the cells on their way. */
#pragma once

#include "region/cell/discards.h"
#include "region/sstable/sorted_writer.h"

struct discarder { /* Start it zeroed, but for the first four. */
    const struct discards *discards;
    const struct readable *readable;
    int64_t exact_through; /* As in struct rewrite. */
    struct sorted_writer *out;

    bool is_holding; /* A marker, which the next cell may yet take in. */
    struct cell held;
    struct buf held_key;
};

/* Takes the cells in order, and only those that a readable time sees. */
int discarder_add(struct discarder *d, struct cell cell, vv_error *err);
int discarder_finish(struct discarder *d, vv_error *err);
void discarder_free(struct discarder *d);
