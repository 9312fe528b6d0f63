/* The table commands. What a shell can check is in tables.sh. */
#include <fcntl.h>
#include <pty.h>
#include <unistd.h>

#include "tests/tools/cli.h"

static void run_script(const char *target) {
    static const char script[] = VARVE_SOURCE_DIR "/tests/tools/table/tables.sh";
    struct command_result names = {0};
    assert_int_equal(command_run(&names, ARGV("bash", script, varve_command, target)), 0);
    assert_contains(names.out, "test_");
    for (char *rest = names.out; *rest;) {
        const char *const name = strsep(&rest, "\n");
        print_message("%s\n", name);
        cli_ok(ARGV("bash", script, varve_command, target, name));
    }
    command_result_free(&names);
}

static void test_commands_work_on_a_store(void **state) {
    (void)state;
    cli_ok(VARVE("init", "store"));
    run_script("store");
    cli_ok(VARVE("fsck", "store"));
}

static void test_commands_work_through_a_mount(void **state) {
    mount_rig_mount(*state, NULL);
    run_script("mnt");
    mount_rig_unmount(*state);
    cli_ok(VARVE("fsck", "store"));
}

static void make_table(const char *target, const char *value) {
    cli_ok(VARVE("table", "create", target, "t", "f"));
    cli_ok(VARVE("table", "put", target, "t", "r", "f:q", value, "--version", "1"));
}

static void assert_value(const char *target, const char *value) {
    assert_string_equal(cli_ok(VARVE("table", "get", target, "t", "r", "f:q", "--raw"))->out,
                        value);
}

static void test_writes_outlive_a_killed_daemon(void **state) {
    mount_rig_mount(*state, NULL);
    make_table("mnt", "kept");
    mount_rig_kill(*state);
    assert_value("store", "kept");
}

/* A killed process loses nothing that it wrote, so only its calls show what a power cut would. */
static void test_a_write_is_synced_when_its_command_returns(void **state) {
    (void)state;
    require_fuse();
    cli_ok(ARGV("bash", VARVE_SOURCE_DIR "/tests/tools/table/table_syncs.sh", varve_command));
}

static void test_a_write_that_an_unmount_follows_is_no_failure(void **state) {
    mount_rig_mount(*state, NULL);
    cli_ok(VARVE("table", "create", "mnt", "t", "f:versions=2"));
    cli_ok(VARVE("table", "put", "mnt", "t", "r", "f:q", "top", "--version", "9000000000000000"));
    /* A full pipe holds the put after its commit, when it tells of the higher version. */
    int ends[2];
    assert_sys(pipe2(ends, O_CLOEXEC));
    const size_t size = (size_t)assert_sys(fcntl(ends[1], F_GETPIPE_SZ));
    char *const filler = test_alloc(size);
    assert_int_equal(write(ends[1], filler, size), size);
    const pid_t writer =
        command_start(VARVE("table", "put", "mnt", "t", "r", "f:q", "low"), STDOUT_FILENO, ends[1]);
    const char *const *const scan = VARVE("table", "scan", "mnt", "t", "--versions", "2");
    for (int tries = 0; !strstr(cli_ok(scan)->out, "low"); tries++) assert_true(tries < 5000);
    mount_rig_unmount(*state);
    assert_int_equal(read(ends[0], filler, size), size);
    assert_int_equal(command_wait(writer), 0);
    free(filler);
    close(ends[0]);
    close(ends[1]);
}

static void test_a_key_is_needed_only_without_a_mount(void **state) {
    text_write("key", "right");
    text_write("wrong", "wrong\n");
    /* At the usual cost, each of the opens below would take longer than most tests. */
    const struct varve_options options = {
        .mode = VARVE_CREATE_NEW, .secret = slice_of_string("right"), .secret_cost = 2};
    struct varve *db = NULL;
    assert_ok(varve_open("store", &options, &db, &test_error));
    assert_ok(varve_close(db, &test_error));
    assert_refused(*state, "--key-file", VARVE("table", "create", "store", "t", "f"));
    assert_refused(*state, "wrong", VARVE("table", "list", "store", "--key-file", "wrong"));
    mount_rig_mount(*state, "key_file=key");
    make_table("mnt", "secret");
    mount_rig_unmount(*state);
    assert_string_equal(cli_ok(VARVE("table", "scan", "store", "t", "--key-file", "key"))->out,
                        "r\tf:q\t1\tsecret\n");
}

static void test_readers_share_a_store_and_a_writer_waits_for_them(void **state) {
    (void)state;
    cli_ok(VARVE("init", "store"));
    make_table("store", "old");
    struct varve *reader = NULL;
    assert_ok(
        varve_open("store", &(struct varve_options){.read_only = true}, &reader, &test_error));
    const pid_t writer = command_start(VARVE("table", "put", "store", "t", "r", "f:q", "new"),
                                       STDOUT_FILENO, STDERR_FILENO);
    assert_sys(usleep(400 * 1000)); /* Longer than the writer's first attempt. */
    assert_value("store", "old");
    assert_ok(varve_close(reader, &test_error));
    assert_int_equal(command_wait(writer), 0);
    assert_value("store", "new");
}

static void test_a_ttl_runs_out_in_a_store_that_nobody_writes_to(void **state) {
    (void)state;
    const struct varve_family family = {.name = "f", .ttl_ns = 300 * VV_NS_PER_MS};
    const struct varve_schema schema = {.name = "t", .families = &family, .family_count = 1};
    const struct varve_column column = {.row = slice_of_string("r")};
    struct varve *db = NULL;
    struct varve_table *table = NULL;
    assert_ok(
        varve_open("store", &(struct varve_options){.mode = VARVE_CREATE_NEW}, &db, &test_error));
    assert_ok(varve_table_create(db, &schema, &table, &test_error));
    assert_ok(varve_set(table, &column, slice_of_string("v"), &test_error));
    assert_ok(varve_close(db, &test_error));
    assert_sys(usleep((useconds_t)(family.ttl_ns / VV_NS_PER_US)));
    assert_string_equal(cli_ok(VARVE("table", "scan", "store", "t", "--at", "now"))->out, "");
    assert_one_line(CLI_DENIED, "no such cell",
                    VARVE("table", "get", "store", "t", "r", "--row", "s"));
}

static void test_a_missing_store_is_not_made(void **state) {
    assert_refused(*state, "varve init", VARVE("table", "create", "store", "t", "f"));
    assert_refused(*state, "varve init", VARVE("table", "list", "mnt"));
}

static void test_raw_bytes_do_not_reach_a_terminal(void **state) {
    (void)state;
    cli_ok(VARVE("init", "store"));
    make_table("store", "\033[2J");
    int screen = -1;
    int terminal = -1;
    assert_sys(openpty(&screen, &terminal, NULL, NULL, NULL));
    const pid_t child = command_start(VARVE("table", "get", "store", "t", "r", "f:q", "--raw"),
                                      terminal, STDERR_FILENO);
    assert_int_equal(command_wait(child), 0);
    close(terminal);
    char shown[64] = "";
    for (size_t len = 0; read(screen, shown + len, 1) == 1;) assert_true(++len < sizeof shown);
    close(screen);
    assert_string_equal(shown, "\\x1b[2J\r\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_commands_work_on_a_store),
        CLI_TEST(test_commands_work_through_a_mount),
        CLI_TEST(test_writes_outlive_a_killed_daemon),
        CLI_TEST(test_a_write_is_synced_when_its_command_returns),
        CLI_TEST(test_a_write_that_an_unmount_follows_is_no_failure),
        CLI_TEST(test_a_key_is_needed_only_without_a_mount),
        CLI_TEST(test_readers_share_a_store_and_a_writer_waits_for_them),
        CLI_TEST(test_a_ttl_runs_out_in_a_store_that_nobody_writes_to),
        CLI_TEST(test_a_missing_store_is_not_made),
        CLI_TEST(test_raw_bytes_do_not_reach_a_terminal),
    };
    return RUN_TESTS(tests);
}
