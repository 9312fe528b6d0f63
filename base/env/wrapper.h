/* Envs that stand in front of another one. */
#pragma once

#include "base/env/env.h"
#include "base/macros.h"

/* An env that never changes `inner`, which it borrows until it is destroyed. Making or replacing an
 * object is -EROFS. Removing and syncing do nothing, so that recovery runs as usual. NULL if there
 * is no memory. */
struct env *env_read_only_new(struct env *inner);

/* Makes a read-only env writable: carries out the removals and syncs that it has skipped, and from
 * then on passes every call on. Other threads may be using it. */
int env_read_only_allow_writes(struct env *env, vv_error *err);

/* For other envs that make no objects. The first three fail with -EROFS. */
int env_read_only_refuse(vv_error *err);
int env_read_only_create(struct env *env, const char *name, struct env_file **out, vv_error *err);
int env_read_only_resume(struct env *env, const char *name, uint64_t size, struct env_file **out,
                         vv_error *err);
/* Always room to grow, so that a commit is refused as read-only and not for a lack of space. */
enum env_room env_read_only_room(struct env *env);

/* An env that keeps every change in memory, so that a store can recover and flush without being
 * written to. For one thread at a time. Borrows `lower` until it is destroyed. NULL if there is no
 * memory. */
struct env *env_overlay_new(struct env *lower);

/* ---- For writing a wrapper ---- */

/* A wrapper embeds this at the start of its own structure. */
struct env_wrapper {
    struct env env;
    struct env *inner;
};

static inline struct env *env_inner(struct env *env) {
    return VV_CONTAINER(env, struct env_wrapper, env)->inner;
}

static inline int env_wrapper_space(struct env *env, struct env_space *out, vv_error *err) {
    return env_inner(env)->ops->space(env_inner(env), out, err);
}

static inline int64_t env_wrapper_wall_ns(struct env *env) {
    return env_inner(env)->ops->wall_ns(env_inner(env));
}

static inline int64_t env_wrapper_steady_ns(struct env *env) {
    return env_inner(env)->ops->steady_ns(env_inner(env));
}

static inline int64_t env_wrapper_asleep_ns(struct env *env) {
    return env_inner(env)->ops->asleep_ns(env_inner(env));
}

static inline uint64_t env_wrapper_boot_id(struct env *env) {
    return env_inner(env)->ops->boot_id(env_inner(env));
}

static inline void env_wrapper_random(struct env *env, void *out, size_t len) {
    env_inner(env)->ops->random(env_inner(env), out, len);
}

/* For the initializer of a struct env_ops. */
#define ENV_WRAPPER_OPS                                                                            \
    .space = env_wrapper_space, .wall_ns = env_wrapper_wall_ns,                                    \
    .steady_ns = env_wrapper_steady_ns, .asleep_ns = env_wrapper_asleep_ns,                        \
    .boot_id = env_wrapper_boot_id, .random = env_wrapper_random
