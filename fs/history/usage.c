/* Two sorts, one inside the other. Bindings are sorted by inode, so that each inode is read once.
 * The blobs that those have are sorted by name, so that each is counted once. */
#include "fs/history/usage.h"

#include "base/cursor.h"
#include "base/vec.h"
#include "fs/core/chunks.h"
#include "fs/core/quotas.h"
#include "fs/history/history.h"
#include "fs/history/links.h"
#include "fs/history/merged_walk.h"
#include "fs/history/sorter.h"
#include "fs/history/trees.h"
#include "table/disk_sizes.h"

#define NO_CHILD UINT32_MAX

/* A record of the outer sort starts with the name of a blob. */
enum {
    PIECE_NAME_BYTES = sizeof(uint64_t) + sizeof(uint32_t)
};

struct child {
    char *name;
    struct held_name info;
    struct path_usage usage;
};

/* An inode, with all its bindings taken together. */
struct holder {
    uint64_t id;
    uint32_t child;
    struct period period;
    bool is_elsewhere; /* It has left the path, and still has a name. */
    bool was_moved;    /* It left the path with a name, and not by being deleted. */
    struct path_usage in_cells;
};

/* A cell's value, as the report counts it. */
struct piece {
    bool is_blob;
    struct varve_blob blob;
    uint64_t live_bytes;
    uint64_t history_bytes;
    int64_t until; /* VARVE_FOREVER while any of it is live. */
};

/* A live base cell. It is held back until the page cells that override parts of it have come. */
struct live_base {
    struct piece piece;
    struct chunk_cell cell;
    int64_t from;
};

struct usage_scan {
    const struct rows *rows;
    const char *path;
    uint64_t dir; /* Unless 0, in place of the path. */
    int64_t as_of;
    vv_error *err;
    VEC(struct child) children;
    struct path_usage *total;
    struct disk_sizes disk;      /* For a path. */
    struct directory_past *past; /* For a directory, */
    int64_t forked;              /* which leaves out the history that a branch has inherited. */

    struct sorter *bindings;
    struct holder holder;
    struct live_base base;
    struct buf newer_qualifier; /* Of the cell before, if it had its content in itself. */
    struct buf newer_value;
    struct sorter *pieces;
    uint8_t last_piece[PIECE_NAME_BYTES];
};

/* ---- Children ---- */

static int add_child(void *context, const struct held_name *name) {
    struct usage_scan *s = context;
    char *const copy = strdup(name->name);
    struct child child = {.name = copy, .info = *name};
    child.info.name = copy;
    if (copy && VEC_PUSH(&s->children, child)) return s->children.len == USAGE_MAX_LINES;
    free(copy);
    return vv_fail_memory(s->err);
}

static int compare_children(const void *left, const void *right) {
    return strcmp(((const struct child *)left)->name, ((const struct child *)right)->name);
}

static int compare_with_child(const void *name, const void *child) {
    return slice_compare(*(const vv_slice *)name,
                         slice_of_string(((const struct child *)child)->name));
}

static uint32_t child_of(const struct usage_scan *s, const char *path) {
    if (s->children.len == 0) return NO_CHILD;
    path += strlen(s->path);
    path += *path == '/';
    const vv_slice name = slice_of(path, strcspn(path, "/"));
    const struct child *const child =
        bsearch(&name, s->children.at, s->children.len, sizeof *child, compare_with_child);
    return child ? (uint32_t)(child - s->children.at) : NO_CHILD;
}

/* ---- Pieces ---- */

static void add_usage(struct path_usage *sum, struct path_usage usage) {
    sum->live_bytes += usage.live_bytes;
    sum->history_bytes += usage.history_bytes;
    sum->live_disk_bytes += usage.live_disk_bytes;
    sum->history_disk_bytes += usage.history_disk_bytes;
}

static void add_to_report(struct usage_scan *s, uint32_t child, struct path_usage usage) {
    add_usage(s->total, usage);
    if (child < s->children.len) add_usage(&s->children.at[child].usage, usage);
}

static struct path_usage weigh(struct usage_scan *s, const struct piece *piece,
                               uint64_t disk_bytes) {
    if (piece->until == VARVE_FOREVER)
        return (struct path_usage){piece->live_bytes, piece->history_bytes, disk_bytes, 0};
    if (s->past) {
        const int64_t days = VV_MAX(s->past->ages_from - piece->until, 0) / VV_NS_PER_DAY;
        s->past->bytes_by_age[VV_MIN(days, USAGE_DAYS - 1)] += piece->history_bytes;
    }
    return (struct path_usage){0, piece->history_bytes, 0, disk_bytes};
}

static int add_piece(struct usage_scan *s, const struct piece *piece, uint64_t stored_bytes) {
    if (!piece->is_blob) {
        add_usage(&s->holder.in_cells, weigh(s, piece, stored_bytes));
        return 0;
    }
    struct buf *const record = sorter_new_record(s->pieces);
    buf_put_u64(record, piece->blob.pack);
    buf_put_u32(record, piece->blob.record);
    /* The use that counts sorts first: the one with most live bytes, or else the latest. */
    buf_put_u32(record, UINT32_MAX - (uint32_t)piece->live_bytes);
    buf_put_u64(record,
                s->past ? (uint64_t)(VARVE_FOREVER - piece->until) : piece->until != VARVE_FOREVER);
    buf_put_u32(record, s->holder.child);
    buf_put_varint(record, piece->history_bytes);
    return sorter_add(s->pieces, s->err);
}

static int count_blob(void *context, vv_slice record, vv_error *err) {
    (void)err;
    struct usage_scan *s = context;
    if (memcmp(s->last_piece, record.ptr, PIECE_NAME_BYTES) == 0) return 0;
    memcpy(s->last_piece, record.ptr, PIECE_NAME_BYTES);
    struct cursor c = cursor_over(record);
    struct piece piece = {.blob.pack = cursor_u64(&c)};
    piece.blob.record = cursor_u32(&c);
    piece.live_bytes = UINT32_MAX - cursor_u32(&c);
    piece.until = VARVE_FOREVER - (int64_t)cursor_u64(&c);
    const uint32_t child = cursor_u32(&c);
    piece.history_bytes = cursor_varint(&c);
    add_to_report(s, child,
                  weigh(s, &piece, s->past ? 0 : disk_sizes_of_blob(&s->disk, &piece.blob)));
    return 0;
}

/* ---- Cells ---- */

static int release_base(struct usage_scan *s) {
    const struct live_base base = s->base;
    s->base.cell.is_base = false;
    if (!base.cell.is_base) return 0;
    return add_piece(s, &base.piece, base.cell.end - chunk_span(base.cell.index).from);
}

/* What a page cell overrides is not live, and is history if a kept time is before the page's. */
static void override_base(struct live_base *base, const struct chunk_cell *page, int64_t from) {
    if (!base->cell.is_base || base->cell.index != page->index) return;
    page_set pages = page->pages;
    const uint64_t hidden = span_len(
        span_overlap(pages_take_run(&pages, page->index), (struct span){0, base->cell.end}));
    base->piece.live_bytes -= hidden;
    if (from > base->from) base->piece.history_bytes += hidden;
}

/* A column's cells come newest first. */
static bool was_only_appended_to(struct usage_scan *s, const struct varve_cell *cell) {
    const vv_slice newer = buf_slice(&s->newer_value);
    const bool answer = !cell->is_blob &&
                        slice_equal(cell->column.qualifier, buf_slice(&s->newer_qualifier)) &&
                        newer.len > cell->value.len && slice_starts_with(newer, cell->value);
    buf_set(&s->newer_qualifier, cell->column.qualifier);
    buf_set(&s->newer_value, cell->is_blob ? SLICE_EMPTY : cell->value);
    return answer;
}

static int add_data(struct usage_scan *s, const struct varve_cell *cell, struct piece *piece,
                    int64_t from) {
    if (was_only_appended_to(s, cell)) piece->history_bytes = 0;
    if (piece->until != VARVE_FOREVER) return add_piece(s, piece, piece->history_bytes);
    struct chunk_cell decoded;
    if (chunks_decode(cell, &decoded, s->err) < 0) return vv_error_code(s->err);
    if (!decoded.is_base) {
        override_base(&s->base, &decoded, from);
        return add_piece(s, piece, piece->live_bytes);
    }
    const int rc = release_base(s);
    s->base = (struct live_base){*piece, decoded, from};
    return rc;
}

static int add_cell(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    (void)err;
    struct usage_scan *s = context;
    const struct holder *const h = &s->holder;
    const bool is_current = period.until == VARVE_FOREVER;
    /* What is written to a deleted file stays with its last name. */
    if ((period.from >= h->period.until && h->was_moved) || (is_current && h->is_elsewhere))
        return 0;
    const uint64_t bytes = cell->is_blob ? cell->blob.size : cell->value.len;
    const bool is_live = is_current && h->period.until == VARVE_FOREVER;
    if (!is_live && cell->committed <= s->forked) return 0;
    struct piece piece = {cell->is_blob, cell->blob, is_live ? bytes : 0, is_live ? 0 : bytes,
                          is_live ? VARVE_FOREVER : VV_MIN(period.until, s->as_of)};
    const bool is_xattr = cell->column.family == FAMILY_XATTR;
    const bool is_target = cell->column.family == FAMILY_META &&
                           slice_equal(cell->column.qualifier, slice_of_string(ROWS_TARGET));
    if (s->past && !is_live)
        s->past->old_cells += 1 + (is_target ? quota_cells_of_target(bytes) : 0);
    if (s->past && is_live && is_xattr) s->past->live_xattr_bytes += bytes + QUOTA_CELL_BYTES;
    if (cell->column.family == FAMILY_META || bytes == 0) return 0;
    return is_xattr ? add_piece(s, &piece, bytes) : add_data(s, cell, &piece, period.from);
}

/* ---- Inodes ---- */

static int has_name_at(const struct usage_scan *s, int64_t time, vv_error *err) {
    struct link_name link;
    return rows_get_link(s->rows, (struct fs_ref){s->holder.id, time}, &link.dir, link.name, err);
}

static int see_where_it_went(struct usage_scan *s, vv_error *err) {
    struct holder *const h = &s->holder;
    int rc = has_name_at(s, s->as_of, err);
    h->is_elsewhere = rc > 0;
    if (rc == 0) rc = has_name_at(s, VV_MIN(moment_from(s->rows, h->period.until), s->as_of), err);
    h->was_moved = rc != 0;
    return rc == -ERANGE ? 0 : rc; /* Retention has just taken that time. */
}

static int finish_holder(struct usage_scan *s, vv_error *err) {
    struct holder *const h = &s->holder;
    if (h->id == 0) return 0;
    const uint64_t families = FAMILY_BIT(FAMILY_DATA) | FAMILY_BIT(FAMILY_XATTR) |
                              (s->past ? FAMILY_BIT(FAMILY_META) : 0);
    s->newer_value.len = 0;
    if ((h->period.until != VARVE_FOREVER && see_where_it_went(s, err) < 0) ||
        history_scan_inode(s->rows, (struct fs_ref){h->id, s->as_of}, families,
                           (struct period){h->period.from, VARVE_FOREVER}, add_cell, s, err) < 0 ||
        release_base(s) < 0)
        return vv_error_code(err);
    h->in_cells.live_disk_bytes = disk_sizes_of_cells(&s->disk, h->in_cells.live_disk_bytes);
    h->in_cells.history_disk_bytes = disk_sizes_of_cells(&s->disk, h->in_cells.history_disk_bytes);
    add_to_report(s, h->child, h->in_cells);
    return 0;
}

static int sort_binding(const struct usage_scan *s, const struct path_binding *binding) {
    struct buf *const record = sorter_new_record(s->bindings);
    buf_put_u64(record, binding->id);
    buf_put_u64(record, (uint64_t)(VARVE_FOREVER - binding->period.until)); /* The last first. */
    buf_put_u32(record, child_of(s, binding->path));
    buf_put_u64(record, (uint64_t)binding->period.from);
    const char *const slash = strrchr(binding->path, '/');
    buf_put_varint(record, quota_cells_of_name(slash ? slash + 1 : binding->path));
    return sorter_add(s->bindings, s->err);
}

struct tmpfile_search {
    const struct usage_scan *scan;
    const char *dir_path;
};

static int add_tmpfile(void *context, const struct varve_cell *cell, struct period period,
                       vv_error *err) {
    (void)err;
    const struct tmpfile_search *const in = context;
    const struct path_binding binding = {
        .path = in->dir_path, .id = rows_indexed_tmpfile(cell), .period = period};
    return sort_binding(in->scan, &binding);
}

/* No entry leads to a tmpfile, so it counts under the path of the directory where it was made. */
static int add_binding(void *context, const struct path_binding *binding) {
    const struct usage_scan *s = context;
    const int rc = sort_binding(s, binding);
    if (rc < 0 || !S_ISDIR(binding->type) || !fs_keeps_history(binding->id)) return rc;
    struct rows_key from;
    struct rows_key to;
    struct history_query query = {.cells = rows_tmpfiles_query(&from, &to, binding->id),
                                  .within = binding->period};
    query.cells.as_of = s->as_of;
    return history_scan(s->rows, &query, add_tmpfile, &(struct tmpfile_search){s, binding->path},
                        s->err);
}

static int take_binding(void *context, vv_slice record, vv_error *err) {
    struct usage_scan *s = context;
    struct cursor c = cursor_over(record);
    struct holder next = {.id = cursor_u64(&c)};
    next.period.until = VARVE_FOREVER - (int64_t)cursor_u64(&c);
    next.child = cursor_u32(&c);
    next.period.from = (int64_t)cursor_u64(&c);
    if (s->past && next.period.from > s->forked &&
        (next.id == s->holder.id || next.period.until != VARVE_FOREVER))
        s->past->old_cells += 1 + cursor_varint(&c);
    if (next.id == s->holder.id) {
        s->holder.period.from = VV_MIN(s->holder.period.from, next.period.from);
        return 0;
    }
    const int rc = finish_holder(s, err);
    s->holder = next;
    return rc;
}

static int add_bindings(void *context, struct sorter *sorter, vv_error *err) {
    struct usage_scan *s = context;
    s->bindings = sorter;
    const struct merged_walk_request walk = {
        .path = s->path, .dir = s->dir, .as_of = s->as_of, .visit = add_binding, .context = s};
    const struct path_binding itself = {
        .path = "", .id = s->dir, .type = S_IFDIR, .period = ALL_TIME};
    if (s->dir && add_binding(s, &itself) < 0) return vv_error_code(err);
    return merged_walk_run(s->rows, &walk, err);
}

static int add_pieces(void *context, struct sorter *sorter, vv_error *err) {
    struct usage_scan *s = context;
    s->pieces = sorter;
    s->holder.id = 0;
    const int rc = sorter_run(&(struct sorter_job){add_bindings, take_binding, s, s->rows}, err);
    return rc < 0 ? rc : finish_holder(s, err);
}

static int scan(struct usage_scan *s) {
    memset(s->last_piece, UINT8_MAX, sizeof s->last_piece);
    const int rc = sorter_run(&(struct sorter_job){add_pieces, count_blob, s, s->rows}, s->err);
    buf_free(&s->newer_qualifier);
    buf_free(&s->newer_value);
    return rc;
}

int history_usage(const struct rows *rows, const char *path, struct path_usage *total,
                  path_usage_visitor *visit, void *context, vv_error *err) {
    struct moment now = {0};
    if (moment_pin(rows, VARVE_PRESENT, &now, err) < 0) return vv_error_code(err);
    struct usage_scan s = {.rows = rows,
                           .path = path,
                           .as_of = now.time,
                           .err = err,
                           .total = total,
                           .disk = disk_sizes_open(rows->db)};
    *total = (struct path_usage){0};
    int rc = history_list_names(rows, path, FS_COOKIE_START, add_child, &s, err);
    VEC_SORT(&s.children, compare_children);
    if (rc >= 0) rc = scan(&s);
    for (size_t i = 0; i < s.children.len; i++) {
        const struct child *const child = &s.children.at[i];
        if (rc == 0) rc = visit(context, &child->info, &child->usage);
        free(child->name);
    }
    VEC_FREE(&s.children);
    moment_unpin(&now);
    return rc;
}

int history_measure_past(const struct rows *rows, uint64_t dir, struct directory_past *out,
                         vv_error *err) {
    struct moment now = {0};
    if (moment_pin(rows, VARVE_PRESENT, &now, err) < 0) return vv_error_code(err);
    /* The last commit may be days old, and ages run from the present. */
    *out = (struct directory_past){.ages_from = varve_now(rows->db)};
    struct path_usage total = {0};
    const int rc = scan(&(struct usage_scan){.rows = rows,
                                             .dir = dir,
                                             .as_of = now.time,
                                             .err = err,
                                             .total = &total,
                                             .past = out,
                                             .forked = tree_forked(rows)});
    moment_unpin(&now);
    return rc;
}
