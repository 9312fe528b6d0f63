/* Puts a closed store right. A repair rebuilds its structure so that it opens, then its packs, and
 * then lets the filesystem repair its tree. A rewind brings its clock back. */
#include <limits.h>

#include "base/env/keys.h"
#include "base/env/wrapper.h"
#include "region/blob/delta_chain.h"
#include "region/commit.h"
#include "region/repair/repair_state.h"
#include "region/replica/lineage.h"
#include "table/db.h"
#include "table/embedded.h"
#include "table/fsck.h"

#define CACHE_BYTES (32 * VV_MIB)
#define COMPRESS_LEVEL 3

struct damaged_pack {
    uint64_t id;
    /* A bit for each record that a cell needs. The replica may also have ones that were purged. */
    uint8_t lacks[PACK_MAX_RECORDS / CHAR_BIT];
};

struct repair {
    struct repair_state repair;
    const struct repair_options *options;
    VEC(struct damaged_pack) damaged;
};

static int open_store(const struct repair *r, bool read_only, struct varve **out, vv_error *err) {
    const struct varve_options options = {.read_only = read_only, .secret = r->options->secret};
    return embedded_open(r->repair.file_options.env, &options, EMBEDDED_INLINE, out, err);
}

static int check(struct repair *r, finding_visitor *visit, vv_error *err) {
    struct varve *db = NULL;
    int status = open_store(r, true, &db, err);
    if (status == 0) status = fsck_check(db, &(struct reporter){visit, r}, err);
    vv_error ignored;
    (void)varve_close(db, &ignored);
    return status;
}

/* All else has been rebuilt, so a finding is about a pack or its index. */
static int note_pack(void *context, const struct finding *finding, vv_error *err) {
    struct repair *r = context;
    const uint64_t id = strtoull(finding->file, NULL, 16);
    size_t i = 0;
    while (i < r->damaged.len && r->damaged.at[i].id != id) i++;
    const bool is_new = i == r->damaged.len;
    if (is_new && !VEC_PUSH(&r->damaged, (struct damaged_pack){.id = id}))
        return vv_fail_memory(err);
    const uint32_t record = finding->loss ? finding->loss->blob.record : PACK_MAX_RECORDS;
    if (record < PACK_MAX_RECORDS)
        r->damaged.at[i].lacks[record / CHAR_BIT] |= (uint8_t)(1U << record % CHAR_BIT);
    return is_new ? report(&r->repair.reporter, finding->file, finding->message, NULL, err) : 0;
}

static bool is_lacking(const void *context, uint32_t record) {
    const struct damaged_pack *const pack = context;
    return pack->lacks[record / CHAR_BIT] >> record % CHAR_BIT & 1;
}

static int note_lost_blob(void *context, const struct finding *finding, vv_error *err) {
    struct repair *r = context;
    if (!finding->loss) return vv_fail(err, -EBADMSG, "%s: %s", finding->file, finding->message);
    return repair_note(&r->repair, OBJECT_PACK, finding->loss->blob.pack, finding->loss, err,
                       "a blob is lost");
}

/* The replica's deltas may be of another time than the store's, with which they could form a loop.
 * So each blob is read through the replica's own bases, and stored whole. */
static int take_whole(const struct repair_state *state, const struct damaged_pack *pack,
                      record_changes *out, vv_error *err) {
    struct cache *cache = NULL; /* Not the repair's, as the two have packs of the same names. */
    struct packs *packs = NULL;
    int status = cache_new(CACHE_BYTES, &cache, err);
    if (status == 0) status = packs_new(state->replica, cache, 0, &packs, err);
    for (uint32_t i = 0; status >= 0 && i < PACK_MAX_RECORDS; i++) {
        struct varve_blob blob = {.pack = pack->id, .record = i};
        struct pack_record record;
        status = is_lacking(pack, i) ? packs_find(packs, &blob, &record, err) : 0;
        if (status > 0) {
            blob.size = record.raw_size;
            status = chain_make_whole(packs, &blob, out, err);
        }
        if (is_damage(status)) status = 0;
    }
    packs_close(packs);
    cache_free(cache);
    return VV_MIN(status, 0);
}

static int repair_pack(struct repair_state *state, const struct damaged_pack *pack, vv_error *err) {
    record_changes taken = {0};
    int status = repair_set_aside(state, OBJECT_PACK, pack->id, err);
    if (status == 0 && state->replica) status = take_whole(state, pack, &taken, err);
    const struct pack_edit edit = {is_lacking, pack, taken.at, taken.len};
    if (status == 0)
        status = pack_merge(state->file_options.env, state->replica, pack->id, &edit, err);
    record_changes_free(&taken);
    return status;
}

static int repair_packs(struct repair *r, vv_error *err) {
    struct repair_state *const state = &r->repair;
    if (state->replica && state->loss_records.losses.len > 0) {
        /* So that they are looked for again: the replica may have what an earlier repair lacked. */
        loss_records_forget_blobs(&state->loss_records);
        if (loss_records_save(state->file_options.env, &state->loss_records, err) < 0)
            return vv_error_code(err);
    }
    int status = check(r, note_pack, err);
    if (status < 0 || r->damaged.len == 0) return status;
    for (size_t i = 0; status == 0 && i < r->damaged.len; i++)
        status = repair_pack(state, &r->damaged.at[i], err);
    if (status == 0) status = check(r, note_lost_blob, err);
    if (status == 0 && state->loss_records.losses.len > 0)
        status = loss_records_save(state->file_options.env, &state->loss_records, err);
    return status;
}

/* Reads from the last commit on count as the present, which no loss makes fail. So losses end with
 * a commit, be it one that changes nothing. */
static int commit_end(struct varve *db, int64_t *time, vv_error *err) {
    struct system_batch batch = {.set = db->regions};
    const struct mutation no_hash = {.kind = CELL_DELETE_COLUMN,
                                     .table = db->blobs.index->id,
                                     .column.row = slice_of_string("repair")};
    const int status = system_batch_end(&batch, system_batch_add(&batch, &no_hash, err), err);
    *time = varve_last_commit(db);
    return status;
}

static int repair_present(struct repair *r, vv_error *err) {
    struct repair_state *const state = &r->repair;
    const struct cipher_key *const key = state->file_options.env->key;
    struct varve *db = NULL;
    int64_t end = 0;
    int status = open_store(r, false, &db, err);
    if (status == 0 && r->options->repair_above)
        status = r->options->repair_above(state->reporter.context, db, &state->loss_records, err);
    if (status == 0) status = commit_end(db, &end, err);
    vv_error closing;
    if (varve_close(db, &closing) < 0 && status == 0) status = vv_fail_as(err, &closing);
    state->file_options.env->key = key; /* Opening the store had replaced it. */
    if (status < 0) return status;
    loss_records_end_pending(&state->loss_records, end);
    return loss_records_save(state->file_options.env, &state->loss_records, err);
}

static int repair(struct repair *r, struct cipher_key *key, vv_error *err) {
    struct repair_state *const state = &r->repair;
    const int has_key = keys_unlock(state->file_options.env, r->options->secret, key, err);
    if (has_key < 0) return has_key;
    state->file_options.env->key = has_key ? key : NULL;
    if (state->replica) state->replica->key = state->file_options.env->key;
    if (cache_new(CACHE_BYTES, &state->file_options.cache, err) < 0 ||
        rebuild_store(state, err) < 0)
        return vv_error_code(err);
    if (state->is_dry) return 0;
    return repair_packs(r, err) < 0 ? vv_error_code(err) : repair_present(r, err);
}

int fsck_repair(struct env *env, const struct repair_options *options, vv_error *err) {
    struct env *const untouched = env_read_only_new(env);
    struct env *const replica = options->replica ? env_read_only_new(options->replica) : NULL;
    struct repair r = {
        .repair = {.file_options = {.env = options->is_dry ? untouched : env,
                                    .compress_level = COMPRESS_LEVEL},
                   .replica = replica,
                   .is_dry = options->is_dry,
                   .reporter = options->reporter},
        .options = options,
    };
    struct cipher_key key;
    const bool has_envs = untouched && (replica || !options->replica);
    const int status = has_envs ? repair(&r, &key, err) : vv_fail_memory(err);
    env->key = NULL;
    cipher_key_wipe(&key);
    cache_free(r.repair.file_options.cache);
    loss_records_free(&r.repair.loss_records);
    VEC_FREE(&r.damaged);
    if (replica) replica->ops->destroy(replica);
    if (untouched) untouched->ops->destroy(untouched);
    return status;
}

/* ---- Admitting the replica that a repair is to take from ---- */

/* Returns whether there is a copy of the key that loads. */
static int has_key(struct env *env, vv_error *err) {
    struct cipher_key unused;
    const int found = keys_unlock(env, SLICE_EMPTY, &unused, err);
    if (found == -ENOKEY) return 1;
    return is_damage(found) ? 0 : found;
}

/* Fails unless both are copies of one store. It reads them with the key that `key_holder` has, if
 * any. */
static int require_lineage(struct env *store, struct env *replica, struct env *key_holder,
                           vv_slice secret, vv_error *err) {
    struct cipher_key key;
    const int is_encrypted = keys_unlock(key_holder, secret, &key, err);
    if (is_encrypted < 0) return key_holder == replica ? vv_wrap(err, "the replica") : is_encrypted;
    store->key = replica->key = is_encrypted ? &key : NULL;
    const int is_related = lineage_is_shared(store, replica, err);
    store->key = replica->key = NULL;
    cipher_key_wipe(&key);
    if (is_related != 0) return VV_MIN(is_related, 0);
    return vv_fail(err, -EINVAL,
                   "the replica is of another store, or has nothing left in common with this one");
}

static int take_keys(struct repair_state *state, vv_error *err) {
    struct buf content = {0};
    int status = object_load(state->replica, OBJECT_KEY, 1, &content, err);
    if (status < 0) status = object_load(state->replica, OBJECT_KEY, KEYS_COPIES, &content, err);
    for (uint64_t id = 1; status == 0 && id <= KEYS_COPIES; id++) {
        status = repair_set_aside(state, OBJECT_KEY, id, err);
        if (status == 0)
            status = object_save(state->file_options.env, OBJECT_KEY, id, &content, err);
        if (status == 0)
            status = repair_note(state, OBJECT_KEY, id, NULL, err,
                                 "both keys were lost; it now has the replica's key and secret");
    }
    buf_free(&content);
    return status;
}

/* `store` is the store's env, read-only. */
static int admit(struct repair_state *state, struct env *store, vv_slice secret, vv_error *err) {
    const int store_has_key = has_key(store, err);
    const int replica_has_key = store_has_key < 0 ? store_has_key : has_key(state->replica, err);
    if (replica_has_key < 0) return replica_has_key;
    /* The replica may still have an earlier secret, so its key is only the second choice. */
    const bool needs_key = replica_has_key && !store_has_key && secret.len > 0;
    if (require_lineage(store, state->replica, needs_key ? state->replica : store, secret, err) < 0)
        return vv_error_code(err);
    return needs_key ? take_keys(state, err) : 0;
}

int fsck_admit_replica(struct env *env, const struct repair_options *options, vv_error *err) {
    struct env *const store = env_read_only_new(env);
    struct repair_state state = {.file_options.env = env,
                                 .replica = env_read_only_new(options->replica),
                                 .reporter = options->reporter};
    const int status =
        store && state.replica ? admit(&state, store, options->secret, err) : vv_fail_memory(err);
    if (state.replica) state.replica->ops->destroy(state.replica);
    if (store) store->ops->destroy(store);
    return status;
}

/* ---- Rewinding the clock ---- */

/* Opening and closing flushes the log, finishes a rewind, and removes the files that none lists. */
static int open_and_close(struct env *env, vv_slice secret, vv_error *err) {
    struct varve *db = NULL;
    if (embedded_open(env, &(struct varve_options){.secret = secret}, EMBEDDED_INLINE, &db, err) <
        0)
        return vv_error_code(err);
    return varve_close(db, err);
}

static int rewind_files(struct env *env, vv_slice secret, struct rewind_outcome *out,
                        vv_error *err) {
    struct varve *db = NULL;
    const struct varve_options options = {.read_only = true, .secret = secret};
    if (embedded_open(env, &options, EMBEDDED_INLINE, &db, err) < 0) return vv_error_code(err);
    env->key = db->env->key;
    const int status = rewind_store(db->regions, env, out, err);
    env->key = NULL;
    vv_error ignored;
    (void)varve_close(db, &ignored);
    return status;
}

int rewind_clock(struct env *env, vv_slice secret, struct rewind_outcome *out, vv_error *err) {
    if (open_and_close(env, secret, err) < 0) return vv_error_code(err);
    const int status = rewind_files(env, secret, out, err);
    vv_error ignored;
    const int finished = open_and_close(env, secret, status < 0 ? &ignored : err);
    return status < 0 ? status : finished;
}
