#include "rpc/protocol.h"

void flat_schema_set(struct flat_schema *flat, const struct varve_schema *schema) {
    flat->schema = *schema;
    flat->schema.family_count = VV_MIN(schema->family_count, (uint32_t)VV_COUNT(flat->families));
    for (uint32_t i = 0; i < flat->schema.family_count; i++)
        flat->families[i] = schema->families[i];
}

void reply_head_store(uint8_t bytes[static REPLY_HEAD_BYTES], const struct reply_head *head) {
    store_u32(bytes, head->size);
    store_u32(bytes + sizeof(uint32_t), (uint32_t)head->status);
    store_u64(bytes + sizeof(uint64_t), (uint64_t)head->number);
}

struct reply_head reply_head_load(const uint8_t bytes[static REPLY_HEAD_BYTES]) {
    return (struct reply_head){load_u32(bytes), (int32_t)load_u32(bytes + sizeof(uint32_t)),
                               (int64_t)load_u64(bytes + sizeof(uint64_t))};
}

void code_slice(struct coder *c, vv_slice *slice) {
    if (c->out)
        buf_put_sized(c->out, *slice);
    else
        *slice = cursor_sized(&c->in);
}

/* With its NUL, so that it can be read in place. NULL is read as "". */
static void code_string(struct coder *c, const char **string) {
    vv_slice bytes = *string ? slice_of(*string, strlen(*string) + 1) : SLICE_EMPTY;
    code_slice(c, &bytes);
    if (c->out) return;
    if (bytes.len > 0 && bytes.ptr[bytes.len - 1] != 0) c->in.bad = true;
    *string = c->in.bad || bytes.len == 0 ? "" : (const char *)bytes.ptr;
}

static void code_blob(struct coder *c, struct varve_blob *blob) {
    CODE(c, blob->pack);
    CODE(c, blob->record);
    CODE(c, blob->size);
}

void code_column(struct coder *c, struct varve_column *column) {
    code_slice(c, &column->row);
    CODE(c, column->family);
    code_slice(c, &column->qualifier);
}

void code_call(struct coder *c, struct call *call) {
    CODE(c, call->method);
    CODE(c, call->table);
    CODE(c, call->time);
    CODE(c, call->number);
    code_string(c, &call->name);
    code_column(c, &call->column);
    code_slice(c, &call->value);
}

void code_operation(struct coder *c, uint32_t *table, struct operation *op) {
    CODE(c, op->kind);
    CODE(c, *table);
    if ((unsigned)op->kind > OP_ALLOW_RESERVE) c->in.bad = true;
    code_column(c, &op->column);
    CODE(c, op->version);
    code_slice(c, &op->value);
    if (op->kind == OP_PUT_REFERENCE) code_blob(c, &op->blob);
}

void code_erasure(struct coder *c, uint32_t *table, struct varve_erasure *place) {
    struct operation op = {OP_DELETE_COLUMN, .column = place->column};
    if (place->whole_row) op = (struct operation){OP_DELETE_ROW, .column.row = place->column.row};
    code_operation(c, table, &op);
    place->column = op.column;
    place->whole_row = op.kind == OP_DELETE_ROW;
}

void code_moment(struct coder *c, struct moment *moment) {
    code_string(c, &moment->name);
    CODE(c, moment->time);
    CODE(c, moment->bytes);
}

void code_blob_range(struct coder *c, struct blob_range *range) {
    code_blob(c, &range->blob);
    CODE(c, range->offset);
    CODE(c, range->len);
}

static void code_family(struct coder *c, struct varve_family *family) {
    code_string(c, &family->name);
    CODE(c, family->versions);
    CODE(c, family->ttl_ns);
    CODE(c, family->version_unit);
    CODE(c, family->bloom);
    CODE(c, family->block_bytes);
    CODE(c, family->uncompressed);
    CODE(c, family->in_memory);
    CODE(c, family->access.is_set);
    CODE(c, family->access.owner);
    CODE(c, family->access.group);
    CODE(c, family->access.mode);
    CODE(c, family->is_dropped);
}

void code_schema(struct coder *c, struct flat_schema *flat) {
    struct varve_schema *const schema = &flat->schema;
    code_string(c, &schema->name);
    CODE(c, schema->no_history);
    CODE(c, schema->family_count);
    if (schema->family_count > VV_COUNT(flat->families)) c->in.bad = true;
    for (uint32_t i = 0; i < schema->family_count && !c->in.bad; i++)
        code_family(c, &flat->families[i]);
    schema->families = flat->families;
}

void put_schema(struct buf *out, const struct varve_schema *schema) {
    struct flat_schema flat;
    flat_schema_set(&flat, schema);
    code_schema(WRITER(out), &flat);
}

void code_cell(struct coder *c, struct varve_cell *cell) {
    code_column(c, &cell->column);
    CODE(c, cell->version);
    CODE(c, cell->committed);
    CODE(c, cell->ended);
    CODE(c, cell->is_blob);
    if (cell->is_blob)
        code_blob(c, &cell->blob);
    else
        code_slice(c, &cell->value);
}

void code_query(struct coder *c, struct varve_query *query) {
    code_slice(c, &query->from_row);
    code_slice(c, &query->to_row);
    CODE(c, query->one_row);
    code_slice(c, &query->prefix);
    CODE(c, query->reverse);
    CODE(c, query->limit);
    CODE(c, query->families);
    CODE(c, query->column_count);
    code_slice(c, &query->from_qualifier);
    code_slice(c, &query->to_qualifier);
    CODE(c, query->has_version_range);
    CODE(c, query->min_version);
    CODE(c, query->max_version);
    CODE(c, query->versions);
    CODE(c, query->filter.test);
    code_slice(c, &query->filter.operand);
    CODE(c, query->as_of);
    CODE(c, query->kind);
    CODE(c, query->since);
}

void code_policy(struct coder *c, struct varve_policy *policy) {
    CODE(c, policy->all_ns);
    CODE(c, policy->hourly_ns);
    CODE(c, policy->daily_ns);
    CODE(c, policy->max_bytes);
}

void code_region(struct coder *c, struct varve_region *region) {
    code_string(c, &region->table);
    CODE(c, region->id);
    code_slice(c, &region->from_row);
    code_slice(c, &region->to_row);
    CODE(c, region->live_files);
    CODE(c, region->history_files);
    CODE(c, region->live_bytes);
    CODE(c, region->history_bytes);
    CODE(c, region->is_dropped);
    code_string(c, &region->server);
}

void code_status(struct coder *c, struct varve_status *status) {
    CODE(c, status->is_encrypted);
    CODE(c, status->format);
    CODE(c, status->created);
    CODE(c, status->last_commit);
    CODE(c, status->clock_lead_ns);
    CODE(c, status->tables);
    CODE(c, status->regions);
    CODE(c, status->live_bytes);
    CODE(c, status->history_bytes);
    CODE(c, status->blob_bytes);
    CODE(c, status->log_bytes);
    CODE(c, status->memstore_bytes);
    CODE(c, status->cache_bytes);
    CODE(c, status->disk_bytes);
    CODE(c, status->disk_free_bytes);
    CODE(c, status->disk_used_bytes);
    CODE(c, status->is_disk_low);
    CODE(c, status->is_erasing);
}

void code_statistics(struct coder *c, struct varve_statistics *statistics) {
    CODE(c, statistics->cell_bytes);
    CODE(c, statistics->cell_raw_bytes);
    CODE(c, statistics->blob_bytes);
    CODE(c, statistics->blob_raw_bytes);
    CODE(c, statistics->referenced_bytes);
    CODE(c, statistics->cache_hits);
    CODE(c, statistics->cache_misses);
    CODE(c, statistics->backlog_files);
    CODE(c, statistics->backlog_bytes);
}
