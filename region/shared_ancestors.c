#include "region/shared_ancestors.h"

#include "base/bisect.h"
#include "region/catalog/manifest.h"
#include "region/set_state.h"

static int fail_outdated(vv_error *err) {
    return vv_fail(err, -EREMOTE, "the regions of the clone's ancestors have changed");
}

void manifest_cache_free(struct manifest_cache *cache) {
    for (size_t i = 0; i < cache->regions.len; i++) region_release(cache->regions.at[i]);
    VEC_FREE(&cache->regions);
}

void shared_forget_ancestors(struct region_set *set) {
    pthread_mutex_lock(&set->state_mu);
    struct manifest_cache old = set->shared.ancestors;
    set->shared.ancestors = (struct manifest_cache){.epoch = old.epoch + 1};
    pthread_mutex_unlock(&set->state_mu);
    manifest_cache_free(&old);
}

/* Holds the cached region with that id in *out. If there is none, caches `loaded`, or with NULL
 * leaves *out alone. */
static int find_or_add(struct region_set *set, uint64_t epoch, uint64_t id, struct region *loaded,
                       struct region **out, vv_error *err) {
    region_list *const cached = &set->shared.ancestors.regions;
    int status = 0;
    size_t i = 0;
    pthread_mutex_lock(&set->state_mu);
    BISECT(i, cached->len, cached->at[i]->id < id);
    if (epoch != set->shared.ancestors.epoch) {
        status = fail_outdated(err);
    } else if (i < cached->len && cached->at[i]->id == id) {
        *out = region_hold(cached->at[i]);
    } else if (loaded) {
        *out = region_hold(loaded);
        if (VEC_RESERVE(cached, cached->len + 1)) {
            struct region **const slot = cached->at + i;
            memmove(slot + 1, slot, (cached->len++ - i) * sizeof(struct region *));
            *slot = region_hold(loaded);
        }
    }
    pthread_mutex_unlock(&set->state_mu);
    return status;
}

static int load(struct region_set *set, uint64_t id, struct region **out, vv_error *err) {
    struct manifest_loader loader = {.file_options = &set->file_options};
    const int status = manifest_load(&loader, id, out, NULL, err);
    manifest_loader_free(&loader);
    if (status == 0) (*out)->is_remote = true;
    return status;
}

/* Whether the stored catalog still has the region, which a split or a merge would have replaced. */
static bool is_listed(const struct varve_table *t, const struct region *r) {
    struct region_set *const set = t->set;
    if (object_fingerprint_of(set->env, OBJECT_MANIFEST, set->catalog_region) !=
        set->shared.catalog_fingerprint)
        return false;
    pthread_mutex_lock(&set->state_mu);
    const bool is_same = table_region_of(t, r->from_row)->id == r->id;
    pthread_mutex_unlock(&set->state_mu);
    return is_same;
}

static int load_checked(const struct varve_table *t, const struct region *stand_in,
                        struct region **out, vv_error *err) {
    struct region_set *const set = t->set;
    if (load(set, stand_in->id, out, err) < 0)
        return is_listed(t, stand_in) ? vv_error_code(err) : fail_outdated(err);
    /* Its owner may have dropped cells by rules that this set has yet to hear of. */
    const uint64_t rules = object_fingerprint_of(set->env, OBJECT_RULES, RULES_MAIN);
    return rules == set->shared.rules_fingerprint ? 0 : fail_outdated(err);
}

int shared_load_ancestor(const struct varve_table *ancestor, const struct region *stand_in,
                         uint64_t epoch, struct region **out, vv_error *err) {
    struct region_set *const set = ancestor->set;
    struct region *loaded = NULL;
    struct region *found = NULL;
    int status = find_or_add(set, epoch, stand_in->id, NULL, &found, err);
    if (status == 0 && !found && (status = load_checked(ancestor, stand_in, &loaded, err)) == 0)
        status = find_or_add(set, epoch, stand_in->id, loaded, &found, err);
    region_release(loaded);
    if (status == 0) *out = found;
    return status;
}

static bool has_same_files(const struct region *a, const struct region *b) {
    object_ids files[2] = {0};
    bool is_same = region_list_files(a, &files[0]) && region_list_files(b, &files[1]) &&
                   files[0].len == files[1].len;
    for (size_t i = 0; is_same && i < files[0].len; i++) is_same = files[0].at[i] == files[1].at[i];
    VEC_FREE(&files[0]);
    VEC_FREE(&files[1]);
    return is_same;
}

void shared_check_ancestor(struct region_set *set, const struct region *region, vv_error *err) {
    struct region *latest = NULL;
    vv_error ignored; /* If it is not merely gone, the next load says so. */
    const bool is_current =
        load(set, region->id, &latest, &ignored) == 0 && has_same_files(region, latest);
    region_release(latest);
    if (is_current) return;
    shared_forget_ancestors(set);
    (void)fail_outdated(err);
}
