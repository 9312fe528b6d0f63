/* Any instant is a state that a crash could have left, so programs that survive crashes accept it.
 */
#include <stdlib.h>

#include "tests/support/rng.h"
#include "tests/tools/history/history_rig.h"

enum {
    INSTANTS = 100,
    FEWEST_STATES = 10, /* Fewer different ones would mean that the instants missed the writing. */
};

/* `check` runs in a copy of mnt/work, and prints which state that is in. */
static void check_random_instants(const char *writers, const char *check) {
    const int64_t start = wall_clock_ns();
    shell(writers);
    const int64_t length_us = (wall_clock_ns() - start) / VV_NS_PER_US;
    struct rng rng = rng_for_test(1);
    struct buf times = {0};
    for (int i = 0; i < INSTANTS; i++) {
        const int64_t time = start + rng_below(&rng, (uint64_t)length_us) * VV_NS_PER_US;
        const struct path spelled = time_spelled(time);
        buf_put(&times, slice_of_string(spelled.text));
        buf_put_u8(&times, '\n');
    }
    file_write("times", buf_slice(&times));
    buf_free(&times);
    const struct path script =
        path_format("for time in $(<times); do rm -rf copy; cp -r mnt/.snapshots/$time/work copy; "
                    "(cd copy; %s); done >states; sort -u states | wc -l",
                    check);
    assert_in_range(strtoul(shell(script.text), NULL, 10), FEWEST_STATES, INSTANTS);
}

static void test_git_fsck_passes_at_random_instants(void **state) {
    cli_mount(*state);
    assert_sys(setenv("GIT_CONFIG_GLOBAL", "/dev/null", 1));
    shell("git init -q --template= mnt/work; cd mnt/work; git config user.name test; "
          "git config user.email test@localhost; git commit -q --allow-empty -m first");
    check_random_instants(
        "cd mnt/work; for i in {1..30}; do seq $i 9000 >file$((i % 3)); git add .; "
        "git commit -q -m $i; if ((i % 5 == 0)); then git gc -q --prune=now; fi; done",
        "git fsck --strict --no-dangling >&2; git rev-parse HEAD");
}

/* Both kinds of journal at once. Each transaction keeps the sum at 0, and spills from the cache. */
static void test_sqlite_integrity_check_passes_at_random_instants(void **state) {
    cli_mount(*state);
    shell("mkdir mnt/work; for mode in wal delete; do sqlite3 mnt/work/$mode \""
          "pragma journal_mode = $mode; create table t(id integer primary key, n, pad); "
          "create index by_pad on t(pad); "
          "insert into t select value, 0, randomblob(200) from generate_series(1, 200)\"; done");
    check_random_instants(
        "work() { { echo 'pragma cache_size = 5; pragma wal_autocheckpoint = 50;'; "
        "for i in {1..80}; do echo \"begin; "
        "update t set n = n + 1, pad = randomblob(200) where id % 10 = $((i % 5)); "
        "update t set n = n - 1, pad = randomblob(200) where id % 10 = $((i % 5 + 5)); commit;\"; "
        "done; } | sqlite3 -bail mnt/work/$1; }; work wal & work delete; wait $!",
        "for mode in wal delete; do "
        "said=$(sqlite3 $mode 'pragma integrity_check; select sum(n), sum(abs(n)) from t'); "
        "[[ $said == $'ok\\n0|'* ]] || { echo \"$time $mode: $said\" >&2; exit 1; }; "
        "printf '%s ' ${said#*|}; done; echo");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_git_fsck_passes_at_random_instants),
        CLI_TEST(test_sqlite_integrity_check_passes_at_random_instants),
    };
    return RUN_TESTS(tests);
}
