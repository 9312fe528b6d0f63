/* Set, increment, append and compare-and-set: each reads a column and writes it with no commit
 * between. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "region/cell/cell.h"
#include "table/batch.h"
#include "table/db.h"
#include "table/get_and_scan.h"

struct replacement {
    struct varve_table *table;
    const struct varve_column *column;
    bool wants_value;
    /* Returns 1 with the value to put, or 0 to leave the column alone. NULL puts `value`. */
    int (*derive)(struct replacement *r, vv_error *err);
    vv_slice value;
    struct latest old;
    int outcome;

    struct commit_hook *hook;
    const vv_slice *expected;
    int64_t number; /* The delta, and then the sum. */
    char digits[sizeof "-9223372036854775808"];
};

static int complete(void *context, struct varve_batch *batch, vv_error *err) {
    struct replacement *const r = context;
    if (read_latest(r->table, r->column, r->wants_value, &r->old, err) < 0)
        return vv_error_code(err);
    r->outcome = r->derive ? r->derive(r, err) : 1;
    if (r->outcome <= 0) return r->outcome;
    const enum varve_unit unit =
        varve_table_schema(r->table)->families[r->column->family].version_unit;
    const bool is_ahead =
        r->old.exists && r->old.version > varve_now(db_of(r->table)) / version_unit_ns(unit);
    varve_put(batch, r->table, r->column, is_ahead ? r->old.version : VARVE_AUTO_VERSION, r->value);
    return 0;
}

static int replace(struct replacement *r, vv_error *err) {
    struct varve_batch *batch = NULL;
    /* Brings the column into the cache, so that other commits do not wait for the disk. */
    int status = read_latest(r->table, r->column, r->wants_value, &r->old, err);
    if (status == 0) status = varve_batch_new(db_of(r->table), &batch, err);
    if (status == 0) status = batch_complete_and_commit(batch, complete, r, r->hook, err);
    varve_batch_free(batch);
    buf_free(&r->old.value);
    return status < 0 ? status : r->outcome;
}

static int parse_counter(struct buf *text, int64_t *out, vv_error *err) {
    buf_put_u8(text, 0);
    if (buf_check(text, err) < 0) return vv_error_code(err);
    const char *const start = (const char *)text->ptr;
    char *end = NULL;
    errno = 0;
    *out = strtoll(start, &end, 10);
    const bool is_number = end > start && errno == 0;
    while (isspace((unsigned char)*end)) end++;
    if (is_number && end == start + text->len - 1) return 0;
    return vv_fail(err, -EDOM, "the cell does not hold a whole number of 64 bits");
}

static int add(struct replacement *r, vv_error *err) {
    int64_t count = 0;
    if (r->old.exists && parse_counter(&r->old.value, &count, err) < 0) return vv_error_code(err);
    if (__builtin_add_overflow(count, r->number, &r->number))
        return vv_fail(err, -EOVERFLOW,
                       "the counter is at %" PRId64 ", and the sum is over 64 bits", count);
    (void)snprintf(r->digits, sizeof r->digits, "%" PRId64, r->number);
    r->value = slice_of_string(r->digits);
    if (r->hook) r->hook->sum = r->number;
    return 1;
}

static int extend(struct replacement *r, vv_error *err) {
    buf_put(&r->old.value, r->value);
    r->value = buf_slice(&r->old.value);
    return r->old.value.failed ? vv_fail_memory(err) : 1;
}

static int compare(struct replacement *r, vv_error *err) {
    (void)err;
    if (!r->expected) return !r->old.exists;
    return r->old.exists && slice_equal(buf_slice(&r->old.value), *r->expected);
}

int replace_cell(struct varve_table *table, const struct replace_request *request,
                 struct commit_hook *hook, int64_t *sum, vv_error *err) {
    static int (*const derivations[])(struct replacement *, vv_error *) = {
        [REPLACE_INCREMENT] = add, [REPLACE_APPEND] = extend, [REPLACE_IF_EQUAL] = compare};
    struct replacement r = {
        .table = table,
        .column = request->column,
        .wants_value = request->kind == REPLACE_IF_EQUAL ? request->expected != NULL
                                                         : request->kind != REPLACE_SET,
        .derive = derivations[request->kind],
        .value = request->value,
        .hook = hook,
        .expected = request->expected,
        .number = request->delta,
    };
    const int status = replace(&r, err);
    if (status >= 0 && sum) *sum = r.number;
    return status;
}

int embedded_replace(struct varve_table *table, const struct replace_request *request, int64_t *sum,
                     vv_error *err) {
    return replace_cell(table, request, NULL, sum, err);
}
