/* An erasure takes whole columns, so a purge cannot correct old counts, nor take one file's entry
 * out of a row that others have used. It marks the inodes concerned instead, and what was committed
 * before the mark is checked when it is read. A mark alone changes no answer, so it can be stored
 * ahead of the erasure. */
#include "fs/core/rows_codec.h"

void rows_put_purge_mark(const struct rows *rows, struct varve_batch *batch, uint64_t id) {
    struct rows_key row;
    const struct varve_column column = meta_column(&row, id, ROWS_PURGED);
    varve_put(batch, rows->scratch, &column, VARVE_AUTO_VERSION, SLICE_EMPTY);
}

static int is_marked_after(const struct rows *rows, uint64_t id, int64_t time, vv_error *err) {
    struct rows_key row;
    const struct varve_column column = meta_column(&row, id, ROWS_PURGED);
    struct varve_cell *mark = NULL;
    const int found = varve_get(rows->scratch, &column, VARVE_PRESENT, &mark, err);
    const int answer = found > 0 ? mark->committed > time : found;
    varve_cell_free(mark);
    return answer;
}

/* An entry and its link are put together, and only a purge takes the one without the other. */
static int has_link(const struct rows *rows, const struct varve_cell *cell, vv_error *err) {
    char name[FS_MAX_NAME + 1];
    struct fs_entry entry;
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
    const int is_marked = is_marked_after(rows, rows_id_of(cell->column.row), cell->committed, err);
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

/* A directory that stays has no path at the times when it was inside what was purged. */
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
    /* Whoever has found a file by its only name knows that it was not purged. */
    if (S_ISDIR(attr->mode) ? attr->size == 0 : attr->nlink <= 1) return 0;
    const int is_marked = is_marked_after(rows, attr->id, as_of, err);
    if (is_marked <= 0) return is_marked;
    const struct fs_ref file = {attr->id, as_of};
    if (!S_ISDIR(attr->mode)) return count_links(rows, file, &attr->nlink, err);
    attr->size = 0;
    attr->nlink = 2;
    return rows_list_entries(rows, file, FS_COOKIE_START, count_entry, attr, err);
}
