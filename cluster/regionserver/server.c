#include "cluster/metastore/sweep_set.h"
#include "cluster/rados/env_rados.h"
#include "cluster/regionserver/state.h"

/* How far the ceiling is put ahead, so that it is stored about this often. It must be less than a
 * lease, or whoever takes over would start with a clock that is ahead. */
#define CEILING_LEAD_NS VV_NS_PER_S

static struct member *member_of(void *node) {
    return VV_CONTAINER(node, struct member, node);
}

/* ---- What the regions ask of it ---- */

static int check_lease(void *node, vv_error *err) {
    struct member *const m = member_of(node);
    return author_check(&m->author, err) < 0 ? vv_error_code(err) : lease_check(m->lease, err);
}

/* A receipt may be of a commit that is not yet durable, so the sync comes after the copy. */
static int keep_receipts(void *node, int64_t flushed, vv_error *err) {
    struct member *const m = member_of(node);
    struct buf encoded = {0};
    receipts_encode(&m->receipts, flushed, &encoded);
    int status = region_set_sync(regions_of(m), err);
    if (status == 0) status = receipts_store(&m->author, m->author.member, &encoded, err);
    buf_free(&encoded);
    return status;
}

/* ---- Serving ---- */

static int raise_ceiling(struct member *m, vv_error *err) {
    const int64_t now = region_set_now(regions_of(m));
    if (now <= m->ceiling) return 0;
    pthread_mutex_lock(&m->ceiling_mu);
    const int64_t next = now + CEILING_LEAD_NS;
    const bool is_due = now > m->ceiling;
    const int status = is_due ? roster_set_ceiling(&m->author, m->author.member, next, err) : 0;
    if (is_due && status == 0) m->ceiling = next;
    pthread_mutex_unlock(&m->ceiling_mu);
    return status;
}

int member_vouch(struct member *m, vv_error *err) {
    if (share_check_running(regions_of(m), err) < 0) return vv_error_code(err);
    /* The memstores now have what the log may never get. */
    if (region_set_sync(regions_of(m), err) < 0) return share_stop(regions_of(m), err);
    return raise_ceiling(m, err) < 0 ? vv_error_code(err) : check_lease(&m->node, err);
}

int member_load_condemned(struct member *m, vv_error *err) {
    struct census next = {0};
    if (condemned_load(m->site->pool, &next, NULL, err) < 0) return vv_error_code(err);
    /* From now on only the packs themselves tell that the earlier blobs are gone. */
    for (size_t i = 0; i < m->condemned.packs.len; i++)
        packs_forget(m->node.db->packs, m->condemned.packs.at[i].id);
    census_free(&m->condemned);
    m->condemned = next;
    claims_refuse(&m->node.db->claims, &m->condemned);
    return 0;
}

struct varve *member_store(const struct member *m) {
    return m->node.db;
}

const struct endpoint *member_endpoint(const struct member *m) {
    return &m->endpoint;
}

int member_check(struct member *m, vv_error *err) {
    return node_check(&m->node, m->lease, err);
}

int member_check_context(void *member, vv_error *err) {
    return member_check(member, err);
}

/* ---- Joining ---- */

static void member_free(struct member *m) {
    if (m->peers) peers_interrupt(m->peers);
    if (m->node.db) region_set_interrupt(regions_of(m));
    listener_close(m->listener);
    peers_free(m->peers);
    node_close(&m->node);
    census_free(&m->condemned);
    receipts_destroy(&m->receipts);
    pthread_mutex_destroy(&m->ceiling_mu);
    free(m);
}

/* In this order, a recovery knows whether the log has anything to tell. */
static int sign_off(struct member *m, vv_error *err) {
    if (roster_set_ceiling(&m->author, m->author.member, 0, err) < 0 ||
        (m->node.env && env_rados_remove_log(m->node.env, err) < 0))
        return vv_error_code(err);
    return roster_remove(&m->author, m->author.member, err);
}

static int open_store(struct member *m, const struct member_options *options, vv_error *err) {
    const struct embedding how = {.work = EMBEDDED_THREADS,
                                  .key = options->key,
                                  .has_blob_index = options->role == ROLE_MOUNT};
    int64_t floor = 0;
    if (node_init(&m->node, &m->author, m->author.member, err) < 0) return vv_error_code(err);
    m->node.sharing.is_joining = true;
    m->node.sharing.syncs_light_work = options->role == ROLE_MOUNT;
    m->node.sharing.check_lease = check_lease;
    m->node.sharing.keep_notes = keep_receipts;
    if (roster_get_floor(m->site->pool, &floor, err) < 0 ||
        node_open(&m->node, &options->store, how, err) < 0)
        return vv_error_code(err);
    clock_raise(share_clock(regions_of(m)), floor);
    m->peers = peers_new(m->site, share_clock(regions_of(m)));
    if (!m->peers) return vv_fail_memory(err);
    /* The ceiling last: it tells a recovery that there is a log. */
    if (member_load_condemned(m, err) < 0 ||
        keep_receipts(&m->node, region_set_now(regions_of(m)), err) < 0)
        return vv_error_code(err);
    return raise_ceiling(m, err);
}

/* It joins first and looks afterwards; a command that wants the store does the reverse. */
static int join(struct member *m, const struct member_options *options, vv_error *err) {
    if (listener_open(m->site->tls, options->listen, &m->listener, err) < 0 ||
        roster_check_open(m->site->pool, m->lease, err) < 0)
        return vv_error_code(err);
    m->endpoint = *listener_endpoint(m->listener);
    if (roster_join(&m->author, lease_id(m->lease), options->role, &m->endpoint, err) < 0)
        return vv_error_code(err);
    if (roster_check_open(m->site->pool, m->lease, err) == 0 && open_store(m, options, err) == 0)
        return listener_start(m->listener, exchange_handle, m, err);
    vv_error ignored; /* Or else the master does it. */
    (void)sign_off(m, &ignored);
    return vv_error_code(err);
}

int member_join(struct site *site, struct lease *lease, const struct member_options *options,
                struct member **out, vv_error *err) {
    struct member *const m = calloc(1, sizeof *m);
    if (!m) return vv_fail_memory(err);
    m->site = site;
    m->lease = lease;
    m->author.pool = site->pool;
    receipts_init(&m->receipts);
    pthread_mutex_init(&m->ceiling_mu, NULL);
    if (join(m, options, err) < 0) {
        member_free(m);
        return vv_error_code(err);
    }
    *out = m;
    return 0;
}

/* ---- Leaving ---- */

/* So that the regions are served on without a master. One that is there evens them out. */
static uint64_t choose_heir(struct member *m) {
    member_list members = {0};
    object_ids alive = {0};
    uint64_t heir = 0;
    vv_error ignored;
    if (roster_list(m->site->pool, &members, &ignored) < 0 ||
        lease_list(m->lease, true, &alive, &ignored) < 0)
        members.len = 0;
    for (uint32_t i = 0, seen = 0; i < members.len; i++) {
        const struct member_record *const other = &members.at[i];
        if (other->role == ROLE_SERVER && !other->is_fenced && other->id != m->author.member &&
            object_ids_have(&alive, other->id) && arc4random_uniform(++seen) == 0)
            heir = other->id;
    }
    VEC_FREE(&members);
    VEC_FREE(&alive);
    return heir;
}

static int leave(struct member *m, vv_error *err) {
    struct region_set *const set = regions_of(m);
    /* Most of the flushing is done while it still serves. */
    if (member_check(m, err) < 0 || region_set_sync(set, err) < 0 || region_set_flush(set, err) < 0)
        return vv_error_code(err);
    region_set_interrupt(set);
    listener_close(m->listener);
    m->listener = NULL;
    packs_retire(m->node.db->packs);
    /* The refresh takes up what was given to it but not yet asked for, to pass that on too. */
    if (packs_sync(m->node.db->packs, err) < 0 || share_refresh(set, SHARE_REGIONS, err) < 0 ||
        share_hand_over(set, NULL, 0, choose_heir(m), err) < 0 ||
        keep_receipts(&m->node, region_set_now(set), err) < 0)
        return vv_error_code(err);
    return sign_off(m, err);
}

int member_leave(struct member *m, vv_error *err) {
    const int status = leave(m, err);
    m->author.is_lost = true; /* Whatever is still under way stops here. */
    member_free(m);
    return status;
}
