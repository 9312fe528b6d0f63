/* The part of librados that we use, as rados.NAME for rados_NAME. */
#ifndef VARVE_CLUSTER_RADOS_OBJECT_STORE_H
#define VARVE_CLUSTER_RADOS_OBJECT_STORE_H

#include <rados/librados.h>

#include "base/error.h"

/* clang-format off */
#define LIBRADOS_CALLS(X) \
    X(create) X(conf_read_file) X(conf_parse_env) X(conf_set) X(connect) X(shutdown) \
    X(cluster_stat) X(ioctx_create) X(ioctx_destroy) X(ioctx_set_namespace) X(set_pool_full_try) \
    X(read) X(stat) X(nobjects_list_open) X(nobjects_list_next) X(nobjects_list_close) \
    X(aio_create_completion2) X(aio_get_return_value) X(aio_wait_for_complete) X(aio_is_complete) \
    X(aio_release) X(aio_read) X(aio_stat) X(aio_write_op_operate) \
    X(create_write_op) X(release_write_op) X(write_op_operate) X(write_op_assert_exists) \
    X(write_op_create) X(write_op_cmpxattr) X(write_op_setxattr) X(write_op_write) \
    X(write_op_write_full) X(write_op_truncate) X(write_op_remove) X(write_op_omap_cmp2) X(write_op_omap_set2) \
    X(write_op_omap_rm_keys2) \
    X(create_read_op) X(release_read_op) X(read_op_operate) X(read_op_stat) X(read_op_getxattrs) \
    X(getxattrs_next) X(getxattrs_end) X(read_op_omap_get_vals2) X(read_op_omap_get_vals_by_keys2) \
    X(omap_get_next2) X(omap_get_end)
/* clang-format on */

struct librados {
#define LIBRADOS_MEMBER(name) __typeof__(rados_##name) *name; /* NOLINT(*-macro-parentheses) */
    LIBRADOS_CALLS(LIBRADOS_MEMBER)
#undef LIBRADOS_MEMBER
};

extern struct librados rados; /* Once librados_load has succeeded. */

int librados_load(vv_error *err);

/* Reports a call's result. A quota that is used up becomes -ENOSPC, as on a disk. */
int librados_fail(vv_error *err, int code, const char *verb, const char *name);

#endif
