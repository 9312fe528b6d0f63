#include "region/ancestors.h"

#include "region/set_state.h"

static struct region *hold_ancestor_region_locked(const struct varve_table *ancestor, vv_slice row,
                                                  bool is_end) {
    const size_t index = is_end ? table_locate_end(ancestor, row) : table_locate(ancestor, row);
    return region_hold(ancestor->regions.at[index]);
}

void ancestors_hold_locked(const struct varve_table *t, vv_slice row, bool is_end,
                           struct ancestor *out) {
    for (int64_t until = VARVE_FOREVER; t->parent; t = t->parent) {
        until = VV_MIN(until, t->fork.time);
        *out++ = (struct ancestor){t->parent, hold_ancestor_region_locked(t->parent, row, is_end),
                                   until, NULL};
    }
}

void ancestors_release(struct ancestor *ancestors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        region_release(ancestors[i].region);
        region_release(ancestors[i].stand_in);
    }
}

int ancestors_load_remote(struct ancestor *ancestors, size_t count, uint64_t epoch, vv_error *err) {
    for (struct ancestor *a = ancestors; a < ancestors + count; a++) {
        struct region *const held = a->region;
        if (!held->is_remote || a->stand_in) continue;
        if (shared_load_ancestor(a->table, held, epoch, &a->region, err) < 0)
            return vv_error_code(err);
        a->stand_in = held;
    }
    return 0;
}

int ancestors_explain_failure(const struct ancestor *ancestors, size_t count, vv_error *err) {
    for (size_t i = 0; i < count && err->code != -EREMOTE; i++)
        if (ancestors[i].stand_in)
            shared_check_ancestor(ancestors[i].table->set, ancestors[i].region, err);
    return vv_error_code(err);
}

bool ancestor_is_unflushed(const struct ancestor *a) {
    return a->region->through < a->until;
}

bool ancestor_scope(const struct ancestor *a, const struct iter_scope *of_clone,
                    struct iter_scope *out) {
    const int64_t as_of = VV_MIN(of_clone->as_of, a->until);
    if (as_of <= of_clone->since || as_of < a->table->cloned) return false;
    *out = *of_clone;
    out->as_of = as_of;
    out->forked = a->until;
    return true;
}
