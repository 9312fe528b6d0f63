#include "fs/history/clues.h"

#include "base/cursor.h"
#include "fs/history/compare.h"
#include "fs/history/file_versions.h"
#include "fs/history/history.h"
#include "fs/history/links.h"
#include "fs/history/sorter.h"

struct search {
    const struct rows *rows;
    const char *path;
    int64_t since;
    int64_t as_of;
    candidate_visitor *visit;
    void *context;
    vv_error *err;

    struct sorter *sorter;
    bool was_directory;
    uint64_t last_inode; /* Of the changed rows. */

    const struct path_binding *binding; /* The one at hand. */
    struct fs_attr later;               /* Its attributes from later_time on, unless that is 0. */
    int64_t later_time;
};

static int add(const struct search *s, int64_t time, enum candidate_kind kind) {
    if (time <= s->since || time < s->binding->period.from || time > s->as_of) return 0;
    struct buf *const record = sorter_new_record(s->sorter);
    buf_put_u64(record, (uint64_t)time);
    buf_put_u64(record, s->binding->id);
    buf_put_u8(record, (uint8_t)kind);
    buf_put_u64(record, s->binding->name.dir);
    sorter_put_string(record, s->binding->name.name);
    return sorter_add(s->sorter, s->err);
}

static int visit_record(void *context, vv_slice record, vv_error *err) {
    const struct search *s = context;
    struct cursor c = cursor_over(record);
    struct candidate candidate = {.time = (int64_t)cursor_u64(&c)};
    candidate.id = cursor_u64(&c);
    candidate.kind = (enum candidate_kind)cursor_u8(&c);
    candidate.name.dir = cursor_u64(&c);
    candidate.name.name = sorter_take_string(&c);
    return s->visit(s->context, &candidate, err);
}

/* ---- One binding ---- */

static int add_save(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    (void)cell;
    (void)err;
    return add(context, period.from, CANDIDATE_SAVED);
}

/* Most attribute cells only follow a write or a new entry, and are passed over here. */
static int add_attr(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    struct search *s = context;
    struct fs_attr attr;
    if (rows_decode_attr(cell, &attr, err) < 0) return vv_error_code(err);
    const bool is_touched =
        !S_ISDIR(attr.mode) && attr.size == s->later.size && !same_mtime(&attr, &s->later);
    const int64_t time = is_touched || !same_mode_and_owner(&attr, &s->later) ? s->later_time : 0;
    s->later = attr;
    s->later_time = period.from;
    return add(s, time, CANDIDATE_ATTRIBUTES);
}

static int add_xattr(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    (void)cell;
    (void)err;
    const struct search *s = context;
    const int rc = add(s, period.from, CANDIDATE_ATTRIBUTES);
    return rc == 0 && period.until < s->binding->period.until
               ? add(s, period.until, CANDIDATE_ATTRIBUTES)
               : rc;
}

static int add_changes(struct search *s, vv_error *err) {
    const struct fs_ref file = {s->binding->id, s->as_of};
    /* From just before, since one kept time may show both a directory's move and a save in it. */
    const int64_t start = VV_MAX(moment_before(s->rows, s->binding->period.from), s->since);
    const struct period within = {VV_MAX(start, ALL_TIME.from), s->binding->period.until};
    s->later_time = 0;
    int64_t written = 0;
    if (file_version_unsaved(s->rows, s->binding, s->as_of, &written, err) < 0 ||
        add(s, written, CANDIDATE_WRITTEN) < 0 ||
        history_scan_meta(s->rows, file, ROWS_SAVED, within, add_save, s, err) < 0 ||
        history_scan_meta(s->rows, file, ROWS_ATTR, within, add_attr, s, err) < 0)
        return vv_error_code(err);
    return history_scan_inode(s->rows, file, FAMILY_BIT(FAMILY_XATTR), within, add_xattr, s, err);
}

static int add_binding(void *context, const struct path_binding *binding) {
    struct search *s = context;
    s->was_directory |= S_ISDIR(binding->type);
    if (binding->period.until <= s->since) return 0;
    s->binding = binding;
    int rc = binding->id == FS_ROOT_ID ? 0 : add(s, binding->period.from, CANDIDATE_ARRIVED);
    if (rc == 0) rc = add(s, binding->period.until, CANDIDATE_LEFT);
    return rc < 0 ? rc : add_changes(s, s->err);
}

/* ---- Which bindings ---- */

static int add_link(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    struct search *s = context;
    if (period.until <= s->since) return 0;
    struct link_name link;
    struct fs_attr attr;
    struct moment at = {0};
    int rc = rows_decode_link(cell, &link.dir, link.name, err);
    if (rc >= 0) rc = moment_pin_nearest(s->rows, moment_from, period.from, &at, err);
    if (rc > 0) rc = rows_get_attr(s->rows, (struct fs_ref){s->last_inode, at.time}, &attr, err);
    moment_unpin(&at);
    if (rc <= 0) return rc;
    return add_binding(s, &(struct path_binding){NULL, link_name_of(&link), s->last_inode,
                                                 attr.mode & S_IFMT, period});
}

static int add_changed_inode(void *context, const struct varve_column *changed, vv_error *err) {
    struct search *s = context;
    const struct fs_ref file = {rows_id_of(changed->row), s->as_of};
    if (file.id == s->last_inode) return 0;
    s->last_inode = file.id;
    return history_scan_inode(s->rows, file, FAMILY_BIT(FAMILY_LINK), ALL_TIME, add_link, s, err);
}

/* All of history costs least by way of the tree, and a recent part by way of what changed. */
static int add_all(void *context, struct sorter *sorter, vv_error *err) {
    struct search *s = context;
    s->sorter = sorter;
    s->last_inode = 0;
    if (s->since == 0) return history_path_walk(s->rows, s->path, s->as_of, add_binding, s, err);
    const int rc = history_path_list(s->rows, s->path, s->as_of, add_binding, s, err);
    if (rc < 0 || !s->was_directory || s->since >= s->as_of) return rc;
    const uint64_t families =
        FAMILY_BIT(FAMILY_META) | FAMILY_BIT(FAMILY_XATTR) | FAMILY_BIT(FAMILY_LINK);
    return history_list_changes(s->rows, families, s->since, s->as_of, add_changed_inode, s, err);
}

int candidates_list(const struct rows *rows, const char *path, int64_t since, int64_t as_of,
                    candidate_visitor *visit, void *context, vv_error *err) {
    struct search s = {.rows = rows,
                       .path = path,
                       .since = since,
                       .as_of = as_of,
                       .visit = visit,
                       .context = context,
                       .err = err};
    return sorter_run(&(struct sorter_job){add_all, visit_record, &s, SORTER_BUDGET_BYTES}, err);
}
