/* Turning a mount back into a plain folder, and refusing to. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tests/tools/machine.h"
#include "tests/tools/mount/adopt_rig.h"

#define STAGING "work.unadopting"
#define UNADOPT_UNDER_STRACE(...)                                                                  \
    ARGV("strace", "-D", "-o", "trace", "-E", "LSAN_OPTIONS=detect_leaks=0", __VA_ARGS__,          \
         varve_command, "unadopt", "work")

/* No copy of the mount may show up in the namespace of a test that runs beside this one. */
static void adopt_folder(void) {
    enter_own_machine();
    make_folder();
    cli_ok(VARVE("adopt", "work"));
    tree_remove(ASIDE);
}

static bool is_on_varve(const struct mount_rig *rig) {
    return is_mounted(path_join(rig->folder.text, "work").text);
}

static void assert_unadopted(const struct mount_rig *rig) {
    assert_false(is_on_varve(rig));
    assert_as_remembered("work");
    assert_errno(access(STAGING, F_OK), ENOENT);
}

static void mount_again(void) {
    shell("rm -r work; mkdir work; varve mount " STORE " work");
}

static void assert_message(const char *words) {
    assert_contains(cli_ok(ARGV("cat", "message"))->out, words);
}

static void test_unadopt_keeps_everything_and_the_history_stays(void **state) {
    const struct mount_rig *const rig = *state;
    adopt_folder();
    shell("varve ignore add work docs; cd work; echo old >gone; mkdir .snapshots/before; rm gone;"
          "mkdir build; setfattr -n user.varve.history -v off build; echo object >build/o;"
          "touch -ah -d @1000000000.5 docs docs/text link");
    remember_folder();
    const struct command_result *const result = cli_ok(VARVE("unadopt", "work/"));
    assert_contains(result->err, path_join(rig->folder.text, STORE).text);
    assert_string_equal(
        cli_ok(ARGV("stat", "-c", "%.1X", "work/docs", "work/hard", "work/link"))->out,
        "1000000000.5\n1000000000.5\n1000000000.5\n");
    assert_unadopted(rig);
    assert_refused(rig, "not a varve mount", VARVE("unadopt", "work"));
    cli_ok(VARVE("restore", path_join(STORE, "gone").text, "--at", "before", "--to", "found"));
    assert_text("found", "old\n");
    cli_ok(VARVE("adopt", "work", "--store", "again"));
    assert_as_remembered("work");
}

static void test_huge_holes_and_deep_trees_come_out(void **state) {
    (void)state;
    enter_own_machine();
    shell("mkdir work; varve mount " STORE " work; cd work;"
          "truncate -s 1T sparse; echo end >>sparse; truncate -s 2T sparse;"
          "mkdir -p $(printf 'directory/%.0s' $(seq 600)); cd ..;"
          "find work -type d -empty -execdir ln \"$PWD/work/sparse\" {}/link ';';"
          "ulimit -n 100; varve unadopt work;"
          "test $(dd if=work/sparse bs=4 skip=256G count=1 status=none) = end");
    assert_string_equal(cli_ok(ARGV("stat", "-c", "%s %h", "work/sparse"))->out,
                        "2199023255552 2\n");
    shell("test $(stat -c %b work/sparse) -lt 100; rm -r work");
}

/* Interrupts at the first such call, then at a later one, and so on. */
static void sweep(const struct mount_rig *rig, const char *calls, const char *how,
                  uint64_t stride) {
    stride = test_setting("VARVE_STRIDE", stride);
    for (uint64_t nth = 1;; nth += stride) {
        const struct path fault = path_format("inject=%s:%s:when=%ju", calls, how, (uintmax_t)nth);
        struct command_result result = {0};
        const int status = command_run(&result, UNADOPT_UNDER_STRACE("-e", fault.text));
        command_result_free(&result);
        if (is_on_varve(rig)) assert_as_remembered("work");
        if (status != 0) cli_ok(VARVE("unadopt", "work"));
        assert_unadopted(rig);
        mount_again();
        if (status != 0) continue;
        assert_true(nth > 1);
        return;
    }
}

static void test_rerun_finishes_after_a_kill_or_a_failure(void **state) {
    adopt_folder();
    sweep(*state, "/^(rename|umount)", "signal=KILL", 1);
    sweep(*state, "syncfs", "signal=KILL", 2);
    sweep(*state, "/^rmdir", "signal=KILL", 1);
    sweep(*state, "fsync", "error=EIO", 3);
    sweep(*state, "pwrite64", "signal=KILL", 11);
    sweep(*state, "/^link", "error=EIO", 3);
}

#define CHANGE_EVERYTHING                                                                          \
    "cd work; rm -r closed link; mkdir link; echo file >closed; mv fifo renamed;"                  \
    "cp -a hard apart; mv apart hard; ln -f docs/small empty; ln -f docs/small a*;"                \
    "touch -r setuid stamp; echo PROGRAM >setuid; chmod 6755 setuid; touch -r stamp setuid;"       \
    "setfattr -x user.text docs; setfacl -k shared; echo plain >shared/new; echo x >new;"          \
    "mv one swap; mv two one; mv swap two"

/* Files that differ in nothing but their bytes, and that will change places without being touched.
 */
static void add_twins(void) {
    shell("cd work; mkdir one two; echo 1 >one/f; echo 2 >two/f; touch -r one/f two/f");
}

static void test_changes_up_to_the_unmount_are_kept(void **state) {
    static const char *const moments[] = {"inject=syncfs:signal=STOP:when=1",
                                          "inject=umount2:error=EBUSY:signal=STOP:when=1"};
    enter_own_machine();
    for (size_t i = 0; i < VV_COUNT(moments); i++) {
        adopt_folder();
        add_twins();
        const pid_t child = start_and_stop(UNADOPT_UNDER_STRACE("-e", moments[i]));
        shell(CHANGE_EVERYTHING);
        remember_folder();
        assert_int_equal(continue_to_end(child), 0);
        assert_unadopted(*state);
        shell("rm -r work " STORE);
    }
}

static void test_open_file_keeps_it_mounted_and_a_rerun_reuses_the_copy(void **state) {
    const struct mount_rig *const rig = *state;
    adopt_folder();
    add_twins();
    const int fd = assert_sys(open("work/log", O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    assert_one_line(CLI_FAILED, "is busy", VARVE("unadopt", "work"));
    assert_true(is_on_varve(rig));
    assert_int_equal(write(fd, "late", 4), 4);
    assert_sys(close(fd));
    const struct path inode = path_format(
        "%s",
        cli_ok(ARGV("stat", "-c", "%i %w", path_join(STAGING, "copy/docs/random").text))->out);
    shell(CHANGE_EVERYTHING);
    remember_folder();
    cli_ok(VARVE("unadopt", "work"));
    assert_string_equal(cli_ok(ARGV("stat", "-c", "%i %w", "work/docs/random"))->out, inode.text);
    assert_unadopted(rig);
    assert_text("work/log", "late");
}

static void test_writes_while_it_is_unmounted_are_set_aside(void **state) {
    adopt_folder();
    const pid_t child = start_and_stop(UNADOPT_UNDER_STRACE("-e", "inject=umount2:signal=STOP"));
    text_write("work/stray", "written");
    assert_int_equal(continue_to_end(child), 0);
    assert_message("work.written-meanwhile-");
    assert_unadopted(*state);
    shell("test $(cat work.written-meanwhile-*/stray) = written");
}

static void test_copy_that_the_disk_has_changed_is_noticed(void **state) {
    adopt_folder();
    const pid_t child =
        start_and_stop(UNADOPT_UNDER_STRACE("-e", "inject=syncfs:signal=STOP:when=1"));
    shell("f=" STAGING "/copy/docs/random; touch -r $f stamp;"
          "echo other | dd of=$f bs=1k seek=999 conv=notrunc status=none; touch -r stamp $f");
    /* Only a store that has not committed anything meanwhile shows that the disk is to blame. */
    if (continue_to_end(child) != 0) {
        assert_message("docs/random: differs from its copy in content");
        assert_true(is_on_varve(*state));
        cli_ok(VARVE("unadopt", "work"));
    }
    assert_unadopted(*state);
}

static void test_disk_that_cannot_hold_the_files_leaves_it_mounted(void **state) {
    (void)state;
    enter_own_machine();
    shell("mkdir small; mount -t tmpfs -o size=2M tmpfs small; mkdir small/work;"
          "varve mount store small/work; head -c 3M /dev/urandom >small/work/large");
    assert_one_line(CLI_FAILED, "does not fit", VARVE("unadopt", "small/work"));
    shell("test $(ls -A small) = work; varve unmount small/work; umount small");

    shell("mount -t ramfs ramfs small; mkdir small/work; varve mount store small/work;"
          "setfattr -n user.note small/work/large");
    assert_one_line(CLI_FAILED, "large: would lose its ACL or extended attributes",
                    VARVE("unadopt", "small/work"));
    shell("setfattr -x user.note small/work/large; varve unadopt small/work;"
          "test $(stat -c %s small/work/large) = 3145728");
}

static void test_damage_names_the_file_and_leaves_it_mounted(void **state) {
    adopt_folder();
    shell("varve unmount work; pack=$(ls -S " STORE "/*.pack | head -1);"
          "echo damage | dd of=$pack bs=1k seek=700 conv=notrunc status=none;"
          "varve mount " STORE " work");
    assert_one_line(CLI_FAILED, "work/docs/random: in the store", VARVE("unadopt", "work"));
    assert_true(is_on_varve(*state));
    shell("rm work/docs/random");
    remember_folder();
    cli_ok(VARVE("unadopt", "work"));
    assert_unadopted(*state);
}

static void test_what_would_stop_it_is_refused_first(void **state) {
    struct mount_rig *const rig = *state;
    require_root();
    adopt_folder();
    cli_adopt_daemon(rig, "work");
    const char *const *const unadopt = VARVE("unadopt", "work");
    assert_one_line(CLI_FAILED, "not a varve mount", VARVE("unadopt", "work/docs"));
    assert_one_line(CLI_FAILED, "cd out of it",
                    ARGV("sh", "-c", "cd work/docs; varve unadopt ..; exit $?"));
    shell("varve mount " STORE " mnt -o at=now");
    assert_one_line(CLI_FAILED, "also mounted on", unadopt);
    assert_one_line(CLI_FAILED, "may show the past", VARVE("unadopt", "mnt"));
    shell("varve unmount mnt; mount --bind work/docs mnt");
    assert_one_line(CLI_FAILED, "also mounted on", unadopt);
    assert_one_line(CLI_FAILED, "only a part", VARVE("unadopt", "mnt"));
    shell("umount mnt; mount -t tmpfs tmpfs work/sticky");
    assert_one_line(CLI_FAILED, "work/sticky is a mount point", unadopt);
    shell("umount work/sticky");
    assert_one_line(CLI_FAILED, "another mount namespace",
                    ARGV("unshare", "--mount", varve_command, "unadopt", "work"));
    shell("cd work; ! varve run -- sh -c 'cd ..; varve unadopt work' 2>../message");
    assert_message("cannot unadopt");
    shell("mount --bind -o ro " STORE " " STORE);
    assert_one_line(CLI_FAILED, "outside any sandbox", unadopt);
    shell("umount " STORE "; mkdir " STAGING "; echo mine >" STAGING "/notes");
    assert_one_line(CLI_FAILED, "is in the way", unadopt);
    shell("rm " STAGING "/notes; rmdir " STAGING "; varve retain work +lock:1d");
    assert_one_line(CLI_FAILED, "history is locked", unadopt);
    assert_errno(access(STAGING, F_OK), ENOENT);
    assert_as_remembered("work");
}

static void test_boot_entries_are_named(void **state) {
    (void)state;
    adopt_folder();
    shell("mkdir -p etc/varve overlay; echo \"DIR='$PWD/work'\" >etc/varve/mine.conf;"
          "echo $PWD/" STORE " $PWD/work/ fuse.varve defaults 0 0 >etc/fstab;"
          "mount -t overlay -o lowerdir=$PWD/etc:/etc overlay overlay");
    const char *const script = "mount --bind overlay /etc; varve unadopt work; s=$?;"
                               "umount --lazy /etc; exit $s";
    assert_one_line(CLI_FAILED, "would stop the next boot", ARGV("sh", "-c", script));
    shell("umount overlay; sed -i s/defaults/nofail/ etc/fstab;"
          "mount -t overlay -o lowerdir=$PWD/etc:/etc overlay overlay");
    const char *const message = cli_ok(ARGV("sh", "-c", script))->err;
    assert_contains(message, "from /etc/fstab");
    assert_contains(message, "systemctl disable varve-mount@mine'");
}

static void test_encrypted_store_needs_its_key_before_anything_is_copied(void **state) {
    enter_own_machine();
    shell("echo right >key; echo wrong >other; mkdir work;"
          "varve mount " STORE " work -o key_file=key; echo secret >work/file");
    assert_one_line(CLI_FAILED, "--key-file", VARVE("unadopt", "work"));
    assert_one_line(CLI_FAILED, "key file was", VARVE("unadopt", "work", "--key-file", "other"));
    assert_errno(access(STAGING, F_OK), ENOENT);
    assert_contains(cli_ok(VARVE("unadopt", "work", "--key-file", "key"))->err, "not encrypted");
    assert_false(is_on_varve(*state));
    assert_text("work/file", "secret\n");
}

static void test_user_unadopts_own_files_without_root(void **state) {
    enter_own_machine();
    const char *const script = "mkdir -p work/cache/module; cd work; echo code >cache/module/file;"
                               "ln cache/module/file hard; setfattr -n user.note hard cache";
    cli_ok(AS_NOBODY("sh", "-ec", script));
    text_write("work/roots", "readable");
    cli_ok(AS_NOBODY("sh", "-ec", "chmod a-w work/hard work/cache work/cache/*; varve adopt work"));
    assert_one_line(CLI_FAILED, "roots: would lose its owner", VARVE_AS_NOBODY("unadopt", "work"));
    cli_ok(AS_NOBODY("sh", "-ec", "rm -f work/roots; chmod 500 work; varve unadopt work"));
    assert_false(is_on_varve(*state));
    assert_string_equal(cli_ok(ARGV("stat", "-c", "%a %h", "work", "work/hard"))->out,
                        "500 3\n444 2\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_unadopt_keeps_everything_and_the_history_stays),
        CLI_TEST(test_huge_holes_and_deep_trees_come_out),
        CLI_TEST(test_rerun_finishes_after_a_kill_or_a_failure),
        CLI_TEST(test_changes_up_to_the_unmount_are_kept),
        CLI_TEST(test_open_file_keeps_it_mounted_and_a_rerun_reuses_the_copy),
        CLI_TEST(test_writes_while_it_is_unmounted_are_set_aside),
        CLI_TEST(test_copy_that_the_disk_has_changed_is_noticed),
        CLI_TEST(test_disk_that_cannot_hold_the_files_leaves_it_mounted),
        CLI_TEST(test_damage_names_the_file_and_leaves_it_mounted),
        CLI_TEST(test_what_would_stop_it_is_refused_first),
        CLI_TEST(test_boot_entries_are_named),
        CLI_TEST(test_encrypted_store_needs_its_key_before_anything_is_copied),
        CLI_TEST(test_user_unadopts_own_files_without_root),
    };
    return RUN_TESTS(tests);
}
