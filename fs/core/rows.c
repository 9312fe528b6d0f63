/* The rows of inodes: their attributes, targets and xattrs, and the list of orphans. */
#include "fs/core/rows.h"

#include "fs/core/rows_codec.h"
#include "table/system_tables.h"

#define MODE_HAS_BTIME (UINT32_C(1) << 31) /* In a stored mode: a birth time follows the ctime. */

static void add_time(struct rows_key *r, struct timespec time) {
    add_u64(r, (uint64_t)time.tv_sec);
    add_u32(r, (uint32_t)time.tv_nsec);
}

vv_slice rows_id_key(struct rows_key *key, uint64_t id) {
    key->len = 0;
    add_u64(key, id);
    return bytes_of(key);
}

uint64_t rows_id_of(vv_slice row) {
    struct cursor c = cursor_over(row);
    return cursor_u64(&c);
}

static struct timespec take_time(struct cursor *c) {
    const int64_t seconds = (int64_t)cursor_u64(c);
    const uint32_t ns = cursor_u32(c);
    if (ns >= VV_NS_PER_S) c->bad = true;
    return (struct timespec){seconds, ns};
}

struct varve_query rows_inode_query(struct rows_key *row, struct fs_ref file, uint64_t families) {
    return (struct varve_query){.from_row = rows_id_key(row, file.id),
                                .one_row = true,
                                .families = families,
                                .as_of = file.as_of};
}

int rows_scan_family(const struct rows *rows, struct fs_ref file, enum rows_family family,
                     struct varve_scan **out, vv_error *err) {
    struct rows_key row;
    const struct varve_query query = rows_inode_query(&row, file, FAMILY_BIT(family));
    return varve_scan_open(rows_table_of(rows, file.id), &query, out, err);
}

void rows_put_copy(struct varve_batch *batch, struct varve_table *table,
                   const struct varve_column *column, const struct varve_cell *cell) {
    if (cell->is_blob)
        varve_put_reference(batch, table, column, VARVE_AUTO_VERSION, &cell->blob);
    else
        varve_put(batch, table, column, VARVE_AUTO_VERSION, cell->value);
}

/* ---- Inodes ---- */

/* No read changes the atime, so it is the birth time until a program sets it. Only then is that
 * stored, and this is also the best guess for an inode from before there were birth times. */
static struct timespec implied_btime(const struct fs_attr *attr) {
    const struct timespec a = attr->atime;
    const struct timespec c = attr->ctime;
    return (a.tv_sec != c.tv_sec ? a.tv_sec < c.tv_sec : a.tv_nsec < c.tv_nsec) ? a : c;
}

static void decode_attr(struct cursor *c, void *out) {
    struct fs_attr *attr = out;
    const uint32_t mode = cursor_u32(c);
    attr->mode = mode & ~MODE_HAS_BTIME;
    attr->nlink = cursor_u32(c);
    attr->uid = cursor_u32(c);
    attr->gid = cursor_u32(c);
    attr->rdev = cursor_u32(c);
    attr->size = cursor_u64(c);
    attr->pages = cursor_u64(c);
    attr->parent = cursor_u64(c);
    attr->atime = take_time(c);
    attr->mtime = take_time(c);
    attr->ctime = take_time(c);
    attr->btime = mode & MODE_HAS_BTIME ? take_time(c) : implied_btime(attr);
    /* Either of these two parts may be missing, and an actor is the shorter. */
    attr->xattr_list_bytes = c->rest.len >= 2 * sizeof(uint32_t) ? cursor_u32(c) : 0;
    attr->known_xattrs = attr->xattr_list_bytes ? cursor_u32(c) : 0;
    attr->actor = cursor_more(c) ? cursor_bounded(c, UINT32_MAX) : 0;
    if (attr->size > FS_MAX_SIZE) c->bad = true;
}

int rows_decode_attr(const struct varve_cell *cell, struct fs_attr *out, vv_error *err) {
    struct cursor c = cursor_over(cell->value);
    out->id = rows_id_of(cell->column.row);
    decode_attr(&c, out);
    return finish(&c, ROWS_ATTR, err);
}

/* A directory that turns history off below it has attributes in both tables. The copy with history
 * shows it as empty, and the other, if there is one, has its present counts. */
static bool is_boundary(const struct fs_attr *attr) {
    return fs_keeps_history(attr->id) && !fs_holds_history(attr) && attr->nlink > 0;
}

int rows_get_attr(const struct rows *rows, struct fs_ref file, struct fs_attr *out, vv_error *err) {
    out->id = file.id;
    const bool is_present = file.as_of == VARVE_PRESENT;
    if (!fs_keeps_history(file.id) && (!is_present || !rows->scratch)) return 0;
    const int found =
        get_meta(rows_table_of(rows, file.id), file, ROWS_ATTR, decode_attr, out, err);
    if (found <= 0 || !is_present || !is_boundary(out) || !rows->scratch) return found;
    const int rc = get_meta(rows->scratch, file, ROWS_ATTR, decode_attr, out, err);
    return rc < 0 ? rc : 1;
}

/* If the store cannot take the flag, as on a full disk, the change matters more than the time. */
static bool stores_btime(const struct rows *rows, const struct fs_attr *attr) {
    vv_error ignored;
    return !same_timespec(attr->btime, implied_btime(attr)) &&
           !same_timespec(attr->btime, (struct timespec){0}) &&
           system_add_feature(rows->db, FEATURE_BIRTH_TIMES, &ignored) == 0;
}

static void put_attr(const struct rows *rows, struct varve_table *table, struct varve_batch *batch,
                     const struct fs_attr *attr) {
    const bool has_btime = stores_btime(rows, attr);
    struct rows_key value = {0};
    add_u32(&value, attr->mode | (has_btime ? MODE_HAS_BTIME : 0));
    add_u32(&value, attr->nlink);
    add_u32(&value, attr->uid);
    add_u32(&value, attr->gid);
    add_u32(&value, attr->rdev);
    add_u64(&value, attr->size);
    add_u64(&value, attr->pages);
    add_u64(&value, attr->parent);
    add_time(&value, attr->atime);
    add_time(&value, attr->mtime);
    add_time(&value, attr->ctime);
    if (has_btime) add_time(&value, attr->btime);
    if (attr->xattr_list_bytes) {
        add_u32(&value, attr->xattr_list_bytes);
        add_u32(&value, attr->known_xattrs);
    }
    if (attr->actor) add_varint(&value, attr->actor);
    put_meta(table, batch, attr->id, ROWS_ATTR, bytes_of(&value));
}

void rows_put_attr(const struct rows *rows, struct varve_batch *batch, const struct fs_attr *attr) {
    struct fs_attr stored = *attr;
    if (is_boundary(attr)) {
        if (rows->scratch) put_attr(rows, rows->scratch, batch, attr);
        stored.size = 0;
        stored.nlink = 2;
    } else if (fs_keeps_history(attr->id) && !fs_holds_history(attr)) {
        rows_delete_entry_counts(rows, batch, attr->id); /* It has been removed. */
    }
    put_attr(rows, rows_table_of(rows, attr->id), batch, &stored);
}

void rows_put_entry_counts(const struct rows *rows, struct varve_batch *batch,
                           const struct fs_attr *dir) {
    put_attr(rows, fs_holds_history(dir) ? rows->table : rows->scratch, batch, dir);
}

void rows_delete_entry_counts(const struct rows *rows, struct varve_batch *batch, uint64_t id) {
    struct rows_key row;
    const struct varve_column column = meta_column(&row, id, ROWS_ATTR);
    if (rows->scratch) varve_delete_column(batch, rows->scratch, &column);
}

static void decode_target(struct cursor *c, void *out) {
    take_string(c, FS_MAX_TARGET, out);
}

int rows_get_target(const struct rows *rows, struct fs_ref link, char out[static FS_MAX_TARGET + 1],
                    vv_error *err) {
    return get_meta(rows_table_of(rows, link.id), link, ROWS_TARGET, decode_target, out, err);
}

void rows_put_target(const struct rows *rows, struct varve_batch *batch, uint64_t id,
                     const char *target) {
    put_meta(rows_table_of(rows, id), batch, id, ROWS_TARGET, slice_of_string(target));
}

void rows_put_saved(const struct rows *rows, struct varve_batch *batch, uint64_t id) {
    if (fs_keeps_history(id)) put_meta(rows->table, batch, id, ROWS_SAVED, SLICE_EMPTY);
}

vv_slice rows_orphan_key(struct rows_key *key, uint64_t id) {
    rows_id_key(key, HEADER_ID);
    add_u64(key, id);
    return bytes_of(key);
}

static struct varve_column orphan_column(struct rows_key *row, uint64_t id) {
    return (struct varve_column){rows_orphan_key(row, id), FAMILY_META, slice_of_string("orphan")};
}

void rows_put_orphan(const struct rows *rows, struct varve_batch *batch, uint64_t id) {
    struct rows_key row;
    const struct varve_column column = orphan_column(&row, id);
    varve_put(batch, rows_table_of(rows, id), &column, VARVE_AUTO_VERSION, SLICE_EMPTY);
}

/* Its family is one that the orphans do not use, so a scan of the index passes none of those. */
static struct varve_column tmpfile_column(struct rows_key *row, uint64_t dir, uint64_t id) {
    rows_orphan_key(row, dir);
    add_u64(row, id);
    return (struct varve_column){bytes_of(row), FAMILY_XATTR, slice_of_string("tmpfile")};
}

void rows_put_tmpfile(const struct rows *rows, struct varve_batch *batch, uint64_t id,
                      uint64_t dir) {
    struct rows_key row;
    struct rows_key value;
    struct varve_column column = orphan_column(&row, id);
    varve_put(batch, rows_table_of(rows, id), &column, VARVE_AUTO_VERSION,
              rows_id_key(&value, dir));
    column = tmpfile_column(&row, dir, id);
    if (fs_keeps_history(id))
        varve_put(batch, rows->table, &column, VARVE_AUTO_VERSION, SLICE_EMPTY);
}

void rows_unindex_tmpfile(const struct rows *rows, struct varve_batch *batch, uint64_t id,
                          uint64_t dir) {
    struct rows_key row;
    const struct varve_column column = tmpfile_column(&row, dir, id);
    if (fs_keeps_history(id)) varve_delete_column(batch, rows->table, &column);
}

struct varve_query rows_tmpfiles_query(struct rows_key *from, struct rows_key *to, uint64_t dir) {
    return (struct varve_query){.from_row = rows_orphan_key(from, dir),
                                .to_row = dir ? rows_orphan_key(to, dir + 1)
                                              : rows_id_key(to, HEADER_ID + 1),
                                .families = FAMILY_BIT(FAMILY_XATTR)};
}

uint64_t rows_indexed_tmpfile(const struct varve_cell *cell) {
    struct cursor c = cursor_over(cell->column.row);
    cursor_take(&c, 2 * sizeof(uint64_t));
    return cursor_u64(&c);
}

uint64_t rows_tmpfile_dir(const struct varve_cell *cell) {
    return rows_id_of(cell->value);
}

void rows_adopt_orphan(const struct rows *rows, struct varve_batch *batch, uint64_t id) {
    struct rows_key row;
    const struct varve_column column = orphan_column(&row, id);
    varve_delete_column(batch, rows_table_of(rows, id), &column);
}

void rows_delete_orphan(const struct rows *rows, struct varve_batch *batch, uint64_t id) {
    struct rows_key row;
    rows_adopt_orphan(rows, batch, id);
    varve_delete_row(batch, rows_table_of(rows, id), rows_id_key(&row, id));
}

struct varve_query rows_orphans_query(struct rows_key *from, struct rows_key *to) {
    return (struct varve_query){.from_row = orphan_column(from, 0).row,
                                .to_row = rows_id_key(to, HEADER_ID + 1),
                                .families = FAMILY_BIT(FAMILY_META)};
}

int rows_decode_orphan(const struct varve_cell *cell, uint64_t *id, vv_error *err) {
    struct cursor c = cursor_over(slice_from(cell->column.row, sizeof(uint64_t)));
    if (!cursor_more(&c) || cell->column.family == FAMILY_XATTR) return 0;
    *id = cursor_u64(&c);
    return finish(&c, "orphan", err);
}

static int list_orphans(struct varve_table *table, rows_orphan_visitor *visit, void *context,
                        vv_error *err) {
    struct rows_key from;
    struct rows_key to;
    const struct varve_query query = rows_orphans_query(&from, &to);
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(table, &query, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        uint64_t id;
        rc = rows_decode_orphan(&cell, &id, err);
        if (rc > 0) rc = visit(context, id, err);
    }
    varve_scan_close(scan);
    return rc;
}

int rows_list_orphans(const struct rows *rows, rows_orphan_visitor *visit, void *context,
                      vv_error *err) {
    const int rc = list_orphans(rows->table, visit, context, err);
    return rc < 0 || !rows->scratch ? rc : list_orphans(rows->scratch, visit, context, err);
}

/* ---- Extended attributes ---- */

static struct varve_column xattr_column(struct rows_key *row, uint64_t id, const char *name) {
    return (struct varve_column){rows_id_key(row, id), FAMILY_XATTR, slice_of_string(name)};
}

int rows_get_xattr(const struct rows *rows, struct fs_ref file, const char *name,
                   struct varve_cell **out, vv_error *err) {
    struct rows_key row;
    const struct varve_column column = xattr_column(&row, file.id, name);
    return varve_get(rows_table_of(rows, file.id), &column, file.as_of, out, err);
}

void rows_put_xattr(const struct rows *rows, struct varve_batch *batch, uint64_t id,
                    const char *name, vv_slice value) {
    struct rows_key row;
    const struct varve_column column = xattr_column(&row, id, name);
    varve_put(batch, rows_table_of(rows, id), &column, VARVE_AUTO_VERSION, value);
}

void rows_delete_xattr(const struct rows *rows, struct varve_batch *batch, uint64_t id,
                       const char *name) {
    struct rows_key row;
    const struct varve_column column = xattr_column(&row, id, name);
    varve_delete_column(batch, rows_table_of(rows, id), &column);
}

int rows_list_xattrs(const struct rows *rows, struct fs_ref file, struct buf *out, vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = rows_scan_family(rows, file, FAMILY_XATTR, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        buf_put(out, cell.column.qualifier);
        buf_put_u8(out, '\0');
    }
    varve_scan_close(scan);
    return rc < 0 ? rc : buf_check(out, err);
}
