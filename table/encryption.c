#include "table/encryption.h"

#include "base/env/keys.h"
#include "region/catalog/root.h"
#include "region/lock_checks.h"
#include "table/db.h"
#include "table/system_tables.h"

static uint32_t cost_or_default(uint32_t cost) {
    return cost ? cost : KEYS_DEFAULT_COST;
}

/* Keys without a store are what a crash left of an earlier attempt, and protect nothing. */
static int make_key(struct varve *db, const struct varve_options *options, vv_error *err) {
    if (options->secret.len == 0) return keys_remove(db->env, err);
    db->env->ops->random(db->env, &db->key, sizeof db->key);
    return keys_save(db->env, options->secret, db->secret_cost, &db->key, err) < 0
               ? vv_error_code(err)
               : 1;
}

static int refuse_secret(struct varve *db, vv_error *err) {
    struct root root;
    const int found = root_load(db->env, &root, err);
    if (found == -ENOKEY)
        return vv_fail(
            err, -EKEYREJECTED,
            "it has lost both its .key files, which 'varve fsck --repair --from REPLICA' "
            "brings back");
    if (found == -ENOTEMPTY || found == -EPROTONOSUPPORT) return found;
    return vv_fail(err, -EKEYREJECTED, "a key was given, but it is not an encrypted store");
}

static int find_key(struct varve *db, const struct varve_options *options, vv_error *err) {
    int found = keys_unlock(db->env, options->secret, &db->key, err);
    /* Going on would let someone believe that their files are protected. */
    if (found == 0 && options->secret.len > 0) found = refuse_secret(db, err);
    if (options->mode == VARVE_CREATE_NEW && (found == -ENOKEY || found == -EKEYREJECTED))
        return vv_fail(err, -EEXIST, "there is a store already");
    return found;
}

int encryption_open(struct varve *db, const struct varve_options *options,
                    const struct cipher_key *known, vv_error *err) {
    db->secret_cost = cost_or_default(options->secret_cost);
    if (known) {
        db->key = *known;
        db->env->key = &db->key;
        return 0;
    }
    const int is_blank = keys_are_alone(db->env, err);
    if (is_blank < 0) return is_blank;
    if (is_blank && options->mode == VARVE_OPEN_EXISTING)
        return vv_fail(err, -ENOENT, "there is no store in this directory");
    const int has_key = is_blank ? make_key(db, options, err) : find_key(db, options, err);
    if (has_key > 0) db->env->key = &db->key;
    return has_key < 0 ? has_key : 0;
}

void encryption_close(struct varve *db) {
    if (db->env->key == &db->key) db->env->key = NULL;
    cipher_key_wipe(&db->key);
}

int encryption_check_secret(struct varve *db, vv_slice secret, vv_error *err) {
    struct cipher_key key;
    db = system_store(db);
    pthread_mutex_lock(&db->snapshots_mu);
    const int found = keys_unlock(db->env, secret, &key, err);
    pthread_mutex_unlock(&db->snapshots_mu);
    cipher_key_wipe(&key);
    return VV_MIN(found, 0);
}

int embedded_change_secret(struct varve *db, vv_slice secret, vv_error *err) {
    if (!db->env->key) return vv_fail(err, -EINVAL, "the store is not encrypted");
    if (secret.len == 0) return vv_fail(err, -EINVAL, "a passphrase or key cannot be empty");
    pthread_mutex_lock(&db->snapshots_mu);
    /* A secret that nobody else knows takes the history away as surely as erasing it. */
    const int status = locks_longest_ns(db->regions) > 0
                           ? history_lock_refuse("the secret that opens it cannot change", err)
                           : keys_save(db->env, secret, db->secret_cost, &db->key, err);
    pthread_mutex_unlock(&db->snapshots_mu);
    return status;
}
