#include "region/cell/version_counter.h"

#include <string.h>

#include "base/macros.h"

void coverage_clear(struct coverage *c) {
    c->admitted = c->uncounted.len = c->steps.len = 0;
}

void coverage_free(struct coverage *c) {
    VEC_FREE(&c->uncounted);
    VEC_FREE(&c->steps);
}

/* The step that holds at `time`, or steps.len if that is before them all. */
static size_t step_at(const struct coverage *c, int64_t time) {
    size_t low = 0;
    size_t high = c->steps.len;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (c->steps.at[middle].since > time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Makes a step start at `time`. There must be room. */
static size_t cut_at(struct coverage *c, int64_t time) {
    const size_t i = step_at(c, time);
    const bool is_inside = i < c->steps.len;
    if (is_inside && c->steps.at[i].since == time) return i;
    const struct coverage_step step = {time, is_inside ? c->steps.at[i].count : 0};
    memmove(c->steps.at + i + 1, c->steps.at + i, (c->steps.len++ - i) * sizeof step);
    c->steps.at[i] = step;
    return i;
}

static bool count_span(struct coverage *c, struct span span) {
    if (!VEC_RESERVE(&c->steps, c->steps.len + 2)) return false;
    const size_t after = cut_at(c, span.died);
    const size_t first = cut_at(c, span.born);
    for (size_t i = after + 1; i <= first; i++) c->steps.at[i].count++;
    return true;
}

static int64_t first_crowded(const struct coverage *c, uint32_t limit, struct span span) {
    for (size_t i = VV_MIN(step_at(c, span.born) + 1, c->steps.len); i-- > 0;) {
        const struct coverage_step *step = &c->steps.at[i];
        if (step->since >= span.died) break;
        if (step->count >= limit) return VV_MAX(step->since, span.born);
    }
    return span.died;
}

int coverage_find_crowd(struct coverage *c, uint32_t limit, struct span span, int64_t *time,
                        vv_error *err) {
    if (c->admitted < limit || span.died <= span.born) return 0;
    for (size_t i = 0; i < c->uncounted.len; i++)
        if (!count_span(c, c->uncounted.at[i])) return vv_fail_memory(err);
    c->uncounted.len = 0;
    const int64_t crowded = first_crowded(c, limit, span);
    if (crowded < span.died) *time = crowded;
    return 0;
}

int coverage_add(struct coverage *c, struct span span, vv_error *err) {
    if (span.died <= span.born) return 0;
    c->admitted++;
    return VEC_PUSH(&c->uncounted, span) ? 0 : vv_fail_memory(err);
}
