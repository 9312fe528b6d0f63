#include "table/clone_sizes.h"

#include "base/bisect.h"
#include "region/catalog/table_handle.h"
#include "region/retention/thinning.h"
#include "table/db.h"
#include "table/holders.h"
#include "table/snapshots.h"

/* A holder is a living clone's place in the list of those, plus 1. */

struct held_time {
    int64_t time;
    blob_mark holder;
};

/* Who reads the cells of one table. */
struct readers {
    blob_mark itself;      /* HELD_BY_NONE unless it is a living clone. */
    blob_mark of_latest;   /* The descendant that reads the most of them, */
    int64_t latest;        /* which is up to this commit. */
    int64_t second_latest; /* Up to this one, another does too. */
};

struct sizing {
    struct varve *db;
    VEC(struct varve_table *) clones;
    VEC(struct readers) readers; /* By table. */
    VEC(struct held_time) forks; /* In order, and each time once. */
    struct rules *rules;         /* What would be kept if there were no clones. */
};

static void add_descendant(struct readers *r, blob_mark holder, int64_t time) {
    r->second_latest = VV_MAX(r->second_latest, VV_MIN(r->latest, time));
    if (time <= r->latest) return;
    r->latest = time;
    r->of_latest = holder;
}

static bool add_clone(struct sizing *s, struct varve_table *t) {
    if (!VEC_PUSH(&s->clones, t)) return false; /* NOLINT(bugprone-sizeof-expression) */
    const blob_mark holder = (blob_mark)VV_MIN(s->clones.len, HELD_BY_SEVERAL);
    s->readers.at[t->id].itself = holder;
    int64_t time = VARVE_FOREVER;
    for (const struct varve_table *child = t; child->parent; child = child->parent) {
        time = VV_MIN(time, child->fork.time);
        add_descendant(&s->readers.at[child->parent->id], holder, time);
        if (!VEC_PUSH(&s->forks, ((struct held_time){time, holder}))) return false;
    }
    return true;
}

static int compare_times(const void *left, const void *right) {
    return VV_ORDER(((const struct held_time *)left)->time,
                    ((const struct held_time *)right)->time);
}

static void join_equal_forks(struct sizing *s) {
    VEC_SORT(&s->forks, compare_times);
    size_t count = 0;
    for (size_t i = 0; i < s->forks.len; i++) {
        struct held_time *const last = count > 0 ? &s->forks.at[count - 1] : NULL;
        if (last && last->time == s->forks.at[i].time)
            last->holder = holders_join(last->holder, s->forks.at[i].holder);
        else
            s->forks.at[count++] = s->forks.at[i];
    }
    s->forks.len = count;
}

static int find_clones(struct sizing *s, vv_error *err) {
    struct varve_table *t = NULL;
    for (uint32_t id = 0; (t = region_set_table(s->db->regions, id)) != NULL; id++)
        if (!VEC_PUSH(&s->readers, (struct readers){0}) ||
            (t->parent && !t->schema_version->is_drop && !add_clone(s, t)))
            return vv_fail_memory(err);
    join_equal_forks(s);
    return 0;
}

static int plan_without_forks(struct sizing *s, vv_error *err) {
    time_list named = {0};
    const struct thinning how = {.named = &named, .omits_forks = true};
    int status = snapshots_get_times(s->db, &named, err);
    if (status == 0) status = thinning_plan(s->db->regions, &how, &s->rules, err);
    VEC_FREE(&named);
    return status;
}

/* A fork time is kept for all tables alike, as a snapshot is. */
static blob_mark holder_by_time(const struct sizing *s, const struct stored_put *put) {
    if (reclaim_is_needed(s->rules, put)) return HELD_BY_SEVERAL;
    if (put->is_destroyed || put->table->schema->no_history) return HELD_BY_NONE;
    size_t i = 0;
    BISECT(i, s->forks.len, s->forks.at[i].time < put->cell->committed);
    blob_mark holder = HELD_BY_NONE;
    for (; holder != HELD_BY_SEVERAL && i < s->forks.len && s->forks.at[i].time < put->cell->ended;
         i++)
        holder = holders_join(holder, s->forks.at[i].holder);
    return holder;
}

/* Who would have to go for the cell to go with its table, whatever times are kept. */
static blob_mark holder_by_table(const struct sizing *s, const struct stored_put *put) {
    const struct varve_table *const t = put->table;
    if (!t->parent || t->id >= s->readers.len) return HELD_BY_SEVERAL;
    const struct readers *const r = &s->readers.at[t->id];
    if (put->cell->committed <= r->second_latest) return HELD_BY_SEVERAL;
    if (r->itself == HELD_BY_NONE && !table_is_destroyed(t)) return HELD_BY_SEVERAL;
    return holders_join(r->itself, put->cell->committed <= r->latest ? r->of_latest : HELD_BY_NONE);
}

static blob_mark holder_of(void *context, const struct stored_put *put) {
    const blob_mark by_time = holder_by_time(context, put);
    if (by_time == HELD_BY_NONE) return HELD_BY_NONE;
    const blob_mark by_table = holder_by_table(context, put);
    return by_table != HELD_BY_SEVERAL ? by_table : by_time;
}

static int add_if_shown(void *bytes, const struct stored_put *put, vv_error *err) {
    (void)err;
    const struct varve_cell *const cell = put->cell;
    if (cell->ended == VARVE_FOREVER)
        *(uint64_t *)bytes += cell->column.row.len + cell->column.qualifier.len +
                              (cell->is_blob ? cell->blob.size : cell->value.len);
    return 0;
}

static int visit_all(struct sizing *s, clone_size_visitor *visit, void *context, vv_error *err) {
    uint64_t *held = NULL;
    int status = plan_without_forks(s, err);
    if (status == 0) status = holders_measure(s->db, holder_of, s, &held, err);
    for (size_t i = 0; status == 0 && i < s->clones.len; i++) {
        struct clone_size size = {.table = s->clones.at[i]->schema->name,
                                  .exclusive_bytes = i + 1 < HELD_BY_SEVERAL ? held[i + 1] : 0};
        status = reclaim_visit_table(s->clones.at[i], add_if_shown, &size.changed_bytes, err);
        if (status == 0) status = visit(context, &size);
    }
    free(held);
    return status;
}

int clone_sizes_visit(struct varve *db, clone_size_visitor *visit, void *context, vv_error *err) {
    struct system_view view;
    if (system_view_open(db, SYSTEM_VIEW_TO_READ, &view, err) < 0) return vv_error_code(err);
    struct sizing s = {.db = view.db};
    int status = find_clones(&s, err);
    if (status == 0 && s.clones.len > 0) status = visit_all(&s, visit, context, err);
    rules_release(s.rules);
    VEC_FREE(&s.clones);
    VEC_FREE(&s.readers);
    VEC_FREE(&s.forks);
    return system_view_close(&view, status, err);
}
