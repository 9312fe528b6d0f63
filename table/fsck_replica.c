/* Admits the replica that a repair is to take from. */
#include "base/env/keys.h"
#include "base/env/read_only.h"
#include "region/repair/repair_state.h"
#include "region/replica/lineage.h"
#include "table/fsck.h"

/* Returns whether there is a copy of the key that loads. */
static int has_key(struct env *env, vv_error *err) {
    struct cipher_key unused;
    const int found = keys_unlock(env, SLICE_EMPTY, &unused, err);
    if (found == -ENOKEY) return 1;
    return is_damage(found) ? 0 : found;
}

/* Reads both with the key that `keeper` has, if any. */
static int require_lineage(struct env *store, struct env *replica, struct env *keeper,
                           vv_slice secret, vv_error *err) {
    struct cipher_key key;
    const int is_encrypted = keys_unlock(keeper, secret, &key, err);
    if (is_encrypted < 0) return keeper == replica ? vv_wrap(err, "the replica") : is_encrypted;
    store->key = replica->key = is_encrypted ? &key : NULL;
    const int is_kin = lineage_holds(store, replica, err);
    store->key = replica->key = NULL;
    cipher_key_wipe(&key);
    if (is_kin != 0) return VV_MIN(is_kin, 0);
    return vv_fail(err, -EINVAL,
                   "the replica is of another store, or has nothing left in common with this one");
}

static int take_keys(struct repair_state *m, vv_error *err) {
    struct buf content = {0};
    int status = object_load(m->donor, OBJECT_KEY, 1, &content, err);
    if (status < 0) status = object_load(m->donor, OBJECT_KEY, KEYS_COPIES, &content, err);
    for (uint64_t id = 1; status == 0 && id <= KEYS_COPIES; id++) {
        status = repair_set_aside(m, OBJECT_KEY, id, err);
        if (status == 0) status = object_save(m->shelf.env, OBJECT_KEY, id, &content, err);
        if (status == 0)
            status = repair_note(m, OBJECT_KEY, id, NULL, err,
                                 "both keys were lost; it now has the replica's key and secret");
    }
    buf_free(&content);
    return status;
}

/* `store` is the store's env, read-only. */
static int admit(struct repair_state *m, struct env *store, vv_slice secret, vv_error *err) {
    const int store_has_key = has_key(store, err);
    const int replica_has_key = store_has_key < 0 ? store_has_key : has_key(m->donor, err);
    if (replica_has_key < 0) return replica_has_key;
    /* The replica may still have an earlier secret, so its key is only the second choice. */
    const bool needs_key = replica_has_key && !store_has_key && secret.len > 0;
    if (require_lineage(store, m->donor, needs_key ? m->donor : store, secret, err) < 0)
        return vv_error_code(err);
    return needs_key ? take_keys(m, err) : 0;
}

int fsck_admit_replica(struct env *env, const struct repair_options *options, vv_error *err) {
    struct env *const store = env_read_only_new(env);
    struct repair_state m = {.shelf.env = env,
                             .donor = env_read_only_new(options->replica),
                             .reporter = options->reporter};
    const int status =
        store && m.donor ? admit(&m, store, options->secret, err) : vv_fail_memory(err);
    if (m.donor) m.donor->ops->destroy(m.donor);
    if (store) store->ops->destroy(store);
    return status;
}
