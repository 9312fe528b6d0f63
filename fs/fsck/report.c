#include "fs/fsck/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "fs/fsck/name_pairs.h"
#include "fs/fsck/pass.h"
#include "table/fsck.h"

/* ---- The paths that are affected ---- */

/* These go from rows to inodes to paths. They read whatever damage has spared, so a path that
 * cannot be found is left out. Each name is given the path that it had at the end of the times
 * affected. */

struct search {
    struct pass pass;
    const struct report *report;
    const struct loss *loss; /* NULL for a problem. */
    struct buf path;
    bool has_reported;
    bool has_report_failed;
};

static void put_number(struct buf *path, uint64_t id) {
    char text[sizeof "<inode 18446744073709551615>"];
    (void)snprintf(text, sizeof text, "<inode %" PRIu64 ">", id);
    fs_path_put_backwards(path, text);
}

/* Writes it backwards. Detects loops by Brent's method: `mark` is the last ancestor at a depth that
 * is a power of two. */
static void put_path(struct search *s, struct fs_name name, int64_t time) {
    const struct rows *const rows = s->pass.rows;
    fs_path_put_backwards(&s->path, name.name);
    uint64_t dir = name.dir;
    for (uint64_t depth = 1, mark = 0; dir != FS_ROOT_ID && dir != mark; depth++) {
        struct link_name up;
        vv_error ignored;
        int found = rows_get_link(rows, (struct fs_ref){dir, time}, &up.dir, up.name, &ignored);
        if (found < 0) found = rows_get_link(rows, fs_live(dir), &up.dir, up.name, &ignored);
        if (found <= 0) break;
        fs_path_put_backwards(&s->path, up.name);
        if ((depth & (depth - 1)) == 0) mark = dir;
        dir = up.dir;
    }
    if (dir == FS_ROOT_ID)
        buf_put_u8(&s->path, '/');
    else
        put_number(&s->path, dir);
}

/* Backwards too, so it follows the rest. */
static int put_branch(struct search *s, vv_error *err) {
    struct buf root = {0};
    const int rc = tree_get_mount_path(s->report->tree, "", &root, err);
    if (s->path.len > 0 && s->path.ptr[s->path.len - 1] != '/') buf_put_u8(&s->path, '/');
    for (size_t i = rc < 0 ? 0 : root.len - 1; i-- > 0;) buf_put_u8(&s->path, root.ptr[i]);
    buf_put_u8(&s->path, '/');
    buf_free(&root);
    return rc;
}

static int report_path(struct search *s, struct period period, vv_error *err) {
    const struct fsck_listener *const listener = s->report->listener;
    if (s->report->tree->name && put_branch(s, err) < 0) return vv_error_code(err);
    fs_path_turn_round(&s->path);
    buf_put_u8(&s->path, '\0');
    int rc = buf_check(&s->path, err);
    if (rc == 0)
        rc = listener->on_path(listener->context, (const char *)s->path.ptr,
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
    put_path(s, name, end_of(s, period));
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
static bool begin_search(struct search *s, const struct rows *rows, bool is_scratch,
                         struct period times) {
    const struct period window = {moment_from(rows, times.from), moment_from(rows, times.until)};
    s->pass = (struct pass){.rows = rows,
                            .is_past = !is_scratch,
                            .is_scratch = is_scratch,
                            .as_of = is_scratch ? VARVE_PRESENT : varve_last_commit(rows->db),
                            .window = window};
    return window.from < window.until && (!is_scratch || window.until == VARVE_FOREVER);
}

/* Gives the path of one name; or, for a directory of 0, every path of the inode. */
static int affected_by_problem(const struct report *r, const struct problem *problem,
                               struct fs_name name, vv_error *err) {
    struct search s = {.report = r};
    (void)begin_search(&s, &r->rows, r->rows.scratch && !fs_keeps_history(problem->id),
                       problem->period);
    int rc = name.dir ? report_name(&s, name, problem->period, err)
                      : search_ids(&s, problem->id, problem->id, err);
    if (rc == 0 && !s.has_reported) {
        put_number(&s.path, problem->id);
        rc = report_path(&s, problem->period, err);
    }
    buf_free(&s.path);
    return rc;
}

/* For lost cells, or a lost blob, of one of the tree's two tables. */
static int affected_by_loss(const struct report *r, const struct loss *loss, bool is_scratch,
                            vv_error *err) {
    struct search s = {.report = r, .loss = loss};
    if (!begin_search(&s, &r->rows, is_scratch, (struct period){loss->from, loss->until})) return 0;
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

/* ---- Findings ---- */

const char *fsck_kind_name(enum fsck_kind kind) {
    static const char *const names[] = {
        [FSCK_STORE_FILE] = "store-file",
        [FSCK_LOST_CELLS] = "lost-cells",
        [FSCK_LOST_BLOB] = "lost-blob",
        [FSCK_LOST_COMMITS] = "lost-commits",
        [FSCK_UNCHECKED] = "unchecked",
        [FSCK_HEADER] = "header",
        [FSCK_COUNTER] = "counter",
        [FSCK_MALFORMED] = "malformed",
        [FSCK_ENTRY] = "entry",
        [FSCK_LINK] = "link",
        [FSCK_TYPE] = "type",
        [FSCK_ATTRIBUTES] = "attributes",
        [FSCK_LINK_COUNT] = "link-count",
        [FSCK_DIRECTORY] = "directory",
        [FSCK_CONTENT] = "content",
        [FSCK_XATTRS] = "xattrs",
        [FSCK_ORPHAN] = "orphan",
        [FSCK_UNREACHABLE] = "unreachable",
        [FSCK_CYCLE] = "cycle",
        [FSCK_VIEWS] = "views",
        [FSCK_ACTORS] = "actors",
        [FSCK_FALSE_LOSS] = "false-loss",
        [FSCK_MOVED] = "moved",
        [FSCK_PAST] = "past",
    };
    _Static_assert(VV_COUNT(names) == FSCK_PAST + 1, "each kind has a name");
    return names[kind];
}

int report_attach(struct report *r, struct varve *db, vv_error *err) {
    const int found = rows_find(db, &r->rows, err);
    r->has_seed = found > 0;
    if (found == -EPROTONOSUPPORT || ignore_damage(found) < 0) return found;
    if (r->rows.table && trees_list(&r->rows, &r->trees, err) < 0) return vv_error_code(err);
    r->tree = r->trees.at;
    return 0;
}

void report_detach(struct report *r) {
    VEC_FREE(&r->trees);
    r->rows = (struct rows){0};
    r->tree = NULL;
}

bool report_select(struct report *r, size_t place) {
    if (r->trees.len == 0) return false;
    const uint64_t seed = r->rows.seed; /* It is the same in all, and a repair may change it. */
    r->tree = &r->trees.at[place < r->trees.len ? place : 0];
    r->rows = r->tree->rows;
    r->rows.seed = seed;
    return place < r->trees.len;
}

int report_finding(struct report *r, const struct fsck_finding *finding, vv_error *err) {
    r->has_found |= finding->state == FSCK_FOUND;
    r->has_fixed |= finding->state == FSCK_FIXED;
    struct fsck_finding named = *finding;
    char message[4 * sizeof err->msg];
    if (r->tree && r->tree->name) {
        named.branch = r->tree->name;
        named.message = message;
        (void)snprintf(message, sizeof message, "in the branch %s: %s", named.branch,
                       finding->message);
    }
    const int rc = r->listener->on_finding(r->listener->context, &named, err);
    return VV_MIN(rc, 0);
}

static int report_without_paths(struct report *r, const struct problem *problem, const char *remedy,
                                vv_error *err) {
    char message[2 * sizeof err->msg];
    (void)snprintf(message, sizeof message, "%s%s%s", problem->message, remedy ? "; " : "",
                   remedy ? remedy : "");
    const struct fsck_finding finding = {.kind = problem->kind,
                                         .state = remedy ? FSCK_FIXED : FSCK_FOUND,
                                         .message = message,
                                         .inode = problem->id,
                                         .times = {problem->period.from, problem->period.until}};
    return report_finding(r, &finding, err);
}

int report_name_problem(struct report *r, const struct problem *problem, struct fs_name name,
                        const char *remedy, vv_error *err) {
    if (report_without_paths(r, problem, remedy, err) < 0) return vv_error_code(err);
    return problem->id && r->listener->on_path ? affected_by_problem(r, problem, name, err) : 0;
}

int report_problem(struct report *r, const struct problem *problem, const char *remedy,
                   vv_error *err) {
    struct name_cell half;
    vv_error ignored;
    const bool has_name = problem->cell && is_name_cell(problem->cell) &&
                          name_cell_decode(problem->cell, &half, &ignored) == 0;
    return report_name_problem(
        r, problem, has_name ? link_name_of(&half.name) : (struct fs_name){0}, remedy, err);
}

/* Returns whether the table is a tree's. */
static bool select_owner(struct report *r, const struct varve_table *table) {
    for (size_t i = 0; table && report_select(r, i); i++)
        if (table == r->rows.table || table == r->rows.scratch) return true;
    return false;
}

int report_store_finding(struct report *r, const struct finding *finding, enum fsck_state state,
                         vv_error *err) {
    static const enum fsck_kind kinds[] = {[LOSS_CELLS] = FSCK_LOST_CELLS,
                                           [LOSS_BLOB] = FSCK_LOST_BLOB,
                                           [LOSS_COMMITS] = FSCK_LOST_COMMITS,
                                           [LOSS_COHERENCE] = FSCK_PAST};
    struct fsck_finding reported = {FSCK_STORE_FILE, state, finding->message,
                                    .file = finding->file};
    const struct loss *const loss = finding->loss;
    if (!loss) return report_finding(r, &reported, err);
    const struct varve_table *const table = r->rows.db ? fsck_table_of(r->rows.db, loss) : NULL;
    reported.kind = kinds[loss->kind];
    reported.table = table ? varve_table_schema(table)->name : NULL;
    reported.times = (struct fsck_times){loss->from, loss->until};
    reported.newest = loss->newest;
    const bool has_paths = select_owner(r, table) && r->listener->on_path;
    int rc = report_finding(r, &reported, err);
    if (rc == 0 && has_paths) rc = affected_by_loss(r, loss, table == r->rows.scratch, err);
    report_select(r, 0);
    return rc;
}
