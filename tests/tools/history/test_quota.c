/* Quotas, as their owner and the programs below them meet them. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fs/views/shim.h"
#include "tests/tools/history/history_rig.h"

#define DAY_S (INT64_C(24) * 3600)

#define IN_MOUNT                                                                                   \
    "cd mnt; export LC_ALL=C; "                                                                    \
    "noise() { head -c $1 /dev/urandom; }; "                                                       \
    "refused() { ! (eval \"$1\") 2>../err && grep -q 'quota exceeded' ../err; }; "                 \
    "figure() { varve quota list . --json | grep -Po \"\\\"$1\\\": ?\\K[0-9]+\"; }; "

static void test_live_limit_refuses_growth_until_something_is_deleted_in_any_store(void **state) {
    mount_rig_mount(*state, NULL);
    assert_string_equal(
        shell(IN_MOUNT
              "mkdir q; noise 1M >q/old; noise 2M >big; varve quota set q 4M --history 1G;"
              "df -k --output=size,used q | tail -n1 | xargs; noise 3M >q/f;"
              "refused 'echo more >>q/f'; refused 'mkdir q/d'; refused 'ln -s f q/link';"
              "refused 'mv big q'; refused 'ln big q/'; refused 'cat big >>q/old';"
              "noise 1M | dd of=q/f conv=notrunc status=none; mv q/f q/g; noise 1M >outside;"
              "truncate -s 2M q/g; refused 'cp big q/old2'; rm q/old q/old2; mv big q;"
              "df -k --output=size,used q | tail -n1 | xargs; mv q/g .; figure live_bytes"),
        "4096 1024\n4096 4096\n2097152\n");
}

static void test_quota_follows_its_directory_and_outlasts_the_mount(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT "mkdir -p q/inner; varve quota set q 3M; varve quota set q/inner 2M; mv q r");
    mount_rig_unmount(*state);
    assert_string_equal(shell("varve quota set store/r 3M --history 9M; varve quota list store | "
                              "tr -s ' \t' ' '; varve fsck store >/dev/null"),
                        " LIVE LIMIT HISTORY LIMIT PATH\n"
                        " 4.0 KiB 3.0 MiB 64 B 9.0 MiB r/\n 0 B 2.0 MiB 0 B 2.0 MiB r/inner/\n");
    cli_mount(*state);
    shell(IN_MOUNT "refused 'noise 2100K >r/inner/f'; refused 'noise 2M >r/f';"
                   "varve quota remove r; noise 4M >r/f; refused 'noise 1M >>r/inner/f';"
                   "rm -r r/inner; mkdir r/inner; noise 3M >r/inner/f;"
                   "test -z \"$(varve quota list .)\"");
}

static void test_mv_takes_a_directory_across_the_boundary(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT "mkdir -p q d/e; noise 1M >d/e/f; cp d/e/f same;"
                                       "varve quota set q 2M; mv d q; figure live_bytes;"
                                       "mv q/d .; cmp same d/e/f; figure live_bytes"),
                        "1056768\n0\n");
}

static void test_full_history_refuses_a_save_before_it_empties_the_file(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell(IN_MOUNT "mkdir -p q/d; varve quota set q 1G --history 5500K;"
                       "for i in 1 2 3 4; do noise 2M >../last; cat ../last >q/f; done;"
                       "refused 'echo new >q/f'; cmp ../last q/f; refused 'echo new >>q/f';"
                       "refused 'touch q/new'; refused 'setfattr -n user.a -v b q/f';"
                       "chmod 600 q/f; mv q/f q/g; truncate -s 1M q/g; rm q/g; rmdir q/d;"
                       "echo $(($(figure history_bytes) >> 20));"
                       "varve purge q/f --yes 2>/dev/null; varve purge q/g --yes 2>/dev/null;"
                       "echo again >q/f"),
        "8\n");
}

static void test_full_history_keeps_an_editor_from_emptying_a_file_with_ftruncate(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "mkdir q; echo text >q/small; noise 1M >q/f; noise 1M >q/f;"
                              "varve quota set q 1G --history 1M 2>/dev/null;"
                              "refused 'truncate -s 0 q/small'; truncate -s 0 q/f; cat q/*"),
                        "text\n");
}

/* With `seek`, dd opens the file for reading too, and so writes through the kernel's cache. */
static void test_refused_write_does_not_stay_in_the_kernel_s_cache(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT "mkdir q; noise 1M >q/f; noise 1M | tee ../last >q/f;"
                   "varve quota set q 1G --history 1M 2>/dev/null; cmp ../last q/f;"
                   "refused 'echo new | dd of=q/f seek=1 conv=notrunc';"
                   "for i in $(seq 200); do cmp -s ../last q/f && exit; sleep 0.1; done; exit 1");
}

/* Returns the errno of msync, or 0. */
static int fill_through_mapping(const char *path, size_t size, bool syncs) {
    const int fd = assert_sys(open(path, O_CREAT | O_RDWR | O_CLOEXEC, 0600));
    if (lseek(fd, 0, SEEK_END) < (off_t)size) assert_sys(ftruncate(fd, (off_t)size));
    char *const bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(bytes != MAP_FAILED);
    assert_sys(close(fd));
    memset(bytes, 'x', size);
    const int error = syncs && msync(bytes, size, MS_SYNC) < 0 ? errno : 0;
    assert_sys(munmap(bytes, size));
    return error;
}

static void test_stores_through_a_mapping_are_kept_somewhat_past_either_limit(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT "mkdir live past; varve quota set live 1M --history 1G; noise 2M >past/f;"
                   "noise 2M >past/f; varve quota set past 1G --history 1M 2>/dev/null");
    (void)fill_through_mapping("mnt/live/f", 2 * VV_MIB, false);
    assert_int_equal(fill_through_mapping("mnt/past/f", 2 * VV_MIB, true), EDQUOT);
    mount_rig_unmount(*state);
    cli_mount(*state);
    assert_string_equal(shell("cat mnt/live/f mnt/past/f | tr -cd x | wc -c"), "4194304\n");
    assert_int_equal(fill_through_mapping("mnt/live/f", 70 * VV_MIB, true), EDQUOT);
    shell("test $(du -m mnt/live/f | cut -f1) -le 65");
}

static void test_no_way_of_writing_escapes_the_limits(void **state) {
    static const char *const floods[] = {
        "noise 64K >f",
        "noise 4K | dd of=f conv=notrunc status=none",
        "noise 64K >new && mv new f",
        "noise 64K >f && rm f",
        "noise 64K >&3",
        "setfattr -n user.$i -v 0s$(noise 45000 | base64 -w0) .",
        "ln -sf $(noise 3000 | base64 -w0) link",
        "noise 64K >f && mv ../$DIR ../$DIR. && DIR=$DIR.",
    };
    cli_mount(*state);
    for (size_t i = 0; i < VV_COUNT(floods); i++) {
        assert_sys(setenv("FLOOD", floods[i], 1));
        assert_sys(setenv("DIR", path_format("q%zu", i).text, 1));
        shell(IN_MOUNT
              "mkdir $DIR; varve quota set $DIR 256K; cd $DIR; exec 3>gone; rm gone;"
              "refused 'for i in $(seq 300); do eval \"$FLOOD\" || exit; sync /dev/fd/3; done'");
    }
}

static void test_long_old_names_count_for_their_length(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT "mkdir q; varve quota set q 1M; for i in $(seq 10); do name=$(printf %0250d $i);"
                   "touch q/$name; rm q/$name; done; test $(figure history_bytes) -ge 5000");
}

static void test_history_over_a_day_old_is_thinned_before_anybody_is_refused(void **state) {
    struct shim *const shim = shim_start(*state);
    cli_ok(VARVE("init", "store", "--retain", "all:forever"));
    for (int day = 0; day < 4; day++) {
        cli_mount(*state);
        assert_sys(setenv("DAY", path_format("%d", day).text, 1));
        shell(IN_MOUNT "mkdir -p q; readlink .snapshots/now >../before$DAY;"
                       "noise 1M | tee ../day$DAY q/f >other");
        mount_rig_unmount(*state);
        shim_pass_time(shim, 2 * DAY_S);
    }
    cli_mount(*state);
    shell(IN_MOUNT "varve copy . ../replica 2>/dev/null");
    shell(IN_MOUNT "varve quota set q 1G --history 2800K 2>../err; grep -q 'thins' ../err;"
                   "echo new >q/f; at() { echo .snapshots/$(cat ../before$1); };"
                   "! cat $(at 1)/q/f >/dev/null 2>&1 || exit 1; cmp $(at 1)/other ../day0;"
                   "cmp $(at 3)/q/f ../day2; varve fsck . >/dev/null");
    shell(IN_MOUNT "varve copy . ../replica 2>/dev/null; varve fsck ../replica >/dev/null");
    shim_stop(shim);
}

static void test_restore_and_undo_are_counted_but_never_refused(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "mkdir -p q/d; noise 2M >q/d/f; varve run -- rm -r q/d 2>/dev/null;"
                              "varve quota set q 1M --history 1G; varve undo >/dev/null 2>&1;"
                              "refused 'touch q/new'; figure live_bytes; rm q/d/f; touch q/new"),
                        "2101248\n");
}

static void test_directory_that_is_brought_back_gets_its_quota_again(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell(IN_MOUNT
              "mkdir -p p/q; varve quota set p/q 1M --history 1G; varve snapshot create . s;"
              "varve run -- rm -r p; varve undo >/dev/null; refused 'noise 2M >p/q/f';"
              "rm -r p; varve restore . --at s >/dev/null; refused 'noise 2M >p/q/f';"
              "varve restore p --at s --to copy >/dev/null; figure history_limit;"
              "varve quota remove p/q; varve restore . --at s >/dev/null; noise 2M >p/q/f"),
        "1073741824\n");
}

static void test_mistakes_are_named(void **state) {
    cli_mount(*state);
    shell("mkdir mnt/d; touch mnt/f");
    assert_one_line(CLI_FAILED, "no directory", VARVE("quota", "set", "mnt/f", "1G"));
    assert_one_line(CLI_FAILED, "/typo'", VARVE("quota", "set", "mnt/typo", "1G"));
    assert_one_line(CLI_FAILED, "not a size", VARVE("quota", "set", "mnt/d", "lots"));
    assert_one_line(CLI_FAILED, "no quota", VARVE("quota", "remove", "mnt/d"));
    assert_contains(shell("cd mnt; varve quota set d 1M; ! varve run -- varve quota remove d 2>&1"),
                    "inside 'varve run'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_live_limit_refuses_growth_until_something_is_deleted_in_any_store),
        CLI_TEST(test_quota_follows_its_directory_and_outlasts_the_mount),
        CLI_TEST(test_mv_takes_a_directory_across_the_boundary),
        CLI_TEST(test_full_history_refuses_a_save_before_it_empties_the_file),
        CLI_TEST(test_full_history_keeps_an_editor_from_emptying_a_file_with_ftruncate),
        CLI_TEST(test_refused_write_does_not_stay_in_the_kernel_s_cache),
        CLI_TEST(test_stores_through_a_mapping_are_kept_somewhat_past_either_limit),
        CLI_TEST(test_no_way_of_writing_escapes_the_limits),
        CLI_TEST(test_long_old_names_count_for_their_length),
        CLI_TEST(test_history_over_a_day_old_is_thinned_before_anybody_is_refused),
        CLI_TEST(test_restore_and_undo_are_counted_but_never_refused),
        CLI_TEST(test_directory_that_is_brought_back_gets_its_quota_again),
        CLI_TEST(test_mistakes_are_named),
    };
    return RUN_TESTS(tests);
}
