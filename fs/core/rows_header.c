/* The two tables, the row that describes the filesystem, and the counter of inode ids in that
 * row. */
#include <inttypes.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "fs/core/rows.h"
#include "fs/core/rows_codec.h"
#include "table/system_tables.h"

#define HEADER_MAGIC UINT32_C(0x56564653) /* "VVFS" */

enum {
    FORMAT_VERSION = 1,
    ROOT_PERMISSIONS = 0755,
    LOOKUP_BLOCK_BYTES = 4 << 10, /* A cold lookup decodes a whole block of each of two families. */
};

static const struct varve_family families[] = {
    [FAMILY_ENTRY] = {.name = "entry",
                      .version_unit = VARVE_UNIT_NS,
                      .block_bytes = LOOKUP_BLOCK_BYTES},
    [FAMILY_META] = {.name = "meta",
                     .version_unit = VARVE_UNIT_NS,
                     .block_bytes = LOOKUP_BLOCK_BYTES},
    [FAMILY_XATTR] = {.name = "xattr", .version_unit = VARVE_UNIT_NS},
    [FAMILY_LINK] = {.name = "link", .version_unit = VARVE_UNIT_NS},
    [FAMILY_DATA] = {.name = "data", .version_unit = VARVE_UNIT_NS},
};

static const struct varve_schema schema = {
    .name = "varve.fs", .families = families, .family_count = VV_COUNT(families)};

static const struct varve_schema scratch_schema = {.name = "varve.fs.scratch",
                                                   .families = families,
                                                   .family_count = VV_COUNT(families),
                                                   .no_history = true};

struct varve_schema rows_schema(const char *name, bool no_history) {
    return (struct varve_schema){name, families, VV_COUNT(families), no_history};
}

struct header {
    uint32_t version;
    uint64_t seed;
};

static void decode_header(struct cursor *c, void *out) {
    struct header *header = out;
    if (cursor_u32(c) != HEADER_MAGIC) c->bad = true;
    header->version = cursor_u32(c);
    if (header->version == FORMAT_VERSION)
        header->seed = cursor_u64(c);
    else
        c->rest = SLICE_EMPTY;
}

/* The header is stored in two families, which are kept in separate files. Without its seed no name
 * could be looked up, at any time, so one damaged file must not lose it. */
static const enum rows_family header_families[] = {FAMILY_META, FAMILY_XATTR};

static struct varve_column header_column(struct rows_key *row, enum rows_family family) {
    return (struct varve_column){rows_id_key(row, HEADER_ID), family, slice_of_string("header")};
}

int rows_put_header(struct rows *rows, struct varve_batch *batch, vv_error *err) {
    if (getentropy(&rows->seed, sizeof rows->seed) < 0) return vv_fail_errno(err, "choose a seed");
    struct rows_key header = {0};
    add_u32(&header, HEADER_MAGIC);
    add_u32(&header, FORMAT_VERSION);
    add_u64(&header, rows->seed);
    for (size_t i = 0; i < VV_COUNT(header_families); i++) {
        struct rows_key row;
        const struct varve_column column = header_column(&row, header_families[i]);
        varve_put(batch, rows->table, &column, VARVE_AUTO_VERSION, bytes_of(&header));
    }
    return 0;
}

static int read_header(struct rows *rows, vv_error *err) {
    struct header header = {0};
    int found = 0;
    for (size_t i = 0; found <= 0 && i < VV_COUNT(header_families); i++) {
        struct rows_key row;
        const struct varve_column column = header_column(&row, header_families[i]);
        const int rc = get_value(rows->table, &column, VARVE_PRESENT, decode_header, &header, err);
        if (rc != 0) found = rc;
    }
    if (found <= 0) return found;
    if (header.version != FORMAT_VERSION)
        return vv_fail(err, -EPROTONOSUPPORT,
                       "it has format %" PRIu32 " and this varve reads %d; use a newer varve",
                       header.version, FORMAT_VERSION);
    rows->seed = header.seed;
    return 1;
}

static int format(struct rows *rows, vv_error *err) {
    struct varve_batch *batch = NULL;
    if (system_tables_batch_new(rows->db, &batch, err) < 0) return vv_error_code(err);
    int rc = rows_put_header(rows, batch, err);
    rows_put_id_limit(rows, batch, FS_FIRST_ID);

    struct fs_attr root = {.id = FS_ROOT_ID,
                           .mode = S_IFDIR | ROOT_PERMISSIONS,
                           .nlink = 2,
                           .uid = getuid(),
                           .gid = getgid(),
                           .parent = FS_ROOT_ID};
    clock_gettime(CLOCK_REALTIME, &root.ctime);
    root.atime = root.mtime = root.ctime;
    rows_put_attr(rows, batch, &root);

    if (rc == 0) rc = varve_batch_commit(batch, NULL, err);
    varve_batch_free(batch);
    return rc;
}

int rows_open(struct varve *db, struct rows *out, vv_error *err) {
    *out = (struct rows){.db = db};
    if (system_tables_ensure(db, &scratch_schema, &out->marks, err) < 0 ||
        system_tables_ensure(db, &schema, &out->table, err) < 0)
        return vv_error_code(err);
    out->scratch = out->marks;
    const int found = read_header(out, err);
    return found ? VV_MIN(found, 0) : format(out, err);
}

int rows_find(struct varve *db, struct rows *out, vv_error *err) {
    *out = (struct rows){.db = db};
    int rc = varve_table_find(db, schema.name, &out->table, err);
    if (rc == -ENOENT) return 0;
    if (rc == 0) rc = varve_table_find(db, scratch_schema.name, &out->marks, err);
    out->scratch = out->marks;
    return rc < 0 ? rc : read_header(out, err);
}

static void decode_id(struct cursor *c, void *out) {
    *(uint64_t *)out = cursor_u64(c);
}

int rows_get_id_limit(const struct rows *rows, uint64_t *limit, vv_error *err) {
    const int found = get_meta(rows->table, fs_live(HEADER_ID), "ids", decode_id, limit, err);
    return found ? found : vv_fail(err, -EBADMSG, "the limit of inode ids is missing");
}

void rows_put_id_limit(const struct rows *rows, struct varve_batch *batch, uint64_t limit) {
    struct rows_key value;
    put_meta(rows->table, batch, HEADER_ID, "ids", rows_id_key(&value, limit));
}

/* ---- Inode ids ---- */

enum {
    IDS_PER_RESERVATION = 1 << 15
};

static int reserve_locked(struct id_source *ids, const struct rows *rows, vv_error *err) {
    uint64_t first;
    if (rows_get_id_limit(rows, &first, err) < 0) return vv_error_code(err);
    if (first >= ROWS_ID_END) return vv_fail(err, -ENOSPC, "every inode id has been used");
    const uint64_t limit = VV_MIN(first + IDS_PER_RESERVATION, ROWS_ID_END);

    struct varve_batch *batch = NULL;
    if (system_tables_batch_new(rows->db, &batch, err) < 0) return vv_error_code(err);
    rows_put_id_limit(rows, batch, limit);
    const int rc = varve_batch_commit(batch, NULL, err);
    varve_batch_free(batch);
    /* Sync, so that no id is handed out twice. An id can outlive a power cut that its inode does
     * not, in a file handle or a backup's index. */
    if (rc < 0 || varve_sync(rows->db, err) < 0) return vv_error_code(err);
    ids->next = first;
    ids->limit = limit;
    return 0;
}

int ids_take(struct id_source *ids, const struct rows *rows, uint64_t *out, vv_error *err) {
    pthread_mutex_lock(&ids->mu);
    const int rc = ids->next < ids->limit ? 0 : reserve_locked(ids, rows, err);
    if (rc == 0) *out = ids->next++;
    pthread_mutex_unlock(&ids->mu);
    return rc;
}
