/* Keeps the past fixed: once a time has been read, no commit comes at or before it. */
#include "region/commit.h"
#include "region/set_state.h"
#include "region/shared.h"

int64_t region_set_now(struct region_set *set) {
    return clock_tick(&set->clock);
}

int64_t region_set_last_commit(struct region_set *set) {
    return set->last_commit;
}

/* With commit_mu held, no commit is between taking its time and showing its cells, so the clock's
 * reading is settled. */
static int settle_locked(struct region_set *set, int64_t time, vv_error *err) {
    set->settled = clock_tick(&set->clock);
    return time <= set->settled ? 0 : vv_fail(err, -ERANGE, "that time is in the future");
}

int region_set_settle(struct region_set *set, int64_t time, vv_error *err) {
    if (time <= set->last_commit || time <= set->settled) return 0;
    shared_pause(set);
    pthread_mutex_lock(&set->commit_mu);
    const int status = settle_locked(set, time, err);
    pthread_mutex_unlock(&set->commit_mu);
    shared_resume(set);
    return status;
}

/* Makes sure that the log has a record from `time` or later, so that the clock starts beyond it
 * after a crash. Gives that record's time. */
static int log_lower_bound(struct region_set *set, int64_t time, int64_t *lower_bound,
                           vv_error *err) {
    *lower_bound = set->last_commit;
    if (time <= *lower_bound) return 0;
    pthread_mutex_lock(&set->commit_mu);
    int status = settle_locked(set, time, err);
    const struct wal_record record = {.type = RECORD_CLOCK, .time = set->settled};
    if (status == 0) status = commit_log_locked(set, &record, err);
    pthread_mutex_unlock(&set->commit_mu);
    if (status == 0) workers_notice(set);
    *lower_bound = record.time;
    return status;
}

int region_set_fix_past(struct region_set *set, int64_t time, vv_error *err) {
    if (time < set->created) return vv_fail(err, -ERANGE, "that time is before the store was made");
    int64_t fixed = set->fixed;
    if (time <= fixed) return 0;
    int64_t lower_bound = 0;
    if (log_lower_bound(set, time, &lower_bound, err) < 0 || commit_sync_log(set, err) < 0)
        return vv_error_code(err);
    while (fixed < lower_bound && !atomic_compare_exchange_weak(&set->fixed, &fixed, lower_bound))
        continue;
    return 0;
}
