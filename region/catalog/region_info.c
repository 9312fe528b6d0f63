#include "region/catalog/region_info.h"

#include <stdlib.h>

struct region *region_new(uint64_t id, uint32_t table, uint32_t family_count, vv_slice from_row,
                          vv_slice end_row) {
    struct region *r = calloc(1, sizeof *r + from_row.len + end_row.len);
    if (!r) return NULL;
    atomic_init(&r->holders, 1);
    r->id = id;
    r->table = table;
    r->family_count = family_count;
    uint8_t *space = (uint8_t *)(r + 1);
    r->from_row = slice_copy_to(&space, from_row);
    r->end_row = slice_copy_to(&space, end_row);
    return r;
}

struct region *region_clone_empty(const struct region *r, uint64_t id) {
    struct region *clone = region_new(id, r->table, r->family_count, r->from_row, r->end_row);
    if (!clone) return NULL;
    clone->through = r->through;
    clone->has_chosen_start = r->has_chosen_start;
    return clone;
}

struct region *region_apply_changes(const struct region *r, const struct family_change *changes,
                                    uint32_t count) {
    struct region *next = region_clone_empty(r, r->id);
    if (!next) return NULL;
    next->hints.unsplittable_bytes = r->hints.unsplittable_bytes;
    for (uint32_t i = 0; i < count; i++) {
        if (changes[i].files.live || changes[i].files.history)
            next->family_count = VV_MAX(next->family_count, i + 1);
        next->hints.wasted[i] = r->hints.wasted[i];
        if (!family_store_replace(&next->families[i], &r->families[i], changes[i].replaced,
                                  &changes[i].files)) {
            region_release(next);
            return NULL;
        }
    }
    return next;
}

struct region *region_hold(struct region *r) {
    r->holders++;
    return r;
}

void region_release(struct region *r) {
    if (!r || --r->holders > 0) return;
    for (uint32_t i = 0; i < r->family_count; i++) family_store_free(&r->families[i]);
    free(r);
}

uint64_t region_bytes(const struct region *r) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < r->family_count; i++)
        bytes += run_list_bytes(&r->families[i].live) + run_list_bytes(&r->families[i].history);
    return bytes;
}

static int visit_runs(const run_list *runs, run_visitor *visit, void *context) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < runs->len; i++) status = visit(context, &runs->at[i]);
    return status;
}

int region_visit_runs(const struct region *r, run_visitor *visit, void *context) {
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < r->family_count; i++) {
        status = visit_runs(&r->families[i].live, visit, context);
        if (status == 0) status = visit_runs(&r->families[i].history, visit, context);
    }
    return status;
}

bool region_add_file(struct region *r, struct sorted_file *file, uint64_t bytes) {
    return family_store_add(&r->families[sorted_file_summary(file)->origin.family], file, bytes);
}

static int add_run(void *region, const struct run *run) {
    return !region_add_file(region, run->file, run->bytes);
}

bool region_add_runs(struct region *r, const struct region *from) {
    r->family_count = VV_MAX(r->family_count, from->family_count);
    return region_visit_runs(from, add_run, r) == 0;
}

static int add_file_id(void *ids, const struct run *run) {
    return !VEC_PUSH((object_ids *)ids, sorted_file_summary(run->file)->id);
}

bool region_list_files(const struct region *r, object_ids *out) {
    return region_visit_runs(r, add_file_id, out) == 0;
}
