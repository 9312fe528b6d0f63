#include "cluster/storage/env_rados.h"

#include <stdlib.h>

#include "base/env/object.h"
#include "base/env/system.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/storage/handles.h"
#include "cluster/time_vote.h"

/* A node's list of segments, and a key for each segment, so that they are found without listing
 * the pool. */
#define METASTORE_LOGS "log/"

/* A key for each pack that a node is appending to, so that whoever fences it can stop that too.
 * Nobody reads a sorted file before a manifest lists it, so those need none. */
#define METASTORE_OPEN_PACKS "open/"

enum {
    FULL_IN = 10 /* Ceph itself stops at a twentieth left, and then even deleting is hard. */
};

struct rados_env {
    struct env env;
    struct writer_id *writer;
    struct env_rados_options options;
    struct metastore_key log_prefix; /* Of the keys and objects of a node's log; else empty. */
};

static struct rados_env *as_rados(struct env *env) {
    return VV_CONTAINER(env, struct rados_env, env);
}

struct place {
    enum residence residence;
    bool is_on_metastore;
    bool is_private;
    struct metastore_key name; /* The key, or the RADOS object, or for a node's segment both. */
};

static struct metastore_key prefix_of(const char *kind, uint64_t node) {
    return metastore_key_named(metastore_key(kind, node).text, "/");
}

static struct place place_of(const struct rados_env *e, const char *name) {
    struct place p = {.residence = residence_of(name)};
    p.is_on_metastore = p.residence == ON_METASTORE || p.residence == ON_METASTORE_WITH_LOG;
    p.is_private =
        e->options.log_owner && (p.residence == ON_METASTORE_WITH_LOG || p.residence == IN_LOG);
    p.name = metastore_key_named(p.is_private        ? e->log_prefix.text
                                 : p.is_on_metastore ? METASTORE_OBJECTS
                                                     : "",
                                 name);
    return p;
}

/* Nothing could stop a client that has fallen behind, but for the catalog lock on the metastore. */
static int check_may_write(const struct rados_env *e, const struct place *p, vv_error *err) {
    if (e->writer->node || (p->is_on_metastore && fencing_token()))
        return writer_id_check(e->writer, err);
    return vv_fail(err, -EROFS, "a cluster's client does not write its files");
}

static int set_mark(struct rados_env *e, const char *key, bool is_set, vv_error *err) {
    const struct metastore_change change = metastore_begin(e->writer);
    metastore_put_number(change, key, is_set);
    return metastore_commit(change, err);
}

static int mark_if_pack(struct rados_env *e, const char *name, bool is_open, vv_error *err) {
    if (!object_parse_name(OBJECT_PACK, name, &(uint64_t){0})) return 0;
    const struct metastore_key prefix = prefix_of(METASTORE_OPEN_PACKS, e->writer->node);
    return set_mark(e, metastore_key_named(prefix.text, name).text, is_open, err);
}

static int open_to_append(struct env *env, const struct place *p, const struct parts *parts,
                          struct env_file **out, vv_error *err) {
    struct pool *const pool = as_rados(env)->writer->pool;
    return handle_of_object_file(
        env, object_file_new(pool, p->name.text, parts, OBJECT_FILE_APPEND), out, err);
}

static int create_file(struct env *env, const char *name, struct env_file **out, vv_error *err) {
    struct rados_env *const e = as_rados(env);
    const struct place p = place_of(e, name);
    struct parts parts;
    VV_ASSERT(!p.is_on_metastore);
    if (check_may_write(e, &p, err) < 0 ||
        (p.is_private && set_mark(e, p.name.text, true, err) < 0) ||
        mark_if_pack(e, name, true, err) < 0 ||
        parts_create(e->writer, p.name.text, &parts, err) < 0)
        return vv_error_code(err);
    return open_to_append(env, &p, &parts, out, err);
}

static int resume_file(struct env *env, const char *name, uint64_t size, struct env_file **out,
                       vv_error *err) {
    struct rados_env *const e = as_rados(env);
    const struct place p = place_of(e, name);
    struct parts parts;
    if (check_may_write(e, &p, err) < 0 || mark_if_pack(e, name, true, err) < 0 ||
        parts_resume(e->writer, p.name.text, size, &parts, err) < 0)
        return vv_error_code(err);
    return open_to_append(env, &p, &parts, out, err);
}

static void close_file(struct env_file *file) {
    struct rados_env *const e = as_rados(file->env);
    const struct object_file *const object_file = handle_object_file(file);
    const struct metastore_key name =
        object_file ? object_file_appended_name(object_file) : (struct metastore_key){""};
    handle_close(file);
    vv_error ignored; /* The key then goes with the node. */
    (void)mark_if_pack(e, name.text, false, &ignored);
}

static int open_on_metastore(struct env *env, const struct place *p, const char *name,
                             struct env_file **out, uint64_t *size, vv_error *err) {
    struct buf bytes = {0};
    int status = metastore_get(as_rados(env)->writer->pool, p->name.text, &bytes, err);
    if (status == 0) status = vv_fail(err, -ENOENT, "open %s: it is not on the board", name);
    if (status > 0) status = handle_of_bytes(env, buf_slice(&bytes), out, size, err);
    buf_free(&bytes);
    return status;
}

static int open_file(struct env *env, const char *name, struct env_file **out, uint64_t *size,
                     vv_error *err) {
    const struct rados_env *const e = as_rados(env);
    struct pool *const pool = e->writer->pool;
    const struct place p = place_of(e, name);
    if (p.is_on_metastore) return open_on_metastore(env, &p, name, out, size, err);
    const bool fences =
        p.residence == IN_LOG && e->writer->node && e->options.log_owner != e->writer->node;
    struct parts parts;
    if ((fences ? parts_take_over : parts_find)(pool, p.name.text, &parts, err) < 0)
        return vv_error_code(err);
    *size = parts.size;
    const bool is_once = p.residence == IN_LOG || e->options.is_exclusive;
    return handle_of_object_file(
        env,
        object_file_new(pool, p.name.text, &parts,
                        is_once ? OBJECT_FILE_READ_ONCE : OBJECT_FILE_READ),
        out, err);
}

/* All that is on the metastore needs the catalog lock, but for what only one node writes. */
static struct metastore_change begin_replacing(struct rados_env *e, const struct place *p,
                                               const char *name, bool ends_erasure) {
    uint64_t id = 0;
    if (fencing_token() || e->writer->is_exclusive) return catalog_lock_begin(e->writer);
    if (p->is_private || ends_erasure) return metastore_begin(e->writer);
    if (!object_parse_name(OBJECT_MANIFEST, name, &id)) return catalog_lock_begin(e->writer);
    /* The catalog's region has no owner, and neither has one that is yet to be listed there. */
    const struct metastore_change change = metastore_begin(e->writer);
    metastore_require_present(change, metastore_key(METASTORE_OWNERS, id).text);
    return change;
}

static int replace_file(struct env *env, const char *name, vv_slice data, vv_error *err) {
    struct rados_env *const e = as_rados(env);
    const struct place p = place_of(e, name);
    if (check_may_write(e, &p, err) < 0) return vv_error_code(err);
    if (!p.is_on_metastore) {
        const bool is_index = object_parse_name(OBJECT_PACK_INDEX, name, &(uint64_t){0});
        return parts_replace(e->writer, p.name.text, data, is_index, err);
    }
    const bool ends_erasure =
        data.len == 0 && object_parse_name(OBJECT_ERASURES, name, &(uint64_t){0});
    const struct metastore_change change = begin_replacing(e, &p, name, ends_erasure);
    if (ends_erasure) metastore_put_number(change, METASTORE_ERASED, env_system_new_id());
    metastore_put(change, p.name.text, data);
    return metastore_commit(change, err);
}

static int remove_file(struct env *env, const char *name, vv_error *err) {
    struct rados_env *const e = as_rados(env);
    const struct place p = place_of(e, name);
    if (check_may_write(e, &p, err) < 0) return vv_error_code(err);
    if (p.residence == IN_SORTED_FILE && !e->options.is_exclusive)
        return set_mark(e, metastore_key_named(METASTORE_TRASH, name).text, true, err);
    if (p.is_on_metastore) return replace_file(env, name, SLICE_EMPTY, err);
    if (parts_remove(e->writer, p.name.text, err) < 0) return vv_error_code(err);
    return p.is_private ? set_mark(e, p.name.text, false, err) : 0;
}

/* ---- Listing ---- */

struct listing {
    struct rados_env *env;
    env_visitor *visit;
    void *context;
};

static bool is_hidden(const struct listing *l, const char *name) {
    return residence_is_private(name) || place_of(l->env, name).is_private;
}

static int pass_from_metastore(void *context, const char *name, vv_slice value, vv_error *err) {
    const struct listing *const l = context;
    return is_hidden(l, name) ? 0 : l->visit(l->context, name, value.len, err);
}

static int pass_from_pool(void *context, const char *name, uint64_t size, vv_error *err) {
    const struct listing *const l = context;
    return is_hidden(l, name) ? 0 : l->visit(l->context, name, size, err);
}

static int pass_from_log(void *context, const char *name, vv_slice value, vv_error *err) {
    const struct listing *const l = context;
    const struct place p = place_of(l->env, name);
    struct parts parts = {.size = p.is_on_metastore ? value.len : 0};
    const int status =
        p.is_on_metastore ? 0 : parts_find(l->env->writer->pool, p.name.text, &parts, err);
    return status < 0 && status != -ENOENT ? status : l->visit(l->context, name, parts.size, err);
}

static int list_log(struct listing *l, vv_error *err) {
    if (!l->env->options.log_owner) return 0;
    return metastore_list(l->env->writer->pool, l->env->log_prefix.text, pass_from_log, l, err);
}

static int list_files(struct env *env, env_visitor *visit, void *context, vv_error *err) {
    struct listing l = {as_rados(env), visit, context};
    struct pool *const pool = l.env->writer->pool;
    int status = list_log(&l, err);
    if (status == 0) status = metastore_list(pool, METASTORE_OBJECTS, pass_from_metastore, &l, err);
    if (status == 0 && l.env->options.is_exclusive)
        status = parts_list(pool, pass_from_pool, &l, err);
    return status;
}

static int remove_listed(void *env, const char *name, uint64_t size, vv_error *err) {
    (void)size;
    return remove_file(env, name, err);
}

int env_rados_remove_log(struct env *env, vv_error *err) {
    return list_log(&(struct listing){as_rados(env), remove_listed, env}, err);
}

/* ---- Fencing ---- */

struct fencing {
    struct writer_id *writer;
    struct metastore_key prefix;
};

static int fence_pack(void *context, const char *name, vv_slice value, vv_error *err) {
    (void)value;
    const struct fencing *const f = context;
    const int status = parts_take_over(f->writer->pool, name, &(struct parts){0}, err);
    if (status < 0 && status != -ENOENT) return status;
    const struct metastore_change change = metastore_begin(f->writer);
    metastore_delete(change, metastore_key_named(f->prefix.text, name).text);
    return metastore_commit(change, err);
}

int env_rados_fence_packs(struct writer_id *writer, uint64_t node, vv_error *err) {
    struct fencing f = {writer, prefix_of(METASTORE_OPEN_PACKS, node)};
    return metastore_list(writer->pool, f.prefix.text, fence_pack, &f, err);
}

/* ---- The rest ---- */

static int measure(struct env *env, struct env_space *out, vv_error *err) {
    (void)err;
    *out = pool_space(as_rados(env)->writer->pool);
    return 0;
}

static enum env_room find_room(struct env *env) {
    const struct env_space space = pool_space(as_rados(env)->writer->pool);
    return space.free_bytes < space.total_bytes / FULL_IN ? ROOM_TO_FINISH : ROOM_TO_GROW;
}

static void destroy(struct env *env) {
    free(as_rados(env));
}

struct env *env_rados_new(struct writer_id *writer, struct env_rados_options options) {
    static const struct env_ops ops = {
        .create = create_file,
        .open = open_file,
        .resume = resume_file,
        .append = handle_append,
        .read = handle_read,
        .sync = handle_sync,
        .close = close_file,
        .sync_names = handle_sync_names,
        .replace = replace_file,
        .remove = remove_file,
        .list = list_files,
        .space = measure,
        .room = find_room,
        .wall_ns = time_vote_wall_ns,
        .steady_ns = env_system_steady_ns,
        .asleep_ns = env_system_asleep_ns,
        .boot_id = env_system_boot_id,
        .random = env_system_random,
        .destroy = destroy,
    };
    struct rados_env *const e = malloc(sizeof *e);
    if (!e) return NULL;
    *e = (struct rados_env){.env.ops = &ops, .writer = writer, .options = options};
    if (options.log_owner) e->log_prefix = prefix_of(METASTORE_LOGS, options.log_owner);
    return &e->env;
}
