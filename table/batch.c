/* Builds batches, and checks them against the limits. */
#include "table/batch.h"

#include <search.h>
#include <stdlib.h>

#include "region/catalog/schema.h"
#include "region/catalog/table_handle.h"
#include "region/cell/discards.h"
#include "region/cell/mutation.h"
#include "table/conditions.h"
#include "table/db.h"
#include "table/fsck.h"
#include "table/system_tables.h"

enum {
    MAX_KEPT_BYTES = 1 << 20,
};

struct varve_batch {
    const struct backend *backend;
    struct varve *db;
    enum batch_reach reach;
    uint32_t next_condition; /* The number that messages give it. */
    struct buf mutations;
    /* For each deleted row, a delete in the first family that the table did not yet have. */
    struct buf row_deletes;
    condition_list conditions;
    uint64_t counted_bytes;
    bool has_puts;
    bool may_use_reserve;
    struct blob_pin pin;
    struct buf blob_name;
    void *new_blobs;  /* A tsearch tree: the index will not have them until the commit. */
    vv_error failure; /* Its code is 0 until there is one. */
};

struct new_blob {
    struct blob_hash hash;
    struct varve_blob blob;
};

int embedded_batch_new(struct varve *db, struct varve_batch **out, vv_error *err) {
    struct varve_batch *batch = calloc(1, sizeof *batch);
    if (!batch) return vv_fail_memory(err);
    batch->backend = db->backend;
    batch->db = db;
    blob_pin_init(&batch->pin, &db->blob_pins);
    *out = batch;
    return 0;
}

int batch_new_reaching(struct varve *db, enum batch_reach reach, struct varve_batch **out,
                       vv_error *err) {
    if (embedded_batch_new(db, out, err) < 0) return vv_error_code(err);
    (*out)->reach = reach;
    return 0;
}

void batch_number_next_condition(struct varve_batch *batch, uint32_t number) {
    batch->next_condition = number;
}

static void empty(struct varve_batch *batch) {
    if (batch->mutations.capacity > MAX_KEPT_BYTES) buf_free(&batch->mutations);
    buf_clear(&batch->mutations);
    buf_free(&batch->row_deletes);
    conditions_free(&batch->conditions);
    blob_pin_drop(&batch->pin);
    tdestroy(batch->new_blobs, free);
    batch->new_blobs = NULL;
    batch->counted_bytes = batch->next_condition = 0;
    batch->has_puts = batch->may_use_reserve = false;
    batch->failure.code = 0;
}

void embedded_batch_free(struct varve_batch *batch) {
    empty(batch);
    buf_free(&batch->mutations);
    buf_free(&batch->blob_name);
    free(batch);
}

static int check_room(const struct varve_batch *batch, enum env_room in_reserve, vv_error *err) {
    const bool grows = batch->has_puts && !batch->may_use_reserve;
    return db_check_room(batch->db, grows ? ROOM_TO_GROW : in_reserve, err);
}

/* Checks an operation on this column and value. Returns false if it or an earlier one has
 * failed. */
static bool admits(struct varve_batch *batch, const struct varve_table *table,
                   const struct varve_column *column, size_t value_len) {
    vv_error *const err = &batch->failure;
    if (err->code || db_check_table(batch->db, table, err) < 0) return false;
    const enum batch_reach needed = table->is_reserved ? BATCH_ANY_TABLE : BATCH_SYSTEM_TABLES;
    if (batch->reach < needed && db_refuse_system(table->schema, err) < 0) return false;
    if (column->row.len == 0) vv_error_set(err, -EINVAL, "a row key cannot be empty");
    return !err->code && batch_check_value(value_len, err) == 0 &&
           table_check_exists(table, err) == 0 &&
           schema_check_writable(table->schema, column->family, err) == 0 &&
           schema_check_key(column->row, "row key", err) == 0 &&
           schema_check_key(column->qualifier, "qualifier", err) == 0;
}

static bool has_space_for(struct varve_batch *batch, const struct varve_column *column,
                          vv_slice value) {
    return batch_count(&batch->counted_bytes, column, value.len, &batch->failure) == 0;
}

static void add(struct varve_batch *batch, const struct varve_table *table, enum cell_kind kind,
                const struct varve_column *column, int64_t version, vv_slice value) {
    if (!admits(batch, table, column, value.len) || !has_space_for(batch, column, value)) return;
    batch->has_puts |= kind >= CELL_VALUE;
    mutation_put(&batch->mutations, &(struct mutation){kind, table->id, *column, version, value});
}

static vv_slice name_of(struct varve_batch *batch, const struct varve_blob *blob) {
    buf_clear(&batch->blob_name);
    blob_name_put(&batch->blob_name, blob);
    if (!batch->failure.code) (void)buf_check(&batch->blob_name, &batch->failure);
    return buf_slice(&batch->blob_name);
}

static void put_reference(struct varve_batch *batch, struct varve_table *table,
                          const struct varve_column *column, int64_t version,
                          const struct varve_blob *blob) {
    if (!admits(batch, table, column, blob->size)) return;
    if (blob_is_discarded(blob)) {
        vv_error_set(&batch->failure, -ENODATA, "that value has been discarded");
        return;
    }
    vv_error err;
    int exists = blobs_pin(&batch->db->blobs, &batch->pin, blob, &err);
    /* One lost chunk must not keep a file or a tree from being copied. It fails in the copy too. */
    if (exists == 0) exists = loss_records_have_blob(fsck_known_losses(batch->db), blob);
    if (exists == 0) vv_error_set(&err, -ESTALE, "the blob has been collected, or is damaged");
    if (exists <= 0)
        batch->failure = err;
    else
        add(batch, table, CELL_BLOB, column, version, name_of(batch, blob));
}

static int compare_new_blobs(const void *left, const void *right) {
    return memcmp(left, right, sizeof(struct blob_hash));
}

/* The row goes in the same batch as the reference, so the index never names a blob that is lost. */
static int index_blob(struct varve_batch *batch, const struct new_blob *entry, vv_error *err) {
    const struct mutation put = {
        .kind = CELL_VALUE,
        .table = batch->db->blobs.index->id,
        .column.row = slice_of(entry->hash.bytes, sizeof entry->hash.bytes),
        .version = VARVE_AUTO_VERSION,
        .value = name_of(batch, &entry->blob),
    };
    if (batch->db->blobs.deduplicates) mutation_put(&batch->mutations, &put);
    struct new_blob *const kept = malloc(sizeof *kept);
    if (kept) *kept = *entry;
    if (kept && tsearch(kept, &batch->new_blobs, compare_new_blobs)) return 0;
    free(kept);
    return vv_fail_memory(err);
}

static int store_blob(struct varve_batch *batch, struct prepared_blob *prepared,
                      struct varve_blob *out, vv_error *err) {
    struct new_blob entry = {.hash = prepared->hash};
    struct new_blob *const *const duplicate = tfind(&entry, &batch->new_blobs, compare_new_blobs);
    if (duplicate && prepared->is_indexed >= 0) {
        *out = (*duplicate)->blob;
        const int is_same = blobs_holds(&batch->db->blobs, out, prepared->bytes, err);
        if (is_same != 0) return VV_MIN(is_same, 0);
    }
    const int is_new = blobs_ensure(&batch->db->blobs, &batch->pin, prepared, &entry.blob, err);
    if (is_new < 0) return is_new;
    *out = entry.blob;
    return is_new && !duplicate ? index_blob(batch, &entry, err) : 0;
}

struct blob_putting {
    struct varve_batch *batch;
    struct varve_table *table;
    int64_t version;
    const struct blob_put *puts;
    struct prepared_blob *prepared;
};

static void prepare_blob(void *context, size_t i) {
    const struct blob_putting *const p = context;
    p->prepared[i].bytes = p->puts[i].bytes;
    blobs_prepare(&p->batch->db->blobs, &p->prepared[i]);
}

static int finish_blob(void *context, size_t i, vv_error *err) {
    const struct blob_putting *const p = context;
    struct varve_blob blob;
    /* On a full disk, blobs are refused sooner than deletes. Otherwise they could use up the room
     * that freeing space needs. */
    if (check_room(p->batch, ROOM_TO_FINISH, err) < 0 ||
        store_blob(p->batch, &p->prepared[i], &blob, err) < 0)
        return vv_error_code(err);
    buf_free(&p->prepared[i].scratch);
    add(p->batch, p->table, CELL_BLOB, &p->puts[i].column, p->version, name_of(p->batch, &blob));
    return p->batch->failure.code ? vv_fail_as(err, &p->batch->failure) : 0;
}

static void put_blobs(struct blob_putting p, size_t count) {
    struct varve_batch *const batch = p.batch;
    for (size_t i = 0; i < count; i++)
        if (!admits(batch, p.table, &p.puts[i].column, p.puts[i].bytes.len)) return;
    batch->has_puts = true;
    vv_error err;
    p.prepared = calloc(count, sizeof *p.prepared);
    const struct thread_pool_job job = {&p, count, prepare_blob, finish_blob};
    if ((p.prepared ? thread_pool_run(batch->db->blobs.workers, &job, &err)
                    : vv_fail_memory(&err)) < 0)
        batch->failure = err;
    for (size_t i = 0; p.prepared && i < count; i++) buf_free(&p.prepared[i].scratch);
    free(p.prepared);
}

void system_tables_put_blobs(struct varve_batch *batch, struct varve_table *table,
                             const struct blob_put *puts, size_t count) {
    for (size_t done = 0; done < count; done += THREAD_POOL_MAX_ITEMS)
        put_blobs((struct blob_putting){batch, table, VARVE_AUTO_VERSION, puts + done, NULL},
                  VV_MIN(count - done, THREAD_POOL_MAX_ITEMS));
}

static void delete_columns(struct varve_batch *batch, struct varve_table *table,
                           const struct varve_column *first, vv_slice end) {
    if (admits(batch, table, first, 0) &&
        schema_check_key(end, "qualifier", &batch->failure) == 0 &&
        slice_before_end(first->qualifier, end))
        add(batch, table, CELL_DELETE_RANGE, first, 0, end);
}

static void delete_row(struct varve_batch *batch, struct varve_table *table, vv_slice row) {
    const struct varve_schema *const schema = varve_table_schema(table);
    for (uint32_t family = 0; family < schema->family_count; family++)
        if (!schema->families[family].is_dropped)
            delete_columns(batch, table, &(struct varve_column){.row = row, .family = family},
                           SLICE_EMPTY);
    if (batch->failure.code || schema_is_system(schema)) return;
    /* A dropped family may be added again before the commit. Its delete goes here, so that it comes
     * after the batch's earlier puts. */
    struct mutation m = {CELL_DELETE_RANGE, table->id, {.row = row}, 0, SLICE_EMPTY};
    for (; m.column.family < schema->family_count; m.column.family++)
        if (schema->families[m.column.family].is_dropped) mutation_put(&batch->mutations, &m);
    if (m.column.family < VARVE_MAX_FAMILIES) mutation_put(&batch->row_deletes, &m);
    (void)buf_check(&batch->row_deletes, &batch->failure);
}

/* At the commit, deletes those rows from the families that have been added since, too. The deletes
 * can go first, as only later operations of the batch can name such a family. */
static void widen_row_deletes(struct varve_batch *batch) {
    struct buf widened = {0};
    for (struct cursor c = cursor_over(buf_slice(&batch->row_deletes)); cursor_more(&c);) {
        struct mutation m = mutation_get(&c);
        const struct varve_schema *const schema =
            region_set_table(batch->db->regions, m.table)->schema;
        for (; m.column.family < schema->family_count; m.column.family++)
            mutation_put(&widened, &m);
    }
    if (widened.len == 0 && !widened.failed) return;
    buf_put(&widened, buf_slice(&batch->mutations));
    buf_free(&batch->mutations);
    batch->mutations = widened;
}

static void require(struct varve_batch *batch, struct condition *c) {
    c->number = batch->next_condition ? batch->next_condition : (uint32_t)batch->conditions.len + 1;
    if (admits(batch, c->table, &c->column, 0) && filter_check(&c->filter, &batch->failure) == 0 &&
        has_space_for(batch, &c->column, c->filter.operand))
        (void)conditions_add(&batch->conditions, c, &batch->failure);
}

void embedded_batch_add(struct varve_batch *batch, struct varve_table *table,
                        const struct operation *op) {
    const struct varve_column *const column = &op->column;
    switch (op->kind) {
    case OP_PUT:
        add(batch, table, CELL_VALUE, column, op->version, op->value);
        break;
    case OP_PUT_BLOB:
        put_blobs((struct blob_putting){batch, table, op->version,
                                        &(struct blob_put){*column, op->value}, NULL},
                  1);
        break;
    case OP_PUT_REFERENCE:
        put_reference(batch, table, column, op->version, &op->blob);
        break;
    case OP_DELETE_VERSION:
        add(batch, table, CELL_DELETE_VERSION, column, op->version, SLICE_EMPTY);
        break;
    case OP_DELETE_COLUMN:
        add(batch, table, CELL_DELETE_COLUMN, column, 0, SLICE_EMPTY);
        break;
    case OP_DELETE_COLUMNS:
    case OP_DELETE_FAMILY: /* Its first and last qualifiers are empty, so the range is open. */
        delete_columns(batch, table, column, op->value);
        break;
    case OP_DELETE_ROW:
        delete_row(batch, table, column->row);
        break;
    case OP_REQUIRE_VALUE:
        require(batch, &(struct condition){table, *column, .is_on_value = true,
                                           .filter = {(enum varve_test)op->test, op->value}});
        break;
    case OP_REQUIRE_COMMIT:
        require(batch, &(struct condition){table, *column, .committed = op->committed});
        break;
    case OP_ALLOW_RESERVE:
        batch->may_use_reserve = true;
        break;
    }
}

static int check_built(const struct varve_batch *batch, vv_error *err) {
    return batch->failure.code ? vv_fail_as(err, &batch->failure)
                               : buf_check(&batch->mutations, err);
}

struct committing {
    struct varve_batch *batch;
    batch_completer *complete; /* May be NULL. */
    void *context;
    struct commit_hook *hook; /* May be NULL. */
};

static int check_and_complete(void *context, vv_error *err) {
    const struct committing *const c = context;
    if (conditions_check(&c->batch->conditions, err) < 0 ||
        (c->complete && c->complete(c->context, c->batch, err) < 0))
        return vv_error_code(err);
    widen_row_deletes(c->batch);
    return check_built(c->batch, err);
}

static int commit(struct committing *c, int64_t *time, vv_error *err) {
    struct varve_batch *const batch = c->batch;
    struct region_set *const regions = batch->db->regions;
    const bool writes = batch->mutations.len > 0 || c->complete;
    const bool is_guarded =
        batch->conditions.len > 0 || batch->row_deletes.len > 0 || c->complete || c->hook;
    const struct commit_guard guard = {check_and_complete, c, c->hook};
    int64_t committed = region_set_last_commit(regions);
    int status = check_built(batch, err);
    /* Checking once before the commit lock fills the cache, so that other commits do not wait for
     * the disk. */
    if (status == 0) status = conditions_check(&batch->conditions, err);
    if (status == 0 && writes) status = check_room(batch, ROOM_TO_DELETE, err);
    if (status == 0 && (writes || is_guarded))
        status = region_set_commit(regions, &batch->mutations, is_guarded ? &guard : NULL,
                                   &committed, err);
    if (status == 0 && time) *time = committed;
    empty(batch);
    return status;
}

int embedded_batch_commit(struct varve_batch *batch, int64_t *time, vv_error *err) {
    return commit(&(struct committing){.batch = batch}, time, err);
}

int batch_commit_with_hook(struct varve_batch *batch, struct commit_hook *hook, vv_error *err) {
    return commit(&(struct committing){.batch = batch, .hook = hook}, NULL, err);
}

int batch_complete_and_commit(struct varve_batch *batch, batch_completer *complete, void *context,
                              struct commit_hook *hook, vv_error *err) {
    batch->has_puts = true;
    return commit(&(struct committing){batch, complete, context, hook}, NULL, err);
}
