#include "table/size_limit.h"

#include "base/log.h"
#include "base/size.h"
#include "region/changed_seconds.h"
#include "table/db.h"

enum {
    /* It aims one part in this many below the limit, so that eviction is seldom due. */
    HEADROOM_IN = 16,
    MOST_SECONDS = 1 << 16, /* To choose the window's ends from. */
};

uint64_t size_limit_of(struct varve *db) {
    struct varve_retention policy;
    (void)varve_retention_get_tiers(db, NULL, &policy);
    return policy.max_bytes;
}

bool size_limit_is_exceeded(struct varve *db) {
    const uint64_t max = size_limit_of(db);
    return max > 0 && db_stored_bytes(db) > max;
}

struct search {
    struct varve *db;
    const struct varve_retention *policy;
    uint64_t goal;     /* Bytes that the window must free, with the garbage that there is anyway. */
    time_list seconds; /* Every `stride`th of those in which something changed. */
    uint64_t stride;
    uint64_t passed;
};

static int sample_second(void *context, int64_t second, vv_error *err) {
    struct search *const s = context;
    if (s->passed++ % s->stride != 0) return 0;
    if (s->seconds.len == MOST_SECONDS) {
        s->seconds.len /= 2;
        s->stride *= 2;
        for (size_t i = 0; i < s->seconds.len; i++) s->seconds.at[i] = s->seconds.at[2 * i];
    }
    return VEC_PUSH(&s->seconds, second) ? 0 : vv_fail_memory(err);
}

/* Returns whether evicting the window reaches the goal. */
static int is_enough(const struct search *s, struct time_window window, vv_error *err) {
    uint64_t freed = 0;
    if (holdings_estimate(s->db, s->policy, window, &freed, err) < 0) return vv_error_code(err);
    return freed >= s->goal;
}

/* Ends the window as early as will do, so that the oldest history goes first. Then starts it as
 * late as will do, so that older history which holds little stays. */
static int narrow(const struct search *s, struct time_window *window, vv_error *err) {
    size_t end = s->seconds.len;
    for (size_t low = 0; low < end;) {
        const size_t middle = low + (end - low) / 2;
        const int64_t before = s->seconds.at[middle] + VV_NS_PER_S;
        const int will_do = is_enough(s, (struct time_window){0, before}, err);
        if (will_do < 0) return will_do;
        if (will_do) {
            window->before = before;
            end = middle;
        } else {
            low = middle + 1;
        }
    }
    for (size_t low = 0, high = VV_MIN(end + 1, s->seconds.len); low < high;) {
        const size_t middle = low + (high - low) / 2;
        const struct time_window later = {s->seconds.at[middle], window->before};
        const int will_do = is_enough(s, later, err);
        if (will_do < 0) return will_do;
        if (will_do) {
            *window = later;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return 0;
}

/* How many bytes to free, given the least and the most that can be. If the limit is out of reach,
 * history is evicted only where it is the main cause: one large file must not cost everybody their
 * history. */
static uint64_t choose_goal(const struct size_plan *plan, uint64_t least, uint64_t most) {
    const uint64_t excess = plan->stored_bytes - plan->max_bytes;
    const uint64_t headroom = plan->max_bytes / HEADROOM_IN;
    if (most >= excess) return most >= excess + headroom ? excess + headroom : excess;
    const uint64_t gain = most - VV_MIN(least, most);
    return gain >= VV_MAX(excess - most, headroom) ? most - gain / HEADROOM_IN : least;
}

int size_limit_plan(struct varve *db, const struct varve_retention *policy, struct size_plan *out,
                    vv_error *err) {
    *out = (struct size_plan){.max_bytes = policy ? policy->max_bytes : size_limit_of(db),
                              .stored_bytes = db_stored_bytes(db)};
    if (!size_plan_is_over(out)) return 0;
    const uint64_t excess = out->stored_bytes - out->max_bytes;
    struct time_window window = {0, VARVE_FOREVER};
    uint64_t least = 0;
    uint64_t most = 0;
    if (holdings_estimate(db, policy, (struct time_window){0}, &least, err) < 0)
        return vv_error_code(err);
    if (least >= excess) return 0;
    if (holdings_estimate(db, policy, window, &most, err) < 0) return vv_error_code(err);
    out->is_out_of_reach = most < excess;
    struct search s = {db, policy, choose_goal(out, least, most), .stride = 1};
    if (s.goal <= least) return 0;
    int status = changes_visit(db->regions, 0, sample_second, &s, err);
    if (status == 0) status = narrow(&s, &window, err);
    if (status == 0) out->evicted = window;
    VEC_FREE(&s.seconds);
    return status;
}

bool size_plan_is_urgent(const struct size_plan *plan) {
    return size_plan_is_over(plan) && (!plan->is_out_of_reach || plan->evicted.before > 0);
}

void size_limit_report(const struct size_plan *plan, uint64_t stored_bytes, bool *is_unmet) {
    /* A store that has shrunk may only have been written to meanwhile. */
    const bool is_stuck = size_plan_is_over(plan) && stored_bytes > plan->max_bytes &&
                          (plan->is_out_of_reach || stored_bytes >= plan->stored_bytes);
    const bool was_stuck = *is_unmet;
    *is_unmet = is_stuck;
    if (was_stuck || !is_stuck) return;
    vv_log(VV_LOG_WARNING,
           "the store takes %s and cannot be kept within its max of %s, which never takes the "
           "present, snapshots, open views or recent history; see varve du and varve retain",
           size_format(stored_bytes).text, size_format(plan->max_bytes).text);
}
