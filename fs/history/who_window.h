/* A choice of changes, with the readable times between which they all lie. */
#pragma once

#include "fs/history/history.h"
#include "fs/history/who.h"

struct who_window {
    struct who_matcher *matcher;
    struct moment start; /* The last before them all, or 0 if retention has kept none. */
    struct moment end;   /* The present, or `until`. */
    struct moment last;  /* No later than that, and no earlier than any of them. Others may have
                            changed a run's files a million times since. */
    bool takes_after_exit;
    bool has_after_exit; /* It has been asked about a change after its run's exit. */
    bool has_ignored;    /* For its user: a chosen change was in an ignored directory. */
};

/* Returns 1, or 0 if the window is empty. Start `out` zeroed, and close it whatever the outcome. */
int who_window_open(const struct rows *rows, const struct who *who, struct who_window *out,
                    vv_error *err);
void who_window_close(struct who_window *window);

/* Returns whether a change by that actor, within the window, is chosen. */
int who_window_chooses(struct who_window *window, uint32_t actor, vv_error *err);
