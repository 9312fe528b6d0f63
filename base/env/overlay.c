/* The env that keeps changes to another one in memory. */
#include <stdlib.h>

#include "base/buf.h"
#include "base/env/wrapper.h"
#include "base/vec.h"

/* An object that has been made, replaced or removed. */
struct upper_object {
    bool is_removed;
    struct buf bytes;
    char name[];
};

struct overlay {
    struct env_wrapper wrapper;
    VEC(struct upper_object *) objects;
};

struct overlay_file {
    struct env_file file;
    struct upper_object *upper; /* One of these two is NULL. */
    struct env_file *lower;
};

static struct overlay *as_overlay(struct env *env) {
    return VV_CONTAINER(env, struct overlay, wrapper.env);
}

static struct overlay_file *as_overlay_file(struct env_file *file) {
    return VV_CONTAINER(file, struct overlay_file, file);
}

static struct upper_object *find(struct env *env, const char *name) {
    const struct overlay *const o = as_overlay(env);
    for (size_t i = 0; i < o->objects.len; i++)
        if (strcmp(o->objects.at[i]->name, name) == 0) return o->objects.at[i];
    return NULL;
}

/* An empty object that hides any other of this name. NULL if there is no memory. */
static struct upper_object *cover(struct env *env, const char *name) {
    struct upper_object *object = find(env, name);
    if (!object) {
        object = calloc(1, sizeof *object + strlen(name) + 1);
        if (!object || !VEC_PUSH(&as_overlay(env)->objects, object)) {
            free(object);
            return NULL;
        }
        memcpy(object->name, name, strlen(name) + 1);
    }
    buf_free(&object->bytes);
    object->is_removed = false;
    return object;
}

static int overlay_open(struct env *env, const char *name, struct env_file **out, uint64_t *size,
                        vv_error *err) {
    struct upper_object *const upper = find(env, name);
    if (upper && upper->is_removed) return vv_fail(err, -ENOENT, "open %s: it is gone", name);
    struct overlay_file *const f = malloc(sizeof *f);
    if (!f) return vv_fail_memory(err);
    *f = (struct overlay_file){.file.env = env, .upper = upper};
    if (upper) {
        *size = upper->bytes.len;
    } else if (env_inner(env)->ops->open(env_inner(env), name, &f->lower, size, err) < 0) {
        free(f);
        return vv_error_code(err);
    }
    *out = &f->file;
    return 0;
}

static void overlay_close(struct env_file *file) {
    struct overlay_file *const f = as_overlay_file(file);
    if (f->lower) f->lower->env->ops->close(f->lower);
    free(f);
}

static int overlay_create(struct env *env, const char *name, struct env_file **out, vv_error *err) {
    struct env_file *existing = NULL;
    uint64_t size = 0;
    if (overlay_open(env, name, &existing, &size, err) == 0) {
        overlay_close(existing);
        return vv_fail(err, -EEXIST, "create %s: the name is taken", name);
    }
    return cover(env, name) ? overlay_open(env, name, out, &size, err) : vv_fail_memory(err);
}

static int add_bytes(struct upper_object *object, vv_slice data, vv_error *err) {
    buf_put(&object->bytes, data);
    return buf_check(&object->bytes, err);
}

static int overlay_append(struct env_file *file, vv_slice data, vv_error *err) {
    return add_bytes(as_overlay_file(file)->upper, data, err);
}

static int overlay_read(struct env_file *file, uint64_t offset, void *out, size_t len,
                        vv_error *err) {
    const struct overlay_file *const f = as_overlay_file(file);
    if (f->lower) return f->lower->env->ops->read(f->lower, offset, out, len, err);
    const struct buf *const bytes = &f->upper->bytes;
    if (offset > bytes->len || len > bytes->len - offset)
        return vv_fail(err, -EBADMSG, "%s is cut short", f->upper->name);
    if (len > 0) memcpy(out, bytes->ptr + offset, len);
    return 0;
}

static int overlay_sync(struct env_file *file, vv_error *err) {
    (void)file, (void)err;
    return 0;
}

static int overlay_sync_names(struct env *env, vv_error *err) {
    (void)env, (void)err;
    return 0;
}

static int overlay_replace(struct env *env, const char *name, vv_slice data, vv_error *err) {
    struct upper_object *const object = cover(env, name);
    return object ? add_bytes(object, data, err) : vv_fail_memory(err);
}

static int overlay_remove(struct env *env, const char *name, vv_error *err) {
    struct upper_object *const object = cover(env, name);
    if (!object) return vv_fail_memory(err);
    object->is_removed = true;
    return 0;
}

struct listing {
    struct env *env;
    size_t covering; /* How many upper objects there were at the start. A visitor may add more. */
    env_visitor *visit;
    void *context;
};

static int visit_unless_covered(void *context, const char *name, uint64_t size, vv_error *err) {
    const struct listing *const l = context;
    return find(l->env, name) ? 0 : l->visit(l->context, name, size, err);
}

static int overlay_list(struct env *env, env_visitor *visit, void *context, vv_error *err) {
    const struct overlay *const o = as_overlay(env);
    struct listing listing = {env, o->objects.len, visit, context};
    int status = env_inner(env)->ops->list(env_inner(env), visit_unless_covered, &listing, err);
    for (size_t i = 0; status == 0 && i < listing.covering; i++) {
        const struct upper_object *const object = o->objects.at[i];
        if (!object->is_removed) status = visit(context, object->name, object->bytes.len, err);
    }
    return status;
}

static void overlay_destroy(struct env *env) {
    struct overlay *const o = as_overlay(env);
    for (size_t i = 0; i < o->objects.len; i++) {
        buf_free(&o->objects.at[i]->bytes);
        free(o->objects.at[i]);
    }
    VEC_FREE(&o->objects);
    free(o);
}

struct env *env_overlay_new(struct env *lower) {
    static const struct env_ops ops = {
        .create = overlay_create,
        .open = overlay_open,
        .resume = env_read_only_resume,
        .append = overlay_append,
        .read = overlay_read,
        .sync = overlay_sync,
        .close = overlay_close,
        .sync_names = overlay_sync_names,
        .replace = overlay_replace,
        .remove = overlay_remove,
        .list = overlay_list,
        .room = env_read_only_room,
        .destroy = overlay_destroy,
        ENV_WRAPPER_OPS,
    };
    struct overlay *const o = malloc(sizeof *o);
    if (!o) return NULL;
    *o = (struct overlay){.wrapper = {{.ops = &ops, .key = lower->key}, lower}};
    return &o->wrapper.env;
}
