#include "cluster/master/exclusive.h"

#include "base/env/keys.h"
#include "base/thread.h"
#include "cluster/master/recover.h"
#include "cluster/metastore/change_index.h"
#include "cluster/metastore/dedup_records.h"
#include "cluster/metastore/owners.h"
#include "cluster/metastore/sweep_set.h"
#include "cluster/storage/env_rados.h"
#include "cluster/storage/fencing.h"
#include "region/catalog/root.h"
#include "region/changed_seconds.h"
#include "region/repair/finding.h"
#include "table/db.h"
#include "table/embedded.h"

enum {
    STEPPING_ASIDE_MS = 60 * 1000, /* A server flushes first. */
    POLL_MS = 20,
};

struct exclusive {
    struct cluster_handle *cluster;
    struct lease *lease;
    struct writer_id writer;
    struct env *env;
    bool is_unrecovered;
    struct cipher_key unlocked;
    const struct cipher_key *key; /* Or NULL. */
};

int exclusive_register(const char *address, const struct credentials *credentials, const char *pool,
                       bool reattaches, vv_error *err) {
    return cluster_handle_create(address, credentials, pool, reattaches, err);
}

static int use_log_of(struct exclusive *x, uint64_t node, vv_error *err) {
    if (x->env) x->env->ops->destroy(x->env);
    x->env = env_rados_new(&x->writer, (struct env_rados_options){node, .is_exclusive = true});
    return x->env ? 0 : vv_fail_memory(err);
}

static bool is_repair(enum exclusive_use use) {
    return use == EXCLUSIVE_TO_REPAIR || use == EXCLUSIVE_TO_REPAIR_LOG;
}

/* Before anyone is asked to step aside. A store whose keys are lost can still be repaired. */
static int find_key(struct exclusive *x, const struct exclusive_options *options, vv_error *err) {
    x->key = options->key;
    if (options->use == EXCLUSIVE_TO_CREATE || options->key || options->secret.len == 0) return 0;
    const int found = keys_unlock(x->env, options->secret, &x->unlocked, err);
    if (found > 0) x->key = &x->unlocked;
    return found < 0 && !(is_repair(options->use) && is_damage(found)) ? found : 0;
}

/* ---- Getting exclusive access ---- */

/* Fills the list with the nodes that have died, once no others are left. */
static int await_nodes(struct exclusive *x, node_list *dead, vv_error *err) {
    const int64_t deadline_ns = thread_now_ns() + STEPPING_ASIDE_MS * VV_NS_PER_MS;
    node_list all = {0};
    int status = 0;
    for (;; thread_sleep_ms(POLL_MS)) {
        if ((status = membership_list(x->cluster->pool, &all, err)) < 0 ||
            (status = recover_fence_dead(&x->writer, x->lease, dead, err)) < 0)
            break;
        const struct node_record *staying = NULL;
        for (size_t i = 0; i < all.len; i++)
            if (all.at[i].id != x->writer.node && !membership_among(dead, all.at[i].id))
                staying = &all.at[i];
        if (!staying) break;
        if (thread_now_ns() < deadline_ns) continue;
        status = vv_fail(err, -EBUSY, "in use by the %s at %s, which has not stepped aside",
                         role_name(staying->role), staying->endpoint.text);
        break;
    }
    VEC_FREE(&all);
    return status;
}

/* The writer's lock comes first. A mount does not give it up, so the daemons would leave in vain.
 */
static int take_locks(struct exclusive *x, const struct exclusive_options *options, vv_error *err) {
    static const enum lease_lock locks[] = {LOCK_WRITER, LOCK_EXCLUSIVE, LOCK_MASTER, LOCK_FILES};
    if (lease_open(&x->cluster->address, &x->cluster->key, LEASE_OF_COMMAND_MS, &x->lease, err) < 0)
        return vv_error_code(err);
    for (size_t i = 0; i < VV_COUNT(locks); i++)
        if (lease_lock_waiting(x->lease, locks[i], options->purpose,
                               locks[i] == LOCK_MASTER ? STEPPING_ASIDE_MS : options->wait_ms,
                               err) < 0)
            return vv_error_code(err);
    /* Joining waits for the catalog lock, which a dead node may hold. */
    if (recover_fence_dead(&x->writer, x->lease, NULL, err) < 0) return vv_error_code(err);
    return membership_join(&x->writer, lease_id(x->lease), ROLE_EXCLUSIVE, NULL, err);
}

/* ---- Making it a local store ---- */

static int change_root(struct exclusive *x, int64_t flushed, bool may_go_back, int64_t lower_bound,
                       vv_error *err) {
    struct root root = {0};
    x->env->key = x->key;
    int status = root_load(x->env, &root, err);
    if (status > 0 && features_allow(&root.features, USE_WRITING, err) < 0)
        status = vv_error_code(err);
    if (status > 0 && root.catalog != 0) {
        root.flushed = may_go_back ? VV_MAX(flushed, root.created) : VV_MAX(flushed, root.flushed);
        root.clock.lower_bound = VV_MAX(root.clock.lower_bound, VV_MAX(lower_bound, flushed));
        status = root_save(x->env, &root, err);
    }
    x->env->key = NULL;
    return VV_MIN(status, 0);
}

/* Makes the store look to a repair like a local one whose only log, if any, is this node's. */
static int prepare_repair(struct exclusive *x, uint64_t node, bool shows_log, vv_error *err) {
    struct dedup_records left;
    int64_t upper_bound = 0;
    dedup_records_init(&left);
    int status = dedup_records_load(&left, x->cluster->pool, node, err);
    if (status >= 0) status = membership_get_upper_bound(x->cluster->pool, node, &upper_bound, err);
    vv_error ignored; /* The root may be what is damaged. */
    if (status >= 0) (void)change_root(x, left.flushed, true, upper_bound, &ignored);
    dedup_records_destroy(&left);
    x->is_unrecovered = true;
    if (status < 0 || !shows_log) return VV_MIN(status, 0);
    if (use_log_of(x, node, err) < 0) return vv_error_code(err);
    x->env->key = x->key;
    status = damaged_log_settle(&x->writer, node, x->env, err);
    x->env->key = NULL;
    return status == -ENOKEY ? 0 : status; /* The key may be what is damaged. */
}

/* A repair commits to the filesystem, so it must see the mount's log. It sees a server's only if
 * repairing the other files has not been enough to recover that server. */
static int recover_dead(struct exclusive *x, const node_list *dead, enum exclusive_use use,
                        vv_error *err) {
    const struct recovery how = {&x->writer, x->key, true};
    const struct node_record *damaged = NULL;
    for (size_t i = 0; i < dead->len; i++) {
        if (dead->at[i].role == ROLE_EXCLUSIVE) continue;
        const int status = recover_node(&how, &dead->at[i], err);
        if (status < 0 && !(is_repair(use) && is_damage(status))) return status;
        if (status < 0 && (!damaged || damaged->role != ROLE_MOUNT)) damaged = &dead->at[i];
    }
    if (!damaged) return 0;
    return prepare_repair(x, damaged->id,
                          damaged->role == ROLE_MOUNT || use == EXCLUSIVE_TO_REPAIR_LOG, err);
}

/* The owners' records have the times that the nodes had reached, and a local store has them in
 * its root. */
static int move_times_to_root(struct exclusive *x, vv_error *err) {
    ownership_list owners = {0};
    struct ownership latest = {0};
    int status = owners_read(x->cluster->pool, &owners, err);
    if (status == 0)
        status = membership_get_lower_bound(x->cluster->pool, &latest.lower_bound, err);
    for (size_t i = 0; i < owners.len; i++) {
        latest.last_commit = VV_MAX(latest.last_commit, owners.at[i].last_commit);
        latest.lower_bound = VV_MAX(latest.lower_bound, owners.at[i].lower_bound);
    }
    if (status == 0 && latest.lower_bound > 0)
        status = change_root(x, latest.last_commit, false, latest.lower_bound, err);
    for (size_t i = 0; status == 0 && i < owners.len; i++)
        status = owners_delete(&x->writer, owners.at[i].region, err);
    VEC_FREE(&owners);
    return status;
}

/* Writes the change index's buffered entries to their table. Opening the store for that also
 * replays the log of a command that died with exclusive access, which is what `must_open` is for.
 */
static int write_change_index(struct exclusive *x, bool must_open, vv_error *err) {
    time_list seconds = {0};
    struct varve *db = NULL;
    int status = change_index_list(x->cluster->pool, &seconds, err);
    if (status == 0 && (must_open || seconds.len > 0))
        status = embedded_open_as(x->env, NULL, &(struct embedding){EMBEDDED_INLINE, .key = x->key},
                                  &db, err);
    if (db) status = changes_add(db->regions, &seconds, err);
    vv_error closing;
    if (varve_close(db, &closing) < 0 && status == 0) status = vv_fail_as(err, &closing);
    if (status == 0) status = change_index_remove(&x->writer, &seconds, err);
    VEC_FREE(&seconds);
    return status;
}

/* The files of both lists are fenced, since a master may have been frozen just as it was about to
 * remove or rewrite one. */
static int clear_sweep_set(struct exclusive *x, vv_error *err) {
    struct mark_bitmap sweep_set = {0};
    int status = sweep_set_load(x->cluster->pool, &sweep_set, NULL, err);
    for (size_t i = 0; status == 0 && i < sweep_set.packs.len; i++)
        status = fence_file(x->cluster->pool,
                            object_name(OBJECT_PACK, sweep_set.packs.at[i].id).text, err);
    mark_bitmap_free(&sweep_set);
    return status < 0 ? status : sweep_set_store(&x->writer, &(struct mark_bitmap){0}, true, err);
}

static int delete_from_trash(void *writer, const char *name, vv_slice value, vv_error *err) {
    (void)value;
    if (fence_file(((struct writer_id *)writer)->pool, name, err) < 0) return vv_error_code(err);
    return metastore_set(writer, metastore_key_named(METASTORE_TRASH, name).text, SLICE_EMPTY, err);
}

/* A store that is yet to be made, is damaged or has another key is for the caller to report. */
static bool is_unreadable(int status) {
    return is_damage(status) || status == -ENOENT || status == -ENODATA || status == -ENOKEY;
}

static int make_local(struct exclusive *x, const node_list *dead, enum exclusive_use use,
                      vv_error *err) {
    x->writer.is_exclusive = true;
    /* A copy or a repair may bring back files that the trash or the sweep set would remove. */
    if (metastore_list(x->cluster->pool, METASTORE_TRASH, delete_from_trash, &x->writer, err) < 0 ||
        clear_sweep_set(x, err) < 0 || recover_dead(x, dead, use, err) < 0)
        return vv_error_code(err);
    if (x->is_unrecovered) return 0;
    bool was_exclusive = false;
    for (size_t i = 0; i < dead->len; i++) was_exclusive |= dead->at[i].role == ROLE_EXCLUSIVE;
    int status = use == EXCLUSIVE_TO_CREATE ? 0 : move_times_to_root(x, err);
    if (status == 0 && use != EXCLUSIVE_TO_CREATE)
        status = write_change_index(x, was_exclusive, err);
    if (is_unreadable(status)) status = 0;
    for (size_t i = 0; status == 0 && i < dead->len; i++)
        if (dead->at[i].role == ROLE_EXCLUSIVE)
            status = fence_and_remove_node(&x->writer, dead->at[i].id, err);
    return status;
}

static int take(struct exclusive *x, const char *address, const struct exclusive_options *options,
                vv_error *err) {
    if (cluster_handle_open(address, options->credentials, &x->cluster, err) < 0)
        return vv_error_code(err);
    x->writer.pool = x->cluster->pool;
    if (options->use == EXCLUSIVE_TO_READ)
        return env_rados_snapshot(x->cluster->pool, true, &x->env, err);
    node_list dead = {0};
    const bool is_taken = use_log_of(x, 0, err) == 0 && find_key(x, options, err) == 0 &&
                          take_locks(x, options, err) == 0 && await_nodes(x, &dead, err) == 0 &&
                          make_local(x, &dead, options->use, err) == 0;
    VEC_FREE(&dead);
    return is_taken ? 0 : vv_error_code(err);
}

int exclusive_open(const char *address, const struct exclusive_options *options,
                   struct exclusive **out, vv_error *err) {
    struct exclusive *const x = calloc(1, sizeof *x);
    if (!x) return vv_fail_memory(err);
    if (take(x, address, options, err) < 0) {
        exclusive_close(x);
        return vv_error_code(err);
    }
    *out = x;
    return 0;
}

struct env *exclusive_env(const struct exclusive *x) {
    return x->env;
}

bool exclusive_is_unrecovered(const struct exclusive *x) {
    return x->is_unrecovered;
}

int exclusive_note_rewind(struct exclusive *x, vv_error *err) {
    return membership_note_rewind(&x->writer, err);
}

void exclusive_close(struct exclusive *x) {
    if (!x) return;
    if (x->env) x->env->ops->destroy(x->env);
    vv_error ignored; /* Otherwise a master removes it. */
    /* If a node is unrecovered, this record stays. It keeps the daemons out, so that only exclusive
     * access, which also takes the regions that have no owner, recovers that node. */
    if (x->writer.node && !x->is_unrecovered)
        (void)fence_and_remove_node(&x->writer, x->writer.node, &ignored);
    lease_close(x->lease);
    cluster_handle_close(x->cluster);
    cipher_key_wipe(&x->unlocked);
    free(x);
}
