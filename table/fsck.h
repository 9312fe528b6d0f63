/* Checks and repairs a store's files. The filesystem in it is for a layer above to check. Not part
 * of the public API. */
#pragma once

#include "region/repair/finding.h"
#include "region/repair/rewind.h"

/* Reads everything and changes nothing, while others use the store. Losses that a repair has
 * recorded are not reported again. The visitor must not call the store. */
int fsck_check(struct varve *db, const struct reporter *reporter, vv_error *err);

/* Those recorded losses, which stay as they are while the store is open. */
const struct loss_records *fsck_known_losses(struct varve *db);

/* -EUCLEAN if a repair lost cells and was interrupted before it had put the present right. */
int fsck_require_finished(struct varve *db, vv_error *err);

/* Between these two, no time ceases to be readable and nothing is erased. fsck_check calls them
 * itself. */
void fsck_hold_past(struct varve *db);
void fsck_release_past(struct varve *db);

uint32_t fsck_table_id(const struct varve_table *table); /* As a loss names it. */

/* The table that a loss names, or NULL. */
struct varve_table *fsck_table_of(struct varve *db, const struct loss *loss);

struct repair_options {
    struct varve_slice secret;
    struct env *replica; /* Supplies what is lost. May be NULL. */
    bool is_dry;         /* Only report, for a store that does not open. */
    struct reporter reporter;
    /* Lets the filesystem repair what the pending losses have done to it, once the store itself is
     * repaired. It may add losses. It gets the reporter's context. May be NULL. */
    int (*repair_above)(void *context, struct varve *db, struct loss_records *losses,
                        vv_error *err);
};

/* Call it before a repair with a replica. It refuses a replica of another store, with nothing
 * written, since the repair would give up what the right one still has. It gives a store that has
 * lost its keys the replica's. */
int fsck_admit_replica(struct env *env, const struct repair_options *options, vv_error *err);

/* Repairs a store that is not open, so that it opens and fsck_check finds nothing. What it cannot
 * use it keeps as files named "aside.*". If it is interrupted, run it again. */
int fsck_repair(struct env *env, const struct repair_options *options, vv_error *err);

/* For repair_above: makes the losses durable now, rather than when the repair ends. */
int fsck_save_losses(struct varve *db, struct loss_records *losses, vv_error *err);

/* Brings a store whose clock is ahead back to the system's. Nobody else may have the store in `env`
 * open. It is rewound wholly or not at all, also through a crash. `secret` is empty unless the
 * store is encrypted. */
int rewind_clock(struct env *env, vv_slice secret, struct rewind_outcome *out, vv_error *err);
