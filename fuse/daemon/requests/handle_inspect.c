/* The requests of `varve inspect`, which show how a store is laid out. */
#include <stdlib.h>

#include "base/address.h"
#include "base/cancel.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/result_table.h"
#include "fuse/daemon/requests/service.h"
#include "region/cell/cell.h"
#include "rpc/messages.h"
#include "table/cell_owner.h"
#include "table/inspect_packs.h"
#include "table/system_tables.h"

/* ---- Cells ---- */

enum {
    VALUE_SHOWN_BYTES = 64
};

/* Appends the cell's fields to the line, and sends it. `blob` is NULL for a plain
 * cell. */
static int inspect_cell_add(struct reply_stream *out, struct line *l, const struct cell *cell,
                            const struct varve_blob *blob) {
    static const char *const kinds[] = {
        [CELL_DELETE_RANGE] = "delete-range",
        [CELL_DELETE_COLUMN] = "delete-column",
        [CELL_DELETE_VERSION] = "delete-version",
        [CELL_VALUE] = "put",
        [CELL_BLOB] = "put-blob",
    };
    line_text(l, "kind", kinds[cell->kind]);
    line_bytes(l, "row", cell->row);
    line_bytes(l, "qualifier", cell->qualifier);
    line_number(l, "version", cell->version);
    line_time(l, "born", cell->born);
    line_time(l, "died", cell->died);
    line_size(l, "bytes", blob ? blob->size : cell->value.len);
    if (blob) {
        line_id(l, "pack", blob->pack);
        line_number(l, "record", blob->record);
        line_nothing(l, "value");
    } else {
        line_nothing(l, "pack");
        line_nothing(l, "record");
        line_bytes(l, "value", slice_head(cell->value, VALUE_SHOWN_BYTES));
    }
    return result_table_add(out, l);
}

/* The same for a cell that holds a blob's name as it is stored. */
static int inspect_cell_add_stored(struct reply_stream *out, struct line *l,
                                   const struct cell *cell) {
    struct varve_blob blob;
    vv_error malformed; /* A malformed name is shown as plain bytes. */
    const bool is_blob =
        cell->kind == CELL_BLOB && blob_name_get(cell->value, &blob, &malformed) == 0;
    return inspect_cell_add(out, l, cell, is_blob ? &blob : NULL);
}

/* ---- The list of sorted files and packs ---- */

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

struct file_reading {
    struct reply_stream *out;
    uint64_t block;
};

static int begin_blocks(void *context, const struct file_in_region *file) {
    struct reply_stream *const out = ((struct file_reading *)context)->out;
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
    return result_table_add(((struct file_reading *)context)->out, &l);
}

static int begin_cells(void *context, const struct file_in_region *file) {
    (void)file;
    return result_table_begin(((struct file_reading *)context)->out, "cells");
}

static int note_block(void *context, enum block_tag tag, struct extent where, uint32_t raw_bytes) {
    (void)tag, (void)raw_bytes;
    ((struct file_reading *)context)->block = where.offset;
    return 0;
}

static int add_block_cell(void *context, const struct cell *cell) {
    const struct file_reading *const r = context;
    struct line l = {0};
    line_number(&l, "block", (int64_t)r->block);
    return inspect_cell_add_stored(r->out, &l, cell);
}

static int show_sorted_file(struct varve *db, uint64_t id, struct reply_stream *out) {
    struct file_reading file_reading = {.out = out};
    const struct inspect_content blocks = {&file_reading, begin_blocks, add_block, NULL};
    const struct inspect_content cells = {&file_reading, begin_cells, note_block, add_block_cell};
    const int rc = inspect_file(inspect_regions_of(db), id, &blocks, out->err);
    return rc < 0 ? rc : inspect_file(inspect_regions_of(db), id, &cells, out->err);
}

/* ---- One pack ---- */

static int add_pack_record(void *context, uint32_t number, const struct pack_record *record) {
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
    return inspect_pack(db, id, add_pack_record, out, out->err);
}

static int show_file_or_list(struct varve *db, const char *name, struct reply_stream *out) {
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
    return system_view_close(&view, show_file_or_list(view.db, name, out), out->err);
}

/* ---- The write-ahead log ---- */

struct log_reading {
    struct reply_stream *out;
    struct region_set *set;
    int64_t time; /* Of the current record. */
};

static int add_log_record(void *context, uint64_t segment, struct extent where, const char *type,
                          int64_t time) {
    const struct object_name name = object_name(OBJECT_LOG, segment);
    struct line l = {0};
    line_text(&l, "segment", name.text);
    line_number(&l, "offset", (int64_t)where.offset);
    line_size(&l, "bytes", where.size);
    line_text(&l, "type", type);
    line_time(&l, "time", time ? time : VARVE_FOREVER);
    return result_table_add(((struct log_reading *)context)->out, &l);
}

static int note_record(void *context, uint64_t segment, struct extent where, const char *type,
                       int64_t time) {
    (void)segment, (void)where, (void)type;
    ((struct log_reading *)context)->time = time;
    return 0;
}

static int add_operation(void *context, const struct varve_schema *schema,
                         const struct mutation *m) {
    const struct log_reading *const r = context;
    const struct varve_family *const family = &schema->families[m->column.family];
    const struct cell cell = mutation_cell(m, family, r->time);
    struct line l = {0};
    line_text(&l, "table", schema->name);
    line_text(&l, "family", family->name);
    return inspect_cell_add_stored(r->out, &l, &cell);
}

static int read_records(void *context, struct env *env, vv_error *err) {
    struct log_reading *const r = context;
    return inspect_log(r->set, env, &(struct inspect_log){r, add_log_record, NULL}, err);
}

static int read_operations(void *context, struct env *env, vv_error *err) {
    struct log_reading *const r = context;
    return inspect_log(r->set, env, &(struct inspect_log){r, note_record, add_operation}, err);
}

int handle_inspect_wal(const struct service *service, struct reply_stream *out) {
    struct log_reading r = {.out = out, .set = inspect_regions_of(system_store(service->db))};
    if (result_table_begin(out, "records") < 0 ||
        system_visit_logs(service->db, read_records, &r, out->err) < 0 ||
        result_table_begin(out, "operations") < 0) {
        return vv_error_code(out->err);
    }
    return system_visit_logs(service->db, read_operations, &r, out->err);
}

/* ---- The cells and blobs behind a path ---- */

struct inspected {
    struct reply_stream *out;
    struct rows rows;
    struct fs_ref file;
    struct rows_key entry; /* The row that leads to it. Empty for the root. */
};

typedef int path_cell_visitor(const struct inspected *in, struct varve_table *table,
                              const struct varve_cell *cell);

static int visit_cells(const struct inspected *in, struct varve_table *table,
                       struct varve_query query, path_cell_visitor *visit) {
    vv_error *const err = in->out->err;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    query.as_of = in->file.as_of;
    int rc = varve_scan_open(table, &query, &scan, err);
    while (rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0)
        rc = cancel_check(err) < 0 ? vv_error_code(err) : visit(in, table, &cell);
    varve_scan_close(scan);
    return rc;
}

/* A directory's entries follow its own row, and may be in either table. */
static int fill_result_table(const struct inspected *in, const char *title,
                             path_cell_visitor *visit) {
    struct rows_key from;
    struct rows_key to;
    const struct varve_query entry = {.from_row = {in->entry.bytes, in->entry.len},
                                      .one_row = true};
    const struct varve_query inode_rows = {.from_row = rows_id_key(&from, in->file.id),
                                           .to_row = rows_id_key(&to, in->file.id + 1)};
    int rc = result_table_begin(in->out, title);
    if (rc == 0 && in->entry.len > 0) {
        rc = visit_cells(in, rows_table_of(&in->rows, in->file.id), entry, visit);
    }
    if (rc == 0) rc = visit_cells(in, in->rows.table, inode_rows, visit);
    return rc < 0 || !in->rows.scratch ? rc : visit_cells(in, in->rows.scratch, inode_rows, visit);
}

static int add_path_cell(const struct inspected *in, struct varve_table *table,
                         const struct varve_cell *found) {
    table = cell_owner(table, found->committed);
    const struct varve_schema *const schema = varve_table_schema(table);
    const struct cell cell = {.row = found->column.row,
                              .qualifier = found->column.qualifier,
                              .value = found->value,
                              .version = found->version,
                              .born = found->committed,
                              .died = CELL_ALIVE,
                              .kind = found->is_blob ? CELL_BLOB : CELL_VALUE};
    struct line l = {0};
    line_text(&l, "table", schema->name);
    line_id(&l, "region", inspect_region_of(table, cell.row));
    line_text(&l, "family", schema->families[found->column.family].name);
    return inspect_cell_add(in->out, &l, &cell, found->is_blob ? &found->blob : NULL);
}

static int add_blob(const struct inspected *in, struct varve_table *table,
                    const struct varve_cell *cell) {
    (void)table;
    if (!cell->is_blob) return 0;
    struct pack_record record;
    const int found = inspect_blob(in->rows.db, &cell->blob, &record, in->out->err);
    if (found < 0) return found;
    const struct object_name name = object_name(OBJECT_PACK, cell->blob.pack);
    struct line l = {0};
    line_text(&l, "file", name.text);
    line_number(&l, "record", cell->blob.record);
    if (found) {
        line_number(&l, "offset", record.offset);
        line_size(&l, "bytes", record.size);
    } else {
        line_nothing(&l, "offset");
        line_nothing(&l, "bytes");
    }
    line_size(&l, "raw_bytes", cell->blob.size);
    return result_table_add(in->out, &l);
}

static int find_entry(struct inspected *in, const char *path, vv_error *err) {
    if (!*path) return 0;
    const char *const slash = strrchr(path, '/');
    char *const parent = strndup(path, slash ? (size_t)(slash - path) : 0);
    struct fs_attr dir;
    const int found = parent ? history_path_resolve(&in->rows, parent, in->file.as_of, &dir, err)
                             : vv_fail_memory(err);
    free(parent);
    if (found <= 0) return found;
    rows_entry_key(&in->rows, &in->entry, (struct fs_name){dir.id, slash ? slash + 1 : path});
    return 0;
}

/* Of the inode's last change. */
static int show_actor(const struct inspected *in) {
    vv_error *const err = in->out->err;
    struct fs_attr attr = {0};
    struct actor_rows actors;
    struct actor actor;
    if (rows_get_attr(&in->rows, in->file, &attr, err) < 0 ||
        actor_rows_find(in->rows.db, &actors, err) < 0 || result_table_begin(in->out, "actors") < 0)
        return vv_error_code(err);
    const int found = actor_rows_get_actor(&actors, attr.actor, &actor, err);
    if (found <= 0) return found;
    /* No name can hold a slash. */
    for (uint32_t i = 0; i + 1 < actor.programs_len; i++)
        if (!actor.programs[i]) actor.programs[i] = '/';
    struct line l = {0};
    line_number(&l, "actor", attr.actor);
    line_number(&l, "uid", actor.uid);
    line_number(&l, "run", actor.run);
    line_number(&l, "exited", actor.exited);
    line_text(&l, "programs", actor.programs);
    return result_table_add(in->out, &l);
}

static int show_path(struct inspected *in, const char *path) {
    struct line l = {0};
    line_text(&l, "path", *path ? path : ".");
    line_number(&l, "inode", (int64_t)in->file.id);
    line_time(&l, "as_of", in->file.as_of);
    if (find_entry(in, path, in->out->err) < 0 || result_table_begin(in->out, "inodes") < 0 ||
        result_table_add(in->out, &l) < 0 || fill_result_table(in, "cells", add_path_cell) < 0) {
        return vv_error_code(in->out->err);
    }
    return fill_result_table(in, "blobs", add_blob) < 0 ? vv_error_code(in->out->err)
                                                        : show_actor(in);
}

static int find_and_show(struct varve *db, const char *branch, const char *path,
                         struct reply_stream *out) {
    struct inspected in = {.out = out};
    if (rows_open(db, &in.rows, out->err) < 0 ||
        (branch && branch_rows_find(&in.rows, branch, &in.rows, out->err) < 0))
        return vv_error_code(out->err);
    const int found = history_path_last(&in.rows, path, &in.file, out->err);
    if (found <= 0) return found < 0 ? found : service_fail_unknown_path(path, out->err);
    struct varve_pin *pin = NULL;
    int rc = varve_pin(db, NULL, in.file.as_of, &pin, out->err);
    if (rc == 0) rc = show_path(&in, path);
    varve_unpin(pin);
    return rc;
}

int handle_inspect_path(const struct service *service, const char *path, struct reply_stream *out) {
    struct system_view view;
    if (service_commit(service, out->err) < 0 ||
        system_view_open(service->db, SYSTEM_VIEW_TO_READ, &view, out->err) < 0)
        return vv_error_code(out->err);
    return system_view_close(&view, find_and_show(view.db, service->branch, path, out), out->err);
}

/* ---- Regions and servers ---- */

struct region_listing {
    struct reply_stream *out;
    bool is_cluster;
};

static int add_region(void *context, const struct varve_region *found) {
    const struct region_listing *const l = context;
    Wire__Region region = wire_from_region(found);
    if (!l->is_cluster) region.server = NULL;
    return reply_stream_add(l->out, WIRE_REPLY(REGION, .region = &region));
}

int handle_list_regions(const struct service *service, struct reply_stream *out) {
    struct region_listing region_listing = {out, address_is_cluster(service->store)};
    return varve_region_list(service->db, add_region, &region_listing, out->err);
}

static int add_node(void *out, const struct system_node *node) {
    struct line l = {0};
    line_text(&l, "role", node->role);
    line_text(&l, "address", node->address);
    line_text(&l, "host", node->host);
    line_number(&l, "pid", node->pid);
    line_text(&l, "state", node->is_fenced ? "fenced" : "up");
    line_number(&l, "regions", node->regions);
    return result_table_add(out, &l);
}

int handle_inspect_servers(const struct service *service, struct reply_stream *out) {
    if (result_table_begin(out, "servers") < 0) return vv_error_code(out->err);
    return system_visit_nodes(service->db, add_node, out, out->err);
}
