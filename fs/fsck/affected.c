#include "fs/fsck/affected.h"

#include <inttypes.h>
#include <stdio.h>

#include "fs/fsck/name_pairs.h"

struct search {
    struct pass pass;
    const struct fsck_listener *listener;
    const struct loss *loss; /* NULL for a flaw. */
    struct buf path;
    bool has_reported;
    bool has_report_failed;
};

static void put_number(struct buf *path, uint64_t id) {
    char text[sizeof "<inode 18446744073709551615>"];
    (void)snprintf(text, sizeof text, "<inode %" PRIu64 ">", id);
    buf_put(path, slice_of_string(text));
}

/* `mark` is an ancestor at a depth that is a power of two, which a loop comes back to. */
static void put_path(struct search *s, struct fs_name name, int64_t time, unsigned depth,
                     uint64_t mark) {
    const struct rows *const rows = s->pass.rows;
    struct link_name up;
    vv_error ignored;
    int found = 0;
    if (name.dir != FS_ROOT_ID && name.dir != mark && depth < FS_MAX_DEPTH) {
        found = rows_get_link(rows, (struct fs_ref){name.dir, time}, &up.dir, up.name, &ignored);
        if (found < 0) found = rows_get_link(rows, fs_live(name.dir), &up.dir, up.name, &ignored);
    }
    if (found > 0)
        put_path(s, link_name_of(&up), time, depth + 1, depth & (depth - 1) ? mark : name.dir);
    else if (name.dir != FS_ROOT_ID)
        put_number(&s->path, name.dir);
    buf_put_u8(&s->path, '/');
    buf_put(&s->path, slice_of_string(name.name));
}

static int report_path(struct search *s, struct period period, vv_error *err) {
    buf_put_u8(&s->path, '\0');
    int rc = buf_check(&s->path, err);
    if (rc == 0)
        rc = s->listener->on_path(s->listener->context, (const char *)s->path.ptr,
                                  (struct fsck_times){period.from, period.until}, err);
    buf_clear(&s->path);
    s->has_reported = true;
    s->has_report_failed = rc < 0;
    return VV_MIN(rc, 0);
}

static int64_t end_of(const struct search *s, struct period period) {
    return period.until == VARVE_FOREVER ? VARVE_PRESENT
                                         : moment_before(s->pass.rows, period.until);
}

static int report_name(struct search *s, struct fs_name name, struct period period, vv_error *err) {
    put_path(s, name, end_of(s, period), 1, 0);
    return report_path(s, period, err);
}

static int report_root(struct search *s, vv_error *err) {
    return report_name(s, (struct fs_name){FS_ROOT_ID, ""}, s->pass.window, err);
}

static bool is_hit(const struct search *s, const struct name_cell *link, struct period period) {
    if (!s->loss) return true;
    struct rows_key row;
    if (s->loss->family == FAMILY_ENTRY)
        return loss_has_row(s->loss, rows_entry_key(s->pass.rows, &row, link_name_of(&link->name)));
    struct fs_attr attr;
    vv_error ignored;
    return s->loss->family != FAMILY_DATA ||
           rows_get_attr(s->pass.rows, (struct fs_ref){link->id, end_of(s, period)}, &attr,
                         &ignored) <= 0 ||
           S_ISREG(attr.mode);
}

static int take_link(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    struct search *s = context;
    struct name_cell link;
    if (name_cell_decode(cell, &link, err) < 0 || !is_hit(s, &link, period)) return 0;
    return report_name(s, link_name_of(&link.name), period, err);
}

static int take_entry(void *context, const struct varve_cell *cell, struct period period,
                      vv_error *err) {
    struct search *s = context;
    struct name_cell entry;
    struct rows_key row;
    if (name_cell_decode(cell, &entry, err) < 0 ||
        !loss_has_row(s->loss, rows_id_key(&row, entry.id)))
        return 0;
    return report_name(s, link_name_of(&entry.name), period, err);
}

static int search_ids(struct search *s, uint64_t first, uint64_t last, vv_error *err) {
    if (first <= FS_ROOT_ID && last >= FS_ROOT_ID && !s->pass.is_scratch && report_root(s, err) < 0)
        return vv_error_code(err);
    const int rc = pass_scan_ids(&s->pass, first, VV_MIN(last, PASS_ID_END) + 1,
                                 FAMILY_BIT(FAMILY_LINK), take_link, s, err);
    return s->has_report_failed ? rc : ignore_damage(rc);
}

/* Returns whether any of the times can still be read. */
static bool begin(struct search *s, const struct rows *rows, bool is_scratch, struct period times) {
    const struct period window = {moment_from(rows, times.from), moment_from(rows, times.until)};
    s->pass = (struct pass){.rows = rows,
                            .is_past = !is_scratch,
                            .is_scratch = is_scratch,
                            .as_of = is_scratch ? VARVE_PRESENT : varve_last_commit(rows->db),
                            .window = window};
    return window.from < window.until && (!is_scratch || window.until == VARVE_FOREVER);
}

int affected_by_problem(const struct rows *rows, const struct problem *problem, struct fs_name name,
                        const struct fsck_listener *listener, vv_error *err) {
    struct search s = {.listener = listener};
    (void)begin(&s, rows, !fs_keeps_history(problem->id), problem->period);
    int rc = name.dir ? report_name(&s, name, problem->period, err)
                      : search_ids(&s, problem->id, problem->id, err);
    if (rc == 0 && !s.has_reported) {
        put_number(&s.path, problem->id);
        rc = report_path(&s, problem->period, err);
    }
    buf_free(&s.path);
    return rc;
}

int affected_by_loss(const struct rows *rows, const struct loss *loss, bool is_scratch,
                     const struct fsck_listener *listener, vv_error *err) {
    struct search s = {.listener = listener, .loss = loss};
    if (!begin(&s, rows, is_scratch, (struct period){loss->from, loss->until})) return 0;
    int rc = 0;
    /* Where one half of the names is lost, the other tells what they were. */
    if (loss->family == FAMILY_ENTRY)
        rc = pass_scan_all(&s.pass, FAMILY_BIT(FAMILY_LINK),
                           &(struct pass_hooks){&s, take_link, NULL}, err);
    else if (loss->family == FAMILY_LINK)
        rc = pass_scan_all(&s.pass, FAMILY_BIT(FAMILY_ENTRY),
                           &(struct pass_hooks){&s, take_entry, NULL}, err);
    else
        rc = search_ids(&s, rows_id_of(loss->first_row), rows_id_of(loss->last_row), err);
    buf_free(&s.path);
    return rc;
}
