#include "fuse/daemon/requests/store_files.h"

#include "base/env/local.h"

int store_files_open(const char *store, const struct exclusive_options *options,
                     struct store_files *out, vv_error *err) {
    if (!address_is_cluster(store) && options->use == EXCLUSIVE_TO_READ)
        return env_local_open_shared(store, options->wait_ms, &out->env, err);
    if (!address_is_cluster(store))
        return env_local_open(store, options->use == EXCLUSIVE_TO_CHANGE, options->wait_ms,
                              &out->env, err);
    if (exclusive_open(store, options, &out->exclusive, err) < 0) return vv_error_code(err);
    out->env = exclusive_env(out->exclusive);
    return 0;
}

void store_files_close(struct store_files *files) {
    if (files->exclusive)
        exclusive_close(files->exclusive);
    else if (files->env)
        files->env->ops->destroy(files->env);
    *files = (struct store_files){0};
}
