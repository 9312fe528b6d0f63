#include "base/cancel.h"

enum {
    CHECKS_PER_PROBE = 64 /* A probe is a system call, and a check may follow a round trip. */
};

static _Thread_local struct cancellation {
    cancel_probe *probe;
    void *context;
    bool is_enabled;
    unsigned checks;
    const char *reason;
} current;

void cancel_begin(cancel_probe *probe, void *context) {
    current = (struct cancellation){.probe = probe, .context = context, .is_enabled = true};
}

void cancel_end(void) {
    current = (struct cancellation){0};
}

int cancel_check(vv_error *err) {
    if (!current.probe || !current.is_enabled) return 0;
    if (!current.reason && ++current.checks % CHECKS_PER_PROBE == 0)
        current.reason = current.probe(current.context);
    return current.reason ? vv_fail(err, -ECANCELED, "%s", current.reason) : 0;
}

void cancel_set_enabled(bool is_enabled) {
    current.is_enabled = is_enabled;
}
