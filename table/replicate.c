#include "table/replicate.h"

#include <xxhash.h>

#include "base/env/keys.h"
#include "base/env/object.h"
#include "base/env/wrapper.h"
#include "region/blob/delta_chain.h"
#include "region/catalog/root.h"
#include "region/replica/replica.h"
#include "region/set_state.h"
#include "table/db.h"
#include "table/embedded.h"

#define OVERLAY_CACHE_BYTES (16 * VV_MIB)

/* ---- Packs. The caller holds the original's gc_mu.
 *
 * Deltas of two different times could form a loop, or lack a base. So before the commit, each of
 * the replica's deltas that the original no longer has is made whole. Only after it do whole blobs
 * become the original's deltas. ---- */

/* The caller sets the first three, and frees `surplus`. */
struct pack_copying {
    struct varve *db;
    struct env *to;
    struct replica *replica;
    /* The replica's packs with blobs that the original has not, or has as deltas. In order. */
    object_ids surplus;
    /* Some of the original's deltas lack a base, and no read needs any of those. */
    bool has_broken_garbage;
};

/* Where the first `count` records end. */
static uint64_t end_of(const struct pack *p, uint32_t count) {
    while (count > 0 && !pack_has(p, count - 1)) count--;
    return count ? (uint64_t)p->records[count - 1].offset + p->records[count - 1].size : 0;
}

static bool lacks_any(const struct pack *p, const struct pack *of, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (pack_has(of, i) && !pack_has(p, i)) return true;
    return false;
}

/* Whether it is the same file, up to its own last record, and without a hole that a crash left. */
static bool is_start_of(const struct pack *copy, const struct pack *original) {
    return object_fingerprint(copy->object) == object_fingerprint(original->object) &&
           !lacks_any(copy, original, copy->count);
}

/* NULL if it is missing, or too damaged to be of use. */
static int open_copy(struct env *to, uint64_t id, struct pack **out, vv_error *err) {
    *out = NULL;
    int status = pack_open(to, id, out, err);
    if (status == 0 && object_size((*out)->object) < end_of(*out, (*out)->count)) {
        /* It has been cut short, and its index claims records that are gone. */
        pack_free(*out);
        *out = NULL;
        object_remove(to, OBJECT_PACK_INDEX, id);
        status = pack_open(to, id, out, err);
    }
    return status == -EBADMSG ? 0 : status;
}

/* An index is what tells a later run that the records are there, so it comes last. */
static int check_and_index(struct env *to, const struct pack *original, uint32_t count,
                           vv_error *err) {
    struct pack *copy = NULL;
    if (pack_open(to, original->id, &copy, err) < 0) return vv_error_code(err);
    const struct object_name name = object_name(OBJECT_PACK, original->id);
    int status = lacks_any(copy, original, count)
                     ? vv_fail(err, -EBADMSG, "%s is damaged", name.text)
                     : object_sync(copy->object, err);
    if (status == 0) status = to->ops->sync_names(to, err);
    if (status == 0 && !copy->is_indexed) pack_save_index(to, copy);
    pack_free(copy);
    return status;
}

static bool is_in(const void *context, uint32_t record) {
    return pack_has(context, record);
}

static int bring_records(const struct pack_copying *c, const struct pack *original, uint32_t count,
                         const struct pack *copy, vv_error *err) {
    const uint64_t size = end_of(original, count);
    const bool must_merge = copy && copy->count > 0 && !is_start_of(copy, original);
    const uint64_t had = copy && !must_merge ? end_of(copy, copy->count) : 0;
    if (replica_note_file(c->replica, size - had, err) < 0) return vv_error_code(err);
    const struct pack_edit lacking = {is_in, .context = original};
    if (must_merge) return pack_merge(c->to, c->db->env, original->id, &lacking, err);
    const struct object_name name = object_name(OBJECT_PACK, original->id);
    if (pack_remove_index(c->to, original->id, err) < 0) return vv_error_code(err);
    return env_copy_more(c->db->env, c->to, name.text, had, size, err);
}

/* Whether `p` has the record as a delta, and `other` has it in another form. */
static bool has_own_delta(const struct pack *p, const struct pack *other, uint32_t record) {
    const vv_slice head = pack_delta_head(p, record);
    return head.len > 0 && pack_has(other, record) &&
           !slice_equal(head, pack_delta_head(other, record));
}

static bool has_own_deltas(const struct pack *p, const struct pack *other) {
    for (uint32_t i = 0; p->heads.len > 0 && i < p->count; i++)
        if (has_own_delta(p, other, i)) return true;
    return false;
}

/* Broken garbage stays as the replica has it, until the commit. */
static int add_whole(const struct pack_copying *c, const struct varve_blob *blob,
                     record_changes *changes, vv_error *err) {
    struct packs *const packs = c->db->packs;
    const int is_complete =
        c->has_broken_garbage ? chain_is_complete(packs, blob, NULL, NULL, err) : 1;
    return is_complete > 0 ? chain_make_whole(packs, blob, changes, err) : is_complete;
}

/* Replaces *copy by the result. */
static int make_outdated_whole(const struct pack_copying *c, const struct pack *original,
                               struct pack **copy, vv_error *err) {
    record_changes changes = {0};
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < original->count; i++) {
        const struct varve_blob blob = pack_blob(original, i);
        if (has_own_delta(*copy, original, i)) status = add_whole(c, &blob, &changes, err);
    }
    uint64_t bytes = 0;
    for (size_t i = 0; i < changes.len; i++) bytes += changes.at[i].payload.bytes.len;
    if (status == 0) status = replica_note_file(c->replica, bytes, err);
    const struct pack_edit edit = {.changes = changes.at, .change_count = changes.len};
    if (status == 0) status = pack_merge(c->to, NULL, original->id, &edit, err);
    record_changes_free(&changes);
    pack_free(*copy);
    *copy = NULL;
    return status < 0 ? status : open_copy(c->to, original->id, copy, err);
}

static bool has_surplus(const struct pack *copy, const struct pack *original) {
    return lacks_any(original, copy, copy->count) || has_own_deltas(original, copy);
}

/* Returns 1 for damage, to tell that from a pack which cannot be opened. */
static int add_pack(void *context, const struct pack *original, vv_error *err) {
    struct pack_copying *c = context;
    const uint32_t count = original->count;
    struct pack *copy = NULL;
    int status = open_copy(c->to, original->id, &copy, err);
    if (copy && has_own_deltas(copy, original))
        status = make_outdated_whole(c, original, &copy, err);
    if (copy && has_surplus(copy, original) && !VEC_PUSH(&c->surplus, original->id))
        status = vv_fail_memory(err);
    const bool is_short = !copy || lacks_any(copy, original, count);
    const bool is_done = end_of(original, count) == 0 || (!is_short && copy->is_indexed);
    if (status == 0 && !is_done && is_short) status = bring_records(c, original, count, copy, err);
    pack_free(copy);
    if (status == 0 && !is_done) status = check_and_index(c->to, original, count, err);
    return status == -EBADMSG ? 1 : status;
}

static int add_each(struct pack_copying *c, const object_ids *ids, vv_error *err) {
    for (size_t i = 0; i < ids->len; i++) {
        const int status = packs_use(c->db->packs, ids->at[i], add_pack, c, err);
        /* A power cut can leave a pack with a torn header, and nothing in it. */
        if (status == -EBADMSG && !pack_has_index(c->db->env, ids->at[i])) continue;
        if (status != 0) return vv_error_code(err);
    }
    return 0;
}

static int note_packs_gone(struct pack_copying *c, object_ids *originals, vv_error *err) {
    object_ids ids = {0};
    int status = object_list_ids(c->to, OBJECT_PACK, &ids, err);
    for (size_t i = 0; status == 0 && i < ids.len; i++)
        if (!object_ids_have(originals, ids.at[i]) && !VEC_PUSH(&c->surplus, ids.at[i]))
            status = vv_fail_memory(err);
    VEC_FREE(&ids);
    VEC_SORT(&c->surplus, object_compare_ids);
    return status;
}

static int require_blob(void *context, const struct varve_blob *blob, vv_error *err) {
    const struct pack_copying *c = context;
    const int found = packs_has(c->db->packs, blob, err);
    if (found != 0) return VV_MIN(found, 0);
    const struct object_name name = object_name(OBJECT_PACK, blob->pack);
    return vv_fail(err, -EBADMSG, "%s is missing or damaged", name.text);
}

/* A pack that damage has removed from the original looks just like one that was collected, except
 * that cells still refer to it. */
static int refuse_if_surplus(void *context, const struct varve_blob *blob, vv_error *err) {
    struct pack_copying *c = context;
    return object_ids_have(&c->surplus, blob->pack) ? require_blob(c, blob, err) : 0;
}

/* Returns whether a delta of this pack lacks a base. It may be garbage that a sweep has left. */
static int lacks_a_base(void *packs, const struct pack *p, vv_error *err) {
    for (uint32_t i = 0; i < p->count; i++) {
        for (struct delta_head h = delta_head_read(pack_delta_head(p, i)); delta_head_next(&h);) {
            const int found = packs_has(packs, &h.base, err);
            if (found <= 0) return found < 0 ? found : 1;
        }
    }
    return 0;
}

static int require_bases(void *packs, const struct varve_blob *blob, vv_error *err) {
    const int is_complete = chain_is_complete(packs, blob, NULL, NULL, err);
    if (is_complete != 0) return VV_MIN(is_complete, 0);
    const struct object_name name = object_name(OBJECT_PACK, blob->pack);
    return vv_fail(err, -EBADMSG, "a blob in %s, or its base, is missing or damaged", name.text);
}

static int check_bases(struct pack_copying *c, const object_ids *ids, vv_error *err) {
    struct packs *const packs = c->db->packs;
    const int is_in_doubt = packs_use_with_deltas(packs, ids, lacks_a_base, packs, err);
    if (is_in_doubt <= 0) return is_in_doubt;
    c->has_broken_garbage = true; /* Or else the update ends here. */
    return replica_visit_references(c->replica, REPLICA_ALL_FILES, require_bases, packs, err);
}

/* Gives the replica every blob that the original has, and takes none away. -EBADMSG if the original
 * lacks one that it needs. */
static int copy_packs_add(struct pack_copying *c, vv_error *err) {
    object_ids ids = {0};
    const struct features features = set_get_features(c->db->regions);
    int status = packs_list(c->db->packs, &ids, err);
    if (status == 0 && features_have(&features, FEATURE_DELTAS))
        status = root_add_feature(c->to, FEATURE_DELTAS, err);
    if (status == 0) status = check_bases(c, &ids, err);
    if (status == 0) status = add_each(c, &ids, err);
    if (status == 0) status = note_packs_gone(c, &ids, err);
    VEC_FREE(&ids);
    if (status == 0)
        status = replica_visit_references(c->replica, REPLICA_NEW_FILES, require_blob, c, err);
    if (status < 0 || c->surplus.len == 0) return status;
    return replica_visit_references(c->replica, REPLICA_ALL_FILES, refuse_if_surplus, c, err);
}

static int list_new_deltas(const struct pack *original, const struct pack *copy,
                           record_changes *out, vv_error *err) {
    struct buf scratch = {0};
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < copy->count; i++) {
        if (!has_own_delta(original, copy, i)) continue;
        const struct varve_blob blob = pack_blob(original, i);
        struct packed payload;
        status = pack_read(original, &blob, &scratch, &payload, err);
        if (status == 0) status = record_changes_add(out, &blob, &payload, err);
    }
    buf_free(&scratch);
    return status;
}

static int trim_pack(void *context, const struct pack *original, vv_error *err) {
    const struct pack_copying *c = context;
    struct pack *copy = NULL;
    record_changes deltas = {0};
    int status = open_copy(c->to, original->id, &copy, err);
    if (copy) status = list_new_deltas(original, copy, &deltas, err);
    const struct pack_edit edit = {is_in, original, deltas.at, deltas.len};
    if (copy && status == 0) status = pack_rewrite(c->to, copy, &edit, &(uint64_t){0}, err);
    record_changes_free(&deltas);
    pack_free(copy);
    return status;
}

/* Takes the surplus away. */
static int copy_packs_trim(struct pack_copying *c, vv_error *err) {
    object_ids ids = {0};
    int status = c->surplus.len > 0 ? packs_list(c->db->packs, &ids, err) : 0;
    for (size_t i = 0; status == 0 && i < c->surplus.len; i++) {
        const uint64_t id = c->surplus.at[i];
        if (object_ids_have(&ids, id)) {
            status = packs_use(c->db->packs, id, trim_pack, c, err);
        } else {
            object_remove(c->to, OBJECT_PACK_INDEX, id);
            object_remove(c->to, OBJECT_PACK, id);
        }
    }
    VEC_FREE(&ids);
    /* What was purged from the original must not come back with a power cut. */
    return status < 0 ? status : c->to->ops->sync_names(c->to, err);
}

/* ---- The whole store ---- */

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

uint64_t copy_fingerprint(struct varve *db) {
    pthread_mutex_lock(&db->snapshots_mu);
    const uint64_t parts[] = {replica_fingerprint(db->regions), packs_bytes(db->packs),
                              object_fingerprint_of(db->env, OBJECT_KEY, 1)};
    pthread_mutex_unlock(&db->snapshots_mu);
    return XXH3_64bits(parts, sizeof parts);
}

uint64_t copy_fingerprint_as_of(struct varve *db, int64_t last_commit) {
    const uint64_t parts[] = {(uint64_t)last_commit, object_fingerprint_of(db->env, OBJECT_KEY, 1)};
    return XXH3_64bits(parts, sizeof parts);
}

static int copy_locked(struct varve *db, struct env *to, const struct replica_options *options,
                       struct copy_result *out, vv_error *err) {
    /* Flush before taking the fingerprint, or this update's own flush would pass for a later
     * change. */
    if (region_set_flush(db->regions, err) < 0) return vv_error_code(err);
    struct copy_result result = {.fingerprint = copy_fingerprint(db)};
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
    if (status == 0) out->fingerprint = copy_fingerprint(db);
    return status;
}

int copy_store(struct varve *db, struct env *to, const struct replica_options *options,
               struct copy_result *out, vv_error *err) {
    pthread_mutex_lock(&db->upgrade_mu);
    const bool needs_recovery = db->is_read_only && region_set_log_bytes(db->regions) > 0;
    const int status = needs_recovery ? copy_recovered(db, to, options, out, err) : 0;
    pthread_mutex_unlock(&db->upgrade_mu);
    return needs_recovery ? status : copy_flushable(db, to, options, out, err);
}

const struct cipher_key *copy_data_key(const struct varve *db) {
    return db->env->key;
}
