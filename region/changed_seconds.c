#include "region/changed_seconds.h"

#include "region/commit.h"
#include "region/scan.h"
#include "region/set_state.h"
#include "region/shared.h"
#include "region/time_pins.h"

int changes_open(struct region_set *set, vv_error *err) {
    static const struct varve_family family = {
        .name = "second", .version_unit = VARVE_UNIT_S, .bloom = VARVE_BLOOM_NONE};
    static const struct varve_schema schema = {CHANGES_TABLE, &family, 1, true};
    if (region_set_ensure_table(set, &schema, &set->changes, err) < 0) return vv_error_code(err);
    set->changes->is_reserved = true;
    return 0;
}

static struct mutation put_of(const struct region_set *set, int64_t time,
                              uint8_t row[static sizeof(uint64_t)]) {
    return (struct mutation){.kind = CELL_VALUE,
                             .table = set->changes->id,
                             .column.row = changes_row_of(time, row),
                             .version = VARVE_AUTO_VERSION};
}

bool changes_note(struct region_set *set, int64_t time, uint8_t row[static sizeof(uint64_t)],
                  struct mutation *put) {
    const int64_t second = time / VV_NS_PER_S;
    if (second == set->changed_second) return false;
    set->changed_second = second;
    *put = put_of(set, time, row);
    return true;
}

int changes_second_of(vv_slice row, int64_t *second, vv_error *err) {
    if (row.len != sizeof(uint64_t) || load_u64(row.ptr) > (uint64_t)(CLOCK_LATEST / VV_NS_PER_S))
        return vv_fail(err, -EBADMSG, "malformed row in " CHANGES_TABLE);
    *second = (int64_t)load_u64(row.ptr) * VV_NS_PER_S;
    return 0;
}

int changes_visit(struct region_set *set, int64_t from, second_visitor *visit, void *context,
                  vv_error *err) {
    const struct sharing *const sharing = set->options.sharing;
    if (sharing) return sharing->visit_seconds(sharing->context, from, visit, context, err);
    uint8_t row[sizeof(uint64_t)];
    const struct varve_query query = {.from_row = changes_row_of(from, row)};
    struct region_scan *scan = NULL;
    struct varve_cell cell;
    int64_t second = 0;
    int status = region_scan_open(set->changes, &query, &scan, err);
    while (status == 0 && (status = region_scan_next(scan, &cell, err)) > 0 &&
           (status = changes_second_of(cell.column.row, &second, err)) == 0)
        status = visit(context, second, err);
    region_scan_close(scan);
    return status;
}

static int take_first(void *context, int64_t second, vv_error *err) {
    (void)err;
    *(int64_t *)context = second;
    return 1;
}

int changes_first_from(struct region_set *set, int64_t time, int64_t *second, vv_error *err) {
    return changes_visit(set, time, take_first, second, err);
}

struct pruning {
    struct rules *rules;
    int64_t previous;
    second_visitor *visit;
    void *context;
};

static int judge_previous(void *context, int64_t second, vv_error *err) {
    struct pruning *p = context;
    const int64_t previous = p->previous;
    const bool ends_hour = previous / VV_NS_PER_HOUR != second / VV_NS_PER_HOUR;
    const bool is_needed =
        previous == 0 || ends_hour || rules_overlap(p->rules, previous, second + VV_NS_PER_S);
    p->previous = second;
    return is_needed ? 0 : p->visit(p->context, previous, err);
}

int changes_visit_needless(struct region_set *set, second_visitor *visit, void *context,
                           vv_error *err) {
    struct pruning p = {retention_hold_rules(set), 0, visit, context};
    const int status = changes_visit(set, 0, judge_previous, &p, err);
    rules_release(p.rules);
    return status;
}

static int delete_second(void *context, int64_t second, vv_error *err) {
    struct system_batch *const batch = context;
    uint8_t row[sizeof(uint64_t)];
    const struct mutation deletion = {.kind = CELL_DELETE_COLUMN,
                                      .table = batch->set->changes->id,
                                      .column.row = changes_row_of(second, row)};
    return system_batch_add(batch, &deletion, err);
}

int changes_prune(struct region_set *set, vv_error *err) {
    struct system_batch batch = {.set = set};
    return system_batch_end(&batch, changes_visit_needless(set, delete_second, &batch, err), err);
}

int changes_add(struct region_set *set, const time_list *seconds, vv_error *err) {
    struct system_batch batch = {.set = set};
    int status = 0;
    for (size_t i = 0; status == 0 && i < seconds->len; i++) {
        uint8_t row[sizeof(uint64_t)];
        const struct mutation put = put_of(set, seconds->at[i], row);
        status = system_batch_add(&batch, &put, err);
    }
    return system_batch_end(&batch, status, err);
}
