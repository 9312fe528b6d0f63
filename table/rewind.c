#include "table/rewind.h"

#include "table/db.h"
#include "table/embedded.h"

/* Opening and closing flushes the log, finishes a rewind, and removes the files that none lists. */
static int clean_up(struct env *env, vv_slice secret, vv_error *err) {
    struct varve *db = NULL;
    if (embedded_open(env, &(struct varve_options){.secret = secret}, EMBEDDED_INLINE, &db, err) <
        0)
        return vv_error_code(err);
    return varve_close(db, err);
}

static int rewrite(struct env *env, vv_slice secret, struct rewind_outcome *out, vv_error *err) {
    struct varve *db = NULL;
    const struct varve_options options = {.read_only = true, .secret = secret};
    if (embedded_open(env, &options, EMBEDDED_INLINE, &db, err) < 0) return vv_error_code(err);
    env->key = db->env->key;
    const int status = rewind_store(db->regions, env, out, err);
    env->key = NULL;
    vv_error ignored;
    (void)varve_close(db, &ignored);
    return status;
}

int rewind_clock(struct env *env, vv_slice secret, struct rewind_outcome *out, vv_error *err) {
    if (clean_up(env, secret, err) < 0) return vv_error_code(err);
    const int status = rewrite(env, secret, out, err);
    vv_error ignored;
    const int tidied = clean_up(env, secret, status < 0 ? &ignored : err);
    return status < 0 ? status : tidied;
}
