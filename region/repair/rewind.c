#include "region/repair/rewind.h"

#include <stdlib.h>

#include "region/catalog_table.h"
#include "region/cell/iter.h"
#include "region/changed_seconds.h"
#include "region/repair/retimed_iter.h"
#include "region/set_state.h"
#include "region/time_pins.h"

struct rewind {
    struct region_set *set;
    struct file_options file_options; /* Writable. */
    struct clock_state clock;
    struct retiming how;
    uint64_t left_expired;
    struct rules *rules; /* These two have the new times. */
    table_list tables;   /* From id 1. */
};

static int64_t mapped(const struct rewind *w, int64_t time) {
    return time_map_apply(&w->how.map, time);
}

/* ---- Finding the jumps ---- */

struct survey {
    struct timeline *timeline;
    vv_error *err;
};

static int survey_family(const struct survey *s, const struct varve_table *t,
                         const struct region *r, uint32_t family) {
    static const struct retiming unchanged;
    struct iter *const cells = retimed_iter(&unchanged, t, r, family, RETIMED_SAME_VERSIONS);
    int found = cells ? cells->ops->seek(cells, NULL, s->err) : vv_fail_memory(s->err);
    for (; found > 0; found = cells->ops->next(cells, s->err)) {
        timeline_add(s->timeline, cells->cell.born);
        timeline_add(s->timeline, cells->cell.died);
    }
    iter_close(cells);
    return found;
}

static int survey_region(void *context, struct varve_table *t, struct region *r) {
    const struct survey *const s = context;
    if (t->id == CATALOG_TABLE) return 0;
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < r->family_count; i++)
        status = survey_family(s, t, r, i);
    return status;
}

static int choose_map(struct rewind *w, vv_error *err) {
    struct survey s = {timeline_new(w->set->created, w->clock.lower_bound), err};
    if (!s.timeline) return vv_fail_memory(err);
    timeline_add(s.timeline, w->set->last_commit); /* It may have left no cell. */
    for (size_t id = CATALOG_TABLE + 1; id < w->set->tables.len; id++)
        for (const struct schema_version *version = w->set->tables.at[id]->schema_version; version;
             version = version->earlier)
            timeline_add(s.timeline, version->since);
    const int status = set_visit_regions(w->set, survey_region, &s);
    if (status == 0)
        w->how.map = timeline_choose_cuts(s.timeline, w->how.true_now,
                                          w->clock.offset > 0 ? w->clock.offset_since : 0);
    free(s.timeline);
    return status;
}

static int note_changed_second(void *context, int64_t second, vv_error *err) {
    (void)err;
    ((struct retiming *)context)->unchanged_since = second + VV_NS_PER_S;
    return 0;
}

/* ---- Tables ---- */

static int map_schema_versions(const struct rewind *w, const struct schema_version *latest,
                               struct schema_version **out, vv_error *err) {
    VEC(const struct schema_version *) all = {0};
    int status = 0;
    for (const struct schema_version *version = latest; status == 0 && version;
         version = version->earlier)
        if (!VEC_PUSH(&all, version)) status = vv_fail_memory(err);
    while (status == 0 && all.len > 0) {
        const struct schema_version *const version = all.at[--all.len];
        status = schema_version_repeat(*out, version, mapped(w, version->since), out, err);
        if (status == 0 && version->fork.parent) (*out)->fork.time = mapped(w, version->fork.time);
    }
    VEC_FREE(&all);
    return status;
}

/* Some neighbouring regions of a table, which the rewind makes into one. */
struct region_span {
    const struct varve_table *table;
    struct region *const *at;
    size_t count;
};

static bool add_file(struct family_store *s, struct sorted_file *file) {
    return !file || family_store_add(s, file, sorted_file_summary(file)->bytes);
}

static int rewrite_family(const struct rewind *w, struct region_span old,
                          const struct varve_table *t, struct region *r, uint32_t family,
                          vv_error *err) {
    const size_t parts = retimed_part_count(old.table);
    struct iter *const merge = merge_iter_new(parts * old.count);
    for (size_t i = 0; merge && i < old.count; i++)
        for (enum retimed_part part = 0; part < parts; part++)
            merge_iter_add(merge, retimed_iter(&w->how, old.table, old.at[i], family, part));
    const struct varve_family *const settings = &t->schema->families[family];
    const struct rewrite job = {
        .file_options = &w->file_options,
        .family = settings,
        .gc_rules = &t->schema_version->gc_rules[family],
        .origin = {t->id, family, settings->version_unit, .through = r->through},
        .input = old.table->parent ? LIFESPANS_NEWER_PART : LIFESPANS_WHOLE,
        .readable = t->schema->no_history
                        ? NULL
                        : &rules_for(w->rules, retention_rule_id(old.table))->readable,
        .from_row = r->from_row,
    };
    struct rewritten files = {0};
    if (rewrite_cells(&job, merge, &files, err) < 0) return vv_error_code(err);
    struct family_store *const s = &r->families[family];
    const bool has_memory = add_file(s, files.live) && add_file(s, files.history);
    rewritten_release(&files, false);
    return has_memory ? 0 : vv_fail_memory(err);
}

static int is_later(void *time, const struct run *run) {
    return sorted_file_summary(run->file)->origin.through >= *(const int64_t *)time;
}

static int add_region(const struct rewind *w, struct region_span old, struct varve_table *t,
                      vv_error *err) {
    const struct region *const first = old.at[0];
    struct region *const r =
        region_new(object_new_id(w->file_options.env), t->id, t->schema->family_count,
                   first->from_row, old.at[old.count - 1]->end_row);
    if (!r || !VEC_PUSH(&t->regions, r)) {
        region_release(r);
        return vv_fail_memory(err);
    }
    r->has_chosen_start = first->has_chosen_start;
    r->through = mapped(w, w->set->last_commit);
    int64_t cut = time_map_first_moved(&w->how.map);
    if (!retimed_rows_move(t) && region_visit_runs(first, is_later, &cut) == 0)
        return region_add_runs(r, first) ? 0 : vv_fail_memory(err);
    for (uint32_t i = 0; i < r->family_count; i++)
        if (rewrite_family(w, old, t, r, i, err) < 0) return vv_error_code(err);
    return 0;
}

static int add_table(struct rewind *w, const struct varve_table *old, vv_error *err) {
    struct schema_version *schema_versions = NULL;
    if (map_schema_versions(w, old->schema_version, &schema_versions, err) < 0) {
        schema_versions_free(schema_versions);
        return vv_error_code(err);
    }
    struct varve_table *const t = table_list_add(&w->tables, old->id, schema_versions);
    if (!t) return vv_fail_memory(err);
    if (old->is_released) return table_set_released(t) ? 0 : vv_fail_memory(err);
    const size_t step = retimed_rows_move(old) ? old->regions.len : 1;
    for (size_t i = 0; i < old->regions.len; i += step)
        if (add_region(w, (struct region_span){old, &old->regions.at[i], step}, t, err) < 0)
            return vv_wrap(err, "table '%s'", old->schema->name);
    return 0;
}

/* ---- The rest of the store's times ---- */

static void map_directory_rule(const struct time_map *map, struct rule *rule) {
    rule->evicted_before = time_map_apply(map, rule->evicted_before);
    for (size_t i = 0; i < rule->lost.len; i++)
        rule->lost.at[i] = time_map_apply_to_end(map, rule->lost.at[i]);
}

static int map_rules(struct rewind *w, vv_error *err) {
    w->rules = rules_copy(w->set->rules);
    if (!w->rules) return vv_fail_memory(err);
    for (size_t i = 0; i < w->rules->list.len; i++) {
        struct readable *const r = &w->rules->list.at[i].readable;
        r->horizon = mapped(w, r->horizon);
        for (size_t j = 0; j < r->kept.len; j++) r->kept.at[j] = mapped(w, r->kept.at[j]);
        while (r->kept.len > 0 && r->kept.at[r->kept.len - 1] >= r->horizon) r->kept.len--;
        struct history_lock *const lock = &w->rules->list.at[i].lock;
        lock->began = mapped(w, lock->began);
        lock->weakened = mapped(w, lock->weakened);
        map_directory_rule(&w->how.map, &w->rules->list.at[i]);
    }
    for (size_t i = 0; i < w->rules->ignores.len; i++) {
        struct ignore_rule *const ignore = &w->rules->ignores.at[i];
        ignore->from = time_map_apply_to_end(&w->how.map, ignore->from);
        ignore->until = time_map_apply_to_end(&w->how.map, ignore->until);
    }
    rules_sort_times(w->rules);
    return 0;
}

/* The least version of a loss's family that may have moved. */
static int64_t first_moved_version(const struct rewind *w, const struct loss *loss) {
    if (loss->table >= w->set->tables.len) return INT64_MIN;
    const struct varve_schema *const schema = w->set->tables.at[loss->table]->schema;
    if (loss->family >= schema->family_count) return INT64_MIN;
    return time_map_first_moved(&w->how.map) /
           version_unit_ns(schema->families[loss->family].version_unit);
}

static void map_lost_blocks(const struct rewind *w, const struct loss *loss, struct buf *out) {
    struct lost_block old = {0};
    const uint8_t *last_filter = NULL;
    for (struct cursor c = cursor_over(loss->blocks); lost_blocks_next(&c, &old);) {
        struct lost_block block = old;
        block.lives.earliest_birth = mapped(w, old.lives.earliest_birth);
        block.lives.latest_birth = mapped(w, old.lives.latest_birth);
        block.lives.latest_death = time_map_apply_to_end(&w->how.map, old.lives.latest_death);
        block.after.born = mapped(w, old.after.born);
        /* Versions that move can change their order, so the block takes in all of that column's. */
        if (old.after.version >= first_moved_version(w, loss))
            block.after.version = block.after.born = INT64_MAX;
        lost_blocks_put(out, &block, old.filter.bits.ptr == last_filter);
        last_filter = old.filter.bits.ptr;
    }
}

static int add_mapped_loss(const struct rewind *w, struct loss loss, struct loss_records *to,
                           vv_error *err) {
    struct buf blocks = {0};
    map_lost_blocks(w, &loss, &blocks);
    loss.blocks = buf_slice(&blocks);
    loss.from = mapped(w, loss.from);
    loss.newest = mapped(w, loss.newest);
    loss.until = time_map_apply_to_end(&w->how.map, loss.until);
    const int status =
        buf_check(&blocks, err) < 0 ? vv_error_code(err) : loss_records_add(to, &loss, err);
    buf_free(&blocks);
    return status;
}

/* With `keeps_old`, each loss is listed under its old times too, which suits either root. */
static int save_losses(const struct rewind *w, bool keeps_old, vv_error *err) {
    const struct loss_records *const old = &w->set->loss_records;
    if (old->losses.len == 0) return 0;
    struct loss_records next = {0};
    int status = 0;
    for (size_t i = 0; status == 0 && i < old->losses.len; i++) {
        const struct loss *const loss = &old->losses.at[i];
        const bool moves = VV_MAX(loss->newest, loss->until) >= time_map_first_moved(&w->how.map);
        if (!moves || (keeps_old && loss->kind != LOSS_BLOB))
            status = loss_records_add(&next, loss, err);
        if (moves && status == 0) status = add_mapped_loss(w, *loss, &next, err);
    }
    if (status == 0) status = loss_records_save(w->file_options.env, &next, err);
    loss_records_free(&next);
    return status;
}

static struct clock_state map_clock(const struct rewind *w) {
    struct clock_state clock = {.lower_bound = mapped(w, w->clock.lower_bound),
                                .sample = w->clock.sample};
    clock.sample.time = clock.lower_bound;
    for (const struct jump *l = w->clock.jumps; l < w->clock.jumps + w->clock.jump_count; l++) {
        const int64_t end = mapped(w, l->end);
        const int64_t length = end - mapped(w, l->end - l->length);
        if (length > 0) clock.jumps[clock.jump_count++] = (struct jump){end, length};
    }
    return clock;
}

static int commit(struct rewind *w, vv_error *err) {
    struct env *const env = w->file_options.env;
    struct root root = {0};
    if (root_load(env, &root, err) < 0) return vv_error_code(err);
    root.created = mapped(w, root.created);
    root.flushed = mapped(w, w->set->last_commit);
    root.copied = mapped(w, root.copied);
    root.clock = map_clock(w);
    /* A varve that does not install the staged rules would thin the new times by the old ones. */
    features_add(&root.features, FEATURE_UNFINISHED_REWIND);
    if (catalog_write(&w->file_options, w->tables.at, w->tables.len, root.clock.lower_bound,
                      &root.catalog, err) < 0 ||
        rules_stage(env, w->rules, root.catalog, err) < 0 || save_losses(w, true, err) < 0 ||
        root_save(env, &root, err) < 0)
        return vv_error_code(err);
    return save_losses(w, false, err);
}

static int check_ready(struct region_set *set, vv_error *err) {
    if (wal_bytes(set->wal) > 0)
        return vv_fail(err, -ENOSPC, "its log could not be flushed; free space on its disk");
    if (set->erasures) return vv_fail(err, -EBUSY, "a purge has not finished; run 'varve gc'");
    if (loss_records_are_pending(&set->loss_records))
        return vv_fail(err, -EBUSY, "a repair has not finished; run 'varve fsck --repair'");
    return features_allow(&set->features, USE_REBUILDING, err);
}

static int rewind_all(struct rewind *w, vv_error *err) {
    if (check_ready(w->set, err) < 0 || choose_map(w, err) < 0) return vv_error_code(err);
    if (w->how.map.count == 0) return 0;
    if (changes_visit(w->set, 0, note_changed_second, &w->how, err) < 0 || map_rules(w, err) < 0)
        return vv_error_code(err);
    for (size_t id = CATALOG_TABLE + 1; id < w->set->tables.len; id++)
        if (add_table(w, w->set->tables.at[id], err) < 0) return vv_error_code(err);
    return commit(w, err);
}

int rewind_store(struct region_set *set, struct env *env, struct rewind_outcome *out,
                 vv_error *err) {
    (void)clock_tick(&set->clock);
    struct rewind w = {
        .set = set,
        .file_options = {env, set->file_options.cache, set->file_options.compress_level, NULL},
        .clock = clock_save(&set->clock),
        .how = {.true_now = env->ops->wall_ns(env), .left_expired = &w.left_expired}};
    const int status = w.how.true_now > VV_NS_PER_DAY
                           ? rewind_all(&w, err)
                           : vv_fail(err, -ERANGE, "the system's clock has not been set");
    if (status == 0)
        *out = (struct rewind_outcome){w.clock.lower_bound - mapped(&w, w.clock.lower_bound),
                                       time_map_first_moved(&w.how.map), w.left_expired};
    table_list_free(&w.tables);
    rules_release(w.rules);
    return status;
}
