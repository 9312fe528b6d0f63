#include "tools/common/interruption.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t has_come;

static void note(int signal_number) {
    (void)signal_number;
    has_come = true;
}

void interruption_catch(int signal_number) {
    const struct sigaction once = {.sa_handler = note,
                                   .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
    struct sigaction inherited;
    if (sigaction(signal_number, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN) {
        sigaction(signal_number, &once, NULL);
    }
}

bool interruption_has_come(void) {
    return has_come;
}
