#include "fs/history/file_versions.h"

#include "fs/history/discarded.h"
#include "fs/history/history.h"
#include "fs/history/retained.h"
#include "table/system_tables.h"

struct listing {
    const struct rows *rows;
    int64_t as_of;
    int64_t before; /* Only versions before this time are wanted. */
    file_version_visitor *visit;
    void *context;
    vv_error *err;
};

/* The versions of one binding. */
struct series {
    const struct listing *listing;
    const struct path_binding *binding;
    bool is_begun;  /* Its newest version has been dealt with. */
    int64_t oldest; /* Of those emitted; VARVE_FOREVER while there is none. */
    int result;     /* The visitor's. */
    const period_list *lost;
    struct discarded_times discarded;
};

/* What retention has just removed is no longer a version. */
static int unless_removed(int rc) {
    return rc == -ERANGE ? 0 : rc;
}

/* The times at which no view shows the file, although the table can read them. */
static int list_lost(const struct rows *rows, struct fs_ref file, period_list *out, vv_error *err) {
    struct retained r;
    int rc = retained_open(rows, file.as_of, &r, err);
    retained_count_ignored(&r, IGNORED_AS_LOST);
    if (rc == 0) rc = retained_lost_of_file(&r, file.id, out, err);
    retained_close(&r);
    return rc;
}

/* Returns whether to stop. */
static bool emit(struct series *s, int64_t time, bool is_unsaved) {
    s->oldest = time;
    const struct file_version version = {
        {s->binding->id, time}, s->binding->type, is_unsaved, (uint64_t)time};
    const int is_gone = discarded_times_have(&s->discarded, version.file, s->listing->err);
    s->result = is_gone ? VV_MIN(is_gone, 0) : s->listing->visit(s->listing->context, &version);
    return s->result != 0;
}

/* Returns 1 and a time that shows the writes that followed `after` in the binding, or 0. */
static int find_unsaved(const struct series *s, int64_t after, int64_t *time, vv_error *err) {
    const struct rows *rows = s->listing->rows;
    struct fs_ref last = {s->binding->id, period_last(rows, s->binding->period, s->listing->as_of)};
    if (s->lost->len > 0) last.as_of = moment_outside_before(rows, s->lost, last.as_of + 1);
    if (last.as_of <= after) return 0;
    struct rows_key row;
    const struct varve_column column = {rows_id_key(&row, last.id), FAMILY_META,
                                        slice_of_string(ROWS_ATTR)};
    struct varve_cell *cell = NULL;
    struct fs_attr attr;
    int rc = varve_get(rows->table, &column, last.as_of, &cell, err);
    if (rc > 0) {
        *time = moment_outside_from(s->lost, moment_from(rows, cell->committed));
        rc = *time > after ? rows_decode_attr(cell, &attr, err) : 0;
    }
    varve_cell_free(cell);
    if (rc <= 0) return rc;

    struct fs_attr earlier;
    if (history_get_attr(rows, (struct fs_ref){last.id, after}, &earlier, err) < 0)
        return vv_error_code(err);
    return attr.size != earlier.size ? 1 : history_has_changed(rows, last, after, FAMILY_DATA, err);
}

/* Emits what is newer than the binding's last save or, without one, its start. */
static int begin(struct series *s, int64_t after, vv_error *err) {
    if (s->is_begun) return 0;
    s->is_begun = true;
    int64_t time = 0;
    const int found = unless_removed(find_unsaved(s, after, &time, err));
    return found > 0 ? emit(s, time, true) : found;
}

static int visit_save(void *context, const struct varve_cell *cell, struct period period,
                      vv_error *err) {
    (void)cell;
    struct series *s = context;
    period.from = moment_outside_from(s->lost, period.from);
    if (period.from >= period.until || period.from > s->listing->as_of) return 0;
    const int rc = begin(s, period.from, err);
    return rc != 0 ? rc : emit(s, period.from, false);
}

/* Emits the file as it arrived at the path, if no save marks that time. An empty one is left out if
 * it has later versions, for it had only just been created. */
static int end(struct series *s, vv_error *err) {
    const struct fs_ref first = {s->binding->id, s->binding->period.from};
    int rc = begin(s, first.as_of, err);
    if (rc != 0 || s->oldest <= first.as_of) return rc;
    struct fs_attr attr;
    rc = unless_removed(history_get_attr(s->listing->rows, first, &attr, err));
    if (rc <= 0) return rc;
    return attr.size > 0 || s->oldest == VARVE_FOREVER ? emit(s, first.as_of, true) : 0;
}

/* The binding starts at a time that is not lost. */
static int list_series(const struct listing *l, const struct path_binding *binding,
                       const period_list *lost) {
    if (binding->period.from >= VV_MIN(l->before, binding->period.until) ||
        binding->period.from > l->as_of)
        return 0;
    const bool is_resumed = l->before < binding->period.until;
    struct series s = {.listing = l,
                       .binding = binding,
                       .lost = lost,
                       .is_begun = is_resumed,
                       .oldest = is_resumed ? l->before : VARVE_FOREVER,
                       .discarded = {.rows = l->rows, .as_of = l->as_of}};
    if (!S_ISREG(binding->type)) {
        (void)emit(&s, binding->period.from, false);
        return s.result;
    }
    const struct period within = {binding->period.from, VV_MIN(binding->period.until, l->before)};
    int rc = history_scan_meta(l->rows, (struct fs_ref){binding->id, l->as_of}, ROWS_SAVED, within,
                               visit_save, &s, l->err);
    if (rc == 0) rc = end(&s, l->err);
    discarded_times_free(&s.discarded);
    return rc < 0 ? rc : s.result;
}

static int visit_binding(void *context, const struct path_binding *binding) {
    const struct listing *l = context;
    if (S_ISDIR(binding->type) || binding->period.from >= l->before) return 0;
    period_list lost = {0};
    struct path_binding kept = *binding;
    int rc = list_lost(l->rows, (struct fs_ref){binding->id, l->as_of}, &lost, l->err);
    kept.period.from = moment_outside_from(&lost, kept.period.from);
    if (rc == 0) rc = list_series(l, &kept, &lost);
    VEC_FREE(&lost);
    return rc;
}

/* Visits the versions of one binding. The caller pins `as_of`, the time as of which it was found.
 */
static int list_within(const struct rows *rows, const struct path_binding *binding, int64_t as_of,
                       file_version_visitor *visit, void *context, vv_error *err) {
    return visit_binding(&(struct listing){rows, as_of, VARVE_FOREVER, visit, context, err},
                         binding);
}

static int keep_first(void *context, const struct file_version *version) {
    *(struct file_version *)context = *version;
    return 1;
}

int file_version_unsaved(const struct rows *rows, const struct path_binding *binding, int64_t as_of,
                         int64_t *time, vv_error *err) {
    struct file_version newest = {0};
    const int rc = list_within(rows, binding, as_of, keep_first, &newest, err);
    *time = newest.is_unsaved && newest.file.as_of > binding->period.from ? newest.file.as_of : 0;
    return VV_MIN(rc, 0);
}

int file_version_list(const struct rows *rows, const char *path, uint64_t cookie,
                      file_version_visitor *visit, void *context, vv_error *err) {
    const bool is_start = cookie < FS_COOKIE_FIRST_NAME || cookie > VARVE_FOREVER;
    struct listing listing = {.rows = rows,
                              .before = is_start ? VARVE_FOREVER : (int64_t)cookie,
                              .visit = visit,
                              .context = context,
                              .err = err};
    /* As of the cookie's time, so that a resumed listing does not pass over what came later. */
    struct moment at = {0};
    int rc = listing.before >= system_tables_last_commit(rows->db)
                 ? moment_pin(rows, VARVE_PRESENT, &at, err)
                 : moment_pin_nearest(rows, moment_from, listing.before, &at, err);
    listing.as_of = at.time;
    if (rc >= 0) rc = history_path_list(rows, path, at.time, visit_binding, &listing, err);
    moment_unpin(&at);
    return rc;
}

static int find_file(const struct rows *rows, const char *path, int64_t time, struct fs_attr *out,
                     vv_error *err) {
    const int found =
        time > 0 ? unless_removed(history_path_resolve(rows, path, time, out, err)) : 0;
    return found > 0 ? !S_ISDIR(out->mode) : found;
}

/* Gives the first time, from the file's on, at which a view could show it; or 0. */
static int find_kept(const struct rows *rows, struct fs_ref file, int64_t *out, vv_error *err) {
    period_list lost = {0};
    const int64_t last = system_tables_last_commit(rows->db);
    const int rc = list_lost(rows, fs_live(file.id), &lost, err);
    *out = moment_outside_from(&lost, file.as_of);
    if (*out != file.as_of && *out > last) *out = 0;
    VEC_FREE(&lost);
    return rc;
}

static int is_kept(const struct rows *rows, struct fs_ref file, vv_error *err) {
    int64_t kept = 0;
    return find_kept(rows, file, &kept, err) < 0 ? vv_error_code(err) : kept == file.as_of;
}

int file_version_find(const struct rows *rows, const char *path, int64_t time, struct fs_attr *out,
                      vv_error *err) {
    const int found = find_file(rows, path, time, out, err);
    return found > 0 ? is_kept(rows, (struct fs_ref){out->id, time}, err) : found;
}

/* ---- After thinning ---- */

/* Returns whether the column has a cell at `as_of` that it had at `since` too. */
static int is_unchanged(const struct rows *rows, const struct varve_column *column, int64_t since,
                        int64_t as_of, vv_error *err) {
    struct varve_cell *cell = NULL;
    int rc = varve_get(rows->table, column, as_of, &cell, err);
    if (rc > 0) rc = cell->committed <= since;
    varve_cell_free(cell);
    return rc;
}

/* Every change to a file, its content included, writes its attributes. */
static int is_path_unchanged(const struct rows *rows, const char *path, int64_t since,
                             int64_t as_of, vv_error *err) {
    struct rows_key row;
    uint64_t id = FS_ROOT_ID;
    while (*path) {
        char name[FS_MAX_NAME + 1];
        path = fs_path_take_name(path, name);
        const struct varve_column entry = rows_entry_column(rows, &row, (struct fs_name){id, name});
        int rc = is_unchanged(rows, &entry, since, as_of, err);
        if (rc > 0) rc = rows_get_entry(rows, (struct fs_ref){id, as_of}, name, &id, err);
        if (rc <= 0) return rc;
    }
    const struct varve_column attr = {rows_id_key(&row, id), FAMILY_META,
                                      slice_of_string(ROWS_ATTR)};
    return is_unchanged(rows, &attr, since, as_of, err);
}

int file_version_follow(const struct rows *rows, const char *path, int64_t thinned, int64_t *kept,
                        vv_error *err) {
    if (moment_from(rows, thinned) == thinned && !retained_has_rules(rows->db)) return 0;
    struct moment next = {0};
    struct fs_attr attr;
    int rc = moment_pin_nearest(rows, moment_from, thinned, &next, err);
    int64_t time = 0;
    if (rc > 0) rc = find_file(rows, path, next.time, &attr, err);
    if (rc > 0) rc = find_kept(rows, (struct fs_ref){attr.id, next.time}, &time, err);
    if (rc == 0 && time != 0 && time != thinned)
        rc = unless_removed(is_path_unchanged(rows, path, thinned, time, err));
    if (rc > 0) *kept = time;
    moment_unpin(&next);
    return rc;
}

/* ---- Late versions ---- */

/* Returns 1 and the file, if it existed without a name at its time; or 0. */
static int get_nameless(const struct rows *rows, struct fs_ref file, struct fs_attr *out,
                        vv_error *err) {
    const int found = rows_get_attr(rows, file, out, err);
    return found > 0 ? out->nlink == 0 : found;
}

static bool has_ended(const struct path_binding *binding) {
    return S_ISREG(binding->type) && binding->period.until != VARVE_FOREVER;
}

struct late_listing {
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
    struct late_listing *const l = context;
    if (cell->committed != l->nameless.from) l->nameless.until = period.until;
    return 1;
}

/* Returns whether the binding ended with the file's last name, and the file was written later. */
static int was_written_late(struct late_listing *l, const struct path_binding *binding) {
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
    const struct late_listing *const l = context;
    return version->file.as_of > l->nameless.from ? l->visit(l->context, version) : 0;
}

static int visit_ended_binding(void *context, const struct path_binding *binding) {
    struct late_listing *const l = context;
    const int rc = has_ended(binding) ? was_written_late(l, binding) : 0;
    if (rc <= 0) return rc == -ERANGE ? 0 : rc; /* Retention has just removed one of the times. */
    struct path_binding afterwards = *binding;
    afterwards.period = l->nameless;
    return list_within(l->rows, &afterwards, l->as_of, visit_if_late, l, l->err);
}

int late_version_list(const struct rows *rows, const char *path, file_version_visitor *visit,
                      void *context, vv_error *err) {
    struct moment now = {0};
    int rc = moment_pin(rows, VARVE_PRESENT, &now, err);
    struct late_listing l = {rows, now.time, visit, context, err, {0}};
    if (rc == 0) rc = history_path_list(rows, path, now.time, visit_ended_binding, &l, err);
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
    if (rc > 0) rc = is_kept(rows, file, err);
    return rc == -ERANGE ? 0 : rc;
}
