#include "table/deltas.h"

#include "base/cancel.h"
#include "region/blob/delta_chain.h"
#include "region/retention/reclaim.h"
#include "region/set_state.h"
#include "region/time_pins.h"
#include "table/db.h"
#include "table/delta_plan.h"

/* Until a blob has been dead this long, its next version may still be on its way. */
#define RECENT_NS VV_NS_PER_MINUTE
#define MAX_PENDING_BYTES (32 * VV_MIB)

enum {
    /* A pack is rewritten if one part in this many of it may become deltas. */
    WORTH_REWRITING_IN = 8,
    THOROUGHLY_IN = 256,
    /* Finding the targets reads every cell. So in the background it waits until new files refer to
     * as many bytes as one part in this many of the sorted files. */
    WORTH_SCANNING_IN = 8,
};

/* The marks. A blob has the highest that any of its cells gives it. */
enum {
    UNUSED,
    DEAD,
    RECENTLY_DEAD,
    LIVE,
    TARGET = 4, /* Added to a mark. */
};

struct updating {
    const struct delta_round *round;
    bool encodes;
    struct rules *rules;
    int64_t last_commit;
    int64_t recent_from;
    bool has_recent;
    bool has_deltas_left; /* That the present refers to, for lack of room. */
    object_ids pack_ids;
    const struct mark_bitmap *marks;
    struct delta_plan plan;
    record_changes pending;
    uint64_t pending_bytes;
};

static int check_cancelled(void *context, vv_error *err) {
    const struct delta_round *const round = ((const struct updating *)context)->round;
    if (round->is_cancelled(round->context)) return vv_fail(err, -ECANCELED, "cancelled");
    return cancel_check(err);
}

/* ---- Whether there is anything to do, at a cost that goes by what has been written ---- */

struct news {
    const struct delta_round *round;
    uint64_t sorted_bytes;
    uint64_t referenced_bytes; /* By the live files that are newer than the last encoding. */
    int64_t through;
    int64_t last_cloned;
    bool may_have_live_delta;
    vv_error *err;
};

static int is_delta(void *packs, const struct varve_blob *blob, vv_error *err) {
    struct pack_record record;
    const int found = blob->pack ? packs_find(packs, blob, &record, err) : 0;
    return found > 0 ? record.level > 0 : found;
}

static int note_run(void *context, const struct run *run) {
    struct news *const n = context;
    const struct sorted_summary *const file = sorted_file_summary(run->file);
    const struct delta_progress *const progress = n->round->progress;
    n->sorted_bytes += run->bytes;
    n->through = VV_MAX(n->through, file->origin.through);
    if (file->origin.through > progress->encoded_through)
        n->referenced_bytes += file->referenced_bytes;
    if (file->origin.is_history || file->origin.through <= progress->checked_through ||
        n->may_have_live_delta)
        return 0;
    const int found =
        sorted_file_visit_references(run->file, is_delta, n->round->view->packs, n->err);
    n->may_have_live_delta = found > 0;
    return VV_MIN(found, 0);
}

/* A new clone may show any blob of the past. */
static int note_region(void *context, struct varve_table *t, struct region *r) {
    struct news *const n = context;
    if (t->cloned > n->round->progress->checked_clones && !t->schema_version->is_drop) {
        const struct features features = set_get_features(t->set);
        n->may_have_live_delta |= features_have(&features, FEATURE_DELTAS);
    }
    n->last_cloned = VV_MAX(n->last_cloned, t->cloned);
    return region_visit_runs(r, note_run, n);
}

static void note_checked(const struct news *n) {
    n->round->progress->checked_through = n->through;
    n->round->progress->checked_clones = n->last_cloned;
}

/* ---- Storing ---- */

static int store_in_pack(struct updating *u, struct record_change *changes, size_t count,
                         vv_error *err) {
    struct packs *const packs = u->round->store->packs;
    const struct pack_edit edit = {.changes = changes, .change_count = count};
    const int status = packs_rewrite(packs, changes->blob.pack, &edit, err);
    if (status != -EBADMSG) return status;
    /* Only a repair can rewrite this pack. Until then, trying its blobs again would be in vain. */
    record_changes tried = {0};
    int marked = 0;
    for (size_t i = 0; marked == 0 && i < count; i++)
        marked = record_changes_add(&tried, &changes[i].blob, NULL, err);
    if (marked == 0)
        marked =
            packs_rewrite(packs, changes->blob.pack,
                          &(struct pack_edit){.changes = tried.at, .change_count = count}, err);
    record_changes_free(&tried);
    return marked == -EBADMSG ? 0 : marked;
}

/* Returns whether there was room for all. */
static int store_pending(struct updating *u, vv_error *err) {
    struct varve *const store = u->round->store;
    record_changes *const all = &u->pending;
    bool had_room = true;
    int status = all->len ? region_set_add_feature(store->regions, FEATURE_DELTAS, err) : 0;
    /* Otherwise a power cut could bring a target back to the present. */
    if (status == 0 && all->len && !store->is_shared) status = region_set_sync(store->regions, err);
    VEC_SORT(all, blob_compare);
    for (size_t first = 0, end = 0; status == 0 && first < all->len; first = end) {
        while (end < all->len && all->at[end].blob.pack == all->at[first].blob.pack) end++;
        status = store_in_pack(u, &all->at[first], end - first, err);
        had_room &= status != -ENOSPC;
        if (status == -ENOSPC) status = 0;
    }
    record_changes_free(all);
    u->pending_bytes = 0;
    return status < 0 ? status : had_room;
}

/* ---- Marking ---- */

/* NULL unless a readable time sees the put, and it refers to a blob of this part. */
static blob_mark *mark_of(const struct updating *u, const struct stored_put *put) {
    if (!put->cell->is_blob || !reclaim_is_needed(u->rules, put)) return NULL;
    return mark_bitmap_find(u->marks, &put->cell->blob);
}

static int mark_put(void *context, const struct stored_put *put, vv_error *err) {
    (void)err;
    const struct updating *const u = context;
    blob_mark *const mark = mark_of(u, put);
    const int64_t ended = put->is_inherited ? CELL_ALIVE : put->cell->ended;
    const blob_mark state = ended > u->last_commit   ? LIVE
                            : ended > u->recent_from ? RECENTLY_DEAD
                                                     : DEAD;
    if (mark) *mark = VV_MAX(*mark, state);
    return 0;
}

struct pack_visit {
    struct updating *updating;
    const struct marked_pack *marked;
};

static int make_live_whole(void *context, const struct pack *p, vv_error *err) {
    const struct pack_visit *const v = context;
    struct updating *const u = v->updating;
    struct varve *const store = u->round->store;
    for (uint32_t i = 0; i < VV_MIN(v->marked->count, p->count); i++) {
        if (v->marked->marks[i] != LIVE || p->records[i].level == 0) continue;
        /* The reserve is for freeing space, and the delta can be read as it is. */
        if (store->env->ops->room(store->env) < ROOM_TO_GROW) {
            u->has_deltas_left = true;
            break;
        }
        const struct varve_blob blob = pack_blob(p, i);
        int status = check_cancelled(u, err);
        if (status == 0) status = chain_make_whole(store->packs, &blob, &u->pending, err);
        if (status < 0 && status != -EBADMSG) return status;
    }
    return 0;
}

static bool is_untried(const struct pack *p, uint32_t record, blob_mark mark) {
    return (mark == DEAD || mark == RECENTLY_DEAD) && pack_has(p, record) &&
           p->records[record].level == 0 && !p->records[record].is_tried;
}

/* Returns whether the pack has targets. */
static int mark_targets(void *context, const struct pack *p, vv_error *err) {
    (void)err;
    const struct pack_visit *const v = context;
    const struct delta_round *const round = v->updating->round;
    if (round->store->is_shared && !p->is_indexed) return 0; /* A node is still writing it. */
    blob_mark *const marks = v->marked->marks;
    const uint32_t count = VV_MIN(v->marked->count, p->count);
    const blob_mark youngest = round->is_thorough ? RECENTLY_DEAD : DEAD;
    uint64_t bytes = 0;
    uint64_t untried_bytes[RECENTLY_DEAD + 1] = {0};
    for (uint32_t i = 0; i < count; i++) {
        bytes += p->records[i].size;
        if (is_untried(p, i, marks[i])) untried_bytes[marks[i]] += p->records[i].size;
    }
    const uint64_t least = bytes / (round->is_thorough ? THOROUGHLY_IN : WORTH_REWRITING_IN);
    const uint64_t all = untried_bytes[DEAD] + untried_bytes[RECENTLY_DEAD];
    v->updating->has_recent |= all > least && untried_bytes[RECENTLY_DEAD] > 0;
    if ((round->is_thorough ? all : untried_bytes[DEAD]) <= least) return 0;
    for (uint32_t i = 0; i < count; i++)
        if (is_untried(p, i, marks[i]) && marks[i] <= youngest) marks[i] |= TARGET;
    return 1;
}

/* Returns whether the pack has targets. */
static int visit_pack(struct updating *u, const struct marked_pack *p, vv_error *err) {
    struct packs *const packs = u->round->view->packs;
    struct pack_visit visit = {u, p};
    int status = packs_use(packs, p->id, make_live_whole, &visit, err);
    if (status == 0 && (status = store_pending(u, err)) == 0) u->has_deltas_left = true;
    if (status >= 0) status = u->encodes ? packs_use(packs, p->id, mark_targets, &visit, err) : 0;
    return status == -EBADMSG ? 0 : status;
}

/* ---- Encoding ---- */

static int add_target(void *context, const struct stored_put *put, vv_error *err) {
    struct updating *const u = context;
    const blob_mark *const mark = mark_of(u, put);
    return mark && *mark & TARGET ? delta_plan_add_target(&u->plan, put->cell, err) : 0;
}

static int add_candidate(void *context, const struct stored_put *put, vv_error *err) {
    struct updating *const u = context;
    const bool is_stored = put->cell->is_blob && put->cell->blob.pack != 0;
    if (!is_stored || !reclaim_is_needed(u->rules, put)) return 0;
    return delta_plan_add_candidate(&u->plan, put->cell, err);
}

static int take_delta(void *context, const struct varve_blob *target, const struct packed *delta,
                      vv_error *err) {
    struct updating *const u = context;
    blob_mark *const mark = mark_bitmap_find(u->marks, target);
    *mark &= (blob_mark)~TARGET;
    if (!delta && *mark == RECENTLY_DEAD) return 0;
    if (record_changes_add(&u->pending, target, delta, err) < 0) return vv_error_code(err);
    u->pending_bytes += delta ? delta->bytes.len : 0;
    const int status = u->pending_bytes > MAX_PENDING_BYTES ? store_pending(u, err) : 0;
    return VV_MIN(status, 0);
}

/* Returns whether there are more targets. */
static int encode_some(struct updating *u, vv_error *err) {
    struct region_set *const regions = u->round->view->regions;
    const struct delta_hooks hooks = {u, check_cancelled, take_delta};
    u->plan = (struct delta_plan){.packs = u->round->store->packs};
    int status = reclaim_visit_puts(regions, add_target, u, err);
    if (status == 0) status = reclaim_visit_puts(regions, add_candidate, u, err);
    if (status == 0) status = delta_plan_carry_out(&u->plan, &u->pack_ids, &hooks, err);
    delta_plan_free(&u->plan);
    if (status == 0) status = store_pending(u, err);
    return status < 0 ? status : u->plan.is_partial;
}

static int update_part(void *context, struct mark_bitmap *marks, vv_error *err) {
    struct updating *const u = context;
    u->marks = marks;
    if (reclaim_visit_puts(u->round->view->regions, mark_put, u, err) < 0)
        return vv_error_code(err);
    int has_targets = 0;
    for (size_t i = 0; i < marks->packs.len; i++) {
        const int status = visit_pack(u, &marks->packs.at[i], err);
        if (status < 0) return status;
        has_targets |= status;
    }
    while (has_targets > 0) has_targets = encode_some(u, err);
    return has_targets;
}

static int update(const struct delta_round *round, const struct news *news, bool encodes,
                  vv_error *err) {
    struct varve *const view = round->view;
    struct updating u = {.round = round,
                         .encodes = encodes,
                         .rules = retention_hold_rules(view->regions),
                         .last_commit = region_set_last_commit(view->regions),
                         .recent_from = region_set_now(view->regions) - RECENT_NS};
    int status = packs_list(view->packs, &u.pack_ids, err);
    if (status == 0) status = mark_bitmap_build(view->packs, update_part, &u, err);
    if (status == 0 && !u.has_deltas_left) note_checked(news);
    if (status == 0 && encodes) {
        round->progress->encoded_through = news->through;
        round->progress->has_recent = u.has_recent;
    }
    record_changes_free(&u.pending);
    VEC_FREE(&u.pack_ids);
    rules_release(u.rules);
    return status;
}

int deltas_update(const struct delta_round *round, vv_error *err) {
    struct news news = {.round = round, .err = err};
    int status = set_visit_regions(round->view->regions, note_region, &news);
    const bool encodes = round->is_thorough || round->progress->has_recent ||
                         news.referenced_bytes * WORTH_SCANNING_IN > news.sorted_bytes;
    if (status == 0 && (encodes || news.may_have_live_delta))
        status = update(round, &news, encodes, err);
    else if (status == 0)
        note_checked(&news);
    /* Reclaiming tells of a damaged sorted file, and of a full disk. */
    return status == -EBADMSG || status == -ENOSPC ? 0 : status;
}
