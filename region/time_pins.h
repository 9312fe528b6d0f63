/* The retention rules that a set goes by, and the pins that keep times readable for open scans and
 * views. One thread at a time may plan and adopt rules, or set a policy. */
#pragma once

#include "base/list.h"
#include "region/catalog/erasures.h"
#include "region/catalog/retention_rules.h"
#include "region/region_set.h"

/* The rules that reads go by. Release the result. */
struct rules *retention_hold_rules(struct region_set *set);

/* The rule's id for a table, which may be NULL. A clone goes by the rule of its root. */
uint32_t retention_rule_id(const struct varve_table *table);

/* Keeps one time readable. The caller embeds it in its own structure. */
struct time_pin {
    struct link link;
    int64_t time;
};

/* -ERANGE if the time is not readable. The `locked` forms are for a holder of state_mu. */
int retention_pin(struct region_set *set, const struct varve_table *table, struct time_pin *pin,
                  vv_error *err);
int retention_pin_locked(struct region_set *set, const struct varve_table *table,
                         struct time_pin *pin, vv_error *err);
void retention_unpin(struct region_set *set, struct time_pin *pin);
/* Calls rules_keep_time for every pinned time and fork time, and sorts the times of `next`. */
bool retention_keep_pinned_locked(struct region_set *set, struct rules *next,
                                  const struct rules *old);

/* Takes over the rules that thinning_plan gave, adds the pinned times, and stores them. Only then
 * may compactions drop cells by them. Returns whether any time was removed. */
int retention_adopt(struct region_set *set, struct rules *next, vv_error *err);

int retention_set_policy(struct region_set *set, const struct policy_change *change, vv_error *err);
int retention_edit_tree_rules(struct region_set *set, rules_editor *edit, void *context,
                              vv_error *err);

/* Takes over the erasures that reads are to honour, which may be NULL. It stores nothing. */
void retention_set_erasures(struct region_set *set, struct erasures *next);
