#include "fs/history/permissions.h"

#include "fs/core/acl.h"
#include "fs/history/history.h"

struct search {
    int64_t time;
    uint64_t cells_left;
    struct fs_attr attr; /* Throughout the period. */
    struct period period;
};

static int take_attr(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    struct search *const s = context;
    struct fs_attr attr;
    if (rows_decode_attr(cell, &attr, err) < 0) return vv_error_code(err);
    if (period.until == s->period.from && same_permissions(&attr, &s->attr)) {
        s->period.from = period.from;
    } else if (s->period.from > s->time) {
        s->attr = attr;
        s->period = period;
    } else {
        return 1;
    }
    return --s->cells_left == 0;
}

static int take_xattr(void *context, const struct varve_cell *cell, struct period period,
                      vv_error *err) {
    (void)err;
    struct search *const s = context;
    if (!slice_equal(cell->column.qualifier, slice_of_string(ACL_ACCESS_NAME)) ||
        !period_has(period, s->time))
        return 0;
    s->period = period_within(s->period, period);
    return 1;
}

int permissions_find_period(const struct rows *rows, struct fs_ref inode, int64_t now,
                            uint64_t max_cells, struct period *out, vv_error *err) {
    struct search s = {.time = inode.as_of, .cells_left = max_cells, .period.from = VARVE_FOREVER};
    inode.as_of = now;
    if (history_scan_meta(rows, inode, ROWS_ATTR, ALL_TIME, take_attr, &s, err) < 0)
        return vv_error_code(err);
    if (!period_has(s.period, s.time)) return 0;
    const int found = s.attr.known_xattrs & FS_HAS_ACCESS_ACL
                          ? history_scan_inode(rows, inode, FAMILY_BIT(FAMILY_XATTR), ALL_TIME,
                                               take_xattr, &s, err)
                          : 1;
    if (found > 0) *out = s.period;
    return found;
}
