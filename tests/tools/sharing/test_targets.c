/* Every command that takes a TARGET takes any path in a mount, and is the owner's alone unless it
 * is known to keep to another user's rights. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/macros.h"
#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

/* In this order they leave the store as they found it. */
static const struct use {
    const char *title;
    const char *rest;  /* What follows the TARGET, for the shell. */
    const char *words; /* Which its output has, on either stream. */
} uses[] = {
    {"status", "", "/store"},
    {"snapshot create", "new", ""},
    {"snapshot list", "", "\tnew"},
    {"snapshot delete", "new", ""},
    {"branch create", "new", "'new'"},
    {"branch list", "", "new"},
    {"branch diff", "new", ""},
    {"branch merge", "new", ""},
    {"branch delete", "new", ""},
    {"runs", "", ""},
    {"retain", "", "all:"},
    {"ignore add", "cache", ""},
    {"ignore list", "", "cache"},
    {"ignore remove", "cache", ""},
    {"gc", "--dry-run", ""},
    {"quota list", "", ""},
    {"copy", "\"$TOP/replica\"", "has everything"},
    {"fsck", "", ""},
    {"key change", "--new-key-file /dev/null || true", "/store is not encrypted"},
    {"inspect regions", "", "varve.fs"},
    {"inspect files", "", ""},
    {"inspect wal", "", ""},
    {"inspect servers", "|| true", "cluster"},
    {"table create", "t f", ""},
    {"table put", "t r f:q hello", ""},
    {"table append", "t r f:q !", ""},
    {"table incr", "t r f:n", "1"},
    {"table cas", "t s f:q new --expect-missing", ""},
    {"table batch", "t </dev/null", ""},
    {"table import", "t \"$TOP/rows.csv\" --key id --family f", ""},
    {"table get", "t r", "hello!"},
    {"table scan", "t", "imported"},
    {"table count", "t", "3"},
    {"table export", "t", "hello!"},
    {"table delete", "t s", ""},
    {"table split", "t m", ""},
    {"table splits", "t", "m"},
    {"table merge", "t m", ""},
    {"table compact", "t", ""},
    {"table alter", "t g", ""},
    {"table describe", "t", "g"},
    {"table clone", "t copy", ""},
    {"table list", "", "copy"},
    {"table drop", "copy", ""},
    {"table truncate", "t", ""},
    {"table drop", "t", ""},
};

static const struct form {
    const char *dir; /* The working directory. */
    const char *path;
} forms[] = {
    {".", "mnt/sub"},
    {".", "mnt/sub/file"},
    {".", "link"},
    {".", "mnt/sub/dangling"},
    {".", "mnt/sub/outward"},
    {"mnt/sub/deep", "."},
    {"mnt/sub/deep", "../file"},
    {".", "mnt/.snapshots"},
    {".", "mnt/.snapshots/kept/sub"},
    {".", "mnt/.versions/sub/file"},
    {".", "mnt/sub/.varve"},
    {".", "mnt/sub/.varve/snapshots/kept/file"},
    {".", "mnt/sub/.varve/versions/file"},
    {".", "bound"},
    {"bound", "deep"},
    {".", "bound/.varve/snapshots/kept"},
};

static void start(void **state) {
    let_nobody_in();
    mount_rig_mount(*state, "allow_other,history_access=all");
    assert_sys(setenv("TOP", ((struct mount_rig *)*state)->folder.text, true));
    shell("mkdir -p mnt/sub/deep bound; echo one >mnt/sub/file; ln -s mnt/sub/file link; "
          "ln -s nothing mnt/sub/dangling; ln -s /etc mnt/sub/outward; "
          "printf 'id,text\\nx,imported\\n' >rows.csv; varve snapshot create mnt kept; "
          "mount --bind mnt/sub bound");
}

static const char *use_on(const char *user, const struct use *use, const struct form *form,
                          const char *ending) {
    char script[PATH_MAX];
    (void)snprintf(script, sizeof script, "cd %s; { %s \"$TOP/varve\" %s %s %s; } 2>&1 %s",
                   form->dir, user, use->title, form->path, use->rest, ending);
    return shell(script);
}

static void test_table_has_every_command_that_takes_a_target(void **state) {
    (void)state;
    char *const titles = strdup(
        shell("varve --help | sed -n '/^Commands:/,/^$/ s/^  \\([a-z ]*[a-z]\\)   *.*/\\1/p' | "
              "while read -r title; do varve $title --help | sed -n '1s/^Usage: varve //p'; done | "
              "sed -n 's/ \\[\\?TARGET.*//p'"));
    assert_contains(titles, "\ntable compact\n");
    for (char *rest = titles, *title; *(title = strsep(&rest, "\n"));) {
        bool is_used = strcmp(title, "inspect path") == 0; /* Its TARGET starts a PATH. */
        for (size_t i = 0; i < VV_COUNT(uses); i++) is_used |= strcmp(uses[i].title, title) == 0;
        if (!is_used) test_fail("no test gives 'varve %s' a path in a mount", title);
    }
    free(titles);
}

static void use_all(size_t first_form, size_t form_count) {
    for (size_t i = 0; i < VV_COUNT(uses); i++)
        assert_contains(use_on("", &uses[i], &forms[first_form + i % form_count], ""),
                        uses[i].words);
}

static void test_every_command_takes_a_path_in_the_mount(void **state) {
    start(state);
    use_all(0, VV_COUNT(forms));
}

/* One command for each function that finds a target. The table's commands use varve_open. */
static void test_every_form_of_path_is_a_target(void **state) {
    start(state);
    shell("varve table create mnt people f; cd mnt; varve run --name job -- true");
    static const struct use finders[] = {
        {"snapshot list", "", "kept"},
        {"inspect files", "", ""},
        {"table list", "", "people"},
        {"runs", "", "job"},
    };
    for (size_t i = 0; i < VV_COUNT(finders); i++)
        for (size_t j = 0; j < VV_COUNT(forms); j++)
            assert_contains(use_on("", &finders[i], &forms[j], ""), finders[i].words);
}

static void test_bind_mount_will_do_where_the_root_is_not_mounted(void **state) {
    start(state);
    shell("umount mnt");
    const size_t bound_forms = 3;
    use_all(VV_COUNT(forms) - bound_forms, bound_forms);
    shell("varve unmount bound");
    assert_int_equal(mount_rig_wait(*state), 0);
}

static void test_other_users_are_refused_all_but_runs(void **state) {
    start(state);
    shell("varve branch create mnt new; varve table create mnt t f");
    const char *const nobody = "setpriv --reuid " NOBODY " --regid " NOBODY " --clear-groups";
    for (size_t i = 0; i < VV_COUNT(uses); i++)
        if (strcmp(uses[i].title, "runs") != 0)
            assert_contains(use_on(nobody, &uses[i], &forms[0], "|| true"), "owner or root");
    assert_one_line(CLI_FAILED, "owner or root", VARVE_AS_NOBODY("du", "mnt/sub"));
    assert_one_line(CLI_FAILED, "owner or root", VARVE_AS_NOBODY("inspect", "path", "mnt/sub"));
    assert_one_line(CLI_FAILED, "owner or root", VARVE_AS_NOBODY("purge", "mnt/sub", "--yes"));
    assert_one_line(CLI_FAILED, "owner or root", VARVE_AS_NOBODY("quota", "set", "mnt/sub", "1M"));
    assert_one_line(CLI_FAILED, "owner or root", VARVE_AS_NOBODY("unmount", "mnt"));
    assert_string_equal(shell("varve snapshot list mnt | awk '{ print $NF }'; cat mnt/sub/file"),
                        "kept\none\n");
}

static void test_path_in_a_directorys_past_stands_for_the_live_one(void **state) {
    start(state);
    shell("mkdir past; mount --bind mnt/sub/.varve/snapshots/kept past; echo two >mnt/sub/file");
    static const char *const paths[] = {
        "mnt/sub/.varve/snapshots/kept/file", "mnt/sub/.varve/versions/file",
        "mnt/.varve/snapshots/kept/sub/file", "bound/.varve/snapshots/kept/file",
        "store/sub/.varve/versions/file",     "past/file"};
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        assert_contains(cli_ok(VARVE("diff", paths[i], "kept", "-p"))->out, "-one\n+two\n");
        assert_one_line(CLI_FAILED, "is in .varve", VARVE("purge", paths[i], "--yes"));
    }
    assert_one_line(CLI_FAILED, "is in .varve", VARVE("log", "mnt/sub/.varve/snapshots"));
    shell("umount past bound");
}

static void test_subfolder_never_stands_for_more_in_a_destructive_command(void **state) {
    start(state);
    assert_refused(*state, "but is in one", VARVE("unmount", "mnt/sub"));
    assert_refused(*state, "but is in one", VARVE("unadopt", "mnt/sub"));
    assert_refused(*state, "only a part", VARVE("unadopt", "bound"));
    assert_refused(*state, "--path", VARVE("retain", "mnt/sub", "all:0", "--yes"));
    assert_refused(*state, "/store for the whole", VARVE("retain", "bound", "all:0", "--yes"));
    assert_refused(*state, "unmount", VARVE("clock", "rewind", "mnt/sub", "--yes"));
    cli_ok(VARVE("unmount", "bound"));
    assert_string_equal(shell("ls bound; cat mnt/sub/file"), "one\n");
}

static void test_store_in_a_mount_stands_for_itself(void **state) {
    start(state);
    assert_sys(mkdir("mnt/inner", 0700));
    struct varve *db = NULL;
    const struct varve_options creating = {.mode = VARVE_OPEN_OR_CREATE};
    assert_ok(varve_open("mnt/inner", &creating, &db, &test_error));
    assert_ok(varve_close(db, &test_error));
    assert_string_equal(shell("varve table create mnt/inner t f; varve table list mnt; "
                              "varve snapshot list mnt/inner"),
                        "");
    shell("rm mnt/inner/store; if varve fsck mnt/inner; then false; fi");
    assert_one_line(CLI_FAILED, "neither a store nor", VARVE("table", "list", "mnt/missing"));
    assert_one_line(CLI_FAILED, "neither a store nor", VARVE("status", "mnt/missing"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_table_has_every_command_that_takes_a_target),
        CLI_TEST(test_every_command_takes_a_path_in_the_mount),
        CLI_TEST(test_every_form_of_path_is_a_target),
        CLI_TEST(test_bind_mount_will_do_where_the_root_is_not_mounted),
        CLI_TEST(test_other_users_are_refused_all_but_runs),
        CLI_TEST(test_path_in_a_directorys_past_stands_for_the_live_one),
        CLI_TEST(test_subfolder_never_stands_for_more_in_a_destructive_command),
        CLI_TEST(test_store_in_a_mount_stands_for_itself),
    };
    return RUN_TESTS(tests);
}
