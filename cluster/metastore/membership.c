#include "cluster/metastore/membership.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/env/object.h"
#include "base/env/system.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/rados/env_rados.h"

#define MEMBERS "member/"
#define CEILINGS "ceiling/"
#define FLOOR "floor"
#define REWINDS "rewinds"
#define EDITION "roster"

const char *role_name(enum role role) {
    static const char *const names[] = {[ROLE_SERVER] = "regionserver",
                                        [ROLE_MOUNT] = "mount",
                                        [ROLE_MASTER] = "master",
                                        [ROLE_SOLE] = "command"};
    return names[role];
}

static void get_text(struct cursor *c, char *out, size_t size) {
    const vv_slice text = cursor_sized(c);
    (void)snprintf(out, size, "%.*s", (int)text.len, text.len ? (const char *)text.ptr : "");
}

static int decode(uint64_t id, vv_slice value, struct member_record *out, vv_error *err) {
    struct cursor c = cursor_over(value);
    *out =
        (struct member_record){.id = id, .role = cursor_bounded(&c, ROLE_SOLE), .is_fenced = true};
    get_text(&c, out->endpoint.text, sizeof out->endpoint.text);
    get_text(&c, out->host, sizeof out->host);
    out->pid = cursor_bounded(&c, UINT32_MAX);
    return c.bad ? vv_fail(err, -EBADMSG, "a member's record on the board is malformed") : 0;
}

static int add_member(void *list, const char *name, vv_slice value, vv_error *err) {
    struct member_record record;
    if (decode(board_id_of(name), value, &record, err) < 0) return vv_error_code(err);
    return VEC_PUSH((member_list *)list, record) ? 0 : vv_fail_memory(err);
}

static struct member_record *find(const member_list *members, uint64_t id) {
    if (members->len == 0) return NULL;
    return bsearch(&id, members->at, members->len, sizeof *members->at, object_compare_ids);
}

const struct member_record *roster_among(const member_list *members, uint64_t id) {
    return find(members, id);
}

static int note_alive(void *list, const char *name, vv_slice value, vv_error *err) {
    (void)value, (void)err;
    struct member_record *const record = find(list, board_id_of(name));
    if (record) record->is_fenced = false;
    return 0;
}

int roster_list(struct pool *pool, member_list *out, vv_error *err) {
    out->len = 0;
    if (board_list(pool, MEMBERS, add_member, out, err) < 0) return vv_error_code(err);
    return board_list(pool, BOARD_ALIVE, note_alive, out, err);
}

int roster_find(struct pool *pool, uint64_t id, struct member_record *out, vv_error *err) {
    struct buf value = {0};
    uint64_t is_alive = false;
    int found = board_get(pool, board_key(MEMBERS, id).text, &value, err);
    if (found > 0 && (decode(id, buf_slice(&value), out, err) < 0 ||
                      board_get_number(pool, board_key(BOARD_ALIVE, id).text, &is_alive, err) < 0))
        found = vv_error_code(err);
    if (found > 0) out->is_fenced = !is_alive;
    buf_free(&value);
    return found;
}

/* It only needs the pen to be free. Nobody would know to free it from one who died before it was on
 * the roster. */
static int enter(struct author *author, uint64_t id, vv_slice record, vv_error *err) {
    const struct board_change change = board_begin(author);
    board_require_number(change, BOARD_PEN, 0);
    board_put(change, board_key(MEMBERS, id).text, record);
    board_put_number(change, board_key(BOARD_ALIVE, id).text, true);
    board_put_number(change, EDITION, env_system_new_id());
    return board_commit(change, err);
}

int roster_join(struct author *author, uint64_t id, enum role role, const struct endpoint *endpoint,
                vv_error *err) {
    char host[sizeof((struct member_record){0}).host] = "";
    (void)gethostname(host, sizeof host - 1);
    struct buf record = {0};
    buf_put_varint(&record, role);
    buf_put_sized(&record, slice_of_string(endpoint ? endpoint->text : ""));
    buf_put_sized(&record, slice_of_string(host));
    buf_put_varint(&record, (uint64_t)getpid());
    int status = buf_check(&record, err);
    while (status == 0 && (status = enter(author, id, buf_slice(&record), err)) == -EAGAIN)
        status = pen_await(author, err);
    buf_free(&record);
    if (status == 0) author->member = id;
    return status;
}

int roster_check_open(struct pool *pool, struct lease *lease, vv_error *err) {
    member_list members = {0};
    int is_taken = lease_is_locked(lease, LOCK_SOLE, true, err);
    if (is_taken == 0) is_taken = roster_list(pool, &members, err);
    for (size_t i = 0; is_taken == 0 && i < members.len; i++)
        is_taken = members.at[i].role == ROLE_SOLE;
    VEC_FREE(&members);
    if (is_taken <= 0) return is_taken;
    return vv_fail(err, -EBUSY,
                   "a command has the store to itself, or has died and awaits a master");
}

int roster_fence(struct author *author, uint64_t id, vv_error *err) {
    const struct board_change change = board_begin(author);
    board_delete(change, board_key(BOARD_ALIVE, id).text);
    if (board_commit(change, err) < 0 || pen_revoke_from(author, id, err) < 0)
        return vv_error_code(err);
    return env_rados_fence_packs(author, id, err);
}

int roster_remove(struct author *author, uint64_t id, vv_error *err) {
    if (env_rados_fence_packs(author, id, err) < 0) return vv_error_code(err);
    const struct board_change change = board_begin(author);
    board_delete(change, board_key(BOARD_ALIVE, id).text);
    board_delete(change, board_key(CEILINGS, id).text);
    board_delete(change, board_key(MEMBERS, id).text);
    board_put_number(change, EDITION, env_system_new_id());
    return board_commit(change, err);
}

int roster_get_edition(struct pool *pool, uint64_t *out, vv_error *err) {
    return board_get_number(pool, EDITION, out, err) < 0 ? vv_error_code(err) : 0;
}

int roster_set_ceiling(struct author *author, uint64_t id, int64_t time, vv_error *err) {
    const struct board_change change = board_begin(author);
    board_put_number(change, board_key(CEILINGS, id).text, (uint64_t)time);
    return board_commit(change, err);
}

static int get_time(struct pool *pool, const char *key, int64_t *time, vv_error *err) {
    uint64_t number = 0;
    if (board_get_number(pool, key, &number, err) < 0) return vv_error_code(err);
    if (number > CLOCK_LATEST) return vv_fail(err, -EBADMSG, "the board's '%s' is malformed", key);
    *time = (int64_t)number;
    return 0;
}

int roster_get_ceiling(struct pool *pool, uint64_t id, int64_t *time, vv_error *err) {
    return get_time(pool, board_key(CEILINGS, id).text, time, err);
}

int roster_get_floor(struct pool *pool, int64_t *time, vv_error *err) {
    return get_time(pool, FLOOR, time, err);
}

int roster_raise_floor(struct author *author, int64_t time, vv_error *err) {
    for (;;) {
        int64_t floor = 0;
        if (roster_get_floor(author->pool, &floor, err) < 0) return vv_error_code(err);
        if (floor >= time) return 0;
        const struct board_change change = board_begin(author);
        board_require_number(change, FLOOR, (uint64_t)floor);
        board_put_number(change, FLOOR, (uint64_t)time);
        const int status = board_commit(change, err);
        if (status != -EAGAIN) return status;
    }
}

int roster_get_rewinds(struct pool *pool, uint64_t *count, vv_error *err) {
    return board_get_number(pool, REWINDS, count, err) < 0 ? vv_error_code(err) : 0;
}

int roster_note_rewind(struct author *author, vv_error *err) {
    uint64_t count = 0;
    if (roster_get_rewinds(author->pool, &count, err) < 0) return vv_error_code(err);
    const struct board_change change = board_begin(author);
    board_put_number(change, REWINDS, count + 1);
    board_delete(change, FLOOR);
    return board_commit(change, err);
}
