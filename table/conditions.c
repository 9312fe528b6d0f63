#include "table/conditions.h"

#include "table/get_and_scan.h"

int filter_check(const struct varve_filter *filter, vv_error *err) {
    if ((unsigned)filter->test > VARVE_CONTAINS) return vv_fail(err, -EINVAL, "unknown test");
    if (filter->operand.len <= VARVE_MAX_VALUE) return 0;
    return vv_fail(err, -E2BIG, "a value to compare with is over the limit of 16 MiB");
}

bool filter_passes(const struct varve_filter *filter, vv_slice value) {
    const vv_slice operand = filter->operand;
    switch (filter->test) {
    case VARVE_ANY:
        break;
    case VARVE_EQUAL:
        return slice_equal(value, operand);
    case VARVE_NOT_EQUAL:
        return !slice_equal(value, operand);
    case VARVE_LESS:
        return slice_compare(value, operand) < 0;
    case VARVE_AT_MOST:
        return slice_compare(value, operand) <= 0;
    case VARVE_GREATER:
        return slice_compare(value, operand) > 0;
    case VARVE_AT_LEAST:
        return slice_compare(value, operand) >= 0;
    case VARVE_STARTS_WITH:
        return slice_starts_with(value, operand);
    case VARVE_CONTAINS:
        return operand.len == 0 ||
               (value.len > 0 && memmem(value.ptr, value.len, operand.ptr, operand.len));
    }
    return true;
}

int conditions_add(condition_list *list, const struct condition *c, vv_error *err) {
    struct condition *const copy =
        malloc(sizeof *copy + c->column.row.len + c->column.qualifier.len + c->filter.operand.len);
    if (!copy || !VEC_PUSH(list, copy)) {
        free(copy);
        return vv_fail_memory(err);
    }
    *copy = *c;
    uint8_t *space = (uint8_t *)(copy + 1);
    copy->column.row = slice_copy_to(&space, c->column.row);
    copy->column.qualifier = slice_copy_to(&space, c->column.qualifier);
    copy->filter.operand = slice_copy_to(&space, c->filter.operand);
    return 0;
}

void conditions_free(condition_list *list) {
    for (size_t i = 0; i < list->len; i++) free(list->at[i]);
    VEC_FREE(list);
}

static bool holds(const struct condition *c, const struct latest *cell) {
    if (!c->is_on_value) return c->committed == (cell->exists ? cell->committed : 0);
    return cell->exists && filter_passes(&c->filter, buf_slice(&cell->value));
}

int conditions_check(const condition_list *list, vv_error *err) {
    struct latest cell = {0};
    int status = 0;
    for (size_t i = 0; status == 0 && i < list->len; i++) {
        const struct condition *const c = list->at[i];
        status = read_latest(c->table, &c->column, c->filter.test != VARVE_ANY, &cell, err);
        /* `varve table batch` turns the number into a line. */
        if (status == 0 && !holds(c, &cell))
            status = vv_fail(err, -ECANCELED, "condition %u does not hold", c->number);
    }
    buf_free(&cell.value);
    return status;
}
