/* The env that refuses or postpones every change to another one. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/env/wrapper.h"
#include "base/vec.h"

struct skipped_call {
    bool is_removal; /* Or else a sync. */
    char *name;
};

struct read_only_env {
    struct env_wrapper wrapper;
    _Atomic bool allows_writes;
    pthread_mutex_t mu; /* Guards the list, and the setting of allows_writes. */
    VEC(struct skipped_call) skipped;
};

struct read_only_file {
    struct env_file file;
    struct env_file *inner;
    char name[];
};

static struct read_only_env *as_read_only(struct env *env) {
    return VV_CONTAINER(env, struct read_only_env, wrapper.env);
}

static bool allows_writes(struct env *env) {
    return as_read_only(env)->allows_writes;
}

static struct env_file *inner_file(struct env_file *file) {
    return VV_CONTAINER(file, struct read_only_file, file)->inner;
}

int env_read_only_refuse(vv_error *err) {
    return vv_fail(err, -EROFS, "the store is open only for reading");
}

int env_read_only_create(struct env *env, const char *name, struct env_file **out, vv_error *err) {
    (void)env, (void)name, (void)out;
    return env_read_only_refuse(err);
}

int env_read_only_resume(struct env *env, const char *name, uint64_t size, struct env_file **out,
                         vv_error *err) {
    (void)size;
    return env_read_only_create(env, name, out, err);
}

enum env_room env_read_only_room(struct env *env) {
    (void)env;
    return ROOM_TO_GROW;
}

/* Returns 1 if it has put the call off, and 0 if the caller is to make it. */
static int skip(struct env *env, bool is_removal, const char *name, vv_error *err) {
    struct read_only_env *const e = as_read_only(env);
    if (e->allows_writes) return 0;
    struct skipped_call call = {is_removal, strdup(name)};
    pthread_mutex_lock(&e->mu);
    int status = !e->allows_writes;
    if (status == 1 && (!call.name || !VEC_PUSH(&e->skipped, call))) status = vv_fail_memory(err);
    pthread_mutex_unlock(&e->mu);
    if (status != 1) free(call.name);
    return status;
}

/* Takes `inner` over. */
static int wrap_file(struct env *env, const char *name, struct env_file *inner,
                     struct env_file **out, vv_error *err) {
    const size_t size = strlen(name) + 1;
    struct read_only_file *const f = malloc(sizeof *f + size);
    if (!f) {
        env_inner(env)->ops->close(inner);
        return vv_fail_memory(err);
    }
    f->file.env = env;
    f->inner = inner;
    memcpy(f->name, name, size);
    *out = &f->file;
    return 0;
}

static int guard_create(struct env *env, const char *name, struct env_file **out, vv_error *err) {
    struct env_file *inner = NULL;
    if (!allows_writes(env)) return env_read_only_refuse(err);
    if (env_inner(env)->ops->create(env_inner(env), name, &inner, err) < 0)
        return vv_error_code(err);
    return wrap_file(env, name, inner, out, err);
}

static int guard_resume(struct env *env, const char *name, uint64_t size, struct env_file **out,
                        vv_error *err) {
    struct env_file *inner = NULL;
    if (!allows_writes(env)) return env_read_only_refuse(err);
    if (env_inner(env)->ops->resume(env_inner(env), name, size, &inner, err) < 0)
        return vv_error_code(err);
    return wrap_file(env, name, inner, out, err);
}

static int guard_create_nameless(struct env *env) {
    const struct env_ops *const ops = env_inner(env)->ops;
    return allows_writes(env) && ops->create_nameless ? ops->create_nameless(env_inner(env)) : -1;
}

static int guard_append(struct env_file *file, vv_slice data, vv_error *err) {
    if (!allows_writes(file->env)) return env_read_only_refuse(err);
    return env_inner(file->env)->ops->append(inner_file(file), data, err);
}

static void guard_pad(struct env_file *file, uint64_t bytes) {
    const struct env_ops *const ops = env_inner(file->env)->ops;
    if (allows_writes(file->env) && ops->pad) ops->pad(inner_file(file), bytes);
}

static int guard_replace(struct env *env, const char *name, vv_slice data, vv_error *err) {
    if (!allows_writes(env)) return env_read_only_refuse(err);
    return env_inner(env)->ops->replace(env_inner(env), name, data, err);
}

static int guard_sync(struct env_file *file, vv_error *err) {
    const int skipped =
        skip(file->env, false, VV_CONTAINER(file, struct read_only_file, file)->name, err);
    return skipped ? VV_MIN(skipped, 0) : env_inner(file->env)->ops->sync(inner_file(file), err);
}

static int guard_sync_names(struct env *env, vv_error *err) {
    return allows_writes(env) ? env_inner(env)->ops->sync_names(env_inner(env), err) : 0;
}

static int guard_remove(struct env *env, const char *name, vv_error *err) {
    const int skipped = skip(env, true, name, err);
    return skipped ? VV_MIN(skipped, 0) : env_inner(env)->ops->remove(env_inner(env), name, err);
}

static enum env_room guard_room(struct env *env) {
    return allows_writes(env) ? env_inner(env)->ops->room(env_inner(env)) : env_read_only_room(env);
}

static int pass_open(struct env *env, const char *name, struct env_file **out, uint64_t *size,
                     vv_error *err) {
    struct env_file *inner = NULL;
    if (env_inner(env)->ops->open(env_inner(env), name, &inner, size, err) < 0)
        return vv_error_code(err);
    return wrap_file(env, name, inner, out, err);
}

static int pass_read(struct env_file *file, uint64_t offset, void *out, size_t len, vv_error *err) {
    return env_inner(file->env)->ops->read(inner_file(file), offset, out, len, err);
}

static void pass_close(struct env_file *file) {
    env_inner(file->env)->ops->close(inner_file(file));
    free(VV_CONTAINER(file, struct read_only_file, file));
}

static int pass_list(struct env *env, env_visitor *visit, void *context, vv_error *err) {
    return env_inner(env)->ops->list(env_inner(env), visit, context, err);
}

static void destroy(struct env *env) {
    struct read_only_env *const e = as_read_only(env);
    for (size_t i = 0; i < e->skipped.len; i++) free(e->skipped.at[i].name);
    VEC_FREE(&e->skipped);
    pthread_mutex_destroy(&e->mu);
    free(e);
}

struct env *env_read_only_new(struct env *inner) {
    static const struct env_ops ops = {
        .create = guard_create,
        .open = pass_open,
        .resume = guard_resume,
        .create_nameless = guard_create_nameless,
        .append = guard_append,
        .pad = guard_pad,
        .read = pass_read,
        .sync = guard_sync,
        .close = pass_close,
        .sync_names = guard_sync_names,
        .replace = guard_replace,
        .remove = guard_remove,
        .list = pass_list,
        .room = guard_room,
        .destroy = destroy,
        ENV_WRAPPER_OPS,
    };
    struct read_only_env *e = malloc(sizeof *e);
    if (!e) return NULL;
    *e = (struct read_only_env){.wrapper = {{.ops = &ops, .key = inner->key}, inner}};
    pthread_mutex_init(&e->mu, NULL);
    return &e->wrapper.env;
}

static int make_call(struct env *env, struct skipped_call call, vv_error *err) {
    if (call.is_removal) return env->ops->remove(env, call.name, err);
    struct env_file *file = NULL;
    int status = env->ops->open(env, call.name, &file, &(uint64_t){0}, err);
    if (status < 0) return status == -ENOENT ? 0 : status;
    status = env->ops->sync(file, err);
    env->ops->close(file);
    return status;
}

int env_read_only_allow_writes(struct env *env, vv_error *err) {
    struct read_only_env *const e = as_read_only(env);
    if (e->allows_writes) return 0;
    /* First, or a power cut could bring back a manifest that lists a file which is removed here. */
    int status = env_inner(env)->ops->sync_names(env_inner(env), err);
    pthread_mutex_lock(&e->mu);
    for (size_t i = 0; status == 0 && i < e->skipped.len; i++)
        status = make_call(env_inner(env), e->skipped.at[i], err);
    e->allows_writes = status == 0;
    pthread_mutex_unlock(&e->mu);
    return status;
}
