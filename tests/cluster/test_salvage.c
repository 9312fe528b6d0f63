/* What a repair keeps of a server's damaged log. */
#include <signal.h>

#include "cluster/client/client.h"
#include "cluster/metastore/decisions.h"
#include "cluster/metastore/dedup_records.h"
#include "cluster/storage/env_rados.h"
#include "region/cell/mutation.h"
#include "region/set_state.h"
#include "tests/tools/cli.h"

enum {
    LEADER = 1,
    CLIENT_ID = 7,
};

/* Goes on with the log of a server that has been killed, as that might have. */
struct server {
    struct writer_id writer;
    struct wal *wal;
    uint32_t table;
    int64_t time; /* Of its last record. */
    uint64_t batches;
    bool leads; /* Then the batches that it prepares have dedup records. */
};

static int note_time(void *server, const struct wal_record *record, bool was_synced,
                     vv_error *err) {
    (void)was_synced, (void)err;
    ((struct server *)server)->time = record->time;
    return WAL_ACCEPT;
}

static void log_put(const struct server *s, enum record_type type, vv_slice note, const char *row) {
    struct buf body = {0};
    buf_put_sized(&body, note);
    mutation_put(&body, &(struct mutation){CELL_VALUE,
                                           s->table,
                                           {slice_of_string(row), 0, slice_of_string("q")},
                                           VARVE_AUTO_VERSION,
                                           slice_of_string(row)});
    const struct wal_record record = {(uint8_t)type, s->time, buf_slice(&body)};
    assert_ok(wal_append(s->wal, &record, &test_error));
    assert_int_equal(wal_begin_sync(s->wal, &test_error), 1);
    assert_ok(wal_end_sync(s->wal, 0, &test_error));
    buf_free(&body);
}

static struct decision_id prepare(struct server *s, const char *row) {
    const struct decision_id id = {LEADER, ++s->batches};
    struct buf note = {0};
    struct dedup_record_note space;
    const vv_slice dedup_record = dedup_record_encode(
        &(struct dedup_record){.client_id = CLIENT_ID, .serial = id.serial}, &space);
    decision_put_note(&note, id, s->leads ? dedup_record : SLICE_EMPTY);
    s->time++;
    log_put(s, RECORD_PREPARED, buf_slice(&note), row);
    buf_free(&note);
    return id;
}

/* Each is committed at the time of its preparing, as happens on the server whose clock is ahead. */
static void log_batches(struct server *s) {
    (void)prepare(s, "committed");
    log_put(
        s, RECORD_NOTED,
        dedup_record_encode(&(struct dedup_record){.client_id = CLIENT_ID, .serial = s->batches},
                            &(struct dedup_record_note){0}),
        "committed");
    (void)prepare(s, "aborted");
    const struct decision_id last = prepare(s, "decided");
    assert_ok(decision_commit(&s->writer, last, s->time, &test_error));
}

/* The damage is a script, in which `rados` reaches the store's objects, and $2 is the server. */
static void assert_repair_keeps_batches(struct mount_rig *rig, bool leads, const char *damage) {
    mount_rig_use_cluster(rig);
    const char *const store = rig->store.text;
    cli_ok(VARVE("table", "create", store, "t", "f"));
    for (int i = 0; i < 3; i++) cli_ok(VARVE("table", "put", store, "t", "old", "f:q", "telltale"));
    struct varve *db = NULL;
    struct varve_table *table = NULL;
    assert_ok(varve_open(store, NULL, &db, &test_error));
    assert_ok(varve_table_find(db, "t", &table, &test_error));
    const struct cluster_table *const t = cluster_table_of(table);
    struct server s = {.writer = {.pool = t->client->cluster->pool,
                                  .node = shared_owner_of(t->mirrored, slice_of_string("old")),
                                  .is_lost = false},
                       .table = t->id,
                       .leads = leads};
    for (unsigned i = CLUSTER_DAEMONS; i-- > 0;) (void)cluster_rig_end(&rig->cluster, i, SIGKILL);

    struct env *const env =
        env_rados_new(&s.writer, (struct env_rados_options){.log_owner = s.writer.node});
    assert_non_null(env);
    assert_ok(wal_open(env, note_time, &s, &s.wal, &test_error));
    log_batches(&s);
    wal_close(s.wal);
    env->ops->destroy(env);
    const struct path script = path_format("name=${1##*/}; rados() { command rados -p " CLUSTER_POOL
                                           " -N $name \"$@\"; }\n%s",
                                           damage);
    cli_ok(ARGV("sh", "-ec", script.text, "sh", store, metastore_key("", s.writer.node).text));

    struct command_result repair = {0};
    if (RUN_VARVE(&repair, "fsck", store, "--repair") != 1)
        test_fail("status %d:\n%s%s", repair.status, repair.out, repair.err);
    command_result_free(&repair);
    struct dedup_records dedup_records;
    dedup_records_init(&dedup_records);
    assert_ok(dedup_records_load(&dedup_records, s.writer.pool, s.writer.node, &test_error));
    const struct dedup_record dedup_record = dedup_records_find(&dedup_records, CLIENT_ID);
    dedup_records_destroy(&dedup_records);
    assert_ok(varve_close(db, &test_error));

    cluster_rig_start(&rig->cluster);
    const char *const rows = cli_ok(VARVE("table", "scan", store, "t"))->out;
    assert_contains(rows, "committed");
    assert_contains(rows, "decided");
    assert_null(strstr(rows, "aborted"));
    assert_int_equal(dedup_record.serial, leads ? s.batches : 1);
}

static void
test_repair_of_an_earlier_record_keeps_prepared_batches_and_dedup_records(void **state) {
    assert_repair_keeps_batches(*state, true,
                                "for log in $(rados ls | grep $2); do rados get $log log; "
                                "at=$(grep -abo telltale log | sed -n '2s/:.*//p'); "
                                "[ -z \"$at\" ] || echo X | rados put $log - --offset $at; done");
}

static void test_repair_of_the_list_of_segments_keeps_them_too(void **state) {
    assert_repair_keeps_batches(*state, false, "rados setomapval board log/$2/logs damaged");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_repair_of_an_earlier_record_keeps_prepared_batches_and_dedup_records),
        CLI_TEST(test_repair_of_the_list_of_segments_keeps_them_too),
    };
    return RUN_TESTS(tests);
}
