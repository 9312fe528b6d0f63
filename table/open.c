/* Opening and closing a store. */
#include <stdlib.h>

#include "base/env/keys.h"
#include "base/env/local.h"
#include "base/env/wrapper.h"
#include "table/db.h"
#include "table/embedded.h"
#include "table/encryption.h"
#include "table/snapshots.h"

#define DEFAULT_CACHE_BYTES (128 * VV_MIB)
#define DEFAULT_MEMSTORE_BYTES (32 * VV_MIB)
#define DEFAULT_COMPRESS_LEVEL 2
#define MAX_PACK_BYTES (64 * VV_MIB)
#define MAX_REGION_BYTES (128 * VV_MIB)

const struct backend embedded_backend = {
#define EMBEDDED_ENTRY(result, name, ...) .name = embedded_##name,
    BACKEND_CALLS(EMBEDDED_ENTRY)
#undef EMBEDDED_ENTRY
};

int embedded_complete_options(const struct varve_options *given, struct varve_options *out,
                              vv_error *err) {
    *out = given ? *given : (struct varve_options){0};
    if ((unsigned)out->mode > VARVE_CREATE_NEW) return vv_fail(err, -EINVAL, "unknown open mode");
    if (out->compress_level < VARVE_NO_COMPRESSION ||
        out->compress_level > VARVE_MAX_COMPRESS_LEVEL)
        return vv_fail(err, -EINVAL, "the compression level is at most %d",
                       VARVE_MAX_COMPRESS_LEVEL);
    if (out->secret_cost > KEYS_MAX_COST)
        return vv_fail(err, -EINVAL, "a secret's cost is at most %d", KEYS_MAX_COST);
    if (out->read_only) out->mode = VARVE_OPEN_EXISTING;
    if (out->cache_bytes == 0) out->cache_bytes = DEFAULT_CACHE_BYTES;
    if (out->memstore_bytes == 0) out->memstore_bytes = DEFAULT_MEMSTORE_BYTES;
    if (out->compress_level == 0) out->compress_level = DEFAULT_COMPRESS_LEVEL;
    return 0;
}

static int recover_blobs(void *context, vv_error *err) {
    struct varve *db = context;
    if (db->env == db->local_env && env_local_take_ownership(db->env, db->purpose, err) < 0)
        return vv_error_code(err);
    if (db->is_shared) return 0; /* A pack that has no index may be another node's. */
    return db->read_only_env ? packs_measure(db->packs, err) : packs_recover(db->packs, err);
}

/* On a small disk, what is rewritten in one go must fit in the reserve. */
static uint64_t fit(uint64_t bytes, const struct env_space *space, uint64_t parts) {
    return space->reserve_bytes ? VV_MIN(bytes, space->reserve_bytes / parts) : bytes;
}

static int open_parts(struct varve *db, const struct varve_options *options,
                      const struct embedding *how, vv_error *err) {
    enum embedded_work work = how->work;
    if (options->read_only) {
        db->read_only_env = env_read_only_new(db->env);
        if (!db->read_only_env) return vv_fail_memory(err);
        db->env = db->read_only_env;
        work = EMBEDDED_INLINE;
    }
    struct env_space space = {0};
    if (db->env->ops->space(db->env, &space, err) < 0 ||
        encryption_open(db, options, how->key, err) < 0 ||
        cache_new(options->cache_bytes, &db->cache, err) < 0 ||
        packs_new(db->env, db->cache, fit(MAX_PACK_BYTES, &space, 4), &db->packs, err) < 0)
        return vv_error_code(err);
    if (db->is_shared) packs_set_shared(db->packs);
    const struct region_options region_options = {
        .backend = db->backend,
        .mode = options->mode,
        .cache = db->cache,
        .memstore_bytes = fit(options->memstore_bytes, &space, 4),
        .max_region_bytes = fit(MAX_REGION_BYTES, &space, 2),
        .is_read_only = options->read_only,
        .region_bytes = options->region_bytes,
        .compress_level = options->compress_level,
        .has_threads = work == EMBEDDED_THREADS,
        .packs = db->packs,
        .owner = db,
        .before_replay = recover_blobs,
        .sharing = how->sharing,
    };
    if (region_set_open(db->env, &region_options, &db->regions, &db->is_new, err) < 0 ||
        blobs_open(db, options->compress_level, work == EMBEDDED_THREADS, err) < 0 ||
        snapshots_open(db, err) < 0)
        return vv_error_code(err);
    db->blobs.deduplicates = !db->is_shared || how->has_blob_index;
    return work == EMBEDDED_THREADS && !db->is_shared ? collector_start(db, err) : 0;
}

/* With `owns_env` the env is the store's, also when this fails. */
static int open_on(struct env *env, bool owns_env, const struct varve_options *options,
                   const struct embedding *how, struct varve **out, vv_error *err) {
    struct varve *db = calloc(1, sizeof *db);
    if (!db) {
        if (owns_env) env->ops->destroy(env);
        return vv_fail_memory(err);
    }
    *db = (struct varve){.backend = &embedded_backend,
                         .env = env,
                         .local_env = owns_env ? env : NULL,
                         .is_read_only = options->read_only,
                         .is_shared = how->sharing != NULL,
                         .purpose = options->purpose};
    blob_pins_init(&db->blob_pins);
    collector_init(db);
    pthread_mutex_init(&db->upgrade_mu, NULL);
    pthread_mutex_init(&db->gc_mu, NULL);
    pthread_mutex_init(&db->snapshots_mu, NULL);
    if (open_parts(db, options, how, err) < 0) {
        (void)env_local_check_unchanged(env, err);
        vv_error ignored;
        (void)varve_close(db, &ignored);
        return vv_error_code(err);
    }
    *out = db;
    return 0;
}

int embedded_open(struct env *env, const struct varve_options *options, enum embedded_work work,
                  struct varve **out, vv_error *err) {
    return embedded_open_as(env, options, &(struct embedding){.work = work}, out, err);
}

int embedded_open_as(struct env *env, const struct varve_options *options,
                     const struct embedding *how, struct varve **out, vv_error *err) {
    struct varve_options complete;
    if (embedded_complete_options(options, &complete, err) < 0) return vv_error_code(err);
    return open_on(env, false, &complete, how, out, err);
}

int embedded_open_directory(const char *path, const struct varve_options *options,
                            struct varve **out, vv_error *err) {
    struct env *env = NULL;
    const bool may_create = options->mode != VARVE_OPEN_EXISTING;
    const int status = options->read_only
                           ? env_local_open_shared(path, options->lock_wait_ms, &env, err)
                           : env_local_open(path, may_create, options->lock_wait_ms, &env, err);
    if (status < 0) return status;
    return open_on(env, true, options, &(struct embedding){.work = EMBEDDED_THREADS}, out, err);
}

static int complete_for_reading(const struct varve_options *given, struct varve_options *out,
                                vv_error *err) {
    struct varve_options reading = *given;
    reading.read_only = true;
    return embedded_complete_options(&reading, out, err);
}

int embedded_open_upgradable(const char *path, const struct varve_options *options,
                             struct varve **out, vv_error *err) {
    struct varve_options complete;
    struct env *env = NULL;
    if (complete_for_reading(options, &complete, err) < 0 ||
        env_local_open_upgradable(path, complete.lock_wait_ms, &env, err) < 0)
        return vv_error_code(err);
    return open_on(env, true, &complete, &(struct embedding){.work = EMBEDDED_INLINE}, out, err);
}

/* Up to the regions' start, a failure leaves the store readable, and the steps can be repeated. */
static int start_writing_locked(struct varve *db, const char *purpose, vv_error *err) {
    if (!db->is_read_only) return 0;
    if (db->overlay_env || !db->local_env)
        return vv_fail(err, -EROFS, "it is open only for reading; unmount it first");
    if (region_set_allow_writing(db->regions, err) < 0 ||
        env_local_upgrade(db->local_env, err) < 0 ||
        env_local_take_ownership(db->local_env, purpose, err) < 0 ||
        env_read_only_allow_writes(db->read_only_env, err) < 0 || packs_recover(db->packs, err) < 0)
        return vv_error_code(err);
    db->blobs.workers =
        thread_pool_new(THREAD_POOL_COMPUTES); /* Without one, each thread does its own work. */
    int status = region_set_start_writing(db->regions, err);
    if (status == 0) status = collector_start(db, err);
    db->is_read_only = false;
    return status;
}

int embedded_start_writing(struct varve *db, const char *purpose, vv_error *err) {
    pthread_mutex_lock(&db->upgrade_mu);
    const int status = start_writing_locked(db, purpose, err);
    pthread_mutex_unlock(&db->upgrade_mu);
    return status;
}

static int prepare_on(struct env *env, struct varve_options options, embedded_preparation *prepare,
                      vv_error *err) {
    struct varve *db = NULL;
    options.read_only = false;
    if (embedded_open(env, &options, EMBEDDED_INLINE, &db, err) < 0) return vv_error_code(err);
    if (prepare(db, err) == 0) return varve_close(db, err);
    vv_error ignored;
    (void)varve_close(db, &ignored);
    return vv_error_code(err);
}

int embedded_open_prepared(const char *path, const struct varve_options *options,
                           embedded_preparation *prepare, struct varve **out, vv_error *err) {
    struct varve_options complete;
    struct env *env = NULL;
    if (complete_for_reading(options, &complete, err) < 0 ||
        env_local_open_shared(path, complete.lock_wait_ms, &env, err) < 0)
        return vv_error_code(err);
    struct env *const overlay = env_overlay_new(env);
    int status = overlay ? prepare_on(overlay, complete, prepare, err) : vv_fail_memory(err);
    if (status == 0) status = embedded_open(overlay, &complete, EMBEDDED_INLINE, out, err);
    if (status == 0) {
        (*out)->local_env = env;
        (*out)->overlay_env = overlay;
        return 0;
    }
    (void)env_local_check_unchanged(env, err);
    if (overlay) overlay->ops->destroy(overlay);
    env->ops->destroy(env);
    return vv_error_code(err);
}

int embedded_close(struct varve *db, vv_error *err) {
    if (db->regions) region_set_interrupt(db->regions);
    collector_destroy(&db->collector);
    const int status = db->regions ? region_set_close(db->regions, err) : 0;
    blobs_close(&db->blobs);
    packs_close(db->packs);
    cache_free(db->cache);
    encryption_close(db);
    if (db->read_only_env) db->read_only_env->ops->destroy(db->read_only_env);
    if (db->overlay_env) db->overlay_env->ops->destroy(db->overlay_env);
    if (db->local_env) db->local_env->ops->destroy(db->local_env);
    pthread_mutex_destroy(&db->snapshots_mu);
    pthread_mutex_destroy(&db->gc_mu);
    pthread_mutex_destroy(&db->upgrade_mu);
    blob_pins_destroy(&db->blob_pins);
    free(db);
    return status;
}
