#include "cluster/metastore/owners.h"

#include "base/clock.h"
#include "cluster/metastore/catalog_lock.h"

enum {
    RECORDS_A_CHANGE = 256
};

struct encoded {
    uint8_t bytes[3 * sizeof(uint64_t)];
};

static vv_slice encode(const struct ownership *record, struct encoded *space) {
    store_u64(space->bytes, record->member);
    store_u64(space->bytes + sizeof(uint64_t), (uint64_t)record->last_commit);
    store_u64(space->bytes + 2 * sizeof(uint64_t), (uint64_t)record->floor);
    return slice_of(space->bytes, record->member || record->floor ? sizeof space->bytes : 0);
}

static int add_record(void *list, const char *name, vv_slice value, vv_error *err) {
    struct cursor c = cursor_over(value);
    struct ownership record = {.region = board_id_of(name), .member = cursor_u64(&c)};
    record.last_commit = clock_time_get(&c);
    record.floor = clock_time_get(&c);
    if (!cursor_done(&c))
        return vv_fail(err, -EBADMSG, "the board's " BOARD_OWNERS "%s is malformed", name);
    return VEC_PUSH((ownership_list *)list, record) ? 0 : vv_fail_memory(err);
}

int owners_read(struct pool *pool, ownership_list *out, vv_error *err) {
    out->len = 0;
    return board_list(pool, BOARD_OWNERS, add_record, out, err);
}

int owners_write(struct author *author, const struct ownership *records, size_t count,
                 vv_error *err) {
    for (size_t done = 0; done < count;) {
        /* A split or a merge has the pen. A member hands its own regions over without. */
        const struct board_change change = pen_token() ? pen_begin(author) : board_begin(author);
        for (const size_t end = VV_MIN(done + RECORDS_A_CHANGE, count); done < end; done++)
            board_put(change, board_key(BOARD_OWNERS, records[done].region).text,
                      encode(&records[done], &(struct encoded){0}));
        if (board_commit(change, err) < 0) return vv_error_code(err);
    }
    return 0;
}

int owners_reassign(struct author *author, const struct ownership *record, uint64_t member,
                    vv_error *err) {
    const struct board_key key = board_key(BOARD_OWNERS, record->region);
    struct ownership next = *record;
    next.member = member;
    const struct board_change change = board_begin(author);
    board_require(change, key.text, encode(record, &(struct encoded){0}));
    board_put(change, key.text, encode(&next, &(struct encoded){0}));
    return board_commit(change, err);
}

int owners_delete(struct author *author, uint64_t region, vv_error *err) {
    const struct board_change change = pen_begin(author);
    board_delete(change, board_key(BOARD_OWNERS, region).text);
    return board_commit(change, err);
}
