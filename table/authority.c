#include "table/authority.h"

#include "base/run_tag.h"
#include "region/catalog/history_lock.h"

const struct authority authority_full = {0};
const struct authority authority_of_run = {
    .refusal = "this process is inside 'varve run', and a run may not destroy history; do this "
               "from outside it",
    .is_in_run = true,
};

const struct authority *authority_of_self(void) {
    struct rlimit limit = {0};
    (void)getrlimit(RUN_TAG_RESOURCE, &limit);
    return run_tag_is_valid(limit.rlim_max) ? &authority_of_run : &authority_full;
}

int authority_check(const struct authority *authority, const char *action, vv_error *err) {
    return authority->refusal ? vv_fail(err, -EPERM, "cannot %s: %s", action, authority->refusal)
                              : 0;
}

int authority_check_policy(const struct authority *authority, struct varve *db,
                           const struct varve_table *table, const struct varve_retention *policy,
                           int64_t lock_ns, vv_error *err) {
    if (!authority->refusal) return 0;
    struct varve_retention current;
    const bool is_inherited = !varve_retention_get_tiers(db, table, &current) && table;
    if (varve_retention_shortens(&current, policy))
        return authority_check(authority, "keep less history", err);
    if (lock_ns == HISTORY_LOCK_UNCHANGED) return 0;
    struct varve_lock lock = {0};
    if (!is_inherited && varve_lock_get(db, table, &lock, err) < 0) return vv_error_code(err);
    return lock_ns == lock.next_age_ns ? 0 : authority_check(authority, "change the lock", err);
}

static int64_t lifetime_ns(const struct varve_family *family) {
    return family->ttl_ns ? family->ttl_ns : VARVE_FOREVER;
}

static bool hides_cells(const struct varve_schema *schema, const struct varve_family *next) {
    uint32_t index = 0;
    vv_error ignored;
    if (!next->name || varve_family_find(schema, next->name, &index, &ignored) < 0) return false;
    const struct varve_family *const current = &schema->families[index];
    return next->is_dropped || (next->versions ? next->versions : 1) < current->versions ||
           lifetime_ns(next) < lifetime_ns(current);
}

int authority_check_alter(const struct authority *authority, const struct varve_table *table,
                          const struct varve_family *families, size_t count, vv_error *err) {
    for (size_t i = 0; authority->refusal && i < count; i++) {
        if (hides_cells(varve_table_schema(table), &families[i]))
            return authority_check(authority, "drop a family, or lower its versions or ttl", err);
    }
    return 0;
}
