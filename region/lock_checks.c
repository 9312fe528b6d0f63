#include "region/lock_checks.h"

#include "region/catalog/schema.h"
#include "region/set_state.h"
#include "region/time_pins.h"

static int64_t locked_ns(struct region_set *set, uint32_t table) {
    struct rules *const rules = retention_hold_rules(set);
    const int64_t age_ns = rules_locked_ns(rules, table, &set->clock);
    rules_release(rules);
    return age_ns;
}

/* Whether the table and all its clones, which go by its rule, were dropped that long ago. */
static bool was_dropped_before(struct region_set *set, uint32_t table, int64_t age_ns) {
    const struct varve_table *t = NULL;
    uint32_t id = table;
    for (; (t = region_set_table(set, id)) != NULL; id++) {
        const struct schema_version *const latest = t->schema_version;
        if (table_root(t)->id == table &&
            (!latest->is_drop || clock_age_of(&set->clock, latest->since) < age_ns))
            return false;
    }
    return id > table;
}

int64_t locks_longest_ns(struct region_set *set) {
    struct rules *const rules = retention_hold_rules(set);
    int64_t longest_ns = 0;
    for (size_t i = 0; i < rules->list.len; i++) {
        const struct rule *const rule = &rules->list.at[i];
        const int64_t age_ns = history_lock_state(&rule->lock, &set->clock).age_ns;
        if (age_ns > longest_ns && !was_dropped_before(set, (uint32_t)rule->id, age_ns))
            longest_ns = age_ns;
    }
    rules_release(rules);
    return longest_ns;
}

/* An erasure reaches every time, the locked ones too. */
int locks_check_erasure(struct region_set *set, const struct varve_erasure *targets, size_t count,
                        vv_error *err) {
    for (size_t i = 0; i < count; i++) {
        const struct varve_table *const t = targets[i].table;
        const bool is_checked = i > 0 && t == targets[i - 1].table;
        if (!is_checked && !t->schema->no_history && locked_ns(set, retention_rule_id(t)) > 0)
            return history_lock_refuse("nothing can be erased from it", err);
    }
    return 0;
}

/* Otherwise a table could be dropped, and made again as one that forgets each change at once. */
int locks_check_new_table(struct region_set *set, const struct varve_schema *schema,
                          vv_error *err) {
    if (!schema->no_history || schema_is_system(schema) || locked_ns(set, RULE_OF_STORE) == 0)
        return 0;
    return history_lock_refuse("a new table must keep history", err);
}

/* A lock that is weaker, or has had a break, shows that the source is some other copy of the store,
 * from which anything may have been erased. The true original can have got such a lock only by
 * waiting for longer than the replica's age since the last update. The original's clock judges,
 * since the replica's stands still between updates. */
int locks_check_update(struct region_set *original, const struct rules *rules,
                       struct region_set *replica, vv_error *err) {
    struct clock *const clock = &original->clock;
    const int64_t since_update_ns = clock_age_of(clock, replica->saved_lower_bound);
    for (size_t i = 0; i < replica->rules->list.len; i++) {
        const struct rule *const had = &replica->rules->list.at[i];
        const struct history_lock *const offered = &rules_for(rules, had->id)->lock;
        /* In this order, so that a wait which ends in between cannot look like a weaker lock. */
        const int64_t offered_ns = history_lock_state(offered, clock).age_ns;
        const int64_t age_ns = history_lock_state(&had->lock, clock).age_ns;
        if (age_ns > since_update_ns && (offered_ns < age_ns || offered->began != had->lock.began))
            return history_lock_refuse("only a store that has kept that lock can update it", err);
    }
    return 0;
}
