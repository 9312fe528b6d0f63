/* How soon a thread runs after it wakes, and how soon it gives way. Its share of the processors
 * stays the same. This needs no privilege, and does nothing before Linux 6.12. */
#pragma once

enum scheduler_hint {
    SCHEDULER_HINT_LATENCY, /* Someone waits for a little work. */
    SCHEDULER_HINT_BATCH,   /* Bulk work. */
};

/* For the calling thread, and those that it starts. */
void scheduler_hint_set(enum scheduler_hint hint);
