#include "region/catalog/manifest.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "base/env/clock.h"

static int put_run(void *context, const struct run *run) {
    sorted_summary_put(context, sorted_file_summary(run->file));
    buf_put_varint(context, run->bytes);
    return 0;
}

int manifest_save(struct env *env, const struct region *r, const struct schema_version *latest,
                  vv_error *err) {
    struct buf content = {0};
    struct buf encoded = {0};
    schema_versions_put(&encoded, latest);
    buf_put_sized(&content, buf_slice(&encoded));
    content.failed |= encoded.failed;
    buf_free(&encoded);
    buf_put_varint(&content, r->table);
    buf_put_varint(&content, r->family_count);
    buf_put_sized(&content, r->from_row);
    buf_put_sized(&content, r->end_row);
    buf_put_u64(&content, (uint64_t)r->through);
    buf_put_varint(&content, r->has_chosen_start);
    (void)region_visit_runs(r, put_run, &content);
    const int status = object_save(env, OBJECT_MANIFEST, r->id, &content, err);
    buf_free(&content);
    return status;
}

struct known_file {
    uint64_t id;
    struct sorted_file *file;
};

static int compare_known(const void *left, const void *right) {
    const struct known_file *a = left;
    const struct known_file *b = right;
    return VV_ORDER(a->id, b->id);
}

static void free_known(void *node) {
    struct known_file *known = node;
    if (known) sorted_file_release(known->file);
    free(known);
}

struct sorted_file *manifest_loader_find_file(const struct manifest_loader *loader, uint64_t id) {
    struct known_file *const *found =
        tfind(&(struct known_file){.id = id}, &loader->files, compare_known);
    return found ? (*found)->file : NULL;
}

struct sorted_file *manifest_loader_ensure_file(struct manifest_loader *loader,
                                                const struct sorted_summary *summary) {
    struct sorted_file *const file = manifest_loader_find_file(loader, summary->id);
    if (file) return file;
    struct known_file *known = malloc(sizeof *known);
    if (known)
        *known = (struct known_file){summary->id, sorted_file_new(loader->file_options, summary)};
    if (known && known->file && tsearch(known, &loader->files, compare_known)) return known->file;
    free_known(known);
    return NULL;
}

static int get_runs(struct manifest_loader *loader, struct cursor *c, struct region *r,
                    vv_error *err) {
    while (cursor_more(c)) {
        const struct sorted_summary summary = sorted_summary_get(c);
        const uint64_t bytes = cursor_varint(c);
        if (summary.origin.table != r->table || summary.origin.family >= r->family_count)
            c->bad = true;
        if (c->bad) break;
        struct sorted_file *const file = manifest_loader_ensure_file(loader, &summary);
        if (!file || !region_add_file(r, file, bytes)) return vv_fail_memory(err);
    }
    return cursor_done(c) ? 0 : vv_fail(err, -EBADMSG, "malformed manifest");
}

static int decode(struct manifest_loader *loader, uint64_t id, vv_slice content,
                  struct region **out, struct schema_version **schema_versions, vv_error *err) {
    struct cursor c = cursor_over(content);
    const vv_slice encoded = cursor_sized(&c);
    const uint32_t table = cursor_bounded(&c, UINT32_MAX);
    const uint32_t family_count = cursor_bounded(&c, VARVE_MAX_FAMILIES);
    const vv_slice from_row = cursor_sized(&c);
    const vv_slice end_row = cursor_sized(&c);
    struct region *r = region_new(id, table, family_count, from_row, end_row);
    if (!r) return vv_fail_memory(err);
    r->through = clock_time_get(&c);
    r->has_chosen_start = cursor_bounded(&c, true);
    if (get_runs(loader, &c, r, err) < 0 ||
        (schema_versions && schema_versions_get(encoded, schema_versions, err) < 0)) {
        region_release(r);
        return vv_error_code(err);
    }
    *out = r;
    return 0;
}

int manifest_load(struct manifest_loader *loader, uint64_t id, struct region **out,
                  struct schema_version **schema_versions, vv_error *err) {
    struct buf content = {0};
    int status =
        object_load_required(loader->file_options->env, OBJECT_MANIFEST, id, &content, err);
    if (status == 0) status = decode(loader, id, buf_slice(&content), out, schema_versions, err);
    buf_free(&content);
    return status < 0 ? vv_wrap(err, "region %016" PRIx64, id) : 0;
}

void manifest_loader_free(struct manifest_loader *loader) {
    tdestroy(loader->files, free_known);
    loader->files = NULL;
}
