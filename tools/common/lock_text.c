#include "tools/common/lock_text.h"

#include <stdio.h>

#include "base/duration.h"
#include "base/macros.h"

/* Upwards, to the largest unit of which it has at least two. */
static int64_t round_wait(int64_t ns) {
    static const int64_t units[] = {VV_NS_PER_DAY, VV_NS_PER_HOUR, VV_NS_PER_MINUTE, VV_NS_PER_S};
    const int64_t *unit = units;
    while (*unit > VV_NS_PER_S && ns < 2 * *unit) unit++;
    return ns > VARVE_FOREVER - *unit ? ns : (ns + *unit - 1) / *unit * *unit;
}

struct lock_text lock_describe_weakening(const struct varve_lock *lock) {
    struct lock_text out = {""};
    if (lock->next_age_ns >= lock->age_ns) return out;
    const struct duration_text wait = duration_format(round_wait(lock->wait_ns));
    if (lock->wait_ns == VARVE_FOREVER)
        (void)snprintf(out.text, sizeof out.text, "can never be weakened");
    else if (lock->next_age_ns == 0)
        (void)snprintf(out.text, sizeof out.text, "ends in %s", wait.text);
    else
        (void)snprintf(out.text, sizeof out.text, "drops to %s in %s",
                       duration_format(lock->next_age_ns).text, wait.text);
    return out;
}
