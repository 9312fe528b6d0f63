/* The calls about the clock, snapshots and retention. */
#include "rpc/client/connection.h"

/* For the functions that cannot report a failure. The next that can, does. */
static int64_t ask_time(struct varve *db, enum method method, const struct varve_table *table,
                        int64_t time) {
    struct call call = {.method = method, .time = time};
    vv_error ignored;
    int64_t answer = 0;
    if (connection_number_table(connection_of(db), table, &call.table, &ignored) == 0)
        (void)connection_ask(connection_of(db), call, &answer, &ignored);
    return answer;
}

int64_t remote_now(struct varve *db) {
    return ask_time(db, CALL_NOW, NULL, 0);
}

int64_t remote_time_ago(struct varve *db, int64_t duration_ns) {
    return ask_time(db, CALL_TIME_AGO, NULL, duration_ns);
}

int64_t remote_time_of_system(struct varve *db, int64_t system_ns) {
    return ask_time(db, CALL_TIME_OF_SYSTEM, NULL, system_ns);
}

int64_t remote_last_commit(struct varve *db) {
    return ask_time(db, CALL_LAST_COMMIT, NULL, 0);
}

int64_t remote_readable_before(struct varve *db, const struct varve_table *table, int64_t time) {
    return ask_time(db, CALL_READABLE_BEFORE, table, time);
}

int64_t remote_readable_after(struct varve *db, const struct varve_table *table, int64_t time) {
    return ask_time(db, CALL_READABLE_AFTER, table, time);
}

int remote_fix_past(struct varve *db, int64_t time, vv_error *err) {
    const struct call call = {.method = CALL_FIX_PAST, .time = time};
    return connection_ask(connection_of(db), call, NULL, err);
}

int remote_snapshot_create(struct varve *db, const char *name, int64_t time, int64_t *fixed,
                           vv_error *err) {
    const struct call call = {.method = CALL_SNAPSHOT_CREATE, .name = name, .time = time};
    return connection_ask(connection_of(db), call, fixed, err);
}

int remote_snapshot_delete(struct varve *db, const char *name, vv_error *err) {
    const struct call call = {.method = CALL_SNAPSHOT_DELETE, .name = name};
    return connection_ask(connection_of(db), call, NULL, err);
}

int remote_snapshot_find(struct varve *db, const char *name, int64_t *time, vv_error *err) {
    const struct call call = {.method = CALL_SNAPSHOT_FIND, .name = name};
    int64_t answer = 0;
    const int found = connection_ask(connection_of(db), call, &answer, err);
    if (found > 0) *time = answer;
    return found;
}

/* One of the three is set. */
struct moment_visitors {
    varve_snapshot_visitor *snapshot;
    varve_holding_visitor *holding;
    varve_moment_visitor *moment;
};

static int list(struct varve *db, struct call call, struct moment_visitors visit, void *context,
                vv_error *err) {
    struct reply reply = {0};
    int status = connection_call(connection_of(db), call, NULL, &reply, err);
    while (status == 0 && cursor_more(&reply.given.in)) {
        struct moment m = {0};
        code_moment(&reply.given, &m);
        if (reply.given.in.bad) break;
        if (visit.snapshot) status = visit.snapshot(context, m.name, m.time);
        if (visit.holding) status = visit.holding(context, m.name, m.time, m.bytes);
        if (visit.moment) status = visit.moment(context, m.time);
    }
    return reply_end(&reply, status, err);
}

int remote_snapshot_list(struct varve *db, varve_snapshot_visitor *visit, void *context,
                         vv_error *err) {
    const struct call call = {.method = CALL_SNAPSHOT_LIST};
    return list(db, call, (struct moment_visitors){.snapshot = visit}, context, err);
}

int remote_snapshot_holdings(struct varve *db, varve_holding_visitor *visit, void *context,
                             vv_error *err) {
    const struct call call = {.method = CALL_SNAPSHOT_HOLDINGS};
    return list(db, call, (struct moment_visitors){.holding = visit}, context, err);
}

int remote_moment_list(struct varve *db, uint32_t most, varve_moment_visitor *visit, void *context,
                       vv_error *err) {
    const struct call call = {.method = CALL_MOMENT_LIST, .number = most};
    return list(db, call, (struct moment_visitors){.moment = visit}, context, err);
}

bool remote_retention_get(struct varve *db, const struct varve_table *table,
                          struct varve_policy *out) {
    struct call call = {.method = CALL_RETENTION_GET};
    struct reply reply = {0};
    vv_error ignored;
    int is_own = connection_number_table(connection_of(db), table, &call.table, &ignored);
    if (is_own == 0) is_own = connection_call(connection_of(db), call, NULL, &reply, &ignored);
    /* Without an answer: the policy that does no harm if it is set again. */
    *out = (struct varve_policy){.all_ns = VARVE_FOREVER};
    if (is_own >= 0) code_policy(&reply.given, out);
    return reply_end(&reply, is_own, &ignored) > 0;
}

int remote_retention_set(struct varve *db, const struct varve_table *table,
                         const struct varve_policy *policy, vv_error *err) {
    struct call call = {.method = CALL_RETENTION_SET};
    if (connection_number_table(connection_of(db), table, &call.table, err) < 0)
        return vv_error_code(err);
    struct varve_policy copy = *policy;
    struct buf added = {0};
    code_policy(WRITER(&added), &copy);
    struct reply reply = {0};
    return reply_end(&reply, connection_call(connection_of(db), call, &added, &reply, err), err);
}

struct remote_pin {
    const struct backend *backend;
    struct connection *connection;
    int64_t number;
};

static int pin_with(struct connection *c, struct call call, const struct varve_table *table,
                    int64_t *now, struct varve_pin **out, vv_error *err) {
    if (connection_number_table(c, table, &call.table, err) < 0) return vv_error_code(err);
    struct remote_pin *const pin = malloc(sizeof *pin);
    if (!pin) return vv_fail_memory(err);
    struct reply reply = {0};
    int status = connection_call(c, call, NULL, &reply, err);
    if (status == 0 && now) *now = code_number(&reply.given, 0);
    *pin = (struct remote_pin){&remote_backend, c, reply.number};
    status = reply_end(&reply, status, err);
    if (status == 0)
        *out = (struct varve_pin *)pin;
    else
        free(pin);
    return status;
}

int remote_pin(struct varve *db, const struct varve_table *table, int64_t time,
               struct varve_pin **out, vv_error *err) {
    const struct call call = {.method = CALL_PIN, .time = time};
    return pin_with(connection_of(db), call, table, NULL, out, err);
}

int remote_table_pin(const struct varve_table *table, int64_t *as_of, struct varve_pin **out,
                     vv_error *err) {
    const bool is_present = *as_of == VARVE_PRESENT;
    /* Such a table shows the present at any time, even one that retention has removed. */
    const bool pins_now = is_present || varve_table_schema(table)->no_history;
    const struct call call = {.method = pins_now ? CALL_PIN_NOW : CALL_PIN, .time = *as_of};
    return pin_with(remote_table_of(table)->connection, call, table, is_present ? as_of : NULL, out,
                    err);
}

void remote_unpin(struct varve_pin *pin) {
    const struct remote_pin *const p = (struct remote_pin *)pin;
    const struct call call = {.method = CALL_UNPIN, .number = p->number};
    vv_error ignored; /* A session's pins end with it. */
    (void)connection_ask(p->connection, call, NULL, &ignored);
    free(pin);
}
