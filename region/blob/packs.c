#include "region/blob/packs.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/list.h"
#include "base/log.h"

/* The cache key of an open pack. Its blobs have the other keys with its id. */
#define WHOLE_PACK UINT64_MAX

enum {
    OPENING_LOCKS = 16,
    /* A reader may come between the replacing of a pack and of its index, and the master may
     * replace one pack twice in a row. */
    SHARED_RETRIES = 4,
};

/* A pack that this process has written to, until a sync finds it retired and indexes it. It keeps a
 * descriptor, so it stays out of the cache. */
struct open_pack {
    struct link link;
    struct pack *pack;
    _Atomic uint32_t holders;
    _Atomic bool is_retired;
    uint32_t synced_count; /* Under sync_mu. */
};

struct packs {
    struct env *env;
    struct cache *cache;
    uint64_t full_bytes;
    bool is_shared;
    _Atomic uint64_t bytes;
    _Atomic uint64_t rewrites; /* That have begun. */

    /* Each keeps some packs from being opened while one of them is replaced. */
    pthread_mutex_t opening_mu[OPENING_LOCKS];

    pthread_mutex_t sync_mu;
    /* It is permanent, since a second sync could succeed without the bytes being there. */
    vv_error sync_failure;

    pthread_mutex_t append_mu;
    struct open_pack *current; /* NULL until the next append. */

    pthread_mutex_t list_mu;
    struct link open;
};

int packs_new(struct env *env, struct cache *cache, uint64_t full_bytes, struct packs **out,
              vv_error *err) {
    struct packs *packs = calloc(1, sizeof *packs);
    if (!packs) return vv_fail_memory(err);
    packs->env = env;
    packs->cache = cache;
    packs->full_bytes = full_bytes;
    for (size_t i = 0; i < OPENING_LOCKS; i++) pthread_mutex_init(&packs->opening_mu[i], NULL);
    pthread_mutex_init(&packs->sync_mu, NULL);
    pthread_mutex_init(&packs->append_mu, NULL);
    pthread_mutex_init(&packs->list_mu, NULL);
    list_init(&packs->open);
    *out = packs;
    return 0;
}

struct recovery {
    struct packs *packs;
    object_ids indexed;
};

static int recover_pack(void *context, uint64_t id, uint64_t size, vv_error *err) {
    struct recovery *r = context;
    r->packs->bytes += size;
    if (object_ids_have(&r->indexed, id)) return 0;
    struct pack *p = NULL;
    int status = pack_open(r->packs->env, id, &p, err);
    if (status == -EBADMSG) return 0; /* Whoever needs one of its blobs will hear of it. */
    /* If the last process was killed, its bytes may be only in the page cache. Replay is about to
     * sync the log's records that refer to them. */
    if (status == 0) status = object_sync(p->object, err);
    if (status == 0) pack_save_index(r->packs->env, p);
    pack_free(p);
    return status;
}

int packs_recover(struct packs *packs, vv_error *err) {
    struct recovery r = {.packs = packs};
    packs->bytes = 0; /* They may have been measured, while the store was only being read. */
    int status = packs->env->ops->sync_names(packs->env, err);
    if (status == 0) status = object_list_ids(packs->env, OBJECT_PACK_INDEX, &r.indexed, err);
    if (status == 0) status = object_list(packs->env, OBJECT_PACK, recover_pack, &r, err);
    VEC_FREE(&r.indexed);
    return status;
}

static int add_size(void *context, uint64_t id, uint64_t size, vv_error *err) {
    (void)id, (void)err;
    ((struct packs *)context)->bytes += size;
    return 0;
}

int packs_measure(struct packs *packs, vv_error *err) {
    return object_list(packs->env, OBJECT_PACK, add_size, packs, err);
}

void packs_set_shared(struct packs *packs) {
    packs->is_shared = true;
}

static void release(struct open_pack *o) {
    if (--o->holders > 0) return;
    pack_free(o->pack);
    free(o);
}

static void unlist(struct packs *packs, struct open_pack *o) {
    pthread_mutex_lock(&packs->list_mu);
    list_remove(&o->link);
    pthread_mutex_unlock(&packs->list_mu);
    release(o);
}

/* Only the syncing thread takes packs off the list, so for that thread the result stays valid. */
static struct open_pack *next_open(struct packs *packs, const struct link *after) {
    pthread_mutex_lock(&packs->list_mu);
    struct link *const next = after->next;
    pthread_mutex_unlock(&packs->list_mu);
    return next == &packs->open ? NULL : VV_CONTAINER(next, struct open_pack, link);
}

static int sync_pack(struct packs *packs, struct open_pack *o, vv_error *err) {
    const bool is_complete = o->is_retired;
    const uint32_t count = o->pack->count;
    if (count > o->synced_count) {
        if (object_sync(o->pack->object, err) < 0 ||
            (o->synced_count == 0 && packs->env->ops->sync_names(packs->env, err) < 0))
            return vv_error_code(err);
        o->synced_count = count;
    }
    if (!is_complete) return 0;
    pack_save_index(packs->env, o->pack);
    unlist(packs, o);
    return 0;
}

int packs_sync(struct packs *packs, vv_error *err) {
    pthread_mutex_lock(&packs->sync_mu);
    int status = packs->sync_failure.code ? vv_fail_as(err, &packs->sync_failure) : 0;
    for (struct open_pack *o = next_open(packs, &packs->open), *next = NULL; o && status == 0;
         o = next) {
        next = next_open(packs, &o->link);
        status = sync_pack(packs, o, err);
        if (status < 0) packs->sync_failure = *err;
    }
    pthread_mutex_unlock(&packs->sync_mu);
    return status;
}

static void retire_locked(struct packs *packs) {
    if (packs->current) packs->current->is_retired = true;
    packs->current = NULL;
}

void packs_close(struct packs *packs) {
    if (!packs) return;
    retire_locked(packs);
    vv_error err;
    if (!packs->sync_failure.code && packs_sync(packs, &err) < 0)
        vv_log(VV_LOG_WARNING, "%s", err.msg);
    for (struct open_pack *o = next_open(packs, &packs->open), *next = NULL; o; o = next) {
        next = next_open(packs, &o->link);
        unlist(packs, o);
    }
    pthread_mutex_destroy(&packs->list_mu);
    pthread_mutex_destroy(&packs->append_mu);
    pthread_mutex_destroy(&packs->sync_mu);
    for (size_t i = 0; i < OPENING_LOCKS; i++) pthread_mutex_destroy(&packs->opening_mu[i]);
    free(packs);
}

static int start_pack_locked(struct packs *packs, vv_error *err) {
    struct open_pack *o = calloc(1, sizeof *o);
    if (!o) return vv_fail_memory(err);
    if (pack_create(packs->env, &o->pack, err) < 0) {
        free(o);
        return vv_error_code(err);
    }
    atomic_init(&o->holders, 1);
    packs->current = o;
    return 0;
}

/* A pack is listed for syncing once it has a record. */
static void list(struct packs *packs, struct open_pack *o) {
    packs->bytes += HEADER_BYTES;
    pthread_mutex_lock(&packs->list_mu);
    list_append(&packs->open, &o->link);
    pthread_mutex_unlock(&packs->list_mu);
}

/* After a failed append. An empty pack is removed, or on a full disk every attempt would leave one
 * behind, with its descriptor. */
static void abandon_locked(struct packs *packs) {
    struct open_pack *const o = packs->current;
    if (o->pack->count > 0) {
        retire_locked(packs);
        return;
    }
    object_remove(packs->env, OBJECT_PACK, o->pack->id);
    release(o);
    packs->current = NULL;
}

static int append_locked(struct packs *packs, const struct packed *payload, struct varve_blob *out,
                         vv_error *err) {
    if (!packs->current && start_pack_locked(packs, err) < 0) return vv_error_code(err);
    struct open_pack *const o = packs->current;
    if (pack_append(o->pack, payload, out, err) < 0) {
        abandon_locked(packs);
        return vv_error_code(err);
    }
    packs->bytes += o->pack->records[out->record].size;
    if (out->record == 0) list(packs, o);
    if (pack_is_full(o->pack, packs->full_bytes)) retire_locked(packs);
    return 0;
}

int packs_append(struct packs *packs, const struct packed *payload, struct varve_blob *out,
                 vv_error *err) {
    pthread_mutex_lock(&packs->append_mu);
    const int status = append_locked(packs, payload, out, err);
    pthread_mutex_unlock(&packs->append_mu);
    return status;
}

static struct open_pack *hold_open(struct packs *packs, uint64_t id) {
    struct open_pack *found = NULL;
    pthread_mutex_lock(&packs->list_mu);
    for (struct link *l = packs->open.next; !found && l != &packs->open; l = l->next) {
        struct open_pack *const o = VV_CONTAINER(l, struct open_pack, link);
        if (o->pack->id == id) found = o;
    }
    if (found) found->holders++;
    pthread_mutex_unlock(&packs->list_mu);
    return found;
}

static pthread_mutex_t *opening_lock(struct packs *packs, uint64_t id) {
    return &packs->opening_mu[id % OPENING_LOCKS];
}

static int hold_cached(struct packs *packs, uint64_t id, struct cache_item **out, vv_error *err) {
    const struct cache_key key = {id, WHOLE_PACK};
    *out = cache_find(packs->cache, key);
    if (*out) return 0;
    struct pack *p = NULL;
    pthread_mutex_lock(opening_lock(packs, id));
    const int status = pack_open(packs->env, id, &p, err);
    if (status == 0) *out = cache_add(packs->cache, key, &p->item);
    pthread_mutex_unlock(opening_lock(packs, id));
    return status;
}

void packs_forget(struct packs *packs, uint64_t id) {
    pthread_mutex_lock(opening_lock(packs, id));
    cache_forget(packs->cache, (struct cache_key){id, WHOLE_PACK});
    pthread_mutex_unlock(opening_lock(packs, id));
}

/* Another process may have added to the pack, or replaced it. */
static void look_again(struct packs *packs, uint64_t id) {
    const struct cache_key key = {id, WHOLE_PACK};
    pthread_mutex_lock(opening_lock(packs, id));
    struct cache_item *const old = cache_find(packs->cache, key);
    cache_forget(packs->cache, key);
    struct pack *p = NULL;
    vv_error ignored; /* The next use tells of it. */
    if (old && pack_open_since(packs->env, VV_CONTAINER(old, struct pack, item), &p, &ignored) == 0)
        cache_release(packs->cache, cache_add(packs->cache, key, &p->item));
    if (old) cache_release(packs->cache, old);
    pthread_mutex_unlock(opening_lock(packs, id));
}

int packs_use(struct packs *packs, uint64_t id, pack_user *use, void *context, vv_error *err) {
    struct open_pack *const o = hold_open(packs, id);
    struct cache_item *item = NULL;
    if (!o && hold_cached(packs, id, &item, err) < 0) return vv_error_code(err);
    const int status = use(context, o ? o->pack : VV_CONTAINER(item, struct pack, item), err);
    if (o)
        release(o);
    else
        cache_release(packs->cache, item);
    return status;
}

struct packs_retry packs_retry_begin(struct packs *packs) {
    return (struct packs_retry){packs, packs->rewrites, packs->is_shared ? SHARED_RETRIES : 1};
}

bool packs_retry_again(struct packs_retry *r, uint64_t id, int status) {
    if (status != -EBADMSG) return false;
    if (r->rewrites != r->packs->rewrites) *r = packs_retry_begin(r->packs);
    if (r->left-- == 0) return false;
    if (r->packs->is_shared) look_again(r->packs, id);
    return true;
}

int packs_use_current(struct packs *packs, uint64_t id, pack_user *use, void *context,
                      vv_error *err) {
    struct packs_retry retry = packs_retry_begin(packs);
    int status = 0;
    do {
        status = packs_use(packs, id, use, context, err);
    } while (packs_retry_again(&retry, id, status));
    return status;
}

struct delta_use {
    pack_user *use;
    void *context;
    bool has_opened;
};

static int use_if_has_deltas(void *context, const struct pack *p, vv_error *err) {
    struct delta_use *const u = context;
    u->has_opened = true;
    return p->heads.len > 0 ? u->use(u->context, p, err) : 0;
}

int packs_use_with_deltas(struct packs *packs, const object_ids *ids, pack_user *use, void *context,
                          vv_error *err) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < ids->len; i++) {
        struct delta_use u = {use, context, false};
        status = packs_use(packs, ids->at[i], use_if_has_deltas, &u, err);
        if (status != -EBADMSG || u.has_opened) continue;
        struct pack *const index = pack_load_index(packs->env, ids->at[i]);
        status = index ? use_if_has_deltas(&u, index, err) : 0;
        pack_free(index);
    }
    return status;
}

struct reading {
    const struct varve_blob *blob;
    struct buf *scratch;
    struct packed *out;
};

static int read_record(void *context, const struct pack *p, vv_error *err) {
    const struct reading *r = context;
    return pack_read(p, r->blob, r->scratch, r->out, err);
}

int packs_read(struct packs *packs, const struct varve_blob *blob, struct buf *scratch,
               struct packed *out, vv_error *err) {
    struct reading reading = {blob, scratch, out};
    return packs_use_current(packs, blob->pack, read_record, &reading, err);
}

struct finding {
    uint32_t record;
    struct pack_record *out;
};

static int find_record(void *context, const struct pack *p, vv_error *err) {
    (void)err;
    const struct finding *const f = context;
    if (!pack_has(p, f->record)) return 0;
    *f->out = p->records[f->record];
    return 1;
}

int packs_find(struct packs *packs, const struct varve_blob *blob, struct pack_record *out,
               vv_error *err) {
    struct finding finding = {blob->record, out};
    int found = packs_use(packs, blob->pack, find_record, &finding, err);
    if (found == 0 && packs->is_shared) {
        look_again(packs, blob->pack);
        found = packs_use(packs, blob->pack, find_record, &finding, err);
    }
    return found == -EBADMSG ? 0 : found;
}

int packs_has(struct packs *packs, const struct varve_blob *blob, vv_error *err) {
    return packs_find(packs, blob, &(struct pack_record){0}, err);
}

int packs_list(struct packs *packs, object_ids *out, vv_error *err) {
    /* Without the lock, a pack could be listed between its creation and its first record, and be
     * collected as empty. */
    pthread_mutex_lock(&packs->append_mu);
    const int status = object_list_ids(packs->env, OBJECT_PACK, out, err);
    pthread_mutex_unlock(&packs->append_mu);
    return status;
}

void packs_retire(struct packs *packs) {
    pthread_mutex_lock(&packs->append_mu);
    retire_locked(packs);
    pthread_mutex_unlock(&packs->append_mu);
}

int packs_list_open(struct packs *packs, object_ids *out, vv_error *err) {
    pthread_mutex_lock(&packs->append_mu); /* As in packs_list. */
    pthread_mutex_lock(&packs->list_mu);
    bool has_memory = true;
    for (struct link *l = packs->open.next; has_memory && l != &packs->open; l = l->next)
        has_memory = VEC_PUSH(out, VV_CONTAINER(l, struct open_pack, link)->pack->id);
    pthread_mutex_unlock(&packs->list_mu);
    pthread_mutex_unlock(&packs->append_mu);
    return has_memory ? 0 : vv_fail_memory(err);
}

int packs_rewrite(struct packs *packs, uint64_t id, const struct pack_edit *edit, vv_error *err) {
    pthread_mutex_lock(&packs->append_mu);
    if (packs->current && packs->current->pack->id == id) retire_locked(packs);
    pthread_mutex_unlock(&packs->append_mu);
    if (packs_sync(packs, err) < 0) return vv_error_code(err);
    struct pack *p = NULL;
    pthread_mutex_lock(opening_lock(packs, id));
    cache_forget(packs->cache, (struct cache_key){id, WHOLE_PACK});
    packs->rewrites++;
    int status = pack_open(packs->env, id, &p, err);
    uint64_t bytes = 0;
    if (status == 0) status = pack_rewrite(packs->env, p, edit, &bytes, err);
    if (status == 0) packs->bytes += bytes - VV_MIN(object_size(p->object), packs_bytes(packs));
    pthread_mutex_unlock(opening_lock(packs, id));
    pack_free(p);
    return status;
}

int packs_is_sound(struct packs *packs, const struct varve_blob *blob, vv_error *err) {
    struct buf scratch = {0};
    struct packed payload;
    const int status = packs_read(packs, blob, &scratch, &payload, err);
    buf_free(&scratch);
    if (status == -EBADMSG) return 0;
    return status < 0 ? status : 1;
}

uint64_t packs_bytes(struct packs *packs) {
    return packs->bytes;
}

struct cache *packs_cache(const struct packs *packs) {
    return packs->cache;
}
