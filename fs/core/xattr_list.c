#include "fs/core/xattr_list.h"

#include "fs/core/acl.h"
#include "fs/core/xattrs.h"

static void add(struct buf *list, vv_slice name, vv_slice value) {
    buf_put_varint(list, name.len + 1);
    buf_put(list, name);
    buf_put_u8(list, '\0');
    buf_put_sized(list, value);
}

void xattr_list_add(struct buf *list, struct xattr xattr) {
    add(list, slice_of_string(xattr.name), xattr.value);
}

int xattr_list_read(const struct rows *rows, const struct fs_attr *inode, int64_t as_of,
                    struct buf *out, vv_error *err) {
    buf_clear(out);
    if (inode->xattr_list_bytes == 0) return 0;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = rows_scan_family(rows, (struct fs_ref){inode->id, as_of}, FAMILY_XATTR, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0)
        add(out, cell.column.qualifier, cell.value);
    varve_scan_close(scan);
    return rc < 0 ? rc : buf_check(out, err);
}

struct xattr xattr_list_next(struct cursor *list) {
    struct xattr xattr = {0};
    if (!cursor_more(list)) return xattr;
    xattr.name = (const char *)cursor_sized(list).ptr;
    xattr.value = cursor_sized(list);
    return xattr;
}

int xattr_list_put(const struct rows *rows, struct varve_batch *batch, struct fs_attr *inode,
                   vv_slice list, vv_error *err) {
    struct buf acl = {0};
    struct cursor c = cursor_over(list);
    inode->xattr_list_bytes = inode->known_xattrs = 0;
    for (struct xattr x = xattr_list_next(&c); x.name; x = xattr_list_next(&c)) {
        if (strcmp(x.name, ACL_ACCESS_NAME) == 0 && acl_is_valid(x.value)) {
            buf_set(&acl, x.value);
            if (acl.failed) break;
            acl_set_mode(acl.ptr, acl.len, inode->mode);
            x.value = buf_slice(&acl);
        }
        xattrs_count_in(inode, x.name);
        rows_put_xattr(rows, batch, inode->id, x.name, x.value);
    }
    const int rc = buf_check(&acl, err);
    buf_free(&acl);
    return rc;
}
