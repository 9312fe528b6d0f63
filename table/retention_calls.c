/* Policies, readable times and pins, as the public API shows them. */
#include "region/time_pins.h"

#include "region/catalog/table_handle.h"
#include "region/fork_times.h"
#include "region/retention/moments.h"
#include "region/set_state.h"
#include "table/db.h"

bool embedded_retention_get_tiers(struct varve *db, const struct varve_table *table,
                                  struct varve_retention *out) {
    struct rules *const rules = retention_hold_rules(db->regions);
    const struct rule *const rule = rules_policy_for(rules, retention_rule_id(table));
    const bool is_own = rule->id != RULE_OF_STORE;
    *out = rule->policy;
    rules_release(rules);
    return is_own;
}

int embedded_lock_get(struct varve *db, const struct varve_table *table, struct varve_lock *out,
                      vv_error *err) {
    if (db_check_table(db, table, err) < 0) return vv_error_code(err);
    struct rules *const rules = retention_hold_rules(db->regions);
    *out = history_lock_state(&rules_policy_for(rules, retention_rule_id(table))->lock,
                              &db->regions->clock);
    rules_release(rules);
    return 0;
}

int embedded_retention_set(struct varve *db, const struct varve_table *table,
                           const struct varve_retention *policy, int64_t lock_ns, vv_error *err) {
    if (db_check_policy(db, table, policy, err) < 0) return vv_error_code(err);
    const struct policy_change change = {retention_rule_id(table), *policy, lock_ns};
    pthread_mutex_lock(&db->snapshots_mu);
    const int status = retention_set_policy(db->regions, &change, err);
    pthread_mutex_unlock(&db->snapshots_mu);
    collector_wake(&db->collector);
    return status;
}

struct rules *embedded_system_hold_rules(struct varve *db) {
    return retention_hold_rules(db->regions);
}

int embedded_system_edit_tree_rules(struct varve *db, rules_editor *edit, void *context,
                                    vv_error *err) {
    pthread_mutex_lock(&db->snapshots_mu);
    const int status = retention_edit_tree_rules(db->regions, edit, context, err);
    pthread_mutex_unlock(&db->snapshots_mu);
    collector_wake(&db->collector);
    return status;
}

static int64_t look_up(struct varve *db, const struct varve_table *table, int64_t time,
                       int64_t (*nearest)(const struct varve_table *, const struct rules *,
                                          int64_t)) {
    struct rules *const rules = retention_hold_rules(db->regions);
    const int64_t found = nearest(table, rules, time);
    rules_release(rules);
    return found;
}

int64_t embedded_readable_before(struct varve *db, const struct varve_table *table, int64_t time) {
    return look_up(db, table, time, table_readable_before);
}

int64_t embedded_readable_after(struct varve *db, const struct varve_table *table, int64_t time) {
    return look_up(db, table, time, table_readable_after);
}

struct varve_pin {
    const struct backend *backend;
    struct region_set *set;
    struct time_pin pin;
};

int embedded_pin(struct varve *db, const struct varve_table *table, int64_t time,
                 struct varve_pin **out, vv_error *err) {
    if (db_check_table(db, table, err) < 0) return vv_error_code(err);
    struct varve_pin *p = malloc(sizeof *p);
    if (!p) return vv_fail_memory(err);
    *p = (struct varve_pin){.backend = db->backend, .set = db->regions, .pin.time = time};
    if (retention_pin(db->regions, table, &p->pin, err) < 0) {
        free(p);
        return vv_error_code(err);
    }
    *out = p;
    return 0;
}

void embedded_unpin(struct varve_pin *pin) {
    retention_unpin(pin->set, &pin->pin);
    free(pin);
}

int embedded_moment_list(struct varve *db, uint32_t most, varve_moment_visitor *visit,
                         void *context, vv_error *err) {
    return moments_list(db->regions, most, visit, context, err);
}
