#include "region/time_pins.h"

#include "region/catalog/origin.h"
#include "region/commit.h"
#include "region/fork_times.h"
#include "region/set_state.h"

struct rules *retention_hold_rules(struct region_set *set) {
    pthread_mutex_lock(&set->state_mu);
    struct rules *const rules = rules_hold(set->rules);
    pthread_mutex_unlock(&set->state_mu);
    return rules;
}

uint32_t retention_rule_id(const struct varve_table *table) {
    return table ? table_root(table)->id : RULE_OF_STORE;
}

int retention_pin_locked(struct region_set *set, const struct varve_table *table,
                         struct time_pin *pin, vv_error *err) {
    if (pin->time >= set->created &&
        table_readable_after(table, set->rules, pin->time) != pin->time)
        return vv_fail(err, -ERANGE, "retention has removed that time");
    list_append(&set->pins, &pin->link);
    return 0;
}

int retention_pin(struct region_set *set, const struct varve_table *table, struct time_pin *pin,
                  vv_error *err) {
    pthread_mutex_lock(&set->state_mu);
    const int status = retention_pin_locked(set, table, pin, err);
    pthread_mutex_unlock(&set->state_mu);
    return status;
}

void retention_unpin(struct region_set *set, struct time_pin *pin) {
    pthread_mutex_lock(&set->state_mu);
    list_remove(&pin->link);
    pthread_mutex_unlock(&set->state_mu);
}

bool retention_keep_pinned_locked(struct region_set *set, struct rules *next,
                                  const struct rules *old) {
    bool has_memory = true;
    for (struct link *at = set->pins.next; has_memory && at != &set->pins; at = at->next)
        has_memory = rules_keep_time(next, old, VV_CONTAINER(at, struct time_pin, link)->time);
    rules_sort_times(next);
    return has_memory && fork_times_keep_locked(set, next, old);
}

/* Takes `rules` over. */
static void swap(struct region_set *set, struct rules **slot, struct rules *rules) {
    pthread_mutex_lock(&set->state_mu);
    struct rules *const old = *slot;
    *slot = rules;
    pthread_mutex_unlock(&set->state_mu);
    rules_release(old);
}

/* Takes `before` over, and goes back to it if the rules have certainly not been stored. */
static int save_rules(struct region_set *set, struct rules *before, vv_error *err) {
    /* The log first, or a power cut could leave the horizon beyond the last commit, or bring back a
     * deleted snapshot whose time is gone. */
    int status = region_set_check_running(set, err);
    if (status == 0) status = commit_sync_log(set, err);
    const bool may_be_stored = status == 0;
    if (status == 0) status = rules_save(set->env, set->rules, err);
    if (status == 0) swap(set, &set->stored_rules, rules_hold(set->rules));
    if (!may_be_stored || status == -ENOSPC) swap(set, &set->rules, rules_hold(before));
    rules_release(before);
    return status;
}

int retention_adopt(struct region_set *set, struct rules *next, vv_error *err) {
    pthread_mutex_lock(&set->state_mu);
    struct rules *const old = set->rules;
    const bool has_memory = retention_keep_pinned_locked(set, next, old);
    const bool differs = has_memory && !rules_have_same_times(next, old);
    if (differs) set->rules = next;
    pthread_mutex_unlock(&set->state_mu);
    if (!differs) rules_release(next);
    if (!has_memory) return vv_fail_memory(err);
    if (set->rules == set->stored_rules) return 0;
    return save_rules(set, differs ? old : rules_hold(old), err) < 0 ? vv_error_code(err) : 1;
}

/* Takes `next` over. */
static int replace_rules(struct region_set *set, struct rules *next, vv_error *err) {
    if (rules_have_calendar_tiers(next) &&
        region_set_add_feature(set, FEATURE_CALENDAR_TIERS, err) < 0) {
        rules_release(next);
        return vv_error_code(err);
    }
    struct rules *const before = rules_hold(set->rules);
    swap(set, &set->rules, next);
    return save_rules(set, before, err);
}

int retention_set_policy(struct region_set *set, const struct policy_change *change,
                         vv_error *err) {
    if (change->lock_ns > 0 && region_set_add_feature(set, FEATURE_HISTORY_LOCK, err) < 0)
        return vv_error_code(err);
    struct rules *const next = rules_changed(set->rules, change, &set->clock);
    return next ? replace_rules(set, next, err) : vv_fail_memory(err);
}

int retention_edit_tree_rules(struct region_set *set, rules_editor *edit, void *context,
                              vv_error *err) {
    struct rules *const next = rules_copy(set->rules);
    int status = next ? edit(context, next, region_set_now(set), err) : vv_fail_memory(err);
    if (status > 0 && (region_set_add_feature(set, FEATURE_DIRECTORY_POLICIES, err) < 0 ||
                       origin_note_edit(set->env, set->rules, next, err) < 0))
        status = vv_error_code(err);
    if (status > 0) return replace_rules(set, next, err);
    rules_release(next);
    return status;
}

void retention_set_erasures(struct region_set *set, struct erasures *next) {
    pthread_mutex_lock(&set->state_mu);
    struct erasures *const old = set->erasures;
    set->erasures = next;
    pthread_mutex_unlock(&set->state_mu);
    erasures_release(old);
}
