#include "base/dynamic.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static int load_locked(struct dynamic_library *library, vv_error *err) {
    void *const handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    void *function = handle;
    for (size_t i = 0; function && i < library->count; i++) {
        function = dlsym(handle, library->names[i]);
        memcpy((char *)library->functions + i * sizeof function, &function, sizeof function);
    }
    library->is_loaded = function != NULL;
    if (library->is_loaded) return 0;
    return vv_fail(err, -ELIBACC, "%s needs the package %s: %s", library->purpose, library->package,
                   dlerror());
}

int dynamic_load(struct dynamic_library *library, vv_error *err) {
    static pthread_mutex_t mu = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mu);
    const int status = library->is_loaded ? 0 : load_locked(library, err);
    pthread_mutex_unlock(&mu);
    return status;
}
