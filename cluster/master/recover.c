#include "cluster/master/recover.h"

#include "base/clock.h"
#include "cluster/metastore/decisions.h"
#include "cluster/metastore/dedup_records.h"
#include "cluster/rados/env_rados.h"
#include "cluster/regionserver/shared_store.h"

#define CACHE_BYTES (16 * VV_MIB)

static bool lacks_any(object_ids *alive, const member_list *members) {
    for (size_t i = 0; i < members->len; i++)
        if (!object_ids_have(alive, members->at[i].id)) return true;
    return false;
}

/* The roster first: whoever is on it has had a lease, which the second list has unless it ended. */
int recover_fence_dead(struct author *author, struct lease *lease, member_list *out,
                       vv_error *err) {
    object_ids alive = {0};
    int status = roster_list(author->pool, out, err);
    if (status == 0) status = lease_list(lease, false, &alive, err);
    /* This runs five times a second, so it makes sure only of a death. */
    if (status == 0 && lacks_any(&alive, out)) status = lease_list(lease, true, &alive, err);
    size_t dead = 0;
    for (size_t i = 0; status == 0 && i < out->len; i++) {
        if (object_ids_have(&alive, out->at[i].id)) continue;
        /* Also if it counts as fenced: whoever did that may have died half way. */
        status = roster_fence(author, out->at[i].id, err);
        out->at[dead++] = out->at[i];
    }
    out->len = status == 0 ? dead : 0;
    VEC_FREE(&alive);
    return status;
}

/* The dead member's regions and log, in this process. */
struct stand_in {
    struct node node;
    struct receipts receipts;
};

static struct stand_in *stand_in_of(void *node) {
    return VV_CONTAINER(node, struct stand_in, node);
}

static int replay_receipt(void *node, vv_slice note, int64_t time, vv_error *err) {
    return receipts_replay(&stand_in_of(node)->receipts, note, time, err);
}

static int keep_receipts(void *node, int64_t flushed, vv_error *err) {
    struct stand_in *const s = stand_in_of(node);
    return receipts_save(&s->receipts, flushed, s->node.author, s->node.sharing.member, err);
}

static int settle_prepared(struct stand_in *s, vv_error *err) {
    struct region_set *const set = s->node.db->regions;
    vv_slice note = SLICE_EMPTY;
    vv_slice receipt = SLICE_EMPTY;
    struct decision_id id;
    int64_t time = 0;
    if (!share_find_prepared(set, &note)) return 0;
    if (decision_get_note(note, &id, &receipt, err) < 0 ||
        decision_force(s->node.author, id, &time, err) < 0)
        return vv_error_code(err);
    if (time == 0) return 0;
    if (share_commit_prepared(set, time, receipt, err) < 0) return vv_error_code(err);
    return receipt.len > 0 ? receipts_replay(&s->receipts, receipt, time, err) : 0;
}

static int replay(struct stand_in *s, const struct recovery *how, int64_t ceiling, vv_error *err) {
    struct node *const node = &s->node;
    node->sharing.owns_strays = how->is_alone;
    node->sharing.replay_note = replay_receipt;
    node->sharing.keep_notes = keep_receipts;
    const struct varve_options options = {.cache_bytes = CACHE_BYTES};
    const struct embedding embedding = {.work = EMBEDDED_INLINE, .key = how->key};
    if (receipts_load(&s->receipts, how->author->pool, node->sharing.member, err) < 0 ||
        node_open(node, &options, embedding, err) < 0)
        return vv_error_code(err);
    struct region_set *const set = node->db->regions;
    /* The log may have cells of a region that did not load. */
    if (share_check_whole(set, err) < 0 || settle_prepared(s, err) < 0) return vv_error_code(err);
    clock_raise(share_clock(set), ceiling);
    if (share_hand_over(set, NULL, 0, 0, err) < 0) return vv_error_code(err);
    return keep_receipts(node, region_set_last_commit(set), err);
}

int recover_member(const struct recovery *how, const struct member_record *dead, vv_error *err) {
    struct author *const author = how->author;
    if (!role_has_regions(dead->role)) return roster_remove(author, dead->id, err);
    struct stand_in s = {0};
    int64_t ceiling = 0;
    receipts_init(&s.receipts);
    const bool is_done = node_init(&s.node, author, dead->id, err) == 0 &&
                         roster_get_ceiling(author->pool, dead->id, &ceiling, err) == 0 &&
                         (ceiling == 0 || replay(&s, how, ceiling, err) == 0) &&
                         roster_set_ceiling(author, dead->id, 0, err) == 0 &&
                         env_rados_remove_log(s.node.env, err) == 0 &&
                         roster_remove(author, dead->id, err) == 0;
    node_close(&s.node);
    receipts_destroy(&s.receipts);
    if (is_done) return 0;
    return vv_wrap(err, "recover the %s that was at %s", role_name(dead->role),
                   dead->endpoint.text);
}
