#include "table/delta_plan.h"

#include "base/bisect.h"
#include "region/blob/delta_chain.h"
#include "region/blob/delta_match.h"
#include "table/sketch_index.h"

enum {
    MAX_TARGETS = 1 << 17,
    MAX_CANDIDATES = 1 << 19,
    /* Each death makes candidates of this many births on either side of it. */
    BIRTHS_PER_DEATH = 3,
    MIN_BIRTHS = 16,
    MAX_BASES = 4,
    MAX_DEPENDANTS = 32, /* Of one base: damage to it takes them along. */
    /* A further base must replace this many literal bytes, and one part in so many of them. */
    MIN_GAIN_BYTES = 40,
    MIN_GAIN_IN = 4,
    LONG_MATCH_BYTES = 128,
};

struct planned_blob {
    struct varve_blob blob; /* First, so that these compare as their blobs. */
    int64_t born;
    int64_t died;
    int64_t distance; /* From its birth to the nearest death of a target. */
    bool is_target;
    bool is_candidate;
    uint8_t level;      /* That of its new delta, once it has one. */
    uint8_t top_level;  /* The highest among the deltas that copy from it. */
    uint8_t dependants; /* Their number, up to MAX_DEPENDANTS. */
};

void delta_plan_free(struct delta_plan *plan) {
    VEC_FREE(&plan->blobs);
}

static int compare_deaths(const void *left, const void *right) {
    const struct planned_blob *a = left;
    const struct planned_blob *b = right;
    if (a->died != b->died) return VV_ORDER(a->died, b->died);
    return a->born != b->born ? VV_ORDER(a->born, b->born) : blob_compare(a, b);
}

static int compare_births(const void *left, const void *right) {
    const struct planned_blob *a = left;
    const struct planned_blob *b = right;
    return a->born != b->born ? VV_ORDER(a->born, b->born) : blob_compare(a, b);
}

static int compare_distances(const void *left, const void *right) {
    return VV_ORDER(((const struct planned_blob *)left)->distance,
                    ((const struct planned_blob *)right)->distance);
}

/* ---- Gathering ---- */

/* Leaves one entry for each blob, in order, with its last death. */
static void merge_duplicates(struct delta_plan *plan) {
    VEC_SORT(&plan->blobs, blob_compare);
    size_t count = 0;
    for (size_t i = 0; i < plan->blobs.len; i++) {
        const struct planned_blob *const next = &plan->blobs.at[i];
        if (count == 0 || blob_compare(&plan->blobs.at[count - 1], next) != 0) {
            plan->blobs.at[count++] = *next;
            continue;
        }
        struct planned_blob *const kept = &plan->blobs.at[count - 1];
        kept->born = VV_MAX(kept->born, next->born);
        kept->died = VV_MAX(kept->died, next->died);
        kept->is_target |= next->is_target;
        kept->is_candidate |= next->is_candidate;
    }
    plan->blobs.len = count;
}

/* The oldest go first, since a blob that is a delta already seldom has a level to spare. */
static void keep_first_targets(struct delta_plan *plan) {
    merge_duplicates(plan);
    VEC_SORT(&plan->blobs, compare_deaths);
    plan->is_partial |= plan->blobs.len > MAX_TARGETS;
    plan->target_count = plan->blobs.len = VV_MIN(plan->blobs.len, MAX_TARGETS);
}

int delta_plan_add_target(struct delta_plan *plan, const struct varve_cell *put, vv_error *err) {
    if (plan->blobs.len == (size_t)2 * MAX_TARGETS) keep_first_targets(plan);
    const struct planned_blob target = {put->blob, put->committed, put->ended, .is_target = true};
    return VEC_PUSH(&plan->blobs, target) ? 0 : vv_fail_memory(err);
}

static void end_targets(struct delta_plan *plan) {
    if (!plan->has_all_targets) keep_first_targets(plan);
    plan->has_all_targets = true;
}

static int64_t distance_to_a_death(const struct delta_plan *plan, int64_t time) {
    const struct planned_blob *const targets = plan->blobs.at;
    size_t i;
    BISECT(i, plan->target_count, targets[i].died < time);
    const int64_t ahead = i < plan->target_count ? targets[i].died - time : INT64_MAX;
    return i > 0 ? VV_MIN(ahead, time - targets[i - 1].died) : ahead;
}

int delta_plan_add_candidate(struct delta_plan *plan, const struct varve_cell *put, vv_error *err) {
    end_targets(plan);
    if (plan->blobs.len == plan->target_count + MAX_CANDIDATES) {
        qsort(plan->blobs.at + plan->target_count, MAX_CANDIDATES, sizeof *plan->blobs.at,
              compare_distances);
        plan->blobs.len -= MAX_CANDIDATES / 4;
        plan->farthest = VV_MAX(plan->blobs.at[plan->blobs.len].distance, 1);
    }
    const struct planned_blob birth = {put->blob, put->committed, put->ended,
                                       .distance = distance_to_a_death(plan, put->committed)};
    if (plan->farthest && birth.distance >= plan->farthest) return 0;
    return VEC_PUSH(&plan->blobs, birth) ? 0 : vv_fail_memory(err);
}

/* Walks through time in one direction, and takes the births that follow each death. Counting them,
 * and not seconds, suits a slow copy and a busy store alike. */
static void choose_births(struct delta_plan *plan, bool is_forward) {
    const size_t deaths = plan->target_count;
    const size_t births = plan->blobs.len - deaths;
    size_t wanted = 0;
    for (size_t i = 0, passed = 0; i < births; i++) {
        struct planned_blob *const b = &plan->blobs.at[deaths + (is_forward ? i : births - 1 - i)];
        for (; passed < deaths; passed++) {
            const int64_t died = plan->blobs.at[is_forward ? passed : deaths - 1 - passed].died;
            if (is_forward ? died > b->born : died < b->born) break;
            wanted = VV_MAX(wanted + BIRTHS_PER_DEATH, MIN_BIRTHS);
        }
        b->is_candidate |= wanted > 0;
        wanted -= wanted > 0;
    }
}

/* From here on `blobs` is in the order of names. */
static void choose_candidates(struct delta_plan *plan) {
    qsort(plan->blobs.at + plan->target_count, plan->blobs.len - plan->target_count,
          sizeof *plan->blobs.at, compare_births);
    choose_births(plan, true);
    choose_births(plan, false);
    merge_duplicates(plan);
}

/* ---- Levels ---- */

static struct planned_blob *find(const struct delta_plan *plan, const struct varve_blob *blob) {
    return bsearch(blob, plan->blobs.at, plan->blobs.len, sizeof *plan->blobs.at, blob_compare);
}

static void count_dependant(const struct delta_plan *plan, vv_slice head) {
    for (struct delta_head h = delta_head_read(head); delta_head_next(&h);) {
        struct planned_blob *const base = find(plan, &h.base);
        if (!base) continue;
        base->top_level = (uint8_t)VV_MAX(base->top_level, h.level);
        if (base->dependants < MAX_DEPENDANTS) base->dependants++;
    }
}

static int count_stored_dependants(void *plan, const struct pack *p, vv_error *err) {
    (void)err;
    for (uint32_t i = 0; i < p->count; i++) count_dependant(plan, pack_delta_head(p, i));
    return 0;
}

/* ---- Making one delta ---- */

struct encoder {
    struct delta_plan *plan;
    const struct delta_hooks *hooks;
    VEC(struct planned_blob *) by_death; /* A blob's place here is its number in the index. */
    struct sketch_index index;
    anchor_list anchors;
    struct buf base_bytes;
    struct buf packed;

    const struct planned_blob *target;
    struct buf target_bytes;
    struct delta delta;
};

/* A base_filter. The level must rise from the target to its base, also if that becomes a delta. */
static int is_above_target(void *context, const struct varve_blob *base, vv_error *err) {
    const struct encoder *const e = context;
    const struct planned_blob *const planned = find(e->plan, base);
    if (planned == e->target || (planned && planned->dependants == MAX_DEPENDANTS)) return 0;
    struct pack_record stored;
    const int found = packs_find(e->plan->packs, base, &stored, err);
    if (found <= 0) return found;
    const uint32_t level = planned && planned->level ? planned->level : stored.level;
    return level == 0 || level > e->delta.level;
}

static size_t gain_for_a_new_base(const struct encoder *e) {
    return VV_MAX(MIN_GAIN_BYTES, e->delta.literals.len / MIN_GAIN_IN);
}

/* Takes the base's matches if they replace `min_gain` literal bytes, and returns whether it has. */
static int try_base(struct encoder *e, const struct varve_blob *base, size_t min_len,
                    size_t min_gain, vv_error *err) {
    if (e->delta.literals.len < min_gain) return 0;
    struct delta matched = {0};
    struct delta rebased = {0};
    int status = chain_read_bytes(e->plan->packs, base, &e->base_bytes, err);
    if (status == 0)
        status = delta_match(&e->delta, base, buf_slice(&e->base_bytes), min_len, &matched, err);
    if (status == 0)
        status = chain_rebase(e->plan->packs, &matched, is_above_target, e, &rebased, err);
    if (status == 0 && rebased.literals.len + min_gain <= e->delta.literals.len) {
        delta_free(&e->delta);
        e->delta = rebased;
        rebased = (struct delta){0};
        status = 1;
    }
    delta_free(&matched);
    delta_free(&rebased);
    return status == -EBADMSG ? 0 : status;
}

static void drop_copied_anchors(struct encoder *e) {
    size_t count = 0;
    for (size_t i = 0; i < e->anchors.len; i++) {
        const size_t piece = delta_find_piece(&e->delta, e->anchors.at[i].at);
        if (delta_is_literal(&e->delta.pieces.at[piece])) e->anchors.at[count++] = e->anchors.at[i];
    }
    e->anchors.len = count;
}

/* Takes one base after another, each for the bytes that those before it lacked. Short matches come
 * last, since text has some with any of its like, and they would cut up a later base's long one. */
static int match_bases(struct encoder *e, uint32_t first_survivor, vv_error *err) {
    delta_add_literal(&e->delta, buf_slice(&e->target_bytes));
    if (!anchors_find(buf_slice(&e->target_bytes), &e->anchors) || e->delta.literals.failed)
        return vv_fail_memory(err);
    const struct varve_blob *first = NULL;
    int taken = 0;
    for (; taken < MAX_BASES; taken++) {
        uint32_t best = 0;
        int status = sketch_index_find(&e->index, &e->anchors, first_survivor, &best, err);
        if (status > 0) {
            const struct varve_blob *const base = &e->by_death.at[best]->blob;
            if (!first) first = base;
            status = try_base(e, base, LONG_MATCH_BYTES, gain_for_a_new_base(e), err);
        }
        if (status < 0) return status;
        if (status == 0) break;
        drop_copied_anchors(e);
    }
    const size_t min_gain = taken > 0 ? MIN_GAIN_BYTES : gain_for_a_new_base(e);
    const int status = first ? try_base(e, first, 0, min_gain, err) : 0;
    return VV_MIN(status, 0);
}

/* Returns whether it has a delta for the target. */
static int encode(struct encoder *e, struct planned_blob *target, uint32_t first_survivor,
                  struct packed *out, vv_error *err) {
    if (target->top_level == DELTA_MAX_LEVEL || e->index.entries.len == 0) return 0;
    struct packs *const packs = e->plan->packs;
    struct pack_record whole;
    e->target = target;
    delta_free(&e->delta);
    e->delta.level = target->top_level + 1U;
    int status = packs_find(packs, &target->blob, &whole, err);
    if (status <= 0) return status;
    status = chain_read_bytes(packs, &target->blob, &e->target_bytes, err);
    if (status == 0) status = match_bases(e, first_survivor, err);
    if (status == 0)
        status = chain_pack(packs, &e->delta, buf_slice(&e->target_bytes),
                            whole.size - FRAME_OVERHEAD, &e->packed, out, err);
    if (status <= 0) return status == -EBADMSG ? 0 : status;
    target->level = (uint8_t)e->delta.level;
    count_dependant(e->plan, delta_head_in(out->bytes));
    return 1;
}

/* ---- Making them all ---- */

static int compare_deaths_at(const void *left, const void *right) {
    return compare_deaths(*(const void *const *)left, *(const void *const *)right);
}

static int order_by_death(struct encoder *e, vv_error *err) {
    for (size_t i = 0; i < e->plan->blobs.len; i++) {
        struct planned_blob *const b = &e->plan->blobs.at[i];
        /* NOLINTNEXTLINE(bugprone-sizeof-expression) */
        if ((b->is_target || b->is_candidate) && !VEC_PUSH(&e->by_death, b))
            return vv_fail_memory(err);
    }
    VEC_SORT(&e->by_death, compare_deaths_at); /* NOLINT(bugprone-sizeof-expression) */
    return 0;
}

static int sketch_candidates(struct encoder *e, vv_error *err) {
    int64_t first_death = VARVE_FOREVER;
    for (uint32_t i = 0; i < e->by_death.len; i++) {
        const struct planned_blob *const b = e->by_death.at[i];
        if (b->is_target) first_death = VV_MIN(first_death, b->died);
        if (!b->is_candidate || b->died <= first_death || b->dependants == MAX_DEPENDANTS) continue;
        int status = e->hooks->check_cancelled(e->hooks->context, err);
        if (status == 0) status = chain_read_bytes(e->plan->packs, &b->blob, &e->base_bytes, err);
        if (status == 0)
            status = anchors_find(buf_slice(&e->base_bytes), &e->anchors)
                         ? sketch_index_add(&e->index, i, &e->anchors, err)
                         : vv_fail_memory(err);
        if (status < 0 && status != -EBADMSG) return status;
    }
    return sketch_index_finish(&e->index, err);
}

/* A base must outlive its target. Retention then mostly removes the delta first. */
static int encode_targets(struct encoder *e, vv_error *err) {
    const struct delta_hooks *const hooks = e->hooks;
    for (uint32_t i = 0, survivor = 0; i < e->by_death.len; i++) {
        struct planned_blob *const b = e->by_death.at[i];
        if (!b->is_target) continue;
        while (survivor < e->by_death.len && e->by_death.at[survivor]->died <= b->died) survivor++;
        struct packed delta = {0};
        int status = hooks->check_cancelled(hooks->context, err);
        if (status == 0) status = encode(e, b, survivor, &delta, err);
        if (status < 0 ||
            hooks->on_target(hooks->context, &b->blob, status ? &delta : NULL, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

int delta_plan_carry_out(struct delta_plan *plan, const object_ids *pack_ids,
                         const struct delta_hooks *hooks, vv_error *err) {
    end_targets(plan);
    if (plan->target_count == 0) return 0;
    choose_candidates(plan);
    struct encoder e = {.plan = plan, .hooks = hooks};
    int status = packs_use_with_deltas(plan->packs, pack_ids, count_stored_dependants, plan, err);
    if (status == 0) status = order_by_death(&e, err);
    if (status == 0) status = sketch_candidates(&e, err);
    if (status == 0) status = encode_targets(&e, err);
    VEC_FREE(&e.by_death);
    sketch_index_free(&e.index);
    VEC_FREE(&e.anchors);
    buf_free(&e.base_bytes);
    buf_free(&e.packed);
    buf_free(&e.target_bytes);
    delta_free(&e.delta);
    return status;
}
