#include "base/env/clock.h"
#include "tests/support/mem_env.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

#define HOUR_NS (3600 * VV_NS_PER_S)
#define WEEK_NS (7 * 24 * HOUR_NS)

static int64_t tick_after(struct clock *c, int64_t ns) {
    mem_env_pass_time(c->env, ns);
    return clock_tick(c);
}

static int64_t wall(const struct clock *c) {
    return c->env->ops->wall_ns(c->env);
}

static void restart(struct clock *c) {
    const struct clock_state saved = clock_save(c);
    struct buf bytes = {0};
    clock_state_put(&bytes, &saved);
    struct cursor cursor = cursor_over(buf_slice(&bytes));
    const struct clock_state stored = clock_state_get(&cursor);
    assert_true(cursor_done(&cursor));
    buf_free(&bytes);
    clock_destroy(c);
    mem_env_reboot(c->env, MEM_LOSE_ALL);
    clock_init(c, c->env, stored);
}

static int setup(void **state) {
    static struct clock clock;
    clock_init(&clock, mem_env_new(1), (struct clock_state){0});
    (void)clock_tick(&clock);
    *state = &clock;
    return 0;
}

static int teardown(void **state) {
    struct clock *const c = *state;
    clock_destroy(c);
    mem_env_free(c->env);
    return 0;
}

static void test_clock_follows_the_system_and_never_repeats(void **state) {
    struct clock *const c = *state;
    assert_int_equal(tick_after(c, HOUR_NS), MEM_ENV_START_NS + HOUR_NS);
    assert_int_equal(clock_tick(c), MEM_ENV_START_NS + HOUR_NS + 1);
    assert_int_equal(tick_after(c, HOUR_NS), MEM_ENV_START_NS + 2 * HOUR_NS);
}

static void test_clock_follows_a_step_forward_once_it_has_lasted(void **state) {
    struct clock *const c = *state;
    mem_env_step_wall_clock(c->env, 2 * VV_NS_PER_S);
    assert_int_equal(clock_tick(c), wall(c));
    mem_env_step_wall_clock(c->env, HOUR_NS);
    assert_int_equal(tick_after(c, VV_NS_PER_S), MEM_ENV_START_NS + 3 * VV_NS_PER_S);
    assert_true(clock_is_holding_back(c));
    assert_int_equal(tick_after(c, 10 * VV_NS_PER_S),
                     MEM_ENV_START_NS + HOUR_NS + 13 * VV_NS_PER_S);
    assert_false(clock_is_holding_back(c));
}

static void test_clock_keeps_its_scheduler_hint_through_glitches(void **state) {
    struct clock *const c = *state;
    for (int64_t i = 1; i <= 3; i++) {
        mem_env_step_wall_clock(c->env, 52 * WEEK_NS);
        (void)clock_tick(c);
        assert_true(tick_after(c, VV_NS_PER_MINUTE) < MEM_ENV_START_NS + i * HOUR_NS);
        mem_env_step_wall_clock(c->env, -52 * WEEK_NS);
        assert_int_equal(tick_after(c, HOUR_NS - VV_NS_PER_MINUTE), MEM_ENV_START_NS + i * HOUR_NS);
    }
    assert_int_equal(clock_save(c).jump_count, 0);
}

static void test_clock_follows_a_sleep_at_once_but_adds_it_to_no_age(void **state) {
    struct clock *const c = *state;
    mem_env_pass_time(c->env, HOUR_NS);
    mem_env_sleep(c->env, WEEK_NS);
    assert_int_equal(tick_after(c, HOUR_NS), MEM_ENV_START_NS + WEEK_NS + 2 * HOUR_NS);
    assert_in_range(clock_aged(c, 2 * HOUR_NS), MEM_ENV_START_NS, MEM_ENV_START_NS + 2);
}

/* Far more nights than the clock can remember one by one. */
static void test_ages_stay_near_the_truth_after_years_of_nights(void **state) {
    struct clock *const c = *state;
    for (int day = 0; day < 2000; day++) {
        mem_env_sleep(c->env, 16 * HOUR_NS);
        (void)clock_tick(c);
        (void)tick_after(c, 8 * HOUR_NS);
    }
    for (int64_t days = 1; days < 1000; days += 1 + days / 8) {
        const int64_t back = wall(c) - clock_aged(c, days * 8 * HOUR_NS + HOUR_NS);
        assert_in_range(back, days * 24 * HOUR_NS, (2 * days + 1) * 24 * HOUR_NS);
    }
}

static void test_clock_runs_at_half_speed_after_a_small_step_back(void **state) {
    struct clock *const c = *state;
    mem_env_step_wall_clock(c->env, -HOUR_NS);
    assert_int_equal(tick_after(c, HOUR_NS), MEM_ENV_START_NS + HOUR_NS / 2);
    assert_int_equal(tick_after(c, HOUR_NS), MEM_ENV_START_NS + HOUR_NS);
    assert_int_equal(tick_after(c, HOUR_NS), MEM_ENV_START_NS + 2 * HOUR_NS);
    assert_int_equal(clock_save(c).offset, 0);
}

static void test_clock_keeps_its_scheduler_hint_after_a_large_step_back(void **state) {
    struct clock *const c = *state;
    mem_env_step_wall_clock(c->env, -WEEK_NS);
    assert_int_equal(tick_after(c, HOUR_NS), MEM_ENV_START_NS + HOUR_NS);
    restart(c);
    assert_int_equal(tick_after(c, HOUR_NS), MEM_ENV_START_NS + 2 * HOUR_NS);
}

static void test_clock_drops_its_offset_when_the_system_is_put_right(void **state) {
    struct clock *const c = *state;
    for (int while_closed = 0; while_closed < 2; while_closed++) {
        mem_env_step_wall_clock(c->env, -WEEK_NS);
        assert_true(tick_after(c, HOUR_NS) > wall(c) + WEEK_NS / 2);
        mem_env_step_wall_clock(c->env, WEEK_NS);
        if (while_closed) restart(c);
        const int64_t now = tick_after(c, HOUR_NS);
        assert_int_equal(now, wall(c));
    }
}

static void test_clock_can_be_raised_but_not_lowered(void **state) {
    struct clock *const c = *state;
    clock_raise(c, MEM_ENV_START_NS + HOUR_NS);
    clock_raise(c, 1);
    assert_int_equal(clock_tick(c), MEM_ENV_START_NS + HOUR_NS + 1);
}

static void test_clock_that_is_raised_after_a_long_rest_does_not_run_ahead(void **state) {
    struct clock *const c = *state;
    mem_env_pass_time(c->env, HOUR_NS);
    clock_raise(c, wall(c));
    assert_int_equal(clock_tick(c), wall(c) + 1);
}

static void test_clock_is_positive_when_the_system_is_before_1970(void **state) {
    struct clock *const c = *state;
    mem_env_step_wall_clock(c->env, -2 * MEM_ENV_START_NS);
    clock_destroy(c);
    clock_init(c, c->env, (struct clock_state){0});
    assert_true(clock_tick(c) > 0);
}

static void test_clock_rises_through_random_steps_and_restarts(void **state) {
    static const int64_t spans[] = {0, 1, VV_NS_PER_MS, 2 * VV_NS_PER_S, HOUR_NS, WEEK_NS};
    struct clock *const c = *state;
    struct rng rng = rng_for_test(1);
    int64_t last = 0;
    for (int i = 0; i < 10000; i++) {
        mem_env_step_wall_clock(c->env, RNG_PICK(&rng, spans) * (rng_one_in(&rng, 2) ? 1 : -1));
        if (rng_one_in(&rng, 10)) restart(c);
        const int64_t now = tick_after(c, RNG_PICK(&rng, spans) / 4);
        assert_true(now > last && (now >= wall(c) || clock_is_holding_back(c)));
        last = now;
    }
}

static void test_clock_stays_in_range_after_a_visit_to_the_year_2230(void **state) {
    struct clock *const c = *state;
    const int64_t year = 365 * VV_NS_PER_DAY;
    static const int64_t steps_in_years[] = {207, -207, 50, 157};
    for (size_t i = 0; i < VV_COUNT(steps_in_years); i++) {
        restart(c);
        mem_env_step_wall_clock(c->env, steps_in_years[i] * year);
        assert_in_range(clock_tick(c), MEM_ENV_START_NS + 207 * year, CLOCK_LATEST - year);
    }
}

#define CLOCK_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        CLOCK_TEST(test_clock_follows_the_system_and_never_repeats),
        CLOCK_TEST(test_clock_follows_a_step_forward_once_it_has_lasted),
        CLOCK_TEST(test_clock_keeps_its_scheduler_hint_through_glitches),
        CLOCK_TEST(test_clock_follows_a_sleep_at_once_but_adds_it_to_no_age),
        CLOCK_TEST(test_ages_stay_near_the_truth_after_years_of_nights),
        CLOCK_TEST(test_clock_runs_at_half_speed_after_a_small_step_back),
        CLOCK_TEST(test_clock_keeps_its_scheduler_hint_after_a_large_step_back),
        CLOCK_TEST(test_clock_drops_its_offset_when_the_system_is_put_right),
        CLOCK_TEST(test_clock_can_be_raised_but_not_lowered),
        CLOCK_TEST(test_clock_that_is_raised_after_a_long_rest_does_not_run_ahead),
        CLOCK_TEST(test_clock_is_positive_when_the_system_is_before_1970),
        CLOCK_TEST(test_clock_stays_in_range_after_a_visit_to_the_year_2230),
        CLOCK_TEST(test_clock_rises_through_random_steps_and_restarts),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
