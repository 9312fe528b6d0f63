#include "fs/history/permissions.h"

#include "base/bisect.h"
#include "fs/core/acl.h"
#include "fs/history/history.h"

struct search {
    permission_changes *changes;
    uint64_t cells_left;
    struct fs_attr attr; /* Of the oldest cell so far, */
    int64_t from;        /* which was written then. */
    bool had_acl;
};

static int add_change(struct search *s, int64_t time, vv_error *err) {
    if (time == VARVE_FOREVER || VEC_PUSH(s->changes, time)) return 0;
    return vv_fail_memory(err);
}

static int take_attr(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    struct search *const s = context;
    struct fs_attr attr;
    if (rows_decode_attr(cell, &attr, err) < 0) return vv_error_code(err);
    const bool is_same = period.until == s->from && same_permissions(&attr, &s->attr);
    if (!is_same && (add_change(s, s->from, err) < 0 || add_change(s, period.until, err) < 0))
        return vv_error_code(err);
    s->attr = attr;
    s->from = period.from;
    s->had_acl |= (attr.known_xattrs & FS_HAS_ACCESS_ACL) != 0;
    return --s->cells_left == 0;
}

static int take_xattr(void *context, const struct varve_cell *cell, struct period period,
                      vv_error *err) {
    const bool is_acl = slice_equal(cell->column.qualifier, slice_of_string(ACL_ACCESS_NAME));
    return is_acl ? add_change(context, period.from, err) : 0;
}

static int compare_times(const void *left, const void *right) {
    return VV_ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

int permissions_list_changes(const struct rows *rows, struct fs_ref inode, uint64_t max_cells,
                             permission_changes *out, vv_error *err) {
    struct search s = {.changes = out, .cells_left = max_cells, .from = VARVE_FOREVER};
    out->len = 0;
    int rc = history_scan_meta(rows, inode, ROWS_ATTR, ALL_TIME, take_attr, &s, err);
    if (rc >= 0) rc = add_change(&s, s.from, err);
    if (rc >= 0 && s.had_acl)
        rc = history_scan_inode(rows, inode, FAMILY_BIT(FAMILY_XATTR),
                                (struct period){s.from, VARVE_FOREVER}, take_xattr, &s, err);
    if (rc < 0) out->len = 0;
    VEC_SORT(out, compare_times);
    return VV_MIN(rc, 0);
}

bool permissions_find_period(const permission_changes *changes, int64_t time, struct period *out) {
    size_t earlier = 0;
    BISECT(earlier, changes->len, changes->at[earlier] <= time);
    if (earlier == 0) return false;
    *out = (struct period){changes->at[earlier - 1],
                           earlier < changes->len ? changes->at[earlier] : VARVE_FOREVER};
    return true;
}
