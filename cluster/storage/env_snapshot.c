/* A read-only env over a copy of the metastore's files: env_rados_snapshot. */
#include "base/env/system.h"
#include "base/env/wrapper.h"
#include "base/vec.h"
#include "cluster/storage/env_rados.h"
#include "cluster/storage/object_file.h"
#include "cluster/time_vote.h"

struct entry {
    struct metastore_key name; /* First, so that entries compare as their names. */
    struct buf bytes;
};

struct listed_file {
    char name[OBJECT_STORE_NAME_SIZE / 2];
    uint64_t size;
};

struct snapshot {
    struct env env;
    struct pool *pool;
    VEC(struct entry) entries; /* By name. */
    bool must_list;
    VEC(struct listed_file) files;
};

static struct snapshot *as_snapshot(struct env *env) {
    return VV_CONTAINER(env, struct snapshot, env);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(left, right);
}

static struct entry *find(const struct snapshot *s, const char *name) {
    if (s->entries.len == 0) return NULL;
    return bsearch(name, s->entries.at, s->entries.len, sizeof(struct entry), compare_names);
}

static int refuse_remove(struct env *env, const char *name, vv_error *err) {
    (void)env, (void)name;
    return env_read_only_refuse(err);
}

static int replace_entry(struct env *env, const char *name, vv_slice data, vv_error *err) {
    struct entry *const entry = find(as_snapshot(env), name);
    if (!entry) return env_read_only_refuse(err);
    buf_set(&entry->bytes, data);
    return buf_check(&entry->bytes, err);
}

static int open_file(struct env *env, const char *name, struct env_file **out, uint64_t *size,
                     vv_error *err) {
    const struct snapshot *const s = as_snapshot(env);
    const struct entry *const entry = find(s, name);
    if (entry) {
        *size = entry->bytes.len;
        return object_file_of_bytes(env, name, buf_slice(&entry->bytes), out, err);
    }
    if (env_rados_is_in_metastore(name))
        return vv_fail(err, -ENOENT, "open %s: it is not in the metastore", name);
    struct parts parts;
    if (parts_find(s->pool, name, &parts, err) < 0) return vv_error_code(err);
    *size = parts.size;
    return object_file_open(env, s->pool, name, &parts, OBJECT_FILE_READ_ONCE, out, err);
}

static int add_file(void *context, const char *name, uint64_t size, vv_error *err) {
    struct snapshot *const s = context;
    struct listed_file file = {.size = size};
    memcpy(file.name, name, strlen(name));
    return VEC_PUSH(&s->files, file) ? 0 : vv_fail_memory(err);
}

static int list_files(struct env *env, env_visitor *visit, void *context, vv_error *err) {
    struct snapshot *const s = as_snapshot(env);
    int status = 0;
    for (size_t i = 0; status == 0 && i < s->entries.len; i++)
        status = visit(context, s->entries.at[i].name.text, s->entries.at[i].bytes.len, err);
    if (status == 0 && s->must_list) {
        s->files.len = 0;
        status = parts_list(s->pool, add_file, s, err);
        s->must_list = status < 0;
    }
    for (size_t i = 0; status == 0 && i < s->files.len; i++)
        status = visit(context, s->files.at[i].name, s->files.at[i].size, err);
    return status;
}

static int measure(struct env *env, struct env_space *out, vv_error *err) {
    (void)err;
    *out = pool_space(as_snapshot(env)->pool);
    return 0;
}

static void destroy(struct env *env) {
    struct snapshot *const s = as_snapshot(env);
    for (size_t i = 0; i < s->entries.len; i++) buf_free(&s->entries.at[i].bytes);
    VEC_FREE(&s->entries);
    VEC_FREE(&s->files);
    free(s);
}

static int add_entry(void *context, const char *name, vv_slice value, vv_error *err) {
    struct snapshot *const s = context;
    if (!VEC_PUSH(&s->entries, (struct entry){.name = metastore_key_named("", name)}))
        return vv_fail_memory(err);
    struct buf *const bytes = &s->entries.at[s->entries.len - 1].bytes;
    buf_set(bytes, value);
    return buf_check(bytes, err);
}

int env_rados_snapshot(struct pool *pool, bool lists_files, struct env **out, vv_error *err) {
    static const struct env_ops ops = {
        .create = env_read_only_create,
        .open = open_file,
        .resume = env_read_only_resume,
        .append = object_file_append,
        .read = object_file_read,
        .sync = object_file_sync,
        .close = object_file_close,
        .sync_names = object_file_sync_names,
        .replace = replace_entry,
        .remove = refuse_remove,
        .list = list_files,
        .space = measure,
        .room = env_read_only_room,
        .wall_ns = time_vote_wall_ns,
        .steady_ns = env_system_steady_ns,
        .asleep_ns = env_system_asleep_ns,
        .boot_id = env_system_boot_id,
        .random = env_system_random,
        .destroy = destroy,
    };
    struct snapshot *const s = malloc(sizeof *s);
    if (!s) return vv_fail_memory(err);
    *s = (struct snapshot){.env.ops = &ops, .pool = pool, .must_list = lists_files};
    if (metastore_list(pool, METASTORE_FILES, add_entry, s, err) < 0) {
        destroy(&s->env);
        return vv_error_code(err);
    }
    *out = &s->env;
    return 0;
}
