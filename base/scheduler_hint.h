/* How soon a thread runs after it wakes, and how soon it gives way. Its share of the processors
 * stays the same. This needs no privilege, and does nothing before Linux 6.12. */
#ifndef VARVE_BASE_SCHEDULER_HINT_H
#define VARVE_BASE_SCHEDULER_HINT_H

enum pace {
    PACE_PROMPT,  /* Someone waits for a little work. */
    PACE_PATIENT, /* Bulk work. */
};

/* For the calling thread, and those that it starts. */
void pace_set(enum pace pace);

#endif
