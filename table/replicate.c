#include "table/replicate.h"

#include <xxhash.h>

#include "base/env/keys.h"
#include "base/env/overlay.h"
#include "table/embedded.h"
#include "table/replicate_packs.h"

#define OVERLAY_CACHE_BYTES (16 * VV_MIB)

static int copy_key(struct env *from, struct env *to, uint64_t id, vv_error *err) {
    struct buf wanted = {0};
    struct buf had = {0};
    vv_error ignored;
    int status = object_load_required(from, OBJECT_KEY, id, &wanted, err);
    if (status == 0 && (object_load(to, OBJECT_KEY, id, &had, &ignored) < 0 ||
                        !slice_equal(buf_slice(&had), buf_slice(&wanted))))
        status = object_save(to, OBJECT_KEY, id, &wanted, err);
    buf_free(&wanted);
    buf_free(&had);
    return status;
}

static int copy_keys(struct varve *db, struct env *to, vv_error *err) {
    if (!db->env->key) return keys_remove(to, err);
    int status = 0;
    pthread_mutex_lock(&db->snapshots_mu);
    for (uint64_t id = 1; status == 0 && id <= KEYS_COPIES; id++)
        status = copy_key(db->env, to, id, err);
    pthread_mutex_unlock(&db->snapshots_mu);
    return status;
}

uint64_t copy_stamp(struct varve *db) {
    pthread_mutex_lock(&db->snapshots_mu);
    const uint64_t parts[] = {replica_stamp(db->regions), packs_bytes(db->packs),
                              object_stamp_of(db->env, OBJECT_KEY, 1)};
    pthread_mutex_unlock(&db->snapshots_mu);
    return XXH3_64bits(parts, sizeof parts);
}

uint64_t copy_stamp_as_of(struct varve *db, int64_t last_commit) {
    const uint64_t parts[] = {(uint64_t)last_commit, object_stamp_of(db->env, OBJECT_KEY, 1)};
    return XXH3_64bits(parts, sizeof parts);
}

static int copy_locked(struct varve *db, struct env *to, const struct replica_options *options,
                       struct copy_result *out, vv_error *err) {
    /* Or this update's own flush would pass for a later change. */
    if (region_set_flush(db->regions, err) < 0) return vv_error_code(err);
    struct copy_result result = {.stamp = copy_stamp(db)};
    struct replica *r = NULL;
    if (replica_begin(db->regions, to, options, &r, err) < 0) return vv_error_code(err);
    struct pack_copying packs = {.db = db, .to = to, .replica = r};
    const bool is_done = copy_keys(db, to, err) == 0 && replica_copy_files(r, err) == 0 &&
                         copy_packs_add(&packs, err) == 0 &&
                         replica_commit(r, &result.time, err) == 0 &&
                         copy_packs_trim(&packs, err) == 0;
    result.bytes = replica_bytes(r);
    VEC_FREE(&packs.surplus);
    replica_free(r);
    if (!is_done) return vv_error_code(err);
    *out = result;
    return 0;
}

static int copy_flushable(struct varve *db, struct env *to, const struct replica_options *options,
                          struct copy_result *out, vv_error *err) {
    to->key = db->env->key;
    /* No blob goes meanwhile, so the packs have all that the moment taken refers to. */
    pthread_mutex_lock(&db->gc_mu);
    const int status = copy_locked(db, to, options, out, err);
    pthread_mutex_unlock(&db->gc_mu);
    to->key = NULL;
    return status;
}

static int copy_through(struct env *overlay, struct env *to, const struct replica_options *options,
                        struct copy_result *out, vv_error *err) {
    const struct embedding how = {.work = EMBEDDED_INLINE, .key = overlay->key};
    const struct varve_options existing = {.mode = VARVE_OPEN_EXISTING,
                                           .cache_bytes = OVERLAY_CACHE_BYTES};
    struct varve *recovered = NULL;
    if (embedded_open_as(overlay, &existing, &how, &recovered, err) < 0) return vv_error_code(err);
    const int status = copy_flushable(recovered, to, options, out, err);
    vv_error ignored;
    (void)varve_close(recovered, &ignored);
    return status;
}

/* A replica takes no log, so what a crash has left in one is flushed, but only to memory. */
static int copy_recovered(struct varve *db, struct env *to, const struct replica_options *options,
                          struct copy_result *out, vv_error *err) {
    struct env *const overlay = env_overlay_new(db->env);
    if (!overlay) return vv_fail_memory(err);
    struct replica_options from_overlay = *options;
    from_overlay.on_disk = db->env;
    const int status = copy_through(overlay, to, &from_overlay, out, err);
    overlay->ops->destroy(overlay);
    if (status == 0) out->stamp = copy_stamp(db);
    return status;
}

static bool has_log(struct varve *db) {
    struct varve_status status = {0};
    region_set_status(db->regions, &status);
    return status.log_bytes > 0;
}

int copy_store(struct varve *db, struct env *to, const struct replica_options *options,
               struct copy_result *out, vv_error *err) {
    pthread_mutex_lock(&db->upgrade_mu);
    const bool needs_recovery = db->is_read_only && has_log(db);
    const int status = needs_recovery ? copy_recovered(db, to, options, out, err) : 0;
    pthread_mutex_unlock(&db->upgrade_mu);
    return needs_recovery ? status : copy_flushable(db, to, options, out, err);
}

const struct cipher_key *copy_data_key(const struct varve *db) {
    return db->env->key;
}
