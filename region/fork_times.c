#include "region/fork_times.h"

#include "region/set_state.h"

static bool is_dropped(const struct varve_table *t) {
    return t->schema_version->is_drop;
}

static const struct readable *readable_of(const struct varve_table *t, const struct rules *rules) {
    return &rules_for(rules, t ? table_root(t)->id : RULE_OF_STORE)->readable;
}

/* An ancestor that is not dropped sees to its own. */
static bool add_times(const struct varve_table *clone, time_list *out) {
    int64_t until = VARVE_FOREVER;
    for (const struct varve_table *t = clone; t->parent && (t == clone || is_dropped(t));
         t = t->parent) {
        if (t->fork.time < until && !VEC_PUSH(out, t->fork.time)) return false;
        until = VV_MIN(until, t->fork.time);
    }
    return true;
}

static bool has_readable_past(const struct varve_table *clone, const struct rules *rules) {
    return !table_is_destroyed(clone) &&
           readable_overlaps(readable_of(clone, rules), clone->fork.time + 1,
                             clone->schema_version->since);
}

/* In every rule but those of other tables. */
static bool keep_times(const struct varve_table *clone, const time_list *times, struct rules *next,
                       const struct rules *old) {
    const uint32_t root = table_root(clone)->id;
    for (struct rule *rule = next->list.at; rule < next->list.at + next->list.len; rule++) {
        const bool is_of_a_table = rule->id != RULE_OF_STORE && rule->id < RULE_OF_IGNORED;
        if (is_of_a_table && rule->id != root && rule->id != next->tree_table) continue;
        for (size_t i = 0; i < times->len; i++)
            if (!rule_keep_time(rule, old, times->at[i])) return false;
    }
    return true;
}

bool fork_times_keep_locked(const struct region_set *set, struct rules *next,
                            const struct rules *old) {
    /* All are chosen before any time is added. If fork times counted as a past, clones whose lives
     * overlap would keep each other's for good. */
    table_list clones = {0};
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < set->tables.len; i++) {
        struct varve_table *const t = set->tables.at[i];
        if (t->parent && (!is_dropped(t) || has_readable_past(t, next)))
            has_memory = VEC_PUSH(&clones, t);
    }
    time_list times = {0};
    for (size_t i = 0; has_memory && i < clones.len; i++) {
        times.len = 0;
        has_memory = add_times(clones.at[i], &times) && keep_times(clones.at[i], &times, next, old);
    }
    rules_sort_times(next);
    VEC_FREE(&times);
    VEC_FREE(&clones);
    return has_memory;
}

bool fork_times_restore_locked(const struct region_set *set, struct rules *rules) {
    time_list times = {0};
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < set->tables.len; i++) {
        const struct varve_table *const t = set->tables.at[i];
        if (!t->parent || is_dropped(t)) continue;
        struct readable *const readable =
            &rules_find(rules, rules_for(rules, table_root(t)->id)->id)->readable;
        times.len = 0;
        has_memory = add_times(t, &times);
        for (size_t j = 0; has_memory && j < times.len; j++) {
            if (readable_has(readable, times.at[j])) continue;
            has_memory = VEC_PUSH(&readable->kept, times.at[j]);
            time_list_sort(&readable->kept);
        }
    }
    VEC_FREE(&times);
    return has_memory;
}

/* A fork time that a read at `time` needs and that is gone, or 0. */
static int64_t find_missing(const struct varve_table *t, const struct readable *readable,
                            int64_t time) {
    if (!t || time >= t->schema_version->since) return 0;
    for (; t->parent; t = t->parent) {
        time = VV_MIN(time, t->fork.time);
        if (!readable_has(readable, time)) return time;
    }
    return 0;
}

int64_t table_readable_before(const struct varve_table *t, const struct rules *rules,
                              int64_t time) {
    const struct readable *const readable = readable_of(t, rules);
    int64_t found = readable_before(readable, time);
    while ((time = find_missing(t, readable, found)) != 0) found = readable_before(readable, time);
    return found;
}

int64_t table_readable_after(const struct varve_table *t, const struct rules *rules, int64_t time) {
    const struct readable *const readable = readable_of(t, rules);
    const int64_t found = readable_after(readable, time);
    return find_missing(t, readable, found) ? readable_after(readable, t->schema_version->since)
                                            : found;
}
