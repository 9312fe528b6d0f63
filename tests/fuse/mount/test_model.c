/* Random system calls on a real mount and on an ordinary directory. Past moments of the mount are
 * compared with records that were taken of both at the time. */
#include <sys/stat.h>
#include <time.h>

#include "base/vec.h"
#include "tests/fuse/mount/listing.h"
#include "tests/fuse/mount/twins.h"
#include "tests/support/command.h"
#include "tests/support/mount_rig.h"
#include "tests/support/test.h"

#define MOUNTS test_setting("VARVE_ROUNDS", 4)
#define STEPS test_setting("VARVE_STEPS", 1500)
#define SMALL_SIZES "region_size=64K,cache=1M"

enum {
    STEPS_PER_MOMENT = 250
};

struct moment {
    struct path view;
    char *ordinary;
    char *mount; /* Adds the times, which only the mount itself can know. */
};

struct run {
    struct mount_rig *rig;
    struct path ordinary;
    struct rng rng;
    VEC(struct moment) moments;
};

static void assert_moment_holds(const struct moment *moment, const char *root) {
    assert_tree_matches(root, LISTING_OLD_TIMES, moment->ordinary);
    assert_tree_matches(root, LISTING_ALL_TIMES, moment->mount);
}

static const struct moment *record_moment(struct run *r, const char *name) {
    const struct moment moment = {path_format("%s/.snapshots/%s", r->rig->mount.text, name),
                                  listing_of(r->ordinary.text, LISTING_OLD_TIMES),
                                  listing_of(r->rig->mount.text, LISTING_ALL_TIMES)};
    assert_true(VEC_PUSH(&r->moments, moment));
    assert_tree_matches(r->rig->mount.text, LISTING_OLD_TIMES, moment.ordinary);
    return &r->moments.at[r->moments.len - 1];
}

/* The mount is not told, so it has to find the moment afterwards. */
static const struct moment *note_the_time(struct run *r) {
    struct timespec now;
    assert_sys(clock_gettime(CLOCK_REALTIME, &now));
    return record_moment(r, path_format("@%jd.%09ld", (intmax_t)now.tv_sec, now.tv_nsec).text);
}

static void take_moment(struct run *r, struct twins *twins) {
    if (rng_one_in(&r->rng, 3)) { /* A snapshot holds the writes to open files as well. */
        const struct path name = path_format("moment %zu", r->moments.len);
        assert_sys(mkdir(record_moment(r, name.text)->view.text, 0755));
    } else {
        twins_flush(twins);
        (void)note_the_time(r);
    }
}

static void work_for_a_while(struct run *r) {
    struct twins *const twins = twins_open(r->rig->mount.text, r->ordinary.text, rng_fork(&r->rng));
    for (uint64_t left = STEPS; left > 0; left--) {
        twins_step(twins);
        if (rng_one_in(&r->rng, STEPS_PER_MOMENT)) take_moment(r, twins);
        if (r->moments.len > 0 && rng_one_in(&r->rng, STEPS_PER_MOMENT)) {
            const struct moment *const past = &r->moments.at[rng_below(&r->rng, r->moments.len)];
            assert_moment_holds(past, past->view.text);
        }
    }
    assert_true(twins_close(twins) > STEPS / 3);
}

/* Returns how many regions start at a key, as only those that came from a split do. */
static size_t count_splits(const struct mount_rig *rig) {
    struct command_result result = {0};
    assert_int_equal(RUN_VARVE(&result, "inspect", "regions", rig->mount.text), 0);
    size_t splits = 0;
    for (const char *at = result.out; (at = strstr(at, "\" to ")); at++) splits++;
    command_result_free(&result);
    return splits;
}

static void run_model(struct mount_rig *rig, uint64_t seed, void (*stop)(struct mount_rig *rig)) {
    struct run r = {rig, path_join(rig->folder.text, "ordinary"), rng_for_test(seed), {0}};
    assert_sys(mkdir(r.ordinary.text, 0755));
    mount_rig_mount(rig, SMALL_SIZES);
    for (uint64_t left = MOUNTS; left > 0; left--) {
        work_for_a_while(&r);
        const struct moment *const last = note_the_time(&r);
        stop(rig);
        mount_rig_mount(rig, SMALL_SIZES);
        assert_moment_holds(last, rig->mount.text);
    }
    for (size_t i = 0; i < r.moments.len; i++) {
        assert_moment_holds(&r.moments.at[i], r.moments.at[i].view.text);
        free(r.moments.at[i].ordinary);
        free(r.moments.at[i].mount);
    }
    VEC_FREE(&r.moments);
}

static void test_mount_and_its_past_match_a_directory_across_remounts(void **state) {
    run_model(*state, 1, mount_rig_unmount);
    assert_true(count_splits(*state) > 0);
}

static void test_mount_and_its_past_match_a_directory_across_kills(void **state) {
    run_model(*state, 2, mount_rig_kill);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNT_TEST(test_mount_and_its_past_match_a_directory_across_remounts),
        MOUNT_TEST(test_mount_and_its_past_match_a_directory_across_kills),
    };
    (void)umask(022);
    return RUN_TESTS(tests);
}
