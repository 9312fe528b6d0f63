/* Does the same random things to a store, on an in-memory disk, and to the model.
 *
 * A wrong answer fails the test at once. A call into the store that fails is no wrong answer, since
 * the caller may have injected a fault: its code is returned and its message is in test_error. */
#pragma once

#include "table/embedded.h"
#include "tests/support/mem_env.h"
#include "tests/table/model/model.h"

enum {
    DRIVER_MAX_BATCH = 24,
    DRIVER_HELD_SCANS = 3,
    DRIVER_KNOWN_BLOBS = 8,
    DRIVER_MAX_VALUE = 6000,
    /* The store starts with this many. Any later table takes the name of one that is dropped. */
    DRIVER_FIRST_TABLES = 4,
    /* Holds one cell, whose version is the serial number of the latest batch. */
    DRIVER_JOURNAL_TABLE = DRIVER_FIRST_TABLES - 1,
    DRIVER_JOURNAL_ROW = 1,
    DRIVER_SECRET_ROW = 2, /* Of the same table. Every erasure takes it too. */
    DRIVER_SNAPSHOTS = 3,
    DRIVER_PINS = 2,
    DRIVER_MAX_PLACES = 4,
};

struct driver_batch {
    int64_t serial;
    bool is_doomed; /* One of its conditions does not hold. */
    size_t len;
    struct model_op ops[DRIVER_MAX_BATCH + 1];
};

struct driver_scan {
    struct varve_scan *scan; /* NULL if there is none. */
    struct model_query query;
    bool is_held;
    int64_t opened; /* The last commit at that moment. */
    struct model_cells wanted;
    struct model_cells got;
};

struct driver_blob {
    struct varve_blob blob;
    uint8_t bytes[DRIVER_MAX_VALUE];
};

/* A call that creates, clones, alters, truncates or drops. */
struct driver_change {
    bool is_in_doubt; /* No other is made meanwhile. */
    uint32_t name;
    uint32_t table;
    struct model_era era; /* That it begins. */
    uint64_t splits;
    uint32_t parent; /* These two are for a clone. */
    int64_t forked;
    int64_t follows; /* The last commit before it. */
    int64_t began;
    int64_t returned;
};

/* A time, and for which tables: bit N stands for table N. */
struct driver_time {
    int64_t time;
    uint32_t tables;
};

struct driver_retention {
    struct varve_retention policies[MODEL_TABLES + 1]; /* The last is the store's. */
    bool has_policy[MODEL_TABLES];
    bool is_policy_in_doubt;
    /* From these times on, each policy that a table has had wanted each of the five tiers. */
    int64_t wanted_from[MODEL_TABLES][5];
    struct driver_time snapshots[DRIVER_SNAPSHOTS]; /* Without tables if missing or in doubt. */
    struct driver_time pinned[DRIVER_PINS];
    struct varve_pin *pins[DRIVER_PINS];
    VEC(struct driver_time) removed; /* Durably. */
};

struct driver_erasure {
    size_t count; /* 0 unless it is in doubt. */
    struct model_place places[DRIVER_MAX_PLACES];
    int64_t through;
    char secret[32];
    bool has_happened;
};

struct driver {
    /* Random at first. A test may change these before it opens the store. */
    struct varve_options options;
    enum embedded_work work;
    bool keeps_journal;     /* Needed in order to tell what a crash has left. */
    bool changes_tables;    /* For the test itself to heed. */
    bool keeps_all_history; /* Otherwise one table has none. */
    uint32_t busy_rows;     /* Most operations go to this many rows. */
    const char *path;       /* Unless NULL, varve_open gets it: there is no fake disk or clock. */

    struct rng rng;
    struct env *env;
    struct varve *db; /* NULL while the store is closed. */
    bool is_ready;    /* driver_open got to its end. */
    /* NULL for one that is yet to be made, or was dropped and could not be found again. */
    struct varve_table *tables[MODEL_TABLES];
    uint32_t tables_made;
    uint32_t latest[DRIVER_FIRST_TABLES]; /* The last table to have each name. */
    uint64_t chosen_splits[MODEL_TABLES]; /* Bit N: a region must start at row N. */
    int64_t created;

    struct model model;
    VEC(int64_t) commits;
    VEC(int64_t) change_times;
    struct driver_change change; /* The latest. */
    int64_t last_serial;
    VEC(struct driver_batch) in_doubt; /* Failed since the last commit that did not. */
    int64_t durable;                   /* What was committed by then survives a power cut. */
    int64_t must_keep;                 /* The same, for the next time that the store opens. */
    bool knows_of_lost_writes;
    bool may_have_collected;
    int64_t fixed; /* Nothing may ever be committed at or before it. */

    struct driver_scan held[DRIVER_HELD_SCANS];
    struct driver_blob blobs[DRIVER_KNOWN_BLOBS]; /* That reads returned; size 0 if unused. */
    struct driver_retention retention;
    struct driver_erasure erasure; /* The latest. */
};

/* Chooses keys and tiny sizes. The disk is empty and the store not yet open. */
struct driver *driver_new(struct rng rng);
void driver_free(struct driver *d);

/* Checks that the store has kept all that it had to, and makes the model forget what it has not. */
int driver_open(struct driver *d);

/* Whether a sync of the log or of a pack has failed since the store was last opened. As after a
 * power cut, what was not durable by then may be gone. */
bool driver_disk_lost_writes(const struct driver *d);

/* Three ways to stop. The last two also work on a store that is closed already. */
int driver_close(struct driver *d);
void driver_kill(struct driver *d);
void driver_cut_power(struct driver *d, enum mem_loss loss);

int64_t driver_last_commit(const struct driver *d);
int driver_pass_time(struct driver *d);

/* Random choices. A live table or column is one that is not dropped; no table is the journal. */

int64_t driver_past_time(struct driver *d); /* Most often right at a commit or an expiry. */
int64_t driver_readable_time(struct driver *d, uint32_t table);
int64_t driver_time_to_read(struct driver *d, uint32_t table); /* Either, or the present. */
uint32_t driver_any_table(struct driver *d);
uint32_t driver_live_table(struct driver *d);
uint32_t driver_random_row(struct driver *d);
struct model_cell driver_any_column(struct driver *d, uint32_t table);
struct model_cell driver_live_column(struct driver *d, uint32_t table);
vv_slice driver_bytes_of_seed(uint64_t seed, bool is_blob, uint8_t space[DRIVER_MAX_VALUE]);
vv_slice driver_random_value(struct driver *d, uint8_t space[DRIVER_MAX_VALUE]);
vv_slice driver_value_near(struct driver *d, vv_slice value); /* All of it, or a part. */
struct varve_filter driver_filter_near(struct driver *d, vv_slice value);
struct model_query driver_random_query(struct driver *d);

struct varve_column driver_column(const struct driver *d, const struct model_cell *cell);

/* Changes to tables. Each does nothing if it cannot be done. The last with history stays. */

int driver_create(struct driver *d); /* Under a name that is free, often with splits. */
int driver_clone(struct driver *d);  /* Likewise, of any table and time. Needs keeps_all_history. */
int driver_alter(struct driver *d);
int driver_truncate(struct driver *d);
int driver_drop(struct driver *d);

/* For driver_open and driver_settle. */
int driver_find_tables(struct driver *d);
int driver_create_first_tables(struct driver *d);
int driver_settle_change(struct driver *d);

const char *driver_table_name(uint32_t name);
bool driver_is_dropped(const struct driver *d, uint32_t table);
bool driver_schema_matches(const struct varve_schema *schema, const struct model_era *era);

/* Compares the tables of a time, and their schemas. */
int driver_check_catalog(struct driver *d);
int driver_check_catalog_at(struct driver *d, int64_t as_of);

int driver_commit(struct driver *d);         /* Now and then with conditions. */
int driver_commit_journal(struct driver *d); /* Nothing but its entry. */
void driver_record_commit(struct driver *d, const struct driver_batch *plan, int64_t time);

/* Sets, increments, appends, or compares and sets. Not where a fault may strike. */
int driver_update(struct driver *d);
int driver_commit_secret(struct driver *d, const char *secret); /* As a value and as a blob. */

/* Finds out whether batches in doubt, or all since `must_keep`, are there. For driver_open, and
 * after a commit has failed. */
int driver_settle(struct driver *d);

int driver_sync(struct driver *d);
int driver_fix_past(struct driver *d);
int driver_flush(struct driver *d);
int driver_compact(struct driver *d);
int driver_split(struct driver *d);
int driver_merge(struct driver *d);
int driver_check_regions(struct driver *d);

int driver_get(struct driver *d);
int driver_get_many(struct driver *d);
int driver_scan(struct driver *d);

/* Opens a scan and leaves it open, or reads a little further in one. */
int driver_advance_held_scan(struct driver *d);
void driver_drop_held_scans(struct driver *d);

/* Neither suits a store whose threads may thin meanwhile. */
int driver_scan_history(struct driver *d);
int driver_scan_changes(struct driver *d);

/* Compares every schema and every version of every cell, in the present and at that many past
 * times. */
int driver_check_all(struct driver *d, uint32_t past_times);

/* The rest needs the journal. */

int driver_set_policy(struct driver *d); /* The store's, or a table's. */
int driver_set_policy_to(struct driver *d, uint32_t table, const char *text); /* Or MODEL_TABLES. */
int driver_toggle_snapshot(struct driver *d);
int driver_toggle_pin(struct driver *d);
int driver_gc(struct driver *d);

/* Both fail the test unless retention was free to remove that time; the second, unless it has. */
void driver_check_unwanted(struct driver *d, uint32_t table, int64_t time);
void driver_check_removal(struct driver *d, uint32_t table, int64_t time);

/* Checks that wanted times are readable, and that removed ones have stayed so. */
int driver_check_retention(struct driver *d);

/* Takes in that a new clone has the readable times of its parent. */
void driver_inherit_retention(struct driver *d, uint32_t clone);

/* Before the store stops. */
void driver_leave_retention(struct driver *d);

int driver_erase(struct driver *d);
int driver_settle_erasure(struct driver *d); /* For driver_settle. */

/* Has the store finish the latest erasure, if that has happened, and searches its files. */
int driver_check_erasure(struct driver *d);
