/* Follows the README and docs/recipes.md as a reader would, with the rig's folder for a home. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/fs/views/shim.h"
#include "tests/tools/machine.h"

enum {
    MINUTE_S = 60,
    HOUR_S = 60 * MINUTE_S,
    DAY_S = 24 * HOUR_S,
};

static void type_in(const char *commands) {
    const char *const shell =
        "export HOME=$PWD PATH=${0%/*}:$PATH LC_ALL=C; source=$2\n"
        "follow() { \"$source/tests/manual/follow\" \"$source/$1\" \"${@:2}\"; }; eval \"$1\"";
    cli_ok(ARGV("bash", "-ec", shell, varve_command, commands, VARVE_SOURCE_DIR));
}

static void unmount(struct mount_rig *rig, const char *dir) {
    cli_ok(VARVE("unmount", dir));
    assert_int_equal(mount_rig_wait(rig), 0);
}

static void test_readme_does_what_it_shows(void **state) {
    require_fuse();
    type_in("follow README.md");
    cli_adopt_daemon(*state, "work");
    assert_text("work/letter.txt", "Dear Anna,\n\nSales are up.\n");
    assert_text("work/notes.txt", "the only copy\n");
    unmount(*state, "work");
}

static void wait_until(struct shim *shim, int64_t offset_s) {
    shim_pass_time(shim, offset_s - shim->clock_offset_s);
}

/* Time passes only while nothing is mounted. A daemon deletes a file's content when the kernel has
 * forgotten it, which may be after rm has returned, and it would start rounds of retention. */
static void work_at(struct mount_rig *rig, struct shim *shim, int64_t offset_s,
                    const char *commands) {
    wait_until(shim, offset_s);
    type_in("mkdir -p work; varve mount work.varve work");
    cli_adopt_daemon(rig, "work");
    type_in(commands);
    unmount(rig, "work");
}

static void test_recipes_do_what_they_show(void **state) {
    struct shim *const shim = shim_start(*state);
    shim->clock_offset_s = -26 * HOUR_S;
    work_at(*state, shim, -26 * HOUR_S,
            "cd work; mkdir src downloads; echo 'Sales are up.' >report.txt; echo PIN=1234 >.env;"
            "echo 'int main;' >src/main.c; head -c 30M /dev/urandom >downloads/image.iso");
    work_at(*state, shim, -25 * HOUR_S, "rm -r work/downloads");
    work_at(*state, shim, -HOUR_S, "echo 'Sales are up by a third.' >work/report.txt");
    work_at(*state, shim, -5 * MINUTE_S, "echo oops >work/report.txt; rm -r work/src");
    wait_until(shim, 0);
    type_in("varve mount work.varve work");
    cli_adopt_daemon(*state, "work");
    shim_stop(shim);

    type_in(
        "cd work; follow docs/recipes.md 'Get a file back' 'Erase a secret, or one large path'");
    assert_string_equal(cli_ok(ARGV("tar", "-xOf", "work.tar", "./src/main.c"))->out,
                        "int main;\n");
    assert_contains(cli_ok(VARVE("log", "replica.varve/src/main.c"))->out, "deleted");
    unmount(*state, "work");
}

static void test_backup_recipe_reads_only_changes_and_misses_none(void **state) {
    enter_own_machine();
    type_in("mkdir work; varve mount work.varve work");
    cli_adopt_daemon(*state, "work");
    type_in("SOURCE_DIR=$source \"$source/tests/manual/backups\" first_night");
    unmount(*state, "work");
    /* The next mounts get other device numbers. */
    type_in("mkdir spare; mount -t tmpfs none spare; varve mount work.varve work; umount spare");
    cli_adopt_daemon(*state, "work");
    type_in("SOURCE_DIR=$source \"$source/tests/manual/backups\" later_nights");
    unmount(*state, "work");
}

static void test_agent_recipe_keeps_the_hand_edit(void **state) {
    require_fuse();
    type_in("mkdir work; varve mount work.varve work");
    cli_adopt_daemon(*state, "work");
    type_in("cd work; mkdir tests; echo 'assert mean([1, 2]) == 1.5' >tests/mean.py\n"
            "printf 'def mean(xs):\\n    return sum(xs) // len(xs)\\n\\n' >stats.py\n"
            "PATH=$source/tests/manual/bin:$PATH\n"
            "follow docs/recipes.md 'Let a coding agent work, and undo only its changes'");
    assert_text("work/tests/mean.py", "assert mean([1, 2]) == 1.5\n");
    assert_errno(access("work/NOTES.md", F_OK), ENOENT);
    unmount(*state, "work");
}

static void test_recipe_for_two_agents_keeps_the_work_and_commits_of_both(void **state) {
    require_fuse();
    type_in("mkdir work; varve mount work.varve work");
    cli_adopt_daemon(*state, "work");
    type_in("git config --global user.name me; git config --global user.email me@example.org\n"
            "cd work; printf 'Draft\\n\\nThe total is 41.\\n' >text\n"
            "git init -q; git add text; git commit -qm Start\n"
            "follow docs/recipes.md 'Let two agents work side by side'\n"
            "git fsck; git diff --quiet HEAD; test $(git rev-list --count HEAD) = 4");
    unmount(*state, "work");
}

static void test_documented_sandbox_can_write_only_the_mount(void **state) {
    enter_own_machine();
    type_in("mkdir work; varve mount work.varve work; echo kept >work/f");
    cli_adopt_daemon(*state, "work");
    type_in("COMMAND='grep -q ^CapEff:.0*$ /proc/self/status && "
            "rm f && ! rm -r ../work.varve && ! varve purge f --yes'\n"
            "line=$(grep ' bwrap .* COMMAND$' \"$source/docs/reference/protection.md\")\n"
            "eval \"${line% COMMAND} sh -c '$COMMAND'\"; varve undo");
    assert_text("work/f", "kept\n");
    unmount(*state, "work");
}

/* The servers listen only on sockets in the rig's folder. */
static void test_postgresql_recipe_brings_the_rows_back(void **state) {
    enter_own_machine();
    if (access("/usr/lib/postgresql", F_OK) < 0) test_cannot_run("run 'scripts/packages test'");
    struct shim *const shim = shim_start(*state);
    shim->clock_offset_s = -HOUR_S;
    type_in("mkdir db; varve mount db.varve db -o allow_other");
    cli_adopt_daemon(*state, "db");
    shim_spare_later_processes();
    const char *const set_up =
        "export PGHOST=$PWD SHOWN_HOME=/srv; PATH=$PATH:$(pg_config --bindir); cd db\n"
        "pg() { runuser -u postgres -- \"$@\"; }\n"
        "stop() { for d in then pg; do pg pg_ctl stop -s -m immediate -D $d || :; done; }\n";
    type_in(path_format("%s install -d -o postgres -m 700 pg; pg initdb --no-sync pg\n"
                        "printf \"listen_addresses=''\\nunix_socket_directories='$HOME'\\n\" "
                        ">>pg/postgresql.conf\n"
                        "trap stop EXIT; pg pg_ctl start -D pg -l pg/log\n"
                        "pg psql -c 'CREATE TABLE orders AS SELECT generate_series(1, 1000)'",
                        set_up)
                .text);
    wait_until(shim, -5 * MINUTE_S);
    type_in(path_format("%s trap stop EXIT; pg pg_ctl start -D pg -l pg/log\n"
                        "pg psql -c 'DELETE FROM orders'\n"
                        "follow docs/recipes.md 'Recover PostgreSQL to any instant'",
                        set_up)
                .text);
    unmount(*state, "db");
    shim_stop(shim);
}

/* The accounts exist only in the test's own machine. */
static void add_users(void) {
    enter_own_machine();
    type_in("grep -q ^alice:x:61001: /etc/passwd && exit\n"
            "printf '%s:100::/nonexistent:/bin/sh\\n' alice:x:61001 bob:x:61002 >passwd\n"
            "cat /etc/passwd >>passwd; chmod 644 passwd; mount --bind passwd /etc/passwd");
}

static void require_samba(void) {
    add_users();
    if (access(UNPACKED_DIR "/usr/sbin/smbd", X_OK) < 0)
        test_cannot_run("run scripts/unpack-samba");
    assert_sys(setenv("UNPACKED_DIR", UNPACKED_DIR, 1));
}

/* Some of the days are in summer time, whatever the date and the hemisphere. */
static void test_previous_versions_recipe_serves_ordinary_users(void **state) {
    static const struct {
        int64_t offset_s;
        const char *step;
    } steps[] = {{-240 * DAY_S, "fill"},
                 {-120 * DAY_S, "take_snapshots"},
                 {-HOUR_S, "damage"},
                 {0, "check"}};
    require_samba();
    struct shim *const shim = shim_start(*state);
    shim->clock_offset_s = steps[0].offset_s;
    type_in("mkdir share\n"
            "TZ=Pacific/Auckland varve mount share.varve share -o allow_other,history_access=all");
    cli_adopt_daemon(*state, "share");
    shim_spare_later_processes();
    for (size_t i = 0; i < VV_COUNT(steps); i++) {
        wait_until(shim, steps[i].offset_s);
        type_in(path_format("SOURCE_DIR=$source \"$source/tests/manual/previous-versions\" %s",
                            steps[i].step)
                    .text);
    }
    unmount(*state, "share");
    shim_stop(shim);
}

static void test_share_recipe_undoes_one_user(void **state) {
    require_samba();
    struct shim *const shim = shim_start(*state);
    shim->clock_offset_s = -2 * HOUR_S;
    type_in("mkdir share; varve mount share.varve share -o allow_other,history_access=all");
    cli_adopt_daemon(*state, "share");
    shim_spare_later_processes();
    type_in("SOURCE_DIR=$source \"$source/tests/manual/share\" fill");
    wait_until(shim, 0);
    type_in("SOURCE_DIR=$source \"$source/tests/manual/share\" damage; cd share\n"
            "SHOWN_HOME=/srv follow docs/recipes.md \"Undo one user's mass overwrite of a share\"\n"
            "diff -r ../docs docs");
    unmount(*state, "share");
    shim_stop(shim);
}

#define AS_ALICE(script)                                                                           \
    ARGV("runuser", "-u", "alice", "--", "env", "PATH=/usr/local/bin:/usr/bin", "LC_ALL=C", "sh",  \
         "-ec", script)

static void test_user_of_roots_store_cannot_erase_it(void **state) {
    static const char *const attempts[][2] = {
        {"varve purge alice/f --yes", "denied"},
        {"varve retain alice all:0 --yes", "denied"},
        {"varve table drop alice t", "denied"},
        {"varve unmount alice", "denied"},
        {"rmdir alice/.snapshots/kept", "denied"},
        {"setfattr -n user.varve.history -v off alice/d", "not permitted"},
        {"rm -r alice.varve", "denied"},
        {"mv alice.varve gone", "denied"},
        {"fusermount3 -u alice", "fusermount3"},
    };
    add_users();
    assert_sys(chmod(".", 0755));
    type_in("follow docs/operations.md 'A store that its user cannot erase'");
    cli_adopt_daemon(*state, "alice");
    cli_ok(AS_ALICE("echo thesis >alice/f; mkdir alice/d"));
    type_in("varve snapshot create alice kept; varve table create alice t f");
    assert_contains(cli_ok(AS_ALICE("cd alice; varve run -- rm f"))->err, "1 deleted");
    for (size_t i = 0; i < VV_COUNT(attempts); i++) {
        const struct path must_fail = path_format("! %s", attempts[i][0]);
        assert_contains(cli_ok(AS_ALICE(must_fail.text))->err, attempts[i][1]);
    }
    cli_ok(AS_ALICE("cp alice/.snapshots/kept/f alice/"));
    assert_text("alice/f", "thesis\n");
    assert_one_line(CLI_FAILED, "locked", VARVE("purge", "alice/f", "--yes"));
    unmount(*state, "alice");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_readme_does_what_it_shows),
        CLI_TEST(test_recipes_do_what_they_show),
        CLI_TEST(test_backup_recipe_reads_only_changes_and_misses_none),
        CLI_TEST(test_agent_recipe_keeps_the_hand_edit),
        CLI_TEST(test_recipe_for_two_agents_keeps_the_work_and_commits_of_both),
        CLI_TEST(test_documented_sandbox_can_write_only_the_mount),
        CLI_TEST(test_previous_versions_recipe_serves_ordinary_users),
        CLI_TEST(test_share_recipe_undoes_one_user),
        CLI_TEST(test_postgresql_recipe_brings_the_rows_back),
        CLI_TEST(test_user_of_roots_store_cannot_erase_it),
    };
    return RUN_TESTS(tests);
}
