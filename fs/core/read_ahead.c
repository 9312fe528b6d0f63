/* As the reader enters one window, the thread leaves it and starts on the next. So the two share
 * the work, and never do the same. */
#include "fs/core/read_ahead.h"

#include "base/scheduler_hint.h"
#include "base/thread.h"

#define WINDOW_BYTES (2 * VV_MIB)

void read_ahead_init(struct read_ahead *r) {
    *r = (struct read_ahead){0};
    pthread_mutex_init(&r->mu, NULL);
    pthread_cond_init(&r->changed, NULL);
}

void read_ahead_destroy(struct read_ahead *r) {
    pthread_mutex_lock(&r->mu);
    r->is_stopping = true;
    r->is_outdated = true;
    pthread_cond_signal(&r->changed);
    pthread_mutex_unlock(&r->mu);
    if (r->is_running) pthread_join(r->thread, NULL);
    pthread_cond_destroy(&r->changed);
    pthread_mutex_destroy(&r->mu);
}

static void *run(void *argument) {
    struct read_ahead *const r = argument;
    scheduler_hint_set(SCHEDULER_HINT_BATCH);
    pthread_mutex_lock(&r->mu);
    while (!r->is_stopping) {
        if (!r->is_outdated) {
            pthread_cond_wait(&r->changed, &r->mu);
            continue;
        }
        const struct rows rows = {.db = r->db, .table = r->table, .scratch = r->table};
        const struct fs_ref file = r->file;
        const struct span wanted = r->wanted;
        r->is_outdated = false;
        pthread_mutex_unlock(&r->mu);
        chunks_prefetch(&rows, file, wanted, &r->is_outdated);
        pthread_mutex_lock(&r->mu);
    }
    pthread_mutex_unlock(&r->mu);
    return NULL;
}

void read_ahead_note(struct read_ahead *r, const struct rows *rows, struct fs_ref file,
                     struct span read) {
    if (span_len(read) < FS_CHUNK_BYTES) return;
    struct varve_table *const table = rows_table_of(rows, file.id);
    const uint64_t window = read.to / WINDOW_BYTES;
    pthread_mutex_lock(&r->mu);
    struct read_stream *const stream = &r->streams[file.id % VV_COUNT(r->streams)];
    if (stream->table == table && stream->id == file.id && stream->end == read.from &&
        window > read.from / WINDOW_BYTES) {
        vv_error can_do_without;
        if (!r->is_running)
            r->is_running = thread_start(&r->thread, "varve-ahead", run, r, &can_do_without) == 0;
        r->db = rows->db;
        r->table = table;
        r->file = file;
        r->wanted = (struct span){(window + 1) * WINDOW_BYTES, (window + 2) * WINDOW_BYTES};
        r->is_outdated = true;
        pthread_cond_signal(&r->changed);
    }
    *stream = (struct read_stream){table, file.id, read.to};
    pthread_mutex_unlock(&r->mu);
}
