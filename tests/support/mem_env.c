#include "tests/support/mem_env.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "tests/support/mem_disk.h"
#include "tests/support/test.h"

#define DISK_BYTES (UINT64_C(64) << 30)

struct mem_env {
    struct env base;
    _Atomic int64_t wall_ns;
    _Atomic int64_t steady_ns;
    _Atomic int64_t asleep_ns;
    _Atomic uint64_t boots;
    _Atomic uint64_t sync_count;
    _Atomic uint64_t bytes_read;

    pthread_mutex_t mu; /* Guards the rest. */
    struct mem_disk disk;
    struct rng rng;
    uint64_t call_count;
    uint64_t fault_at; /* The call that fails, or 0. */
    enum mem_fault fault;
    bool halted;
    const char *action_suffix;
    void (*action)(void *context);
    void *action_context;
    char failed_sync[NAME_MAX + 1];
};

struct mem_file {
    struct env_file base;
    struct mem_object *object;
    bool writable;
};

/* What becomes of one I/O call. */
struct fate {
    int code;
    bool acts; /* Even though it fails. */
};

enum call_kind {
    CALL_READS,
    CALL_WRITES,
};

static struct mem_env *mem_env_of(struct env *env) {
    return VV_CONTAINER(env, struct mem_env, base);
}

static struct mem_file *mem_file_of(struct env_file *file) {
    return VV_CONTAINER(file, struct mem_file, base);
}

static struct mem_env *lock(struct env *env) {
    struct mem_env *const m = mem_env_of(env);
    pthread_mutex_lock(&m->mu);
    return m;
}

static void unlock(struct mem_env *m) {
    pthread_mutex_unlock(&m->mu);
}

static struct fate begin_call_locked(struct mem_env *m, enum call_kind kind) {
    if (m->halted) return (struct fate){-EIO, false};
    if (++m->call_count != m->fault_at) return (struct fate){0, true};
    m->halted = m->fault == MEM_FAULT_POWER_CUT;
    const bool is_full = m->fault == MEM_FAULT_ENOSPC || m->fault == MEM_FAULT_SHORT_WRITE;
    return (struct fate){is_full && kind == CALL_WRITES ? -ENOSPC : -EIO,
                         m->halted && rng_one_in(&m->rng, 2)};
}

static int end_call(struct mem_env *m, int code, const char *verb, const char *name,
                    vv_error *err) {
    if (code < 0) vv_error_set(err, code, "%s %s: %s", verb, name, strerror(-code));
    unlock(m);
    return code;
}

static int end_durable_call(struct mem_env *m, int code, const char *verb, const char *name,
                            vv_error *err) {
    if (code < 0 || !m->action || !strstr(name, m->action_suffix))
        return end_call(m, code, verb, name, err);
    void (*const action)(void *) = m->action;
    void *const context = m->action_context;
    m->action = NULL;
    unlock(m);
    action(context);
    return 0;
}

static struct env_file *open_locked(struct mem_env *m, struct mem_object *object, bool writable) {
    struct mem_file *const file = test_alloc(sizeof *file);
    *file = (struct mem_file){{&m->base}, object, writable};
    object->open_count++;
    return &file->base;
}

static int mem_create(struct env *env, const char *name, struct env_file **out, vv_error *err) {
    struct mem_env *const m = lock(env);
    const struct fate fate = begin_call_locked(m, CALL_WRITES);
    if (!fate.acts) return end_call(m, fate.code, "create", name, err);
    if (mem_disk_find(&m->disk, name)) return end_call(m, -EEXIST, "create", name, err);
    struct mem_object *const object = mem_disk_create(&m->disk, name);
    if (fate.code == 0) *out = open_locked(m, object, true);
    return end_call(m, fate.code, "create", name, err);
}

static int mem_open(struct env *env, const char *name, struct env_file **out, uint64_t *size,
                    vv_error *err) {
    struct mem_env *const m = lock(env);
    const int code = begin_call_locked(m, CALL_READS).code;
    struct mem_object *const object = mem_disk_find(&m->disk, name);
    if (code < 0 || !object) return end_call(m, code < 0 ? code : -ENOENT, "open", name, err);
    *out = open_locked(m, object, false);
    *size = object->bytes.len;
    return end_call(m, 0, "open", name, err);
}

static int mem_resume(struct env *env, const char *name, uint64_t size, struct env_file **out,
                      vv_error *err) {
    struct mem_env *const m = lock(env);
    const int code = begin_call_locked(m, CALL_READS).code;
    struct mem_object *const object = mem_disk_find(&m->disk, name);
    if (code < 0 || !object) return end_call(m, code < 0 ? code : -ENOENT, "reopen", name, err);
    VV_ASSERT(size <= object->bytes.len);
    mem_object_sync(object);
    object->bytes.len = object->durable_len = size;
    *out = open_locked(m, object, true);
    return end_call(m, 0, "reopen", name, err);
}

static int mem_append(struct env_file *file, vv_slice data, vv_error *err) {
    struct mem_object *const object = mem_file_of(file)->object;
    VV_ASSERT(mem_file_of(file)->writable);
    struct mem_env *const m = lock(file->env);
    const struct fate fate = begin_call_locked(m, CALL_WRITES);
    if (fate.acts)
        mem_object_append(object, data);
    else if (!m->halted && m->fault == MEM_FAULT_SHORT_WRITE)
        mem_object_append(object, slice_of(data.ptr, rng_below(&m->rng, data.len + 1)));
    return end_call(m, fate.code, "write", object->name, err);
}

static int mem_read(struct env_file *file, uint64_t offset, void *out, size_t len, vv_error *err) {
    const struct mem_object *const object = mem_file_of(file)->object;
    struct mem_env *const m = lock(file->env);
    int code = begin_call_locked(m, CALL_READS).code;
    if (code == 0 && !object->visible)
        code = mem_disk_find(&m->disk, object->name) ? -EBADMSG : -ENOENT;
    if (code == 0 && (offset > object->bytes.len || len > object->bytes.len - offset))
        code = -EBADMSG;
    if (code == 0 && len > 0) memcpy(out, object->bytes.ptr + offset, len);
    m->bytes_read += len;
    return end_call(m, code, "read", object->name, err);
}

static int mem_sync(struct env_file *file, vv_error *err) {
    struct mem_object *const object = mem_file_of(file)->object;
    struct mem_env *const m = lock(file->env);
    const struct fate fate = begin_call_locked(m, CALL_WRITES);
    if (fate.acts) {
        mem_object_sync(object);
    } else if (!m->halted) {
        mem_object_fail_sync(object, &m->rng);
        (void)snprintf(m->failed_sync, sizeof m->failed_sync, "%s", object->name);
    }
    m->sync_count++;
    return end_durable_call(m, fate.code, "sync", object->name, err);
}

static void mem_close(struct env_file *file) {
    struct mem_env *const m = lock(file->env);
    mem_file_of(file)->object->open_count--;
    unlock(m);
    free(mem_file_of(file));
}

static int mem_sync_names(struct env *env, vv_error *err) {
    struct mem_env *const m = lock(env);
    const struct fate fate = begin_call_locked(m, CALL_WRITES);
    if (fate.acts) mem_disk_sync_names(&m->disk);
    return end_call(m, fate.code, "sync", "the directory", err);
}

static void create_whole(struct mem_disk *disk, const char *name, vv_slice data) {
    struct mem_object *const object = mem_disk_create(disk, name);
    mem_object_append(object, data);
    mem_object_sync(object);
}

static int mem_replace(struct env *env, const char *name, vv_slice data, vv_error *err) {
    struct mem_env *const m = lock(env);
    const struct fate fate = begin_call_locked(m, CALL_WRITES);
    if (fate.acts || (!m->halted && fate.code == -EIO && rng_one_in(&m->rng, 2)))
        create_whole(&m->disk, name, data);
    if (fate.code == 0) mem_disk_sync_name(&m->disk, name);
    return end_durable_call(m, fate.code, "replace", name, err);
}

static int mem_remove(struct env *env, const char *name, vv_error *err) {
    struct mem_env *const m = lock(env);
    const struct fate fate = begin_call_locked(m, CALL_READS);
    struct mem_object *const object = mem_disk_find(&m->disk, name);
    if (fate.acts && object) object->visible = false;
    return end_call(m, fate.code, "remove", name, err);
}

struct listed {
    char *name;
    uint64_t size;
};

static int mem_list(struct env *env, env_visitor *visit, void *context, vv_error *err) {
    struct mem_env *const m = lock(env);
    struct listed *const listing = test_alloc(m->disk.objects.len * sizeof *listing);
    size_t count = 0;
    for (size_t i = 0; i < m->disk.objects.len; i++) {
        const struct mem_object *const object = m->disk.objects.at[i];
        if (!object->visible) continue;
        const size_t at = rng_below(&m->rng, count + 1); /* A directory has no order. */
        listing[count++] = listing[at];
        listing[at] = (struct listed){strdup(object->name), object->bytes.len};
    }
    int result = end_call(m, begin_call_locked(m, CALL_READS).code, "list", "the directory", err);
    for (size_t i = 0; i < count; i++) {
        if (result == 0) result = visit(context, listing[i].name, listing[i].size, err);
        free(listing[i].name);
    }
    free(listing);
    return result;
}

static uint64_t stored_bytes_locked(const struct mem_env *m) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < m->disk.objects.len; i++)
        if (m->disk.objects.at[i]->visible) bytes += m->disk.objects.at[i]->bytes.len;
    return bytes;
}

static int mem_space(struct env *env, struct env_space *out, vv_error *err) {
    struct mem_env *const m = lock(env);
    const int code = begin_call_locked(m, CALL_READS).code;
    const uint64_t unused = DISK_BYTES - stored_bytes_locked(m);
    if (code == 0) *out = (struct env_space){DISK_BYTES, unused, unused, 0};
    return end_call(m, code, "measure", "the disk", err);
}

static int64_t mem_wall_ns(struct env *env) {
    return mem_env_of(env)->wall_ns;
}

static enum env_room mem_room(struct env *env) {
    (void)env;
    return ROOM_TO_GROW;
}

static int64_t mem_asleep_ns(struct env *env) {
    return mem_env_of(env)->asleep_ns;
}

/* Far apart, as hashes are. */
static uint64_t mem_boot_id(struct env *env) {
    return mem_env_of(env)->boots << 48;
}

static int64_t mem_steady_ns(struct env *env) {
    return mem_env_of(env)->steady_ns;
}

static void mem_random(struct env *env, void *out, size_t len) {
    struct mem_env *const m = lock(env);
    rng_fill(&m->rng, out, len);
    unlock(m);
}

void mem_env_free(struct env *env) {
    struct mem_env *const m = mem_env_of(env);
    mem_disk_free(&m->disk);
    pthread_mutex_destroy(&m->mu);
    free(m);
}

static const struct env_ops mem_ops = {
    .create = mem_create,
    .open = mem_open,
    .resume = mem_resume,
    .append = mem_append,
    .read = mem_read,
    .sync = mem_sync,
    .close = mem_close,
    .sync_names = mem_sync_names,
    .replace = mem_replace,
    .remove = mem_remove,
    .list = mem_list,
    .space = mem_space,
    .wall_ns = mem_wall_ns,
    .steady_ns = mem_steady_ns,
    .asleep_ns = mem_asleep_ns,
    .room = mem_room,
    .boot_id = mem_boot_id,
    .random = mem_random,
    .destroy = mem_env_free,
};

struct env *mem_env_new(uint64_t seed) {
    struct mem_env *const m = test_alloc(sizeof *m);
    m->base.ops = &mem_ops;
    m->wall_ns = MEM_ENV_START_NS;
    m->steady_ns = VV_NS_PER_S;
    m->rng = rng_fork(&(struct rng){seed});
    pthread_mutex_init(&m->mu, NULL);
    return &m->base;
}

int mem_env_setup(void **state) {
    *state = mem_env_new(1);
    return 0;
}

int mem_env_teardown(void **state) {
    mem_env_free(*state);
    return 0;
}

struct env *mem_env_clone(struct env *env) {
    struct mem_env *const m = lock(env);
    struct mem_env *const clone = mem_env_of(mem_env_new(rng_next(&m->rng)));
    clone->wall_ns = m->wall_ns;
    clone->steady_ns = m->steady_ns;
    clone->asleep_ns = m->asleep_ns;
    clone->boots = m->boots;
    for (size_t i = 0; i < m->disk.objects.len; i++) {
        const struct mem_object *const object = m->disk.objects.at[i];
        if (object->visible) create_whole(&clone->disk, object->name, buf_slice(&object->bytes));
    }
    mem_disk_sync_names(&clone->disk);
    unlock(m);
    return &clone->base;
}

void mem_env_pass_time(struct env *env, int64_t ns) {
    VV_ASSERT(ns >= 0);
    mem_env_of(env)->steady_ns += ns;
    mem_env_of(env)->wall_ns += ns;
}

void mem_env_sleep(struct env *env, int64_t ns) {
    mem_env_of(env)->asleep_ns += ns;
    mem_env_pass_time(env, ns);
}

void mem_env_step_wall_clock(struct env *env, int64_t ns) {
    mem_env_of(env)->wall_ns += ns;
}

void mem_env_fail_call(struct env *env, uint64_t nth, enum mem_fault fault) {
    struct mem_env *const m = lock(env);
    m->fault_at = m->call_count + nth;
    m->fault = fault;
    unlock(m);
}

bool mem_env_disarm(struct env *env) {
    struct mem_env *const m = lock(env);
    const bool struck = m->fault_at != 0 && m->fault_at <= m->call_count;
    m->fault_at = 0;
    unlock(m);
    return struck;
}

const char *mem_env_failed_sync(struct env *env) {
    return mem_env_of(env)->failed_sync;
}

void mem_env_once_durable(struct env *env, const char *suffix, void (*action)(void *context),
                          void *context) {
    struct mem_env *const m = lock(env);
    m->action_suffix = suffix;
    m->action = action;
    m->action_context = context;
    unlock(m);
}

uint64_t mem_env_call_count(struct env *env) {
    struct mem_env *const m = lock(env);
    const uint64_t count = m->call_count;
    unlock(m);
    return count;
}

uint64_t mem_env_sync_count(struct env *env) {
    return mem_env_of(env)->sync_count;
}

uint64_t mem_env_bytes_read(struct env *env) {
    return mem_env_of(env)->bytes_read;
}

void mem_env_halt(struct env *env) {
    struct mem_env *const m = lock(env);
    m->halted = true;
    unlock(m);
}

void mem_env_resume(struct env *env) {
    struct mem_env *const m = lock(env);
    m->halted = false;
    unlock(m);
}

void mem_env_reboot(struct env *env, enum mem_loss loss) {
    struct mem_env *const m = lock(env);
    mem_disk_lose_power(&m->disk, loss, &m->rng);
    m->boots++;
    m->asleep_ns = 0;
    m->steady_ns = VV_NS_PER_S;
    m->halted = false;
    unlock(m);
}

struct buf *mem_env_content(struct env *env, const char *name) {
    struct mem_object *const object = mem_disk_find(&mem_env_of(env)->disk, name);
    return object ? &object->bytes : NULL;
}

const char *mem_env_search(struct env *env, vv_slice bytes) {
    struct mem_env *const m = lock(env);
    const char *name = NULL;
    for (size_t i = 0; !name && i < m->disk.objects.len; i++) {
        const struct mem_object *const o = m->disk.objects.at[i];
        if ((o->visible || o->name_durable) && o->bytes.len > 0 &&
            memmem(o->bytes.ptr, o->bytes.len, bytes.ptr, bytes.len))
            name = o->name;
    }
    unlock(m);
    return name;
}

uint64_t mem_env_stored_bytes(struct env *env) {
    struct mem_env *const m = lock(env);
    const uint64_t bytes = stored_bytes_locked(m);
    unlock(m);
    return bytes;
}

const char *mem_env_name(struct env *env, size_t index) {
    const struct mem_disk *const disk = &mem_env_of(env)->disk;
    for (size_t i = 0; i < disk->objects.len; i++)
        if (disk->objects.at[i]->visible && index-- == 0) return disk->objects.at[i]->name;
    return NULL;
}
