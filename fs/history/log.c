/* A log is made in two steps. The first scans history for candidates: the times at which something
 * may have happened to an inode. The second compares each candidate's time with the readable time
 * before it, to see which event it was, if any. */
#include "fs/history/log.h"

#include "base/cursor.h"
#include "fs/history/compare.h"
#include "fs/history/file_versions.h"
#include "fs/history/history.h"
#include "fs/history/links.h"
#include "fs/history/paths.h"
#include "fs/history/sorter.h"

/* ---- Finding the candidates ---- */

enum candidate_kind { /* In the order in which those of one inode and time come. */
    CANDIDATE_LEFT,
    CANDIDATE_ARRIVED,
    CANDIDATE_SAVED,
    CANDIDATE_WRITTEN,
    CANDIDATE_ATTRIBUTES,
};

struct candidate {
    int64_t time;
    uint64_t id;
    enum candidate_kind kind;
    struct fs_name name; /* It may be outside the path. */
};

/* A non-zero result ends the listing and is returned. */
typedef int candidate_visitor(void *context, const struct candidate *candidate, vv_error *err);

struct search {
    const struct rows *rows;
    const char *path;
    int64_t since;
    int64_t as_of;
    candidate_visitor *visit;
    void *context;
    vv_error *err;

    struct sorter *sorter;
    bool was_directory;
    uint64_t last_inode; /* Of the changed rows. */

    const struct path_binding *binding; /* The one at hand. */
    struct fs_attr later;               /* Its attributes from later_time on, unless that is 0. */
    int64_t later_time;
};

static int add(const struct search *s, int64_t time, enum candidate_kind kind) {
    if (time <= s->since || time < s->binding->period.from || time > s->as_of) return 0;
    struct buf *const record = sorter_new_record(s->sorter);
    buf_put_u64(record, (uint64_t)time);
    buf_put_u64(record, s->binding->id);
    buf_put_u8(record, (uint8_t)kind);
    buf_put_u64(record, s->binding->name.dir);
    sorter_put_string(record, s->binding->name.name);
    return sorter_add(s->sorter, s->err);
}

static int visit_record(void *context, vv_slice record, vv_error *err) {
    const struct search *s = context;
    struct cursor c = cursor_over(record);
    struct candidate candidate = {.time = (int64_t)cursor_u64(&c)};
    candidate.id = cursor_u64(&c);
    candidate.kind = (enum candidate_kind)cursor_u8(&c);
    candidate.name.dir = cursor_u64(&c);
    candidate.name.name = sorter_take_string(&c);
    return s->visit(s->context, &candidate, err);
}

/* ---- One binding ---- */

static int add_save(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    (void)cell;
    (void)err;
    return add(context, period.from, CANDIDATE_SAVED);
}

/* Most attribute cells only follow a write or a new entry, and are passed over here. */
static int add_attr(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    struct search *s = context;
    struct fs_attr attr;
    if (rows_decode_attr(cell, &attr, err) < 0) return vv_error_code(err);
    const bool is_touched =
        !S_ISDIR(attr.mode) && attr.size == s->later.size && !same_mtime(&attr, &s->later);
    const int64_t time = is_touched || !same_mode_and_owner(&attr, &s->later) ? s->later_time : 0;
    s->later = attr;
    s->later_time = period.from;
    return add(s, time, CANDIDATE_ATTRIBUTES);
}

static int add_xattr(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    (void)cell;
    (void)err;
    const struct search *s = context;
    const int rc = add(s, period.from, CANDIDATE_ATTRIBUTES);
    return rc == 0 && period.until < s->binding->period.until
               ? add(s, period.until, CANDIDATE_ATTRIBUTES)
               : rc;
}

static int add_changes(struct search *s, vv_error *err) {
    const struct fs_ref file = {s->binding->id, s->as_of};
    /* Start just before the binding: after thinning, one kept time may show both a directory's move
     * and a save in it. */
    const int64_t start = VV_MAX(moment_before(s->rows, s->binding->period.from), s->since);
    const struct period within = {VV_MAX(start, ALL_TIME.from), s->binding->period.until};
    s->later_time = 0;
    int64_t written = 0;
    if (file_version_unsaved(s->rows, s->binding, s->as_of, &written, err) < 0 ||
        add(s, written, CANDIDATE_WRITTEN) < 0 ||
        history_scan_meta(s->rows, file, ROWS_SAVED, within, add_save, s, err) < 0 ||
        history_scan_meta(s->rows, file, ROWS_ATTR, within, add_attr, s, err) < 0)
        return vv_error_code(err);
    return history_scan_inode(s->rows, file, FAMILY_BIT(FAMILY_XATTR), within, add_xattr, s, err);
}

static int add_binding(void *context, const struct path_binding *binding) {
    struct search *s = context;
    s->was_directory |= S_ISDIR(binding->type);
    if (binding->period.until <= s->since) return 0;
    s->binding = binding;
    int rc = binding->id == FS_ROOT_ID ? 0 : add(s, binding->period.from, CANDIDATE_ARRIVED);
    if (rc == 0) rc = add(s, binding->period.until, CANDIDATE_LEFT);
    return rc < 0 ? rc : add_changes(s, s->err);
}

/* ---- Which bindings ---- */

static int add_link(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    struct search *s = context;
    if (period.until <= s->since) return 0;
    struct link_name link;
    struct fs_attr attr;
    struct moment at = {0};
    int rc = rows_decode_link(cell, &link.dir, link.name, err);
    if (rc >= 0) rc = moment_pin_nearest(s->rows, moment_from, period.from, &at, err);
    if (rc > 0) rc = rows_get_attr(s->rows, (struct fs_ref){s->last_inode, at.time}, &attr, err);
    moment_unpin(&at);
    if (rc <= 0) return rc;
    return add_binding(s, &(struct path_binding){NULL, link_name_of(&link), s->last_inode,
                                                 attr.mode & S_IFMT, period});
}

static int add_changed_inode(void *context, const struct varve_column *changed, vv_error *err) {
    struct search *s = context;
    const struct fs_ref file = {rows_id_of(changed->row), s->as_of};
    if (file.id == s->last_inode) return 0;
    s->last_inode = file.id;
    return history_scan_inode(s->rows, file, FAMILY_BIT(FAMILY_LINK), ALL_TIME, add_link, s, err);
}

/* For all of history, walking the tree costs least. For a recent part, scanning the store's index
 * of changes does. */
static int add_all(void *context, struct sorter *sorter, vv_error *err) {
    struct search *s = context;
    s->sorter = sorter;
    s->last_inode = 0;
    if (s->since == 0) return history_path_walk(s->rows, s->path, s->as_of, add_binding, s, err);
    const int rc = history_path_list(s->rows, s->path, s->as_of, add_binding, s, err);
    if (rc < 0 || !s->was_directory || s->since >= s->as_of) return rc;
    const uint64_t families =
        FAMILY_BIT(FAMILY_META) | FAMILY_BIT(FAMILY_XATTR) | FAMILY_BIT(FAMILY_LINK);
    return history_list_changes(s->rows, families, s->since, s->as_of, add_changed_inode, s, err);
}

/* Visits those after `since`, a readable time or 0, and up to `as_of`, which the caller pins. */
static int candidates_list(const struct rows *rows, const char *path, int64_t since, int64_t as_of,
                           candidate_visitor *visit, void *context, vv_error *err) {
    struct search s = {.rows = rows,
                       .path = path,
                       .since = since,
                       .as_of = as_of,
                       .visit = visit,
                       .context = context,
                       .err = err};
    return sorter_run(&(struct sorter_job){add_all, visit_record, &s, rows}, err);
}

/* ---- Explaining a candidate ---- */

/* One of the two times of a candidate. */
struct side {
    struct moment at; /* Before the oldest readable time, 0. */
    struct buf path;
};

struct log {
    const struct rows *rows;
    const char *path;
    log_event_visitor *visit;
    void *context;

    const struct candidate *candidate;
    struct side before;
    struct side after;
};

static const char *path_in(const struct side *side) {
    return (const char *)side->path.ptr;
}

static bool is_within(const struct log *log, const struct side *side) {
    return fs_path_is_within(path_in(side), log->path);
}

/* Returns whether the name's directory was in the tree, and if so keeps the name's path. */
static int find_path(const struct log *log, struct side *side, struct fs_name name, vv_error *err) {
    const struct subtree tree = {{FS_ROOT_ID, side->at.time}, ""};
    return side->at.time ? links_get_path(log->rows, &tree, name, &side->path, err) : 0;
}

/* Returns whether the name led to the candidate's inode. */
static int has_name(const struct log *log, const struct side *side, struct fs_name name,
                    vv_error *err) {
    uint64_t id = 0;
    const struct fs_ref dir = {name.dir, side->at.time};
    const int found = rows_get_entry(log->rows, dir, name.name, &id, err);
    return found < 0 ? found : id == log->candidate->id;
}

static int emit(const struct log *log, enum log_event_kind kind, bool has_moved, vv_error *err) {
    const struct side *side = kind == EVENT_DELETED ? &log->before : &log->after;
    struct log_event event = {.time = log->after.at.time,
                              .kind = kind,
                              .path = path_in(side),
                              .old_path = has_moved ? path_in(&log->before) : NULL};
    const struct fs_ref file = {log->candidate->id, side->at.time};
    if (history_get_attr(log->rows, file, &event.attr, err) < 0) return vv_error_code(err);
    return log->visit(log->context, &event);
}

/* ---- Names ---- */

struct lacking {
    const struct log *log;
    const struct side *side;
};

static int is_lacking(void *context, struct fs_name name, vv_error *err) {
    const struct lacking *in = context;
    const int has = has_name(in->log, in->side, name, err);
    return has < 0 ? has : !has;
}

/* Returns 1 and the first of the inode's names in one side that it lacks in the other. */
static int find_lone_name(const struct log *log, const struct side *in, const struct side *not_in,
                          struct link_name *out, vv_error *err) {
    return links_find(log->rows, (struct fs_ref){log->candidate->id, in->at.time}, is_lacking,
                      &(struct lacking){log, not_in}, out, err);
}

/* The inode has the candidate's name in `near` only. Returns whether it had another instead in
 * `far`, and keeps the path of that. */
static int find_rename(const struct log *log, const struct side *near, struct side *far,
                       vv_error *err) {
    struct link_name far_name;
    struct link_name near_name;
    int found = find_lone_name(log, far, near, &far_name, err);
    if (found > 0) found = find_lone_name(log, near, far, &near_name, err);
    if (found <= 0 || !same_name(link_name_of(&near_name), log->candidate->name))
        return VV_MIN(found, 0);
    return find_path(log, far, link_name_of(&far_name), err);
}

/* Returns whether the candidate's name led to a file in both sides. */
static int is_replacement(const struct log *log, vv_error *err) {
    const int64_t times[] = {log->before.at.time, log->after.at.time};
    for (size_t i = 0; i < VV_COUNT(times); i++) {
        struct fs_attr attr;
        const int found = history_look_up(log->rows, log->candidate->name, times[i], &attr, err);
        if (found <= 0 || S_ISDIR(attr.mode)) return VV_MIN(found, 0);
    }
    return 1;
}

/* How the inode came to the candidate's name, or left it. */
struct transition {
    bool is_event;
    bool has_moved; /* Both sides have its path. */
    bool is_replacement;
};

static int trace(const struct log *log, const struct side *near, struct side *far,
                 struct transition *out, vv_error *err) {
    const int is_kept = has_name(log, far, log->candidate->name, err);
    if (is_kept < 0) return is_kept;
    const int moved =
        is_kept ? find_path(log, far, log->candidate->name, err) : find_rename(log, near, far, err);
    if (moved < 0) return moved;
    const int replaced = is_kept ? 0 : is_replacement(log, err);
    /* If the inode has the name on both sides, an ancestor moved. That has an event of its own,
     * unless the ancestor is above the log's path. */
    const bool is_carried_top =
        strcmp(path_in(near), log->path) == 0 && !(moved && strcmp(path_in(far), log->path) == 0);
    *out = (struct transition){!is_kept || is_carried_top, moved > 0, replaced > 0};
    return VV_MIN(replaced, 0);
}

static int explain_arrival(struct log *log, vv_error *err) {
    struct transition transition;
    const int rc = trace(log, &log->after, &log->before, &transition, err);
    if (rc < 0 || !transition.is_event) return rc;
    const enum log_event_kind kind = transition.has_moved ? EVENT_RENAMED : EVENT_CREATED;
    return emit(log, transition.is_replacement ? EVENT_SAVED : kind, transition.has_moved, err);
}

static int explain_departure(struct log *log, vv_error *err) {
    struct transition transition;
    const int rc = trace(log, &log->before, &log->after, &transition, err);
    if (rc < 0 || !transition.is_event) return rc;
    if (transition.has_moved) /* A move within the path is logged by its arrival. */
        return is_within(log, &log->after) ? 0 : emit(log, EVENT_RENAMED, true, err);
    return transition.is_replacement ? 0 : emit(log, EVENT_DELETED, false, err);
}

/* ---- Inodes ---- */

/* What a new inode holds is part of its arrival. */
static int explain_save(const struct log *log, vv_error *err) {
    struct fs_attr attr;
    const struct fs_ref earlier = {log->candidate->id, log->before.at.time};
    const int is_old = rows_get_attr(log->rows, earlier, &attr, err);
    return is_old > 0 ? emit(log, EVENT_SAVED, false, err) : is_old;
}

static int explain_attributes(const struct log *log, vv_error *err) {
    struct inode_version inodes[] = {{.as_of = log->before.at.time}, {.as_of = log->after.at.time}};
    const struct fs_ref later = {log->candidate->id, inodes[1].as_of};
    for (size_t i = 0; i < VV_COUNT(inodes); i++) {
        const struct fs_ref file = {later.id, inodes[i].as_of};
        const int found = rows_get_attr(log->rows, file, &inodes[i].attr, err);
        if (found <= 0) return found;
    }
    int is_quiet = history_same_attributes(log->rows, &inodes[0], &inodes[1], err);
    /* A new mtime is an event only if no write brought it. */
    if (is_quiet > 0 && !S_ISDIR(inodes[1].attr.mode) &&
        inodes[0].attr.size == inodes[1].attr.size && !same_mtime(&inodes[0].attr, &inodes[1].attr))
        is_quiet = history_has_changed(log->rows, later, inodes[0].as_of, FAMILY_DATA, err);
    return is_quiet != 0 ? VV_MIN(is_quiet, 0) : emit(log, EVENT_ATTRIBUTES, false, err);
}

static int explain(struct log *log, vv_error *err) {
    const struct candidate *candidate = log->candidate;
    struct side *const near = candidate->kind == CANDIDATE_LEFT ? &log->before : &log->after;
    int found = find_path(log, near, candidate->name, err);
    if (found > 0) found = is_within(log, near);
    /* Retention may have removed the candidate's own time since it was found. */
    if (found > 0 && candidate->id != FS_ROOT_ID) found = has_name(log, near, candidate->name, err);
    if (found <= 0) return found;
    if (log->before.at.time == 0)
        return candidate->kind == CANDIDATE_ARRIVED ? emit(log, EVENT_EXISTED, false, err) : 0;

    switch (candidate->kind) {
    case CANDIDATE_LEFT:
        return explain_departure(log, err);
    case CANDIDATE_ARRIVED:
        return explain_arrival(log, err);
    case CANDIDATE_SAVED:
        return explain_save(log, err);
    case CANDIDATE_WRITTEN:
        return emit(log, EVENT_WRITTEN, false, err);
    case CANDIDATE_ATTRIBUTES:
        break;
    }
    return explain_attributes(log, err);
}

static int visit_candidate(void *context, const struct candidate *candidate, vv_error *err) {
    struct log *log = context;
    log->candidate = candidate;
    int rc = moment_pin_nearest(log->rows, moment_from, candidate->time, &log->after.at, err);
    if (rc >= 0)
        rc = moment_pin_nearest(log->rows, moment_before, candidate->time, &log->before.at, err);
    if (rc >= 0) rc = explain(log, err);
    moment_unpin(&log->before.at);
    moment_unpin(&log->after.at);
    return rc;
}

int history_log(const struct rows *rows, const char *path, int64_t since, log_event_visitor *visit,
                void *context, vv_error *err) {
    struct log log = {.rows = rows, .path = path, .visit = visit, .context = context};
    struct moment now = {0};
    struct moment start = {0};
    int rc = moment_pin(rows, VARVE_PRESENT, &now, err);
    if (rc == 0)
        rc = moment_pin_nearest(rows, moment_before, VV_MIN(since, now.time) + 1, &start, err);
    if (rc >= 0) rc = candidates_list(rows, path, start.time, now.time, visit_candidate, &log, err);
    moment_unpin(&start);
    moment_unpin(&now);
    buf_free(&log.before.path);
    buf_free(&log.after.path);
    return rc;
}
