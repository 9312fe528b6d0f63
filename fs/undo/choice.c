#include "fs/undo/choice.h"

#include "fs/history/who_diff.h"
#include "fs/undo/id_map.h"
#include "fs/undo/name_history.h"

/* An undo or a merge keeps a snapshot just after its start and one just before its end, so that it
 * can be undone under any policy. */
static void use_kept_ends(struct choice *c, const struct run *undo) {
    const int64_t before = moment_from(c->rows, undo->start);
    const int64_t after = moment_before(c->rows, undo->end + 1);
    if (before >= after || c->span.from > before || c->span.until <= after) return;
    c->span = (struct period){before + 1, after + 1};
    c->has_kept_ends = true;
    c->may_lack_changes = false;
}

static int find_span(struct choice *c, const struct who *who, vv_error *err) {
    struct run run = {0};
    if (who->run && who_get_run(c->window.matcher, who->run, &run, err) < 0)
        return vv_error_code(err);
    c->span.from = who_since(c->window.matcher) + 1;
    c->span.until = who->until ? who->until + 1 : VARVE_FOREVER;
    if (run.end && (!who->after_exit || run_is_undo_or_merge(&run)))
        c->span.until = VV_MIN(c->span.until, run.end + 1);

    const int is_thinned = history_diff_is_partial(c->rows, who, err);
    if (is_thinned < 0) return is_thinned;
    /* If it does not matter who made them, the changes after a kept time are all there in sum. */
    c->may_lack_changes = is_thinned && (c->names_actors || c->window.start.time != who->since);
    if (run_is_undo_or_merge(&run) && run.end) use_kept_ends(c, &run);
    return 0;
}

int choice_open(const struct rows *rows, const struct who *who, struct choice *out, vv_error *err) {
    return choice_open_at(rows, who, VARVE_PRESENT, out, err);
}

int choice_open_at(const struct rows *rows, const struct who *who, int64_t present,
                   struct choice *out, vv_error *err) {
    out->rows = rows;
    out->names_actors = who_names_actors(who);
    if (who_window_open(rows, who, &out->window, err) < 0 ||
        moment_pin(rows, present, &out->present, err) < 0 ||
        retained_open(rows, out->present.time, &out->retained, err) < 0 ||
        find_span(out, who, err) < 0)
        return vv_error_code(err);
    /* The window rounds down to a readable time, and its actors may have been thinned away. */
    const int64_t end = out->span.until == VARVE_FOREVER ? 0 : out->span.until - 1;
    const int64_t last = VV_MIN(VV_MAX(out->window.last.time + 1, end), out->present.time);
    return moment_pin(rows, VV_MIN(moment_from(rows, last), out->present.time), &out->horizon, err);
}

void choice_close(struct choice *choice) {
    retained_close(&choice->retained);
    moment_unpin(&choice->horizon);
    moment_unpin(&choice->present);
    who_window_close(&choice->window);
}

static int judge_commit(struct choice *c, uint32_t actor, int64_t time, vv_error *err) {
    const int verdict = who_judge(c->window.matcher, actor, time, err);
    if (verdict < 0) return verdict;
    if (verdict == WHO_AFTER_EXIT && c->window.takes_after_exit) return BY_CHOSEN;
    c->has_seen_after_exit |= verdict == WHO_AFTER_EXIT;
    return verdict == WHO_CHOSEN ? BY_CHOSEN : BY_OTHER;
}

int choice_judge(struct choice *choice, const struct timeline_step *step, vv_error *err) {
    const struct period span = choice->span;
    if (step->time < span.from) return BY_OTHER;
    if (step->before == step->time - 1) return judge_commit(choice, step->actor, step->time, err);
    if (step->before + 1 >= span.until) return BY_OTHER;
    if (step->is_start) {
        /* Nothing older is readable, so only the actor of the last change is left to go by. */
        const int author =
            choice->names_actors ? judge_commit(choice, step->new.actor, span.from, err) : BY_OTHER;
        return author == BY_CHOSEN ? BY_EITHER : author;
    }
    if (step->before + 1 < span.from || step->time >= span.until) return BY_EITHER;
    if (!choice->names_actors) return BY_CHOSEN;
    if (!choice->has_kept_ends) return BY_EITHER;
    return step->is_change ? judge_commit(choice, step->new.actor, step->time, err) : BY_CHOSEN;
}

/* ---- What directories do not keep ---- */

struct ignoring {
    struct retained *retained;
    int64_t time;
    bool is_ignored;
};

/* A directory that has only been renamed to an ignored name must not take its files out of reach.
 */
static int note_name(void *context, const struct timeline_name *name, vv_error *err) {
    struct ignoring *const i = context;
    const int64_t times[] = {i->time, name->since};
    for (size_t at = 0; i->is_ignored && at < VV_COUNT(times); at++) {
        const struct fs_ref dir = {name->name.dir, times[at]};
        const int rc = dir.id ? retained_would_ignore(i->retained, dir, i->time, err) : 0;
        if (rc < 0) return rc;
        i->is_ignored = rc;
    }
    return 0;
}

int choice_is_ignored(struct choice *choice, const struct timeline_step *step, vv_error *err) {
    if (retained_is_uniform_at(&choice->retained, step->time)) return 0;
    struct ignoring i = {&choice->retained, step->time, true};
    for (size_t at = 0; at < step->left.len; at++)
        if (note_name(&i, step->left.at[at], err) < 0) return vv_error_code(err);
    if (timeline_list_names(step, note_name, &i, err) < 0) return vv_error_code(err);
    choice->has_seen_ignored |= i.is_ignored;
    return i.is_ignored;
}

int choice_is_ignored_now(struct choice *choice, uint64_t dir, vv_error *err) {
    const int state =
        retained_state_of(&choice->retained, (struct fs_ref){dir, choice->present.time}, err);
    choice->has_seen_ignored |= state == RETAINED_IGNORED;
    return state < 0 ? state : state == RETAINED_IGNORED;
}

int choice_has_kept(struct choice *choice, uint64_t id, struct period period, vv_error *err) {
    if (!retained_may_have_expired(&choice->retained, period.until - 1)) return 1;
    period_list lost = {0};
    retained_count_ignored(&choice->retained, IGNORED_AS_KEPT);
    const int rc = retained_lost_of_file(&choice->retained, id, &lost, err);
    const bool has_kept = moment_outside_from(&lost, period.from) < period.until;
    VEC_FREE(&lost);
    return rc < 0 ? rc : has_kept;
}

/* ---- What a purge has taken ---- */

/* A purge leaves the directory's old attributes, and so does its policy. They still say when a name
 * came or went, and who did it, although no entry begins or ends at that time any more. */
struct purge_search {
    struct choice *choice;
    uint64_t dir;
    struct id_map entry_times;
    struct fs_attr newer;
    int64_t newer_time;
};

static int note_entry(void *context, const struct name_holder *holder, vv_error *err) {
    struct purge_search *const s = context;
    if (id_map_set(&s->entry_times, (uint64_t)holder->period.from, true, err) < 0)
        return vv_error_code(err);
    return id_map_set(&s->entry_times, (uint64_t)holder->period.until, true, err);
}

static int find_unexplained(void *context, const struct varve_cell *cell, struct period period,
                            vv_error *err) {
    struct purge_search *const s = context;
    struct fs_attr attr = {0};
    if (rows_decode_attr(cell, &attr, err) < 0) return vv_error_code(err);
    const bool is_one_name = attr.size + 1 == s->newer.size || attr.size == s->newer.size + 1;
    int author = BY_OTHER;
    if (s->newer_time && is_one_name && !id_map_get(&s->entry_times, (uint64_t)s->newer_time))
        author = judge_commit(s->choice, s->newer.actor, s->newer_time, err);
    const struct fs_ref before = {s->dir, s->newer_time - 1};
    s->newer = attr;
    s->newer_time = period.from;
    if (author != BY_CHOSEN) return VV_MIN(author, 0);
    const int state = retained_state_of(&s->choice->retained, before, err);
    if (state < 0) return state;
    s->choice->has_seen_ignored |= state == RETAINED_IGNORED;
    if (state == RETAINED_IGNORED) return MISSING_NONE;
    return state == RETAINED_EXPIRED ? MISSING_EXPIRED : MISSING_PURGED;
}

int choice_find_missing_name(struct choice *choice, uint64_t dir, vv_error *err) {
    const struct period within = choice_period(choice);
    const struct fs_ref file = {dir, choice->present.time};
    int rc = rows_has_purge_mark(choice->rows, dir, within.from, err);
    if (rc == 0) rc = retained_may_have_expired(&choice->retained, within.from);
    if (rc <= 0) return rc;
    struct purge_search s = {.choice = choice, .dir = dir};
    rc = name_history_scan_directory(choice->rows, file, within, note_entry, &s, err);
    if (rc == 0)
        rc = history_scan_meta(choice->rows, file, ROWS_ATTR, within, find_unexplained, &s, err);
    id_map_free(&s.entry_times);
    return rc;
}
