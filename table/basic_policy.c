/* The public functions that take a struct varve_policy, which has no weekly and monthly tiers. A
 * program that reads a policy, changes it and sets it must not drop those without knowing. */
#include <stdio.h>

#include "table/guarded_calls.h"

static struct varve_policy narrow(const struct varve_retention *policy) {
    return (struct varve_policy){policy->all_ns, policy->hourly_ns, policy->daily_ns,
                                 policy->max_bytes};
}

static struct varve_retention widen(const struct varve_policy *policy) {
    return (struct varve_retention){.all_ns = policy->all_ns,
                                    .hourly_ns = policy->hourly_ns,
                                    .daily_ns = policy->daily_ns,
                                    .max_bytes = policy->max_bytes};
}

static struct varve_retention with_present_tiers(struct varve *db, const struct varve_table *table,
                                                 const struct varve_policy *policy) {
    struct varve_retention present;
    (void)varve_retention_get_tiers(db, table, &present);
    struct varve_retention next = widen(policy);
    next.weekly_ns = present.weekly_ns;
    next.monthly_ns = present.monthly_ns;
    return next;
}

int varve_policy_parse_with_lock(const char *text, struct varve_policy *out, int64_t *lock_ns,
                                 vv_error *err) {
    struct varve_retention policy;
    int64_t lock = 0;
    if (varve_retention_parse(text, &policy, &lock, err) < 0) return vv_error_code(err);
    if (policy.weekly_ns || policy.monthly_ns)
        return vv_fail(err, -EINVAL,
                       "'%s' has a weekly or monthly tier, so it needs varve_retention_parse",
                       text);
    *out = narrow(&policy);
    *lock_ns = lock;
    return 0;
}

/* The structure has no room for a lock, and whoever asks for one must not silently go without. */
int varve_policy_parse(const char *text, struct varve_policy *out, vv_error *err) {
    struct varve_policy policy;
    int64_t lock_ns = 0;
    if (varve_policy_parse_with_lock(text, &policy, &lock_ns, err) < 0) return vv_error_code(err);
    if (lock_ns > 0)
        return vv_fail(err, -EINVAL, "'%s' has a lock, so it needs varve_policy_parse_with_lock",
                       text);
    *out = policy;
    return 0;
}

void varve_policy_format_with_lock(const struct varve_policy *policy, int64_t lock_ns,
                                   char out[VARVE_POLICY_TEXT_SIZE]) {
    const struct varve_retention wide = widen(policy);
    char text[VARVE_RETENTION_TEXT_SIZE];
    varve_retention_format(&wide, lock_ns, text);
    (void)snprintf(out, VARVE_POLICY_TEXT_SIZE, "%.*s", VARVE_POLICY_TEXT_SIZE - 1, text);
}

void varve_policy_format(const struct varve_policy *policy, char out[VARVE_POLICY_TEXT_SIZE]) {
    varve_policy_format_with_lock(policy, 0, out);
}

bool varve_policy_shortens(const struct varve_policy *current, const struct varve_policy *next) {
    const struct varve_retention from = widen(current);
    const struct varve_retention to = widen(next);
    return varve_retention_shortens(&from, &to);
}

bool varve_retention_get(struct varve *db, const struct varve_table *table,
                         struct varve_policy *out) {
    struct varve_retention policy;
    const bool is_own = varve_retention_get_tiers(db, table, &policy);
    *out = narrow(&policy);
    return is_own;
}

int varve_retention_set(struct varve *db, const struct varve_table *table,
                        const struct varve_policy *policy, vv_error *err) {
    const struct varve_retention next = with_present_tiers(db, table, policy);
    return guarded_retention_set(authority_of_self(), db, table, &next, NULL, err);
}

int varve_retention_set_with_lock(struct varve *db, const struct varve_table *table,
                                  const struct varve_policy *policy, int64_t lock_ns,
                                  vv_error *err) {
    const struct varve_retention next = with_present_tiers(db, table, policy);
    return varve_retention_set_tiers(db, table, &next, lock_ns, err);
}

int varve_gc_estimate(struct varve *db, const struct varve_policy *policy, uint64_t *bytes,
                      vv_error *err) {
    if (!policy) return varve_gc_estimate_tiers(db, NULL, bytes, err);
    const struct varve_retention next = with_present_tiers(db, NULL, policy);
    return varve_gc_estimate_tiers(db, &next, bytes, err);
}
