#include "cluster/storage/object_file.h"

#include <pthread.h>
#include <stdlib.h>

#include "cluster/rados/disk_cache.h"
#include "cluster/rados/read_ahead.h"

#define WRITE_BYTES (4 * VV_MIB)
#define NEARBY_BYTES (6 * VV_MIB) /* A mount reads a file in order with a second thread ahead. */
#define STREAK_BYTES (512 * VV_KIB)
#define MAX_CACHED_BYTES (512 * VV_KIB)

enum {
    WRITES_AT_ONCE = 4,
    READ_AHEAD_AHEAD = 6,
};

struct write {
    rados_completion_t arrival;
    uint64_t end;
};

struct object_file {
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
    uint64_t streak; /* Bytes that have been read about in order. */
};

struct object_file *object_file_new(struct pool *pool, const char *name, const struct parts *parts,
                                    enum object_file_use use) {
    struct object_file *const b = malloc(sizeof *b);
    if (!b) return NULL;
    *b = (struct object_file){pool,
                              metastore_key_named("", name),
                              parts->writer,
                              use,
                              .part_count = parts->count,
                              .stored = parts->size,
                              .sent = parts->size};
    pthread_mutex_init(&b->mu, NULL);
    pthread_cond_init(&b->changed, NULL);
    return b;
}

struct metastore_key object_file_appended_name(const struct object_file *b) {
    return b->use == OBJECT_FILE_APPEND ? b->name : (struct metastore_key){""};
}

/* ---- Writing ---- */

static void note_failure_locked(struct object_file *b, int code) {
    if (b->failure.code) return;
    if (code == -ECANCELED || code == -ENOENT)
        vv_error_set(&b->failure, -ENOLCK, "write %s: another process has taken it over",
                     b->name.text);
    else
        (void)librados_fail(&b->failure, code, "write", b->name.text);
}

/* Returns once the oldest write may have ended. Unlocks meanwhile. */
static void await_write_locked(struct object_file *b) {
    if (b->is_awaited) {
        pthread_cond_wait(&b->changed, &b->mu);
        return;
    }
    const struct write oldest = b->writes[b->ended_writes % WRITES_AT_ONCE];
    b->is_awaited = true;
    pthread_mutex_unlock(&b->mu);
    rados.aio_wait_for_complete(oldest.arrival);
    const int outcome = rados.aio_get_return_value(oldest.arrival);
    rados.aio_release(oldest.arrival);
    pthread_mutex_lock(&b->mu);
    if (outcome < 0) note_failure_locked(b, outcome);
    if (!b->failure.code) b->stored = oldest.end;
    b->ended_writes++;
    b->is_awaited = false;
    pthread_cond_broadcast(&b->changed);
}

/* At its offset rather than as an append, so that it does no harm if it lands late, or twice. */
static void start_write_locked(struct object_file *b) {
    const size_t len = (size_t)VV_MIN(b->unsent.len, PART_BYTES - b->sent % PART_BYTES);
    rados_completion_t arrival = NULL;
    int status = rados.aio_create_completion2(NULL, NULL, &arrival);
    if (status == 0) {
        rados_write_op_t op = parts_begin_write(b->writer);
        rados.write_op_write(op, (const char *)b->unsent.ptr, len, b->sent % PART_BYTES);
        status =
            rados.aio_write_op_operate(op, pool_io(b->pool), arrival,
                                       part_name(b->name.text, b->part_count - 1).text, NULL, 0);
        rados.release_write_op(op);
        if (status < 0) rados.aio_release(arrival);
    }
    if (status < 0) {
        note_failure_locked(b, status);
        return;
    }
    b->sent += len;
    b->unsent.len -= len;
    memmove(b->unsent.ptr, b->unsent.ptr + len, b->unsent.len);
    b->writes[b->begun_writes++ % WRITES_AT_ONCE] = (struct write){arrival, b->sent};
}

static void send_locked(struct object_file *b, uint64_t end) {
    while (b->sent < end && !b->failure.code) {
        const bool needs_part = b->sent == b->part_count * PART_BYTES;
        if (b->begun_writes - b->ended_writes >= (needs_part ? 1 : WRITES_AT_ONCE))
            await_write_locked(b);
        else if (!needs_part)
            start_write_locked(b);
        else if (parts_add(b->pool, b->name.text, b->writer, b->part_count, &b->failure) == 0)
            b->part_count++;
    }
}

static int store_locked(struct object_file *b, uint64_t end, vv_error *err) {
    send_locked(b, end);
    while (b->stored < end && !b->failure.code) await_write_locked(b);
    return b->stored < end ? vv_fail_as(err, &b->failure) : 0;
}

static uint64_t size_locked(const struct object_file *b) {
    return b->sent + b->unsent.len;
}

int object_file_append(struct object_file *b, vv_slice data, vv_error *err) {
    VV_ASSERT(b->use == OBJECT_FILE_APPEND);
    pthread_mutex_lock(&b->mu);
    while (data.len > 0 && !b->failure.code) {
        const vv_slice piece = slice_head(data, WRITE_BYTES - b->unsent.len);
        data = slice_from(data, piece.len);
        buf_put(&b->unsent, piece);
        if (buf_check(&b->unsent, &b->failure) == 0 && b->unsent.len == WRITE_BYTES)
            send_locked(b, size_locked(b));
    }
    const int status = b->failure.code ? vv_fail_as(err, &b->failure) : 0;
    pthread_mutex_unlock(&b->mu);
    return status;
}

int object_file_sync(struct object_file *b, vv_error *err) {
    pthread_mutex_lock(&b->mu);
    const int status =
        b->failure.code ? vv_fail_as(err, &b->failure) : store_locked(b, size_locked(b), err);
    pthread_mutex_unlock(&b->mu);
    return status;
}

void object_file_close(struct object_file *b) {
    pthread_mutex_lock(&b->mu);
    send_locked(b, size_locked(b));
    while (b->ended_writes < b->begun_writes) await_write_locked(b);
    pthread_mutex_unlock(&b->mu);
    buf_free(&b->unsent);
    pthread_cond_destroy(&b->changed);
    pthread_mutex_destroy(&b->mu);
    free(b);
}

/* ---- Reading ---- */

static int fail_short(const struct object_file *b, vv_error *err) {
    return vv_fail(err, -EBADMSG, "%s is cut short", b->name.text);
}

/* How many windows this reader deserves: more, the longer it has gone on in order. */
static unsigned note_read_locked(struct object_file *b, uint64_t offset, size_t len) {
    const bool is_nearby =
        offset + NEARBY_BYTES >= b->last_read_end && offset <= b->last_read_end + NEARBY_BYTES;
    b->streak = is_nearby ? b->streak + len : 0;
    b->last_read_end = offset + len;
    return b->streak < STREAK_BYTES ? 0
                                    : (unsigned)VV_MIN(1 + b->streak / VV_MIB, READ_AHEAD_AHEAD);
}

struct reading {
    uint64_t stored;
    unsigned read_ahead;
};

static int read_in_part(const struct object_file *b, struct reading r, uint64_t position,
                        uint8_t *out, size_t len, vv_error *err) {
    const uint32_t part = (uint32_t)(position / PART_BYTES);
    const uint64_t offset = position % PART_BYTES;
    const struct metastore_key name = part_name(b->name.text, part);
    const struct window_source source = {pool_io(b->pool), name.text, b->writer + part,
                                         VV_MIN(r.stored - part * PART_BYTES, PART_BYTES)};
    struct read_ahead *const read_ahead = pool_read_ahead(b->pool);
    /* An object that was put there by other means has no writer to tell it from another. */
    const bool is_known = b->writer != 0;
    const bool is_cached = is_known && b->use != OBJECT_FILE_READ_ONCE && len <= MAX_CACHED_BYTES;
    struct disk_cache *const cache = is_cached ? pool_disk_cache(b->pool) : NULL;
    if (cache && disk_cache_get(cache, source.identity, offset, out, len)) return 0;
    if (is_known && r.read_ahead > 0) {
        read_ahead_fetch(read_ahead, &source, offset, r.read_ahead);
        if (read_ahead_read(read_ahead, source.identity, offset, out, len)) return 0;
    }
    const int got = rados.read(source.io, name.text, (char *)out, len, offset);
    if (got < 0 && got != -ENOENT) return librados_fail(err, got, "read", b->name.text);
    if (got != (int)len) return fail_short(b, err);
    if (cache) disk_cache_put(cache, source.identity, offset, slice_of(out, len));
    return 0;
}

int object_file_read(struct object_file *b, uint64_t offset, void *out, size_t len, vv_error *err) {
    pthread_mutex_lock(&b->mu);
    int status = offset + len > size_locked(b) ? fail_short(b, err) : 0;
    const bool is_in_memory = status == 0 && offset >= b->sent;
    if (is_in_memory && len > 0) memcpy(out, b->unsent.ptr + (offset - b->sent), len);
    if (status == 0 && !is_in_memory) status = store_locked(b, offset + len, err);
    const struct reading reading = {b->stored, note_read_locked(b, offset, len)};
    pthread_mutex_unlock(&b->mu);
    for (size_t done = 0, piece = 0; status == 0 && !is_in_memory && done < len; done += piece) {
        piece = (size_t)VV_MIN(len - done, PART_BYTES - (offset + done) % PART_BYTES);
        status = read_in_part(b, reading, offset + done, (uint8_t *)out + done, piece, err);
    }
    return status;
}
