#include "fs/history/who_window.h"

/* Pins the last readable time that is no later than either, or leaves 0. */
static int pin_up_to(const struct rows *rows, int64_t time, int64_t limit, struct moment *out,
                     vv_error *err) {
    return moment_pin_nearest(rows, moment_before, VV_MIN(time, limit) + 1, out, err);
}

int who_window_open(const struct rows *rows, const struct who *who, struct who_window *out,
                    vv_error *err) {
    struct moment now = {0};
    struct who before_exit = *who; /* So that the matcher tells the later changes apart. */
    before_exit.after_exit = false;
    out->takes_after_exit = who->after_exit;
    int rc = who_open(rows, &before_exit, &out->matcher, err);
    if (rc == 0) rc = moment_pin(rows, VARVE_PRESENT, &now, err);
    if (rc == 0) rc = pin_up_to(rows, who_since(out->matcher), now.time, &out->start, err);
    if (rc >= 0) rc = pin_up_to(rows, who->until ? who->until : now.time, now.time, &out->end, err);
    int64_t until = 0;
    if (rc >= 0) rc = who_until(out->matcher, &until, err);
    if (rc >= 0) rc = pin_up_to(rows, until, out->end.time, &out->last, err);
    moment_unpin(&now);
    return rc < 0 ? rc : out->start.time < out->last.time;
}

void who_window_close(struct who_window *window) {
    moment_unpin(&window->last);
    moment_unpin(&window->end);
    moment_unpin(&window->start);
    who_close(window->matcher);
}

int who_window_chooses(struct who_window *window, uint32_t actor, vv_error *err) {
    const int verdict = who_judge(window->matcher, actor, window->end.time, err);
    if (verdict != WHO_AFTER_EXIT) return verdict < 0 ? verdict : verdict == WHO_CHOSEN;
    window->has_after_exit = true;
    return window->takes_after_exit;
}
