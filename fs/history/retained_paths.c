#include "fs/history/retained_paths.h"

#include "fs/history/message_paths.h"
#include "region/catalog/retention_rules.h"

int retained_state_of_path(struct retained *r, const char *path, int64_t time, uint64_t *dir,
                           vv_error *err) {
    *dir = FS_ROOT_ID;
    while (*path && !retained_is_uniform(r)) {
        if (strcspn(path, "/") > FS_MAX_NAME) break;
        char name[FS_MAX_NAME + 1];
        struct fs_attr attr;
        path = fs_path_take_name(path, name);
        const int found =
            history_look_up(r->links.rows, (struct fs_name){*dir, name}, time, &attr, err);
        if (found < 0) return found;
        if (!found || !S_ISDIR(attr.mode)) break;
        *dir = attr.id;
    }
    return retained_state_of(r, (struct fs_ref){*dir, time}, err);
}

int retained_last_kept(struct retained *r, struct fs_ref dir, int64_t *out, vv_error *err) {
    const period_list *expired = NULL;
    retained_count_ignored(r, IGNORED_AS_KEPT);
    if (retained_lost_below(r, dir.id, &expired, err) < 0) return vv_error_code(err);
    *out = moment_outside_before(r->links.rows, expired, dir.as_of + 1);
    return 0;
}

/* Returns whether the path's directory has kept that time. If not, it gives an earlier one to try.
 */
static int try_time(const struct rows *rows, const char *path, int64_t *time, vv_error *err) {
    struct retained r;
    struct fs_ref dir = {.as_of = *time};
    int rc = retained_open(rows, *time, &r, err);
    if (rc == 0) rc = retained_state_of_path(&r, path, *time, &dir.id, err);
    if (rc >= 0) rc = rc == RETAINED_EXPIRED ? retained_last_kept(&r, dir, time, err) : 1;
    retained_close(&r);
    return rc;
}

int retained_pin_nearest(const struct rows *rows, const char *path, int64_t time,
                         struct moment *out, vv_error *err) {
    /* At an earlier time the path may have led to another directory, with another policy. */
    while (time != 0) {
        if (moment_pin(rows, time, out, err) < 0) return vv_error_code(err);
        const int is_kept = try_time(rows, path, &time, err);
        if (is_kept > 0) return 0;
        moment_unpin(out);
        if (is_kept < 0) return is_kept;
    }
    return vv_fail(err, -ERANGE,
                   "%s no longer keeps that time, or any before it; 'varve retain' shows why",
                   message_path(path).text);
}

int retained_find_path(struct retained *r, struct fs_ref dir, struct buf *out, vv_error *err) {
    struct dir_link link = {0};
    const int found = dir.id == FS_ROOT_ID ? 1 : dir_links_at(&r->links, dir, &link, err);
    if (found <= 0) return found;
    const struct subtree root = {{FS_ROOT_ID, dir.as_of}, ""};
    return climber_get_path(dir_links_climber(&r->links), &root, link.name, out, err);
}

int retained_require_below(struct retained *r, const char *path, const struct excludes *excludes,
                           struct visibility visibility, int64_t time, vv_error *err) {
    struct buf found = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && r->rules && i < r->rules->list.len; i++) {
        const struct fs_ref dir = {rule_directory(&r->rules->list.at[i]), time};
        rc = dir.id ? retained_find_path(r, dir, &found, err) : 0;
        if (rc > 0) rc = visibility_ask_directory(visibility, &r->links, dir, VISIBLE_NAME, err);
        if (rc <= 0) continue;
        const char *const below = (const char *)found.ptr;
        if (excludes_hide(excludes, path, below)) {
            rc = 0;
            continue;
        }
        const int state = retained_state_of(r, dir, err);
        rc = state == RETAINED_EXPIRED
                 ? vv_fail(err, -ERANGE, "%s no longer keeps that time", message_path(below).text)
                 : VV_MIN(state, 0);
    }
    buf_free(&found);
    return rc;
}

/* Returns 1 and the last time at which the directory had a name, or 0. */
static int find_last_time(struct retained *r, struct fs_ref *dir, vv_error *err) {
    struct dir_link link = {.period = ALL_TIME};
    const int found = dir->id == FS_ROOT_ID ? 1 : dir_links_latest(&r->links, *dir, &link, err);
    if (found > 0) dir->as_of = period_last(r->links.rows, link.period, dir->as_of);
    return found;
}

struct listing {
    struct retained *retained;
    dir_policy_visitor *visit;
    void *context;
    struct buf path;
};

static int list_one(struct listing *l, uint64_t id, const struct varve_retention *policy,
                    vv_error *err) {
    const int64_t now = retained_time(l->retained);
    struct fs_ref dir = {id, now};
    int rc = find_last_time(l->retained, &dir, err);
    if (rc > 0) rc = retained_find_path(l->retained, dir, &l->path, err);
    if (rc <= 0) return rc;
    const struct dir_policy found = {id, (const char *)l->path.ptr, dir.as_of != now, policy};
    return l->visit(l->context, &found, err);
}

int retained_list_policies(struct retained *r, dir_policy_visitor *visit, void *context,
                           vv_error *err) {
    if (retained_is_uniform(r)) return 0;
    struct listing l = {r, visit, context, {0}};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < r->rules->list.len; i++) {
        const struct rule *const rule = &r->rules->list.at[i];
        if (rule_directory(rule) && rule_has_policy(rule))
            rc = list_one(&l, rule_directory(rule), &rule->policy, err);
    }
    for (size_t i = 0; rc == 0 && i < r->rules->ignores.len; i++) {
        const struct ignore_rule *const ignore = &r->rules->ignores.at[i];
        if (ignore->directory && ignore->until == VARVE_FOREVER)
            rc = list_one(&l, ignore->directory, NULL, err);
    }
    buf_free(&l.path);
    return rc;
}
