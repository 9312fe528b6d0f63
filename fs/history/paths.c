#include "fs/history/paths.h"

#include "base/buf.h"
#include "base/cursor.h"
#include "base/vec.h"
#include "fs/core/tree_walk.h"
#include "fs/history/history.h"

static int check_path(const char *path, vv_error *err) {
    if (!*path) return 0;
    for (;;) {
        const size_t len = strcspn(path, "/");
        if (len > FS_MAX_NAME)
            return vv_fail(err, -ENAMETOOLONG, "a name is longer than %d bytes", FS_MAX_NAME);
        if (len <= strlen("..") && strspn(path, ".") == len)
            return vv_fail(err, -EINVAL, "a path may not have an empty, '.' or '..' component");
        if (!path[len]) return 0;
        path += len + 1;
    }
}

const char *fs_path_take_name(const char *path, char name[static FS_MAX_NAME + 1]) {
    const size_t len = strcspn(path, "/");
    VV_ASSERT(len <= FS_MAX_NAME);
    memcpy(name, path, len);
    name[len] = '\0';
    return path + len + (path[len] == '/');
}

size_t fs_path_common_len(const char *one, size_t len, const char *other) {
    size_t common = 0;
    for (size_t i = 0;; i++) {
        if ((i == len || one[i] == '/') && (!other[i] || other[i] == '/')) common = i;
        if (i == len || one[i] != other[i]) return common;
    }
}

bool fs_path_is_within(const char *path, const char *top) {
    const size_t len = strlen(top);
    return len == 0 || (strncmp(path, top, len) == 0 && (!path[len] || path[len] == '/'));
}

void fs_path_put_backwards(struct buf *path, const char *part) {
    if (path->len > 0 && *part) buf_put_u8(path, '/');
    for (size_t i = strlen(part); i-- > 0;) buf_put_u8(path, (uint8_t)part[i]);
}

void fs_path_turn_round(struct buf *path) {
    for (size_t i = 0; i < path->len / 2; i++) {
        const uint8_t byte = path->ptr[i];
        path->ptr[i] = path->ptr[path->len - 1 - i];
        path->ptr[path->len - 1 - i] = byte;
    }
}

static int resolve(const struct rows *rows, const char *path, int64_t as_of, struct fs_attr *out,
                   vv_error *err) {
    int found = rows_get_attr(rows, (struct fs_ref){FS_ROOT_ID, as_of}, out, err);
    while (found > 0 && *path) {
        char name[FS_MAX_NAME + 1];
        path = fs_path_take_name(path, name);
        found = history_look_up(rows, (struct fs_name){out->id, name}, as_of, out, err);
    }
    return found;
}

int history_path_resolve(const struct rows *rows, const char *path, int64_t as_of,
                         struct fs_attr *out, vv_error *err) {
    struct moment at = {0};
    int rc = check_path(path, err);
    if (rc == 0) rc = moment_pin(rows, as_of, &at, err);
    if (rc == 0) rc = resolve(rows, path, at.time, out, err);
    moment_unpin(&at);
    return rc;
}

/* ---- Bindings ---- */

/* An open scan takes far more memory than a small directory's entries. So below a certain depth a
 * directory is read ahead, which closes its scan unless it is a large one. */
enum {
    OPEN_LEVELS = 32,
    READ_AHEAD_BYTES = 128 << 10,
};

/* One directory of a descent. */
struct level {
    uint64_t dir;
    struct period within;
    const char *rest; /* What is left of the caller's path after this directory's entry. */
    size_t path_len;  /* Of the caller's path or, below that, of the directory's. */
    bool is_below;
    struct history_cursor entries;
    struct buf page; /* Bindings that have been read from those. */
    size_t offset;
};

struct descent {
    const struct rows *rows;
    int64_t as_of;
    bool goes_below;
    period_chooser *choose; /* May be NULL. */
    path_binding_visitor *visit;
    void *context;
    struct buf path; /* The caller's, and the names below it that lead to the binding at hand. */
    VEC(struct level) levels;
};

static bool is_in_loop(const struct descent *d, const struct level *next) {
    if (d->levels.len < TREE_WALK_LOOP_DEPTH) return false;
    const struct level *const above = &d->levels.at[d->levels.len / 2];
    return above->dir == next->dir && above->within.from == next->within.from &&
           above->within.until == next->within.until;
}

/* Begins to go through one entry of the directory, or with no name through all. */
static int open_level(struct descent *d, struct level level, const char *name, vv_error *err) {
    if (is_in_loop(d, &level)) return tree_walk_fail_loop(err);
    if (!VEC_PUSH(&d->levels, level)) return vv_fail_memory(err);
    struct rows_key from;
    struct rows_key to;
    struct history_query query = {.one_column = name != NULL, .within = level.within};
    if (name)
        query.cells = rows_entry_query(d->rows, &from, (struct fs_name){level.dir, name}, d->as_of);
    else
        query.cells =
            rows_entries_query(&from, &to, (struct fs_ref){level.dir, d->as_of}, FS_COOKIE_START);
    return history_cursor_open(d->rows, &query, &d->levels.at[d->levels.len - 1].entries, err);
}

static int push_level(struct descent *d, struct level level, const char *name,
                      const struct path_binding *dir, vv_error *err) {
    level.within = dir->period;
    const int rc = d->choose ? d->choose(d->context, dir, &level.within) : 0;
    if (rc != 0 || level.within.from >= level.within.until) return rc;
    return open_level(d, level, name, err);
}

static void pop_level(struct descent *d) {
    struct level *const level = &d->levels.at[--d->levels.len];
    history_cursor_close(&level->entries);
    buf_free(&level->page);
}

/* Takes a binding that was found in the directory of `at`. */
static int enter(struct descent *d, const struct level *at, struct path_binding *binding,
                 vv_error *err) {
    struct level next = {.dir = binding->id, .rest = ""};
    const bool has_entries = S_ISDIR(binding->type) && fs_keeps_history(binding->id);
    if (*at->rest) {
        char name[FS_MAX_NAME + 1];
        next.rest = fs_path_take_name(at->rest, name);
        next.path_len = at->path_len;
        return has_entries ? push_level(d, next, name, binding, err) : 0;
    }

    d->path.len = at->path_len;
    if (at->is_below) {
        if (d->path.len > 0) buf_put_u8(&d->path, '/');
        buf_put(&d->path, slice_of_string(binding->name.name));
    }
    next.path_len = d->path.len;
    next.is_below = true;
    buf_put_u8(&d->path, '\0');
    if (buf_check(&d->path, err) < 0) return vv_error_code(err);
    binding->path = (const char *)d->path.ptr;
    const int rc = d->visit(d->context, binding);
    if (rc != 0 || !d->goes_below || !has_entries) return rc;
    return push_level(d, next, NULL, binding, err);
}

/* Reads at least `bytes` of bindings, unless the directory ends first. */
static int read_page(struct level *level, size_t bytes, vv_error *err) {
    buf_clear(&level->page);
    level->offset = 0;
    while (level->page.len < bytes && !level->page.failed) {
        struct varve_cell cell;
        struct period period;
        char name[FS_MAX_NAME + 1];
        struct fs_entry entry;
        int rc = history_cursor_next(&level->entries, &cell, &period, err);
        if (rc > 0) rc = rows_decode_entry(&cell, name, &entry, err);
        if (rc < 0) return rc;
        if (rc == 0) break;
        buf_put_u64(&level->page, entry.id);
        buf_put_u32(&level->page, entry.type);
        buf_put_u64(&level->page, (uint64_t)period.from);
        buf_put_u64(&level->page, (uint64_t)period.until);
        buf_put_sized(&level->page, slice_of(name, strlen(name) + 1));
    }
    return buf_check(&level->page, err);
}

static int step(struct descent *d, vv_error *err) {
    struct level *const level = &d->levels.at[d->levels.len - 1];
    if (level->offset == level->page.len &&
        read_page(level, d->levels.len > OPEN_LEVELS ? READ_AHEAD_BYTES : 1, err) < 0)
        return vv_error_code(err);
    if (level->page.len == 0) {
        pop_level(d);
        return 0;
    }
    struct cursor c = cursor_over(slice_from(buf_slice(&level->page), level->offset));
    struct path_binding binding = {.name.dir = level->dir, .id = cursor_u64(&c)};
    binding.type = cursor_u32(&c);
    binding.period.from = (int64_t)cursor_u64(&c);
    binding.period.until = (int64_t)cursor_u64(&c);
    binding.name.name = (const char *)cursor_sized(&c).ptr;
    VV_ASSERT(binding.name.name); /* Each is stored with its NUL. */
    level->offset = level->page.len - c.rest.len;
    return enter(d, level, &binding, err);
}

/* Goes on from a first step, whose result is `rc`, to the end. */
static int finish(struct descent *d, int rc, vv_error *err) {
    while (rc == 0 && d->levels.len > 0) rc = step(d, err);
    while (d->levels.len > 0) pop_level(d);
    VEC_FREE(&d->levels);
    buf_free(&d->path);
    return rc;
}

static int descend(struct descent *d, const char *path, vv_error *err) {
    struct moment at = {0};
    int rc = check_path(path, err);
    if (rc == 0) rc = moment_pin(d->rows, d->as_of, &at, err);
    if (rc < 0) return rc;
    d->as_of = at.time;
    buf_put(&d->path, slice_of_string(path));
    struct path_binding root = {.name.name = "",
                                .id = FS_ROOT_ID,
                                .type = S_IFDIR,
                                .period = {moment_from(d->rows, ALL_TIME.from), VARVE_FOREVER}};
    rc = enter(d, &(struct level){.rest = path, .path_len = d->path.len}, &root, err);
    rc = finish(d, rc, err);
    moment_unpin(&at);
    return rc;
}

int history_path_list(const struct rows *rows, const char *path, int64_t as_of,
                      path_binding_visitor *visit, void *context, vv_error *err) {
    return descend(&(struct descent){rows, as_of, false, NULL, visit, context, {0}, {0}}, path,
                   err);
}

int history_path_walk(const struct rows *rows, const char *path, int64_t as_of,
                      period_chooser *choose, path_binding_visitor *visit, void *context,
                      vv_error *err) {
    return descend(&(struct descent){rows, as_of, true, choose, visit, context, {0}, {0}}, path,
                   err);
}

int history_walk_directory(const struct rows *rows, struct fs_ref dir, struct period within,
                           period_chooser *choose, path_binding_visitor *visit, void *context,
                           vv_error *err) {
    struct descent d = {rows, dir.as_of, true, choose, visit, context, {0}, {0}};
    const struct level top = {.dir = dir.id, .within = within, .rest = "", .is_below = true};
    return finish(&d, open_level(&d, top, NULL, err), err);
}

static int keep_first(void *context, const struct path_binding *binding) {
    *(struct path_binding *)context = *binding;
    return 1;
}

int history_path_last(const struct rows *rows, const char *path, struct fs_ref *out,
                      vv_error *err) {
    struct moment now = {0};
    struct fs_attr attr = {0};
    int found = moment_pin(rows, VARVE_PRESENT, &now, err);
    /* A path that is there need not pay for the bindings before. */
    if (found == 0) found = history_path_resolve(rows, path, now.time, &attr, err);
    struct path_binding last = {.id = attr.id, .period = ALL_TIME};
    if (found == 0) found = history_path_list(rows, path, now.time, keep_first, &last, err);
    if (found > 0) *out = (struct fs_ref){last.id, period_last(rows, last.period, now.time)};
    moment_unpin(&now);
    return found > 0 ? out->as_of != 0 : found; /* Retention may have just removed the last. */
}

static int add_kind(void *context, const struct path_binding *binding) {
    int *kinds = context;
    *kinds |= (int)path_kind_of(binding->type);
    return *kinds == (PATH_DIRECTORY | PATH_FILE);
}

int history_path_kinds(const struct rows *rows, const char *path, vv_error *err) {
    int kinds = 0;
    const int rc = history_path_list(rows, path, VARVE_PRESENT, add_kind, &kinds, err);
    return rc < 0 ? rc : kinds;
}
