#include "region/catalog/history_lock.h"

struct varve_lock history_lock_state(const struct history_lock *lock, struct clock *clock) {
    if (!lock->weakened) return (struct varve_lock){lock->age_ns, lock->age_ns, 0};
    if (lock->age_ns == VARVE_FOREVER)
        return (struct varve_lock){lock->age_ns, lock->next_age_ns, VARVE_FOREVER};
    const int64_t wait_ns = lock->age_ns - clock_age_of(clock, lock->weakened);
    if (wait_ns > 0) return (struct varve_lock){lock->age_ns, lock->next_age_ns, wait_ns};
    return (struct varve_lock){lock->next_age_ns, lock->next_age_ns, 0};
}

void history_lock_change(struct history_lock *lock, struct clock *clock, int64_t age_ns) {
    const struct varve_lock now = history_lock_state(lock, clock);
    if (age_ns == 0 && now.age_ns == 0) {
        *lock = (struct history_lock){0};
    } else if (age_ns >= now.age_ns) {
        const int64_t began = now.age_ns > 0 ? lock->began : clock_tick(clock);
        *lock = (struct history_lock){.age_ns = age_ns, .began = began};
    } else {
        if (age_ns < now.next_age_ns) lock->weakened = clock_tick(clock);
        lock->age_ns = now.age_ns;
        lock->next_age_ns = age_ns;
    }
}

void history_lock_put(struct buf *out, const struct history_lock *lock) {
    buf_put_signed(out, lock->age_ns);
    buf_put_u64(out, (uint64_t)lock->began);
    buf_put_u64(out, (uint64_t)lock->weakened);
    buf_put_signed(out, lock->next_age_ns);
}

struct history_lock history_lock_get(struct cursor *c) {
    struct history_lock lock = {.age_ns = cursor_signed(c)};
    lock.began = clock_time_get(c);
    lock.weakened = clock_time_get(c);
    lock.next_age_ns = cursor_signed(c);
    if (lock.next_age_ns < 0 || lock.next_age_ns >= lock.age_ns) c->bad = true;
    return lock;
}

int history_lock_refuse(const char *consequence, vv_error *err) {
    return vv_fail(err, -EPERM,
                   "the history is locked, so %s; 'varve retain' shows the lock, and can end it "
                   "after a wait",
                   consequence);
}
