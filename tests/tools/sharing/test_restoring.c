/* restore by other users of a shared mount. $T is the time to go back to. */
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/sharing/office_rig.h"

#define DESCRIBE "find . -printf '%p %y %m %U:%G %n %T@ %l\\n' | sort; getfattr -Rhdm- . "

static void test_own_tree_comes_back_exactly_and_the_restore_can_be_undone(void **state) {
    office_open(state);
    ann("cd ann; mkdir -p d/e ro; echo a >d/a; ln d/a twin; ln -s d/a link; echo r >ro/f; "
        "chmod 555 ro; echo k >k; setfattr -n user.k -v 1 k; setfacl -m u:" BOB ":rw k; "
        "setfacl -dm g:" TEAM ":rx d; chgrp " TEAM " k; echo x >x; chmod 0 x; "
        "(" DESCRIBE "2>&1 || :) >../tmp/good");
    mark("T");
    ann("cd ann; rm -r d; chmod 755 ro; rm ro/f; echo new >ro/new; setfacl -b k; rm -f x; "
        "chmod 0 ro k twin");
    ann("varve restore ann --at $T >tmp/undo; cd ann; (" DESCRIBE
        "2>&1 || :) | diff ../tmp/good -; "
        "source ../tmp/undo; test ! -e d; test $(stat -c %a ro) = 0; chmod 700 ro; ls ro/new");
}

static void test_a_file_that_another_replaced_is_hers_again(void **state) {
    office_open(state);
    ann("echo ann >team/f; chmod 664 team/f");
    mark("T");
    bob("sed -i s/ann/bob/ team/f");
    ann("varve restore team/f --at $T");
    assert_text("mnt/team/f", "ann\n");
    assert_owner_and_mode("mnt/team/f", ANN ":" TEAM " 664");
}

static void test_a_writable_file_of_another_stays_theirs(void **state) {
    office_open(state);
    bob("mkdir -m 755 team/bobs; for f in team/f team/bobs/f tmp/f; do echo old >$f; "
        "chgrp " TEAM " $f; chmod 664 $f; done");
    mark("T");
    bob("for f in team/f team/bobs/f tmp/f; do echo new >$f; done; chmod 4660 team/bobs/f");
    assert_text("mnt/team/bobs/f", "new\n");
    ann("varve restore team/f team/bobs/f tmp/f --at $T");
    assert_text("mnt/team/f", "old\n");
    assert_text("mnt/team/bobs/f", "old\n");
    assert_text("mnt/tmp/f", "old\n");
    assert_owner_and_mode("mnt/team/f", BOB ":" TEAM " 664");
    assert_owner_and_mode("mnt/team/bobs/f", BOB ":" TEAM " 660");
    assert_contains(ann("ends 0 varve restore team/f tmp/f --at $T"), "nothing needed to change");
}

static void test_a_file_that_she_could_not_replace_keeps_its_readers_and_their_locks(void **state) {
    office_open(state);
    bob("echo old >tmp/f; chmod 666 tmp/f");
    mark("T");
    bob("echo new >tmp/f");
    assert_contains(ann("exec 3<tmp/f; flock 3; ends 1 varve restore tmp/f --at $T --force; "
                        "ends 1 flock -n tmp/f true"),
                    "another program has it open");
    assert_text("mnt/tmp/f", "new\n");
}

static void test_a_database_is_restored_with_its_journals_or_not_at_all(void **state) {
    office_open(state);
    bob("cd tmp; umask 0; printf 'SQLite format 3\\0old' | tee alone has had read-only; "
        "chmod 644 read-only; touch had-wal read-only-wal");
    mark("T");
    bob("cd tmp; printf 'SQLite format 3\\0new' | tee alone has had read-only; rm *-wal; "
        "touch has-wal");
    assert_contains(ann("ends 3 varve restore tmp/has --at $T"), "all the files of its database");
    assert_string_equal(ann("cd tmp; ends 3 varve restore . --at $T >/dev/null; grep -l old *; "
                            "ls *-wal"),
                        "alone\nhas-wal\n");
}

static void test_what_she_may_not_change_is_named_and_left(void **state) {
    office_open(state);
    bob("cd tmp; echo old >bobs; echo m >mode; mkdir d; echo old >d/gone");
    ann("echo old >tmp/hers");
    mark("T");
    bob("cd tmp; echo new >bobs; echo new >newer; chmod 666 mode; rm d/gone");
    ann("echo new >tmp/hers");
    const char *const plan = ann("ends 3 varve restore tmp --at $T --dry-run | grep -P '^.\\t'");
    assert_string_equal(plan, "M\ttmp/hers\n");
    const char *const output = ann("ends 3 varve restore tmp --at $T --force");
    assert_contains(output, "/tmp/bobs': you may not change it");
    assert_contains(output, "/tmp/newer': you may not change it");
    assert_contains(output, "/tmp/d/gone': you may not change it");
    assert_contains(output, "/tmp/mode': only its owner may");
    assert_contains(output, "4 paths are left alone");
    assert_string_equal(admin("cd tmp; cat hers bobs newer; ls d"), "old\nnew\nnew\n");
    assert_owner_and_mode("mnt/tmp/mode", BOB ":" BOB " 666");
}

static void test_what_she_may_not_read_is_neither_copied_nor_removed_nor_named(void **state) {
    office_open(state);
    bob("cd team; umask 077; mkdir closed gone opened; echo secret >private; echo secret >same; "
        "for d in closed gone opened; do echo 1 >$d/secret; done; umask 002; mkdir tree; "
        "echo 1 >tree/open; (umask 077; echo secret >tree/private); echo 1 >shut");
    mark("T");
    bob("cd team; rm -r gone tree private opened/secret; chmod 777 opened; echo 1 >opened/stays; "
        "mkdir -m 777 newer; umask 077; mkdir newer/closed; echo 1 >newer/closed/secret; "
        "echo 1 >newer/private; echo 2 >closed/secret-2; echo 2 >shut; chmod 600 shut");
    assert_no_secret(ann("ends 3 varve restore team --at $T --dry-run"));
    assert_no_secret(ann("ends 3 varve restore team --at $T --to ann/copy; grep -r . ann"));
    const char *const output = ann("ends 3 varve restore team --at $T");
    assert_no_secret(output);
    assert_null(strstr(output, "same"));
    assert_string_equal(admin("cd team; find . -mindepth 1 | LC_ALL=C sort | xargs; cat shut"),
                        "./closed ./closed/secret ./closed/secret-2 ./newer ./newer/closed "
                        "./newer/closed/secret ./newer/private ./opened ./opened/stays ./same "
                        "./shut ./tree ./tree/open\n2\n");
}

static void test_errors_are_the_same_whether_a_hidden_name_exists_or_not(void **state) {
    office_open(state);
    bob("mkdir -m 700 team/d; echo 1 >team/d/there");
    mark("T");
    bob("chmod 755 team/d; rm team/d/there");
    ann("say() { ends 1 varve restore \"$@\" --at $T | sed 's/there\\|other/X/'; }; "
        "diff <(say team/d/there) <(say team/d/other); "
        "diff <(say team --exclude there) <(say team --exclude other); "
        "say team/d/there --to ann/f | grep 'permission denied'");
}

static void test_a_copy_has_no_privileges_and_is_no_more_open(void **state) {
    office_open(state);
    admin("mkdir d; cd d; for f in suid acl shut-out; do echo 1 >$f; done; mknod null c 1 3; "
          "setfattr -n trusted.k -v 1 suid; setfattr -n security.k -v 1 suid; "
          "setfattr -n user.k -v 1 suid; chmod 6755 suid; chgrp " EVE " acl shut-out; "
          "chmod 660 acl; setfacl -m u:" ANN ":r acl; chmod 604 shut-out; mkdir -m 2755 sub");
    mark("T");
    ann("mkdir -m 1777 ../out");
    assert_contains(ann("ends 3 varve restore d --at $T --to ann/d"),
                    "only root may make a device");
    ann("ends 3 varve restore d --at $T --to ../out/d");
    static const char *const copies[] = {"cd ann/d; ", "cd ../out/d; "};
    for (size_t i = 0; i < VV_COUNT(copies); i++) {
        char script[256];
        snprintf(script, sizeof script, "%s%s", copies[i],
                 "stat -c '%n %u:%g %a' *; getfattr -dm- suid; getfacl -cnE acl");
        assert_string_equal(admin(script),
                            "acl " ANN ":" ANN " 660\nshut-out " ANN ":" ANN " 600\n"
                            "sub " ANN ":" ANN " 755\nsuid " ANN ":" ANN " 755\n"
                            "# file: suid\nuser.k=\"1\"\n\n"
                            "user::rw-\nuser:" ANN ":r--\ngroup::---\nmask::rw-\nother::---\n\n");
    }
    assert_contains(ann("ends 3 varve restore d --at $T --to ann/d"), "nothing has changed");
}

static void test_her_own_file_gets_no_setuid_bit_back(void **state) {
    office_open(state);
    ann("echo 1 >ann/f; chmod 4755 ann/f");
    mark("T");
    ann("chmod 700 ann/f; varve restore ann/f --at $T");
    assert_owner_and_mode("mnt/ann/f", ANN ":" ANN " 755");
}

static void test_she_cannot_make_a_setgid_file_of_a_foreign_group_run_again(void **state) {
    office_open(state);
    admin("install -m 2755 -o " ANN " -g " EVE " /dev/null ann/f");
    mark("T");
    admin("chmod 2644 ann/f");
    ann("varve restore ann/f --at $T");
    assert_owner_and_mode("mnt/ann/f", ANN ":" EVE " 755");
}

static void test_she_links_only_to_what_she_could_link_to(void **state) {
    office_open(state);
    bob("cd team; echo 1 >ro; echo 1 >rw; chmod 664 rw; mkdir -m 775 d; ln ro rw d; ln ro a; ln ro "
        "z");
    mark("T");
    bob("cd team; rm -r d a");
    ann("cd team; varve restore . --at $T; test rw -ef d/rw; test ro -ef z; "
        "test ! ro -ef d/ro; test ! ro -ef a; test -O a; test ! -O ro; cmp ro a");
}

static void test_she_takes_no_name_from_a_file_that_she_could_then_not_reach(void **state) {
    office_open(state);
    bob("mkdir -m 700 team/closed; echo 1 >team/closed/f; echo 1 >team/open");
    mark("T");
    bob("cd team; ln closed/f a; ln open b");
    ann("cd team; ends 3 varve undo --since $T --dry-run | grep -P 'conflict\\tteam/a'; "
        "ends 3 varve restore . --at $T | grep reach; test -e a; test ! -e b");
}

static void test_names_of_one_file_in_a_deleted_tree_are_so_again(void **state) {
    office_open(state);
    bob("mkdir -m 775 team/d; echo 1 >team/d/a; ln team/d/{a,b}");
    mark("T");
    ann("cd team; varve run -- rm -rf d; varve undo; test d/a -ef d/b; rm -r d; varve restore d "
        "--at $T; test d/a -ef d/b");
}

static void test_a_closed_directory_that_has_given_the_time_up_does_not_stop_her(void **state) {
    office_open(state);
    bob("mkdir -m 700 team/d; echo 1 >team/d/secret");
    ann("echo old >team/f");
    mark("T");
    admin("echo new >team/f; echo 2 >team/d/secret; varve retain . all:0 --path team/d --yes; "
          "varve gc .");
    assert_contains(admin("ends 1 varve restore team --at $T"), "--nearest");
    assert_contains(ann("ends 3 varve restore team --at $T"), "/team/d': you may not read it");
    assert_text("mnt/team/f", "old\n");
}

static void test_missing_parents_come_back_only_where_she_could_make_them(void **state) {
    office_open(state);
    admin("for d in ann .; do mkdir -p $d/a/b; echo 1 >$d/a/b/f; chmod 711 $d/a; "
          "setfattr -n user.k -v secret $d/a; done");
    mark("T");
    admin("rm -r a ann/a");
    assert_no_secret(ann("varve restore ann/a/b/f --at $T; cat ann/a/b/f; getfattr -d ann/a"));
    assert_contains(ann("ends 1 varve restore a/b/f --at $T; test ! -e a"), "Permission denied");
}

static void test_she_changes_nothing_that_her_mounts_hide_or_keep_read_only(void **state) {
    office_open(state);
    ann("cd ann; mkdir -p part/ro; for f in out part/f part/ro/f part/one; do echo old >$f; done; "
        "ln out part/twin");
    mark("T");
    ann("cd ann; for f in part/f part/ro/f part/one; do echo new >$f; done; rm part/twin");
    admin("mkdir ../part; mount --bind ann/part ../part; cd ../part; mount -o bind,ro ro ro; mount "
          "-o bind,ro one one");
    ann("ends 3 varve restore ../part --at $T; ends 3 varve undo ../part --since $T --partial");
    assert_string_equal(
        admin("umount -R ../part; cd ann; cat part/f part/ro/f part/one; stat -c %h out"),
        "old\nnew\nnew\n1\n");
}

static void test_a_quota_binds_her(void **state) {
    office_open(state);
    ann("head -c 600K /dev/urandom >ann/big");
    admin("varve quota set ann 1M --history 100M");
    mark("T");
    assert_contains(ann("ends 1 varve restore ann/big --at $T --to ann/copy; test ! -e ann/copy"),
                    "quota");
    ann("echo >>ann/big; varve restore ann/big --at $T; mv ann/big ann/moved; varve restore ann "
        "--at $T");
    assert_string_equal(admin("ls ann; varve fsck . >/dev/null"), "big\n");
}

static void test_she_keeps_only_her_last_few_undo_snapshots(void **state) {
    office_open(state);
    ann("echo 1 >ann/f");
    mark("T");
    admin("echo 2 >ann/f; varve restore ann/f --at $T");
    ann("for i in {1..8}; do echo 2 >ann/f; varve restore ann/f --at $T; done");
    assert_string_equal(admin("ls .snapshots | grep undo | cut -sd Z -f2 | uniq -c | xargs"),
                        "1 6 ." ANN "\n");
}

static void test_watchers_hear_of_her_restore(void **state) {
    office_open(state);
    ann("cd ann; echo 1 >f; mkdir d; echo 1 >d/g");
    mark("T");
    ann("cd ann; echo 2 >f; rm -r d");
    const int fd = assert_sys(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    assert_sys(inotify_add_watch(fd, "mnt/ann", IN_MOVED_TO));
    assert_string_equal(ann("varve restore ann --at $T >/dev/null; cat ann/f ann/d/g"), "1\n1\n");
    _Alignas(struct inotify_event) char bytes[4096];
    const ssize_t len = read(fd, bytes, sizeof bytes);
    close(fd);
    unsigned events = 0;
    for (ssize_t at = 0; at < len; events++)
        at += (ssize_t)(sizeof(struct inotify_event) +
                        ((struct inotify_event *)(void *)(bytes + at))->len);
    assert_int_equal(events, 2);
}

static void test_she_restores_outside_the_mount(void **state) {
    office_open(state);
    ann("cd ann; mkdir -p d/e; echo a >d/a; ln d/a twin; ln -s d/a link; echo o >x.o; mkfifo p; "
        "truncate -s 1M sparse; echo end >>sparse; setfattr -n user.k -v 1 d; chmod 555 d/e; "
        "(" DESCRIBE ") | grep -v x.o >../tmp/good");
    mark("T");
    ann("rm -r ann/*; mkdir ../out");
    assert_contains(ann("varve restore ann --at $T --to ../out/t --dry-run"), "/out/t/d/a\n");
    assert_contains(ann("ends 1 varve restore ann --at $T --to ../out/t --exclude y.o"),
                    "matches nothing");
    assert_contains(ann("ends 1 varve restore ann --at none --to ../out/t"), "neither a time");
    ann("varve restore ann --at $T --to ../out/t --exclude '*.o'; cd ../out/t; "
        "(" DESCRIBE ") | diff ../../mnt/tmp/good -; test $(stat -c %b sparse) -lt 100; "
        "test $(tail -c 4 sparse) = end; test $(ls -A ..) = t");
    assert_contains(ann("ends 1 varve restore ann/twin --at $T --to ../out/t/twin"), "exists");
    assert_string_equal(
        ann("echo 1 >ann/f; varve restore ann/f --at now --to ../out/f; cat ../out/f"), "1\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_own_tree_comes_back_exactly_and_the_restore_can_be_undone),
        CLI_TEST(test_a_file_that_another_replaced_is_hers_again),
        CLI_TEST(test_a_writable_file_of_another_stays_theirs),
        CLI_TEST(test_a_file_that_she_could_not_replace_keeps_its_readers_and_their_locks),
        CLI_TEST(test_a_database_is_restored_with_its_journals_or_not_at_all),
        CLI_TEST(test_what_she_may_not_change_is_named_and_left),
        CLI_TEST(test_what_she_may_not_read_is_neither_copied_nor_removed_nor_named),
        CLI_TEST(test_errors_are_the_same_whether_a_hidden_name_exists_or_not),
        CLI_TEST(test_a_copy_has_no_privileges_and_is_no_more_open),
        CLI_TEST(test_her_own_file_gets_no_setuid_bit_back),
        CLI_TEST(test_she_cannot_make_a_setgid_file_of_a_foreign_group_run_again),
        CLI_TEST(test_she_links_only_to_what_she_could_link_to),
        CLI_TEST(test_she_takes_no_name_from_a_file_that_she_could_then_not_reach),
        CLI_TEST(test_names_of_one_file_in_a_deleted_tree_are_so_again),
        CLI_TEST(test_a_closed_directory_that_has_given_the_time_up_does_not_stop_her),
        CLI_TEST(test_missing_parents_come_back_only_where_she_could_make_them),
        CLI_TEST(test_she_changes_nothing_that_her_mounts_hide_or_keep_read_only),
        CLI_TEST(test_a_quota_binds_her),
        CLI_TEST(test_she_keeps_only_her_last_few_undo_snapshots),
        CLI_TEST(test_watchers_hear_of_her_restore),
        CLI_TEST(test_she_restores_outside_the_mount),
    };
    return RUN_TESTS(tests);
}
