#include "fuse/daemon/requests/visible_paths.h"

#include "fs/history/history.h"
#include "fs/history/message_paths.h"
#include "fuse/daemon/requests/service.h"

struct search {
    struct visibility visibility;
    const struct rows *rows;
    struct moment now;
    int kinds;
    vv_error *err;
};

static int add_kind(void *context, const struct path_binding *binding) {
    struct search *const s = context;
    const int kind = (int)path_kind_of(binding->type);
    if (s->kinds & kind) return 0;
    const int is_visible = visibility_showed_name(s->visibility, s->rows, binding->name,
                                                  binding->period, s->now.time, s->err);
    if (is_visible > 0) s->kinds |= kind;
    return is_visible < 0 ? is_visible : s->kinds == (PATH_DIRECTORY | PATH_FILE);
}

int visible_path_kinds(struct access_cache *cache, const struct rows *rows, const char *path,
                       vv_error *err) {
    if (!cache) return history_path_kinds(rows, path, err);
    struct search s = {.visibility = access_cache_visibility(cache), .rows = rows, .err = err};
    int rc = moment_pin(rows, VARVE_PRESENT, &s.now, err);
    if (rc == 0) rc = history_path_list(rows, path, s.now.time, add_kind, &s, err);
    moment_unpin(&s.now);
    return rc < 0 ? rc : s.kinds;
}

int visible_path_ask_now(struct access_cache *cache, const struct rows *rows, const char *path,
                         unsigned parts, vv_error *err) {
    if (!cache) return (int)parts;
    struct moment now = {0};
    int rc = moment_pin(rows, VARVE_PRESENT, &now, err);
    if (rc == 0) rc = access_cache_ask_path(cache, path, now.time, parts, err);
    moment_unpin(&now);
    return rc;
}

int visible_path_require(struct access_cache *cache, const struct rows *rows, const char *path,
                         vv_error *err) {
    if (!cache) return service_require_path(rows, path, err);
    int rc = visible_path_kinds(cache, rows, path, err);
    if (rc != 0) return rc;
    rc = visible_path_ask_now(cache, rows, path, VISIBLE_NAME, err);
    if (rc < 0) return rc;
    return rc ? vv_fail(err, -ENOENT,
                        "no time that is kept and open to you has '%s'; check the path",
                        message_path(path).text)
              : vv_fail(err, -EACCES, "you may not search a directory on the way to '%s'",
                        message_path(path).text);
}

int visible_path_warn_if_closed(struct access_cache *cache, const struct rows *rows,
                                const char *path, struct reply_stream *out) {
    const unsigned parts = VISIBLE_NAME | VISIBLE_CONTENT;
    int rc = visible_path_ask_now(cache, rows, path, parts, out->err);
    if (rc != VISIBLE_NAME) return VV_MIN(rc, 0);
    struct fs_attr attr;
    rc = history_path_resolve(rows, path, VARVE_PRESENT, &attr, out->err);
    if (rc <= 0 || !S_ISDIR(attr.mode)) return VV_MIN(rc, 0);
    return reply_stream_notice(out, "you may not list %s, so what it holds is left out",
                               message_path(path).text);
}
