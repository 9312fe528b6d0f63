/* Never wrong bytes: whatever happens to one file of a closed store, each read is either right or
 * fails as damage. The driver fails the test at any wrong answer. */
#include "base/frame.h"
#include "tests/support/test.h"
#include "tests/table/model/driver.h"

enum {
    BATCHES = 120,
    TRIALS_PER_OBJECT = 12,
    PAST_TIMES = 4,
};

enum harm {
    HARM_FLIP_A_BIT,
    HARM_CUT_SHORT,
    HARM_REMOVE,
};

struct outcomes {
    unsigned refused_to_open;
    unsigned failed_to_read;
};

static int setup(void **state) {
    struct driver *const d = *state = driver_new(rng_for_test(1));
    d->keeps_journal = false;
    assert_ok(driver_open(d));
    for (int i = 1; i <= BATCHES; i++) {
        driver_pass_time(d);
        assert_ok(driver_commit(d));
        if (i % (BATCHES / 3) == 0) assert_ok(driver_split(d));
    }
    return driver_close(d);
}

static int teardown(void **state) {
    driver_free(*state);
    return 0;
}

static void do_harm(struct driver *d, const char *name, enum harm harm) {
    struct buf *const bytes = mem_env_content(d->env, name);
    /* test_object.c has what damage to a header gives. */
    const uint32_t at = rng_between(&d->rng, HEADER_BYTES, (uint32_t)bytes->len - 1);
    if (harm == HARM_FLIP_A_BIT) bytes->ptr[at] ^= (uint8_t)(1U << rng_below(&d->rng, 8));
    if (harm == HARM_CUT_SHORT) bytes->len = at;
    if (harm == HARM_REMOVE) assert_ok(d->env->ops->remove(d->env, name, &test_error));
}

static void read_everything(struct driver *d, const char *name, struct outcomes *seen) {
    int rc = driver_open(d);
    seen->refused_to_open += rc < 0;
    if (rc == 0) rc = driver_check_all(d, PAST_TIMES);
    seen->failed_to_read += rc < 0 && d->is_ready;
    driver_kill(d);
    if (rc < 0) assert_fails_saying(rc, -EBADMSG, name);
}

static void harm_each_object(struct driver *d, enum harm harm, unsigned trials) {
    struct outcomes seen = {0};
    struct env *const sound = d->env;
    const char *name = NULL;
    for (size_t i = 0; (name = mem_env_name(sound, i / trials)); i++) {
        d->env = mem_env_clone(sound);
        do_harm(d, name, harm);
        read_everything(d, name, &seen);
        mem_env_free(d->env);
        d->env = sound;
    }
    assert_true(seen.refused_to_open > 0 && seen.failed_to_read > 0);
}

static void test_flipped_bit_in_any_file_gives_no_wrong_answer(void **state) {
    harm_each_object(*state, HARM_FLIP_A_BIT, TRIALS_PER_OBJECT);
}

static void test_any_file_cut_short_gives_no_wrong_answer(void **state) {
    harm_each_object(*state, HARM_CUT_SHORT, TRIALS_PER_OBJECT / 4);
}

static void test_any_file_missing_gives_no_wrong_answer(void **state) {
    harm_each_object(*state, HARM_REMOVE, 1);
}

#define DAMAGE_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        DAMAGE_TEST(test_flipped_bit_in_any_file_gives_no_wrong_answer),
        DAMAGE_TEST(test_any_file_cut_short_gives_no_wrong_answer),
        DAMAGE_TEST(test_any_file_missing_gives_no_wrong_answer),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
