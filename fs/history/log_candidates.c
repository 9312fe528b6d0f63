#include "fs/history/log_candidates.h"

#include "fs/history/compare.h"
#include "fs/history/discarded.h"
#include "fs/history/file_versions.h"
#include "fs/history/history.h"
#include "fs/history/log_inodes.h"
#include "fs/history/sorter.h"
#include "fs/history/timeline.h"

struct search {
    const struct rows *rows;
    const struct log_request *request;
    struct who_window *window;
    int64_t since;
    int64_t as_of;
    struct dir_links *links;
    struct retained *retained;
    candidate_visitor *visit;
    void *context;
    vv_error *err;

    struct discarded_times *discarded; /* NULL if nothing can have been. */
    struct sorter *sorter;
    struct candidate last; /* Visited. Its names are not valid. */
    struct link_name last_name;
};

/* ---- Records ---- */

static void put_name(struct buf *record, struct fs_name name) {
    buf_put_u64(record, name.dir);
    sorter_put_string(record, name.dir ? name.name : "");
}

static struct fs_name take_name(struct cursor *record) {
    const uint64_t dir = cursor_u64(record);
    return (struct fs_name){dir, sorter_take_string(record)};
}

/* Every event but a departure offers the content of its time. */
static int offers_what_is_gone(const struct search *s, const struct candidate *candidate,
                               vv_error *err) {
    if (!s->discarded || candidate->is_directory || candidate->kind == CANDIDATE_LEFT) return 0;
    return discarded_times_have(s->discarded, (struct fs_ref){candidate->id, candidate->time}, err);
}

static int add(const struct search *s, const struct candidate *candidate, vv_error *err) {
    if (candidate->time <= s->since || candidate->time > s->as_of ||
        (s->request->only_deletions && candidate->kind != CANDIDATE_LEFT))
        return 0;
    const int is_wanted = who_window_chooses(s->window, candidate->actor, err);
    if (is_wanted <= 0) return is_wanted;
    const int is_gone = offers_what_is_gone(s, candidate, err);
    if (is_gone) return VV_MIN(is_gone, 0);
    struct buf *const record = sorter_new_record(s->sorter);
    buf_put_u64(record, (uint64_t)candidate->time);
    buf_put_u64(record, candidate->id);
    buf_put_u8(record, (uint8_t)candidate->kind);
    put_name(record, candidate->name);
    put_name(record, candidate->far_name);
    buf_put_u8(record, candidate->is_directory);
    buf_put_varint(record, candidate->size);
    buf_put_varint(record, candidate->actor);
    buf_put_varint(record, (uint64_t)(candidate->time - candidate->before));
    return sorter_add(s->sorter, err);
}

static int visit_record(void *context, vv_slice record, vv_error *err) {
    struct search *const s = context;
    struct cursor c = cursor_over(record);
    struct candidate candidate = {.time = (int64_t)cursor_u64(&c)};
    candidate.id = cursor_u64(&c);
    candidate.kind = (enum candidate_kind)cursor_u8(&c);
    candidate.name = take_name(&c);
    candidate.far_name = take_name(&c);
    candidate.is_directory = cursor_u8(&c);
    candidate.size = cursor_varint(&c);
    candidate.actor = (uint32_t)cursor_varint(&c);
    candidate.before = candidate.time - (int64_t)cursor_varint(&c);
    /* Unsaved writes can be found in two ways, which need not agree on the actor. */
    const bool is_repeat = candidate.time == s->last.time && candidate.id == s->last.id &&
                           candidate.kind == s->last.kind &&
                           same_name(candidate.name, link_name_of(&s->last_name));
    s->last = candidate;
    link_name_set(&s->last_name, candidate.name);
    return is_repeat ? 0 : s->visit(s->context, &candidate, err);
}

/* ---- One inode ---- */

struct inode_search {
    const struct search *search;
    struct candidate candidate; /* That is being added for each of some names. */
    uint32_t writer;            /* Who last changed the content. A save is theirs. */
    int64_t unsaved_time;       /* Of the last write, or 0 if a save has followed. */
    int64_t changed_time;       /* Of the last change of any kind. */
};

static int add_for_name(void *context, const struct timeline_name *name, vv_error *err) {
    struct inode_search *const i = context;
    if (i->candidate.kind == CANDIDATE_WRITTEN && i->unsaved_time <= name->since) return 0;
    i->candidate.name = name->name;
    return add(i->search, &i->candidate, err);
}

static void describe(struct inode_search *i, enum candidate_kind kind, int64_t time,
                     const struct fs_attr *attr, uint32_t actor) {
    i->candidate = (struct candidate){.time = time,
                                      .before = time - 1,
                                      .id = attr->id,
                                      .kind = kind,
                                      .is_directory = S_ISDIR(attr->mode),
                                      .size = attr->size,
                                      .actor = actor};
}

/* Returns whether the step's writer takes over from one whose writes would otherwise not show. */
static int is_takeover(const struct inode_search *i, const struct timeline_step *step,
                       vv_error *err) {
    if (!step->is_written || step->actor == i->writer) return 0;
    const int is_shown = who_window_chooses(i->search->window, step->actor, err);
    return is_shown < 0 ? is_shown : !is_shown;
}

/* Their time is that of the last change before the step, as for an unsaved version. */
static int add_unsaved_writes(struct inode_search *i, const struct timeline_step *step,
                              vv_error *err) {
    if (i->unsaved_time == 0) return 0;
    describe(i, CANDIDATE_WRITTEN, i->changed_time, &step->old, i->writer);
    int rc = is_takeover(i, step, err);
    if (rc > 0) return timeline_list_old_names(step, add_for_name, i, err);
    for (size_t at = 0; rc == 0 && at < step->left.len; at++)
        rc = add_for_name(i, step->left.at[at], err);
    return rc;
}

/* The first of the names that leave and the first of those that arrive are a rename. */
static int add_names(struct inode_search *i, const struct timeline_step *step,
                     enum candidate_kind kind, vv_error *err) {
    const timeline_names *const near = kind == CANDIDATE_LEFT ? &step->left : &step->arrived;
    const timeline_names *const far = kind == CANDIDATE_LEFT ? &step->arrived : &step->left;
    for (size_t at = 0; at < near->len; at++) {
        const bool is_rename = at == 0 && far->len > 0;
        describe(i, kind, step->time,
                 kind == CANDIDATE_LEFT && !is_rename ? &step->old : &step->new, step->actor);
        i->candidate.before = step->before;
        if (is_rename) i->candidate.far_name = far->at[0]->name;
        if (add_for_name(i, near->at[at], err) < 0) return vv_error_code(err);
    }
    return 0;
}

static void note_writes(struct inode_search *i, const struct timeline_step *step) {
    if (step->is_start) {
        /* Only a write, or a touch, sets both times at once. */
        i->writer = same_timespec(step->new.mtime, step->new.ctime) ? step->new.actor : 0;
    } else if (step->is_written || step->old.id == 0) {
        i->writer = step->actor;
    }
    if (step->is_written) i->unsaved_time = step->time;
    if (step->is_saved) i->unsaved_time = 0;
    if (step->is_change) i->changed_time = step->time;
}

static int add_step(void *context, const struct timeline_step *step, vv_error *err) {
    struct inode_search *const i = context;
    if (add_unsaved_writes(i, step, err) < 0 || add_names(i, step, CANDIDATE_LEFT, err) < 0 ||
        add_names(i, step, CANDIDATE_ARRIVED, err) < 0)
        return vv_error_code(err);
    note_writes(i, step);
    /* What a new inode holds is part of its arrival. */
    describe(i, CANDIDATE_SAVED, step->time, &step->new, i->writer);
    if (step->is_saved && step->old.id && timeline_list_names(step, add_for_name, i, err) < 0)
        return vv_error_code(err);
    describe(i, CANDIDATE_ATTRIBUTES, step->time, &step->new, step->actor);
    return step->has_new_attributes ? timeline_list_names(step, add_for_name, i, err) : 0;
}

static int add_inode(const struct search *s, uint64_t id, vv_error *err) {
    period_list lost = {0};
    int rc = retained_lost_of_file(s->retained, id, &lost, err);
    if (rc == 0)
        rc = timeline_walk_thinned(s->rows, (struct fs_ref){id, s->as_of}, s->since, &lost,
                                   add_step, &(struct inode_search){.search = s}, err);
    VEC_FREE(&lost);
    return rc;
}

/* ---- When a directory above the path is renamed ---- */

/* Of the rename that moved the directory, or one above it, at that time. */
static int find_mover(const struct search *s, struct fs_ref dir, uint32_t *out, vv_error *err) {
    for (unsigned steps = 0; steps < ROWS_MAX_CLIMB && dir.id != FS_ROOT_ID; steps++) {
        struct dir_link link;
        const int found = dir_links_latest(s->links, dir, &link, err);
        if (found <= 0) return found;
        if (link.period.from == dir.as_of) return timeline_get_actor(s->rows, dir, out, err);
        dir.id = link.name.dir;
    }
    return 0;
}

static int add_at(const struct search *s, struct candidate *candidate, vv_error *err) {
    const struct fs_ref file = {candidate->id, candidate->time};
    const struct fs_ref dir = {candidate->name.dir, candidate->time};
    const int state = retained_state_of(s->retained, dir, err);
    if (state != RETAINED_KEPT) return VV_MIN(state, 0);
    struct fs_attr attr;
    candidate->before = candidate->time - 1;
    if (history_get_attr(s->rows, file, &attr, err) < 0) return vv_error_code(err);
    candidate->is_directory = S_ISDIR(attr.mode);
    candidate->size = attr.size;
    int rc = 0;
    if (candidate->kind != CANDIDATE_WRITTEN)
        rc = find_mover(s, dir, &candidate->actor, err);
    else if (same_timespec(attr.mtime, attr.ctime))
        rc = timeline_get_actor(s->rows, file, &candidate->actor, err);
    return rc < 0 ? rc : add(s, candidate, err);
}

/* Adds one end of a binding, if the inode kept its name then, so that its timeline does not tell.
 */
static int add_carried(const struct search *s, const struct path_binding *binding,
                       enum candidate_kind kind, vv_error *err) {
    const int64_t time = kind == CANDIDATE_LEFT ? binding->period.until : binding->period.from;
    const int64_t before = time <= s->since || time > s->as_of ? 0 : moment_before(s->rows, time);
    if (before == 0) return 0;
    const struct fs_ref far_dir = {binding->name.dir, kind == CANDIDATE_LEFT ? time : before};
    uint64_t id = 0;
    const int found = rows_get_entry(s->rows, far_dir, binding->name.name, &id, err);
    if (found < 0 || id != binding->id) return VV_MIN(found, 0);
    struct candidate candidate = {
        .time = time, .id = id, .kind = kind, .name = binding->name, .far_name = binding->name};
    if (add_at(s, &candidate, err) < 0) return vv_error_code(err);
    if (kind != CANDIDATE_LEFT) return 0;

    /* What a file held unsaved when it left the path is a version, and so needs an event. */
    candidate = (struct candidate){.id = id, .kind = CANDIDATE_WRITTEN, .name = binding->name};
    if (file_version_unsaved(s->rows, binding, s->as_of, &candidate.time, err) < 0)
        return vv_error_code(err);
    return candidate.time ? add_at(s, &candidate, err) : 0;
}

/* ---- The whole ---- */

static int add_top(void *context, const struct path_binding *binding) {
    struct search *const s = context;
    if (binding->period.until <= s->since || binding->name.dir == 0) return 0;
    int rc = add_carried(s, binding, CANDIDATE_ARRIVED, s->err);
    if (rc == 0) rc = add_carried(s, binding, CANDIDATE_LEFT, s->err);
    return rc == -ERANGE ? 0 : rc; /* Retention has just removed one of the times. */
}

static int add_all(void *context, struct sorter *sorter, vv_error *err) {
    struct search *const s = context;
    s->sorter = sorter;
    struct id_set inodes = {0};
    struct discarded_times discarded = {.rows = s->rows, .as_of = s->as_of};
    int rc = discarded_may_be_any(s->rows, s->since, err);
    s->discarded = rc > 0 ? &discarded : NULL;
    if (rc >= 0) rc = history_path_list(s->rows, s->request->path, s->as_of, add_top, s, err);
    if (rc == 0) rc = log_find_inodes(s->rows, s->request->path, s->window, &inodes, err);
    for (uint64_t id = 0; rc == 0 && (id = id_set_next(&inodes, id));) rc = add_inode(s, id, err);
    id_set_free(&inodes);
    s->discarded = NULL;
    discarded_times_free(&discarded);
    return rc;
}

int candidates_list(const struct log_request *request, struct who_window *window,
                    struct dir_links *links, struct retained *retained, candidate_visitor *visit,
                    void *context, vv_error *err) {
    struct search s = {.rows = links->rows,
                       .request = request,
                       .window = window,
                       .since = window->start.time,
                       .as_of = window->last.time,
                       .links = links,
                       .retained = retained,
                       .visit = visit,
                       .context = context,
                       .err = err};
    retained_count_ignored(retained, IGNORED_AS_KEPT); /* log.c leaves those events out. */
    return sorter_run(&(struct sorter_job){add_all, visit_record, &s, s.rows}, err);
}
