#include "fs/tables/cell_value.h"

#include <stdlib.h>
#include <xxhash.h>

#include "fs/tables/keys.h"

/* Smaller values are read from the store each time. That includes every value in the filesystem's
 * table, so a purge has nothing to drop from this cache. */
#define MIN_CACHED_BYTES (FS_MAX_XATTR + 1)

/* The store reads a value whole, and programs read it in pieces. So this much around a piece is
 * cached: little enough for many readers to have some. */
#define WINDOW_BYTES (2 * VV_MIB)

/* Gives a cell that is borrowed from *scan, which the caller ends whatever the outcome. */
static int find(const struct table_location *at, bool wants_value, struct varve_scan **scan,
                struct varve_cell *cell) {
    struct varve_query query = keys_query(at, UINT64_MAX);
    const struct put_id wanted = at->put_id;
    query.lengths_only = !wants_value;
    query.has_version_range = at->level == LEVEL_VERSION;
    query.min_version = query.max_version = wanted.version;
    vv_error err;
    const int rc = location_scan(at, &query, scan);
    if (rc < 0) return rc;
    for (;;) {
        const int found = varve_scan_next(*scan, cell, &err);
        if (found < 0) return location_fault(at, &err);
        if (!found || at->level != LEVEL_VERSION) return found;
        if (cell->version == wanted.version &&
            (wanted.committed == 0 || cell->committed == wanted.committed))
            return 1;
    }
}

int value_describe(const struct table_location *at, struct cell_info *out) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell = {0};
    const int found = find(at, false, &scan, &cell);
    if (found > 0)
        *out = (struct cell_info){{cell.version, cell.committed},
                                  cell.is_blob ? cell.blob.size : (uint32_t)cell.value.len,
                                  cell.is_blob,
                                  cell.blob};
    location_end_scan(at, scan);
    return found;
}

int value_take(struct value *v) {
    struct value newest = {.at = v->at, .id = v->id};
    int rc = 1;
    if (v->at.level == LEVEL_VERSION) { /* Its time is needed to pin it. */
        if (v->pin) return 1;
        rc = value_describe(&v->at, &newest.info);
        newest.at.put_id = newest.info.put_id;
    }
    if (rc > 0 && (rc = location_pin(&newest.at, &newest.pin)) == 0)
        rc = value_describe(&newest.at, &newest.info);
    varve_unpin(rc > 0 ? v->pin : newest.pin);
    if (rc > 0) *v = newest;
    return rc;
}

void value_drop(struct value *v) {
    varve_unpin(v->pin);
    v->pin = NULL;
    v->info = (struct cell_info){0};
}

/* ---- Bytes ---- */

struct window {
    struct cache_item item;
    uint8_t bytes[];
};

static void destroy(struct cache_item *item) {
    free(VV_CONTAINER(item, struct window, item));
}

static struct cache_key window_key(const struct value *v, size_t offset) {
    return (struct cache_key){
        v->id, XXH3_64bits_withSeed(&v->info.put_id, sizeof v->info.put_id, offset / WINDOW_BYTES)};
}

static void keep_window(const struct value *v, vv_slice value, size_t offset) {
    struct cache *const cache = v->at.tables->windows;
    const vv_slice rest = slice_from(value, offset - offset % WINDOW_BYTES);
    const size_t len = VV_MIN(rest.len, WINDOW_BYTES);
    struct window *const window = len > 0 ? malloc(sizeof *window + len) : NULL;
    if (!window) return;
    window->item = (struct cache_item){.bytes = sizeof *window + len, .destroy = destroy};
    memcpy(window->bytes, rest.ptr, len);
    cache_release(cache, cache_add(cache, window_key(v, offset), &window->item));
}

/* These two read within one window. */

static bool read_cached(const struct value *v, size_t offset, size_t len, void *out) {
    struct cache *const cache = v->at.tables->windows;
    struct cache_item *const item = cache_find(cache, window_key(v, offset));
    if (!item) return false;
    memcpy(out, VV_CONTAINER(item, struct window, item)->bytes + offset % WINDOW_BYTES, len);
    cache_release(cache, item);
    return true;
}

/* No pin holds a cell that is purged, or replaced in a table without history. */
static int read_stored(const struct value *v, size_t offset, size_t len, void *out) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell = {0};
    int rc = find(&v->at, true, &scan, &cell);
    if (rc > 0 && cell.committed == v->info.put_id.committed && cell.value.len == v->info.size) {
        memcpy(out, cell.value.ptr + offset, len);
        if (cell.value.len >= MIN_CACHED_BYTES && len < cell.value.len)
            keep_window(v, cell.value, offset);
    } else if (rc >= 0) {
        rc = -ESTALE;
    }
    location_end_scan(&v->at, scan);
    return rc;
}

static int read_inline(const struct value *v, size_t offset, size_t len, uint8_t *out) {
    int rc = 0;
    for (size_t done = 0, part; rc >= 0 && done < len; done += part) {
        part = VV_MIN(len - done, WINDOW_BYTES - (offset + done) % WINDOW_BYTES);
        if (v->info.size < MIN_CACHED_BYTES || !read_cached(v, offset + done, part, out + done))
            rc = read_stored(v, offset + done, part, out + done);
    }
    return rc;
}

static int read_blob(const struct value *v, size_t offset, size_t len, void *out) {
    struct cell_info info;
    const int found = value_describe(&v->at, &info);
    if (found < 0) return found;
    if (!found || info.put_id.committed != v->info.put_id.committed) return -ESTALE;
    vv_error err;
    const int rc =
        varve_blob_read(v->at.tables->db, &info.blob, (uint32_t)offset, (uint32_t)len, out, &err);
    return rc < 0 ? location_fault(&v->at, &err) : 0;
}

ssize_t value_read(struct value *v, uint64_t offset, size_t len, void *out) {
    if (offset >= v->info.size || len == 0) return 0;
    len = VV_MIN(len, v->info.size - offset);
    const int rc =
        v->info.is_blob ? read_blob(v, offset, len, out) : read_inline(v, offset, len, out);
    return rc < 0 ? rc : (ssize_t)len;
}
