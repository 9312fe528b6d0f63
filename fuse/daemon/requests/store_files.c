#include "fuse/daemon/requests/store_files.h"

#include "base/env/local.h"

int store_files_open(const char *store, const struct alone_options *options,
                     struct store_files *out, vv_error *err) {
    if (!address_is_cluster(store) && options->use == ALONE_TO_LOOK)
        return env_local_open_shared(store, options->wait_ms, &out->env, err);
    if (!address_is_cluster(store))
        return env_local_open(store, options->use == ALONE_TO_CHANGE, options->wait_ms, &out->env,
                              err);
    if (alone_open(store, options, &out->alone, err) < 0) return vv_error_code(err);
    out->env = alone_env(out->alone);
    return 0;
}

void store_files_close(struct store_files *files) {
    if (files->alone)
        alone_close(files->alone);
    else if (files->env)
        files->env->ops->destroy(files->env);
    *files = (struct store_files){0};
}
