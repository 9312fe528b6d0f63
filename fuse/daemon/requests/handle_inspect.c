#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/inspect_cell.h"
#include "table/inspect_packs.h"
#include "table/system_tables.h"

static int add_file(void *context, const struct file_in_region *found) {
    const struct sorted_summary *const file = found->file;
    const struct object_name name = object_name(OBJECT_SORTED, file->id);
    struct line l = {0};
    line_text(&l, "name", name.text);
    line_text(&l, "table", found->schema->name);
    line_text(&l, "family", found->schema->families[file->origin.family].name);
    line_id(&l, "region", found->region);
    line_text(&l, "holds", file->origin.is_history ? "history" : "live");
    line_size(&l, "bytes", file->bytes);
    line_size(&l, "used_bytes", found->bytes);
    line_number(&l, "cells", (int64_t)file->cells);
    line_number(&l, "tombstones", (int64_t)file->tombstones);
    line_time(&l, "born", file->earliest_birth);
    line_bytes(&l, "first_row", file->first_row);
    line_bytes(&l, "last_row", file->last_row);
    return result_table_add(context, &l);
}

static int add_pack(void *context, const struct pack_totals *pack) {
    const struct object_name name = object_name(OBJECT_PACK, pack->id);
    struct line l = {0};
    line_text(&l, "name", name.text);
    line_number(&l, "records", pack->records);
    line_size(&l, "bytes", pack->bytes);
    line_size(&l, "raw_bytes", pack->raw_bytes);
    return result_table_add(context, &l);
}

static int list_all(struct varve *db, struct reply_stream *out) {
    if (result_table_begin(out, "files") < 0 ||
        inspect_files(inspect_regions_of(db), add_file, out) < 0 ||
        result_table_begin(out, "packs") < 0) {
        return vv_error_code(out->err);
    }
    return inspect_packs(db, add_pack, out, out->err);
}

/* ---- One sorted file, read once for its blocks and once for their cells ---- */

struct reading {
    struct reply_stream *out;
    uint64_t block;
};

static int begin_blocks(void *context, const struct file_in_region *file) {
    struct reply_stream *const out = ((struct reading *)context)->out;
    if (result_table_begin(out, "files") < 0 || add_file(out, file) < 0)
        return vv_error_code(out->err);
    return result_table_begin(out, "blocks");
}

static int add_block(void *context, enum block_tag tag, struct extent where, uint32_t raw_bytes) {
    static const char *const kinds[] = {
        [BLOCK_TOP_INDEX] = "top-index", [BLOCK_INDEX] = "index",
        [BLOCK_DATA] = "data",           [BLOCK_BLOOM] = "filter",
        [BLOCK_SUMMARY] = "summary",     [BLOCK_REFERENCES] = "references",
    };
    struct line l = {0};
    line_number(&l, "offset", (int64_t)where.offset);
    line_text(&l, "kind", (size_t)tag < VV_COUNT(kinds) ? kinds[tag] : "unknown");
    line_size(&l, "bytes", where.size);
    line_size(&l, "raw_bytes", raw_bytes);
    return result_table_add(((struct reading *)context)->out, &l);
}

static int begin_cells(void *context, const struct file_in_region *file) {
    (void)file;
    return result_table_begin(((struct reading *)context)->out, "cells");
}

static int note_block(void *context, enum block_tag tag, struct extent where, uint32_t raw_bytes) {
    (void)tag, (void)raw_bytes;
    ((struct reading *)context)->block = where.offset;
    return 0;
}

static int add_cell(void *context, const struct cell *cell) {
    const struct reading *const r = context;
    struct line l = {0};
    line_number(&l, "block", (int64_t)r->block);
    return inspect_cell_add_stored(r->out, &l, cell);
}

static int show_sorted_file(struct varve *db, uint64_t id, struct reply_stream *out) {
    struct reading reading = {.out = out};
    const struct inspect_content blocks = {&reading, begin_blocks, add_block, NULL};
    const struct inspect_content cells = {&reading, begin_cells, note_block, add_cell};
    const int rc = inspect_file(inspect_regions_of(db), id, &blocks, out->err);
    return rc < 0 ? rc : inspect_file(inspect_regions_of(db), id, &cells, out->err);
}

/* ---- One pack ---- */

static int add_record(void *context, uint32_t number, const struct pack_record *record) {
    struct line l = {0};
    line_number(&l, "record", number);
    line_number(&l, "offset", record->offset);
    line_size(&l, "bytes", record->size);
    line_size(&l, "raw_bytes", record->raw_size);
    return result_table_add(context, &l);
}

static int show_pack(struct varve *db, uint64_t id, struct reply_stream *out) {
    struct pack_totals totals;
    if (inspect_pack_totals(db, id, &totals, out->err) < 0 ||
        result_table_begin(out, "packs") < 0 || add_pack(out, &totals) < 0 ||
        result_table_begin(out, "records") < 0) {
        return vv_error_code(out->err);
    }
    return inspect_pack(db, id, add_record, out, out->err);
}

static int show(struct varve *db, const char *name, struct reply_stream *out) {
    if (!*name) return list_all(db, out);
    const uint64_t id = strtoull(name, NULL, 16);
    const struct object_name sorted = object_name(OBJECT_SORTED, id);
    const struct object_name pack = object_name(OBJECT_PACK, id);
    int rc = -ENOENT;
    if (strcmp(name, sorted.text) == 0) rc = show_sorted_file(db, id, out);
    if (strcmp(name, pack.text) == 0) rc = show_pack(db, id, out);
    if (rc != -ENOENT) return rc;
    return vv_fail(out->err, rc,
                   "the store has no sorted file or pack '%s'; leave it out for a list", name);
}

int handle_inspect_files(const struct service *service, const char *name,
                         struct reply_stream *out) {
    struct system_view view;
    if (system_view_open(service->db, SYSTEM_VIEW_TO_READ, &view, out->err) < 0)
        return vv_error_code(out->err);
    return system_view_close(&view, show(view.db, name, out), out->err);
}
