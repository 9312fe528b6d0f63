#include "fs/history/who.h"

#include <inttypes.h>
#include <stdlib.h>

#include "fs/core/actors.h"
#include "fs/history/history.h"
#include "table/system_tables.h"

/* A change that is under way when its run ends is committed just after, under the earlier actor. */
#define COMMIT_DELAY_NS VV_NS_PER_S

enum {
    CACHED_ACTORS = 1 << 10
};

struct cached_actor {
    uint32_t number; /* 0 in a free slot. */
    bool is_known;
    enum who_verdict verdict;
    struct actor actor;
};

struct who_matcher {
    const struct rows *rows;
    struct actor_rows actors;
    struct who who;
    int64_t since;
    int64_t run_end;
    struct cached_actor cache[CACHED_ACTORS];
};

static int require_run(const struct actor_rows *actors, uint64_t number, struct run *out,
                       vv_error *err) {
    const int found =
        number > UINT32_MAX ? 0 : actor_rows_get_run(actors, (uint32_t)number, out, err);
    if (found != 0) return VV_MIN(found, 0);
    return vv_fail(err, -ENOENT, "there is no run %" PRIu64 "; see 'varve runs'", number);
}

int who_open(const struct rows *rows, const struct who *who, struct who_matcher **out,
             vv_error *err) {
    struct actor_rows actors;
    struct run run = {0};
    if (actor_rows_find(rows->db, &actors, err) < 0 ||
        (who->run && require_run(&actors, who->run, &run, err) < 0))
        return vv_error_code(err);
    struct who_matcher *const m = calloc(1, sizeof *m);
    if (!m) return vv_fail_memory(err);
    m->rows = rows;
    m->actors = actors;
    m->who = *who;
    m->since = VV_MAX(who->since, run.start - 1);
    m->run_end = run.end;
    *out = m;
    return 0;
}

void who_close(struct who_matcher *m) {
    free(m);
}

int64_t who_since(const struct who_matcher *m) {
    return m->since;
}

int who_get_run(struct who_matcher *m, uint32_t number, struct run *out, vv_error *err) {
    return actor_rows_get_run(&m->actors, number, out, err);
}

/* ---- Actors ---- */

static int judge_actor(const struct who_matcher *m, const struct actor *actor, vv_error *err) {
    const struct who *const who = &m->who;
    if ((who->has_user && actor->uid != who->uid) ||
        (who->program && !actor_has_program(actor, who->program)))
        return WHO_OTHER;
    if (!who->run) return WHO_CHOSEN;
    const int depth = actor_rows_depth_in(&m->actors, actor->run, who->run, err);
    if (depth <= 0) return depth < 0 ? depth : WHO_OTHER;
    return !who->after_exit && actor->exited >> (depth - 1) & 1 ? WHO_AFTER_EXIT : WHO_CHOSEN;
}

static int look_up(struct who_matcher *m, uint32_t number, const struct cached_actor **out,
                   vv_error *err) {
    static const struct cached_actor unknown = {.verdict = WHO_OTHER};
    struct cached_actor *const slot = &m->cache[number % CACHED_ACTORS];
    *out = number == ACTOR_UNKNOWN ? &unknown : slot;
    if ((*out)->number == number) return 0;
    slot->number = 0;
    /* The table may have been made since the matcher was. */
    if (!m->actors.table && actor_rows_find(m->rows->db, &m->actors, err) < 0)
        return vv_error_code(err);
    const int found = actor_rows_get_actor(&m->actors, number, &slot->actor, err);
    const int verdict = found > 0 ? judge_actor(m, &slot->actor, err) : WHO_OTHER;
    if (found < 0 || verdict < 0) return vv_error_code(err);
    slot->number = number;
    slot->is_known = found;
    slot->verdict = (enum who_verdict)verdict;
    return 0;
}

int who_get_actor(struct who_matcher *m, uint32_t number, const struct actor **out, vv_error *err) {
    const struct cached_actor *cached;
    if (look_up(m, number, &cached, err) < 0) return vv_error_code(err);
    if (cached->is_known) *out = &cached->actor;
    return cached->is_known;
}

int who_judge(struct who_matcher *m, uint32_t actor, int64_t time, vv_error *err) {
    if (time <= m->who.since || (m->who.until && time > m->who.until)) return WHO_OTHER;
    if (!who_names_actors(&m->who)) return WHO_CHOSEN;
    const struct cached_actor *cached;
    return look_up(m, actor, &cached, err) < 0 ? vv_error_code(err) : (int)cached->verdict;
}

static int is_after_exit(void *matcher, uint32_t number, const struct actor *actor,
                         int64_t committed, vv_error *err) {
    (void)number, (void)committed;
    const struct who_matcher *const m = matcher;
    const int depth =
        actor->exited ? actor_rows_depth_in(&m->actors, actor->run, m->who.run, err) : 0;
    return depth <= 0 ? depth : (int)(actor->exited >> (depth - 1) & 1);
}

int who_until(struct who_matcher *m, int64_t *out, vv_error *err) {
    *out = m->who.until ? m->who.until : VARVE_FOREVER;
    const int goes_on = m->run_end ? actor_rows_list_actors(&m->actors, is_after_exit, m, err) : 1;
    if (goes_on == 0) *out = VV_MIN(*out, m->run_end + COMMIT_DELAY_NS);
    return VV_MIN(goes_on, 0);
}

/* ---- Inodes ---- */

struct inode_listing {
    who_inode_visitor *visit;
    void *context;
    uint64_t last_id;
};

static int visit_id(struct inode_listing *l, uint64_t id, vv_error *err) {
    if (id == l->last_id || (id != FS_ROOT_ID && id < FS_FIRST_ID)) return 0;
    l->last_id = id;
    return l->visit(l->context, id, err);
}

static int visit_group(void *listing, uint64_t first_id, vv_error *err) {
    int rc = 0;
    for (uint64_t i = 0; rc == 0 && i < RUN_INDEX_GROUP; i++)
        rc = visit_id(listing, first_id + i, err);
    return rc;
}

static int visit_changed(void *listing, const struct varve_column *changed, vv_error *err) {
    return visit_id(listing, rows_id_of(changed->row), err);
}

static int visit_cell(void *listing, const struct varve_cell *cell, struct period period,
                      vv_error *err) {
    (void)period;
    return visit_changed(listing, &cell->column, err);
}

int who_list_inodes(struct who_matcher *m, int64_t as_of, who_inode_visitor *visit, void *context,
                    vv_error *err) {
    struct inode_listing listing = {visit, context, 0};
    if (m->who.run)
        return actor_rows_list_index(&m->actors, m->who.run, visit_group, &listing, err);
    if (m->since >= as_of) return 0;
    struct moment before = {0};
    int rc = moment_pin_nearest(m->rows, moment_before, m->since + 1, &before, err);
    const uint64_t meta = FAMILY_BIT(FAMILY_META);
    const struct history_query all = {{.families = meta, .as_of = as_of}, .within = ALL_TIME};
    if (rc > 0)
        rc = history_list_changes(m->rows, meta, before.time, as_of, visit_changed, &listing, err);
    else if (rc == 0)
        rc = history_scan(m->rows, &all, visit_cell, &listing, err);
    moment_unpin(&before);
    return rc;
}

/* ---- Runs ---- */

bool who_is_running(const struct rows *rows, const struct run *run) {
    return !run->end && (system_tables_are_remote(rows->db) || run_is_supervised(run));
}

struct run_search {
    const struct rows *rows;
    const char *name; /* NULL for the user's last. */
    uint32_t uid;
    bool is_in_branch;
    struct run *best;
    bool is_ambiguous; /* Runs of several users are as good as the best. */
};

/* A run whose end was never recorded counts, or a bare undo would take the one before it. */
static int64_t finish_of(const struct run *run) {
    return VV_MAX(run->start, run->end);
}

/* Of the runs of one name, the user's own come first, and then those of this tree. */
static int rank_of(const struct run_search *s, const struct run *run) {
    return 2 * (run->uid == s->uid) + run_is_of_tree(run, s->rows);
}

/* Programs that work in branches side by side must not get each other's last run. */
static bool may_be_last(const struct run_search *s, const struct run *run) {
    return run->uid == s->uid && !run->is_undo &&
           (!s->is_in_branch || run_is_of_tree(run, s->rows)) && !who_is_running(s->rows, run);
}

/* Anybody can give a run any name, so the newest must not win among different users. */
static void consider_named(struct run_search *s, const struct run *run) {
    const int lead = s->best->number ? rank_of(s, run) - rank_of(s, s->best) : 1;
    if (lead < 0) return;
    s->is_ambiguous = lead == 0 && (s->is_ambiguous || run->uid != s->best->uid);
    *s->best = *run;
}

static int consider(void *context, const struct run *run, vv_error *err) {
    (void)err;
    struct run_search *const s = context;
    if (s->name && strcmp(run->name, s->name) == 0) consider_named(s, run);
    if (!s->name && finish_of(run) > finish_of(s->best) && may_be_last(s, run)) *s->best = *run;
    return 0;
}

int who_find_run(const struct rows *rows, const char *text, uint32_t uid, struct run *out,
                 vv_error *err) {
    struct actor_rows actors;
    if (actor_rows_find(rows->db, &actors, err) < 0) return vv_error_code(err);
    if (!text[strspn(text, "0123456789")])
        return require_run(&actors, strtoull(text, NULL, 10), out, err);
    *out = (struct run){0};
    struct run_search search = {rows, strcmp(text, "last") == 0 ? NULL : text,
                                uid,  branch_name_in(BRANCH_TABLE_PREFIX, rows->table) != NULL,
                                out,  false};
    if (actor_rows_list_runs(&actors, consider, &search, err) < 0) return vv_error_code(err);
    if (search.is_ambiguous)
        return vv_fail(err, -ENOENT,
                       "several users have a run named '%s'; give its number, from 'varve runs'",
                       text);
    if (out->number) return 0;
    if (search.name) return vv_fail(err, -ENOENT, "no run is named '%s'; see 'varve runs'", text);
    return vv_fail(err, -ENOENT, "you have no finished run here; see 'varve runs'");
}
