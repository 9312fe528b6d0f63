/* Answers the calls that find, make and change tables. */
#include "rpc/server/answer.h"

static int give_table(void *answer, struct varve_table *table) {
    struct answer *const a = answer;
    struct caller *const caller = a->caller;
    size_t index = 0;
    while (index < caller->tables.len && caller->tables.at[index] != table) index++;
    if (index == caller->tables.len && !VEC_PUSH(&caller->tables, table))
        return vv_fail_memory(a->err);
    struct buf schema = {0};
    put_schema(&schema, varve_table_schema(table));
    code_number(&a->given, (int64_t)index + 1);
    buf_put_sized(a->given.out, buf_slice(&schema));
    const int status = buf_check(&schema, a->err);
    buf_free(&schema);
    return status;
}

static int give_schema_at(struct answer *a) {
    const struct varve_schema *const schema = varve_table_schema_at(a->table, a->call.time);
    if (schema) put_schema(a->given.out, schema);
    return schema != NULL;
}

static int create(struct answer *a) {
    const uint64_t count = (uint64_t)a->call.number;
    vv_slice *const rows = answer_new_list(a, count, sizeof *rows);
    if (!rows) return vv_error_code(a->err);
    struct flat_schema flat = {0};
    code_schema(&a->added, &flat);
    for (size_t i = 0; i < count; i++) code_slice(&a->added, &rows[i]);
    int status = answer_check(a);
    if (status == 0)
        status = varve_table_create_split(a->db, &flat.schema, rows, count, &a->table, a->err);
    free(rows);
    return status;
}

static int alter(struct answer *a) {
    struct flat_schema flat = {0};
    code_schema(&a->added, &flat);
    if (answer_check(a) < 0) return vv_error_code(a->err);
    return varve_table_alter(a->table, flat.families, flat.schema.family_count, a->err);
}

static int then_give_table(struct answer *a, int status) {
    return status < 0 ? status : give_table(a, a->table);
}

int answer_tables(struct answer *a) {
    const struct call *const call = &a->call;
    switch (call->method) {
    case CALL_TABLE_CREATE:
        return then_give_table(a, create(a));
    case CALL_TABLE_FIND:
        return then_give_table(
            a, varve_table_find_at(a->db, call->name, call->time, &a->table, a->err));
    case CALL_TABLE_LIST:
        return varve_table_list(a->db, call->time, give_table, a, a->err);
    case CALL_TABLE_SCHEMA_AT:
        return give_schema_at(a);
    case CALL_TABLE_ALTER:
        return then_give_table(a, alter(a));
    case CALL_TABLE_TRUNCATE:
        return then_give_table(a, varve_table_truncate(a->table, a->err));
    case CALL_TABLE_DROP:
        return then_give_table(a, varve_table_drop(a->table, a->err));
    case CALL_COMPACT:
        return varve_compact(a->table, a->err);
    case CALL_SPLIT:
        return varve_split(a->table, call->column.row, a->err);
    default:
        VV_ASSERT(call->method == CALL_MERGE);
        return varve_merge(a->table, call->column.row, a->err);
    }
}
