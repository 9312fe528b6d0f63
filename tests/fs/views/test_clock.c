/* A system clock that misbehaves, under a real mount. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "fs/views/time_text.h"
#include "tests/fs/views/shim.h"
#include "tests/fs/views/views_rig.h"

enum {
    HOUR = 3600,
    TEN_YEARS = 10 * 365 * 24 * HOUR,
};

/* In another process, which holds no relative name. */
static void assert_shows(const char *view, const char *text) {
    struct command_result result = {0};
    const int status = command_run(&result, ARGV("cat", path_format(".snapshots/%s/f", view).text));
    if (status != 0) test_fail("%s", result.err);
    assert_string_equal(result.out, text);
    command_result_free(&result);
}

static void assert_view(const struct path *view, const char *text) {
    assert_text(path_join(view->text, "f").text, text);
}

static struct path system_time(const struct shim *shim) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return path_format("@%ld.%09ld", now.tv_sec + shim->clock_offset_s, now.tv_nsec);
}

static void test_step_back_of_an_hour_changes_no_past_and_loses_no_write(void **state) {
    struct shim *const shim = shim_start(*state);
    mounted_enter(*state, NULL);
    put_text("f", "before");
    const struct path before = view_of_present();
    shim->clock_offset_s = -HOUR;
    put_text("f", "behind");
    const struct path behind = view_of_present();
    assert_view(&before, "before");
    assert_shows("now", "behind");

    mounted_remount(*state, NULL);
    assert_text("f", "behind");
    put_text("f", "still behind");
    assert_view(&before, "before");
    assert_view(&behind, "behind");

    /* The clock is put right, and ten minutes go by. */
    shim->clock_offset_s = 0;
    shim_pass_time(shim, 605);
    put_text("f", "newest");
    assert_shows("10m-ago", "still behind");
    assert_string_equal(contents_joined(".versions/f").text, "before behind still behind newest");
    shim_stop(shim);
}

static void test_jump_of_ten_years_expires_nothing_and_can_be_taken_back(void **state) {
    const struct mount_rig *const rig = *state;
    struct shim *const shim = shim_start(rig);
    mounted_enter(*state, NULL);
    put_text("f", "first");
    const struct path first = view_of_present();
    put_text("f", "before");
    const struct path before = system_time(shim);
    usleep(1500 * 1000);

    shim->clock_offset_s = TEN_YEARS;
    assert_shows("now", "before");
    shim_pass_time(shim, 600);
    put_text("f", "ahead");
    const struct path ahead = view_of_present();
    assert_true(strncmp(ahead.text, first.text, strlen(".snapshots/2026")) > 0);
    VARVE_OK("gc", rig->mount.text);
    assert_view(&first, "first");

    shim->clock_offset_s -= TEN_YEARS;
    put_text("f", "right");
    assert_shows("601s-ago", "before");
    const struct path right = system_time(shim);
    put_text("f", "newest");
    for (int mounts = 0; mounts < 2; mounts++) {
        VARVE_OK("gc", rig->mount.text);
        assert_text("f", "newest");
        assert_view(&first, "first");
        assert_view(&ahead, "ahead");
        assert_shows(before.text, "before");
        assert_shows(right.text, "right");
        assert_string_equal(contents_joined(".versions/f").text, "first before ahead right newest");
        mounted_remount(*state, NULL);
    }
    shim_stop(shim);
}

static void assert_present_is_on_time(void) {
    struct parsed_time now;
    assert_int_equal(time_parse(strchr(view_of_present().text, '/') + 1, 0, &now, &test_error), 1);
    assert_true(now.ns / VV_NS_PER_S <= time(NULL) + 5);
}

static void test_glitch_of_ten_years_leaves_no_trace(void **state) {
    const struct mount_rig *const rig = *state;
    struct shim *const shim = shim_start(rig);
    mounted_enter(*state, NULL);
    VARVE_OK("table", "create", rig->mount.text, "logins", "s:ttl=30d");
    VARVE_OK("table", "put", rig->mount.text, "logins", "ann", "s:token", "v");
    shim->clock_offset_s = TEN_YEARS;
    put_text("f", "meanwhile");
    VARVE_OK("gc", rig->mount.text);
    mounted_remount(*state, NULL);
    shim->clock_offset_s = 0;
    VARVE_OK("table", "get", rig->mount.text, "logins", "ann", "s:token");
    assert_present_is_on_time();
    shim_stop(shim);
}

static void test_week_of_sleep_thins_nothing(void **state) {
    const struct mount_rig *const rig = *state;
    struct shim *const shim = shim_start(rig);
    mounted_enter(*state, NULL);
    put_text("f", "first");
    const struct path first = view_of_present();
    put_text("f", "second");
    shim->asleep_s = shim->clock_offset_s = INT64_C(7) * 24 * HOUR;
    VARVE_OK("gc", rig->mount.text);
    assert_view(&first, "first");
    shim_pass_time(shim, INT64_C(49) * HOUR);
    VARVE_OK("gc", rig->mount.text);
    assert_errno(access(path_join(first.text, "f").text, F_OK), ENOENT);
    shim_stop(shim);
}

/* As the notice of a rewind says to. */
static void put_back_expired_logins(const char *store, const char *notice) {
    char time[TIME_TEXT_SIZE];
    const char *const hint = strstr(notice, "export --at ");
    assert_non_null(hint);
    assert_int_equal(sscanf(hint, "export --at %30[^']", time), 1);
    struct command_result result = {0};
    assert_int_equal(
        RUN_VARVE(&result, "table", "export", store, "logins", "--format", "jsonl", "--at", time),
        0);
    const struct path file = path_format("%s.jsonl", store);
    put_text(file.text, result.out);
    command_result_free(&result);
    VARVE_OK("table", "import", store, "logins", file.text);
}

static void test_store_that_is_ahead_can_be_rewound(void **state) {
    struct mount_rig *const rig = *state;
    const char *const store = rig->store.text;
    struct shim *const shim = shim_start(rig);
    mounted_enter(rig, NULL);
    VARVE_OK("table", "create", store, "logins", "s:ttl=30d");
    VARVE_OK("table", "put", store, "logins", "ann", "s:token", "v");
    put_text("f", "before");
    const struct path before = view_of_present();
    shim->clock_offset_s = shim->asleep_s = TEN_YEARS;
    put_text("f", "ahead");
    VARVE_OK("snapshot", "create", store, "ahead");
    shim->clock_offset_s = 0;
    put_text("f", "after");

    struct command_result result = {0};
    assert_int_not_equal(RUN_VARVE(&result, "table", "get", store, "logins", "ann", "s:token"), 0);
    assert_int_equal(RUN_VARVE(&result, "status", store), 0);
    assert_contains(result.out, "varve clock rewind");
    assert_int_equal(RUN_VARVE(&result, "clock", "rewind", rig->mount.text, "--yes"), 1);
    assert_contains(result.err, "unmount");
    assert_sys(chdir("/"));
    mount_rig_unmount(rig);
    shim_stop(shim);
    assert_int_equal(RUN_VARVE(&result, "clock", "rewind", store), 1);
    assert_contains(result.err, "add --yes");
    assert_int_equal(RUN_VARVE(&result, "clock", "rewind", store, "--yes"), 0);
    put_back_expired_logins(store, result.err);
    VARVE_OK("fsck", store);
    assert_int_equal(RUN_VARVE(&result, "clock", "rewind", store), 0);
    assert_contains(result.out, "not ahead");
    command_result_free(&result);

    mounted_enter(rig, NULL);
    VARVE_OK("table", "get", store, "logins", "ann", "s:token");
    put_text("f", "newest");
    assert_view(&before, "before");
    assert_shows("ahead", "ahead");
    assert_string_equal(contents_joined(".versions/f").text, "before ahead after newest");
    assert_present_is_on_time();
}

static void set_clock(struct shim *shim, const char *utc) {
    struct parsed_time wanted;
    assert_int_equal(time_parse(utc, 0, &wanted, &test_error), 1);
    const int64_t step_s = wanted.ns / VV_NS_PER_S - time(NULL) - shim->clock_offset_s;
    if (shim->clock_offset_s == 0)
        shim->clock_offset_s = step_s;
    else
        shim_pass_time(shim, step_s);
}

static void test_repeated_hour_needs_an_offset(void **state) {
    const struct mount_rig *const rig = *state;
    assert_sys(setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1));
    struct shim *const shim = shim_start(rig);
    set_clock(shim, "2025-10-26T00:20Z");
    mounted_enter(*state, NULL);
    put_text("f", "summer");
    set_clock(shim, "2025-10-26T01:20Z"); /* Twenty past two again. */
    put_text("f", "winter");
    set_clock(shim, "2025-10-26T01:35Z");
    assert_shows("2025-10-26 02:30+02:00", "summer");
    assert_shows("2025-10-26 02:30+01:00", "winter");
    assert_shows("20m-ago", "summer");
    assert_shows("10m-ago", "winter");
    assert_string_equal(contents_joined(".versions/f").text, "summer winter");
    assert_errno(access(".snapshots/2025-10-26 02:30", F_OK), ENOENT);

    struct command_result result = {0};
    const struct path past = path_join(rig->folder.text, "past");
    assert_sys(mkdir(past.text, 0755));
    assert_int_equal(
        RUN_VARVE(&result, "mount", rig->store.text, past.text, "-o", "at=2025-10-26 02:30"), 1);
    assert_contains(result.err, "add an offset");
    assert_int_not_equal(RUN_VARVE(&result, "restore", "f", "--at", "2025-10-26 02:30"), 0);
    assert_contains(result.err, "add an offset");
    command_result_free(&result);
    shim_stop(shim);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_step_back_of_an_hour_changes_no_past_and_loses_no_write),
        MOUNTED_TEST(test_jump_of_ten_years_expires_nothing_and_can_be_taken_back),
        MOUNTED_TEST(test_glitch_of_ten_years_leaves_no_trace),
        MOUNTED_TEST(test_week_of_sleep_thins_nothing),
        MOUNTED_TEST(test_store_that_is_ahead_can_be_rewound),
        MOUNTED_TEST(test_repeated_hour_needs_an_offset),
    };
    return RUN_TESTS(tests);
}
