#include "region/retention/thinning.h"

#include <time.h>

#include "region/catalog/tree_rules.h"
#include "region/changed_seconds.h"
#include "region/fork_times.h"
#include "region/set_state.h"
#include "region/time_pins.h"

/* Midnight falls on a multiple of this in every time zone. */
#define ZONE_STEP_NS (15 * VV_NS_PER_MINUTE)
#define HALF_DAY_NS (12 * VV_NS_PER_HOUR)

/* As steps, these stand for the calendar's. */
#define WEEK_NS (7 * VV_NS_PER_DAY)
#define MONTH_NS (30 * VV_NS_PER_DAY)

enum {
    SECONDS_PER_DAY = 24 * 3600,
    MOST_FINE_INSTANTS = 1 << 15, /* The most that add_fine_instants adds. */
};

/* One instant every `step`, back to `from`. Days, weeks and months end at local midnight. */
struct tier {
    int64_t step;
    int64_t from;
};

static int64_t round_up(int64_t time, int64_t step) {
    return (time + step - 1) / step * step;
}

/* ---- Days ---- */

/* Where summer time skips midnight, a day ends as the next one starts. */
static int64_t local_midnight_from(int64_t time) {
    const time_t before = (time - 1) / VV_NS_PER_S;
    struct tm today;
    struct tm then;
    if (!localtime_r(&before, &today)) return round_up(time, VV_NS_PER_DAY);
    const time_t unshifted =
        before + SECONDS_PER_DAY - ((today.tm_hour * 60 + today.tm_min) * 60 + today.tm_sec);
    if (!localtime_r(&unshifted, &then)) return unshifted * VV_NS_PER_S;
    const time_t shifted = unshifted + today.tm_gmtoff - then.tm_gmtoff;
    const bool is_next_day = localtime_r(&shifted, &then) && then.tm_yday != today.tm_yday;
    return VV_MAX((is_next_day ? shifted : unshifted) * VV_NS_PER_S, time);
}

/* A day's last nanosecond is kept along with its midnight. That marks the midnight as a day's end
 * for good, whichever zone the store is thinned in later. */
static bool is_day_mark(int64_t time) {
    return (time + 1) % ZONE_STEP_NS == 0;
}

static int64_t first_day_mark(const time_list *kept) {
    for (size_t i = 0; i < kept->len; i++)
        if (is_day_mark(kept->at[i])) return kept->at[i];
    return VARVE_FOREVER;
}

static int64_t last_marked_midnight(const time_list *kept) {
    for (size_t i = kept->len; i-- > 0;)
        if (is_day_mark(kept->at[i])) return kept->at[i] + 1;
    return 0;
}

/* ---- Weeks and months ---- */

/* How many days after that one the next week or month starts. 0 if it starts one itself. */
static int days_to_start(int64_t step, struct tm day) {
    if (step == WEEK_NS) return (8 - day.tm_wday) % 7;
    if (day.tm_mday == 1) return 0;
    struct tm last = {.tm_year = day.tm_year, .tm_mon = day.tm_mon + 1};
    (void)timegm(&last); /* Day 0 of the next month. */
    return last.tm_mday + 1 - day.tm_mday;
}

static int64_t calendar_start_from(int64_t step, int64_t time) {
    const int64_t midnight = local_midnight_from(time);
    const time_t noon = (midnight + HALF_DAY_NS) / VV_NS_PER_S;
    struct tm day;
    const int days = localtime_r(&noon, &day) ? days_to_start(step, day) : 0;
    return days ? local_midnight_from(midnight + days * VV_NS_PER_DAY - HALF_DAY_NS) : midnight;
}

/* ---- Tiers ---- */

static bool is_calendar(struct tier tier) {
    return tier.step == WEEK_NS || tier.step == MONTH_NS;
}

static int64_t instant_from(struct tier tier, int64_t time) {
    if (is_calendar(tier)) return calendar_start_from(tier.step, time);
    return tier.step == VV_NS_PER_DAY ? local_midnight_from(time) : round_up(time, tier.step);
}

/* Adds the tier's instants from the old horizon to `end`, but for those that show nothing new. */
static int add_instants(struct region_set *set, struct tier tier, const struct readable *old,
                        int64_t end, time_list *kept, vv_error *err) {
    if (tier.from == VARVE_FOREVER) return 0;
    const bool is_daily = tier.step == VV_NS_PER_DAY || is_calendar(tier);
    const int64_t first = VV_MAX(old->horizon, tier.from);
    int64_t shown =
        is_daily ? last_marked_midnight(&old->kept) : readable_before(old, old->horizon - 1);
    for (;;) {
        int64_t changed = 0;
        const int found = changes_first_from(set, shown, &changed, err);
        if (found <= 0) return found;
        shown = instant_from(tier, VV_MAX(VV_MAX(changed, first), shown + 1));
        if (shown >= end) return 0;
        const bool can_mark = is_daily && shown > old->horizon; /* No removed time may return. */
        if ((can_mark && !VEC_PUSH(kept, shown - 1)) || !VEC_PUSH(kept, shown))
            return vv_fail_memory(err);
    }
}

/* Whether a time is the last one kept at or before one of the tier's instants. */
static bool stands_for_tier(struct tier tier, int64_t time, int64_t next_time) {
    return instant_from(tier, VV_MAX(time, tier.from)) < next_time;
}

/* A marked midnight may be of another zone, so it counts for the nearest one here. */
static bool is_wanted_by_calendar(struct tier tier, int64_t previous, int64_t time,
                                  int64_t next_time) {
    if (tier.from == VARVE_FOREVER) return false;
    const int64_t midnight = time + is_day_mark(time);
    const bool is_marked = midnight > time || (previous == time - 1 && is_day_mark(previous));
    if (is_marked && midnight >= tier.from &&
        instant_from(tier, midnight - HALF_DAY_NS) <= midnight + HALF_DAY_NS)
        return true;
    return stands_for_tier(tier, time, next_time);
}

/* What one policy keeps. */
struct wants {
    int64_t all_from;
    struct tier hours;
    struct tier days;
    struct tier weeks; /* These two are from VARVE_FOREVER if the policy lacks them. */
    struct tier months;
    /* Days before the first mark were kept by varve 0.1.0, which ended them at UTC's midnight. */
    int64_t utc_days_until;
};

static bool is_wanted(const struct wants *w, int64_t previous, int64_t time, int64_t next_time) {
    if (time >= w->all_from || stands_for_tier(w->hours, time, next_time)) return true;
    if (is_day_mark(time) && time + 1 >= w->days.from) return true;
    if (previous == time - 1 && is_day_mark(previous) && time >= w->days.from) return true;
    if (time < w->utc_days_until && round_up(VV_MAX(time, w->days.from), VV_NS_PER_DAY) < next_time)
        return true;
    return stands_for_tier(w->days, time, next_time) ||
           is_wanted_by_calendar(w->weeks, previous, time, next_time) ||
           is_wanted_by_calendar(w->months, previous, time, next_time);
}

static void drop_unwanted(const struct wants *w, struct time_window evicted, struct readable *r) {
    size_t len = 0;
    int64_t previous = 0;
    for (size_t i = 0; i < r->kept.len; i++) {
        const int64_t time = r->kept.at[i];
        const int64_t next_time = i + 1 < r->kept.len ? r->kept.at[i + 1] : r->horizon;
        const bool is_evicted = time > evicted.after && time < evicted.before;
        if (!is_evicted && is_wanted(w, previous, time, next_time)) r->kept.at[len++] = time;
        previous = time;
    }
    r->kept.len = len;
}

static int64_t cutoff(struct region_set *set, int64_t age) {
    return age == VARVE_FOREVER ? 0 : VV_MAX(clock_aged(&set->clock, age), 0);
}

static struct tier calendar_tier(struct region_set *set, const struct rule *rule, int64_t step,
                                 int64_t age) {
    return (struct tier){step,
                         age ? VV_MAX(cutoff(set, age), rule->evicted_before) : VARVE_FOREVER};
}

static struct wants wants_of(struct region_set *set, const struct rule *rule) {
    const struct varve_retention *const policy = &rule->policy;
    const int64_t all_from = cutoff(set, policy->all_ns);
    const int64_t hours_from = policy->hourly_ns ? cutoff(set, policy->hourly_ns) : all_from;
    const int64_t days_from = policy->daily_ns ? cutoff(set, policy->daily_ns) : all_from;
    return (struct wants){
        .all_from = VV_MAX(all_from, rule->evicted_before),
        .hours = {VV_NS_PER_HOUR, VV_MAX(hours_from, rule->evicted_before)},
        .days = {VV_NS_PER_DAY, VV_MAX(days_from, rule->evicted_before)},
        .weeks = calendar_tier(set, rule, WEEK_NS, policy->weekly_ns),
        .months = calendar_tier(set, rule, MONTH_NS, policy->monthly_ns),
    };
}

/* To evict a window, the horizon has to move past the times before it too, though the policy wants
 * them all. So those are kept as single instants: one a second, or as finely as a list of bounded
 * length can. */
static int add_fine_instants(struct region_set *set, const struct wants *w, int64_t last,
                             const struct readable *old, struct readable *next, vv_error *err) {
    const int64_t from = VV_MAX(w->all_from, old->horizon);
    if (last < from || last >= next->horizon) return 0;
    const struct tier fine = {round_up((last - from) / MOST_FINE_INSTANTS + 1, VV_NS_PER_S), from};
    if (!VEC_PUSH(&next->kept, last)) return vv_fail_memory(err);
    return add_instants(set, fine, old, last, &next->kept, err);
}

static int thin(struct region_set *set, struct time_window evicted, const struct readable *old,
                struct rule *rule, int64_t locked_ns, vv_error *err) {
    const struct varve_retention *policy = &rule->policy;
    struct readable *const next = &rule->readable;
    struct wants w = wants_of(set, rule);
    if (locked_ns > 0) w.all_from = VV_MIN(w.all_from, cutoff(set, locked_ns));
    const int64_t protected_ns = VV_MAX(VV_MIN(policy->all_ns, THINNING_PROTECTED_NS), locked_ns);
    evicted.before = VV_MIN(evicted.before, cutoff(set, protected_ns));
    if (evicted.before <= evicted.after) evicted = (struct time_window){0};
    /* Reads of the present are as of the last commit, which must stay readable. */
    const int64_t last_commit = set->last_commit;
    next->horizon = VV_MAX(old->horizon, VV_MIN(VV_MAX(w.all_from, evicted.before), last_commit));
    if (add_instants(set, w.hours, old, next->horizon, &next->kept, err) < 0 ||
        add_instants(set, w.days, old, next->horizon, &next->kept, err) < 0 ||
        add_instants(set, w.weeks, old, next->horizon, &next->kept, err) < 0 ||
        add_instants(set, w.months, old, next->horizon, &next->kept, err) < 0 ||
        add_fine_instants(set, &w, evicted.after, old, next, err) < 0)
        return vv_error_code(err);
    time_list_sort_unique(&next->kept);
    /* Within a day of the first mark, UTC's midnight can have been kept as an hour just as well. */
    const bool has_hours = policy->hourly_ns - VV_NS_PER_DAY > policy->all_ns;
    w.utc_days_until = first_day_mark(&next->kept) - (has_hours ? VV_NS_PER_DAY : 0);
    drop_unwanted(&w, evicted, next);
    return 0;
}

static int plan(struct region_set *set, const struct thinning *how, const struct rules *old,
                struct rules *next, vv_error *err) {
    tzset(); /* localtime_r need not notice that the machine's zone has changed. */
    if (how->policy) next->list.at[RULE_OF_STORE].policy = *how->policy;
    for (size_t i = 0; i < next->list.len; i++) {
        struct rule *const rule = &next->list.at[i];
        if (rule->id != RULE_OF_STORE && rule->id == next->tree_table) continue;
        /* Neither a lock nor a snapshot holds anything of an ignored directory. */
        const bool is_ignored = rule->id == RULE_OF_IGNORED;
        const int64_t locked_ns = is_ignored ? 0 : rules_locked_ns(old, rule->id, &set->clock);
        if (thin(set, how->evicted, &old->list.at[i].readable, rule, locked_ns, err) < 0)
            return vv_error_code(err);
        for (size_t j = 0; !is_ignored && j < how->named->len; j++)
            if (!rule_keep_time(rule, old, how->named->at[j])) return vv_fail_memory(err);
    }
    rules_sort_times(next);
    if (!tree_rules_unite(next)) return vv_fail_memory(err);
    pthread_mutex_lock(&set->state_mu);
    const bool has_memory = how->omits_forks || fork_times_keep_locked(set, next, old);
    pthread_mutex_unlock(&set->state_mu);
    return has_memory ? 0 : vv_fail_memory(err);
}

int thinning_plan(struct region_set *set, const struct thinning *how, struct rules **out,
                  vv_error *err) {
    struct rules *const old = retention_hold_rules(set);
    struct rules *const next = rules_copy(old);
    const int status = next ? plan(set, how, old, next, err) : vv_fail_memory(err);
    rules_release(old);
    if (status < 0) {
        rules_release(next);
        return status;
    }
    *out = next;
    return 0;
}
