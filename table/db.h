/* The inside of an embedded store, which is one that is open in this process. */
#pragma once

#include <pthread.h>

#include "base/cipher.h"
#include "region/blob/blob_pins.h"
#include "region/region_set.h"
#include "table/backend.h"
#include "table/blobs.h"
#include "table/gc_local.h"

extern const struct backend embedded_backend;

#define EMBEDDED_DECLARE(result, name, parameters, arguments) result embedded_##name parameters;
BACKEND_CALLS(EMBEDDED_DECLARE)
#undef EMBEDDED_DECLARE

struct varve {
    const struct backend *backend;
    struct env *env;
    struct env *local_env;     /* Owned. NULL if the env is borrowed. */
    struct env *read_only_env; /* Owned. Unless it is NULL, `env` points to it. */
    struct env *overlay_env;   /* Owned. Lies between those two, after embedded_open_prepared. */
    _Atomic bool is_read_only;
    struct cipher_key key; /* If env->key points to it. */
    uint32_t secret_cost;
    bool is_new;
    bool is_shared;      /* With the other processes of a cluster. */
    const char *purpose; /* Only while opening. */
    /* In a cluster's writing mount, the handle through which it has the master change tables. */
    struct varve *cluster_client;
    struct cache *cache;
    struct packs *packs;
    struct region_set *regions;
    struct blobs blobs;
    struct varve_table *snapshots;
    struct blob_pins blob_pins;
    struct collector collector;
    pthread_mutex_t upgrade_mu;   /* Keeps a read-only store from becoming writable. */
    pthread_mutex_t gc_mu;        /* Lets one collection or erasure run. */
    pthread_mutex_t snapshots_mu; /* Keeps snapshots, policies and readable times from changing. */
};

static inline struct varve *db_of(const struct varve_table *table) {
    return region_set_owner(table);
}

/* -EINVAL if the table is another store's. It may be NULL. */
int db_check_table(const struct varve *db, const struct varve_table *table, vv_error *err);

/* -EPERM for a "varve." table. */
int db_refuse_system(const struct varve_schema *schema, vv_error *err);

/* Whether the table, or with NULL the store, can have this policy. */
int db_check_policy(const struct varve *db, const struct varve_table *table,
                    const struct varve_retention *policy, vv_error *err);

/* Finds or makes a table of one family, without history, that only the store itself writes. */
int db_open_system_table(struct varve *db, const char *name, const struct varve_family *family,
                         struct varve_table **out, vv_error *err);

/* As system_outline. */
int db_outline(struct varve *db, struct varve_status *out, vv_error *err);

/* All that the store has on disk. */
uint64_t db_stored_bytes(struct varve *db);

/* -ENOSPC unless there is room for this, even after a flush. */
int db_check_room(struct varve *db, enum env_room needed, vv_error *err);
