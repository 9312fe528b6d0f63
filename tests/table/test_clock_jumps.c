/* The system's clock goes wrong, and is put right. */
#include "tests/table/store_rig.h"

#define TEN_YEARS_NS (3652 * VV_NS_PER_DAY)
#define NIGHT_NS (9 * VV_NS_PER_HOUR)

enum {
    MOST_WRITES = 16
};

enum moment {
    WHILE_OPEN,
    WHILE_CLOSED,
    ACROSS_A_REBOOT,
};

/* One row, written again and again. */
struct diary {
    struct store_rig *rig;
    int64_t true_now;
    size_t len;
    struct {
        int64_t true_time;
        int64_t commit;
    } writes[MOST_WRITES];
};

static const char *value_of(size_t write) {
    static const char letters[MOST_WRITES + 1] = "abcdefghijklmnop";
    return &letters[write];
}

static void pass(struct diary *d, int64_t ns) {
    mem_env_pass_time(d->rig->env, ns);
    d->true_now += ns;
}

/* Less than two days pass in all, so the default policy wants every instant. */
static void write_and_check(struct diary *d) {
    pass(d, VV_NS_PER_HOUR);
    d->writes[d->len].true_time = d->true_now;
    d->writes[d->len].commit = store_rig_put(d->rig, "row", value_of(d->len));
    assert_row_holds(d->rig, "row", VARVE_PRESENT, value_of(d->len++));
    pass(d, VV_NS_PER_HOUR);
    (void)store_rig_gc(d->rig);
    for (size_t i = 0; i < d->len; i++) {
        assert_row_holds(d->rig, "row", d->writes[i].commit, value_of(i));
        assert_row_holds(d->rig, "row", d->writes[i].commit - 1, i ? value_of(i - 1) : NULL);
    }
}

static void jump(struct diary *d, int64_t ns, enum moment moment) {
    if (moment != WHILE_OPEN) store_rig_close(d->rig);
    if (moment != WHILE_OPEN) pass(d, NIGHT_NS);
    if (moment == ACROSS_A_REBOOT) mem_env_reboot(d->rig->env, MEM_LOSE_ALL);
    mem_env_step_wall_clock(d->rig->env, ns);
    if (moment != WHILE_OPEN) store_rig_open(d->rig);
    (void)varve_now(
        d->rig->db); /* As the collector would. The jump has lasted by the next write. */
    write_and_check(d);
}

/* Ten minutes either side of a write, named by how long ago that was and by the system's time. */
static void assert_write_can_be_found(struct diary *d, size_t write) {
    for (size_t is_after = 0; is_after <= 1; is_after++) {
        const int64_t time = d->writes[write].true_time + (is_after ? 10 : -10) * VV_NS_PER_MINUTE;
        const char *const value = value_of(write + is_after - 1);
        assert_row_holds(d->rig, "row", varve_time_ago(d->rig->db, d->true_now - time), value);
        assert_row_holds(d->rig, "row", varve_time_of_system(d->rig->db, time), value);
    }
}

static void jump_and_return(int64_t ns, enum moment there, enum moment back) {
    void *rig = NULL;
    (void)store_rig_setup(&rig);
    struct diary d = {.rig = rig, .true_now = MEM_ENV_START_NS};
    write_and_check(&d);
    write_and_check(&d);
    jump(&d, ns, there);
    jump(&d, -ns, back);
    write_and_check(&d);
    const size_t first_since = d.len - 1;
    assert_write_can_be_found(&d, 1);
    assert_write_can_be_found(&d, first_since);
    jump(&d, 0, ACROSS_A_REBOOT);
    jump(&d, 2 * VV_NS_PER_S, WHILE_OPEN); /* As NTP may. */
    assert_write_can_be_found(&d, 1);
    assert_write_can_be_found(&d, first_since);
    assert_write_can_be_found(&d, d.len - 1);
    (void)store_rig_teardown(&rig);
}

static void jump_at_every_moment(int64_t ns) {
    for (enum moment there = WHILE_OPEN; there <= ACROSS_A_REBOOT; there++)
        for (enum moment back = WHILE_OPEN; back <= ACROSS_A_REBOOT; back++)
            jump_and_return(ns, there, back);
}

static void test_history_is_unharmed_by_an_hour_back(void **state) {
    (void)state;
    jump_at_every_moment(-VV_NS_PER_HOUR);
}

static void test_history_is_unharmed_by_ten_years_forward(void **state) {
    (void)state;
    jump_at_every_moment(TEN_YEARS_NS);
}

static void test_history_is_unharmed_by_ten_years_back(void **state) {
    (void)state;
    jump_at_every_moment(-TEN_YEARS_NS);
}

static void test_history_from_before_a_jump_expires_when_its_time_has_passed(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:48h");
    const int64_t first = store_rig_put(t, "row", "first");
    mem_env_step_wall_clock(t->env, TEN_YEARS_NS);
    (void)varve_now(t->db);
    mem_env_pass_time(t->env, 10 * VV_NS_PER_MINUTE);
    assert_true(store_rig_put(t, "row", "second") > first + TEN_YEARS_NS);
    assert_ok(varve_sync(t->db, &test_error));
    store_rig_cut_power(t); /* Before the jump is in the root. */
    store_rig_open(t);
    (void)varve_now(t->db);
    mem_env_pass_time(t->env, 47 * VV_NS_PER_HOUR);
    (void)store_rig_gc(t);
    assert_row_holds(t, "row", first, "first");
    mem_env_pass_time(t->env, 2 * VV_NS_PER_HOUR);
    (void)store_rig_gc(t);
    assert_false(store_rig_can_read(t, first));
}

static void put_with_ttl(struct store_rig *t) {
    const struct varve_family family = {.name = "f", .ttl_ns = 30 * VV_NS_PER_DAY};
    assert_ok(varve_table_alter(t->table, &family, 1, &test_error));
    store_rig_put(t, "row", "token");
}

static void test_glitch_expires_nothing_and_leaves_the_store_on_time(void **state) {
    struct store_rig *const t = *state;
    put_with_ttl(t);
    for (int reopens = 0; reopens <= 1; reopens++) {
        if (reopens) store_rig_close(t);
        mem_env_step_wall_clock(t->env, TEN_YEARS_NS);
        if (reopens) store_rig_open(t);
        store_rig_put(t, "other", "meanwhile");
        mem_env_pass_time(t->env, 2 * VV_NS_PER_S);
        if (reopens) store_rig_reopen(t);
        (void)store_rig_gc(t);
        mem_env_step_wall_clock(t->env, -TEN_YEARS_NS);
        mem_env_pass_time(t->env, VV_NS_PER_S);
        assert_int_equal(store_rig_put(t, "other", "after"), t->env->ops->wall_ns(t->env));
        assert_row_holds(t, "row", VARVE_PRESENT, "token");
    }
}

static void test_jump_that_lasts_is_followed_by_short_lived_processes(void **state) {
    struct store_rig *const t = *state;
    put_with_ttl(t);
    store_rig_close(t);
    mem_env_step_wall_clock(t->env, TEN_YEARS_NS);
    for (int minutes = 0; minutes <= 12; minutes += 6) {
        store_rig_open(t);
        assert_row_holds(t, "row", VARVE_PRESENT, minutes < 10 ? "token" : NULL);
        store_rig_close(t);
        mem_env_pass_time(t->env, 6 * VV_NS_PER_MINUTE);
    }
    store_rig_open(t);
}

static void test_history_does_not_age_while_the_machine_sleeps(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:48h");
    const int64_t first = store_rig_put(t, "row", "first");
    store_rig_put(t, "row", "second");
    for (int is_closed = 0; is_closed <= 1; is_closed++) {
        if (is_closed) store_rig_close(t);
        mem_env_pass_time(t->env, 23 * VV_NS_PER_HOUR);
        mem_env_sleep(t->env, 7 * VV_NS_PER_DAY);
        if (is_closed) store_rig_open(t);
        (void)store_rig_gc(t);
        assert_row_holds(t, "row", first, "first");
    }
    mem_env_pass_time(t->env, 3 * VV_NS_PER_HOUR);
    (void)store_rig_gc(t);
    assert_false(store_rig_can_read(t, first));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_history_is_unharmed_by_an_hour_back),
        STORE_TEST(test_history_is_unharmed_by_ten_years_forward),
        STORE_TEST(test_history_is_unharmed_by_ten_years_back),
        STORE_TEST(test_history_from_before_a_jump_expires_when_its_time_has_passed),
        STORE_TEST(test_glitch_expires_nothing_and_leaves_the_store_on_time),
        STORE_TEST(test_jump_that_lasts_is_followed_by_short_lived_processes),
        STORE_TEST(test_history_does_not_age_while_the_machine_sleeps),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
