/* A shared set's retention rules and erasures, which are stored once for the whole cluster. */
#include "region/retention/erase.h"
#include "region/set_state.h"
#include "region/shared_internal.h"
#include "region/time_pins.h"

/* Takes the rules over. */
static int follow_rules(struct region_set *set, struct rules *rules, vv_error *err) {
    /* Reads of the present are as of the last commit, which must be readable. */
    for (size_t i = 0; i < rules->list.len; i++)
        share_advance(set, rules->list.at[i].readable.horizon);
    struct rules *both[] = {rules, rules_copy(rules)};
    pthread_mutex_lock(&set->state_mu);
    /* Scans that are open need their cells until they end. But their times are not made readable
     * again, since a region that comes from elsewhere has lost what those saw. */
    const bool has_memory = both[1] && retention_spare_pins_locked(set, both[1], set->stored_rules);
    if (has_memory) {
        struct rules *const old[] = {set->rules, set->stored_rules};
        set->rules = both[0];
        set->stored_rules = both[1];
        memcpy(both, old, sizeof both);
    }
    pthread_mutex_unlock(&set->state_mu);
    rules_release(both[0]);
    rules_release(both[1]);
    return has_memory ? 0 : vv_fail_memory(err);
}

static int follow_erasures(struct region_set *set, vv_error *err) {
    struct erasures *next = NULL;
    if (erasures_load(set->env, &next, err) < 0) return vv_error_code(err);
    erase_set_pending(set, next);
    return 0;
}

int shared_refresh_rules_locked(struct region_set *set, bool in_any_case, vv_error *err) {
    const uint64_t stamp = object_stamp_of(set->env, OBJECT_RULES, RULES_MAIN);
    const bool is_same = stamp != 0 && stamp == set->shared.rules_stamp;
    /* A node looks again for the sake of pins that have gone since. */
    if (in_any_case || !is_same || set->options.sharing->node) {
        struct rules *rules = NULL;
        if (rules_load(set->env, &rules, err) < 0 || follow_rules(set, rules, err) < 0)
            return vv_error_code(err);
        set->shared.rules_stamp = stamp;
    }
    return follow_erasures(set, err);
}

int share_save_rules(struct region_set *set, struct rules *next, vv_error *err) {
    const int status = rules_save(set->env, next, err);
    rules_release(next);
    return status < 0 ? status : share_refresh(set, SHARE_RULES, err);
}

int share_save_thinned(struct region_set *set, struct rules *next, const time_list *pinned,
                       vv_error *err) {
    struct rules *const old = retention_hold_rules(set);
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < pinned->len; i++)
        has_memory = rules_spare(next, old, pinned->at[i]);
    rules_clean_up(next);
    const bool differs = has_memory && !rules_have_same_times(next, old);
    rules_release(old);
    if (differs) return share_save_rules(set, next, err) < 0 ? vv_error_code(err) : 1;
    rules_release(next);
    return has_memory ? 0 : vv_fail_memory(err);
}

int share_save_clock(struct region_set *set, vv_error *err) {
    struct root root = {0};
    if (root_load(set->env, &root, err) < 0) return vv_error_code(err);
    (void)clock_tick(&set->clock);
    root.clock = clock_save(&set->clock);
    return root_save(set->env, &root, err);
}
