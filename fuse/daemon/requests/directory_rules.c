#include "fuse/daemon/requests/directory_rules.h"

#include "fs/history/message_paths.h"
#include "fs/history/retained_paths.h"
#include "fuse/daemon/requests/visible_paths.h"
#include "rpc/framing.h"

static int add_policy(void *context, const struct dir_policy *found, vv_error *err) {
    struct directory_rules *const rules = context;
    if (found->is_deleted && !found->policy) return 0;
    const size_t path_size = strlen(found->path) + 1;
    Wire__DirectoryPolicy *const policy =
        malloc(sizeof *policy + VARVE_RETENTION_TEXT_SIZE + path_size);
    if (!policy || !VEC_PUSH(&rules->policies, policy)) {
        free(policy);
        return vv_fail_memory(err);
    }
    wire__directory_policy__init(policy);
    policy->path = memcpy(policy + 1, found->path, path_size);
    policy->text = found->policy ? policy->path + path_size : NULL;
    policy->is_deleted = found->is_deleted;
    if (found->policy) varve_retention_format(found->policy, 0, policy->text);
    return 0;
}

static int compare_paths(const void *left, const void *right) {
    return strcmp((*(Wire__DirectoryPolicy *const *)left)->path,
                  (*(Wire__DirectoryPolicy *const *)right)->path);
}

static int add_glob(void *context, const char *glob, vv_error *err) {
    struct directory_rules *const rules = context;
    char *const copy = strdup(glob);
    if (copy && VEC_PUSH(&rules->ignored, copy)) return 0;
    free(copy);
    return vv_fail_memory(err);
}

static int read_from(struct retained *r, struct directory_rules *out, vv_error *err) {
    if (retained_list_ignores(r, add_glob, out, err) < 0 ||
        retained_list_policies(r, add_policy, out, err) < 0)
        return vv_error_code(err);
    VEC_SORT(&out->policies, compare_paths);
    out->message.policies = out->policies.at;
    out->message.n_policies = out->policies.len;
    out->message.ignored = out->ignored.at;
    out->message.n_ignored = out->ignored.len;
    return 0;
}

int directory_rules_read(struct varve *db, struct directory_rules *out, vv_error *err) {
    wire__directory_rules__init(&out->message);
    /* Without rules the filesystem is left unread, so that `status` works while that is damaged. */
    if (!retained_has_rules(db)) return 0;
    struct rows rows;
    struct retained r = {0};
    int rc = rows_find(db, &rows, err);
    if (rc > 0)
        rc = retained_open(&rows, VARVE_PRESENT, &r, err) < 0 ? vv_error_code(err)
                                                              : read_from(&r, out, err);
    retained_close(&r);
    return rc;
}

void directory_rules_free(struct directory_rules *rules) {
    for (size_t i = 0; i < rules->policies.len; i++) free(rules->policies.at[i]);
    for (size_t i = 0; i < rules->ignored.len; i++) free(rules->ignored.at[i]);
    VEC_FREE(&rules->policies);
    VEC_FREE(&rules->ignored);
}

static int explain_ignored(const struct directory_rules *rules, struct reply_stream *out) {
    struct buf names = {0};
    for (size_t i = 0; i < rules->ignored.len; i++) {
        buf_put(&names, slice_of_string(i > 0 ? ", " : ""));
        buf_put(&names, slice_of_string(rules->ignored.at[i]));
    }
    buf_put_u8(&names, '\0');
    int rc = buf_check(&names, out->err);
    if (rc == 0 && rules->ignored.len > 0)
        rc = reply_stream_notice(out, "no history is kept in directories named %s",
                                 (const char *)names.ptr);
    buf_free(&names);
    return rc;
}

/* Returns whether the policy bears on the path, and the caller may know its directory. */
static int is_relevant(const struct rows *rows, struct access_cache *access,
                       const Wire__DirectoryPolicy *policy, const char *path, vv_error *err) {
    if (!fs_path_is_within(path, policy->path) && !fs_path_is_within(policy->path, path)) return 0;
    const int kinds = access ? visible_path_kinds(access, rows, policy->path, err) : PATH_DIRECTORY;
    return kinds < 0 ? kinds : kinds & PATH_DIRECTORY;
}

static int explain(struct retained *r, struct access_cache *access, const char *path,
                   const struct directory_rules *rules, struct reply_stream *out) {
    uint64_t dir = 0;
    const int state = retained_state_of_path(r, path, retained_time(r), &dir, out->err);
    if (state < 0) return state;
    const struct rows *const rows = r->links.rows;
    const int is_known = visible_path_ask_now(access, rows, path, VISIBLE_NAME, out->err);
    if (is_known < 0) return is_known;
    if (state == RETAINED_IGNORED && is_known)
        return reply_stream_notice(out, "%s is ignored, so no history is kept there",
                                   message_path(path).text);
    for (size_t i = 0; i < rules->policies.len; i++) {
        const Wire__DirectoryPolicy *const policy = rules->policies.at[i];
        int rc = is_relevant(rows, access, policy, path, out->err);
        if (rc > 0)
            rc = reply_stream_notice(out, "%s keeps %s", message_path(policy->path).text,
                                     policy->text ? policy->text : "no history");
        if (rc < 0) return rc;
    }
    const int kinds = rules->ignored.len > 0 ? visible_path_kinds(access, rows, path, out->err) : 0;
    if (kinds < 0 || !(kinds & PATH_DIRECTORY)) return VV_MIN(kinds, 0);
    if (!access) return explain_ignored(rules, out);
    /* A glob may be the name of a directory that is hidden from this user. */
    return reply_stream_notice(out,
                               "no history is kept in directories that the mount's owner ignores");
}

int directory_rules_explain(const struct rows *rows, struct access_cache *access, const char *path,
                            struct reply_stream *out) {
    struct retained r;
    struct directory_rules rules = {0};
    int rc = retained_open(rows, VARVE_PRESENT, &r, out->err);
    if (rc == 0) rc = read_from(&r, &rules, out->err);
    if (rc == 0) rc = explain(&r, access, path, &rules, out);
    directory_rules_free(&rules);
    retained_close(&r);
    return rc;
}
