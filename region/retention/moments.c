#include "region/retention/moments.h"

#include "base/age_buckets.h"
#include "region/changed_seconds.h"
#include "region/time_pins.h"

struct moments {
    const struct readable *readable;
    int64_t last_commit;
    int64_t previous;
    uint64_t counts[AGE_COARSENESS_STEPS];
    int coarseness;
    varve_moment_visitor *visit; /* NULL while counting. */
    void *context;
};

static bool stands_apart(const struct moments *m, int64_t next, int coarseness) {
    return m->previous > 0 && age_bucket_ends(m->previous, next, m->last_commit, coarseness);
}

static int pass_moment(struct moments *m, int64_t next) {
    int status = 0;
    for (int i = 0; !m->visit && i < AGE_COARSENESS_STEPS; i++)
        m->counts[i] += stands_apart(m, next, i);
    if (m->visit && stands_apart(m, next, m->coarseness))
        status = m->visit(m->context, m->previous);
    m->previous = next;
    return status;
}

static int pass_second(void *context, int64_t second, vv_error *err) {
    (void)err;
    struct moments *m = context;
    const int64_t end = readable_after(m->readable, second + VV_NS_PER_S);
    return second > m->last_commit ? 0 : pass_moment(m, VV_MIN(end, m->last_commit));
}

static int pass_all(struct region_set *set, struct moments *m, vv_error *err) {
    m->previous = 0;
    const int status = changes_visit(set, 0, pass_second, m, err);
    return status ? status : pass_moment(m, VARVE_FOREVER);
}

int moments_list(struct region_set *set, uint32_t most, varve_moment_visitor *visit, void *context,
                 vv_error *err) {
    struct rules *const rules = retention_hold_rules(set);
    struct moments m = {.readable = &rules_for(rules, RULE_OF_STORE)->readable,
                        .last_commit = region_set_last_commit(set),
                        .context = context};
    int status = pass_all(set, &m, err);
    while (m.coarseness < AGE_COARSENESS_STEPS - 1 && m.counts[m.coarseness] > most) m.coarseness++;
    m.visit = visit;
    if (status == 0) status = pass_all(set, &m, err);
    rules_release(rules);
    return status;
}
