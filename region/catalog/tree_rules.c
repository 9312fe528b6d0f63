#include "region/catalog/tree_rules.h"

#include "base/macros.h"

/* A day's end is kept as two instants in a row. */
#define LONGEST_INSTANT_NS 2

bool tree_rules_begin(struct rules *rules, uint32_t table) {
    if (rules->tree_table) return true;
    const struct readable times = rules->list.at[RULE_OF_STORE].readable;
    const struct rule whole = {table, .policy.all_ns = VARVE_FOREVER, .readable = times};
    const struct rule ignored = {RULE_OF_IGNORED, .readable = times};
    rules->tree_table = table;
    return rules_add(rules, whole) && rules_add(rules, ignored);
}

struct rule *tree_rules_find(const struct rules *rules, uint64_t directory) {
    return rules_find(rules, rule_id_of_directory(directory));
}

/* Takes the lost times out of the readable ones, as far as those can express it, and leaves the
 * rest in rule->lost. Thinning then chooses hours and days among times that the directory has. */
static bool subtract_lost(struct rule *rule) {
    struct readable *const r = &rule->readable;
    time_list *const lost = &rule->lost;
    size_t len = 0;
    for (size_t i = 0; i < r->kept.len; i++)
        if (!time_bounds_have(lost, r->kept.at[i])) r->kept.at[len++] = r->kept.at[i];
    r->kept.len = len;

    size_t done = 0;
    for (; done < lost->len && lost->at[done] <= r->horizon + LONGEST_INSTANT_NS; done += 2) {
        for (; r->horizon < lost->at[done]; r->horizon++)
            if (!VEC_PUSH(&r->kept, r->horizon)) return false;
        r->horizon = VV_MAX(r->horizon, lost->at[done + 1]);
    }
    lost->len -= done;
    for (size_t i = 0; i < lost->len; i++) lost->at[i] = lost->at[done + i];
    return true;
}

bool tree_rules_put(struct rules *rules, uint64_t directory, const struct varve_retention *policy,
                    const time_list *lost) {
    const struct rule rule = {.id = rule_id_of_directory(directory),
                              .policy = policy ? *policy : (struct varve_retention){0},
                              .readable = rules_for(rules, rules->tree_table)->readable,
                              .is_inherited = !policy,
                              .lost = *lost};
    rules_remove(rules, rule.id);
    if (!rules_add(rules, rule)) return false;
    /* An inherited rule needs the whole list, or the directory above would bring those times back.
     */
    return !policy || subtract_lost(rules_find(rules, rule.id));
}

void tree_rules_forget(struct rules *rules, uint64_t directory) {
    rules_remove(rules, rule_id_of_directory(directory));
    size_t len = 0;
    for (size_t i = 0; i < rules->ignores.len; i++)
        if (rules->ignores.at[i].directory != directory)
            rules->ignores.at[len++] = rules->ignores.at[i];
    rules->ignores.len = len;
}

static bool holds_part_of_tree(const struct rule *rule) {
    return rule->id == RULE_OF_STORE || rule_directory(rule);
}

static void drop_spent_ignores(struct rules *rules, const struct readable *times) {
    size_t len = 0;
    for (size_t i = 0; i < rules->ignores.len; i++) {
        const struct ignore_rule *const ignore = &rules->ignores.at[i];
        if (readable_overlaps(times, ignore->from, ignore->until))
            rules->ignores.at[len++] = *ignore;
    }
    rules->ignores.len = len;
}

bool tree_rules_unite(struct rules *rules) {
    if (!rules->tree_table) return true;
    struct readable *const old = &rules_find(rules, rules->tree_table)->readable;
    struct readable next = {.horizon = VARVE_FOREVER};
    const struct rule *const end = rules->list.at + rules->list.len;
    for (const struct rule *rule = rules->list.at; rule < end; rule++)
        if (holds_part_of_tree(rule)) next.horizon = VV_MIN(next.horizon, rule->readable.horizon);
    next.horizon = VV_MAX(next.horizon, old->horizon);

    bool has_memory = true;
    for (const struct rule *rule = rules->list.at; rule < end; rule++) {
        for (size_t i = 0; holds_part_of_tree(rule) && i < rule->readable.kept.len; i++) {
            const int64_t time = rule->readable.kept.at[i];
            if (time < next.horizon && readable_has(old, time))
                has_memory &= VEC_PUSH(&next.kept, time);
        }
    }
    time_list_sort_unique(&next.kept);
    /* By the times from before, since pins have yet to be added to the new ones. */
    drop_spent_ignores(rules, old);
    VEC_FREE(&old->kept);
    *old = next;
    return has_memory;
}

struct ignore_rule *tree_rules_find_ignore(const struct rules *rules, const char *glob,
                                           uint64_t directory, int64_t time) {
    for (size_t i = 0; i < rules->ignores.len; i++) {
        struct ignore_rule *const ignore = &rules->ignores.at[i];
        if (ignore->directory == directory && time >= ignore->from && time < ignore->until &&
            strcmp(ignore->glob, glob) == 0)
            return ignore;
    }
    return NULL;
}
