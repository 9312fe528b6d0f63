#include "fs/history/dir_policies.h"

#include "fs/core/quotas.h"
#include "fs/history/history.h"
#include "fs/history/retained_paths.h"
#include "fs/history/trees.h"
#include "region/catalog/tree_rules.h"
#include "table/system_tables.h"

struct edit {
    const struct rows *rows;
    uint64_t dir;
    const struct varve_retention *policy;
    int64_t evicted_before;
    const char *glob;
};

static int begin(const struct edit *e, struct rules *rules, vv_error *err) {
    struct varve_table *root = e->rows->table;
    while (varve_table_origin(root, &root, &(int64_t){0})) continue;
    uint32_t table = 0;
    if (system_table_id(e->rows->db, root, &table, err) < 0) return vv_error_code(err);
    return tree_rules_begin(rules, table) ? 0 : vv_fail_memory(err);
}

/* ---- Policies ---- */

/* Returns whether some readable time of the tree shows the directory. */
static int has_shown(const struct rows *rows, uint64_t dir, vv_error *err) {
    struct moment now = {0};
    int rc = moment_pin(rows, VARVE_PRESENT, &now, err);
    struct dir_links links = {.rows = rows, .as_of = now.time};
    if (rc == 0)
        rc = dir_links_latest(&links, (struct fs_ref){dir, now.time}, &(struct dir_link){0}, err);
    dir_links_free(&links);
    moment_unpin(&now);
    return rc;
}

/* Returns whether any tree does, and gives the first, which is the one that made the directory. */
static int find_origin(const tree_list *trees, uint64_t dir, struct rows *out, vv_error *err) {
    for (const struct stored_tree *tree = trees->at; tree < trees->at + trees->len; tree++) {
        const int is_shown = has_shown(&tree->rows, dir, err);
        if (is_shown > 0) *out = tree->rows;
        if (is_shown > 0 || (is_shown < 0 && !tree_is_deleted(tree))) return is_shown;
    }
    return 0;
}

/* The rule holds in every tree. So it goes by the one that made the directory, or a move in a
 * branch could cost the parent its past. */
static int list_lost(const struct edit *e, time_list *bounds, vv_error *err) {
    tree_list trees = {0};
    struct retained retained = {0};
    const period_list *lost = NULL;
    int rc = trees_list(e->rows, &trees, err);
    struct rows origin = rc == 0 ? trees.at[0].rows : *e->rows;
    if (rc == 0 && e->dir != FS_ROOT_ID) rc = find_origin(&trees, e->dir, &origin, err);
    VEC_FREE(&trees);
    if (rc >= 0) rc = retained_open(&origin, VARVE_PRESENT, &retained, err);
    if (rc == 0) rc = retained_lost_below(&retained, e->dir, &lost, err);
    for (size_t i = 0; rc == 0 && i < lost->len; i++)
        if (!VEC_PUSH(bounds, lost->at[i].from) || !VEC_PUSH(bounds, lost->at[i].until))
            rc = vv_fail_memory(err);
    retained_close(&retained);
    return rc;
}

static int stop_at_first(void *context, const struct varve_column *changed, vv_error *err) {
    (void)context, (void)changed, (void)err;
    return 1;
}

static bool bounds_cover(const time_list *bounds, int64_t from, int64_t until) {
    const size_t end = time_list_seek(bounds, from + 1);
    return end < bounds->len && time_bounds_have(bounds, from) && bounds->at[end] >= until;
}

/* Returns whether the branch has written anything, and the directory has lost a time there since
 * the fork that is not among `bounds`. Ignore rules do not count, since they outrank any policy. */
static int has_lost_more(const struct stored_tree *branch, uint64_t dir, const time_list *bounds,
                         vv_error *err) {
    struct retained r;
    const period_list *lost = NULL;
    int rc = retained_open(&branch->rows, VARVE_PRESENT, &r, err);
    retained_count_ignored(&r, IGNORED_AS_KEPT);
    if (rc == 0) rc = retained_lost_below(&r, dir, &lost, err);
    bool has_more = false;
    for (size_t i = 0; rc == 0 && !has_more && i < lost->len; i++) {
        const int64_t from = moment_from(&branch->rows, VV_MAX(lost->at[i].from, branch->forked));
        has_more = from < lost->at[i].until && !bounds_cover(bounds, from, lost->at[i].until);
    }
    if (has_more) rc = has_shown(&branch->rows, dir, err);
    if (rc > 0)
        rc = history_list_changes(&branch->rows, FAMILY_BIT(FAMILY_META), branch->forked,
                                  retained_time(&r), stop_at_first, NULL, err);
    retained_close(&r);
    return rc;
}

/* A branch may have had the directory under a shorter policy, and freed cells of times that the new
 * rule would call kept. Its views of those would lack files without a word. */
static int check_branches(const struct edit *e, const time_list *lost, vv_error *err) {
    tree_list trees = {0};
    int rc = trees_list(e->rows, &trees, err);
    for (size_t i = 1; rc == 0 && i < trees.len; i++) {
        rc = has_lost_more(&trees.at[i], e->dir, lost, err);
        if (rc < 0 && tree_is_deleted(&trees.at[i])) rc = 0;
        if (rc > 0)
            rc = vv_fail(err, -EBUSY,
                         "branch '%s' has had that directory under another policy, and has lost "
                         "times of it that would now count as kept; merge and delete it first",
                         trees.at[i].name);
    }
    VEC_FREE(&trees);
    return rc;
}

/* The rule starts with what the directory has lost wherever it was, since those cells may be gone.
 */
static int put_rule(const struct edit *e, struct rules *rules, vv_error *err) {
    time_list lost = {0};
    int rc = list_lost(e, &lost, err);
    if (rc == 0 && e->policy) rc = check_branches(e, &lost, err);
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

int dir_policy_set(const struct rows *rows, uint64_t dir, const struct varve_retention *policy,
                   vv_error *err) {
    VV_ASSERT(dir != FS_ROOT_ID);
    if (policy && policy->max_bytes > 0)
        return vv_fail(err, -EINVAL, "a max is for the whole store; give the directory a quota");
    struct edit edit = {rows, dir, .policy = policy};
    return system_edit_tree_rules(rows->db, set_policy, &edit, err);
}

static int would_shorten_in(const struct rows *rows, uint64_t dir,
                            const struct varve_retention *policy, vv_error *err) {
    struct retained r;
    int rc = retained_open(rows, VARVE_PRESENT, &r, err);
    if (rc == 0) rc = retained_would_shorten(&r, dir, policy, err);
    retained_close(&r);
    return rc > 0 ? has_shown(rows, dir, err) : rc;
}

int dir_policy_would_shorten(const struct rows *rows, uint64_t dir,
                             const struct varve_retention *policy, vv_error *err) {
    tree_list trees = {0};
    int rc = trees_list(rows, &trees, err);
    for (size_t i = 0; rc == 0 && i < trees.len; i++) {
        rc = would_shorten_in(&trees.at[i].rows, dir, policy, err);
        if (rc < 0 && tree_is_deleted(&trees.at[i])) rc = 0;
    }
    VEC_FREE(&trees);
    return rc;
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

struct renewal {
    struct fs *fs;
    struct retained retained;
    int64_t then;
    int64_t start;
    struct buf path;
};

/* Returns whether the path leads to a directory that has been made since the start. */
static int find_new_directory(const struct renewal *r, const char *path, uint64_t *id,
                              vv_error *err) {
    const struct rows *const rows = fs_rows(r->fs);
    struct fs_attr attr;
    const int found = history_path_resolve(rows, path, VARVE_PRESENT, &attr, err);
    if (found <= 0 || !S_ISDIR(attr.mode)) return VV_MIN(found, 0);
    *id = attr.id;
    const int is_old = rows_get_attr(rows, (struct fs_ref){*id, r->start}, &attr, err);
    return is_old < 0 ? is_old : !is_old;
}

static int renew_policy(void *context, const struct dir_policy *old, vv_error *err) {
    struct renewal *const r = context;
    const struct rows *const rows = fs_rows(r->fs);
    const int had_path =
        retained_find_path(&r->retained, (struct fs_ref){old->id, r->then}, &r->path, err);
    if (had_path < 0) return had_path;
    uint64_t id = 0;
    const int is_new =
        find_new_directory(r, had_path ? (const char *)r->path.ptr : old->path, &id, err);
    if (is_new <= 0) return is_new;
    if (old->policy) return dir_policy_set(rows, id, old->policy, err);
    const int rc = ignore_rule_mark(rows, id, err);
    return rc == -EPERM ? 0 : rc; /* Under a lock it keeps history. */
}

static int renew_quotas(struct renewal *r, vv_error *err) {
    const struct rows *const rows = fs_rows(r->fs);
    quota_list old = {0};
    int rc = quota_rows_load(rows, r->then, &old, err);
    if (rc == -EBADMSG) rc = 0; /* Quotas that cannot be read are not enforced either. */
    for (size_t i = 0; rc >= 0 && i < old.len; i++) {
        struct quota_limits limits = old.at[i];
        rc = links_get_directory_path(rows, (struct fs_ref){limits.dir, r->then}, &r->path, err);
        if (rc > 0) rc = find_new_directory(r, (const char *)r->path.ptr, &limits.dir, err);
        if (rc > 0) rc = quotas_set(r->fs, &limits, err);
    }
    VEC_FREE(&old);
    return rc;
}

int dir_policies_renew(struct fs *fs, int64_t then, int64_t start, vv_error *err) {
    struct renewal r = {.fs = fs, .then = then, .start = start};
    int rc = retained_open(fs_rows(fs), VARVE_PRESENT, &r.retained, err);
    if (rc == 0) rc = retained_list_policies(&r.retained, renew_policy, &r, err);
    if (rc == 0) rc = renew_quotas(&r, err);
    retained_close(&r.retained);
    buf_free(&r.path);
    return rc < 0 ? vv_wrap(err, "give a directory its policy or quota again") : 0;
}

struct pruning {
    tree_list trees;
    VEC(uint64_t) spent;
};

static int note_if_spent(struct pruning *p, uint64_t dir, vv_error *err) {
    if (dir <= FS_ROOT_ID) return 0;
    const int is_shown = find_origin(&p->trees, dir, &(struct rows){0}, err);
    if (is_shown != 0) return VV_MIN(is_shown, 0);
    return VEC_PUSH(&p->spent, dir) ? 0 : vv_fail_memory(err);
}

static int drop_spent(void *context, struct rules *rules, int64_t now, vv_error *err) {
    (void)now, (void)err;
    const struct pruning *const p = context;
    for (size_t i = 0; i < p->spent.len; i++) tree_rules_forget(rules, p->spent.at[i]);
    return 1;
}

int dir_policies_prune(const struct rows *rows, vv_error *err) {
    struct pruning p = {0};
    /* The rules first, so that the tree in which each was made is listed. */
    struct rules *const rules = system_hold_rules(rows->db);
    int rc = trees_list(rows, &p.trees, err);
    for (size_t i = 0; rc == 0 && rules && i < rules->list.len; i++)
        rc = note_if_spent(&p, rule_directory(&rules->list.at[i]), err);
    for (size_t i = 0; rc == 0 && rules && i < rules->ignores.len; i++)
        rc = note_if_spent(&p, rules->ignores.at[i].directory, err);
    if (rc == 0 && p.spent.len > 0) rc = system_edit_tree_rules(rows->db, drop_spent, &p, err);
    rules_release(rules);
    VEC_FREE(&p.trees);
    VEC_FREE(&p.spent);
    return rc;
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
    if (tree_rules_find_ignore(rules, e->glob, e->dir, TREE_RULES_LATEST)) return 0;
    if (system_check_unlocked(e->rows->db, "no directory can stop keeping history", err) < 0 ||
        begin(e, rules, err) < 0)
        return vv_error_code(err);
    struct ignore_rule ignore = {.directory = e->dir, .from = now, .until = VARVE_FOREVER};
    memcpy(ignore.glob, e->glob, strlen(e->glob));
    return VEC_PUSH(&rules->ignores, ignore) ? 1 : vv_fail_memory(err);
}

int ignore_rule_add(const struct rows *rows, const char *glob, vv_error *err) {
    if (ignore_rule_check(glob, err) < 0) return vv_error_code(err);
    return system_edit_tree_rules(rows->db, add_ignore, &(struct edit){rows, .glob = glob}, err);
}

static int end_ignore(void *context, struct rules *rules, int64_t now, vv_error *err) {
    const struct edit *const e = context;
    struct ignore_rule *const ignore =
        tree_rules_find_ignore(rules, e->glob, e->dir, TREE_RULES_LATEST);
    if (!ignore) return vv_fail(err, -ENOENT, "there is no rule '%s'", e->glob);
    ignore->until = now;
    return 1;
}

int ignore_rule_remove(const struct rows *rows, const char *glob, vv_error *err) {
    return system_edit_tree_rules(rows->db, end_ignore, &(struct edit){rows, .glob = glob}, err);
}

int ignore_rule_mark(const struct rows *rows, uint64_t dir, vv_error *err) {
    return system_edit_tree_rules(rows->db, add_ignore, &(struct edit){rows, dir, .glob = ""}, err);
}

int ignore_rule_unmark(const struct rows *rows, uint64_t dir, vv_error *err) {
    return system_edit_tree_rules(rows->db, end_ignore, &(struct edit){rows, dir, .glob = ""}, err);
}

int ignore_rules_begin_change(struct fs *fs, vv_error *err) {
    const int rc = fs_commit(fs, err);
    return fs_is_unwritable(rc) ? 0 : rc;
}

void ignore_rules_end_change(struct fs *fs, uint64_t touched) {
    struct fs_attr attr = {0};
    (void)fs_setattr(fs, touched, 0, &attr, &attr);
}
