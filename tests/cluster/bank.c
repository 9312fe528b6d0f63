#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/slice.h"
#include "base/thread.h"
#include "tests/cluster/history.h"
#include "tests/support/rng.h"

enum {
    MOST_REST_MS = 10, /* Between calls, which leaves the servers some of the processors. */
    STIR_REST_MS = 700,
    MOST_AMOUNT = 50,
};

struct client {
    struct history *history;
    struct rng rng;
    struct varve *db;
    struct varve_table *table;
    struct varve_batch *batch;
    struct varve_table *clone; /* Of the table, or NULL; */
    struct event at_fork;      /* and what the table had at its fork time. */
};

struct number {
    char text[sizeof "-9223372036854775808"];
};

static struct number spell(int64_t number) {
    struct number spelled;
    (void)snprintf(spelled.text, sizeof spelled.text, "%" PRId64, number);
    return spelled;
}

struct varve_column bank_column(uint32_t row, enum bank_family family) {
    static const char names[] = "012345";
    return (struct varve_column){slice_of(&names[row], 1), family, SLICE_EMPTY};
}

int64_t bank_number(const struct varve_cell *cell) {
    struct number spelled = {0};
    if (cell) memcpy(spelled.text, cell->value.ptr, VV_MIN(cell->value.len, sizeof spelled - 1));
    return strtoll(spelled.text, NULL, 10);
}

static void put_number(struct client *c, struct varve_column column, int64_t number) {
    varve_put(c->batch, c->table, &column, VARVE_AUTO_VERSION, slice_of_string(spell(number).text));
}

static int leave(struct client *c, int status) {
    vv_error ignored;
    varve_batch_free(c->batch);
    (void)varve_close(c->db, &ignored);
    return status;
}

int bank_found(const char *store, vv_error *err) {
    static const struct varve_family families[] = {
        {.name = "counter"},
        {.name = "balance", .version_unit = VARVE_UNIT_NS},
        {.name = "ledger"}};
    static const struct varve_schema schema = {BANK_TABLE, families, VV_COUNT(families), false};
    vv_slice splits[BANK_ROWS];
    for (uint32_t row = 0; row < BANK_ROWS; row++) splits[row] = bank_column(row, 0).row;
    struct client c = {0};
    if (varve_open(store, NULL, &c.db, err) < 0 ||
        varve_table_create_split(c.db, &schema, splits + 1, BANK_ROWS - 1, &c.table, err) < 0 ||
        varve_batch_new(c.db, &c.batch, err) < 0)
        return leave(&c, vv_error_code(err));
    for (uint32_t row = 0; row < BANK_ROWS; row++)
        put_number(&c, bank_column(row, BANK_BALANCE), BANK_FIRST_BALANCE);
    return leave(&c, varve_batch_commit(c.batch, NULL, err));
}

static struct event *begin(struct client *c, enum event_kind kind) {
    const uint32_t number = c->history->count++;
    VV_ASSERT(number < HISTORY_MAX_EVENTS);
    struct event *const e = &c->history->events[number];
    e->kind = kind;
    e->row = rng_below(&c->rng, BANK_ROWS);
    e->began_ns = thread_now_ns();
    return e;
}

static int end(struct event *e, int status) {
    e->ended_ns = thread_now_ns();
    e->outcome = status >= 0 ? EVENT_DONE : status == -ECANCELED ? EVENT_REFUSED : EVENT_FAILED;
    return status == -ECANCELED ? 0 : VV_MIN(status, 0);
}

static int count(struct client *c, vv_error *err) {
    struct event *const e = begin(c, rng_one_in(&c->rng, 3) ? EVENT_READ : EVENT_INCREMENT);
    /* Mostly each row in turn, so that an outage is not overstated by chance. */
    if (e->kind == EVENT_INCREMENT && !rng_one_in(&c->rng, 4))
        e->row = c->history->next_row++ % BANK_ROWS;
    const struct varve_column column = bank_column(e->row, BANK_COUNTER);
    if (e->kind == EVENT_INCREMENT) {
        const int status = end(e, varve_increment(c->table, &column, 1, &e->number, err));
        if (status == 0) c->history->served_ns[e->row] = e->began_ns;
        return status;
    }
    struct varve_cell *cell = NULL;
    const int status = varve_get(c->table, &column, VARVE_PRESENT, &cell, err);
    e->number = bank_number(cell);
    varve_cell_free(cell);
    return end(e, status);
}

static int transfer(struct client *c, vv_error *err) {
    struct event *const e = begin(c, EVENT_TRANSFER);
    e->to_row = (e->row + rng_between(&c->rng, 1, BANK_ROWS - 1)) % BANK_ROWS;
    e->number = rng_between(&c->rng, 1, MOST_AMOUNT);
    const struct varve_column columns[] = {bank_column(e->row, BANK_BALANCE),
                                           bank_column(e->to_row, BANK_BALANCE)};
    struct varve_cell *cells[VV_COUNT(columns)] = {0};
    if (varve_get_many(c->table, columns, VV_COUNT(columns), VARVE_PRESENT, cells, err) < 0)
        return end(e, vv_error_code(err));
    const struct number serial = spell(e - c->history->events);
    for (size_t i = 0; i < VV_COUNT(columns); i++) {
        const int64_t change = i == 0 ? -e->number : e->number;
        varve_require_commit(c->batch, c->table, &columns[i], cells[i] ? cells[i]->committed : 0);
        put_number(c, columns[i], bank_number(cells[i]) + change);
        put_number(c,
                   (struct varve_column){columns[i].row, BANK_LEDGER, slice_of_string(serial.text)},
                   change);
        varve_cell_free(cells[i]);
    }
    return end(e, varve_batch_commit(c->batch, &e->as_of, err));
}

/* Mostly a recent one, which a fault is likeliest to disturb. Else 0. */
static int64_t find_audited_time(struct client *c) {
    enum {
        RECENT_EVENTS = 2000
    };
    const uint32_t count = c->history->count;
    const uint32_t back = rng_one_in(&c->rng, 4) ? count : VV_MIN(count, RECENT_EVENTS);
    for (uint32_t i = count - rng_below(&c->rng, back); i < count; i++) {
        const struct event *const e = &c->history->events[i];
        if (e->outcome == EVENT_DONE && e->kind == EVENT_AUDIT && e->as_of != VARVE_PRESENT)
            return e->as_of;
    }
    return 0;
}

static int read_bank(struct varve_table *table, struct event *e, vv_error *err) {
    const struct varve_query query = {.families = 1 << BANK_COUNTER | 1 << BANK_BALANCE,
                                      .as_of = e->as_of};
    struct varve_scan *scan = NULL;
    int status = varve_scan_open(table, &query, &scan, err);
    for (struct varve_cell cell; status >= 0 && (status = varve_scan_next(scan, &cell, err)) > 0;)
        (cell.column.family == BANK_COUNTER ? e->counters
                                            : e->balances)[cell.column.row.ptr[0] - '0'] =
            bank_number(&cell);
    varve_scan_close(scan);
    return status;
}

static int audit(struct client *c, vv_error *err) {
    struct event *const e = begin(c, EVENT_AUDIT);
    e->as_of = rng_one_in(&c->rng, 2) ? find_audited_time(c) : 0;
    if (e->as_of == 0) e->as_of = rng_one_in(&c->rng, 2) ? VARVE_PRESENT : varve_now(c->db);
    return end(e, read_bank(c->table, e, err));
}

/* As in `stir`, only the read must succeed. */
static int replace_clone(struct client *c, vv_error *err) {
    char name[sizeof "clone" + sizeof(struct number)];
    (void)snprintf(name, sizeof name, "clone%" PRId64, varve_now(c->db));
    if (c->clone) (void)varve_table_drop(c->clone, err);
    c->clone = NULL;
    if (varve_table_clone(c->table, name, VARVE_PRESENT, &c->clone, err) < 0) return 0;
    memset(&c->at_fork, 0, sizeof c->at_fork);
    (void)varve_table_origin(c->clone, NULL, &c->at_fork.as_of);
    return read_bank(c->table, &c->at_fork, err);
}

static int check_clone(const struct client *c, vv_error *err) {
    struct event now = {.as_of = VARVE_PRESENT};
    if (read_bank(c->clone, &now, err) < 0) return vv_error_code(err);
    if (memcmp(now.counters, c->at_fork.counters, sizeof now.counters) == 0 &&
        memcmp(now.balances, c->at_fork.balances, sizeof now.balances) == 0)
        return 0;
    return vv_fail(err, -EBADMSG, "a clone differs from the bank as of its fork time");
}

/* A fault may make any of these fail, or leave it undone. */
static int stir(struct client *c, vv_error *err) {
    const char between[] = {(char)('0' + rng_below(&c->rng, BANK_ROWS)), '+'};
    uint64_t freed = 0;
    thread_sleep_ms(STIR_REST_MS);
    if (c->clone && check_clone(c, err) < 0) return vv_error_code(err);
    switch (rng_below(&c->rng, 9)) {
    case 0:
        (void)varve_compact(c->table, err);
        break;
    case 1:
        (void)varve_gc(c->db, &freed, err);
        break;
    case 2:
        (void)varve_table_alter(c->table, &(struct varve_family){.name = "ledger"}, 1, err);
        break;
    case 3:
        (void)varve_split(c->table, slice_of(between, sizeof between), err);
        break;
    case 4:
    case 5:
        (void)varve_merge(c->table, slice_of(between, sizeof between), err);
        break;
    case 6:
        return replace_clone(c, err);
    default:
        (void)varve_flush(c->db, err);
    }
    return 0;
}

int bank_work(const char *store, struct history *history, enum client_job job, uint64_t seed,
              vv_error *err) {
    static int (*const jobs[])(struct client *, vv_error *) = {[CLIENT_COUNTS] = count,
                                                               [CLIENT_TRANSFERS] = transfer,
                                                               [CLIENT_AUDITS] = audit,
                                                               [CLIENT_STIRS] = stir};
    struct client c = {.history = history, .rng = {seed}};
    int status = varve_open(store, NULL, &c.db, err);
    if (status == 0) status = varve_table_find(c.db, BANK_TABLE, &c.table, err);
    if (status == 0) status = varve_batch_new(c.db, &c.batch, err);
    while (status == 0 && !history->is_over && (status = jobs[job](&c, err)) == 0)
        thread_sleep_ms(rng_below(&c.rng, MOST_REST_MS));
    return leave(&c, status);
}
