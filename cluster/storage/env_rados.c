#include "cluster/storage/env_rados.h"

#include <stdlib.h>

#include "base/env/object.h"
#include "base/env/system.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/storage/fencing.h"
#include "cluster/storage/object_file.h"
#include "cluster/time_vote.h"

/* A node's list of segments, and a key for each segment, so that they are found without listing
 * the pool. */
#define METASTORE_LOGS "log/"

enum {
    /* Growth stops with a tenth left. Ceph stops at a twentieth, and then even deleting is hard. */
    FULL_IN = 10
};

struct rados_env {
    struct env env;
    struct writer_id *writer;
    struct env_rados_options options;
};

static struct rados_env *as_rados(struct env *env) {
    return VV_CONTAINER(env, struct rados_env, env);
}

static bool is_kind(enum object_kind kind, const char *name) {
    return object_parse_name(kind, name, &(uint64_t){0});
}

bool env_rados_is_in_metastore(const char *name) {
    static const enum object_kind kinds[] = {OBJECT_ROOT,         OBJECT_LOG_LIST, OBJECT_ERASURES,
                                             OBJECT_LOSS_RECORDS, OBJECT_ORIGIN,   OBJECT_RULES,
                                             OBJECT_KEY,          OBJECT_MANIFEST};
    for (size_t i = 0; i < VV_COUNT(kinds); i++)
        if (is_kind(kinds[i], name)) return true;
    return false;
}

struct location {
    bool is_in_metastore;
    bool is_of_node;           /* It belongs to one node's log, so its name has that node's id. */
    struct metastore_key name; /* The key, or the object, or for a node's segment both. */
};

static struct location locate(const struct rados_env *e, const char *name) {
    const uint64_t owner = e->options.log_owner;
    struct location p = {
        env_rados_is_in_metastore(name),
        .is_of_node = owner && (is_kind(OBJECT_LOG_LIST, name) || is_kind(OBJECT_LOG, name))};
    p.name = p.is_of_node ? metastore_key_under(METASTORE_LOGS, owner, name)
                          : metastore_key_named(p.is_in_metastore ? METASTORE_FILES : "", name);
    return p;
}

/* A client cannot be fenced, so it may change only what the catalog lock guards. */
static int check_may_write(const struct rados_env *e, const struct location *p, vv_error *err) {
    if (e->writer->node || (p->is_in_metastore && fencing_token()))
        return writer_id_check(e->writer, err);
    return vv_fail(err, -EROFS, "a cluster's client does not write its files");
}

static int create_file(struct env *env, const char *name, struct env_file **out, vv_error *err) {
    struct rados_env *const e = as_rados(env);
    const struct location p = locate(e, name);
    struct parts parts;
    VV_ASSERT(!p.is_in_metastore);
    if (check_may_write(e, &p, err) < 0 ||
        (p.is_of_node && metastore_set_number(e->writer, p.name.text, true, err) < 0) ||
        fencing_note_open(e->writer, name, true, err) < 0 ||
        parts_create(e->writer, p.name.text, &parts, err) < 0)
        return vv_error_code(err);
    return object_file_open(env, e->writer->pool, p.name.text, &parts, OBJECT_FILE_APPEND, out,
                            err);
}

static int resume_file(struct env *env, const char *name, uint64_t size, struct env_file **out,
                       vv_error *err) {
    struct rados_env *const e = as_rados(env);
    const struct location p = locate(e, name);
    struct parts parts;
    if (check_may_write(e, &p, err) < 0 || fencing_note_open(e->writer, name, true, err) < 0 ||
        parts_resume(e->writer, p.name.text, size, &parts, err) < 0)
        return vv_error_code(err);
    return object_file_open(env, e->writer->pool, p.name.text, &parts, OBJECT_FILE_APPEND, out,
                            err);
}

static void close_file(struct env_file *file) {
    struct rados_env *const e = as_rados(file->env);
    const struct metastore_key name = object_file_appended_name(file);
    object_file_close(file);
    vv_error ignored; /* The record is then removed when the node is. */
    (void)fencing_note_open(e->writer, name.text, false, &ignored);
}

static int open_in_metastore(struct env *env, const struct location *p, const char *name,
                             struct env_file **out, uint64_t *size, vv_error *err) {
    struct buf bytes = {0};
    int status = metastore_get(as_rados(env)->writer->pool, p->name.text, &bytes, err);
    if (status == 0) status = vv_fail(err, -ENOENT, "open %s: it is not in the metastore", name);
    if (status > 0) status = object_file_of_bytes(env, name, buf_slice(&bytes), out, err);
    *size = bytes.len;
    buf_free(&bytes);
    return status;
}

static int open_file(struct env *env, const char *name, struct env_file **out, uint64_t *size,
                     vv_error *err) {
    const struct rados_env *const e = as_rados(env);
    struct pool *const pool = e->writer->pool;
    const struct location p = locate(e, name);
    if (p.is_in_metastore) return open_in_metastore(env, &p, name, out, size, err);
    const bool fences =
        is_kind(OBJECT_LOG, name) && e->writer->node && e->options.log_owner != e->writer->node;
    struct parts parts;
    if ((fences ? parts_take_over : parts_find)(pool, p.name.text, &parts, err) < 0)
        return vv_error_code(err);
    *size = parts.size;
    const bool is_once = is_kind(OBJECT_LOG, name) || e->options.is_exclusive;
    return object_file_open(env, pool, p.name.text, &parts,
                            is_once ? OBJECT_FILE_READ_ONCE : OBJECT_FILE_READ, out, err);
}

/* A file in the metastore needs the catalog lock, unless only one node ever writes it. */
static struct metastore_change begin_replacing(struct rados_env *e, const struct location *p,
                                               const char *name, bool ends_erasure) {
    uint64_t id = 0;
    if (fencing_token() || e->writer->is_exclusive) return catalog_lock_begin(e->writer);
    if (p->is_of_node || ends_erasure) return metastore_begin(e->writer);
    if (!object_parse_name(OBJECT_MANIFEST, name, &id)) return catalog_lock_begin(e->writer);
    /* A region's owner may write its manifest. The catalog's own region has none, and neither has a
     * region that the catalog does not list yet, so those two need the lock. */
    const struct metastore_change change = metastore_begin(e->writer);
    metastore_require_present(change, metastore_key(METASTORE_OWNERS, id).text);
    return change;
}

/* A pack is recorded as open meanwhile. Otherwise a master that was frozen could still store deltas
 * after its successor had removed their bases. */
static int replace_object(struct writer_id *writer, const char *name, vv_slice data,
                          vv_error *err) {
    if (fencing_note_open(writer, name, true, err) < 0 ||
        parts_replace(writer, name, data, is_kind(OBJECT_PACK_INDEX, name), err) < 0)
        return vv_error_code(err);
    vv_error ignored; /* As in close_file. */
    (void)fencing_note_open(writer, name, false, &ignored);
    return 0;
}

static int replace_file(struct env *env, const char *name, vv_slice data, vv_error *err) {
    struct rados_env *const e = as_rados(env);
    const struct location p = locate(e, name);
    if (check_may_write(e, &p, err) < 0) return vv_error_code(err);
    if (!p.is_in_metastore) return replace_object(e->writer, p.name.text, data, err);
    const bool ends_erasure = data.len == 0 && is_kind(OBJECT_ERASURES, name);
    const struct metastore_change change = begin_replacing(e, &p, name, ends_erasure);
    if (ends_erasure) metastore_put_number(change, METASTORE_ERASED, env_system_new_id());
    metastore_put(change, p.name.text, data);
    return metastore_commit(change, err);
}

static int remove_file(struct env *env, const char *name, vv_error *err) {
    struct rados_env *const e = as_rados(env);
    const struct location p = locate(e, name);
    if (check_may_write(e, &p, err) < 0) return vv_error_code(err);
    if (is_kind(OBJECT_SORTED, name) && !e->options.is_exclusive)
        return metastore_set_number(e->writer, metastore_key_named(METASTORE_TRASH, name).text,
                                    true, err);
    if (p.is_in_metastore) return replace_file(env, name, SLICE_EMPTY, err);
    if (parts_remove(e->writer, p.name.text, err) < 0) return vv_error_code(err);
    return p.is_of_node ? metastore_set_number(e->writer, p.name.text, false, err) : 0;
}

/* ---- Listing ---- */

struct listing {
    struct rados_env *env;
    env_visitor *visit;
    void *context;
};

static int visit_object(void *context, const char *name, uint64_t size, vv_error *err) {
    const struct listing *const l = context;
    /* A node's log hides the one that is written under exclusive access. */
    return locate(l->env, name).is_of_node ? 0 : l->visit(l->context, name, size, err);
}

static int visit_value(void *context, const char *name, vv_slice value, vv_error *err) {
    return visit_object(context, name, value.len, err);
}

static int visit_log_file(void *context, const char *name, vv_slice value, vv_error *err) {
    const struct listing *const l = context;
    const struct location p = locate(l->env, name);
    struct parts parts = {.size = p.is_in_metastore ? value.len : 0};
    const int status =
        p.is_in_metastore ? 0 : parts_find(l->env->writer->pool, p.name.text, &parts, err);
    return status < 0 && status != -ENOENT ? status : l->visit(l->context, name, parts.size, err);
}

static int list_log(struct listing *l, vv_error *err) {
    const uint64_t owner = l->env->options.log_owner;
    if (!owner) return 0;
    return metastore_list(l->env->writer->pool, metastore_key_under(METASTORE_LOGS, owner, "").text,
                          visit_log_file, l, err);
}

static int list_files(struct env *env, env_visitor *visit, void *context, vv_error *err) {
    struct listing l = {as_rados(env), visit, context};
    struct pool *const pool = l.env->writer->pool;
    int status = list_log(&l, err);
    if (status == 0) status = metastore_list(pool, METASTORE_FILES, visit_value, &l, err);
    if (status == 0 && l.env->options.is_exclusive)
        status = parts_list(pool, visit_object, &l, err);
    return status;
}

static int remove_listed(void *env, const char *name, uint64_t size, vv_error *err) {
    (void)size;
    return remove_file(env, name, err);
}

int env_rados_remove_log(struct env *env, vv_error *err) {
    return list_log(&(struct listing){as_rados(env), remove_listed, env}, err);
}

/* ---- Space, and the table of operations ---- */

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
        .append = object_file_append,
        .read = object_file_read,
        .sync = object_file_sync,
        .close = close_file,
        .sync_names = object_file_sync_names,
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
    return &e->env;
}
