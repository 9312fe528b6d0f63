/* A log runs oldest first, so this reads several, each of a longer and earlier span. */
#include "fs/history/recent_versions.h"

#include "base/cancel.h"
#include "fs/history/file_versions.h"
#include "fs/history/id_set.h"
#include "fs/history/log.h"

#define FIRST_SPAN_NS VV_NS_PER_MINUTE

enum {
    SPAN_GROWTH = 4,
    VERSIONS_PER_PATH = 2,
    MAX_PROBES = 8192, /* Each stands for a few dozen cells. */
};

struct search {
    const struct rows *rows;
    version_list *found;
    vv_error *err;
    struct id_set seen;
    unsigned versions_left; /* Of the path at hand. */
    unsigned probes;
};

static int note_version(void *context, const struct file_version *version) {
    struct search *const s = context;
    if (version->is_unsaved) return 0;
    if (!VEC_PUSH(s->found, version->file)) return vv_fail_memory(s->err);
    return --s->versions_left == 0;
}

static int note_event(void *context, const struct log_event *event) {
    struct search *const s = context;
    const bool ends_version =
        event->kind == EVENT_SAVED || event->kind == EVENT_WRITTEN || event->kind == EVENT_DELETED;
    if (!ends_version || event->is_directory || !fs_keeps_history(event->id)) return 0;
    int rc = id_set_add(&s->seen, event->id, s->err);
    s->versions_left = VERSIONS_PER_PATH;
    if (rc > 0)
        rc = file_version_list(s->rows, event->path, FS_COOKIE_START, note_version, s, s->err);
    return VV_MIN(rc, 0);
}

static const char *probe_work(void *context) {
    struct search *const s = context;
    return ++s->probes > MAX_PROBES ? "enough has been read" : NULL;
}

static int compare_newest_first(const void *a, const void *b) {
    return VV_ORDER(((const struct fs_ref *)b)->as_of, ((const struct fs_ref *)a)->as_of);
}

int recent_versions_list(const struct rows *rows, const char *path, version_list *out,
                         vv_error *err) {
    struct search s = {.rows = rows, .found = out, .err = err};
    struct log_request request = {.path = path, .visit = note_event, .context = &s};
    struct who *const span = &request.who;
    const int64_t newest = varve_last_commit(rows->db);
    int rc = 0;
    cancel_begin(probe_work, &s);
    span->since = newest;
    for (int64_t age = FIRST_SPAN_NS; rc == 0 && span->since > 0;) {
        span->until = span->since;
        span->since = VV_MAX(newest - age, 0);
        rc = history_log(rows, &request, err);
        if (__builtin_mul_overflow(age, SPAN_GROWTH, &age)) age = newest;
    }
    cancel_end();
    id_set_free(&s.seen);
    VEC_SORT(out, compare_newest_first);
    return rc == -ECANCELED ? 0 : rc;
}
