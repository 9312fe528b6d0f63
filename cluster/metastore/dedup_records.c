#include "cluster/metastore/dedup_records.h"

#include "base/cursor.h"
#include "base/env/system.h"
#include "cluster/time_vote.h"

#define RECEIPTS "receipts/"
#define KEPT_NS (2 * RECEIPTS_GOOD_NS)

vv_slice receipt_encode(const struct receipt *receipt, struct receipt_note *space) {
    store_u64(space->bytes, receipt->lane);
    store_u64(space->bytes + sizeof(uint64_t), receipt->serial);
    store_u64(space->bytes + 2 * sizeof(uint64_t), (uint64_t)receipt->sum);
    return slice_of(space->bytes, sizeof space->bytes);
}

static struct receipt decode_note(struct cursor *c) {
    struct receipt receipt = {.lane = cursor_u64(c)};
    receipt.serial = cursor_u64(c);
    receipt.sum = (int64_t)cursor_u64(c);
    return receipt;
}

void receipts_init(struct receipts *r) {
    *r = (struct receipts){0};
    pthread_mutex_init(&r->mu, NULL);
}

void receipts_destroy(struct receipts *r) {
    VEC_FREE(&r->all);
    pthread_mutex_destroy(&r->mu);
}

static size_t seek_locked(const struct receipts *r, uint64_t lane) {
    size_t low = 0;
    for (size_t high = r->all.len; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (r->all.at[middle].lane < lane)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct receipt receipts_find(struct receipts *r, uint64_t lane) {
    pthread_mutex_lock(&r->mu);
    const size_t i = seek_locked(r, lane);
    const bool has = i < r->all.len && r->all.at[i].lane == lane;
    const struct receipt found = has ? r->all.at[i] : (struct receipt){0};
    pthread_mutex_unlock(&r->mu);
    return found;
}

int receipts_reserve(struct receipts *r, vv_error *err) {
    pthread_mutex_lock(&r->mu);
    const bool has_room = VEC_RESERVE(&r->all, r->all.len + 1);
    pthread_mutex_unlock(&r->mu);
    return has_room ? 0 : vv_fail_memory(err);
}

void receipts_add(struct receipts *r, struct receipt receipt) {
    if (!receipt.issued) receipt.issued = time_vote_wall_ns(NULL);
    pthread_mutex_lock(&r->mu);
    const size_t i = seek_locked(r, receipt.lane);
    if (i == r->all.len || r->all.at[i].lane != receipt.lane) {
        VV_ASSERT(r->all.len < r->all.capacity);
        memmove(&r->all.at[i + 1], &r->all.at[i], (r->all.len++ - i) * sizeof receipt);
        r->all.at[i] = receipt;
    } else if (r->all.at[i].serial < receipt.serial) {
        r->all.at[i] = receipt;
    }
    pthread_mutex_unlock(&r->mu);
}

static int add_decoded(struct receipts *r, struct receipt receipt, const struct cursor *c,
                       vv_error *err) {
    if (c->bad) return vv_fail(err, -EBADMSG, "malformed receipt");
    if (receipts_reserve(r, err) < 0) return vv_error_code(err);
    receipts_add(r, receipt);
    return 0;
}

int receipts_replay(struct receipts *r, vv_slice note, int64_t time, vv_error *err) {
    struct cursor c = cursor_over(note);
    struct receipt receipt = decode_note(&c);
    receipt.time = time;
    return add_decoded(r, receipt, &c, err);
}

void receipts_encode(struct receipts *r, int64_t flushed, struct buf *out) {
    const int64_t now = time_vote_wall_ns(NULL);
    buf_put_u64(out, (uint64_t)now);
    buf_put_u64(out, (uint64_t)flushed);
    pthread_mutex_lock(&r->mu);
    size_t kept = 0;
    for (size_t i = 0; i < r->all.len; i++) {
        const struct receipt receipt = r->all.at[i];
        if (receipt.issued < now - KEPT_NS) continue;
        r->all.at[kept++] = receipt;
        buf_put(out, receipt_encode(&receipt, &(struct receipt_note){0}));
        buf_put_u64(out, (uint64_t)receipt.time);
        buf_put_u64(out, (uint64_t)receipt.issued);
    }
    r->all.len = kept;
    pthread_mutex_unlock(&r->mu);
}

static int put(struct author *author, uint64_t member, vv_slice value, vv_error *err) {
    const struct board_change change = board_begin(author);
    board_put(change, board_key(RECEIPTS, member).text, value);
    return board_commit(change, err);
}

int receipts_store(struct author *author, uint64_t member, const struct buf *encoded,
                   vv_error *err) {
    return buf_check(encoded, err) < 0 ? vv_error_code(err)
                                       : put(author, member, buf_slice(encoded), err);
}

int receipts_save(struct receipts *r, int64_t flushed, struct author *author, uint64_t member,
                  vv_error *err) {
    struct buf encoded = {0};
    receipts_encode(r, flushed, &encoded);
    const int status = receipts_store(author, member, &encoded, err);
    buf_free(&encoded);
    return status;
}

int receipts_load(struct receipts *r, struct pool *pool, uint64_t member, vv_error *err) {
    struct buf value = {0};
    int found = board_get(pool, board_key(RECEIPTS, member).text, &value, err);
    struct cursor c = cursor_over(buf_slice(&value));
    (void)cursor_u64(&c);
    r->flushed = (int64_t)cursor_u64(&c);
    while (found > 0 && cursor_more(&c)) {
        struct receipt receipt = decode_note(&c);
        receipt.time = (int64_t)cursor_u64(&c);
        receipt.issued = (int64_t)cursor_u64(&c);
        if (add_decoded(r, receipt, &c, err) < 0) found = vv_error_code(err);
    }
    buf_free(&value);
    return found;
}

struct clearing {
    struct author *author;
    const member_list *present;
};

static int remove_if_old(void *context, const char *name, vv_slice value, vv_error *err) {
    const struct clearing *const c = context;
    struct cursor fields = cursor_over(value);
    const bool is_old = (int64_t)cursor_u64(&fields) < time_vote_wall_ns(NULL) - KEPT_NS;
    const uint64_t member = board_id_of(name);
    return is_old && !roster_among(c->present, member) ? put(c->author, member, SLICE_EMPTY, err)
                                                       : 0;
}

int receipts_remove_old(struct author *author, const member_list *present, vv_error *err) {
    return board_list(author->pool, RECEIPTS, remove_if_old, &(struct clearing){author, present},
                      err);
}
