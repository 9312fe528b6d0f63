/* Frees the blobs that no cell refers to, while nodes go on writing. Each node records the blobs
 * that it pins. The master marks those that a view of the sorted files refers to. Then, in a pause,
 * it marks the recorded ones too and stores the rest as the sweep set, which no node may pin any
 * more. */
#include "base/env/system.h"
#include "cluster/client/pause.h"
#include "cluster/master/master.h"
#include "cluster/metastore/sweep_set.h"
#include "cluster/storage/env_rados.h"
#include "region/retention/reclaim.h"

enum {
    PACKS_PER_SWEEP_SET = 512, /* Every node keeps the sweep set in memory. */
    ROWS_PER_BATCH = 10000,
    ATTEMPTS = 5,
};

struct sweeping {
    struct master *master;
    struct sweep sweep;
    uint64_t id;
    uint64_t membership; /* Its version when recording began. */
    object_ids open_packs;
    struct cluster_view view;
    struct mark_bitmap sweep_set; /* Borrows its marks. */
};

/* ---- Sweeping a sweep set ---- */

static int forget_hashes(struct client *c, const struct mark_bitmap *sweep_set, vv_error *err) {
    struct varve_table *index = NULL;
    struct varve_batch *batch = NULL;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int status = client_wrap_table(c, c->mirror.db->blobs.index, &index, err);
    if (status == 0) status = client_new_system_batch(c, &batch, err);
    if (status == 0) status = varve_scan_open(index, &(struct varve_query){0}, &scan, err);
    size_t count = 0;
    while (status == 0 && (status = varve_scan_next(scan, &cell, err)) > 0) {
        struct varve_blob blob;
        status = blob_name_get(cell.value, &blob, err);
        const blob_mark *const mark = status == 0 ? mark_bitmap_find(sweep_set, &blob) : NULL;
        if (!mark || *mark == MARK_NEEDED) continue;
        /* Should a batch index the same bytes again meanwhile, they only lose their row. */
        varve_delete_column(batch, index, &cell.column);
        if (++count % ROWS_PER_BATCH == 0) status = varve_batch_commit(batch, NULL, err);
    }
    varve_scan_close(scan);
    if (status == 0) status = varve_batch_commit(batch, NULL, err);
    varve_batch_free(batch);
    return status < 0 ? status : varve_compact(index, err);
}

static int carry_out(struct sweeping *s, const struct mark_bitmap *sweep_set, vv_error *err) {
    struct client *const c = s->master->client;
    if (sweep_packs(&s->sweep, c->mirror.db, sweep_set, err) < 0 ||
        forget_hashes(c, sweep_set, err) < 0)
        return vv_error_code(err);
    return sweep_set_store(&c->writer, sweep_set, true, err);
}

/* The master's own env lists no packs. */
static int list_packs(struct sweeping *s, object_ids *indexed, vv_error *err) {
    struct env *listing = NULL;
    if (env_rados_snapshot(s->master->client->cluster->pool, true, &listing, err) < 0)
        return vv_error_code(err);
    int status = object_list_ids(listing, OBJECT_PACK, &s->sweep.pack_ids, err);
    if (status == 0) status = object_list_ids(listing, OBJECT_PACK_INDEX, indexed, err);
    listing->ops->destroy(listing);
    return status;
}

static int finish_last_sweep(struct sweeping *s, vv_error *err) {
    struct mark_bitmap last = {0};
    bool is_done = false;
    int status = sweep_set_load(s->master->client->cluster->pool, &last, &is_done, err);
    if (status == 0 && !is_done && last.packs.len > 0) status = carry_out(s, &last, err);
    mark_bitmap_free(&last);
    return status;
}

/* ---- Marking ---- */

static int mark(void *marks, const struct varve_blob *blob, vv_error *err) {
    (void)err;
    blob_mark *const found = mark_bitmap_find(marks, blob);
    if (found) *found = MARK_NEEDED;
    return 0;
}

static int mark_blob_pins(void *context, const Wire__Answer *answer, vv_error *err) {
    struct sweeping *const s = context;
    for (struct cursor c = cursor_over(wire_slice(answer->pinned_blobs)); c.rest.len > 0;) {
        struct varve_blob blob = {.pack = cursor_u64(&c)};
        blob.record = cursor_bounded(&c, PACK_MAX_RECORDS);
        if (c.bad) return vv_fail(err, -EPROTO, "a node's blob pins are malformed");
        (void)mark(&s->sweep_set, &blob, err);
    }
    return 0;
}

/* The blobs that a node had pinned before it left are in no view and no answer, so any change of
 * membership spoils the marks. */
static int store_sweep_set(void *context, vv_error *err) {
    const struct sweeping *const s = context;
    struct client *const c = s->master->client;
    uint64_t membership = 0;
    if (membership_get_version(c->cluster->pool, &membership, err) < 0) return vv_error_code(err);
    if (membership != s->membership) return vv_fail(err, -ESTALE, "nodes keep coming and going");
    return sweep_set_store(&c->writer, &s->sweep_set, false, err);
}

static int publish_and_sweep(struct sweeping *s, vv_error *err) {
    if (s->sweep_set.packs.len == 0) return 0;
    const struct pause pause = {
        .sweep = s->id, .visit_answer = mark_blob_pins, .work = store_sweep_set, .context = s};
    if (pause_run(s->master->client, &pause, err) < 0 || carry_out(s, &s->sweep_set, err) < 0)
        return vv_error_code(err);
    s->sweep_set.packs.len = 0;
    return 0;
}

static int consider(struct sweeping *s, const struct mark_bitmap *marks,
                    const struct marked_pack *p, vv_error *err) {
    const int is_worthwhile = sweep_is_worthwhile(&s->sweep, s->view.db, marks, p, err);
    if (is_worthwhile <= 0) return is_worthwhile;
    if (!pack_has_index(s->view.env, p->id)) return 0; /* A node is still writing it. */
    if (!VEC_PUSH(&s->sweep_set.packs, *p)) return vv_fail_memory(err);
    return s->sweep_set.packs.len == PACKS_PER_SWEEP_SET ? publish_and_sweep(s, err) : 0;
}

static int sweep_part(void *context, struct mark_bitmap *c, vv_error *err) {
    struct sweeping *const s = context;
    int status = reclaim_visit_references(s->view.db->regions, mark, c, err);
    for (size_t i = 0; status == 0 && i < c->packs.len; i++)
        status = consider(s, c, &c->packs.at[i], err);
    return status < 0 ? status : publish_and_sweep(s, err);
}

/* ---- Beginning ---- */

static int note_open_packs(void *context, const Wire__Answer *answer, vv_error *err) {
    struct sweeping *const s = context;
    for (size_t i = 0; i < answer->n_open_packs; i++)
        if (!VEC_PUSH(&s->open_packs, answer->open_packs[i])) return vv_fail_memory(err);
    return 0;
}

static int start_recording(struct sweeping *s, vv_error *err) {
    struct client *const c = s->master->client;
    Wire__TrackBlobPins *const track = WIRE_NEW(track_blob_pins, .sweep = s->id,
                                                .seals_open_pack = s->sweep.effort != SWEEP_CHEAP);
    if (membership_get_version(c->cluster->pool, &s->membership, err) < 0 ||
        client_ask_all(c, WIRE_CALL(TRACK_BLOB_PINS, .track_blob_pins = track),
                       CALL_IDEMPOTENT_LONG, note_open_packs, s, err) < 0)
        return vv_error_code(err);
    VEC_SORT(&s->open_packs, object_compare_ids);
    return 0;
}

static bool is_empty(struct env *env, uint64_t pack) {
    struct env_file *file = NULL;
    uint64_t size = 0;
    vv_error ignored;
    if (env->ops->open(env, object_name(OBJECT_PACK, pack).text, &file, &size, &ignored) < 0)
        return false;
    env->ops->close(file);
    return size == 0;
}

/* No node has it open. So its writer has died, perhaps before any of it was sent, or has just
 * finished it. */
static int finish_abandoned(struct env *env, uint64_t id, vv_error *err) {
    struct pack *p = NULL;
    const int status = pack_open(env, id, &p, err);
    if (status == 0 && !p->is_indexed) pack_save_index(env, p);
    if (status == -EBADMSG && is_empty(env, id)) object_remove(env, OBJECT_PACK, id);
    pack_free(p);
    return status == -EBADMSG ? 0 : status;
}

/* The packs are listed first, so that a node's answer covers each that it has open. */
static int begin(struct sweeping *s, vv_error *err) {
    const object_ids *const packs = &s->sweep.pack_ids;
    object_ids indexed = {0};
    int status = list_packs(s, &indexed, err);
    if (status == 0) status = finish_last_sweep(s, err);
    if (status == 0) status = start_recording(s, err);
    for (size_t i = 0; status == 0 && i < packs->len; i++)
        if (!object_ids_have(&indexed, packs->at[i]) &&
            !object_ids_have(&s->open_packs, packs->at[i]))
            status = finish_abandoned(s->master->client->mirror.env, packs->at[i], err);
    VEC_FREE(&indexed);
    return status;
}

bool master_is_interrupted(void *master) {
    return peers_are_interrupted(((struct master *)master)->client->peers);
}

static int try_sweeping(struct master *m, enum sweep_effort effort, vv_error *err) {
    struct sweeping s = {.master = m,
                         .sweep = {effort, master_is_interrupted, .context = m},
                         .id = env_system_new_id()};
    int status = begin(&s, err);
    if (status == 0 && (status = master_open_view(m, VIEW_SIZES, &s.view, err)) == 0)
        status = view_close(&s.view, mark_bitmap_build(s.view.db->packs, sweep_part, &s, err), err);
    Wire__TrackBlobPins *const stop = WIRE_NEW(track_blob_pins, .sweep = 0);
    client_ask_all_briefly(m->client, WIRE_CALL(TRACK_BLOB_PINS, .track_blob_pins = stop), NULL,
                           NULL);
    VEC_FREE(&s.open_packs);
    VEC_FREE(&s.sweep.pack_ids);
    VEC_FREE(&s.sweep_set.packs);
    return status == 0 && s.sweep.skipped.code ? vv_fail_as(err, &s.sweep.skipped) : status;
}

int master_sweep(void *master, enum sweep_effort effort, vv_error *err) {
    int status = -ESTALE;
    for (int i = 0; status == -ESTALE && i < ATTEMPTS; i++)
        status = try_sweeping(master, effort, err);
    return status < 0 ? vv_wrap(err, "free unused blobs") : 0;
}
