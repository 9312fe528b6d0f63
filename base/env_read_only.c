#include "base/env_read_only.h"

#include <stdlib.h>

struct read_only_env {
    struct env env;
    struct env *inner;
};

struct read_only_file {
    struct env_file file;
    struct env_file *inner;
};

static struct env *inner_env(struct env *env) {
    return VV_CONTAINER(env, struct read_only_env, env)->inner;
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

static int refuse_append(struct env_file *file, vv_slice data, vv_error *err) {
    (void)file, (void)data;
    return env_read_only_refuse(err);
}

static int refuse_replace(struct env *env, const char *name, vv_slice data, vv_error *err) {
    (void)env, (void)name, (void)data;
    return env_read_only_refuse(err);
}

static int skip_sync(struct env_file *file, vv_error *err) {
    (void)file, (void)err;
    return 0;
}

static int skip_sync_names(struct env *env, vv_error *err) {
    (void)env, (void)err;
    return 0;
}

static int skip_remove(struct env *env, const char *name, vv_error *err) {
    (void)env, (void)name, (void)err;
    return 0;
}

static int pass_open(struct env *env, const char *name, struct env_file **out, uint64_t *size,
                     vv_error *err) {
    struct read_only_file *f = malloc(sizeof *f);
    if (!f) return vv_fail_memory(err);
    f->file.env = env;
    if (inner_env(env)->ops->open(inner_env(env), name, &f->inner, size, err) < 0) {
        free(f);
        return vv_error_code(err);
    }
    *out = &f->file;
    return 0;
}

static int pass_read(struct env_file *file, uint64_t offset, void *out, size_t len, vv_error *err) {
    return inner_env(file->env)->ops->read(inner_file(file), offset, out, len, err);
}

static void pass_close(struct env_file *file) {
    inner_env(file->env)->ops->close(inner_file(file));
    free(VV_CONTAINER(file, struct read_only_file, file));
}

static int pass_list(struct env *env, env_visitor *visit, void *context, vv_error *err) {
    return inner_env(env)->ops->list(inner_env(env), visit, context, err);
}

static int pass_space(struct env *env, struct env_space *out, vv_error *err) {
    return inner_env(env)->ops->space(inner_env(env), out, err);
}

enum env_room env_read_only_room(struct env *env) {
    (void)env;
    return ROOM_TO_GROW;
}

static int64_t pass_wall_ns(struct env *env) {
    return inner_env(env)->ops->wall_ns(inner_env(env));
}

static int64_t pass_steady_ns(struct env *env) {
    return inner_env(env)->ops->steady_ns(inner_env(env));
}

static int64_t pass_asleep_ns(struct env *env) {
    return inner_env(env)->ops->asleep_ns(inner_env(env));
}

static uint64_t pass_boot_id(struct env *env) {
    return inner_env(env)->ops->boot_id(inner_env(env));
}

static void pass_random(struct env *env, void *out, size_t len) {
    inner_env(env)->ops->random(inner_env(env), out, len);
}

static void destroy(struct env *env) {
    free(VV_CONTAINER(env, struct read_only_env, env));
}

struct env *env_read_only_new(struct env *inner) {
    static const struct env_ops ops = {
        .create = env_read_only_create,
        .open = pass_open,
        .resume = env_read_only_resume,
        .append = refuse_append,
        .read = pass_read,
        .sync = skip_sync,
        .close = pass_close,
        .sync_names = skip_sync_names,
        .replace = refuse_replace,
        .remove = skip_remove,
        .list = pass_list,
        .space = pass_space,
        .room = env_read_only_room,
        .wall_ns = pass_wall_ns,
        .steady_ns = pass_steady_ns,
        .asleep_ns = pass_asleep_ns,
        .boot_id = pass_boot_id,
        .random = pass_random,
        .destroy = destroy,
    };
    struct read_only_env *e = malloc(sizeof *e);
    if (!e) return NULL;
    *e = (struct read_only_env){{.ops = &ops, .key = inner->key}, inner};
    return &e->env;
}
