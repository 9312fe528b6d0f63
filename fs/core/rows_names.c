/* A name is stored twice: as its directory's entry, and as the inode's link back to that. */
#include <xxhash.h>

#include "fs/core/rows_codec.h"

enum {
    HASH_BITS = 62,
    TYPE_SHIFT = 12, /* Brings S_IFMT down into a byte. */
    WALK_PAGE_BYTES = 16 << 10,
};

vv_slice rows_entry_key(const struct rows *rows, struct rows_key *key, struct fs_name name) {
    const vv_slice text = slice_of_string(name.name);
    rows_id_key(key, name.dir);
    add_u64(key, XXH3_64bits_withSeed(text.ptr, text.len, rows->seed) >> (64 - HASH_BITS));
    add_bytes(key, text);
    return bytes_of(key);
}

struct varve_query rows_entry_query(const struct rows *rows, struct rows_key *row,
                                    struct fs_name name, int64_t as_of) {
    return (struct varve_query){.from_row = rows_entry_key(rows, row, name),
                                .one_row = true,
                                .families = FAMILY_BIT(FAMILY_ENTRY),
                                .as_of = as_of};
}

struct varve_query rows_entries_query(struct rows_key *from, struct rows_key *to, struct fs_ref dir,
                                      uint64_t cookie) {
    rows_id_key(from, dir.id);
    add_u64(from, cookie < FS_COOKIE_FIRST_NAME ? 0 : cookie - FS_COOKIE_FIRST_NAME + 1);
    return (struct varve_query){.from_row = bytes_of(from),
                                .to_row = rows_id_key(to, dir.id + 1),
                                .families = FAMILY_BIT(FAMILY_ENTRY),
                                .as_of = dir.as_of};
}

struct varve_column rows_entry_column(const struct rows *rows, struct rows_key *row,
                                      struct fs_name name) {
    return (struct varve_column){.row = rows_entry_key(rows, row, name), .family = FAMILY_ENTRY};
}

struct varve_column rows_link_column(struct rows_key *row, struct rows_key *qualifier, uint64_t id,
                                     struct fs_name name) {
    rows_id_key(qualifier, name.dir);
    add_bytes(qualifier, slice_of_string(name.name));
    return (struct varve_column){rows_id_key(row, id), FAMILY_LINK, bytes_of(qualifier)};
}

int rows_decode_name(vv_slice row, char name[static FS_MAX_NAME + 1], vv_error *err) {
    struct cursor c = cursor_over(slice_from(row, 2 * sizeof(uint64_t)));
    take_string(&c, FS_MAX_NAME, name);
    return finish(&c, "directory entry", err);
}

int rows_decode_entry(const struct varve_cell *cell, char name[static FS_MAX_NAME + 1],
                      struct fs_entry *out, vv_error *err) {
    if (rows_decode_name(cell->column.row, name, err) < 0) return vv_error_code(err);
    out->cookie = load_u64(cell->column.row.ptr + sizeof(uint64_t)) + FS_COOKIE_FIRST_NAME;
    out->name = name;

    struct cursor value = cursor_over(cell->value);
    out->id = cursor_u64(&value);
    out->type = (uint32_t)cursor_u8(&value) << TYPE_SHIFT;
    if (out->id < FS_FIRST_ID || out->id >> FS_ID_BITS) value.bad = true;
    return finish(&value, "directory entry", err);
}

/* A directory's id does not say whether its entries keep history, but they are all in one table.
 * So the present tries the other when the first has nothing. */
static bool may_have_scratch_entries(const struct rows *rows, struct fs_ref dir) {
    return rows->scratch && dir.as_of == VARVE_PRESENT && dir.id != FS_ROOT_ID;
}

/* Returns 0 for one that a purge has left behind. */
static int decode_entry_at(const struct rows *rows, int64_t as_of, const struct varve_cell *cell,
                           char name[static FS_MAX_NAME + 1], struct fs_entry *out, vv_error *err) {
    const int is_purged = as_of == VARVE_PRESENT ? 0 : rows_is_purged(rows, cell, err);
    return is_purged ? VV_MIN(is_purged, 0) : rows_decode_entry(cell, name, out, err);
}

int rows_get_entry(const struct rows *rows, struct fs_ref dir, const char *name, uint64_t *id,
                   vv_error *err) {
    struct rows_key row;
    const struct varve_column column =
        rows_entry_column(rows, &row, (struct fs_name){dir.id, name});
    struct varve_cell *cell = NULL;
    struct fs_entry entry = {0};
    char stored_name[FS_MAX_NAME + 1];
    int rc = fs_keeps_history(dir.id) ? varve_get(rows->table, &column, dir.as_of, &cell, err) : 0;
    if (rc == 0 && may_have_scratch_entries(rows, dir))
        rc = varve_get(rows->scratch, &column, VARVE_PRESENT, &cell, err);
    if (rc > 0) rc = decode_entry_at(rows, dir.as_of, cell, stored_name, &entry, err);
    varve_cell_free(cell);
    *id = entry.id;
    return rc;
}

/* Returns whether there were any. */
static int list_entries(const struct rows *rows, struct varve_table *table, uint64_t dir,
                        const struct varve_query *query, fs_entry_visitor *visit, void *context,
                        vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    bool has_any = false;
    int rc = varve_scan_open(table, query, &scan, err);
    /* Few directories have ever lost a name to a purge, so this is not asked for each entry. */
    if (rc == 0 && query->as_of != VARVE_PRESENT) rc = rows_has_purge_mark(rows, dir, 0, err);
    const bool may_have_purged = rc > 0;
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        char name[FS_MAX_NAME + 1];
        struct fs_entry entry = {.name = name};
        has_any = true;
        rc = may_have_purged ? decode_entry_at(rows, query->as_of, &cell, name, &entry, err)
                             : rows_decode_entry(&cell, name, &entry, err);
        if (rc > 0 && !visit(context, &entry)) break;
    }
    varve_scan_close(scan);
    return rc < 0 ? rc : has_any;
}

int rows_list_entries(const struct rows *rows, struct fs_ref dir, uint64_t cookie,
                      fs_entry_visitor *visit, void *context, vv_error *err) {
    struct rows_key from;
    struct rows_key to;
    const struct varve_query query = rows_entries_query(&from, &to, dir, cookie);
    int rc = fs_keeps_history(dir.id)
                 ? list_entries(rows, rows->table, dir.id, &query, visit, context, err)
                 : 0;
    if (rc == 0 && may_have_scratch_entries(rows, dir))
        rc = list_entries(rows, rows->scratch, dir.id, &query, visit, context, err);
    return VV_MIN(rc, 0);
}

static bool add_to_page(void *context, const struct fs_entry *entry) {
    struct buf *const page = context;
    buf_put_u64(page, entry->id);
    buf_put_u32(page, entry->type);
    buf_put_u64(page, entry->cookie);
    buf_put_sized(page, slice_of(entry->name, strlen(entry->name) + 1));
    return page->len < WALK_PAGE_BYTES;
}

int entry_reader_next(const struct rows *rows, struct entry_reader *reader, struct fs_entry *out,
                      vv_error *err) {
    struct buf *const page = &reader->page;
    if (reader->offset == page->len && !reader->is_last_page) {
        buf_clear(page);
        reader->offset = 0;
        if (rows_list_entries(rows, reader->dir, reader->cookie, add_to_page, page, err) < 0 ||
            buf_check(page, err) < 0)
            return vv_error_code(err);
        reader->is_last_page = page->len < WALK_PAGE_BYTES;
    }
    if (reader->offset == page->len) return 0;
    struct cursor c = cursor_over(slice_from(buf_slice(page), reader->offset));
    out->id = cursor_u64(&c);
    out->type = cursor_u32(&c);
    out->cookie = reader->cookie = cursor_u64(&c);
    out->name = (const char *)cursor_sized(&c).ptr;
    VV_ASSERT(out->name); /* Each is stored with its NUL. */
    reader->offset = page->len - c.rest.len;
    return 1;
}

void entry_reader_release(struct entry_reader *reader) {
    if (reader->offset < reader->page.len) reader->is_last_page = false;
    buf_free(&reader->page);
    reader->offset = 0;
}

int rows_walk_entries(const struct rows *rows, struct fs_ref dir, rows_entry_walker *visit,
                      void *context, vv_error *err) {
    struct entry_reader reader = entry_reader_start(dir);
    int rc = 0;
    for (struct fs_entry entry;
         rc >= 0 && (rc = entry_reader_next(rows, &reader, &entry, err)) > 0;)
        rc = visit(context, &entry, err);
    entry_reader_release(&reader);
    return rc;
}

void rows_put_name(const struct rows *rows, struct varve_batch *batch, struct fs_name name,
                   const struct fs_attr *inode) {
    struct rows_key row;
    struct rows_key value;
    rows_id_key(&value, inode->id);
    *extend(&value, 1) = (uint8_t)((inode->mode & S_IFMT) >> TYPE_SHIFT);
    const struct varve_column entry = rows_entry_column(rows, &row, name);
    varve_put(batch, rows_table_of(rows, inode->id), &entry, VARVE_AUTO_VERSION, bytes_of(&value));

    struct rows_key qualifier;
    const struct varve_column link = rows_link_column(&row, &qualifier, inode->id, name);
    varve_put(batch, rows_table_of(rows, inode->id), &link, VARVE_AUTO_VERSION, SLICE_EMPTY);
}

void rows_delete_name(const struct rows *rows, struct varve_batch *batch, struct fs_name name,
                      uint64_t id) {
    struct rows_key row;
    const struct varve_column entry = rows_entry_column(rows, &row, name);
    varve_delete_column(batch, rows_table_of(rows, id), &entry);

    struct rows_key qualifier;
    const struct varve_column link = rows_link_column(&row, &qualifier, id, name);
    varve_delete_column(batch, rows_table_of(rows, id), &link);
}

int rows_decode_link(const struct varve_cell *cell, uint64_t *dir,
                     char name[static FS_MAX_NAME + 1], vv_error *err) {
    struct cursor c = cursor_over(cell->column.qualifier);
    *dir = cursor_u64(&c);
    take_string(&c, FS_MAX_NAME, name);
    return finish(&c, "link", err);
}

int rows_get_link(const struct rows *rows, struct fs_ref file, uint64_t *dir,
                  char name[static FS_MAX_NAME + 1], vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = rows_scan_family(rows, file, FAMILY_LINK, &scan, err);
    if (rc >= 0) rc = varve_scan_next(scan, &cell, err);
    if (rc > 0) rc = rows_decode_link(&cell, dir, name, err);
    varve_scan_close(scan);
    return rc;
}

/* ---- Purge marks ---- */

/* An erasure removes whole columns from all of history. So a purge cannot correct the counts in old
 * attributes, nor take one file's entry out of a row that other files have used too. It marks the
 * inodes concerned instead, and whatever was committed before the mark is checked when it is read.
 * A mark alone changes no answer, so it can be stored ahead of the erasure. */

void rows_put_purge_mark(const struct rows *rows, struct varve_batch *batch, uint64_t id) {
    struct rows_key row;
    const struct varve_column column = meta_column(&row, id, ROWS_PURGED);
    varve_put(batch, rows->marks, &column, VARVE_AUTO_VERSION, SLICE_EMPTY);
}

int rows_has_purge_mark(const struct rows *rows, uint64_t id, int64_t time, vv_error *err) {
    struct rows_key row;
    const struct varve_column column = meta_column(&row, id, ROWS_PURGED);
    struct varve_cell *mark = NULL;
    const int found = varve_get(rows->marks, &column, VARVE_PRESENT, &mark, err);
    const int answer = found > 0 ? mark->committed > time : found;
    varve_cell_free(mark);
    return answer;
}

/* An entry and its link are put together, and only a purge takes the one without the other. */
static int has_link(const struct rows *rows, const struct varve_cell *cell, vv_error *err) {
    char name[FS_MAX_NAME + 1];
    struct fs_entry entry = {0};
    if (rows_decode_entry(cell, name, &entry, err) < 0) return vv_error_code(err);
    struct rows_key row;
    struct rows_key qualifier;
    const struct fs_name where = {rows_id_of(cell->column.row), name};
    const struct varve_column link = rows_link_column(&row, &qualifier, entry.id, where);
    const struct varve_query query = {.from_row = link.row,
                                      .one_row = true,
                                      .families = FAMILY_BIT(FAMILY_LINK),
                                      .from_qualifier = link.qualifier,
                                      .kind = VARVE_SCAN_HISTORY};
    struct varve_scan *scan = NULL;
    struct varve_cell found;
    int rc = varve_scan_open(rows->table, &query, &scan, err);
    while (rc == 0 && (rc = varve_scan_next(scan, &found, err)) > 0) {
        rc = slice_equal(found.column.qualifier, link.qualifier);
        if (!rc || found.committed == cell->committed) break;
        rc = 0;
    }
    varve_scan_close(scan);
    return rc;
}

int rows_is_purged(const struct rows *rows, const struct varve_cell *cell, vv_error *err) {
    if (cell->column.family != FAMILY_ENTRY) return 0;
    const int is_marked =
        rows_has_purge_mark(rows, rows_id_of(cell->column.row), cell->committed, err);
    if (is_marked <= 0) return is_marked;
    const int is_linked = has_link(rows, cell, err);
    return is_linked < 0 ? is_linked : !is_linked;
}

static bool count_entry(void *context, const struct fs_entry *entry) {
    struct fs_attr *const dir = context;
    dir->size++;
    dir->nlink += S_ISDIR(entry->type);
    return true;
}

/* Returns whether a path leads to the link. A directory that survives a purge has no path at the
 * times when it was inside what was purged. */
static int has_path(const struct rows *rows, const struct varve_cell *link, int64_t as_of,
                    vv_error *err) {
    uint64_t dir;
    char name[FS_MAX_NAME + 1];
    if (rows_decode_link(link, &dir, name, err) < 0) return vv_error_code(err);
    for (unsigned steps = 0; dir != FS_ROOT_ID; steps++) {
        if (steps == ROWS_MAX_CLIMB)
            return vv_fail(err, -EBADMSG, "a directory is its own ancestor");
        const int found = rows_get_link(rows, (struct fs_ref){dir, as_of}, &dir, name, err);
        if (found <= 0) return found;
    }
    return 1;
}

static int count_links(const struct rows *rows, struct fs_ref file, uint32_t *out, vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = rows_scan_family(rows, file, FAMILY_LINK, &scan, err);
    for (*out = 0; rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0;) {
        rc = has_path(rows, &cell, file.as_of, err);
        *out += rc > 0;
    }
    varve_scan_close(scan);
    return rc;
}

int rows_discount_purged(const struct rows *rows, int64_t as_of, struct fs_attr *attr,
                         vv_error *err) {
    /* A file that had one name needs no check: the caller found it by that name. */
    if (S_ISDIR(attr->mode) ? attr->size == 0 : attr->nlink <= 1) return 0;
    const int is_marked = rows_has_purge_mark(rows, attr->id, as_of, err);
    if (is_marked <= 0) return is_marked;
    const struct fs_ref file = {attr->id, as_of};
    if (!S_ISDIR(attr->mode)) return count_links(rows, file, &attr->nlink, err);
    attr->size = 0;
    attr->nlink = 2;
    return rows_list_entries(rows, file, FS_COOKIE_START, count_entry, attr, err);
}
