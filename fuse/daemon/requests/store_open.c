#include "fuse/daemon/requests/store_open.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/address.h"
#include "base/env/keys.h"
#include "base/env/local.h"
#include "base/env/object.h"
#include "base/log.h"
#include "cluster/client/cluster.h"
#include "fs/core/fs.h"
#include "fs/core/rows.h"
#include "table/embedded.h"

/* For the failures whose remedy the library cannot know. */
static const char *remedy_for(int code, enum varve_open_mode mode) {
    switch (code) {
    case -EBUSY:
        return "unmount it there, or wait for that process to end";
    case -EEXIST:
        return "mount it, or choose another directory";
    case -ENOTDIR:
        return "a store is a directory";
    case -ENOENT:
        return mode == VARVE_OPEN_EXISTING
                   ? "check that its disk is mounted, or make a store with 'varve init'"
                   : "its parent must exist";
    default:
        return NULL;
    }
}

/* This runs in a child, because the threads that ZooKeeper's and Ceph's libraries start never end,
 * and the caller may be about to fork a daemon, or to block signals. */
static bool cluster_refuses_without_key(const char *address) {
    const pid_t child = fork();
    if (child == 0) {
        struct varve *db = NULL;
        vv_error err;
        _exit(varve_open(address, &(struct varve_options){.read_only = true}, &db, &err) ==
              -ENOKEY);
    }
    int status = 0;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child &&
           WIFEXITED(status) && WEXITSTATUS(status);
}

/* The answer is cached. By the second call this process may have those threads itself, and
 * a child would inherit their locks. */
static bool cluster_is_encrypted(const char *address) {
    static char last_address[PATH_MAX];
    static bool is_encrypted;
    if (strcmp(address, last_address) != 0) {
        snprintf(last_address, sizeof last_address, "%s", address);
        is_encrypted = cluster_refuses_without_key(address);
    }
    return is_encrypted;
}

bool store_is_encrypted(const char *path) {
    if (address_is_cluster(path)) return cluster_is_encrypted(path);
    for (uint64_t id = 1; id <= KEYS_COPIES; id++) {
        const struct object_name name = object_name(OBJECT_KEY, id);
        char key[PATH_MAX + sizeof name.text];
        snprintf(key, sizeof key, "%s/%s", path, name.text);
        if (access(key, F_OK) == 0) return true;
    }
    return false;
}

bool store_is_read_only(const char *path) {
    return access(path, W_OK) < 0 && (errno == EROFS || errno == EACCES);
}

static int fail_with_remedy(const char *path, enum varve_open_mode mode, const vv_error *cause,
                            vv_error *err) {
    const bool has_remedy = cause->code == -EBUSY || !address_is_cluster(path);
    const char *const remedy = has_remedy ? remedy_for(cause->code, mode) : NULL;
    return remedy ? vv_fail(err, cause->code, "%s; %s", cause->msg, remedy)
                  : vv_fail_as(err, cause);
}

int store_open(const char *path, struct varve_options options, struct varve **out, vv_error *err) {
    options.lock_wait_ms = VV_MAX(options.lock_wait_ms, STORE_WAIT_MS);
    options.exclusive = true;
    vv_error cause;
    if (varve_open(path, &options, out, &cause) == 0) return 0;
    return fail_with_remedy(path, options.mode, &cause, err);
}

/* A store that only the library has used has no filesystem yet, so it is shown with an empty one.
 */
static int open_read_only(const char *path, const struct varve_options *options, struct varve **out,
                          vv_error *err) {
    struct varve *db = NULL;
    if ((store_is_read_only(path) ? embedded_open_directory(path, options, &db, err)
                                  : embedded_open_upgradable(path, options, &db, err)) < 0)
        return vv_error_code(err);
    struct rows rows;
    if (rows_find(db, &rows, err) != 0) { /* Opening the filesystem will report any failure. */
        *out = db;
        return 0;
    }
    if (store_close(db, 0, err) < 0) return vv_error_code(err);
    return embedded_open_prepared(path, options, fs_format, out, err);
}

int store_open_read_only(const char *path, struct varve_options options, struct varve **out,
                         vv_error *err) {
    options.lock_wait_ms = STORE_WAIT_MS;
    options.read_only = true;
    struct varve_options complete;
    vv_error cause;
    if (embedded_complete_options(&options, &complete, err) < 0) return vv_error_code(err);
    if (open_read_only(path, &complete, out, &cause) == 0) return 0;
    vv_error_prefix(&cause, "cannot open store %s", path);
    return fail_with_remedy(path, complete.mode, &cause, err);
}

int store_open_follower(const char *address, struct varve_options options, struct varve **out,
                        vv_error *err) {
    options.exclusive = true;
    struct varve_options complete;
    if (embedded_complete_options(&options, &complete, err) < 0) return vv_error_code(err);
    return cluster_follow(address, &complete, out, err) < 0
               ? vv_wrap(err, "cannot open store %s", address)
               : 0;
}

int store_close(struct varve *db, int rc, vv_error *err) {
    vv_error close_err;
    if (varve_close(db, &close_err) == 0) return rc;
    if (rc == 0) return vv_fail_as(err, &close_err);
    vv_log(VV_LOG_INFO, "%s", close_err.msg); /* Most likely a consequence of the first. */
    return rc;
}

/* ---- A store's files, without opening the store ---- */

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

/* ---- The directory of a replica ---- */

/* It compares inodes, so that a bind mount of the store does not hide it. */
static bool lies_in(char *dir, const struct stat *store) {
    for (struct stat st;; dir = dirname(dir)) {
        if (stat(dir, &st) == 0 && st.st_dev == store->st_dev && st.st_ino == store->st_ino) {
            return true;
        }
        if (*dir != '/' || strcmp(dir, "/") == 0) return false;
    }
}

int store_find_replica_dir(const char *path, const char *store, struct stat *out, vv_error *err) {
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    char *dir = copy;
    if (stat(dir, out) < 0 && (errno != ENOENT || stat(dir = dirname(copy), out) < 0)) {
        if (errno != ENOENT) return vv_fail_errno(err, "cannot use %s", path);
        return vv_fail(err, -ENOENT, "%s is missing; make it, or mount its disk", dir);
    }
    struct stat original;
    if (stat(store, &original) < 0 || !lies_in(dir, &original)) return 0;
    return vv_fail(err, -EINVAL, "%s is inside the store; put a replica on another disk", path);
}
