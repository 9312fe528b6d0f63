/* The retention policies, the readable times and the store's secret, which a cluster keeps in its
 * metastore. */
#include "region/time_pins.h"

#include "base/thread.h"
#include "cluster/client/client.h"
#include "cluster/metastore/catalog_lock.h"
#include "region/catalog/origin.h"
#include "region/catalog/root.h"
#include "region/retention/moments.h"
#include "table/guarded_calls.h"

#define RULES_KEPT_NS (100 * VV_NS_PER_MS)

int client_refresh_rules(struct client *c, bool is_urgent, vv_error *err) {
    const int64_t now_ns = thread_now_ns();
    if (!is_urgent && now_ns - c->rules_checked_ns < RULES_KEPT_NS) return 0;
    if (shared_refresh(mirror_of(c), REFRESH_RULES, err) < 0) return vv_error_code(err);
    c->rules_checked_ns = now_ns;
    return 0;
}

/* For the calls that cannot fail. If the rules cannot be read, they go by what was last known. */
static struct varve *mirror_for(struct varve *db, const struct varve_table *table,
                                struct varve_table **mirrored) {
    vv_error ignored;
    (void)client_refresh_rules(client_of(db), false, &ignored);
    (void)client_mirror_table(client_of(db), table, mirrored, &ignored);
    return client_of(db)->mirror.db;
}

bool cluster_retention_get_tiers(struct varve *db, const struct varve_table *table,
                                 struct varve_retention *out) {
    struct varve_table *mirrored = NULL;
    struct varve *const mirror = mirror_for(db, table, &mirrored);
    return varve_retention_get_tiers(mirror, mirrored, out);
}

int cluster_lock_get(struct varve *db, const struct varve_table *table, struct varve_lock *out,
                     vv_error *err) {
    struct client *const c = client_of(db);
    struct varve_table *mirrored = NULL;
    if (client_mirror_table(c, table, &mirrored, err) < 0 || client_refresh_rules(c, true, err) < 0)
        return vv_error_code(err);
    return varve_lock_get(c->mirror.db, mirrored, out, err);
}

int64_t cluster_readable_before(struct varve *db, const struct varve_table *table, int64_t time) {
    struct varve_table *mirrored = NULL;
    struct varve *const mirror = mirror_for(db, table, &mirrored);
    return varve_readable_before(mirror, mirrored, time);
}

int64_t cluster_readable_after(struct varve *db, const struct varve_table *table, int64_t time) {
    struct varve_table *mirrored = NULL;
    struct varve *const mirror = mirror_for(db, table, &mirrored);
    return varve_readable_after(mirror, mirrored, time);
}

int cluster_moment_list(struct varve *db, uint32_t most, varve_moment_visitor *visit, void *context,
                        vv_error *err) {
    struct client *const c = client_of(db);
    if (client_ping_all(c, err) < 0 || client_refresh_rules(c, true, err) < 0)
        return vv_error_code(err);
    return moments_list(mirror_of(c), most, visit, context, err);
}

typedef int shared_change(struct client *c, const void *argument, vv_error *err);

static int change_with_catalog_lock(struct client *c, shared_change *change, const void *argument,
                                    vv_error *err) {
    int status = client_check_writable(c, err);
    while (status == 0 && (status = catalog_lock_take(&c->writer, err)) == 0) {
        status = change(c, argument, err);
        vv_error ignored; /* Others revoke the lock after a timeout. */
        (void)catalog_lock_release(&c->writer, &ignored);
        if (status != -EAGAIN) break;
        status = 0;
    }
    return status;
}

/* Takes `next` over. */
static int save_rules(struct client *c, struct rules *next, vv_error *err) {
    if (rules_have_calendar_tiers(next) &&
        root_add_feature(c->mirror.env, FEATURE_CALENDAR_TIERS, err) < 0) {
        rules_release(next);
        return vv_error_code(err);
    }
    return shared_save_rules(mirror_of(c), next, err);
}

static int set_rule(struct client *c, const void *wanted, vv_error *err) {
    const struct policy_change *const change = wanted;
    if (client_refresh_rules(c, true, err) < 0 ||
        (change->lock_ns > 0 && root_add_feature(c->mirror.env, FEATURE_HISTORY_LOCK, err) < 0))
        return vv_error_code(err);
    struct rules *const old = retention_hold_rules(mirror_of(c));
    struct rules *const next = rules_changed(old, change, shared_clock(mirror_of(c)));
    rules_release(old);
    return next ? save_rules(c, next, err) : vv_fail_memory(err);
}

/* A wait starts by this process's clock. If that were behind the cluster's, the master would find
 * the wait over too soon. */
static int catch_up_if_weakening(struct client *c, const struct varve_table *table, int64_t lock_ns,
                                 vv_error *err) {
    struct varve_lock lock;
    if (lock_ns == HISTORY_LOCK_UNCHANGED) return 0;
    if (cluster_lock_get(client_handle(c), table, &lock, err) < 0) return vv_error_code(err);
    return lock_ns < lock.age_ns ? client_ping_all(c, err) : 0;
}

int cluster_retention_set(struct varve *db, const struct varve_table *table,
                          const struct varve_retention *policy, int64_t lock_ns, vv_error *err) {
    struct client *const c = client_of(db);
    struct varve_table *mirrored = NULL;
    /* Some pins have not been posted because the old policy kept their times anyway. Post them
     * first. */
    if (client_mirror_table(c, table, &mirrored, err) < 0 ||
        db_check_policy(c->mirror.db, mirrored, policy, err) < 0 || pins_post(&c->pins, err) < 0 ||
        catch_up_if_weakening(c, table, lock_ns, err) < 0)
        return vv_error_code(err);
    const struct policy_change change = {retention_rule_id(mirrored), *policy, lock_ns};
    return change_with_catalog_lock(c, set_rule, &change, err);
}

struct rules *cluster_system_hold_rules(struct varve *db) {
    struct varve_table *none = NULL;
    return system_hold_rules(mirror_for(db, NULL, &none));
}

struct edit {
    rules_editor *run;
    void *context;
};

static int edit_rules(struct client *c, const void *wanted, vv_error *err) {
    const struct edit *const edit = wanted;
    if (client_refresh_rules(c, true, err) < 0) return vv_error_code(err);
    struct rules *const old = retention_hold_rules(mirror_of(c));
    struct rules *const next = rules_copy(old);
    int status = next ? edit->run(edit->context, next, client_now(c), err) : vv_fail_memory(err);
    if (status > 0 && (root_add_feature(c->mirror.env, FEATURE_DIRECTORY_POLICIES, err) < 0 ||
                       origin_note_edit(c->mirror.env, old, next, err) < 0))
        status = vv_error_code(err);
    rules_release(old);
    if (status > 0) return save_rules(c, next, err);
    rules_release(next);
    return status;
}

int cluster_system_edit_tree_rules(struct varve *db, rules_editor *edit, void *context,
                                   vv_error *err) {
    struct client *const c = client_of(db);
    /* As for a table's policy. An ignore rule must also not begin before a time that was shown. */
    if (pins_post(&c->pins, err) < 0 || client_ping_all(c, err) < 0) return vv_error_code(err);
    return change_with_catalog_lock(c, edit_rules, &(struct edit){edit, context}, err);
}

/* Only the master thins, and it is asked for whole collections. */
int cluster_system_thin(struct varve *db, vv_error *err) {
    if (cluster_gc(db, NULL, err) < 0) return vv_error_code(err);
    return client_refresh_rules(client_of(db), true, err);
}

static int set_secret(struct client *c, const void *secret, vv_error *err) {
    if (client_refresh_rules(c, true, err) < 0) return vv_error_code(err);
    return guarded_change_secret(&authority_full, c->mirror.db, *(const vv_slice *)secret, err);
}

int cluster_change_secret(struct varve *db, vv_slice secret, vv_error *err) {
    return change_with_catalog_lock(client_of(db), set_secret, &secret, err);
}
