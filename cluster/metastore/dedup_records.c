#include "cluster/metastore/dedup_records.h"

#include "base/bisect.h"
#include "base/cursor.h"
#include "base/env/system.h"
#include "cluster/time_vote.h"

#define DEDUP_RECORDS "receipts/"
#define KEPT_NS (2 * DEDUP_RECORDS_GOOD_NS)

vv_slice dedup_record_encode(const struct dedup_record *record, struct dedup_record_note *space) {
    store_u64(space->bytes, record->client_id);
    store_u64(space->bytes + sizeof(uint64_t), record->serial);
    store_u64(space->bytes + 2 * sizeof(uint64_t), (uint64_t)record->sum);
    return slice_of(space->bytes, sizeof space->bytes);
}

static struct dedup_record decode_note(struct cursor *c) {
    struct dedup_record record = {.client_id = cursor_u64(c)};
    record.serial = cursor_u64(c);
    record.sum = (int64_t)cursor_u64(c);
    return record;
}

void dedup_records_init(struct dedup_records *r) {
    *r = (struct dedup_records){0};
    pthread_mutex_init(&r->mu, NULL);
}

void dedup_records_destroy(struct dedup_records *r) {
    VEC_FREE(&r->all);
    pthread_mutex_destroy(&r->mu);
}

static size_t seek_locked(const struct dedup_records *r, uint64_t client_id) {
    size_t i;
    BISECT(i, r->all.len, r->all.at[i].client_id < client_id);
    return i;
}

struct dedup_record dedup_records_find(struct dedup_records *r, uint64_t client_id) {
    pthread_mutex_lock(&r->mu);
    const size_t i = seek_locked(r, client_id);
    const bool has = i < r->all.len && r->all.at[i].client_id == client_id;
    const struct dedup_record found = has ? r->all.at[i] : (struct dedup_record){0};
    pthread_mutex_unlock(&r->mu);
    return found;
}

int dedup_records_reserve(struct dedup_records *r, vv_error *err) {
    pthread_mutex_lock(&r->mu);
    const bool has_room = VEC_RESERVE(&r->all, r->all.len + 1);
    pthread_mutex_unlock(&r->mu);
    return has_room ? 0 : vv_fail_memory(err);
}

void dedup_records_add(struct dedup_records *r, struct dedup_record record) {
    if (!record.issued) record.issued = time_vote_wall_ns(NULL);
    pthread_mutex_lock(&r->mu);
    const size_t i = seek_locked(r, record.client_id);
    if (i == r->all.len || r->all.at[i].client_id != record.client_id) {
        VV_ASSERT(r->all.len < r->all.capacity);
        memmove(&r->all.at[i + 1], &r->all.at[i], (r->all.len++ - i) * sizeof record);
        r->all.at[i] = record;
    } else if (r->all.at[i].serial < record.serial) {
        r->all.at[i] = record;
    }
    pthread_mutex_unlock(&r->mu);
}

static int add_decoded(struct dedup_records *r, struct dedup_record record, const struct cursor *c,
                       vv_error *err) {
    if (c->bad) return vv_fail(err, -EBADMSG, "a dedup record is malformed");
    if (dedup_records_reserve(r, err) < 0) return vv_error_code(err);
    dedup_records_add(r, record);
    return 0;
}

int dedup_records_replay(struct dedup_records *r, vv_slice note, int64_t time, vv_error *err) {
    struct cursor c = cursor_over(note);
    struct dedup_record record = decode_note(&c);
    record.time = time;
    return add_decoded(r, record, &c, err);
}

void dedup_records_encode(struct dedup_records *r, int64_t flushed, struct buf *out) {
    const int64_t now = time_vote_wall_ns(NULL);
    buf_put_u64(out, (uint64_t)now);
    buf_put_u64(out, (uint64_t)flushed);
    pthread_mutex_lock(&r->mu);
    size_t kept = 0;
    for (size_t i = 0; i < r->all.len; i++) {
        const struct dedup_record record = r->all.at[i];
        if (record.issued < now - KEPT_NS) continue;
        r->all.at[kept++] = record;
        buf_put(out, dedup_record_encode(&record, &(struct dedup_record_note){0}));
        buf_put_u64(out, (uint64_t)record.time);
        buf_put_u64(out, (uint64_t)record.issued);
    }
    r->all.len = kept;
    pthread_mutex_unlock(&r->mu);
}

int dedup_records_store(struct writer_id *writer, uint64_t node, const struct buf *encoded,
                        vv_error *err) {
    if (buf_check(encoded, err) < 0) return vv_error_code(err);
    return metastore_set(writer, metastore_key(DEDUP_RECORDS, node).text, buf_slice(encoded), err);
}

int dedup_records_save(struct dedup_records *r, int64_t flushed, struct writer_id *writer,
                       uint64_t node, vv_error *err) {
    struct buf encoded = {0};
    dedup_records_encode(r, flushed, &encoded);
    const int status = dedup_records_store(writer, node, &encoded, err);
    buf_free(&encoded);
    return status;
}

int dedup_records_load(struct dedup_records *r, struct pool *pool, uint64_t node, vv_error *err) {
    struct buf value = {0};
    int found = metastore_get(pool, metastore_key(DEDUP_RECORDS, node).text, &value, err);
    struct cursor c = cursor_over(buf_slice(&value));
    (void)cursor_u64(&c);
    r->flushed = (int64_t)cursor_u64(&c);
    while (found > 0 && cursor_more(&c)) {
        struct dedup_record record = decode_note(&c);
        record.time = (int64_t)cursor_u64(&c);
        record.issued = (int64_t)cursor_u64(&c);
        if (add_decoded(r, record, &c, err) < 0) found = vv_error_code(err);
    }
    buf_free(&value);
    return found;
}

struct clearing {
    struct writer_id *writer;
    const node_list *present;
};

static int remove_if_old(void *context, const char *name, vv_slice value, vv_error *err) {
    const struct clearing *const c = context;
    struct cursor fields = cursor_over(value);
    const bool is_old = (int64_t)cursor_u64(&fields) < time_vote_wall_ns(NULL) - KEPT_NS;
    const uint64_t node = metastore_id_of(name);
    if (!is_old || membership_among(c->present, node)) return 0;
    return metastore_set(c->writer, metastore_key(DEDUP_RECORDS, node).text, SLICE_EMPTY, err);
}

int dedup_records_remove_old(struct writer_id *writer, const node_list *present, vv_error *err) {
    return metastore_list(writer->pool, DEDUP_RECORDS, remove_if_old,
                          &(struct clearing){writer, present}, err);
}
