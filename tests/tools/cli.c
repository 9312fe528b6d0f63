#include "tests/tools/cli.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static struct command_result last_result;
static json_t *last_json;

int cli_setup(void **state) {
    mount_rig_setup(state);
    const struct mount_rig *const rig = *state;
    assert_sys(chdir(rig->folder.text));
    assert_sys(prctl(PR_SET_CHILD_SUBREAPER, 1)); /* Daemons become our children. */
    assert_sys(setenv("LC_ALL", "C.UTF-8", 1));
    return 0;
}

int cli_teardown(void **state) {
    command_result_free(&last_result);
    json_decref(last_json);
    last_json = NULL;
    assert_sys(chdir("/"));
    return mount_rig_teardown(state);
}

const struct command_result *cli_ok(const char *const argv[]) {
    if (command_run(&last_result, argv) != 0) {
        test_fail("%s %s: status %d: %s", argv[0], argv[1], last_result.status, last_result.err);
    }
    return &last_result;
}

const json_t *cli_json(const char *const argv[]) {
    const char *const text = cli_ok(argv)->out;
    json_decref(last_json);
    json_error_t error;
    last_json = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!last_json) test_fail("not JSON: %s: %s", error.text, text);
    return last_json;
}

const char *string_field(const json_t *object, const char *key) {
    const char *const value = json_string_value(json_object_get(object, key));
    if (!value) test_fail("\"%s\" is not a string", key);
    return value;
}

int64_t number_field(const json_t *object, const char *key) {
    const json_t *const value = json_object_get(object, key);
    if (!json_is_integer(value)) test_fail("\"%s\" is not an integer", key);
    return json_integer_value(value);
}

void cli_adopt_daemon(struct mount_rig *rig, const char *target) {
    assert_int_equal(rig->daemon, 0);
    rig->daemon = (pid_t)number_field(cli_json(VARVE("status", target, "--json")), "pid");
}

void cli_mount(struct mount_rig *rig) {
    require_fuse();
    cli_ok(VARVE("mount", "store", "mnt"));
    cli_adopt_daemon(rig, "mnt");
}

void assert_one_line(enum cli_status status, const char *words, const char *const argv[]) {
    command_run(&last_result, argv);
    const char *const message = last_result.err;
    assert_contains(message, words);
    if (strncmp(message, "varve: ", strlen("varve: ")) != 0 ||
        strchr(message, '\n') != message + strlen(message) - 1) {
        test_fail("not one line from varve: \"%s\"", message);
    }
    assert_string_equal(last_result.out, "");
    assert_int_equal(last_result.status, status);
}

/* Every change to a file moves its ctime, and every mount changes its directory's device. */
static void describe_folder(const struct mount_rig *rig, struct command_result *listing) {
    assert_int_equal(command_run(listing, ARGV("find", rig->folder.text, "-path",
                                               rig->daemon ? rig->store.text : "", "-prune", "-o",
                                               "-printf", "%p %y %D %s %C@\n")),
                     0);
}

void assert_refused(const struct mount_rig *rig, const char *words, const char *const argv[]) {
    struct command_result before = {0};
    struct command_result after = {0};
    describe_folder(rig, &before);
    assert_one_line(CLI_FAILED, words, argv);
    describe_folder(rig, &after);
    assert_string_equal(after.out, before.out);
    command_result_free(&before);
    command_result_free(&after);
}

void text_write(const char *path, const char *text) {
    file_write(path, slice_of_string(text));
}

void assert_text(const char *path, const char *text) {
    assert_file_holds(path, slice_of_string(text));
}
