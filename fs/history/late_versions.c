#include "fs/history/late_versions.h"

#include "fs/history/history.h"

/* Returns 1 and the file, if it existed without a name at its time; or 0. */
static int get_nameless(const struct rows *rows, struct fs_ref file, struct fs_attr *out,
                        vv_error *err) {
    const int found = rows_get_attr(rows, file, out, err);
    return found > 0 ? out->nlink == 0 : found;
}

static bool has_ended(const struct path_binding *binding) {
    return S_ISREG(binding->type) && binding->period.until != VARVE_FOREVER;
}

struct listing {
    const struct rows *rows;
    int64_t as_of;
    file_version_visitor *visit;
    void *context;
    vv_error *err;
    struct period nameless; /* Of the file at hand, from the last time that shows its name. */
};

/* Every write changes the attributes, so most files are done with after this one cell. */
static int note_last_attr(void *context, const struct varve_cell *cell, struct period period,
                          vv_error *err) {
    (void)err;
    struct listing *const l = context;
    if (cell->committed != l->nameless.from) l->nameless.until = period.until;
    return 1;
}

/* Returns whether the binding ended with the file's last name, and the file was written later. */
static int was_written_late(struct listing *l, const struct path_binding *binding) {
    const struct period after = {binding->period.until, VARVE_FOREVER};
    l->nameless = (struct period){after.from, 0};
    int rc = history_scan_meta(l->rows, (struct fs_ref){binding->id, l->as_of}, ROWS_ATTR, after,
                               note_last_attr, l, l->err);
    if (rc <= 0 || l->nameless.until == 0) return VV_MIN(rc, 0);

    l->nameless.from = moment_before(l->rows, after.from);
    const struct fs_ref last = {binding->id, period_last(l->rows, l->nameless, l->as_of)};
    struct fs_attr named;
    struct fs_attr nameless;
    rc = get_nameless(l->rows, (struct fs_ref){binding->id, after.from}, &nameless, l->err);
    if (rc > 0) rc = rows_get_attr(l->rows, last, &nameless, l->err);
    if (rc > 0)
        rc = rows_get_attr(l->rows, (struct fs_ref){binding->id, l->nameless.from}, &named, l->err);
    if (rc <= 0 || named.size != nameless.size) return rc;
    return history_has_changed(l->rows, last, l->nameless.from, FAMILY_DATA, l->err);
}

static int visit_if_late(void *context, const struct file_version *version) {
    const struct listing *const l = context;
    return version->file.as_of > l->nameless.from ? l->visit(l->context, version) : 0;
}

static int visit_binding(void *context, const struct path_binding *binding) {
    struct listing *const l = context;
    const int rc = has_ended(binding) ? was_written_late(l, binding) : 0;
    if (rc <= 0) return rc == -ERANGE ? 0 : rc; /* Retention has just removed one of the times. */
    struct path_binding afterwards = *binding;
    afterwards.period = l->nameless;
    return file_version_list_within(l->rows, &afterwards, l->as_of, visit_if_late, l, l->err);
}

int late_version_list(const struct rows *rows, const char *path, file_version_visitor *visit,
                      void *context, vv_error *err) {
    struct moment now = {0};
    int rc = moment_pin(rows, VARVE_PRESENT, &now, err);
    struct listing l = {rows, now.time, visit, context, err, {0}};
    if (rc == 0) rc = history_path_list(rows, path, now.time, visit_binding, &l, err);
    moment_unpin(&now);
    return rc;
}

struct search {
    const struct rows *rows;
    struct fs_ref file;
    vv_error *err;
};

static int was_last_name(void *context, const struct path_binding *binding) {
    const struct search *const s = context;
    if (binding->id != s->file.id || !has_ended(binding)) return 0;
    struct fs_attr attr;
    return get_nameless(s->rows, (struct fs_ref){binding->id, binding->period.until}, &attr,
                        s->err);
}

int late_version_find(const struct rows *rows, const char *path, struct fs_ref file,
                      struct fs_attr *out, vv_error *err) {
    int rc = file.as_of > 0 && fs_keeps_history(file.id) ? get_nameless(rows, file, out, err) : 0;
    if (rc > 0)
        rc = history_path_list(rows, path, file.as_of, was_last_name,
                               &(struct search){rows, file, err}, err);
    return rc == -ERANGE ? 0 : rc;
}
