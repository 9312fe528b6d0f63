#include "rpc/messages.h"

#include <stdlib.h>

int wire_answer_status(const Wire__Answer *answer, vv_error *err) {
    if (answer->status >= 0) return answer->status;
    if (answer->status < -WIRE_MAX_ERRNO) return vv_fail(err, -EPROTO, "the answer is malformed");
    return vv_fail(err, answer->status, "%s", answer->message);
}

int wire_check_item_count(size_t count, vv_error *err) {
    if (count <= CALL_MAX_ITEMS) return 0;
    return vv_fail(err, -E2BIG,
                   "through a mount or in a cluster, a call can list at most %d rows or columns",
                   CALL_MAX_ITEMS);
}

/* protobuf-c wants a list as pointers to messages. One allocation holds both, pointers first. */
static void *new_list(size_t count, size_t message_size) {
    return reallocarray(NULL, count + 1, sizeof(void *) + message_size);
}

/* ---- Reads and writes ---- */

Wire__Column wire_from_column(const struct varve_column *column) {
    return *WIRE_NEW(column, .row = wire_bytes(column->row), .family = column->family,
                     .qualifier = wire_bytes(column->qualifier));
}

Wire__Column **wire_from_columns(const struct varve_column *columns, size_t count) {
    Wire__Column **const list = new_list(count, sizeof **list);
    for (size_t i = 0; list && i < count; i++) {
        list[i] = (Wire__Column *)(list + count) + i;
        *list[i] = wire_from_column(&columns[i]);
    }
    return list;
}

struct varve_column wire_to_column(const Wire__Column *column) {
    return (struct varve_column){wire_slice(column->row), column->family,
                                 wire_slice(column->qualifier)};
}

/* lengths_only does not travel. It only permits leaving values out, and a block has them all. */
Wire__Query wire_from_query(const struct varve_query *query, Wire__Column **columns) {
    /* A query ignores its columns' rows, which may therefore point anywhere. */
    for (size_t i = 0; i < query->column_count; i++) columns[i]->row = wire_bytes(SLICE_EMPTY);
    return *WIRE_NEW(
        query, .from_row = wire_bytes(query->from_row), .to_row = wire_bytes(query->to_row),
        .one_row = query->one_row, .prefix = wire_bytes(query->prefix), .reverse = query->reverse,
        .limit = query->limit, .families = query->families, .columns = columns,
        .n_columns = query->column_count, .from_qualifier = wire_bytes(query->from_qualifier),
        .to_qualifier = wire_bytes(query->to_qualifier),
        .has_version_range = query->has_version_range, .min_version = query->min_version,
        .max_version = query->max_version, .versions = query->versions,
        .filter_test = query->filter.test, .filter_operand = wire_bytes(query->filter.operand),
        .as_of = query->as_of, .kind = query->kind, .since = query->since);
}

struct varve_query wire_to_query(const Wire__Query *query, const struct varve_column *columns) {
    return (struct varve_query){
        .from_row = wire_slice(query->from_row),
        .to_row = wire_slice(query->to_row),
        .one_row = query->one_row,
        .prefix = wire_slice(query->prefix),
        .reverse = query->reverse,
        .limit = query->limit,
        .families = query->families,
        .columns = columns,
        .column_count = query->n_columns,
        .from_qualifier = wire_slice(query->from_qualifier),
        .to_qualifier = wire_slice(query->to_qualifier),
        .has_version_range = query->has_version_range,
        .min_version = query->min_version,
        .max_version = query->max_version,
        .versions = query->versions,
        .filter = {(enum varve_test)query->filter_test, wire_slice(query->filter_operand)},
        .as_of = query->as_of,
        .kind = (enum varve_scan_kind)query->kind,
        .since = query->since};
}

Wire__Replace wire_from_replace(const struct replace_request *request, Wire__Column *column) {
    *column = wire_from_column(request->column);
    return *WIRE_NEW(replace, .kind = request->kind, .column = column,
                     .value = wire_bytes(request->value), .has_expected = request->expected != NULL,
                     .expected = wire_bytes(request->expected ? *request->expected : SLICE_EMPTY),
                     .delta = request->delta);
}

int wire_to_replace(const Wire__Replace *replace, struct replace_arguments *out, vv_error *err) {
    if (!replace->column || replace->kind > REPLACE_IF_EQUAL) return wire_fail_malformed_call(err);
    out->column = wire_to_column(replace->column);
    out->expected = wire_slice(replace->expected);
    out->request = (struct replace_request){
        (enum replace_kind)replace->kind, &out->column, wire_slice(replace->value),
        replace->has_expected ? &out->expected : NULL, replace->delta};
    return 0;
}

Wire__Erasure **wire_from_erasures(const struct varve_erasure *places, size_t count) {
    Wire__Erasure **const list = new_list(count, sizeof **list);
    for (size_t i = 0; list && i < count; i++) {
        const struct varve_column column = places[i].whole_row
                                               ? (struct varve_column){.row = places[i].column.row}
                                               : places[i].column;
        list[i] = (Wire__Erasure *)(list + count) + i;
        *list[i] =
            *WIRE_NEW(erasure, .row = wire_bytes(column.row), .family = column.family,
                      .qualifier = wire_bytes(column.qualifier), .whole_row = places[i].whole_row);
    }
    return list;
}

struct varve_erasure wire_to_erasure(const Wire__Erasure *place) {
    return (struct varve_erasure){
        .column = {wire_slice(place->row), place->family, wire_slice(place->qualifier)},
        .whole_row = place->whole_row};
}

/* ---- Schemas ---- */

static Wire__Family wire_from_family(const struct varve_family *family) {
    return *WIRE_NEW(family, .name = wire_string(family->name), .versions = family->versions,
                     .ttl_ns = family->ttl_ns, .version_unit = family->version_unit,
                     .bloom = family->bloom, .block_bytes = family->block_bytes,
                     .uncompressed = family->uncompressed, .in_memory = family->in_memory,
                     .has_access = family->access.is_set, .owner = family->access.owner,
                     .group = family->access.group, .mode = family->access.mode,
                     .is_dropped = family->is_dropped);
}

static struct varve_family wire_to_family(const Wire__Family *family) {
    return (struct varve_family){
        .name = family->name,
        .versions = family->versions,
        .ttl_ns = family->ttl_ns,
        .version_unit = (enum varve_unit)family->version_unit,
        .bloom = (enum varve_bloom)family->bloom,
        .block_bytes = family->block_bytes,
        .uncompressed = family->uncompressed,
        .in_memory = family->in_memory,
        .access = {family->has_access, family->owner, family->group, family->mode},
        .is_dropped = family->is_dropped};
}

Wire__Schema *wire_from_families(const struct varve_family *families, size_t count,
                                 struct wire_schema *space) {
    space->message = *WIRE_NEW(schema, .families = space->pointers,
                               .n_families = VV_MIN(count, VV_COUNT(space->families)));
    for (size_t i = 0; i < space->message.n_families; i++) {
        space->families[i] = wire_from_family(&families[i]);
        space->pointers[i] = &space->families[i];
    }
    return &space->message;
}

Wire__Schema *wire_from_schema(const struct varve_schema *schema, struct wire_schema *space) {
    Wire__Schema *const message = wire_from_families(schema->families, schema->family_count, space);
    message->name = wire_string(schema->name);
    message->no_history = schema->no_history;
    return message;
}

const struct varve_schema *wire_to_schema(const Wire__Schema *schema, struct schema_space *space) {
    const Wire__Schema *const missing = WIRE_NEW(schema, .name = wire_string(""));
    if (!schema) schema = missing;
    const size_t count = VV_MIN(schema->n_families, VV_COUNT(space->families));
    for (size_t i = 0; i < count; i++) space->families[i] = wire_to_family(schema->families[i]);
    space->schema =
        (struct varve_schema){schema->name, space->families, (uint32_t)count, schema->no_history};
    return &space->schema;
}

Wire__CreateTable *wire_from_create_table(const struct varve_schema *schema, const vv_slice *rows,
                                          size_t count, struct wire_create_table *space) {
    space->message =
        *WIRE_NEW(create_table, .schema = wire_from_schema(schema, &space->schema),
                  .split_rows = space->rows, .n_split_rows = VV_MIN(count, VV_COUNT(space->rows)));
    for (size_t i = 0; i < space->message.n_split_rows; i++) space->rows[i] = wire_bytes(rows[i]);
    return &space->message;
}

void wire_to_create_table(const Wire__CreateTable *create, struct create_table_arguments *out) {
    out->schema = wire_to_schema(create->schema, &out->space);
    out->row_count = VV_MIN(create->n_split_rows, VV_COUNT(out->rows));
    for (size_t i = 0; i < out->row_count; i++) out->rows[i] = wire_slice(create->split_rows[i]);
}

/* ---- The store as a whole ---- */

Wire__RetentionPolicy wire_from_policy(const struct varve_retention *policy) {
    return *WIRE_NEW(retention_policy, .all_ns = policy->all_ns, .hourly_ns = policy->hourly_ns,
                     .daily_ns = policy->daily_ns, .weekly_ns = policy->weekly_ns,
                     .monthly_ns = policy->monthly_ns, .max_bytes = policy->max_bytes);
}

struct varve_retention wire_to_policy(const Wire__RetentionPolicy *policy) {
    return (struct varve_retention){.all_ns = policy->all_ns,
                                    .hourly_ns = policy->hourly_ns,
                                    .daily_ns = policy->daily_ns,
                                    .weekly_ns = policy->weekly_ns,
                                    .monthly_ns = policy->monthly_ns,
                                    .max_bytes = policy->max_bytes};
}

Wire__Lock wire_from_lock(const struct varve_lock *lock) {
    return *WIRE_NEW(lock, .age_ns = lock->age_ns, .next_age_ns = lock->next_age_ns,
                     .wait_ns = lock->wait_ns);
}

struct varve_lock wire_to_lock(const Wire__Lock *lock) {
    if (!lock) return (struct varve_lock){0};
    return (struct varve_lock){lock->age_ns, lock->next_age_ns, lock->wait_ns};
}

Wire__Region wire_from_region(const struct varve_region *region) {
    return *WIRE_NEW(region, .table = wire_string(region->table), .id = region->id,
                     .from_row = wire_bytes(region->from_row), .to_row = wire_bytes(region->to_row),
                     .live_files = region->live_files, .history_files = region->history_files,
                     .live_bytes = region->live_bytes, .history_bytes = region->history_bytes,
                     .is_dropped = region->is_dropped, .has_is_dropped = true,
                     .server = wire_string(region->server));
}

struct varve_region wire_to_region(const Wire__Region *region) {
    return (struct varve_region){.table = region->table,
                                 .id = region->id,
                                 .from_row = wire_slice(region->from_row),
                                 .to_row = wire_slice(region->to_row),
                                 .live_files = region->live_files,
                                 .history_files = region->history_files,
                                 .live_bytes = region->live_bytes,
                                 .history_bytes = region->history_bytes,
                                 .is_dropped = region->is_dropped,
                                 .server = region->server ? region->server : ""};
}

Wire__Status wire_from_status(const struct varve_status *status) {
    return *WIRE_NEW(status, .is_encrypted = status->is_encrypted, .format = status->format,
                     .created = status->created, .last_commit = status->last_commit,
                     .clock_lead_ns = status->clock_lead_ns, .tables = status->tables,
                     .regions = status->regions, .live_bytes = status->live_bytes,
                     .history_bytes = status->history_bytes, .blob_bytes = status->blob_bytes,
                     .log_bytes = status->log_bytes, .memstore_bytes = status->memstore_bytes,
                     .cache_bytes = status->cache_bytes, .disk_bytes = status->disk_bytes,
                     .disk_free_bytes = status->disk_free_bytes, .is_disk_low = status->is_disk_low,
                     .is_erasing = status->is_erasing, .disk_used_bytes = status->disk_used_bytes,
                     .has_disk_used_bytes = true);
}

struct varve_status wire_to_status(const Wire__Status *status) {
    return (struct varve_status){.is_encrypted = status->is_encrypted,
                                 .format = status->format,
                                 .created = status->created,
                                 .last_commit = status->last_commit,
                                 .clock_lead_ns = status->clock_lead_ns,
                                 .tables = status->tables,
                                 .regions = status->regions,
                                 .live_bytes = status->live_bytes,
                                 .history_bytes = status->history_bytes,
                                 .blob_bytes = status->blob_bytes,
                                 .log_bytes = status->log_bytes,
                                 .memstore_bytes = status->memstore_bytes,
                                 .cache_bytes = status->cache_bytes,
                                 .disk_bytes = status->disk_bytes,
                                 .disk_free_bytes = status->disk_free_bytes,
                                 .is_disk_low = status->is_disk_low,
                                 .is_erasing = status->is_erasing,
                                 .disk_used_bytes = status->disk_used_bytes};
}

Wire__Statistics wire_from_statistics(const struct varve_statistics *statistics) {
    return *WIRE_NEW(
        statistics, .cell_bytes = statistics->cell_bytes,
        .cell_raw_bytes = statistics->cell_raw_bytes, .blob_bytes = statistics->blob_bytes,
        .blob_raw_bytes = statistics->blob_raw_bytes,
        .referenced_bytes = statistics->referenced_bytes, .cache_hits = statistics->cache_hits,
        .cache_misses = statistics->cache_misses, .backlog_files = statistics->backlog_files,
        .backlog_bytes = statistics->backlog_bytes);
}

struct varve_statistics wire_to_statistics(const Wire__Statistics *statistics) {
    return (struct varve_statistics){.cell_bytes = statistics->cell_bytes,
                                     .cell_raw_bytes = statistics->cell_raw_bytes,
                                     .blob_bytes = statistics->blob_bytes,
                                     .blob_raw_bytes = statistics->blob_raw_bytes,
                                     .referenced_bytes = statistics->referenced_bytes,
                                     .cache_hits = statistics->cache_hits,
                                     .cache_misses = statistics->cache_misses,
                                     .backlog_files = statistics->backlog_files,
                                     .backlog_bytes = statistics->backlog_bytes};
}
