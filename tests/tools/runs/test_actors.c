/* Whom a real mount takes each change to be by. */
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

/* LeakSanitizer fails in a pid namespace that has no /proc of its own. */
#define NO_LEAK_CHECK "export ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0; "

enum {
    PAGE = 4096
};

/* Of the last change to the file: its program and those above, with slashes between. */
static void assert_programs_start(const char *path, const char *wanted) {
    const json_t *const actors =
        json_object_get(cli_json(VARVE("inspect", "path", path, "--json")), "actors");
    const struct path got = path_format("%s/", string_field(json_array_get(actors, 0), "programs"));
    if (strncmp(got.text, wanted, strlen(wanted)) != 0)
        test_fail("%s is by %s, and not by %s", path, got.text, wanted);
}

/* Makes the calling process another program, as far as the daemon can tell. */
static bool become_program(const char *name) {
    return prctl(PR_SET_NAME, name) == 0 && usleep(1000) == 0; /* An exec would take that long. */
}

static bool create(const char *path) {
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    return fd >= 0 && close(fd) == 0;
}

static void test_program_includes_what_it_started(void **state) {
    cli_mount(*state);
    text_write("Makefile", "all:\n\tcd mnt && touch by-make && mkdir also\n");
    mark("BEFORE");
    shell("touch mnt/by-hand; make -s");
    assert_string_equal(shell("varve log mnt --program make --since $BEFORE | cut -f4 | uniq"),
                        "by-make\nalso/\n");
    assert_programs_start("mnt/by-make", "touch/sh/make/");
}

static void test_script_goes_by_its_name_however_it_is_started(void **state) {
    cli_mount(*state);
    text_write("direct.sh", "#!/bin/sh\n: >mnt/direct\n");
    text_write("a-script-with-a-long-name.sh", "#!/bin/sh -e\n: >mnt/long\n");
    text_write("by-env.sh",
               "#!/usr/bin/env bash\n: >mnt/env; touch mnt/child; (: >mnt/subshell)\n");
    text_write("given.sh", ": >mnt/given\n");
    text_write("tool.py", "open('mnt/python', 'w')\n");
    shell("chmod +x *.sh; ./direct.sh; ./a-script*.sh; ./by-env.sh >mnt/redirected; "
          "bash --norc -euo pipefail given.sh; python3 -u -W ignore tool.py; "
          "cp $(type -P touch) a-program-with-a-long-name; ./a-program* mnt/program");
    assert_programs_start("mnt/direct", "direct.sh/");
    assert_programs_start("mnt/long", "a-script-with-a-long-name.sh/");
    assert_programs_start("mnt/redirected", "bash/");
    assert_programs_start("mnt/env", "by-env.sh/bash/");
    assert_programs_start("mnt/child", "touch/by-env.sh/bash/");
    assert_programs_start("mnt/subshell", "by-env.sh/bash/");
    assert_programs_start("mnt/given", "given.sh/bash/");
    assert_programs_start("mnt/python", "tool.py/python3");
    assert_programs_start("mnt/program", "a-program-with-a-long-name/");
}

static void test_exec_after_a_change_makes_another_actor(void **state) {
    cli_mount(*state);
    text_write("first.sh", ": >mnt/1; touch mnt/1-child; exec bash second.sh\n");
    text_write("second.sh", "touch mnt/2-child; : >mnt/2; exec mkdir mnt/3\n");
    shell("bash first.sh; true");
    assert_programs_start("mnt/1", "first.sh/");
    assert_programs_start("mnt/1-child", "touch/first.sh/");
    assert_programs_start("mnt/2-child", "touch/second.sh/");
    assert_programs_start("mnt/2", "second.sh/");
    assert_programs_start("mnt/3", "mkdir/bash/");
}

static void test_arguments_and_environment_are_never_stored(void **state) {
    mount_rig_mount(*state, "compress=0");
    text_write("visible-script", ": >a\n");
    shell("cd mnt; export TOKEN=SECRET; varve run -- bash ../visible-script SECRET; "
          "varve run -- sh -c ': >b' SECRET; bash -s SECRET <<<': >c'; "
          "python3 -c 'open(\"d\", \"w\")' SECRET; python3 - SECRET <<<'open(\"e\", \"w\")'; "
          "varve run -- env KEY=SECRET touch f; ! varve run -- 'curl -u SECRET https://x/SECRET'; "
          "! varve run -- KEY=a/SECRET true");
    shell("sync mnt; grep -rqa visible-script store");
    assert_string_equal(shell("grep -rla SECRET store || test $? = 1"), "");
}

static void *create_in_thread(void *path) {
    return become_program("worker-7") && create(path) ? path : NULL;
}

static bool use_a_thread(int unused) {
    (void)unused;
    static char path[] = "mnt/f";
    pthread_t thread;
    void *result = NULL;
    return become_program("threaded") &&
           pthread_create(&thread, NULL, create_in_thread, path) == 0 &&
           pthread_join(thread, &result) == 0 && result;
}

static void test_thread_goes_by_the_name_of_its_process(void **state) {
    cli_mount(*state);
    assert_int_equal(command_wait(start_child(use_a_thread, 0)), 0);
    assert_programs_start("mnt/f", "threaded/test_");
}

static void *write_as_root(void *fd) {
    return syscall(SYS_setresuid, -1, 0, -1) == 0 && write(*(int *)fd, "text", 4) == 4 ? fd : NULL;
}

/* The system call, unlike the library's function, changes only the calling thread. */
static bool serve_a_client(int uid) {
    pthread_t thread;
    void *result = NULL;
    int fd =
        syscall(SYS_setresuid, -1, uid, -1) == 0 ? open("mnt/f", O_WRONLY | O_CREAT, 0644) : -1;
    return pthread_create(&thread, NULL, write_as_root, &fd) == 0 &&
           pthread_join(thread, &result) == 0 && result;
}

static void test_helper_thread_writes_as_the_user_that_opened_the_file(void **state) {
    let_nobody_in();
    mount_rig_mount(*state, "allow_other");
    assert_sys(chmod("mnt", 0777));
    assert_int_equal(command_wait(start_child(serve_a_client, 4321)), 0);
    assert_string_equal(shell("varve log mnt/f --who | cut -f2,5"), "created\t4321\nsaved\t4321\n");

    /* Another process that inherits a descriptor answers for itself. */
    shell("setpriv --reuid 4321 echo text >mnt/g");
    assert_string_equal(shell("varve log mnt/g --who | cut -f2,5"), "created\troot\nsaved\t4321\n");
}

/* Both have one name, so only their parents tell them apart. */
static bool start_twin(int pid) {
    const char *const path = pid ? "mnt/second" : "mnt/first";
    if (!become_program(pid ? "second-parent" : "first-parent")) return false;
    const struct clone_args arguments = {
        .exit_signal = SIGCHLD, .set_tid = pid ? (uintptr_t)&pid : 0, .set_tid_size = pid != 0};
    const pid_t child = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (child == 0) _exit(execlp("sh", "sh", "-c", "echo $$ >$0", path, NULL));
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void test_reused_pid_is_another_actor(void **state) {
    require_root();
    cli_mount(*state);
    assert_int_equal(command_wait(start_child(start_twin, 0)), 0);
    const int pid = (int)strtol(shell("cat mnt/first"), NULL, 10);
    assert_int_equal(command_wait(start_child(start_twin, pid)), 0);
    shell("cmp mnt/first mnt/second");
    assert_programs_start("mnt/first", "sh/first-parent/");
    assert_programs_start("mnt/second", "sh/second-parent/");
}

static void test_many_short_processes_at_once_are_all_known(void **state) {
    cli_mount(*state);
    mark("BEFORE");
    shell("seq -f mnt/%g 400 | xargs -P 16 -n 1 mkdir");
    assert_string_equal(
        shell("varve log mnt --who --program xargs --since $BEFORE | cut -f6 | uniq -c | xargs"),
        "400 mkdir\n");
}

static bool write_in_turns(int unused) {
    (void)unused;
    const int fd = become_program("opener") ? open("mnt/f", O_WRONLY | O_CREAT, 0644) : -1;
    return write(fd, "1\n", 2) == 2 && become_program("second") && write(fd, "2\n", 2) == 2 &&
           become_program("third") && write(fd, "3\n", 2) == 2 && become_program("closer") &&
           close(fd) == 0;
}

static void test_writes_through_one_descriptor_stay_apart(void **state) {
    cli_mount(*state);
    mark("BEFORE");
    assert_int_equal(command_wait(start_child(write_in_turns, 0)), 0);
    assert_string_equal(shell("varve diff mnt --program second --since $BEFORE -p | tail -n 2"),
                        " 1\n+2\n");
    assert_string_equal(shell("varve log mnt --program closer --since $BEFORE"), "");
    assert_string_equal(shell("varve log mnt --who | tail -n 1 | cut -f2,6"), "saved\tthird\n");
}

static bool change_mode_of_open_file(int unused) {
    (void)unused;
    const int fd = become_program("writer") ? open("mnt/f", O_WRONLY | O_CREAT, 0644) : -1;
    static const char bytes[3 * PAGE] = "text";
    return write(fd, bytes, sizeof bytes) == sizeof bytes && become_program("other") &&
           chmod("mnt/f", 0600) == 0 && close(fd) == 0;
}

static void test_change_of_mode_does_not_take_over_buffered_writes(void **state) {
    cli_mount(*state);
    mark("BEFORE");
    assert_int_equal(command_wait(start_child(change_mode_of_open_file, 0)), 0);
    assert_string_equal(shell("varve diff mnt --program other --since $BEFORE"), "m\tf\n");
    assert_string_equal(shell("varve log mnt --program other --since $BEFORE | cut -f2"),
                        "attributes\n");
}

static bool open_as(const char *program, int *fd) {
    return prctl(PR_SET_NAME, program) == 0 && usleep(200) == 0 &&
           (*fd = open("mnt/f", O_RDWR)) >= 0;
}

/* As with a database that stays open while many programs come and go. */
static bool write_through_mapping(int passers) {
    int held;
    int fd;
    if (!open_as("holder", &held)) return false;
    for (int i = 0; i < passers; i++)
        if (!open_as(path_format("passer-%d", i).text, &fd) || close(fd) < 0) return false;
    if (!open_as("mapper", &fd)) return false;
    char *const page = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED || close(fd) < 0 || !become_program("later")) return false;
    *page = 'x';
    return munmap(page, PAGE) == 0 && close(held) == 0;
}

static void test_mapped_writes_belong_to_whoever_opened_the_file(void **state) {
    cli_mount(*state);
    shell("echo text | cat >mnt/f");
    assert_int_equal(command_wait(start_child(write_through_mapping, 300)), 0);
    assert_text("mnt/f", "xext\n");
    assert_string_equal(shell("sync mnt/f; varve log mnt --who | tail -n 1 | cut -f2,6"),
                        "saved\tmapper\n");
}

static void test_process_in_a_container_is_seen_as_the_host_sees_it(void **state) {
    require_root();
    let_nobody_in();
    mount_rig_mount(*state, "allow_other");
    shell("mkdir -m 777 mnt/d");
    const char *const script = NO_LEAK_CHECK "cd mnt/d; test $$ = 1 -a $(id -u) = 0; mkdir plain; "
                                             "../../varve run -- mkdir in-run; true";
    cli_ok(
        AS_NOBODY("unshare", "--user", "--map-root-user", "--pid", "--fork", "sh", "-ec", script));
    assert_programs_start("mnt/d/plain", "mkdir/sh/unshare/");
    assert_string_equal(shell("varve log mnt/d --who | tail -n 2 | cut -f4-"),
                        "d/plain/\tnobody\tmkdir\t-\nd/in-run/\tnobody\tmkdir\t1\n");
}

/* There, the ids in the kernel's requests mean other processes in /proc, or none. */
static void test_mount_from_another_pid_namespace_names_no_wrong_program(void **state) {
    require_root();
    const char *const inside =
        NO_LEAK_CHECK "unshare --pid --fork bash -ec 'varve mount store other; mkdir other/$0; "
                      "! (cd other; varve run -- true) 2>said; varve unmount other' ";
    shell("mkdir other");
    shell(path_format("%s first", inside).text);
    assert_contains(shell("cat said"), "cannot see this process");
    cli_ok(VARVE("snapshot", "create", "store", "first"));
    mount_rig_mount(*state, "at=first"); /* Its daemon goes on to serve the other mount too. */
    shell(path_format("%s attached", inside).text);
    assert_contains(shell("cat said"), "cannot see this process");
    mount_rig_unmount(*state);
    assert_string_equal(shell("varve log store --who | cut -f4-6"),
                        "first/\troot\tunknown\nattached/\troot\tunknown\n");
}

static void test_actors_outlast_a_killed_daemon_and_are_never_confused(void **state) {
    cli_mount(*state);
    shell("mkdir mnt/before");
    mount_rig_kill(*state);
    cli_mount(*state);
    shell("ln -s before mnt/after; varve fsck mnt");
    assert_string_equal(shell("varve log mnt --who | cut -f6"), "mkdir\nln\n");
}

static void test_encrypted_store_and_its_replica_hide_their_actors(void **state) {
    text_write("key", "a long passphrase\n");
    text_write("SECRET.sh", ": >f\n");
    assert_sys(setenv("VARVE_KEY_FILE",
                      path_join(((struct mount_rig *)*state)->folder.text, "key").text, 1));
    cli_ok(VARVE("init", "store", "--encrypt"));
    mount_rig_mount(*state, "compress=0");
    shell("(cd mnt; varve run --name SECRET-run -- sh ../SECRET.sh); varve copy mnt replica; "
          "(cd mnt; varve run -- rm f); varve copy mnt replica; varve fsck replica");
    assert_string_equal(shell("grep -rla SECRET store replica || test $? = 1"), "");
    assert_string_equal(shell("varve log replica --who | cut -f6- | uniq"),
                        "SECRET.sh\t1 (SECRET-run)\nrm\t2\n");
    shell("cmp <(varve runs mnt) <(varve runs replica)");
    assert_sys(unsetenv("VARVE_KEY_FILE"));
}

static void test_history_of_format_1_is_unknown_and_reading_it_changes_no_format(void **state) {
    shell("tar xzf " VARVE_SOURCE_DIR "/tests/fixtures/format-1.tar.gz --no-same-owner --touch");
    cli_mount(*state);
    assert_string_equal(
        shell("varve log mnt --who | awk -F'\\t' '{print $(NF-2), $(NF-1), $NF}' | uniq"),
        "unknown unknown -\n");
    assert_string_equal(shell("varve runs mnt; cat mnt/note; varve gc mnt &>/dev/null"), "third\n");
    assert_int_equal(number_field(cli_json(VARVE("status", "mnt", "--json")), "format"), 1);
    shell("rm mnt/note; varve fsck mnt");
    assert_string_equal(shell("varve log mnt --by $UID --since 1h-ago | cut -f2,4"),
                        "deleted\tnote\n");
    assert_int_equal(number_field(cli_json(VARVE("status", "mnt", "--json")), "format"), 2);
}

static void test_purge_of_a_script_takes_its_name_from_the_actors(void **state) {
    mount_rig_mount(*state, "compress=0");
    shell("cd mnt; printf '#!/bin/sh\\nmkdir $1' >SECRET.sh; chmod +x SECRET.sh; "
          "varve run -- ./SECRET.sh flushed; varve gc .; varve run -- ./SECRET.sh logged; "
          "varve purge SECRET.sh --yes");
    assert_string_equal(shell("grep -rla SECRET store || test $? = 1"), "");
    assert_programs_start("mnt/flushed", "mkdir/(purged)/");
    assert_string_equal(shell("varve diff mnt --run 2; varve fsck mnt >&2"), "A\tlogged/\n");
}

static void test_purge_of_a_program_takes_its_name_as_the_kernel_cut_it(void **state) {
    mount_rig_mount(*state, "compress=0");
    shell("cd mnt; cp /bin/bash SECRET-with-a-long-name; "
          "(exec -a other ./SECRET-with-a-long-name -c ': >made')");
    assert_programs_start("mnt/made", "SECRET-with-a-l/");
    shell("varve purge mnt/SECRET-with-a-long-name --yes");
    assert_string_equal(shell("grep -rla SECRET store || test $? = 1"), "");
    assert_programs_start("mnt/made", "(purged)/");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_program_includes_what_it_started),
        CLI_TEST(test_script_goes_by_its_name_however_it_is_started),
        CLI_TEST(test_exec_after_a_change_makes_another_actor),
        CLI_TEST(test_arguments_and_environment_are_never_stored),
        CLI_TEST(test_thread_goes_by_the_name_of_its_process),
        CLI_TEST(test_helper_thread_writes_as_the_user_that_opened_the_file),
        CLI_TEST(test_reused_pid_is_another_actor),
        CLI_TEST(test_many_short_processes_at_once_are_all_known),
        CLI_TEST(test_writes_through_one_descriptor_stay_apart),
        CLI_TEST(test_change_of_mode_does_not_take_over_buffered_writes),
        CLI_TEST(test_mapped_writes_belong_to_whoever_opened_the_file),
        CLI_TEST(test_process_in_a_container_is_seen_as_the_host_sees_it),
        CLI_TEST(test_mount_from_another_pid_namespace_names_no_wrong_program),
        CLI_TEST(test_actors_outlast_a_killed_daemon_and_are_never_confused),
        CLI_TEST(test_encrypted_store_and_its_replica_hide_their_actors),
        CLI_TEST(test_history_of_format_1_is_unknown_and_reading_it_changes_no_format),
        CLI_TEST(test_purge_of_a_script_takes_its_name_from_the_actors),
        CLI_TEST(test_purge_of_a_program_takes_its_name_as_the_kernel_cut_it),
    };
    return RUN_TESTS(tests);
}
