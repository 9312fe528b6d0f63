#include "cluster/metastore/membership.h"

#include <stdio.h>
#include <unistd.h>

#include "base/env/clock.h"
#include "base/env/object.h"
#include "base/env/system.h"
#include "cluster/metastore/catalog_lock.h"

#define NODES "member/"
#define UPPER_BOUNDS "ceiling/"
#define LOWER_BOUND "floor"
#define REWINDS "rewinds"
#define VERSION "roster"

const char *role_name(enum role role) {
    static const char *const names[] = {[ROLE_SERVER] = "regionserver",
                                        [ROLE_MOUNT] = "mount",
                                        [ROLE_MASTER] = "master",
                                        [ROLE_EXCLUSIVE] = "command"};
    return names[role];
}

static void get_text(struct cursor *c, char *out, size_t size) {
    const vv_slice text = cursor_sized(c);
    (void)snprintf(out, size, "%.*s", (int)text.len, text.len ? (const char *)text.ptr : "");
}

static int decode(uint64_t id, vv_slice value, struct node_record *out, vv_error *err) {
    struct cursor c = cursor_over(value);
    *out = (struct node_record){
        .id = id, .role = cursor_bounded(&c, ROLE_EXCLUSIVE), .is_fenced = true};
    get_text(&c, out->endpoint.text, sizeof out->endpoint.text);
    get_text(&c, out->host, sizeof out->host);
    out->pid = cursor_bounded(&c, UINT32_MAX);
    return c.bad ? vv_fail(err, -EBADMSG, "a node's record in the metastore is malformed") : 0;
}

static int add_node(void *list, const char *name, vv_slice value, vv_error *err) {
    struct node_record record;
    if (decode(metastore_id_of(name), value, &record, err) < 0) return vv_error_code(err);
    return VEC_PUSH((node_list *)list, record) ? 0 : vv_fail_memory(err);
}

struct node_record *membership_among(const node_list *nodes, uint64_t id) {
    if (nodes->len == 0) return NULL;
    return bsearch(&id, nodes->at, nodes->len, sizeof *nodes->at, object_compare_ids);
}

static int note_alive(void *list, const char *name, vv_slice value, vv_error *err) {
    (void)value, (void)err;
    struct node_record *const record = membership_among(list, metastore_id_of(name));
    if (record) record->is_fenced = false;
    return 0;
}

int membership_list(struct pool *pool, node_list *out, vv_error *err) {
    out->len = 0;
    if (metastore_list(pool, NODES, add_node, out, err) < 0) return vv_error_code(err);
    return metastore_list(pool, METASTORE_ALIVE, note_alive, out, err);
}

int membership_find(struct pool *pool, uint64_t id, struct node_record *out, vv_error *err) {
    struct buf value = {0};
    uint64_t is_alive = false;
    int found = metastore_get(pool, metastore_key(NODES, id).text, &value, err);
    if (found > 0 &&
        (decode(id, buf_slice(&value), out, err) < 0 ||
         metastore_get_number(pool, metastore_key(METASTORE_ALIVE, id).text, &is_alive, err) < 0))
        found = vv_error_code(err);
    if (found > 0) out->is_fenced = !is_alive;
    buf_free(&value);
    return found;
}

/* Joining requires the catalog lock to be free, but does not take it. If a process died with the
 * lock before it was in the membership, nobody would know to free the lock. */
static int enter(struct writer_id *writer, uint64_t id, vv_slice record, vv_error *err) {
    const struct metastore_change change = metastore_begin(writer);
    metastore_require_number(change, METASTORE_CATALOG_LOCK, 0);
    metastore_put(change, metastore_key(NODES, id).text, record);
    metastore_put_number(change, metastore_key(METASTORE_ALIVE, id).text, true);
    metastore_put_number(change, VERSION, env_system_new_id());
    return metastore_commit(change, err);
}

int membership_join(struct writer_id *writer, uint64_t id, enum role role,
                    const struct endpoint *endpoint, vv_error *err) {
    char host[sizeof((struct node_record){0}).host] = "";
    (void)gethostname(host, sizeof host - 1);
    struct buf record = {0};
    buf_put_varint(&record, role);
    buf_put_sized(&record, slice_of_string(endpoint ? endpoint->text : ""));
    buf_put_sized(&record, slice_of_string(host));
    buf_put_varint(&record, (uint64_t)getpid());
    int status = buf_check(&record, err);
    while (status == 0 && (status = enter(writer, id, buf_slice(&record), err)) == -EAGAIN)
        status = catalog_lock_await(writer, err);
    buf_free(&record);
    if (status == 0) writer->node = id;
    return status;
}

int membership_check_open(struct pool *pool, struct lease *lease, vv_error *err) {
    node_list nodes = {0};
    int is_taken = lease_is_locked(lease, LOCK_EXCLUSIVE, true, err);
    if (is_taken == 0) is_taken = membership_list(pool, &nodes, err);
    for (size_t i = 0; is_taken == 0 && i < nodes.len; i++)
        is_taken = nodes.at[i].role == ROLE_EXCLUSIVE;
    VEC_FREE(&nodes);
    if (is_taken <= 0) return is_taken;
    return vv_fail(err, -EBUSY,
                   "a command has the store to itself, or has died and awaits a master");
}

int membership_mark_fenced(struct writer_id *writer, uint64_t id, vv_error *err) {
    return metastore_set_number(writer, metastore_key(METASTORE_ALIVE, id).text, 0, err);
}

int membership_remove(struct writer_id *writer, uint64_t id, vv_error *err) {
    const struct metastore_change change = metastore_begin(writer);
    metastore_delete(change, metastore_key(METASTORE_ALIVE, id).text);
    metastore_delete(change, metastore_key(UPPER_BOUNDS, id).text);
    metastore_delete(change, metastore_key(NODES, id).text);
    metastore_put_number(change, VERSION, env_system_new_id());
    return metastore_commit(change, err);
}

int membership_get_version(struct pool *pool, uint64_t *out, vv_error *err) {
    return metastore_get_number(pool, VERSION, out, err) < 0 ? vv_error_code(err) : 0;
}

int membership_set_upper_bound(struct writer_id *writer, uint64_t id, int64_t time, vv_error *err) {
    return metastore_set_number(writer, metastore_key(UPPER_BOUNDS, id).text, (uint64_t)time, err);
}

static int get_time(struct pool *pool, const char *key, int64_t *time, vv_error *err) {
    uint64_t number = 0;
    if (metastore_get_number(pool, key, &number, err) < 0) return vv_error_code(err);
    if (number > CLOCK_LATEST)
        return vv_fail(err, -EBADMSG, "the metastore's '%s' is malformed", key);
    *time = (int64_t)number;
    return 0;
}

int membership_get_upper_bound(struct pool *pool, uint64_t id, int64_t *time, vv_error *err) {
    return get_time(pool, metastore_key(UPPER_BOUNDS, id).text, time, err);
}

int membership_get_lower_bound(struct pool *pool, int64_t *time, vv_error *err) {
    return get_time(pool, LOWER_BOUND, time, err);
}

int membership_raise_lower_bound(struct writer_id *writer, int64_t time, vv_error *err) {
    for (;;) {
        int64_t lower_bound = 0;
        if (membership_get_lower_bound(writer->pool, &lower_bound, err) < 0)
            return vv_error_code(err);
        if (lower_bound >= time) return 0;
        const struct metastore_change change = metastore_begin(writer);
        metastore_require_number(change, LOWER_BOUND, (uint64_t)lower_bound);
        metastore_put_number(change, LOWER_BOUND, (uint64_t)time);
        const int status = metastore_commit(change, err);
        if (status != -EAGAIN) return status;
    }
}

int membership_get_rewinds(struct pool *pool, uint64_t *count, vv_error *err) {
    return metastore_get_number(pool, REWINDS, count, err) < 0 ? vv_error_code(err) : 0;
}

int membership_note_rewind(struct writer_id *writer, vv_error *err) {
    uint64_t count = 0;
    if (membership_get_rewinds(writer->pool, &count, err) < 0) return vv_error_code(err);
    const struct metastore_change change = metastore_begin(writer);
    metastore_put_number(change, REWINDS, count + 1);
    metastore_delete(change, LOWER_BOUND);
    return metastore_commit(change, err);
}
