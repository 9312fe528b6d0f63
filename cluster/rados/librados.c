#include "cluster/rados/object_store.h"

#include <string.h>

#include "base/macros.h"
#include "cluster/dynamic.h"

struct librados rados;

int librados_load(vv_error *err) {
#define LIBRADOS_NAME(name) "rados_" #name,
    static const char *const names[] = {LIBRADOS_CALLS(LIBRADOS_NAME)};
    static struct dynamic_library library = {"librados.so.2", "librados2", names,
                                             VV_COUNT(names), &rados,      false};
    return dynamic_load(&library, err);
}

int librados_fail(vv_error *err, int code, const char *verb, const char *name) {
    return vv_fail(err, code == -EDQUOT ? -ENOSPC : code, "%s %s in Ceph: %s", verb, name,
                   strerror(-code));
}
