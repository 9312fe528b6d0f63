/* Random policies, snapshots, pins and collections, and which times they must leave readable. */
#include <inttypes.h>
#include <time.h>

#include "tests/support/test.h"
#include "tests/table/model/driver.h"

enum {
    SAMPLED_TIMES = 12,
    TIER_WEEKLY = 3,
    TIER_MONTHLY,
    TIERS,
};

static const char *const snapshot_names[DRIVER_SNAPSHOTS] = {"a", "b", "c"};

static struct varve_table *table_or_store(const struct driver *d, uint32_t table) {
    return table < MODEL_TABLES ? d->tables[table] : NULL;
}

/* One that is yet to be made follows the store, and so does its handle, which is NULL. */
static bool is_followed(const struct driver *d, uint32_t table) {
    return d->tables[table] || table >= d->tables_made;
}

/* Once a table is dropped, only the times of its life mean anything for it. */
static bool matters(const struct driver *d, uint32_t table, int64_t time) {
    return is_followed(d, table) &&
           (!driver_is_dropped(d, table) || model_era_at(&d->model, table, time));
}

static uint32_t tables_that_can_read(const struct driver *d, int64_t time) {
    uint32_t tables = 0;
    for (uint32_t i = 0; i < MODEL_TABLES; i++)
        tables |= (uint32_t)(matters(d, i, time) &&
                             varve_readable_after(d->db, d->tables[i], time) == time)
                  << i;
    return tables;
}

/* Takes in that the store may have thinned by now. */
static void let_time_pass(struct driver *d) {
    const int64_t now = varve_now(d->db);
    for (uint32_t table = 0; table < MODEL_TABLES; table++) {
        const uint32_t root = model_root(&d->model, table);
        struct varve_retention policy = d->retention.policies[root];
        if (d->tables[table] || !d->retention.has_policy[root])
            (void)varve_retention_get_tiers(d->db, d->tables[table], &policy);
        const int64_t ages[] = {policy.all_ns, policy.hourly_ns, policy.daily_ns, policy.weekly_ns,
                                policy.monthly_ns};
        int64_t age = 0;
        for (size_t i = 0; i < VV_COUNT(ages); i++) {
            int64_t *const from = &d->retention.wanted_from[table][i];
            if (i < TIER_WEEKLY) age = VV_MAX(age, ages[i]);
            *from = VV_MAX(*from, now - VV_MAX(age, ages[i]));
        }
    }
}

static bool is_among(const struct driver_time *times, size_t count, uint32_t table, int64_t time) {
    for (size_t i = 0; i < count; i++)
        if (times[i].time == time && times[i].tables >> table & 1) return true;
    return false;
}

void driver_check_unwanted(struct driver *d, uint32_t table, int64_t time) {
    const struct driver_retention *const r = &d->retention;
    let_time_pass(d);
    if (time == VARVE_PRESENT || time >= r->wanted_from[table][0] ||
        is_among(r->snapshots, DRIVER_SNAPSHOTS, table, time) ||
        is_among(r->pinned, DRIVER_PINS, table, time))
        test_fail("table %u has lost the time %" PRId64 ", which is wanted", table, time);
}

void driver_check_removal(struct driver *d, uint32_t table, int64_t time) {
    driver_check_unwanted(d, table, time);
    assert_true(varve_readable_before(d->db, d->tables[table], time) < time);
}

static void check_time(struct driver *d, int64_t time) {
    const uint32_t readable = tables_that_can_read(d, time);
    for (uint32_t table = 0; table < MODEL_TABLES; table++)
        if (matters(d, table, time) && !(readable >> table & 1))
            driver_check_removal(d, table, time);
}

static int64_t instant_from(size_t tier, int64_t time) {
    const int64_t step = tier == 0 ? 1 : tier == 1 ? VV_NS_PER_HOUR : VV_NS_PER_DAY;
    for (int64_t instant = (time + step - 1) / step * step;; instant += step) {
        struct tm day;
        if (tier < TIER_WEEKLY) return instant;
        assert_non_null(gmtime_r(&(time_t){instant / VV_NS_PER_S}, &day));
        if ((tier == TIER_WEEKLY ? day.tm_wday : day.tm_mday) == 1) return instant;
    }
}

/* The hour, day, week or month after a commit resolves to a time that shows the commit. */
static void check_tiers(struct driver *d, int64_t commit) {
    for (uint32_t table = 0; table < MODEL_TABLES; table++) {
        for (size_t i = 0; i < TIERS; i++) {
            const int64_t instant = instant_from(i, commit);
            if (table >= d->tables_made || !matters(d, table, instant) ||
                varve_readable_before(d->db, d->tables[table], instant) >= commit)
                continue;
            let_time_pass(d);
            if (instant >= d->retention.wanted_from[table][i])
                test_fail("table %u has lost the instant %" PRId64, table, instant);
        }
    }
}

static void check_policies(struct driver *d) {
    const struct driver_retention *const r = &d->retention;
    for (uint32_t i = 0; !r->is_policy_in_doubt && i < MODEL_TABLES; i++) {
        if (driver_is_dropped(d, i)) continue;
        struct varve_retention policy;
        const uint32_t root = model_root(&d->model, i);
        assert_int_equal(varve_retention_get_tiers(d->db, d->tables[i], &policy),
                         r->has_policy[root]);
        assert_memory_equal(&policy, &r->policies[r->has_policy[root] ? root : MODEL_TABLES],
                            sizeof policy);
    }
}

int driver_check_retention(struct driver *d) {
    const struct driver_retention *const r = &d->retention;
    check_policies(d);
    for (size_t i = 0; i < r->removed.len; i++)
        if (tables_that_can_read(d, r->removed.at[i].time) & r->removed.at[i].tables)
            test_fail("the time %" PRId64 " has returned", r->removed.at[i].time);
    for (size_t i = 0; d->keeps_journal && i < d->commits.len; i++)
        check_tiers(d, d->commits.at[i]);
    for (size_t i = 0; i < DRIVER_PINS; i++)
        if (r->pins[i]) check_time(d, r->pinned[i].time);
    for (size_t i = 0; i < DRIVER_SNAPSHOTS; i++) {
        if (!r->snapshots[i].tables) continue;
        int64_t time = 0;
        const int found = varve_snapshot_find(d->db, snapshot_names[i], &time, &test_error);
        if (found < 0) return found;
        assert_int_equal(time, r->snapshots[i].time);
        check_time(d, time);
    }
    return 0;
}

static void forget_table(struct driver_time *times, size_t count, uint32_t table) {
    for (size_t i = 0; i < count; i++) times[i].tables &= ~(1U << table);
}

/* Until now the table's number stood for one that would follow the store. */
void driver_inherit_retention(struct driver *d, uint32_t clone) {
    struct driver_retention *const r = &d->retention;
    memcpy(r->wanted_from[clone], r->wanted_from[d->model.tables[clone].parent],
           sizeof r->wanted_from[0]);
    forget_table(r->snapshots, DRIVER_SNAPSHOTS, clone);
    forget_table(r->pinned, DRIVER_PINS, clone);
    forget_table(r->removed.at, r->removed.len, clone);
}

static void unpin(struct driver_retention *r, size_t i) {
    varve_unpin(r->pins[i]);
    r->pins[i] = NULL;
    r->pinned[i].tables = 0;
}

void driver_leave_retention(struct driver *d) {
    if (d->is_ready) let_time_pass(d);
    for (size_t i = 0; i < DRIVER_PINS; i++) unpin(&d->retention, i);
}

int driver_set_policy_to(struct driver *d, uint32_t table, const char *text) {
    struct driver_retention *const r = &d->retention;
    let_time_pass(d);
    assert_ok(varve_retention_parse(text, &r->policies[table], &(int64_t){0}, &test_error));
    if (table < MODEL_TABLES) r->has_policy[table] = true;
    const int rc = varve_retention_set_tiers(d->db, table_or_store(d, table), &r->policies[table],
                                             0, &test_error);
    r->is_policy_in_doubt |= rc < 0;
    return rc;
}

int driver_set_policy(struct driver *d) {
    static const char *const policies[] = {"all:0",
                                           "all:2s",
                                           "all:30s+hourly:forever",
                                           "all:0+hourly:5h+daily:4d",
                                           "all:1h+daily:9d",
                                           "all:forever",
                                           "all:3h+hourly:2d+daily:forever",
                                           "all:0+hourly:1d",
                                           "all:0+weekly:forever",
                                           "all:1m+daily:2d+weekly:3w+monthly:1y"};
    const uint32_t table = rng_one_in(&d->rng, 4) ? driver_live_table(d) : MODEL_TABLES;
    if (table < MODEL_TABLES && d->model.tables[table].cloned) return 0;
    return driver_set_policy_to(d, table, RNG_PICK(&d->rng, policies));
}

static int create_snapshot(struct driver *d, size_t i) {
    const int64_t asked = rng_one_in(&d->rng, 2) ? VARVE_PRESENT : driver_past_time(d);
    int64_t time = 0;
    const int rc = varve_snapshot_create(d->db, snapshot_names[i], asked, &time, &test_error);
    if (rc == -ERANGE) assert_true(varve_readable_after(d->db, NULL, asked) > asked);
    if (rc < 0) return rc == -ERANGE ? 0 : rc;
    d->retention.snapshots[i] = (struct driver_time){time, tables_that_can_read(d, time)};
    d->fixed = VV_MAX(d->fixed, time);
    d->durable = d->must_keep;
    check_time(d, time);
    return 0;
}

int driver_toggle_snapshot(struct driver *d) {
    const size_t i = rng_below(&d->rng, DRIVER_SNAPSHOTS);
    int64_t time = 0;
    const int found = varve_snapshot_find(d->db, snapshot_names[i], &time, &test_error);
    if (found <= 0) return found < 0 ? found : create_snapshot(d, i);
    d->retention.snapshots[i].tables = 0;
    return varve_snapshot_delete(d->db, snapshot_names[i], &test_error);
}

int driver_toggle_pin(struct driver *d) {
    struct driver_retention *const r = &d->retention;
    const size_t i = rng_below(&d->rng, DRIVER_PINS);
    const uint32_t table = driver_live_table(d);
    const int64_t time = driver_past_time(d);
    unpin(r, i);
    const int rc = varve_pin(d->db, d->tables[table], time, &r->pins[i], &test_error);
    if (rc == 0)
        r->pinned[i] = (struct driver_time){time, tables_that_can_read(d, time) | 1U << table};
    if (rc == -ERANGE) driver_check_removal(d, table, time);
    return rc == -ERANGE ? 0 : rc;
}

int driver_gc(struct driver *d) {
    /* Sampled first, since only a collection that follows is sure to have made them durable. */
    struct driver_time removed[SAMPLED_TIMES];
    for (size_t i = 0; i < SAMPLED_TIMES; i++) {
        const int64_t time = driver_past_time(d);
        removed[i] = (struct driver_time){time, ~tables_that_can_read(d, time)};
    }
    d->may_have_collected = true;
    const int rc = varve_gc(d->db, NULL, &test_error);
    if (rc < 0) return rc;
    for (size_t i = 0; i < SAMPLED_TIMES; i++) {
        if (d->work == EMBEDDED_INLINE)
            removed[i].tables = ~tables_that_can_read(d, removed[i].time);
        assert_true(VEC_PUSH(&d->retention.removed, removed[i]));
        check_time(d, removed[i].time);
    }
    d->durable = d->must_keep;
    return driver_check_retention(d);
}
