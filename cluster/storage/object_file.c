#include "cluster/storage/object_file.h"

#include <pthread.h>
#include <stdlib.h>

#define WRITE_BYTES (4 * VV_MIB)
#define NEARBY_BYTES (6 * VV_MIB) /* A mount's two threads read this far apart. */
#define STREAK_BYTES (512 * VV_KIB)
#define MAX_CACHED_BYTES (512 * VV_KIB)

enum {
    WRITES_AT_ONCE = 4,
    WINDOWS_AHEAD = 6,
};

struct write {
    struct completion *completion;
    uint64_t end;
};

struct object_file {
    struct env_file file;
    struct pool *pool;
    struct metastore_key name;
    uint64_t writer;
    enum object_file_use use;

    pthread_mutex_t mu; /* Guards the rest. Not held while waiting for a write. */
    pthread_cond_t changed;
    uint32_t part_count;
    uint64_t stored;                     /* Ceph has the bytes up to here, */
    uint64_t sent;                       /* those up to here are on their way, */
    struct buf unsent;                   /* and these follow. */
    struct write writes[WRITES_AT_ONCE]; /* A ring. */
    uint64_t begun_writes;
    uint64_t ended_writes;
    bool is_awaited;  /* A thread is waiting for the oldest. */
    vv_error failure; /* Its code is 0 until there is one. */
    uint64_t last_read_end;
    uint64_t streak; /* Bytes that have been read more or less in order. */
};

static struct object_file *as_object_file(struct env_file *file) {
    return VV_CONTAINER(file, struct object_file, file);
}

int object_file_open(struct env *env, struct pool *pool, const char *name,
                     const struct parts *parts, enum object_file_use use, struct env_file **out,
                     vv_error *err) {
    struct object_file *const f = malloc(sizeof *f);
    if (!f) return vv_fail_memory(err);
    *f = (struct object_file){{env},
                              pool,
                              metastore_key_named("", name),
                              parts->writer,
                              use,
                              .part_count = parts->count,
                              .stored = parts->size,
                              .sent = parts->size};
    pthread_mutex_init(&f->mu, NULL);
    pthread_cond_init(&f->changed, NULL);
    *out = &f->file;
    return 0;
}

/* Reads find the bytes in the buffer, which only a file that is open for appending ever sends. */
int object_file_of_bytes(struct env *env, const char *name, vv_slice bytes, struct env_file **out,
                         vv_error *err) {
    struct buf copy = {0};
    buf_set(&copy, bytes);
    if (buf_check(&copy, err) < 0 ||
        object_file_open(env, NULL, name, &(struct parts){0}, OBJECT_FILE_READ, out, err) < 0) {
        buf_free(&copy);
        return vv_error_code(err);
    }
    as_object_file(*out)->unsent = copy;
    return 0;
}

struct metastore_key object_file_appended_name(struct env_file *file) {
    const struct object_file *const f = as_object_file(file);
    return f->use == OBJECT_FILE_APPEND ? f->name : (struct metastore_key){""};
}

/* ---- Writing ---- */

static void note_failure_locked(struct object_file *f, int code) {
    if (f->failure.code) return;
    if (code == -ECANCELED || code == -ENOENT)
        vv_error_set(&f->failure, -ENOLCK, "write %s: another process has taken it over",
                     f->name.text);
    else
        (void)object_store_fail(&f->failure, code, "write", f->name.text);
}

/* Returns once the oldest write may have ended. Unlocks meanwhile. */
static void await_write_locked(struct object_file *f) {
    if (f->is_awaited) {
        pthread_cond_wait(&f->changed, &f->mu);
        return;
    }
    const struct write oldest = f->writes[f->ended_writes % WRITES_AT_ONCE];
    f->is_awaited = true;
    pthread_mutex_unlock(&f->mu);
    const int outcome = completion_wait(oldest.completion);
    completion_free(oldest.completion);
    pthread_mutex_lock(&f->mu);
    if (outcome < 0) note_failure_locked(f, outcome);
    if (!f->failure.code) f->stored = oldest.end;
    f->ended_writes++;
    f->is_awaited = false;
    pthread_cond_broadcast(&f->changed);
}

/* It names its offset, unlike an append, so that it does no harm if it lands late, or twice. */
static void start_write_locked(struct object_file *f) {
    const size_t len = (size_t)VV_MIN(f->unsent.len, PART_BYTES - f->sent % PART_BYTES);
    struct transaction *const t = parts_begin_write(f->writer);
    transaction_add(t, (struct step){STEP_WRITE, .value = slice_of(f->unsent.ptr, len),
                                     .offset = f->sent % PART_BYTES});
    struct completion *completion = NULL;
    const int status = transaction_start(
        t, f->pool->objects, part_name(f->name.text, f->part_count - 1).text, &completion);
    if (status < 0) {
        note_failure_locked(f, status);
        return;
    }
    f->sent += len;
    f->unsent.len -= len;
    memmove(f->unsent.ptr, f->unsent.ptr + len, f->unsent.len);
    f->writes[f->begun_writes++ % WRITES_AT_ONCE] = (struct write){completion, f->sent};
}

static void send_locked(struct object_file *f, uint64_t end) {
    while (f->sent < end && !f->failure.code) {
        const bool needs_part = f->sent == f->part_count * PART_BYTES;
        if (f->begun_writes - f->ended_writes >= (needs_part ? 1 : WRITES_AT_ONCE))
            await_write_locked(f);
        else if (!needs_part)
            start_write_locked(f);
        else if (parts_add(f->pool, f->name.text, f->writer, f->part_count, &f->failure) == 0)
            f->part_count++;
    }
}

static int store_locked(struct object_file *f, uint64_t end, vv_error *err) {
    send_locked(f, end);
    while (f->stored < end && !f->failure.code) await_write_locked(f);
    return f->stored < end ? vv_fail_as(err, &f->failure) : 0;
}

static uint64_t size_locked(const struct object_file *f) {
    return f->sent + f->unsent.len;
}

int object_file_append(struct env_file *file, vv_slice data, vv_error *err) {
    struct object_file *const f = as_object_file(file);
    VV_ASSERT(f->use == OBJECT_FILE_APPEND);
    pthread_mutex_lock(&f->mu);
    while (data.len > 0 && !f->failure.code) {
        const vv_slice piece = slice_head(data, WRITE_BYTES - f->unsent.len);
        data = slice_from(data, piece.len);
        buf_put(&f->unsent, piece);
        if (buf_check(&f->unsent, &f->failure) == 0 && f->unsent.len == WRITE_BYTES)
            send_locked(f, size_locked(f));
    }
    const int status = f->failure.code ? vv_fail_as(err, &f->failure) : 0;
    pthread_mutex_unlock(&f->mu);
    return status;
}

int object_file_sync(struct env_file *file, vv_error *err) {
    struct object_file *const f = as_object_file(file);
    if (f->use != OBJECT_FILE_APPEND) return 0;
    pthread_mutex_lock(&f->mu);
    const int status =
        f->failure.code ? vv_fail_as(err, &f->failure) : store_locked(f, size_locked(f), err);
    pthread_mutex_unlock(&f->mu);
    return status;
}

void object_file_close(struct env_file *file) {
    struct object_file *const f = as_object_file(file);
    pthread_mutex_lock(&f->mu);
    if (f->use == OBJECT_FILE_APPEND) send_locked(f, size_locked(f));
    while (f->ended_writes < f->begun_writes) await_write_locked(f);
    pthread_mutex_unlock(&f->mu);
    buf_free(&f->unsent);
    pthread_cond_destroy(&f->changed);
    pthread_mutex_destroy(&f->mu);
    free(f);
}

/* Ceph answers a creation or a removal only once it is durable. */
int object_file_sync_names(struct env *env, vv_error *err) {
    (void)env, (void)err;
    return 0;
}

/* ---- Reading ---- */

static int fail_short(const struct object_file *f, vv_error *err) {
    return vv_fail(err, -EBADMSG, "%s is cut short", f->name.text);
}

/* Returns how many windows to read ahead: more, the longer the reads have gone on in order. */
static unsigned note_read_locked(struct object_file *f, uint64_t offset, size_t len) {
    const bool is_nearby =
        offset + NEARBY_BYTES >= f->last_read_end && offset <= f->last_read_end + NEARBY_BYTES;
    f->streak = is_nearby ? f->streak + len : 0;
    f->last_read_end = offset + len;
    return f->streak < STREAK_BYTES ? 0 : (unsigned)VV_MIN(1 + f->streak / VV_MIB, WINDOWS_AHEAD);
}

struct reading {
    uint64_t stored;
    unsigned windows;
};

static int read_in_part(const struct object_file *f, struct reading r, uint64_t position,
                        uint8_t *out, size_t len, vv_error *err) {
    const uint32_t part = (uint32_t)(position / PART_BYTES);
    const uint64_t offset = position % PART_BYTES;
    const struct metastore_key name = part_name(f->name.text, part);
    const struct read_ahead_source source = {name.text, f->writer + part,
                                             VV_MIN(r.stored - part * PART_BYTES, PART_BYTES)};

    /* The caches tell objects apart by their writer, which one put there by other means lacks. */
    const bool is_known = f->writer != 0;
    const bool is_cached = is_known && f->use != OBJECT_FILE_READ_ONCE && len <= MAX_CACHED_BYTES;
    struct disk_cache *const cache = is_cached ? f->pool->disk_cache : NULL;
    if (cache && disk_cache_get(cache, source.identity, offset, out, len)) return 0;
    if (is_known && r.windows > 0) {
        read_ahead_fetch(f->pool->read_ahead, &source, offset, r.windows);
        if (read_ahead_read(f->pool->read_ahead, source.identity, offset, out, len)) return 0;
    }
    const int got = object_store_read(f->pool->objects, name.text, offset, out, len);
    if (got < 0 && got != -ENOENT) return object_store_fail(err, got, "read", f->name.text);
    if (got != (int)len) return fail_short(f, err);
    if (cache) disk_cache_put(cache, source.identity, offset, slice_of(out, len));
    return 0;
}

int object_file_read(struct env_file *file, uint64_t offset, void *out, size_t len, vv_error *err) {
    struct object_file *const f = as_object_file(file);
    pthread_mutex_lock(&f->mu);
    int status = offset > size_locked(f) || len > size_locked(f) - offset ? fail_short(f, err) : 0;
    const bool is_in_memory = status == 0 && offset >= f->sent;
    if (is_in_memory && len > 0) memcpy(out, f->unsent.ptr + (offset - f->sent), len);
    if (status == 0 && !is_in_memory) status = store_locked(f, offset + len, err);
    const struct reading reading = {f->stored, note_read_locked(f, offset, len)};
    pthread_mutex_unlock(&f->mu);
    for (size_t done = 0, piece = 0; status == 0 && !is_in_memory && done < len; done += piece) {
        piece = (size_t)VV_MIN(len - done, PART_BYTES - (offset + done) % PART_BYTES);
        status = read_in_part(f, reading, offset + done, (uint8_t *)out + done, piece, err);
    }
    return status;
}
