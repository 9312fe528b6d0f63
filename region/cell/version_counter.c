#include "region/cell/version_counter.h"

#include <string.h>

#include "base/bisect.h"
#include "base/macros.h"

void version_counter_clear(struct version_counter *c) {
    c->admitted = c->uncounted.len = c->steps.len = 0;
}

void version_counter_free(struct version_counter *c) {
    VEC_FREE(&c->uncounted);
    VEC_FREE(&c->steps);
}

/* The step that holds at `time`, or steps.len if that is before them all. */
static size_t step_at(const struct version_counter *c, int64_t time) {
    size_t i;
    BISECT(i, c->steps.len, c->steps.at[i].since > time);
    return i;
}

/* Makes a step start at `time`, and returns its index. The caller has reserved room for it. */
static size_t cut_at(struct version_counter *c, int64_t time) {
    const size_t i = step_at(c, time);
    const bool is_inside = i < c->steps.len;
    if (is_inside && c->steps.at[i].since == time) return i;
    const struct version_counter_step step = {time, is_inside ? c->steps.at[i].count : 0};
    memmove(c->steps.at + i + 1, c->steps.at + i, (c->steps.len++ - i) * sizeof step);
    c->steps.at[i] = step;
    return i;
}

static bool count_span(struct version_counter *c, struct span span) {
    if (!VEC_RESERVE(&c->steps, c->steps.len + 2)) return false;
    const size_t after = cut_at(c, span.died);
    const size_t first = cut_at(c, span.born);
    for (size_t i = after + 1; i <= first; i++) c->steps.at[i].count++;
    return true;
}

static int64_t first_at_limit(const struct version_counter *c, uint32_t limit, struct span span) {
    for (size_t i = VV_MIN(step_at(c, span.born) + 1, c->steps.len); i-- > 0;) {
        const struct version_counter_step *step = &c->steps.at[i];
        if (step->since >= span.died) break;
        if (step->count >= limit) return VV_MAX(step->since, span.born);
    }
    return span.died;
}

int version_counter_find_limit(struct version_counter *c, uint32_t limit, struct span span,
                               int64_t *time, vv_error *err) {
    if (c->admitted < limit || span.died <= span.born) return 0;
    for (size_t i = 0; i < c->uncounted.len; i++)
        if (!count_span(c, c->uncounted.at[i])) return vv_fail_memory(err);
    c->uncounted.len = 0;
    const int64_t at_limit = first_at_limit(c, limit, span);
    if (at_limit < span.died) *time = at_limit;
    return 0;
}

int version_counter_add(struct version_counter *c, struct span span, vv_error *err) {
    if (span.died <= span.born) return 0;
    c->admitted++;
    return VEC_PUSH(&c->uncounted, span) ? 0 : vv_fail_memory(err);
}
