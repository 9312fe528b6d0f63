/* Adopting a folder, and refusing to. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/mount/adopt_rig.h"

static void test_adopt_keeps_everything_and_says_where_the_original_is(void **state) {
    const struct mount_rig *const rig = *state;
    make_folder();
    const struct command_result *const result = cli_ok(VARVE("adopt", "work/"));
    assert_contains(result->err, path_join(rig->folder.text, ASIDE).text);
    assert_null(strchr(result->err, '\r'));
    assert_string_equal(cli_ok(ARGV("findmnt", "-rno", "FSTYPE", "work"))->out, "fuse.varve\n");
    assert_contains(cli_ok(VARVE("adopt", "work"))->err, "on varve already");
    assert_adopted(*state);
}

static void test_adopt_keeps_access_times_on_both_sides(void **state) {
    (void)state;
    make_folder();
    shell("touch -a -d @1000000000.5 work/docs/text work/docs");
    cli_ok(VARVE("adopt", "work"));
    assert_string_equal(
        cli_ok(ARGV("stat", "-c", "%.1X", "work/docs", "work/hard", "work.before-varve/hard"))->out,
        "1000000000.5\n1000000000.5\n1000000000.5\n");
}

static void test_adopt_takes_huge_holes_and_paths_past_the_limit(void **state) {
    (void)state;
    require_fuse();
    cli_ok(
        ARGV("bash", "-ec",
             "mkdir work; cd work; truncate -s 1T sparse; echo end >>sparse; truncate -s 2T sparse;"
             "for i in {1..40}; do mkdir $(printf %0200d 0); cd 0*; done; echo deep >file"));
    cli_ok(VARVE("adopt", "work"));
    assert_string_equal(cli_ok(ARGV("stat", "-c", "%s %b", "work/sparse"))->out,
                        "2199023255552 8\n");
    shell("test $(dd if=work/sparse bs=4 skip=256G count=1 status=none) = end");
    shell("test $(find work -name file -execdir cat {} +) = deep; rm -r " ASIDE);
}

static void test_fstab_line_mounts_the_store_whatever_its_path(void **state) {
    struct mount_rig *const rig = *state;
    enter_own_machine();
    const char *const dir = "a b\t\\040\n#'\"$(x),\xc3\xa9\xff";
    assert_sys(mkdir(dir, 0755));
    text_write(path_join(dir, "file").text, "for all");
    const char *const line = cli_ok(VARVE("adopt", dir, "-o", "cache=16M"))->out;
    assert_contains(line, ",cache=16M,nofail 0 0\n");
    text_write("fstab", line);
    cli_ok(VARVE("unmount", dir));
    cli_ok(ARGV("mount", "--all", "--fstab", "fstab"));
    cli_adopt_daemon(rig, dir);
    assert_string_equal(cli_ok(AS_NOBODY("cat", path_join(dir, "file").text))->out, "for all");
}

static void test_user_adopts_without_root_and_stays_the_owner_at_boot(void **state) {
    enter_own_machine();
    cli_ok(AS_NOBODY("sh", "-ec", "mkdir work; echo mine >work/mine; chmod 0 work/mine"));
    text_write("work/roots", "readable");
    assert_refused(*state, "work/mine: cannot be read", VARVE_AS_NOBODY("adopt", "work"));
    assert_sys(chmod("work/mine", 0400));
    text_write("fstab", cli_ok(VARVE_AS_NOBODY("adopt", "work"))->out);
    cli_ok(VARVE_AS_NOBODY("unmount", "work"));
    assert_string_equal(cli_ok(ARGV("mount", "--all", "--fstab", "fstab"))->err, "");
    cli_adopt_daemon(*state, STORE);
    assert_string_equal(
        cli_ok(AS_NOBODY("stat", "-c", "%u", "work/roots", "work/.snapshots/now/mine"))->out,
        "0\n" NOBODY "\n");
}

static void test_progress_shows_on_a_terminal(void **state) {
    (void)state;
    require_fuse();
    shell("mkdir work; echo text >work/file");
    const struct path command = path_format("'%s' adopt work", varve_command);
    const char *const screen = cli_ok(ARGV("script", "-qec", command.text, "/dev/null"))->out;
    assert_contains(screen, "copying: 0 of 2 files, 0 B of 5 B\r");
    assert_contains(screen, "verifying: 0 of 2 files");
    assert_text("work/file", "text\n"); /* The daemon has outlived the terminal. */
}

static void test_ignored_directories_never_have_history_and_others_are_pointed_out(void **state) {
    (void)state;
    require_fuse();
    shell("mkdir -p work/a/node_modules/target work/a/target work/b/target/.venv work/x.cache;"
          "echo 1 | tee work/a/node_modules/f work/a/target/f work/x.cache/f work/b/.venv");
    assert_refused(*state, "no directory's name", VARVE("adopt", "work", "--ignore", "a/target"));
    const char *const message =
        cli_ok(VARVE("adopt", "work", "--ignore", "node_modules", "--ignore", "*.cache"))->err;
    assert_contains(message, "2 directories are named target, with 2 files and 2 B");
    assert_contains(message, "/work target\n");
    assert_null(strstr(message, "node_modules"));
    assert_text("work/a/node_modules/f", "1\n");
    assert_string_equal(cli_ok(ARGV("find", "work/.snapshots/now/", "-name", "f"))->out,
                        "work/.snapshots/now/a/target/f\n");
    assert_null(strstr(cli_ok(VARVE("log", "work"))->out, "node_modules/f"));
}

static void test_mount_points_to_adopt(void **state) {
    make_folder();
    assert_refused(*state, "varve adopt", VARVE("mount", "store", "work"));
}

static void test_reserved_names_are_refused(void **state) {
    static const char *const names[] = {"work/.snapshots", "work/.versions", "work/.tables",
                                        "work/.varve"};
    make_folder();
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        text_write(names[i], "");
        assert_refused(*state, path_format("%s: varve reserves", names[i]).text,
                       VARVE("adopt", "work"));
        assert_sys(unlink(names[i]));
    }
}

static void test_mounts_in_the_folder_are_refused(void **state) {
    make_folder();
    shell("mount --bind work/docs/small work/empty"); /* It has the folder's own device. */
    assert_refused(*state, "work/empty: is a mount point", VARVE("adopt", "work"));
    shell("umount work/empty; mount -t tmpfs tmpfs work/sticky");
    assert_refused(*state, "work/sticky: is a mount point", VARVE("adopt", "work"));
    assert_refused(*state, "adopt a folder in it", VARVE("adopt", "work/sticky"));
}

static void test_file_that_is_open_or_mapped_for_writing_is_refused(void **state) {
    make_folder();
    const int fd = assert_sys(open("work/docs/small", O_RDWR | O_CLOEXEC));
    assert_refused(*state, "small: is open for writing", VARVE("adopt", "work"));
    void *const mapping = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0);
    assert_sys(close(fd));
    assert_refused(*state, "small: is open for writing", VARVE("adopt", "work"));
    assert_sys(munmap(mapping, 1));
}

static bool work_in_the_folder(int ready_fd) {
    return setpgid(0, 0) == 0 && chdir("work/docs") == 0 && write(ready_fd, "", 1) == 1 && pause();
}

static void test_program_that_works_in_the_folder_is_refused_but_not_the_caller(void **state) {
    make_folder();
    int ready[2];
    assert_sys(pipe2(ready, O_CLOEXEC));
    const pid_t program = start_child(work_in_the_folder, ready[1]);
    assert_sys(close(ready[1]));
    assert_int_equal(read(ready[0], &(char){0}, 1), 1);
    assert_sys(close(ready[0]));
    assert_refused(*state, path_format("(pid %d) works in the folder", program).text,
                   VARVE("adopt", "work"));
    assert_sys(kill(program, SIGKILL));
    command_wait(program);
    shell("set -m; cd work; varve adopt . | cat");
}

static void test_bad_paths_and_options_are_refused(void **state) {
    make_folder();
    assert_refused(*state, "No such file", VARVE("adopt", "nowhere"));
    assert_refused(*state, "not a folder", VARVE("adopt", "work/empty"));
    assert_refused(*state, "inside", VARVE("adopt", "work", "--store", "work/store"));
    assert_refused(*state, "inside", VARVE("adopt", "/"));
    assert_refused(*state, "--store", VARVE("adopt", "work", "--store", "nowhere/store"));
    assert_refused(*state, "exists already", VARVE("adopt", "work", "--store", "mnt"));
    assert_refused(*state, "needs the name", VARVE("adopt", "work", "--store", ASIDE));
    assert_refused(*state, "too long", VARVE("adopt", path_format("%0250d", 0).text));
    assert_refused(*state, "frob", VARVE("adopt", "work", "-o", "frob"));
    assert_refused(*state, "leave out 'at='", VARVE("adopt", "work", "-o", "at=now"));
    assert_refused(*state, "leave out 'remount'", VARVE("adopt", "work", "-o", "remount"));
    shell("mkdir " STAGED "; echo mine >" STAGED "/file");
    assert_refused(*state, "other files", VARVE("adopt", "work"));
    assert_sys(mkdir(ASIDE, 0755));
    assert_refused(*state, "in the way", VARVE("adopt", "work"));
    assert_refused(*state, "set aside", VARVE("adopt", ASIDE));
}

static void test_draft_or_store_of_another_user_is_refused(void **state) {
    make_folder();
    cli_ok(VARVE("init", STAGED));
    shell("chown -R " NOBODY " " STAGED);
    assert_refused(*state, "belongs to another user", VARVE("adopt", "work"));
    shell("mv " STAGED " " STORE "; mv work " ASIDE);
    assert_refused(*state, "belongs to another user", VARVE("adopt", "work"));
}

static void test_suid_and_dev_are_only_for_those_who_ask(void **state) {
    (void)state;
    enter_own_machine();
    shell("mount -t tmpfs tmpfs mnt; mkdir mnt/a mnt/b; install -m 4755 /bin/true mnt/a");
    const struct command_result *result = cli_ok(VARVE("adopt", "mnt/a"));
    assert_contains(result->out, " allow_other,nofail ");
    assert_contains(result->err, "only once it is mounted with allow_suid");
    assert_contains(cli_ok(ARGV("findmnt", "-no", "VFS-OPTIONS", "mnt/a"))->out, "nosuid,nodev");
    result = cli_ok(VARVE("adopt", "mnt/b", "-o", "suid"));
    assert_contains(result->out, " allow_other,allow_suid,nofail ");
    assert_contains(cli_ok(ARGV("findmnt", "-no", "VFS-OPTIONS", "mnt/b"))->out, "rw,nodev");
    cli_ok(VARVE("unmount", "mnt/a"));
    cli_ok(VARVE("unmount", "mnt/b"));
}

static void test_folder_goes_back_if_the_mount_fails(void **state) {
    make_folder();
    assert_one_line(CLI_FAILED, "back in place", VARVE("adopt", "work", "-o", "context=foo"));
    assert_as_remembered("work");
    cli_ok(VARVE("adopt", "work"));
    assert_adopted(*state);
}

/* Few filesystems have such an attribute, so strace makes up the list: "os2.a". */
static void test_attribute_that_cannot_be_stored_is_refused_before_copying(void **state) {
    make_folder();
    assert_refused(*state, "attribute os2.a; remove it",
                   ADOPT_UNDER_STRACE_TO("/dev/null", "-e",
                                         "inject=listxattr:retval=6:poke_exit=@arg2=6f73322e6100"));
}

static void test_data_that_the_original_calls_a_hole_is_not_lost(void **state) {
    const struct mount_rig *const rig = *state;
    static const char *const files[] = {"echo data >work/f",
                                        "truncate -s 20M work/f; yes | head -c 64K >>work/f"};
    require_fuse();
    const struct path file = path_join(rig->folder.text, "work/f");
    for (size_t i = 0; i < VV_COUNT(files); i++) {
        shell(path_format("rm -rf work; mkdir work; %s", files[i]).text);
        assert_one_line(CLI_FAILED, "differs from its copy in content",
                        ADOPT_UNDER_STRACE("-P", file.text, "-e", "inject=lseek:error=ENXIO"));
    }
}

/* Each change leaves all else as it was, so that only one comparison can notice it. */
static void test_store_that_differs_in_any_way_is_not_called_a_copy(void **state) {
    static const char *const changes[][2] = {
        {"content",
         "printf X | dd of=docs/random bs=1 seek=1400000 conv=notrunc; echo Y | "
         "dd of=docs/random bs=1 seek=1400001 conv=notrunc; touch -r $o/docs/random docs/random"},
        {"content", "fallocate -p -l 3M holes; touch -r $o/holes holes"},
        {"size", "truncate -s 4M holes; touch -r $o/holes holes"},
        {"mode", "chmod u+x empty"},
        {"owner", "chgrp 1 empty"},
        {"time", "touch -d '1960-01-02 03:04:05.123456788' docs/small"},
        {"attributes", "setfattr -n user.text -v VALUE docs"},
        {"attributes", "setfattr -x user.empty hard"},
        {"links", "cp -a docs/text docs/new; mv docs/new docs/text; touch -r $o/docs docs"},
        {"no copy", "touch docs/new; touch -r $o/docs docs"},
        {"names", "rmdir docs/empty; touch -r $o/docs docs"},
        {"target", "ln -sfn other dangling; touch -hr $o/dangling dangling; touch -r $o ."},
        {"device", "setfacl -k .; rm character; mknod character c 1 5; setfacl -m d:u:4321:rx .;"
                   "touch -r $o/character character; touch -r $o ."},
    };
    make_folder();
    cli_ok(VARVE("adopt", "work"));
    assert_adopted(*state);
    assert_sys(rename(ASIDE, "pristine"));
    for (size_t i = 0; i < VV_COUNT(changes); i++) {
        shell(
            path_format("cp -a pristine " ASIDE "; cd " ASIDE "; o=../pristine; %s", changes[i][1])
                .text);
        assert_one_line(CLI_FAILED, changes[i][0], VARVE("adopt", "work"));
        tree_remove(ASIDE);
    }
    shell("cp -a pristine " ASIDE);
    cli_ok(VARVE("adopt", "work"));
    assert_adopted(*state);
}

static void test_folder_that_does_not_fit_leaves_the_disk_as_it_was(void **state) {
    make_folder();
    shell("mount -t tmpfs -o size=24m tmpfs mnt; head -c 30M /dev/urandom >work/big");
    remember_folder();
    struct command_result result = {0};
    assert_int_equal(RUN_VARVE(&result, "adopt", "work", "--store", "mnt/store"), CLI_FAILED);
    assert_contains(result.err, "do not fit");
    command_result_free(&result);
    assert_string_equal(cli_ok(ARGV("ls", "-A", "mnt"))->out, "");
    assert_as_remembered("work");

    shell("yes | head -c 30M >work/big"); /* As large, but it compresses. */
    remember_folder();
    cli_ok(VARVE("adopt", "work", "--store", "mnt/store"));
    assert_adopted(*state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_adopt_keeps_everything_and_says_where_the_original_is),
        CLI_TEST(test_adopt_keeps_access_times_on_both_sides),
        CLI_TEST(test_adopt_takes_huge_holes_and_paths_past_the_limit),
        CLI_TEST(test_fstab_line_mounts_the_store_whatever_its_path),
        CLI_TEST(test_user_adopts_without_root_and_stays_the_owner_at_boot),
        CLI_TEST(test_progress_shows_on_a_terminal),
        CLI_TEST(test_ignored_directories_never_have_history_and_others_are_pointed_out),
        CLI_TEST(test_mount_points_to_adopt),
        CLI_TEST(test_reserved_names_are_refused),
        CLI_TEST(test_mounts_in_the_folder_are_refused),
        CLI_TEST(test_file_that_is_open_or_mapped_for_writing_is_refused),
        CLI_TEST(test_program_that_works_in_the_folder_is_refused_but_not_the_caller),
        CLI_TEST(test_bad_paths_and_options_are_refused),
        CLI_TEST(test_draft_or_store_of_another_user_is_refused),
        CLI_TEST(test_suid_and_dev_are_only_for_those_who_ask),
        CLI_TEST(test_folder_goes_back_if_the_mount_fails),
        CLI_TEST(test_attribute_that_cannot_be_stored_is_refused_before_copying),
        CLI_TEST(test_data_that_the_original_calls_a_hole_is_not_lost),
        CLI_TEST(test_store_that_differs_in_any_way_is_not_called_a_copy),
        CLI_TEST(test_folder_that_does_not_fit_leaves_the_disk_as_it_was),
    };
    return RUN_TESTS(tests);
}
