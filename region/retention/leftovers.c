#include "region/retention/leftovers.h"

#include "base/env/object.h"
#include "region/catalog/manifest.h"
#include "region/set_state.h"

struct search {
    struct region_set *set;
    enum object_kind kind;
    uint64_t first_needed_log;
    object_ids needed; /* Regions and files, in order. */
    bool has_saved_manifests;
    vv_error *err;
};

/* An empty log may be on a list whose saving failed and yet lasts. */
static int remove_if_trimmed(void *context, uint64_t id, uint64_t size, vv_error *err) {
    const struct search *s = context;
    if (id >= s->first_needed_log || size <= HEADER_BYTES) return 0;
    return object_try_remove(s->set->env, s->kind, id, err);
}

int leftovers_remove_logs(struct region_set *set, vv_error *err) {
    struct search s = {.set = set, .kind = OBJECT_LOG, .first_needed_log = wal_roll(set->wal)};
    if (region_set_flush(set, err) < 0) return vv_error_code(err);
    return object_list(set->env, s.kind, remove_if_trimmed, &s, err);
}

static int note_region(void *context, struct varve_table *t, struct region *r) {
    (void)t;
    struct search *s = context;
    const bool has_memory = VEC_PUSH(&s->needed, r->id) && region_list_files(r, &s->needed);
    return has_memory ? 0 : vv_fail_memory(s->err);
}

static int save_manifest(void *context, struct varve_table *t, struct region *r) {
    return manifest_save(t->set->env, r, t->schema_version, context);
}

static int remove_unless_needed(void *context, uint64_t id, uint64_t size, vv_error *err) {
    (void)size;
    struct search *s = context;
    if (object_ids_have(&s->needed, id)) return 0;
    /* A manifest whose saving failed may yet last, and list the file. */
    if (!s->has_saved_manifests && set_visit_regions(s->set, save_manifest, err) < 0)
        return vv_error_code(err);
    s->has_saved_manifests = true;
    return object_try_remove(s->set->env, s->kind, id, err);
}

int leftovers_remove_files_locked(struct region_set *set, vv_error *err) {
    static const enum object_kind kinds[] = {OBJECT_MANIFEST, OBJECT_SORTED};
    VV_ASSERT(!set->options.sharing); /* It would take the others' regions for leftovers. */
    struct search s = {.set = set, .err = err};
    pthread_mutex_lock(&set->layout_mu);
    int status = set_check_running(set, err);
    if (status == 0) status = set_visit_regions(set, note_region, &s);
    VEC_SORT(&s.needed, object_compare_ids);
    for (size_t i = 0; status == 0 && i < VV_COUNT(kinds); i++) {
        s.kind = kinds[i];
        status = object_list(set->env, s.kind, remove_unless_needed, &s, err);
    }
    pthread_mutex_unlock(&set->layout_mu);
    VEC_FREE(&s.needed);
    return status;
}
