/* A store_rig that turns from table to table: its own "t", the system table MAIN, which is like it,
 * and clones of either. */
#pragma once

#include "table/discard.h"
#include "table/fsck.h"
#include "tests/table/store_rig.h"

#define MAIN "varve.main"

enum {
    BLOB_BYTES = 50000
};

/* Makes it the rig's table, and returns the rig. */
struct store_rig *on(struct store_rig *t, const char *name);

/* Returns the fork time. */
int64_t clone_table(struct store_rig *t, const char *parent, const char *name, int64_t as_of);
void destroy_table(struct store_rig *t, const char *name);
int64_t delete_row(struct store_rig *t, const char *row);

/* Gives up every past time that can be, and collects. */
void forget_history(struct store_rig *t);

/* Discards the row's whole past in the rig's table. */
struct discard_sizes discard_row(struct store_rig *t, const char *row, struct discard_options how);

/* These three are for a closed store. */
void remove_files(struct env *env, const char *ending);
void remove_catalog(struct env *env); /* Of a store that opens, and is not encrypted. */
size_t repair_store(struct store_rig *t, struct env *replica); /* Returns the number of losses. */

size_t count_files(struct env *env);

/* Sets the system's clock ahead, or puts it right again and rewinds the store's. */
void jump_ahead(struct store_rig *t, int64_t ns);
void rewind_store_by(struct store_rig *t, int64_t ns);
