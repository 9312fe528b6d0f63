/* A file of its own, since the kernel's header clashes with <pthread.h>. */
#include "base/scheduler_hint.h"

#include <linux/sched.h>
#include <linux/sched/types.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/macros.h"

void scheduler_hint_set(enum scheduler_hint hint) {
    struct sched_attr attr = {0};
    if (syscall(SYS_sched_getattr, 0, &attr, sizeof attr, 0) < 0 ||
        attr.sched_policy != SCHED_NORMAL)
        return;
    /* A thread that wakes may preempt one with a longer slice. The usual one is 1 to 3 ms. */
    attr.sched_runtime = hint == SCHEDULER_HINT_LATENCY ? 200 * VV_NS_PER_US : 5 * VV_NS_PER_MS;
    (void)syscall(SYS_sched_setattr, 0, &attr, 0);
}
