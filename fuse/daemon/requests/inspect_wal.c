#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/inspect_cell.h"
#include "table/inspect_packs.h"
#include "table/system_tables.h"

struct reading {
    struct reply_stream *out;
    struct region_set *set;
    int64_t time; /* Of the current record. */
};

static int add_record(void *context, uint64_t segment, struct extent where, const char *type,
                      int64_t time) {
    const struct object_name name = object_name(OBJECT_LOG, segment);
    struct line l = {0};
    line_text(&l, "segment", name.text);
    line_number(&l, "offset", (int64_t)where.offset);
    line_size(&l, "bytes", where.size);
    line_text(&l, "type", type);
    line_time(&l, "time", time ? time : VARVE_FOREVER);
    return result_table_add(((struct reading *)context)->out, &l);
}

static int note_record(void *context, uint64_t segment, struct extent where, const char *type,
                       int64_t time) {
    (void)segment, (void)where, (void)type;
    ((struct reading *)context)->time = time;
    return 0;
}

static int add_operation(void *context, const struct varve_schema *schema,
                         const struct mutation *m) {
    const struct reading *const r = context;
    const struct varve_family *const family = &schema->families[m->column.family];
    const struct cell cell = mutation_cell(m, family, r->time);
    struct line l = {0};
    line_text(&l, "table", schema->name);
    line_text(&l, "family", family->name);
    return inspect_cell_add_stored(r->out, &l, &cell);
}

static int read_records(void *context, struct env *env, vv_error *err) {
    struct reading *const r = context;
    return inspect_log(r->set, env, &(struct inspect_log){r, add_record, NULL}, err);
}

static int read_operations(void *context, struct env *env, vv_error *err) {
    struct reading *const r = context;
    return inspect_log(r->set, env, &(struct inspect_log){r, note_record, add_operation}, err);
}

int handle_inspect_wal(const struct service *service, struct reply_stream *out) {
    struct reading r = {.out = out, .set = inspect_regions_of(system_store(service->db))};
    if (result_table_begin(out, "records") < 0 ||
        system_visit_logs(service->db, read_records, &r, out->err) < 0 ||
        result_table_begin(out, "operations") < 0) {
        return vv_error_code(out->err);
    }
    return system_visit_logs(service->db, read_operations, &r, out->err);
}
