#include "region/repair/inspect_files.h"

#include <inttypes.h>

#include "region/set_state.h"
#include "wal/record.h"

struct file_walk {
    inspect_file_visitor *visit;
    void *context;
    struct file_in_region file;
};

static int pass_run(void *context, const struct run *run) {
    struct file_walk *w = context;
    w->file.file = sorted_file_summary(run->file);
    w->file.bytes = run->bytes;
    return w->visit(w->context, &w->file);
}

static int pass_region(void *context, struct varve_table *t, struct region *r) {
    struct file_walk *w = context;
    w->file = (struct file_in_region){.schema = t->schema, .region = r->id};
    return region_visit_runs(r, pass_run, w);
}

int inspect_files(struct region_set *set, inspect_file_visitor *visit, void *context) {
    return set_visit_regions(set, pass_region,
                             &(struct file_walk){.visit = visit, .context = context});
}

struct file_reading {
    struct env *env;
    uint64_t id;
    const struct inspect_content *visit;
    vv_error *err;
    int64_t unit_ns;
    int status;
};

static int pass_block(void *context, const struct frame *frame, struct extent where,
                      vv_error *err) {
    const struct file_reading *r = context;
    const enum block_tag tag = (enum block_tag)frame->tag;
    int status = r->visit->on_block(r->visit->context, tag, where, frame->payload.raw_size);
    if (status != 0 || tag != BLOCK_DATA || !r->visit->on_cell) return status;
    struct block *b = NULL;
    if (block_decode(frame, &b, err) < 0) return vv_error_code(err);
    for (size_t i = 0; status == 0 && i < b->cells.len; i++) {
        const struct cell cell = block_cell(b, i, r->unit_ns);
        status = r->visit->on_cell(r->visit->context, &cell);
    }
    block_free(b);
    return status;
}

/* Within the visit, since that holds the region and so the file. */
static int read_if_wanted(void *context, const struct file_in_region *file) {
    struct file_reading *r = context;
    if (file->file->id != r->id) return 0;
    r->unit_ns = version_unit_ns(file->file->origin.version_unit);
    r->status = r->visit->on_file(r->visit->context, file);
    if (r->status == 0)
        r->status = object_walk_damaged(r->env, OBJECT_SORTED, r->id, pass_block, r, r->err);
    return 1;
}

int inspect_file(struct region_set *set, uint64_t id, const struct inspect_content *visit,
                 vv_error *err) {
    struct file_reading reading = {.env = set->env, .id = id, .visit = visit, .err = err};
    if (inspect_files(set, read_if_wanted, &reading)) return reading.status;
    return vv_fail(err, -ENOENT, "no region has the sorted file %016" PRIx64, id);
}

struct log_reading {
    struct region_set *set;
    const struct inspect_log *visit;
    uint64_t segment;
    int result; /* The visitor's. */
};

static int pass_mutations(const struct log_reading *r, vv_slice batch) {
    int status = 0;
    for (struct cursor c = cursor_over(batch); status == 0 && cursor_more(&c);) {
        const struct mutation m = mutation_get(&c);
        const struct varve_table *const t = c.bad ? NULL : region_set_table(r->set, m.table);
        if (t && m.column.family < t->schema->family_count)
            status = r->visit->on_mutation(r->visit->context, t->schema, &m);
    }
    return status;
}

static int pass_record(void *context, const struct frame *frame, struct extent where,
                       vv_error *err) {
    (void)err;
    static const char *const types[] = {
        [RECORD_TYPE_MARK] = "mark", [RECORD_BATCH] = "batch", [RECORD_CLOCK] = "clock",
        [RECORD_SCHEMA] = "schema",  [RECORD_NOTED] = "batch", [RECORD_PREPARED] = "prepared",
        [RECORD_CLONE] = "clone"};
    struct log_reading *r = context;
    struct wal_record record;
    struct record_header header;
    if (!record_decode(frame, &record, &header) || record.type >= VV_COUNT(types)) return 0;
    r->result =
        r->visit->on_record(r->visit->context, r->segment, where, types[record.type], record.time);
    struct cursor body = cursor_over(record.body);
    if (record.type == RECORD_NOTED) (void)cursor_sized(&body);
    const bool is_batch = record.type == RECORD_BATCH || record.type == RECORD_NOTED;
    if (r->result == 0 && is_batch && r->visit->on_mutation)
        r->result = pass_mutations(r, body.rest);
    return r->result != 0;
}

int inspect_log(struct region_set *set, struct env *env, const struct inspect_log *visit,
                vv_error *err) {
    object_ids segments = {0};
    struct log_reading reading = {.set = set, .visit = visit};
    int status = object_list_ids(env, OBJECT_LOG, &segments, err);
    for (size_t i = 0; status == 0 && i < segments.len; i++) {
        reading.segment = segments.at[i];
        status = object_walk_damaged(env, OBJECT_LOG, reading.segment, pass_record, &reading, err);
        if (status == -EBADMSG || status == -ENOENT) status = 0;
    }
    VEC_FREE(&segments);
    return status > 0 ? reading.result : status;
}

uint64_t inspect_region_of(struct varve_table *table, vv_slice row) {
    struct region *const r = set_hold_region(table, row);
    const uint64_t id = r->id;
    region_release(r);
    return id;
}
