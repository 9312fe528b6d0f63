#include "fs/history/who.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/vec.h"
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
    struct actor_rows actors;
    const char *name;
    uint32_t uid;
    struct run_filter filter;
    VEC(uint32_t) named; /* Oldest first. */
    struct run *best;
};

/* A run whose end was never recorded counts, or a bare undo would take the one before it. */
static int64_t finish_of(const struct run *run) {
    return VV_MAX(run->start, run->end);
}

/* Programs that work in branches side by side must not get each other's last run. */
static bool may_be_last(const struct run_search *s, const struct run *run) {
    const bool is_in_branch = branch_name_in(BRANCH_TABLE_PREFIX, s->rows->table) != NULL;
    return run->uid == s->uid && !run->is_undo && (!is_in_branch || run_is_of_tree(run, s->rows)) &&
           !who_is_running(s->rows, run);
}

static int consider_as_last(void *context, const struct run *run, vv_error *err) {
    (void)err;
    struct run_search *const s = context;
    if (finish_of(run) > finish_of(s->best) && may_be_last(s, run)) *s->best = *run;
    return 0;
}

static int note_if_named(void *context, const struct run *run, vv_error *err) {
    struct run_search *const s = context;
    if (strcmp(run->name, s->name) != 0 || VEC_PUSH(&s->named, run->number)) return 0;
    return vv_fail_memory(err);
}

/* Of the runs of one name, the user's own come first, and then those of this tree. */
static int rank_of(const struct run_search *s, const struct run *run) {
    return 2 * (run->uid == s->uid) + run_is_of_tree(run, s->rows);
}

/* Anybody can give a run any name, so the newest must not win among different users. The filter is
 * costly, so it is asked only about a run that would change the outcome. */
static int choose_among_named(const struct run_search *s, vv_error *err) {
    bool is_ambiguous = false;
    for (size_t i = s->named.len; i-- > 0;) {
        struct run run;
        int counts = actor_rows_get_run(&s->actors, s->named.at[i], &run, err);
        if (counts < 0) return counts;
        if (counts == 0) continue;
        const int lead = s->best->number ? rank_of(s, &run) - rank_of(s, s->best) : 1;
        if (lead < 0 || (lead == 0 && (is_ambiguous || run.uid == s->best->uid))) continue;
        if (run.uid != s->uid && s->filter.may_name)
            counts = s->filter.may_name(s->filter.context, run.number, err);
        if (counts < 0) return counts;
        if (counts == 0) continue;
        is_ambiguous = lead == 0;
        if (lead > 0) *s->best = run;
    }
    const char *const hint = s->filter.may_name ? "varve log --who" : "varve runs";
    if (is_ambiguous)
        return vv_fail(err, -ENOENT,
                       "several users have a run named '%s'; give its number, from '%s'", s->name,
                       hint);
    if (s->best->number) return 0;
    return vv_fail(err, -ENOENT, "no run%s is named '%s'; see '%s'",
                   s->filter.may_name ? " of yours, or with a change there that you may see," : "",
                   s->name, hint);
}

int who_find_run(const struct rows *rows, const char *text, uint32_t uid, struct run_filter filter,
                 struct run *out, vv_error *err) {
    struct run_search s = {.rows = rows, .name = text, .uid = uid, .filter = filter, .best = out};
    if (actor_rows_find(rows->db, &s.actors, err) < 0) return vv_error_code(err);
    if (!text[strspn(text, "0123456789")])
        return require_run(&s.actors, strtoull(text, NULL, 10), out, err);
    *out = (struct run){0};
    if (strcmp(text, "last") == 0) {
        if (actor_rows_list_runs(&s.actors, consider_as_last, &s, err) < 0)
            return vv_error_code(err);
        if (out->number) return 0;
        return vv_fail(err, -ENOENT, "you have no finished run here; see 'varve runs'");
    }
    int rc = actor_rows_list_runs(&s.actors, note_if_named, &s, err);
    if (rc >= 0) rc = choose_among_named(&s, err);
    VEC_FREE(&s.named);
    return rc;
}
