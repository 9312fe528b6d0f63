#include "cluster/metastore/catalog_lock.h"

#include "base/env/system.h"
#include "base/thread.h"

#define HOLDER "holder"
#define PATIENCE_NS (5 * VV_NS_PER_S)

enum {
    POLL_MS = 5
};

static _Thread_local uint64_t held;

uint64_t pen_token(void) {
    return held;
}

struct board_change pen_begin(struct author *author) {
    struct board_change change = board_begin(author);
    if (held) board_require_number(change, BOARD_PEN, held);
    change.lacks_pen = !held && !author->is_exclusive;
    return change;
}

/* Makes `token` the pen's, provided that the board's `key` is `expected`. */
static int pass_if(struct author *author, const char *key, uint64_t expected, uint64_t token,
                   vv_error *err) {
    const struct board_change change = board_begin(author);
    board_require_number(change, key, expected);
    board_put_number(change, BOARD_PEN, token);
    board_put_number(change, HOLDER, token ? author->member : 0);
    return board_commit(change, err);
}

static int revoke_if(struct author *author, const char *key, uint64_t expected, vv_error *err) {
    const int status = pass_if(author, key, expected, 0, err);
    return status == -EAGAIN ? 0 : status;
}

int pen_revoke(struct author *author, uint64_t token, vv_error *err) {
    return revoke_if(author, BOARD_PEN, token, err);
}

int pen_revoke_from(struct author *author, uint64_t member, vv_error *err) {
    return revoke_if(author, HOLDER, member, err);
}

int pen_await(struct author *author, vv_error *err) {
    const int64_t deadline_ns = thread_now_ns() + PATIENCE_NS;
    uint64_t first = 0;
    if (board_get_number(author->pool, BOARD_PEN, &first, err) < 0) return vv_error_code(err);
    for (uint64_t token = first; token != 0 && token == first;) {
        if (thread_now_ns() >= deadline_ns) return pen_revoke(author, token, err);
        thread_sleep_ms(POLL_MS);
        if (board_get_number(author->pool, BOARD_PEN, &token, err) < 0) return vv_error_code(err);
    }
    return 0;
}

int pen_take(struct author *author, vv_error *err) {
    VV_ASSERT(held == 0);
    const uint64_t token = env_system_new_id();
    int status = 0;
    while ((status = pass_if(author, BOARD_PEN, 0, token, err)) == -EAGAIN)
        if (pen_await(author, err) < 0) return vv_error_code(err);
    if (status == 0) held = token;
    return status;
}

int pen_put_down(struct author *author, vv_error *err) {
    const uint64_t token = held;
    held = 0;
    return pass_if(author, BOARD_PEN, token, 0, err);
}
