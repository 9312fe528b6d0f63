/* The requests of `varve quota`. */
#include "fs/history/history.h"
#include "fs/history/links.h"
#include "fs/history/message_paths.h"
#include "fs/undo/quota_meter.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"

static int measure(const struct rows *rows, const struct quota_limits *limits, int64_t as_of,
                   Wire__Quota *out, vv_error *err) {
    *out =
        *WIRE_NEW(quota, .live_limit = limits->live_bytes, .history_limit = limits->history_bytes);
    if (quota_count_live(rows, (struct fs_ref){limits->dir, as_of}, &out->live_bytes, err) < 0)
        return vv_error_code(err);
    return quota_measure_history(rows, limits->dir, &out->history_bytes, err);
}

/* ---- list ---- */

static int send_quota(const struct rows *rows, const struct quota_limits *limits, int64_t as_of,
                      struct reply_stream *out) {
    struct buf path = {0};
    Wire__Quota quota;
    int rc = links_get_directory_path(rows, (struct fs_ref){limits->dir, as_of}, &path, out->err);
    if (rc > 0 && measure(rows, limits, as_of, &quota, out->err) < 0) rc = vv_error_code(out->err);
    if (rc > 0) {
        quota.path = (char *)path.ptr;
        rc = reply_stream_put(out, WIRE_REPLY(QUOTA, .quota = &quota));
    }
    buf_free(&path);
    return rc;
}

int handle_list_quotas(const struct service *service, struct reply_stream *out) {
    struct rows rows;
    struct moment now = {0};
    quota_list all = {0};
    int rc = service_read_rows(service, &rows, out->err);
    if (rc == 0) rc = moment_pin(&rows, VARVE_PRESENT, &now, out->err);
    if (rc == 0) rc = quota_rows_load(&rows, VARVE_PRESENT, &all, out->err);
    for (size_t i = 0; rc == 0 && i < all.len; i++)
        rc = send_quota(&rows, &all.at[i], now.time, out);
    VEC_FREE(&all);
    moment_unpin(&now);
    return rc;
}

/* ---- set and remove ---- */

static int find_directory(const struct rows *rows, const char *path, uint64_t *id, vv_error *err) {
    struct fs_attr attr;
    const int found = history_path_resolve(rows, path, VARVE_PRESENT, &attr, err);
    if (found <= 0)
        return found < 0 ? found
                         : vv_fail(err, -ENOENT, "there is no '%s'", message_path(path).text);
    *id = attr.id;
    return S_ISDIR(attr.mode)
               ? 0
               : vv_fail(err, -ENOTDIR, "'%s' is no directory, and only those have quotas",
                         message_path(path).text);
}

static int require_quota(const struct rows *rows, uint64_t dir, vv_error *err) {
    quota_list all = {0};
    const int rc = quota_rows_load(rows, VARVE_PRESENT, &all, err);
    bool has_one = false;
    for (size_t i = 0; i < all.len; i++) has_one |= all.at[i].dir == dir;
    VEC_FREE(&all);
    return rc < 0 || has_one
               ? rc
               : vv_fail(err, -ENOENT, "it has no quota of its own; see 'varve quota list'");
}

/* Once every tree above a branch has deleted the directory, only the branch can name it. */
static int require_topmost_tree(const struct rows *rows, uint64_t dir, const char *path,
                                vv_error *err) {
    for (struct rows above = *rows; varve_table_origin(above.table, &above.table, &(int64_t){0});) {
        struct fs_attr attr;
        const int found = rows_get_attr(&above, fs_live(dir), &attr, err);
        if (found < 0) return found;
        if (found && attr.nlink > 0)
            return service_require_own_directory(rows, fs_live(dir), path, err);
    }
    return 0;
}

static int change_quota(struct fs *fs, const Wire__SetQuota *request, struct reply_stream *out) {
    const struct rows *const rows = fs_rows(fs);
    struct quota_limits limits = {0, request->live_limit, request->history_limit};
    if (VV_MAX(limits.live_bytes, limits.history_bytes) > FS_MAX_SIZE)
        return vv_fail(out->err, -ERANGE, "a limit must be under 8 EiB");
    if (find_directory(rows, request->path, &limits.dir, out->err) < 0 ||
        require_topmost_tree(rows, limits.dir, request->path, out->err) < 0 ||
        (limits.live_bytes == 0 && require_quota(rows, limits.dir, out->err) < 0) ||
        quotas_set(fs, &limits, out->err) < 0)
        return vv_error_code(out->err);
    if (limits.live_bytes == 0) return 0;
    struct moment now = {0};
    if (moment_pin(rows, VARVE_PRESENT, &now, out->err) < 0) return vv_error_code(out->err);
    const int rc = send_quota(rows, &limits, now.time, out);
    moment_unpin(&now);
    return rc;
}

int handle_set_quota(const struct service *service, const Wire__SetQuota *request,
                     struct reply_stream *out) {
    /* The commit fails on a full disk, which is a likely place to want a quota. */
    vv_error ignored;
    (void)service_commit(service, &ignored);
    struct service_fs tree;
    if (service_open_fs(service, &tree, out->err) < 0) return vv_error_code(out->err);
    return service_close_fs(&tree, change_quota(tree.fs, request, out), out->err);
}
