/* Two sorts, one inside the other. Bindings are sorted by inode, so that each inode is read once.
 * The pieces of content that those have are sorted by identity, so that each blob is counted
 * once. */
#include "fs/history/usage.h"

#include "base/cursor.h"
#include "base/vec.h"
#include "fs/history/history.h"
#include "fs/history/links.h"
#include "fs/history/merged_walk.h"
#include "fs/history/sorter.h"

#define NO_CHILD UINT32_MAX

enum piece_kind {
    PIECE_BLOB,
    PIECE_CELLS, /* All that an inode keeps in the cells themselves. */
};

/* A record of the outer sort starts with what makes a piece the same: its kind and two numbers. */
enum {
    PIECE_NAME_BYTES = sizeof(uint8_t) + sizeof(uint64_t) + sizeof(uint32_t)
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
    struct path_usage in_cells;
};

struct usage_scan {
    const struct rows *rows;
    const char *path;
    int64_t as_of;
    vv_error *err;
    VEC(struct child) children;
    struct path_usage *total;

    struct sorter *bindings;
    struct holder holder;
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
    path += strlen(s->path);
    path += *path == '/';
    if (s->children.len == 0) return NO_CHILD;
    const vv_slice name = slice_of(path, strcspn(path, "/"));
    const struct child *const child =
        bsearch(&name, s->children.at, s->children.len, sizeof *child, compare_with_child);
    return child ? (uint32_t)(child - s->children.at) : NO_CHILD;
}

/* ---- Pieces ---- */

static int add_piece(const struct usage_scan *s, enum piece_kind kind, uint64_t major,
                     uint32_t minor, struct path_usage usage) {
    if (usage.live_bytes + usage.history_bytes == 0) return 0;
    struct buf *const record = sorter_new_record(s->pieces);
    buf_put_u8(record, (uint8_t)kind);
    buf_put_u64(record, major);
    buf_put_u32(record, minor);
    buf_put_varint(record, usage.history_bytes); /* So that a live blob sorts first. */
    buf_put_u32(record, s->holder.child);
    buf_put_varint(record, usage.live_bytes);
    return sorter_add(s->pieces, s->err);
}

static void add_usage(struct path_usage *sum, struct path_usage usage) {
    sum->live_bytes += usage.live_bytes;
    sum->history_bytes += usage.history_bytes;
}

static int count_piece(void *context, vv_slice record, vv_error *err) {
    (void)err;
    struct usage_scan *s = context;
    if (memcmp(s->last_piece, record.ptr, PIECE_NAME_BYTES) == 0) return 0;
    memcpy(s->last_piece, record.ptr, PIECE_NAME_BYTES);
    struct cursor c = cursor_over(slice_from(record, PIECE_NAME_BYTES));
    struct path_usage usage = {.history_bytes = cursor_varint(&c)};
    const uint32_t child = cursor_u32(&c);
    usage.live_bytes = cursor_varint(&c);
    add_usage(s->total, usage);
    if (child < s->children.len) add_usage(&s->children.at[child].usage, usage);
    return 0;
}

static int add_cell(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    (void)err;
    struct usage_scan *s = context;
    struct holder *const h = &s->holder;
    const bool is_current = period.until == VARVE_FOREVER;
    if (period.from >= h->period.until || (is_current && h->is_elsewhere)) return 0;
    const uint64_t bytes = cell->is_blob ? cell->blob.size : cell->value.len;
    const bool is_live = is_current && h->period.until == VARVE_FOREVER;
    const struct path_usage usage = {is_live ? bytes : 0, is_live ? 0 : bytes};
    if (cell->is_blob) return add_piece(s, PIECE_BLOB, cell->blob.pack, cell->blob.record, usage);
    add_usage(&h->in_cells, usage);
    return 0;
}

/* ---- Inodes ---- */

static int finish_holder(struct usage_scan *s, vv_error *err) {
    struct holder *const h = &s->holder;
    if (h->id == 0) return 0;
    const struct fs_ref file = {h->id, s->as_of};
    struct link_name link;
    int rc = h->period.until == VARVE_FOREVER
                 ? 0
                 : rows_get_link(s->rows, file, &link.dir, link.name, err);
    h->is_elsewhere = rc > 0;
    if (rc >= 0)
        rc = history_scan_inode(s->rows, file, FAMILY_BIT(FAMILY_DATA) | FAMILY_BIT(FAMILY_XATTR),
                                (struct period){h->period.from, VARVE_FOREVER}, add_cell, s, err);
    return rc < 0 ? rc : add_piece(s, PIECE_CELLS, h->id, 0, h->in_cells);
}

static int add_binding(void *context, const struct path_binding *binding) {
    const struct usage_scan *s = context;
    struct buf *const record = sorter_new_record(s->bindings);
    buf_put_u64(record, binding->id);
    buf_put_u64(record, (uint64_t)(VARVE_FOREVER - binding->period.until)); /* The last first. */
    buf_put_u32(record, child_of(s, binding->path));
    buf_put_u64(record, (uint64_t)binding->period.from);
    return sorter_add(s->bindings, s->err);
}

static int take_binding(void *context, vv_slice record, vv_error *err) {
    struct usage_scan *s = context;
    struct cursor c = cursor_over(record);
    struct holder next = {.id = cursor_u64(&c)};
    next.period.until = VARVE_FOREVER - (int64_t)cursor_u64(&c);
    next.child = cursor_u32(&c);
    next.period.from = (int64_t)cursor_u64(&c);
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
        .path = s->path, .as_of = s->as_of, .visit = add_binding, .context = s};
    return merged_walk_run(s->rows, &walk, err);
}

static int add_pieces(void *context, struct sorter *sorter, vv_error *err) {
    struct usage_scan *s = context;
    s->pieces = sorter;
    s->holder.id = 0;
    const int rc = sorter_run(&(struct sorter_job){add_bindings, take_binding, s, s->rows}, err);
    return rc < 0 ? rc : finish_holder(s, err);
}

int history_usage(const struct rows *rows, const char *path, struct path_usage *total,
                  path_usage_visitor *visit, void *context, vv_error *err) {
    struct moment now = {0};
    if (moment_pin(rows, VARVE_PRESENT, &now, err) < 0) return vv_error_code(err);
    struct usage_scan s = {
        .rows = rows, .path = path, .as_of = now.time, .err = err, .total = total};
    memset(s.last_piece, UINT8_MAX, sizeof s.last_piece);
    *total = (struct path_usage){0};
    int rc = history_list_names(rows, path, FS_COOKIE_START, add_child, &s, err);
    VEC_SORT(&s.children, compare_children);
    if (rc >= 0) rc = sorter_run(&(struct sorter_job){add_pieces, count_piece, &s, rows}, err);
    for (size_t i = 0; i < s.children.len; i++) {
        const struct child *const child = &s.children.at[i];
        if (rc == 0) rc = visit(context, &child->info, &child->usage);
        free(child->name);
    }
    VEC_FREE(&s.children);
    moment_unpin(&now);
    return rc;
}
