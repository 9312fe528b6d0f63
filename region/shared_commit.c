/* How a shared set's commits keep in step with the cluster: pauses, changed seconds, and batches
 * that wait for a decision. */
#include "region/commit.h"
#include "region/set_state.h"

struct clock *shared_clock(struct region_set *set) {
    return &set->clock;
}

void shared_advance(struct region_set *set, int64_t last_commit) {
    if (last_commit <= set->last_commit) return;
    pthread_mutex_lock(&set->commit_mu);
    clock_raise(&set->clock, last_commit);
    set->last_commit = VV_MAX(set->last_commit, last_commit);
    pthread_mutex_unlock(&set->commit_mu);
}

void shared_pause(struct region_set *set) {
    if (set->options.sharing) pthread_mutex_lock(&set->shared.commit_mu);
}

void shared_resume(struct region_set *set) {
    if (set->options.sharing) pthread_mutex_unlock(&set->shared.commit_mu);
}

int64_t shared_barrier(struct region_set *set) {
    shared_pause(set);
    const int64_t settled = clock_tick(&set->clock);
    set->settled = settled;
    shared_resume(set);
    return settled;
}

uint32_t shared_await_maintenance(struct region_set *set) {
    pthread_mutex_t *const locks[] = {&set->compact_mu, &set->flush_mu, &set->layout_mu};
    for (size_t i = 0; i < VV_COUNT(locks); i++) {
        pthread_mutex_lock(locks[i]);
        pthread_mutex_unlock(locks[i]);
    }
    shared_forget_ancestors(set);
    return set->obsolete_files;
}

/* The seconds stay on the list until they are stored. A flush that comes meanwhile must see them,
 * and publish them before it trims the log. */
int shared_publish_seconds(struct region_set *set, vv_error *err) {
    const struct sharing *const sharing = set->options.sharing;
    if (!sharing) return 0;
    time_list *const pending = &set->shared.seconds;
    time_list taken = {0};
    pthread_mutex_lock(&set->state_mu);
    const bool has_memory = VEC_RESERVE(&taken, pending->len);
    for (; has_memory && taken.len < pending->len; taken.len++)
        taken.at[taken.len] = pending->at[taken.len];
    pthread_mutex_unlock(&set->state_mu);
    if (taken.len == 0) return has_memory ? 0 : vv_fail_memory(err);
    const int status = sharing->publish_seconds(sharing->context, &taken, err);
    pthread_mutex_lock(&set->state_mu);
    const size_t done = status < 0 ? 0 : time_list_seek(pending, taken.at[taken.len - 1] + 1);
    pending->len -= done;
    memmove(pending->at, pending->at + done, pending->len * sizeof *pending->at);
    pthread_mutex_unlock(&set->state_mu);
    VEC_FREE(&taken);
    return status;
}

int shared_prepare_locked(struct region_set *set, vv_slice note, vv_slice batch, int64_t *time,
                          vv_error *err) {
    *time = clock_tick(&set->clock);
    if (commit_log_noted_locked(set, RECORD_PREPARED, *time, note, batch, err) < 0)
        return vv_error_code(err);
    return commit_sync_log(set, err);
}

bool shared_find_prepared(struct region_set *set, vv_slice *note) {
    struct cursor c = cursor_over(buf_slice(&set->shared.prepared));
    if (!cursor_more(&c)) return false;
    *note = cursor_sized(&c);
    return true;
}

/* This avoids region_set_commit, which may flush first and so drop the only record of the batch. */
int shared_commit_prepared(struct region_set *set, int64_t time, vv_slice note, vv_error *err) {
    struct cursor c = cursor_over(buf_slice(&set->shared.prepared));
    (void)cursor_sized(&c);
    pthread_mutex_lock(&set->commit_mu);
    const int status = commit_at_locked(set, time, note, c.rest, err);
    pthread_mutex_unlock(&set->commit_mu);
    return status;
}

int shared_check_lease(const struct region_set *set, vv_error *err) {
    const struct sharing *const sharing = set->options.sharing;
    return sharing && sharing->check_lease ? sharing->check_lease(sharing->context, err) : 0;
}
