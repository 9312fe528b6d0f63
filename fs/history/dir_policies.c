#include "fs/history/dir_policies.h"

#include "fs/history/retained.h"
#include "region/catalog/tree_rules.h"
#include "table/system_tables.h"

struct edit {
    const struct rows *rows;
    uint64_t dir;
    const struct varve_policy *policy;
    int64_t evicted_before;
    const char *glob;
};

static int begin(const struct edit *e, struct rules *rules, vv_error *err) {
    uint32_t table = 0;
    if (system_table_id(e->rows->db, e->rows->table, &table, err) < 0) return vv_error_code(err);
    return tree_rules_begin(rules, table) ? 0 : vv_fail_memory(err);
}

/* ---- Policies ---- */

static int list_lost(const struct edit *e, time_list *bounds, vv_error *err) {
    struct retained retained;
    const period_list *lost = NULL;
    int rc = retained_open(e->rows, VARVE_PRESENT, &retained, err);
    if (rc == 0) rc = retained_lost_below(&retained, e->dir, &lost, err);
    for (size_t i = 0; rc == 0 && i < lost->len; i++)
        if (!VEC_PUSH(bounds, lost->at[i].from) || !VEC_PUSH(bounds, lost->at[i].until))
            rc = vv_fail_memory(err);
    retained_close(&retained);
    return rc;
}

/* The rule starts with what the directory has lost wherever it was, since those cells may be gone.
 */
static int put_rule(const struct edit *e, struct rules *rules, vv_error *err) {
    time_list lost = {0};
    int rc = list_lost(e, &lost, err);
    if (rc == 0) rc = begin(e, rules, err);
    if (rc == 0 && !tree_rules_put(rules, e->dir, e->policy, &lost)) rc = vv_fail_memory(err);
    VEC_FREE(&lost);
    return rc < 0 ? rc : 1;
}

static int set_policy(void *context, struct rules *rules, int64_t now, vv_error *err) {
    (void)now;
    const struct edit *const e = context;
    struct rule *const rule = tree_rules_find(rules, e->dir);
    const bool has_policy = rule && !rule->is_inherited;
    if (has_policy != (e->policy != NULL)) return put_rule(e, rules, err);
    if (has_policy) rule->policy = *e->policy;
    return has_policy;
}

int dir_policy_set(const struct rows *rows, uint64_t dir, const struct varve_policy *policy,
                   vv_error *err) {
    if (policy && policy->max_bytes > 0)
        return vv_fail(err, -EINVAL, "a max is for the whole store; give the directory a quota");
    struct edit edit = {rows, dir, .policy = policy};
    return system_edit_tree_rules(rows->db, set_policy, &edit, err);
}

static int evict(void *context, struct rules *rules, int64_t now, vv_error *err) {
    const struct edit *const e = context;
    const int64_t time = VV_MIN(e->evicted_before, now);
    const struct rule *const old = tree_rules_find(rules, e->dir);
    if (time <= (old ? old->evicted_before : 0)) return 0;
    /* An inherited rule starts afresh, or it would not spare what has been pinned or locked since.
     */
    if ((!old || old->is_inherited) && put_rule(e, rules, err) < 0) return vv_error_code(err);
    tree_rules_find(rules, e->dir)->evicted_before = time;
    return 1;
}

int dir_policy_evict(const struct rows *rows, uint64_t dir, int64_t time, vv_error *err) {
    struct edit edit = {rows, dir, .evicted_before = time};
    return system_edit_tree_rules(rows->db, evict, &edit, err);
}

/* ---- Ignore rules ---- */

int ignore_rule_check(const char *glob, vv_error *err) {
    if (strlen(glob) > FS_MAX_NAME)
        return vv_fail(err, -ENAMETOOLONG, "a rule is longer than %d bytes", FS_MAX_NAME);
    if (fs_name_is_valid(glob)) return 0;
    return vv_fail(err, -EINVAL,
                   "'%s' is no directory's name; a rule is a name or a glob without a slash, such "
                   "as node_modules or '*.cache'",
                   glob);
}

static int add_ignore(void *context, struct rules *rules, int64_t now, vv_error *err) {
    const struct edit *const e = context;
    if (tree_rules_find_ignore(rules, e->glob)) return 0;
    if (system_check_unlocked(e->rows->db, "no directory can stop keeping history", err) < 0 ||
        begin(e, rules, err) < 0)
        return vv_error_code(err);
    struct ignore_rule ignore = {.from = now, .until = VARVE_FOREVER};
    memcpy(ignore.glob, e->glob, strlen(e->glob));
    return VEC_PUSH(&rules->ignores, ignore) ? 1 : vv_fail_memory(err);
}

int ignore_rule_add(const struct rows *rows, const char *glob, vv_error *err) {
    if (ignore_rule_check(glob, err) < 0) return vv_error_code(err);
    return system_edit_tree_rules(rows->db, add_ignore, &(struct edit){rows, .glob = glob}, err);
}

static int end_ignore(void *context, struct rules *rules, int64_t now, vv_error *err) {
    const struct edit *const e = context;
    struct ignore_rule *const ignore = tree_rules_find_ignore(rules, e->glob);
    if (!ignore) return vv_fail(err, -ENOENT, "there is no rule '%s'", e->glob);
    ignore->until = now;
    return 1;
}

int ignore_rule_remove(const struct rows *rows, const char *glob, vv_error *err) {
    return system_edit_tree_rules(rows->db, end_ignore, &(struct edit){rows, .glob = glob}, err);
}
