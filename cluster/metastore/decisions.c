#include "cluster/metastore/decisions.h"

#include "base/cursor.h"

#define DECISIONS "decision/"
#define ABORTED UINT64_MAX

static struct metastore_key key_of(struct decision_id id) {
    return metastore_key_under(DECISIONS, id.leader, metastore_key("", id.serial).text);
}

static int decide(struct writer_id *writer, struct decision_id id, uint64_t outcome,
                  vv_error *err) {
    const struct metastore_change change = metastore_begin(writer);
    metastore_require_number(change, key_of(id).text, 0);
    metastore_put_number(change, key_of(id).text, outcome);
    return metastore_commit(change, err);
}

int decision_commit(struct writer_id *leader, struct decision_id id, int64_t time, vv_error *err) {
    return decide(leader, id, (uint64_t)time, err);
}

int decision_force(struct writer_id *writer, struct decision_id id, int64_t *time, vv_error *err) {
    uint64_t outcome = ABORTED;
    int status = decide(writer, id, ABORTED, err);
    if (status == -EAGAIN)
        status = metastore_get_number(writer->pool, key_of(id).text, &outcome, err);
    if (status < 0) return status;
    *time = outcome == ABORTED ? 0 : (int64_t)outcome;
    return 0;
}

int decision_remove(struct writer_id *writer, struct decision_id id, vv_error *err) {
    return metastore_set(writer, key_of(id).text, SLICE_EMPTY, err);
}

static int add_id(void *list, const char *name, vv_slice value, vv_error *err) {
    (void)value;
    const char *const slash = strchr(name, '/');
    const struct decision_id id = {metastore_id_of(name), slash ? metastore_id_of(slash + 1) : 0};
    return VEC_PUSH((decision_list *)list, id) ? 0 : vv_fail_memory(err);
}

int decisions_list(struct pool *pool, decision_list *out, vv_error *err) {
    return metastore_list(pool, DECISIONS, add_id, out, err);
}

void decision_put_note(struct buf *out, struct decision_id id, vv_slice dedup_record) {
    buf_put_u64(out, id.leader);
    buf_put_u64(out, id.serial);
    buf_put(out, dedup_record);
}

int decision_get_note(vv_slice note, struct decision_id *id, vv_slice *dedup_record,
                      vv_error *err) {
    struct cursor c = cursor_over(note);
    id->leader = cursor_u64(&c);
    id->serial = cursor_u64(&c);
    *dedup_record = c.rest;
    return c.bad ? vv_fail(err, -EBADMSG, "a prepared batch has a malformed note") : 0;
}
