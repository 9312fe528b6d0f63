/* Makes a closed store whole enough to open, from whatever its files still say. */
#include <stdio.h>

#include "region/catalog/erasures.h"
#include "region/catalog/schema.h"
#include "region/catalog_table.h"
#include "region/repair/inventory.h"
#include "region/repair/repair_state.h"
#include "region/set_state.h"

struct rebuild {
    struct repair_state *repair;
    struct root root;
    bool has_root;
    struct inventory inventory;
    struct log_summary log;
    table_list tables; /* From id 1. */
};

/* Called when a small object has failed to load. If that is damage, sets the object aside and
 * reports the outcome. */
static int give_up_on(struct repair_state *state, enum object_kind kind, uint64_t id,
                      const char *outcome, vv_error *err) {
    const vv_error flaw = *err;
    if (!is_damage(flaw.code)) return vv_error_code(err);
    if (repair_set_aside(state, kind, id, err) < 0) return vv_error_code(err);
    return repair_note(state, kind, id, NULL, err, "%s; %s", flaw.msg, outcome);
}

static int load_root(struct rebuild *b, vv_error *err) {
    struct env *const env = b->repair->file_options.env;
    const int found = root_load(env, &b->root, err);
    b->has_root = found > 0 && b->root.catalog != 0;
    if (b->has_root) return features_allow(&b->root.features, USE_REBUILDING, err);
    if (found >= 0) return vv_fail(err, -ENOENT, "there is no store in this directory");
    if (found == -EPROTONOSUPPORT) {
        /* A newer store must be left alone, so the checksum has to show that this is damage. */
        struct object *o = NULL;
        vv_error ignored;
        if (object_fingerprint_of(env, OBJECT_ROOT, 0) != 0 ||
            object_open_damaged(env, OBJECT_ROOT, 0, &o, &ignored) < 0)
            return found;
        object_close(o);
        vv_error_set(err, -EBADMSG, "bad checksum in the header");
    }
    /* Nothing else tells which features the store holds, so it has to be taken for any. */
    b->root = (struct root){0};
    features_add_all(&b->root.features);
    return give_up_on(b->repair, OBJECT_ROOT, 0, "the other files tell what it did", err);
}

static int drop(struct repair_state *state, enum object_kind kind, const char *outcome,
                vv_error *err) {
    if (give_up_on(state, kind, 0, outcome, err) < 0) return vv_error_code(err);
    return state->is_dry ? 0 : object_try_remove(state->file_options.env, kind, 0, err);
}

static int repair_lists(struct repair_state *state, vv_error *err) {
    if (loss_records_load(state->file_options.env, &state->loss_records, err) < 0 &&
        (drop(state, OBJECT_LOSS_RECORDS, "earlier losses no longer make reads of the past fail",
              err) < 0 ||
         loss_records_add(&state->loss_records, &UNTRACED_LOSS, err) < 0))
        return vv_error_code(err);
    struct erasures *erasures = NULL;
    if (erasures_load(state->file_options.env, &erasures, err) < 0)
        return drop(state, OBJECT_ERASURES, "a purge was under way, and must be run again", err);
    erasures_release(erasures);
    return 0;
}

/* With both copies of the rules gone, some past times may have been thinned, and nothing tells
 * which. The new policy keeps everything, so that no more is lost, and the user is told. */
static int repair_rules(struct rebuild *b, vv_error *err) {
    struct repair_state *const state = b->repair;
    struct rules *rules = NULL;
    /* Until a rewind has finished, the manifests of both clocks lie side by side. */
    if (rules_install_staged(state->file_options.env, b->root.catalog, false, err) == -ENODATA)
        return vv_error_code(err);
    if (rules_load(state->file_options.env, &rules, err) < 0) {
        if (give_up_on(state, OBJECT_RULES, RULES_SPARE,
                       "the policy is now all:forever, without any lock, policy of a directory or "
                       "ignore rule, and times that had been "
                       "thinned show only part of their tree",
                       err) < 0)
            return vv_error_code(err);
        rules = rules_new(VV_MAX(b->root.created, 1));
        if (!rules) return vv_fail_memory(err);
        rules->list.at[RULE_OF_STORE].policy = (struct varve_retention){.all_ns = VARVE_FOREVER};
    }
    const struct readable *readable = &rules_for(rules, rules->tree_table)->readable;
    if (!b->has_root) b->root.created = readable_after(readable, 0);
    const int status = state->is_dry ? 0 : rules_save(state->file_options.env, rules, err);
    rules_release(rules);
    return status;
}

/* For a table whose cells are all that is left of it. */
static int make_up_schema(uint32_t table, struct varve_schema **out, vv_error *err) {
    char names[VARVE_MAX_FAMILIES + 1][sizeof "lost.4294967295"];
    struct varve_family families[VARVE_MAX_FAMILIES];
    for (uint32_t i = 0; i < VARVE_MAX_FAMILIES; i++) {
        (void)snprintf(names[i], sizeof names[i], "f%u", i);
        families[i] = (struct varve_family){.name = names[i], .versions = VARVE_ALL_VERSIONS};
    }
    char *const name = names[VARVE_MAX_FAMILIES];
    (void)snprintf(name, sizeof names[0], "lost.%u", table);
    return schema_new(&(struct varve_schema){name, families, VARVE_MAX_FAMILIES, false}, out, err);
}

/* For a destroyed table, of which only the catalog had a trace. */
static int make_up_destroyed(struct schema_version **out, vv_error *err) {
    static const struct varve_family family = {.name = "none"};
    struct schema_change first = {0};
    if (schema_new(&(struct varve_schema){"varve.destroyed", &family, 1, false}, &first.schema,
                   err) < 0)
        return vv_error_code(err);
    struct schema_version *const made = schema_version_new(NULL, &first);
    *out = made ? schema_version_new(made, &(struct schema_change){.since = 1, .is_drop = true})
                : NULL;
    if (!*out) schema_versions_free(made);
    return 0;
}

/* What tells that a table is still needed. */
struct traces {
    bool has_cells; /* In a sorted file or the log. */
    bool is_read;   /* By a living descendant. */
};

static void find_traces(struct rebuild *b, struct traces *by_table) {
    const struct inventory *const inventory = &b->inventory;
    for (size_t i = 0; i < inventory->files.len; i++)
        if (inventory->files.at[i].file)
            by_table[sorted_file_summary(inventory->files.at[i].file)->origin.table].has_cells =
                true;
    for (size_t id = inventory->schema_versions.len; id-- > 0;) {
        by_table[id].has_cells |= object_ids_have(&b->log.tables, id);
        const struct schema_version *const latest = inventory->schema_versions.at[id];
        const struct schema_version *const made = schema_version_of_fork(latest);
        if (made && made->fork.parent < id && (!latest->is_drop || by_table[id].is_read))
            by_table[made->fork.parent].is_read = true;
    }
}

static int add_table(struct rebuild *b, uint32_t id, struct traces traces, vv_error *err) {
    struct schema_version *latest = b->inventory.schema_versions.at[id];
    b->inventory.schema_versions.at[id] = NULL;
    if (!latest && !traces.has_cells && !traces.is_read &&
        features_have(&b->root.features, FEATURE_CLONES)) {
        if (make_up_destroyed(&latest, err) < 0) return vv_error_code(err);
    } else if (!latest) {
        struct schema_change made_up = {0};
        if (make_up_schema(id, &made_up.schema, err) < 0) return vv_error_code(err);
        latest = schema_version_new(NULL, &made_up);
    }
    struct varve_table *const t = table_list_add(&b->tables, id, latest);
    if (!t) return vv_fail_memory(err);
    if (t->fork.parent && t->fork.parent < id) t->parent = b->tables.at[t->fork.parent - 1];
    const bool is_released = table_is_destroyed(t) && !traces.is_read;
    return !is_released || table_set_released(t) ? 0 : vv_fail_memory(err);
}

/* All come before any is salvaged, since a table's losses are its clones' too. */
static int add_tables(struct rebuild *b, vv_error *err) {
    const size_t count = b->inventory.schema_versions.len;
    struct traces *const traces = calloc(count + 1, sizeof *traces);
    if (!traces) return vv_fail_memory(err);
    find_traces(b, traces);
    int status = 0;
    for (uint32_t id = CATALOG_TABLE + 1; status == 0 && id < count; id++)
        status = add_table(b, id, traces[id], err);
    free(traces);
    return status;
}

/* Returns whether a manifest of the table was missing. */
static int cover_table(struct rebuild *b, struct varve_table *t, vv_error *err) {
    const int has_gap = range_cover(&b->inventory, t, b->root.flushed, err);
    if (has_gap > 0 &&
        repair_note(b->repair, OBJECT_ROOT, 0, NULL, err,
                    "table '%s' lacks a manifest; it is made from the sorted files that are left",
                    t->schema->name) < 0)
        return vv_error_code(err);
    return has_gap;
}

static int repair_tables(struct rebuild *b, vv_error *err) {
    bool has_guessed = false;
    if (add_tables(b, err) < 0) return vv_error_code(err);
    b->repair->tables = &b->tables;
    for (size_t i = 0; i < b->tables.len; i++) {
        struct varve_table *const t = b->tables.at[i];
        if (t->is_released) continue;
        const int has_gap = cover_table(b, t, err);
        if (has_gap < 0 || salvage_table(b->repair, t, err) < 0) return vv_error_code(err);
        has_guessed |= has_gap;
    }
    if (has_guessed && loss_records_add(&b->repair->loss_records, &UNTRACED_LOSS, err) < 0)
        return vv_error_code(err);
    /* The next open removes the files that no manifest lists. */
    for (size_t i = 0; has_guessed && i < b->inventory.files.len; i++) {
        const struct inventory_file *found_file = &b->inventory.files.at[i];
        const bool is_catalog =
            found_file->file &&
            sorted_file_summary(found_file->file)->origin.table == CATALOG_TABLE;
        if (!found_file->is_used && !is_catalog &&
            repair_set_aside(b->repair, OBJECT_SORTED, found_file->id, err) < 0)
            return vv_error_code(err);
        if (!found_file->file &&
            repair_note(b->repair, OBJECT_SORTED, found_file->id, NULL, err,
                        "its end is damaged, so nothing tells what it held; it is left out") < 0)
            return vv_error_code(err);
    }
    return 0;
}

static int settle_times(struct rebuild *b, vv_error *err) {
    struct repair_state *const state = b->repair;
    state->time = VV_MAX(b->inventory.latest, b->root.clock.lower_bound) + 1;
    if (logs_repair(state, b->root.flushed, &b->log, err) < 0 || repair_rules(b, err) < 0)
        return vv_error_code(err);
    state->time = VV_MAX(state->time, b->log.last + 1);
    if (!b->has_root) {
        const int64_t in_files = VV_MAX(b->inventory.latest_commit, b->root.created);
        b->root.flushed = b->log.first ? VV_MIN(in_files, b->log.first - 1) : in_files;
    }
    b->root.clock.lower_bound = state->time;
    return 0;
}

static int rebuild(struct rebuild *b, vv_error *err) {
    struct repair_state *const state = b->repair;
    if (load_root(b, err) < 0 || repair_lists(state, err) < 0 ||
        inventory_take(state, &b->inventory, err) < 0 || settle_times(b, err) < 0 ||
        inventory_add_log(&b->inventory, &b->log, b->root.flushed, err) < 0 ||
        repair_tables(b, err) < 0)
        return vv_error_code(err);
    if (state->is_dry) return 0;
    /* It would mount as a new store, and its next collection would remove the packs too. */
    if (b->tables.len == 0)
        return vv_fail(err, -ENODATA, "no table is left of it; copy a replica to a new directory");
    if (root_save_losses(state->file_options.env, &b->root, &state->loss_records, err) < 0 ||
        catalog_write(&state->file_options, b->tables.at, b->tables.len, state->time,
                      &b->root.catalog, err) < 0)
        return vv_error_code(err);
    return root_save(state->file_options.env, &b->root, err);
}

int rebuild_store(struct repair_state *state, vv_error *err) {
    struct rebuild b = {.repair = state};
    const int status = rebuild(&b, err);
    state->tables = NULL;
    table_list_free(&b.tables);
    VEC_FREE(&b.log.tables);
    buf_free(&b.log.clones);
    inventory_free(&b.inventory);
    return status;
}
