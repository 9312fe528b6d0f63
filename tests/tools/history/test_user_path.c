/* What a PATH or a TIME on the command line comes to. */
#include <sys/mount.h>
#include <unistd.h>

#include "tests/tools/history/history_rig.h"

/* du's last line names the path that it was given, as from the root. */
static void assert_names(const char *preamble, const char *given, const char *path) {
    const struct path script =
        path_format("%s; varve du -b %s | tail -n1 | cut -f3 | tr -d '\\n'", preamble, given);
    assert_string_equal(shell(script.text), path);
}

static void test_every_spelling_of_a_path_names_the_same_place(void **state) {
    cli_mount(*state);
    shell("mkdir -p mnt/d/e; echo x >mnt/d/e/f; mkdir mnt/.snapshots/s; ln -s mnt/d outer");
    static const char *const spellings[] = {
        "mnt/d/e/f",   "$PWD/mnt/d/e/f",         "./mnt//d/./e/../e/f",      "outer/e/f",
        "store/d/e/f", "mnt/.snapshots/s/d/e/f", "mnt/.snapshots/now/d/e/f", "mnt/.versions/d/e/f",
        "mnt/d/e/f/",
    };
    for (size_t i = 0; i < VV_COUNT(spellings); i++) assert_names(":", spellings[i], "d/e/f");
    assert_names("cd mnt/d", "e/f", "d/e/f");
    assert_names("cd mnt/d", ".", "d/");
    assert_names("cd mnt/d", "..", "./");
    assert_names(":", "store/", "./");
}

static void test_path_need_not_exist_any_more(void **state) {
    cli_mount(*state);
    shell("mkdir -p mnt/d/e mnt/store; echo x >mnt/d/e/f; : >mnt/store/g");
    assert_names("cd mnt/d/e; rm -r ../../d", "f", "d/e/f");
    assert_names(":", "mnt/d/e/", "d/e/");
    assert_names("echo now a file >mnt/d", "mnt/d/e/f", "d/e/f");
    assert_names(":", "store/store/g", "store/g"); /* The store has a file of that name. */
}

static void test_last_symlink_is_followed_only_from_outside_or_with_a_slash(void **state) {
    cli_mount(*state);
    shell("mkdir mnt/d; ln -s d mnt/link; ln -s /etc mnt/away; ln -s mnt outer");
    assert_names(":", "mnt/link", "link");
    assert_names(":", "mnt/away", "away");
    assert_names(":", "mnt/link/", "d/");
    assert_names(":", "outer", "./");
}

static void test_bind_mount_of_a_directory_names_what_it_shows(void **state) {
    cli_mount(*state);
    if (geteuid() != 0) test_cannot_run("only root can make a bind mount");
    shell("mkdir mnt/d bound; echo inner >mnt/d/f; echo outer >mnt/f");
    assert_sys(mount("mnt/d", "bound", NULL, MS_BIND, NULL));
    assert_names(":", "bound/f", "d/f");
    assert_names(":", "bound", "d/");
    assert_sys(umount("bound"));
}

static void test_store_that_is_kept_in_a_mount_is_just_files(void **state) {
    cli_mount(*state);
    shell("varve init other; cp -r other mnt/copy");
    assert_names(":", "mnt/copy", "copy/");
}

static void test_paths_that_lead_to_no_changeable_place_are_refused(void **state) {
    struct mount_rig *const rig = *state;
    cli_mount(rig);
    shell("echo x >mnt/f; mkdir mnt/.snapshots/s; varve init other");
    assert_refused(rig, "neither a varve mount nor a store", VARVE("log", "."));
    assert_refused(rig, "is in .snapshots", VARVE("log", "mnt/.snapshots"));
    assert_refused(rig, "is in .tables", VARVE("du", "store/.tables/t"));
    assert_refused(rig, "is in .snapshots", VARVE("purge", "mnt/.snapshots/s/f", "--yes"));
    assert_refused(rig, "is in .versions", VARVE("restore", "mnt/.versions/f", "--at", "s"));
    assert_refused(rig, "another store", VARVE("restore", "mnt/f", "--at", "s", "--to", "other/f"));
    assert_one_line(CLI_BAD_USAGE, "missing '--at'", VARVE("restore", "mnt/f"));

    mount_rig_unmount(rig);
    mount_rig_mount(rig, "ro");
    assert_refused(rig, "read-only", VARVE("purge", "mnt/f", "--yes"));
    assert_refused(rig, "read-only", VARVE("restore", "mnt/f", "--at", "s"));
}

static void test_time_is_printed_as_resolved_in_the_users_zone(void **state) {
    cli_mount(*state);
    assert_string_equal(shell("TZ=Europe/Paris varve log mnt --since '2020-07-01 12:00' 2>&1 >log"),
                        "varve: '2020-07-01 12:00' is 2020-07-01T10-00-00.000000000Z\n");
    assert_one_line(CLI_FAILED, "add an offset",
                    SCRIPT("TZ=Europe/Paris varve diff mnt '2020-10-25 02:30'"));
    shell("varve snapshot create mnt s; time=$(varve snapshot list mnt | cut -f1); "
          "test \"$(varve diff mnt s 2>&1)\" = \"varve: 's' is $time\"");
}

static void test_time_that_cannot_be_read_is_explained(void **state) {
    cli_mount(*state);
    text_write("mnt/f", "first");
    const struct path early = mark("EARLY");
    shell("echo second >mnt/f; varve snapshot create mnt s; echo third >mnt/f");
    const struct path thinned = mark("THINNED");
    shell("echo fourth >mnt/f; varve retain mnt all:0 --yes; varve gc mnt");

    assert_one_line(CLI_FAILED, "is in the future", VARVE("diff", "mnt", "2200-01-01"));
    assert_one_line(CLI_FAILED, "is in the future", VARVE("log", "mnt", "--since", "2200-01-01"));
    assert_one_line(CLI_FAILED, "before the store was made",
                    VARVE("restore", "mnt", "--at", "yesterday"));
    assert_one_line(CLI_FAILED, "before the retained history", VARVE("diff", "mnt", early.text));
    assert_one_line(CLI_FAILED, "nor a snapshot", VARVE("diff", "mnt", "soon"));
    assert_one_line(CLI_FAILED, "has been thinned",
                    VARVE("snapshot", "create", "mnt", "t", "--at", thinned.text));
    assert_contains(cli_ok(VARVE("diff", "mnt", thinned.text))->err, "has been thinned");
    assert_refused(*state, "--nearest", VARVE("restore", "mnt/f", "--at", thinned.text));
    cli_ok(VARVE("restore", "mnt/f", "--at", thinned.text, "--nearest"));
    assert_text("mnt/f", "second\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_every_spelling_of_a_path_names_the_same_place),
        CLI_TEST(test_path_need_not_exist_any_more),
        CLI_TEST(test_last_symlink_is_followed_only_from_outside_or_with_a_slash),
        CLI_TEST(test_bind_mount_of_a_directory_names_what_it_shows),
        CLI_TEST(test_store_that_is_kept_in_a_mount_is_just_files),
        CLI_TEST(test_paths_that_lead_to_no_changeable_place_are_refused),
        CLI_TEST(test_time_is_printed_as_resolved_in_the_users_zone),
        CLI_TEST(test_time_that_cannot_be_read_is_explained),
    };
    return RUN_TESTS(tests);
}
