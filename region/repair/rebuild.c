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
        rules->list.at[RULE_OF_STORE].policy = (struct varve_policy){.all_ns = VARVE_FOREVER};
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

/* Returns whether a manifest of the table was missing. */
static int cover_table(struct rebuild *b, uint32_t id, vv_error *err) {
    struct schema_version *const found = b->inventory.schema_versions.at[id];
    b->inventory.schema_versions.at[id] = NULL;
    struct schema_change made_up = {0};
    if (!found && make_up_schema(id, &made_up.schema, err) < 0) return vv_error_code(err);
    struct varve_table *const t =
        table_list_add(&b->tables, id, found ? found : schema_version_new(NULL, &made_up));
    if (!t) return vv_fail_memory(err);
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
    for (uint32_t id = CATALOG_TABLE + 1; id < b->inventory.schema_versions.len; id++) {
        const int has_gap = cover_table(b, id, err);
        if (has_gap < 0 || salvage_table(b->repair, b->tables.at[id - 1], err) < 0)
            return vv_error_code(err);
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
    int64_t first_logged = 0;
    int64_t last_logged = 0;
    state->time = VV_MAX(b->inventory.latest, b->root.clock.lower_bound) + 1;
    if (logs_repair(state, b->root.flushed, &first_logged, &last_logged, err) < 0 ||
        repair_rules(b, err) < 0)
        return vv_error_code(err);
    state->time = VV_MAX(state->time, last_logged + 1);
    if (!b->has_root) {
        const int64_t in_files = VV_MAX(b->inventory.latest_commit, b->root.created);
        b->root.flushed = first_logged ? VV_MIN(in_files, first_logged - 1) : in_files;
    }
    b->root.clock.lower_bound = state->time;
    return 0;
}

static int rebuild(struct rebuild *b, vv_error *err) {
    struct repair_state *const state = b->repair;
    if (load_root(b, err) < 0 || repair_lists(state, err) < 0 ||
        inventory_take(state, &b->inventory, err) < 0 || settle_times(b, err) < 0 ||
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
    table_list_free(&b.tables);
    inventory_free(&b.inventory);
    return status;
}
