#include "fs/undo/merge_records.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/cursor.h"
#include "base/vec.h"
#include "fs/core/actors.h"
#include "fs/core/branch_rows.h"
#include "fs/undo/id_map.h"
#include "table/snapshots.h"
#include "table/system_tables.h"

static const struct varve_family family = {.name = "cell", .version_unit = VARVE_UNIT_NS};
static const struct varve_schema schema = {
    .name = "varve.merges", .families = &family, .family_count = 1, .no_history = true};

enum row_kind { /* Stored, as a row's first byte. */
    ROW_COUNTERPARTS = 'c',
    ROW_MERGE = 'm',
    ROW_PENDING = 'p',
};

#define MERGE_END "end" /* Qualifiers of a merge's row. */
#define MERGE_START "start"

enum {
    CELLS_PER_BATCH = 4096,
    BRANCH_PREFIX_BYTES = 1 + sizeof(uint32_t),
};

/* ---- Keys ---- */

struct row {
    uint8_t bytes[1 + 2 * sizeof(uint32_t)];
};

static vv_slice row_of(struct row *row, enum row_kind kind, uint32_t branch, uint32_t number) {
    row->bytes[0] = (uint8_t)kind;
    store_u32(row->bytes + 1, branch);
    store_u32(row->bytes + BRANCH_PREFIX_BYTES, number);
    return slice_of(row->bytes, sizeof row->bytes);
}

struct link_bytes {
    uint8_t bytes[2 * sizeof(uint64_t) + sizeof(uint32_t)];
};

static vv_slice encode_link(struct link_bytes *out, struct link_ref link, uint32_t base) {
    store_u64(out->bytes, link.id);
    store_u64(out->bytes + sizeof link.id, link.name_hash);
    store_u32(out->bytes + sizeof link, base);
    return slice_of(out->bytes, sizeof out->bytes);
}

static int decode_link(vv_slice bytes, struct link_ref *link, uint32_t *base, vv_error *err) {
    struct cursor c = cursor_over(bytes);
    link->id = cursor_u64(&c);
    link->name_hash = cursor_u64(&c);
    *base = cursor_u32(&c);
    return cursor_done(&c) ? 1 : vv_fail(err, -EBADMSG, "malformed record of a merge");
}

uint64_t link_name_hash(const struct rows *rows, struct fs_name name) {
    return id_map_hash(rows->seed ^ name.dir, slice_of_string(name.name));
}

struct link_ref link_ref_of(const struct rows *rows, uint64_t id, struct fs_name name) {
    return (struct link_ref){id, link_name_hash(rows, name)};
}

struct snapshot_name {
    char text[sizeof MERGE_SNAPSHOT_PREFIX + 2 * sizeof "4294967295"];
};

static struct snapshot_name snapshot_name(uint32_t branch, uint32_t number) {
    struct snapshot_name name;
    (void)snprintf(name.text, sizeof name.text, MERGE_SNAPSHOT_PREFIX "%" PRIu32 "-%" PRIu32,
                   branch, number);
    return name;
}

static int find_table(struct varve *db, struct varve_table **out, vv_error *err) {
    const int rc = varve_table_find(db, schema.name, out, err);
    if (rc < 0 || system_tables_are_remote(db)) return rc == -ENOENT ? 0 : rc;
    /* In a cluster this gives the mount's own handle, which takes writes. */
    return system_tables_ensure(db, &schema, out, err);
}

/* ---- The rows of merges ---- */

/* An undo that has reverted a merge gets such a row too, so that whoever reverts that is noticed.
 */
struct merge_row {
    uint32_t branch;
    uint32_t number;
    uint32_t parent;
    uint32_t actor;
    int64_t start;
    int64_t end; /* 0 unless it gives a base. */
};

typedef VEC(struct merge_row) merge_list;

static int add_cell(merge_list *list, const struct varve_cell *cell, vv_error *err) {
    struct cursor key = cursor_over(slice_from(cell->column.row, 1));
    struct merge_row row = {.branch = cursor_u32(&key)};
    row.number = cursor_u32(&key);
    const bool is_new = list->len == 0 || list->at[list->len - 1].branch != row.branch ||
                        list->at[list->len - 1].number != row.number;
    if (is_new && !VEC_PUSH(list, row)) return vv_fail_memory(err);

    struct merge_row *const merge = &list->at[list->len - 1];
    struct cursor value = cursor_over(cell->value);
    if (slice_equal(cell->column.qualifier, slice_of_string(MERGE_END))) {
        merge->end = cell->committed;
    } else {
        merge->start = cell->committed;
        merge->parent = cursor_u32(&value);
        merge->actor = cursor_u32(&value);
    }
    return cursor_done(&key) && cursor_done(&value)
               ? 0
               : vv_fail(err, -EBADMSG, "malformed record of a merge");
}

/* Those of one branch or, without `branch`, of all; in order. The caller frees the list. */
static int load_merges(struct varve_table *table, const uint32_t *branch, merge_list *out,
                       vv_error *err) {
    if (!table) return 0;
    struct row row;
    const vv_slice key = row_of(&row, ROW_MERGE, branch ? *branch : 0, 0);
    const struct varve_query query = {.prefix = slice_head(key, branch ? BRANCH_PREFIX_BYTES : 1)};
    struct varve_scan *scan = NULL;
    int rc = varve_scan_open(table, &query, &scan, err);
    for (struct varve_cell cell; rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0;)
        rc = add_cell(out, &cell, err);
    varve_scan_close(scan);
    return rc;
}

static void put_start(struct varve_batch *batch, struct varve_table *table,
                      const struct merge_row *merge) {
    struct row row;
    uint8_t value[2 * sizeof(uint32_t)];
    store_u32(value, merge->parent);
    store_u32(value + sizeof(uint32_t), merge->actor);
    const struct varve_column column = {row_of(&row, ROW_MERGE, merge->branch, merge->number), 0,
                                        slice_of_string(MERGE_START)};
    varve_put(batch, table, &column, VARVE_AUTO_VERSION, slice_of(value, sizeof value));
}

static struct varve_column end_column(struct row *row, uint32_t branch, uint32_t number) {
    return (struct varve_column){row_of(row, ROW_MERGE, branch, number), 0,
                                 slice_of_string(MERGE_END)};
}

static void delete_base(struct varve_batch *batch, struct varve_table *table,
                        const struct merge_row *merge) {
    struct row row;
    const struct varve_column end = end_column(&row, merge->branch, merge->number);
    varve_delete_column(batch, table, &end);
    varve_delete_row(batch, table, row_of(&row, ROW_PENDING, merge->branch, merge->number));
}

/* ---- Reading ---- */

int merge_records_get_time(const struct merge_records *r, uint32_t base, int64_t *out,
                           vv_error *err) {
    if (base)
        return varve_snapshot_find(r->rows->db, snapshot_name(r->branch, base).text, out, err);
    *out = r->forked;
    return 1;
}

int merge_records_open(const struct rows *branch, struct merge_records *out, vv_error *err) {
    out->rows = branch;
    struct varve_table *parent = NULL;
    if (!varve_table_origin(branch->table, &parent, &out->forked))
        return vv_fail(err, -EINVAL, "the main tree is no branch");
    out->base_time = out->forked;
    if (system_table_id(branch->db, branch->table, &out->branch, err) < 0 ||
        system_table_id(branch->db, parent, &out->parent, err) < 0 ||
        find_table(branch->db, &out->table, err) < 0)
        return vv_error_code(err);
    merge_list merges = {0};
    int rc = load_merges(out->table, &out->branch, &merges, err);
    if (merges.len > 0) out->last = merges.at[merges.len - 1].number;
    for (size_t i = merges.len; rc == 0 && i-- > 0;) {
        const uint32_t number = merges.at[i].number;
        if (merges.at[i].end) rc = merge_records_get_time(out, number, &out->base_time, err);
        if (rc > 0) out->base = number;
    }
    VEC_FREE(&merges);
    return VV_MIN(rc, 0);
}

void merge_records_close(struct merge_records *r) {
    varve_batch_free(r->batch);
    r->batch = NULL;
}

static int get_link(const struct merge_records *r, vv_slice row, struct link_ref key,
                    struct link_ref *link, uint32_t *base, vv_error *err) {
    struct link_bytes qualifier;
    const struct varve_column column = {row, 0, encode_link(&qualifier, key, 0)};
    struct varve_cell *cell = NULL;
    int rc = varve_get(r->table, &column, VARVE_PRESENT, &cell, err);
    if (rc > 0) rc = decode_link(cell->value, link, base, err);
    varve_cell_free(cell);
    return rc;
}

int merge_records_get_counterpart(const struct merge_records *r, struct link_ref link,
                                  uint32_t after, struct link_ref *out, vv_error *err) {
    struct row row;
    uint32_t number = 0;
    if (r->last <= after) return 0;
    const int found =
        get_link(r, row_of(&row, ROW_COUNTERPARTS, r->branch, 0), link, out, &number, err);
    return found > 0 ? number > after : found;
}

int merge_records_get_pending(const struct merge_records *r, struct link_ref to,
                              struct pending_change *out, vv_error *err) {
    struct row row;
    if (!r->base) return 0;
    out->to = to;
    return get_link(r, row_of(&row, ROW_PENDING, r->branch, r->base), to, &out->from, &out->base,
                    err);
}

static int visit_pending(const struct varve_cell *cell, pending_visitor *visit, void *context,
                         vv_error *err) {
    struct pending_change change;
    uint32_t deletion_base;
    if (decode_link(cell->column.qualifier, &change.to, &deletion_base, err) < 0 ||
        decode_link(cell->value, &change.from, &change.base, err) < 0)
        return vv_error_code(err);
    if (deletion_base) change.to = (struct link_ref){0, 0};
    return visit(context, &change, err);
}

static int list_pending_of(const struct merge_records *r, uint32_t number, pending_visitor *visit,
                           void *context, vv_error *err) {
    struct row row;
    const struct varve_query query = {.from_row = row_of(&row, ROW_PENDING, r->branch, number),
                                      .one_row = true};
    struct varve_scan *scan = NULL;
    int rc = varve_scan_open(r->table, &query, &scan, err);
    for (struct varve_cell cell; rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0;)
        rc = visit_pending(&cell, visit, context, err);
    varve_scan_close(scan);
    return rc;
}

int merge_records_list_pending(const struct merge_records *r, pending_visitor *visit, void *context,
                               vv_error *err) {
    return r->base ? list_pending_of(r, r->base, visit, context, err) : 0;
}

/* ---- Recording ---- */

static int commit(struct merge_records *r, vv_error *err) {
    r->batch_cells = 0;
    return varve_batch_commit(r->batch, NULL, err);
}

int merge_records_begin(struct merge_records *r, uint32_t actor, int64_t time, vv_error *err) {
    struct varve *const db = r->rows->db;
    if (system_tables_ensure(db, &schema, &r->table, err) < 0 ||
        system_tables_batch_new(db, &r->batch, err) < 0)
        return vv_error_code(err);
    r->read_time = time;
    const struct merge_row merge = {r->branch, ++r->last, r->parent, actor, 0, 0};
    put_start(r->batch, r->table, &merge);
    if (commit(r, err) < 0) return vv_error_code(err);
    const struct snapshot_name name = snapshot_name(r->branch, r->last);
    if (varve_snapshot_create(db, name.text, time, NULL, err) < 0)
        return vv_wrap(err, "keep the base of the next merge");
    return 0;
}

static int put(struct merge_records *r, vv_slice row, vv_slice qualifier, vv_slice value,
               vv_error *err) {
    varve_put(r->batch, r->table, &(struct varve_column){row, 0, qualifier}, VARVE_AUTO_VERSION,
              value);
    return ++r->batch_cells < CELLS_PER_BATCH ? 0 : commit(r, err);
}

int merge_records_put_counterpart(struct merge_records *r, struct link_ref link,
                                  struct link_ref counterpart, vv_error *err) {
    struct row row;
    struct link_bytes qualifier;
    struct link_bytes value;
    return put(r, row_of(&row, ROW_COUNTERPARTS, r->branch, 0), encode_link(&qualifier, link, 0),
               encode_link(&value, counterpart, r->last), err);
}

int merge_records_put_pending(struct merge_records *r, const struct pending_change *change,
                              vv_error *err) {
    struct row row;
    struct link_bytes qualifier;
    struct link_bytes value;
    const vv_slice key = change->to.id ? encode_link(&qualifier, change->to, 0)
                                       : encode_link(&qualifier, change->from, change->base + 1);
    return put(r, row_of(&row, ROW_PENDING, r->branch, r->last), key,
               encode_link(&value, change->from, change->base), err);
}

/* ---- Releasing ---- */

struct base {
    uint32_t branch;
    uint32_t number;
    int64_t time;
};

typedef VEC(struct base) base_list;

static int add_base(void *list, const char *name, int64_t time) {
    const size_t prefix_len = strlen(MERGE_SNAPSHOT_PREFIX);
    if (strncmp(name, MERGE_SNAPSHOT_PREFIX, prefix_len) != 0) return 0;
    char *rest = NULL;
    struct base base = {.branch = (uint32_t)strtoul(name + prefix_len, &rest, 10), .time = time};
    base.number = *rest ? (uint32_t)strtoul(rest + 1, NULL, 10) : 0;
    if (strcmp(name, snapshot_name(base.branch, base.number).text) != 0) return 0;
    return !VEC_PUSH((base_list *)list, base);
}

/* Those that have a snapshot. The caller frees the list. */
static int list_bases(struct varve *db, base_list *out, vv_error *err) {
    const int rc = varve_snapshot_list(db, add_base, out, err);
    return rc > 0 ? vv_fail_memory(err) : rc;
}

int merge_records_find_withdrawn(const struct merge_records *r, int64_t after, int64_t *out,
                                 vv_error *err) {
    base_list bases = {0};
    const int rc = r->last > 0 ? list_bases(r->rows->db, &bases, err) : 0;
    *out = VARVE_FOREVER;
    for (size_t i = 0; i < bases.len; i++)
        if (bases.at[i].branch == r->branch && bases.at[i].time > VV_MAX(after, r->base_time))
            *out = VV_MIN(*out, bases.at[i].time);
    VEC_FREE(&bases);
    return rc < 0 ? rc : *out != VARVE_FOREVER;
}

/* One that a history lock keeps goes at a later call. */
static int delete_snapshot(struct varve *db, struct base base, vv_error *err) {
    const int rc = varve_snapshot_delete(db, snapshot_name(base.branch, base.number).text, err);
    return rc == -EPERM || rc == -ENOENT ? 0 : rc;
}

static int note_needed(void *needed, const struct pending_change *change, vv_error *err) {
    return change->base ? id_map_set(needed, change->base, true, err) : 0;
}

/* A base stays for as long as the merge after it can surely be undone. */
static int give_up_old_bases(struct merge_records *r, struct id_map *needed, vv_error *err) {
    const int64_t aged = system_aged(r->rows->db, SNAPSHOTS_UNDO_LIFETIME_NS);
    merge_list merges = {0};
    int rc = load_merges(r->table, &r->branch, &merges, err);
    int64_t superseded = VARVE_FOREVER;
    for (size_t i = merges.len; rc == 0 && i-- > 0;) {
        const struct merge_row *const merge = &merges.at[i];
        if (!merge->end) continue;
        if (superseded < aged) {
            delete_base(r->batch, r->table, merge);
            continue;
        }
        rc = id_map_set(needed, merge->number, true, err);
        if (rc == 0) rc = list_pending_of(r, merge->number, note_needed, needed, err);
        superseded = merge->end;
    }
    VEC_FREE(&merges);
    return rc < 0 ? rc : commit(r, err);
}

/* The times after the newest base are those of withdrawn merges, which the next merge needs. */
static int release_old_bases(struct merge_records *r, int64_t newest, vv_error *err) {
    struct id_map needed = {0};
    base_list bases = {0};
    int rc = give_up_old_bases(r, &needed, err);
    if (rc == 0) rc = list_bases(r->rows->db, &bases, err);
    for (size_t i = 0; rc == 0 && i < bases.len; i++)
        if (bases.at[i].branch == r->branch && bases.at[i].time <= newest &&
            !id_map_get(&needed, bases.at[i].number))
            rc = delete_snapshot(r->rows->db, bases.at[i], err);
    VEC_FREE(&bases);
    id_map_free(&needed);
    return rc;
}

int merge_records_finish(struct merge_records *r, bool is_whole, vv_error *err) {
    struct row row;
    const struct varve_column end = end_column(&row, r->branch, r->last);
    if (is_whole)
        varve_put(r->batch, r->table, &end, VARVE_AUTO_VERSION, SLICE_EMPTY);
    else
        varve_delete_row(r->batch, r->table, row_of(&row, ROW_PENDING, r->branch, r->last));
    if (commit(r, err) < 0 || release_old_bases(r, is_whole ? r->read_time : r->base_time, err) < 0)
        return vv_error_code(err);
    return varve_sync(r->rows->db, err);
}

struct sweep {
    struct varve *db;
    struct varve_table *table;
    merge_list merges;
    base_list bases;
    struct id_map living; /* The branches' ids. */
};

static int note_living(void *context, const struct fs_branch_info *branch, vv_error *err) {
    struct sweep *const s = context;
    uint32_t id = 0;
    const int rc = system_table_id(s->db, branch->table, &id, err);
    if (rc < 0) return rc == -ENOENT ? 0 : rc;
    return id_map_set(&s->living, id, true, err);
}

static int delete_dead_rows(const struct sweep *s, vv_error *err) {
    struct varve_batch *batch = NULL;
    if (system_tables_batch_new(s->db, &batch, err) < 0) return vv_error_code(err);
    varve_batch_allow_reserve(batch); /* A full disk is a likely moment to delete a branch. */
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < s->merges.len; i++) {
        const struct merge_row *const merge = &s->merges.at[i];
        if (id_map_get(&s->living, merge->branch)) continue;
        struct row row;
        if (i == 0 || merge[-1].branch != merge->branch)
            varve_delete_row(batch, s->table, row_of(&row, ROW_COUNTERPARTS, merge->branch, 0));
        varve_delete_row(batch, s->table, row_of(&row, ROW_MERGE, merge->branch, merge->number));
        varve_delete_row(batch, s->table, row_of(&row, ROW_PENDING, merge->branch, merge->number));
        rc = varve_batch_commit(batch, NULL, err);
    }
    varve_batch_free(batch);
    return rc;
}

/* The branches are listed last, so that one which is made and merged meanwhile loses nothing. */
int merge_records_sweep(struct varve *db, vv_error *err) {
    struct varve_table *table = NULL;
    int rc = find_table(db, &table, err);
    if (rc < 0 || !table) return rc;
    struct sweep s = {.db = db, .table = table};
    rc = load_merges(s.table, NULL, &s.merges, err);
    if (rc == 0) rc = list_bases(db, &s.bases, err);
    if (rc == 0) rc = branch_rows_list(db, note_living, &s, err);
    for (size_t i = 0; rc == 0 && i < s.bases.len; i++)
        if (!id_map_get(&s.living, s.bases.at[i].branch))
            rc = delete_snapshot(db, s.bases.at[i], err);
    if (rc == 0) rc = delete_dead_rows(&s, err);
    VEC_FREE(&s.merges);
    VEC_FREE(&s.bases);
    id_map_free(&s.living);
    return rc;
}

/* ---- Reverting ---- */

struct reverting {
    struct fs *tree;
    struct who_matcher *matcher;
    struct varve_table *table;
    struct varve_batch *batch; /* NULL until a merge is chosen. */
};

static int is_chosen(const struct reverting *r, const struct merge_row *merge, vv_error *err) {
    int verdict = who_judge(r->matcher, merge->actor, merge->start, err);
    if (verdict == WHO_OTHER && merge->end)
        verdict = who_judge(r->matcher, merge->actor, merge->end, err);
    return verdict < 0 ? verdict : verdict != WHO_OTHER;
}

static int revert_branch(struct reverting *r, const struct merge_row *merges, size_t count,
                         vv_error *err) {
    size_t first = 0;
    int rc = 0;
    while (first < count && (rc = is_chosen(r, &merges[first], err)) == 0) first++;
    if (rc <= 0) return rc;
    if (!r->batch && system_tables_batch_new(fs_rows(r->tree)->db, &r->batch, err) < 0)
        return vv_error_code(err);
    varve_batch_allow_reserve(r->batch); /* An undo that only deletes works on a full disk. */
    for (size_t i = first; i < count; i++)
        if (merges[i].end) delete_base(r->batch, r->table, &merges[i]);
    struct merge_row undo = merges[count - 1];
    undo.number++;
    undo.actor = actors_record(r->tree, FS_ROOT_ID);
    put_start(r->batch, r->table, &undo);
    return 0;
}

int merge_records_revert(struct fs *tree, struct who_matcher *matcher, vv_error *err) {
    const struct rows *const rows = fs_rows(tree);
    struct reverting r = {.tree = tree, .matcher = matcher};
    merge_list merges = {0};
    uint32_t id = 0;
    int rc = find_table(rows->db, &r.table, err);
    if (rc == 0) rc = load_merges(r.table, NULL, &merges, err);
    if (rc == 0 && merges.len > 0) rc = system_table_id(rows->db, rows->table, &id, err);
    for (size_t first = 0, end = 0; rc == 0 && first < merges.len; first = end) {
        while (end < merges.len && merges.at[end].branch == merges.at[first].branch) end++;
        if (merges.at[first].parent == id)
            rc = revert_branch(&r, &merges.at[first], end - first, err);
    }
    if (rc == 0 && r.batch) rc = varve_batch_commit(r.batch, NULL, err);
    varve_batch_free(r.batch);
    VEC_FREE(&merges);
    return rc;
}
