#include "fs/core/actor_rows.h"

#include <limits.h>

#include "fs/core/rows_codec.h"
#include "table/system_tables.h"

static const struct varve_family family = {.name = "cell", .version_unit = VARVE_UNIT_NS};
static const struct varve_schema schema = {
    .name = "varve.actors", .families = &family, .family_count = 1, .no_history = true};

enum row_kind { /* Stored, as a row's first byte. A number follows it. */
    ROW_ACTOR = 'a',
    ROW_COUNTERS = 'c',
    ROW_INDEX = 'i',
    ROW_RUN = 'r',
    ROW_TAG = 't',
};

#define RUN_START "start" /* Qualifiers of a run's row. */
#define RUN_END "end"
#define RUN_NAME "name"
#define RUN_PROGRAM "program"
#define RUN_BRANCH "branch"

int actor_rows_find(struct varve *db, struct actor_rows *out, vv_error *err) {
    *out = (struct actor_rows){.db = db};
    const int rc = varve_table_find(db, schema.name, &out->table, err);
    if (rc < 0 || system_tables_are_remote(db)) return rc == -ENOENT ? 0 : rc;
    /* In a cluster this gives the mount's own handle, which takes writes and needs no network. */
    return system_tables_ensure(db, &schema, &out->table, err);
}

int actor_rows_make(struct varve *db, struct actor_rows *out, vv_error *err) {
    out->db = db;
    if (system_add_feature(db, FEATURE_ACTORS, err) < 0) return vv_error_code(err);
    return system_tables_ensure(db, &schema, &out->table, err);
}

/* ---- Keys and values ---- */

static vv_slice row_of(struct rows_key *key, enum row_kind kind, uint64_t number) {
    key->len = 0;
    *extend(key, 1) = (uint8_t)kind;
    add_u64(key, number);
    return bytes_of(key);
}

static struct varve_column column_of(struct rows_key *key, enum row_kind kind, uint64_t number,
                                     const char *qualifier) {
    return (struct varve_column){row_of(key, kind, number), 0, slice_of_string(qualifier)};
}

static struct varve_column index_column(struct rows_key keys[static 2], uint32_t run, uint64_t id) {
    return (struct varve_column){row_of(&keys[0], ROW_INDEX, run), 0,
                                 rows_id_key(&keys[1], id - id % RUN_INDEX_GROUP)};
}

static uint64_t number_of(const struct varve_cell *cell) {
    struct cursor c = cursor_over(slice_from(cell->column.row, 1));
    return cursor_u64(&c);
}

static void decode_actor(struct cursor *c, void *out) {
    struct actor *const actor = out;
    *actor = (struct actor){.uid = cursor_bounded(c, UINT32_MAX)};
    actor->run = cursor_bounded(c, UINT32_MAX);
    actor->exited = cursor_bounded(c, UINT32_MAX);
    if (c->rest.len > 0 && c->rest.ptr[c->rest.len - 1] != '\0') c->bad = true;
    while (cursor_more(c)) {
        const char *const name = (const char *)c->rest.ptr;
        actor_add_program(actor, name);
        cursor_take(c, strlen(name) + 1);
    }
}

static void decode_counters(struct cursor *c, void *out) {
    struct actor_counters *const counters = out;
    counters->actors = cursor_bounded(c, UINT32_MAX);
    counters->runs = cursor_bounded(c, UINT32_MAX);
}

static void decode_number(struct cursor *c, void *out) {
    *(uint32_t *)out = cursor_bounded(c, UINT32_MAX);
}

static void decode_start(struct cursor *c, struct run *run) {
    run->uid = cursor_bounded(c, UINT32_MAX);
    run->parent = cursor_bounded(c, UINT32_MAX);
    run->is_undo = cursor_bounded(c, 1);
    run->supervisor.tag = cursor_varint(c);
    run->supervisor.pid = (pid_t)cursor_bounded(c, INT_MAX);
    run->supervisor.parent_pid = (pid_t)cursor_bounded(c, INT_MAX);
    if (run->parent >= run->number) c->bad = true;
}

/* Adds one cell of its row to the run. */
static int decode_run_cell(const struct varve_cell *cell, struct run *run, vv_error *err) {
    const vv_slice qualifier = cell->column.qualifier;
    struct cursor c = cursor_over(cell->value);
    run->number = (uint32_t)number_of(cell);
    if (slice_equal(qualifier, slice_of_string(RUN_START))) {
        run->start = cell->committed;
        decode_start(&c, run);
    } else if (slice_equal(qualifier, slice_of_string(RUN_END))) {
        run->end = cell->committed;
        run->status = (int)cursor_signed(&c);
    } else if (slice_equal(qualifier, slice_of_string(RUN_NAME))) {
        take_string(&c, RUN_MAX_NAME, run->name);
    } else if (slice_equal(qualifier, slice_of_string(RUN_PROGRAM))) {
        take_string(&c, RUN_MAX_NAME, run->program);
    } else if (slice_equal(qualifier, slice_of_string(RUN_BRANCH))) {
        take_string(&c, FS_MAX_BRANCH_NAME, run->branch);
    } else {
        c.bad = true;
    }
    return finish(&c, "run", err);
}

static int decode_index(const struct varve_cell *cell, uint64_t *first_id, vv_error *err) {
    struct cursor c = cursor_over(cell->column.qualifier);
    *first_id = cursor_u64(&c);
    if (*first_id >= ROWS_ID_END || *first_id % RUN_INDEX_GROUP || cell->value.len) c.bad = true;
    return finish(&c, "index of a run", err);
}

static int decode_value(const struct varve_cell *cell, value_decoder *decode, void *out,
                        const char *what, vv_error *err) {
    struct cursor c = cursor_over(cell->value);
    decode(&c, out);
    if (cell->column.qualifier.len > 0) c.bad = true;
    return finish(&c, what, err);
}

/* ---- Reading ---- */

static int get(const struct actor_rows *rows, enum row_kind kind, uint64_t number,
               value_decoder *decode, void *out, vv_error *err) {
    struct rows_key key;
    const struct varve_column column = column_of(&key, kind, number, "");
    struct varve_cell *cell = NULL;
    int rc = rows->table ? varve_get(rows->table, &column, VARVE_PRESENT, &cell, err) : 0;
    if (rc > 0) rc = decode_value(cell, decode, out, "cell among the actors", err);
    varve_cell_free(cell);
    return rc;
}

/* Opens a scan of one row or, with the number 0, of all rows of the kind. */
static int open_scan(const struct actor_rows *rows, enum row_kind kind, uint32_t number,
                     struct varve_scan **out, vv_error *err) {
    struct rows_key key;
    const vv_slice row = row_of(&key, kind, number);
    const struct varve_query query = number ? (struct varve_query){.from_row = row, .one_row = true}
                                            : (struct varve_query){.prefix = slice_of(row.ptr, 1)};
    return varve_scan_open(rows->table, &query, out, err);
}

int actor_rows_get_actor(const struct actor_rows *rows, uint32_t number, struct actor *out,
                         vv_error *err) {
    return get(rows, ROW_ACTOR, number, decode_actor, out, err);
}

int actor_rows_get_counters(const struct actor_rows *rows, struct actor_counters *out,
                            vv_error *err) {
    *out = (struct actor_counters){0};
    return get(rows, ROW_COUNTERS, 0, decode_counters, out, err);
}

/* A row without a start is what a repair has left of a run, and is passed over. */
static int scan_runs(const struct actor_rows *rows, uint32_t number, run_visitor *visit,
                     void *context, vv_error *err) {
    if (!rows->table) return 0;
    struct varve_scan *scan = NULL;
    struct run run = {0};
    int rc = open_scan(rows, ROW_RUN, number, &scan, err);
    for (int has_cell = 1; rc == 0 && has_cell;) {
        struct varve_cell cell;
        has_cell = varve_scan_next(scan, &cell, err);
        rc = VV_MIN(has_cell, 0);
        if (rc == 0 && (!has_cell || number_of(&cell) != run.number)) {
            if (run.start) rc = visit(context, &run, err);
            run = (struct run){0};
        }
        if (rc == 0 && has_cell && decode_run_cell(&cell, &run, err) < 0) rc = vv_error_code(err);
    }
    varve_scan_close(scan);
    return rc;
}

int actor_rows_list_runs(const struct actor_rows *rows, run_visitor *visit, void *context,
                         vv_error *err) {
    return scan_runs(rows, 0, visit, context, err);
}

static int copy_run(void *out, const struct run *run, vv_error *err) {
    (void)err;
    *(struct run *)out = *run;
    return 1;
}

int actor_rows_get_run(const struct actor_rows *rows, uint32_t number, struct run *out,
                       vv_error *err) {
    return number ? scan_runs(rows, number, copy_run, out, err) : 0;
}

int actor_rows_get_tagged_run(const struct actor_rows *rows, uint64_t tag, struct run *out,
                              vv_error *err) {
    uint32_t number = 0;
    const int found = get(rows, ROW_TAG, tag, decode_number, &number, err);
    return found <= 0 ? found : actor_rows_get_run(rows, number, out, err);
}

int actor_rows_get_index(const struct actor_rows *rows, uint32_t run, uint64_t id, vv_error *err) {
    struct rows_key keys[2];
    const struct varve_column column = index_column(keys, run, id);
    struct varve_cell *cell = NULL;
    const int found = rows->table ? varve_get(rows->table, &column, VARVE_PRESENT, &cell, err) : 0;
    varve_cell_free(cell);
    return found;
}

int actor_rows_depth_in(const struct actor_rows *rows, uint32_t inner, uint32_t outer,
                        vv_error *err) {
    int depth = 1;
    for (; inner > outer && depth < RUN_MAX_DEPTH; depth++) {
        struct run run = {0};
        const int found = actor_rows_get_run(rows, inner, &run, err);
        if (found <= 0) return found;
        inner = run.parent;
    }
    return inner == outer ? depth : 0;
}

int actor_rows_list_actors(const struct actor_rows *rows, actor_visitor *visit, void *context,
                           vv_error *err) {
    if (!rows->table) return 0;
    struct varve_scan *scan = NULL;
    int rc = open_scan(rows, ROW_ACTOR, 0, &scan, err);
    for (struct varve_cell cell; rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0;) {
        struct actor actor;
        rc = decode_value(&cell, decode_actor, &actor, "actor", err);
        if (rc > 0) rc = visit(context, (uint32_t)number_of(&cell), &actor, cell.committed, err);
    }
    varve_scan_close(scan);
    return rc;
}

int actor_rows_list_index(const struct actor_rows *rows, uint32_t run, run_index_visitor *visit,
                          void *context, vv_error *err) {
    if (!rows->table || !run) return 0;
    struct varve_scan *scan = NULL;
    int rc = open_scan(rows, ROW_INDEX, run, &scan, err);
    for (struct varve_cell cell; rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0;) {
        uint64_t first_id;
        rc = decode_index(&cell, &first_id, err);
        if (rc > 0) rc = visit(context, first_id, err);
    }
    varve_scan_close(scan);
    return rc;
}

/* ---- Writing ---- */

static void put(const struct actor_rows *rows, struct varve_batch *batch,
                struct varve_column column, vv_slice value) {
    varve_put(batch, rows->table, &column, VARVE_AUTO_VERSION, value);
}

static void delete_row(const struct actor_rows *rows, struct varve_batch *batch, enum row_kind kind,
                       uint64_t number) {
    struct rows_key key;
    varve_delete_row(batch, rows->table, row_of(&key, kind, number));
}

void actor_rows_put_counters(const struct actor_rows *rows, struct varve_batch *batch,
                             struct actor_counters counters) {
    struct rows_key key;
    struct rows_key value = {0};
    add_varint(&value, counters.actors);
    add_varint(&value, counters.runs);
    put(rows, batch, column_of(&key, ROW_COUNTERS, 0, ""), bytes_of(&value));
}

void actor_rows_put_actor(const struct actor_rows *rows, struct varve_batch *batch, uint32_t number,
                          const struct actor *actor) {
    struct rows_key key;
    struct rows_key head = {0};
    add_varint(&head, actor->uid);
    add_varint(&head, actor->run);
    add_varint(&head, actor->exited);
    uint8_t value[sizeof head.bytes + sizeof actor->programs];
    memcpy(mempcpy(value, head.bytes, head.len), actor->programs, actor->programs_len);
    put(rows, batch, column_of(&key, ROW_ACTOR, number, ""),
        slice_of(value, head.len + actor->programs_len));
}

void actor_rows_delete_actor(const struct actor_rows *rows, struct varve_batch *batch,
                             uint32_t number, int64_t committed) {
    struct rows_key key;
    const struct varve_column column = column_of(&key, ROW_ACTOR, number, "");
    varve_require_commit(batch, rows->table, &column, committed);
    varve_delete_column(batch, rows->table, &column);
}

void actor_rows_put_index(const struct actor_rows *rows, struct varve_batch *batch, uint32_t run,
                          uint64_t id) {
    struct rows_key keys[2];
    put(rows, batch, index_column(keys, run, id), SLICE_EMPTY);
}

static void put_text(const struct actor_rows *rows, struct varve_batch *batch, uint32_t run,
                     const char *qualifier, const char *text) {
    struct rows_key key;
    const struct varve_column column = column_of(&key, ROW_RUN, run, qualifier);
    if (*text)
        put(rows, batch, column, slice_of_string(text));
    else
        varve_delete_column(batch, rows->table, &column);
}

void actor_rows_put_names(const struct actor_rows *rows, struct varve_batch *batch,
                          const struct run *run) {
    put_text(rows, batch, run->number, RUN_NAME, run->name);
    put_text(rows, batch, run->number, RUN_PROGRAM, run->program);
}

void actor_rows_put_start(const struct actor_rows *rows, struct varve_batch *batch,
                          const struct run *run) {
    struct rows_key key;
    struct rows_key value = {0};
    add_varint(&value, run->uid);
    add_varint(&value, run->parent);
    add_varint(&value, run->is_undo);
    add_varint(&value, run->supervisor.tag);
    add_varint(&value, (uint64_t)run->supervisor.pid);
    add_varint(&value, (uint64_t)run->supervisor.parent_pid);
    put(rows, batch, column_of(&key, ROW_RUN, run->number, RUN_START), bytes_of(&value));
    actor_rows_put_names(rows, batch, run);
    if (*run->branch) put_text(rows, batch, run->number, RUN_BRANCH, run->branch);
    if (!run->supervisor.tag) return;
    value.len = 0;
    add_varint(&value, run->number);
    put(rows, batch, column_of(&key, ROW_TAG, run->supervisor.tag, ""), bytes_of(&value));
}

void actor_rows_put_end(const struct actor_rows *rows, struct varve_batch *batch, uint32_t run,
                        int status) {
    struct rows_key key;
    struct rows_key value = {0};
    add_varint(&value, status < 0 ? 2 * (uint64_t)(-(int64_t)status) - 1 : 2 * (uint64_t)status);
    put(rows, batch, column_of(&key, ROW_RUN, run, RUN_END), bytes_of(&value));
}

void actor_rows_delete_run(const struct actor_rows *rows, struct varve_batch *batch,
                           const struct run *run) {
    delete_row(rows, batch, ROW_RUN, run->number);
    delete_row(rows, batch, ROW_INDEX, run->number);
    if (run->supervisor.tag) delete_row(rows, batch, ROW_TAG, run->supervisor.tag);
}

/* ---- For fsck ---- */

static int check_value(const struct varve_cell *cell, struct actor_counters *has, vv_error *err) {
    struct actor actor = {0};
    uint64_t first_id;
    int rc;
    switch (cell->column.row.ptr[0]) {
    case ROW_ACTOR:
        rc = decode_value(cell, decode_actor, &actor, "actor", err);
        *has = (struct actor_counters){(uint32_t)number_of(cell), actor.run};
        return rc;
    case ROW_COUNTERS:
        return decode_value(cell, decode_counters, has, "count of actors", err);
    case ROW_INDEX:
        has->runs = (uint32_t)number_of(cell);
        return decode_index(cell, &first_id, err);
    case ROW_RUN:
        has->runs = (uint32_t)number_of(cell);
        return decode_run_cell(cell, &(struct run){0}, err);
    case ROW_TAG:
        return decode_value(cell, decode_number, &has->runs, "tag of a run", err);
    default:
        return vv_fail(err, -EBADMSG, "a row of an unknown kind among the actors");
    }
}

int actor_rows_check_cell(const struct varve_cell *cell, struct actor_counters *seen,
                          vv_error *err) {
    const vv_slice row = cell->column.row;
    if (row.len != 1 + sizeof(uint64_t) || cell->is_blob ||
        (row.ptr[0] != ROW_TAG && number_of(cell) > UINT32_MAX))
        return vv_fail(err, -EBADMSG, "a malformed row among the actors");
    struct actor_counters has = {0};
    if (check_value(cell, &has, err) < 0) return vv_error_code(err);
    seen->actors = VV_MAX(seen->actors, has.actors);
    seen->runs = VV_MAX(seen->runs, has.runs);
    return 0;
}
