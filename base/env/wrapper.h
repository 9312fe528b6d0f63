/* For an env that stands in front of another: the calls that it leaves to that one. */
#ifndef VARVE_BASE_ENV_WRAPPER_H
#define VARVE_BASE_ENV_WRAPPER_H

#include "base/env/env.h"
#include "base/macros.h"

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

#endif
