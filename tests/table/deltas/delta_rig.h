/* Documents in a store on an in-memory disk, with a replica on another. */
#pragma once

#include "region/blob/pack.h"
#include "tests/table/deltas/documents.h"
#include "tests/table/store_rig.h"

struct delta_rig {
    struct store_rig *store;
    struct documents docs;
    struct env *replica;
    size_t replicated; /* The versions that the replica's last update took. */
};

int delta_rig_setup(void **state);
int delta_rig_teardown(void **state);

#define DELTA_TEST(test) cmocka_unit_test_setup_teardown(test, delta_rig_setup, delta_rig_teardown)

void delta_rig_open(struct delta_rig *t);
void delta_rig_reopen(struct delta_rig *t); /* New blobs then go to another pack. */
void delta_rig_cut_power(struct delta_rig *t, enum mem_loss loss); /* And opens the store again. */

void delta_rig_snapshot(struct delta_rig *t, size_t version);
void delta_rig_gc(struct delta_rig *t);       /* Some minutes later, so that no death is recent. */
int delta_rig_replicate(struct delta_rig *t); /* Returns what copy_store does. */

struct pack_record delta_rig_record(struct delta_rig *t, size_t version, uint32_t chunk);

/* These read all that is kept, check the store, and return the number of versions. */
size_t delta_rig_check(struct delta_rig *t);
size_t delta_rig_check_replica(struct delta_rig *t);

void assert_present_is_whole(struct delta_rig *t);
void assert_secret_is_gone(struct env *env, uint64_t row);
