/* The second half of a log: gives each candidate its path, and decides which event it was, if any.
 */
#include "fs/history/log.h"

#include "fs/history/history.h"
#include "fs/history/log_candidates.h"

/* One of the two times of a candidate. */
struct side {
    struct moment at; /* Before the oldest readable time, 0. */
    struct buf path;
};

struct log {
    const struct rows *rows;
    const struct log_request *request;
    struct dir_links links;
    struct retained retained;

    const struct candidate *candidate;
    uint64_t size; /* As far as it may be seen. */
    struct side before;
    struct side after;
};

static const char *path_in(const struct side *side) {
    return (const char *)side->path.ptr;
}

static bool is_within(const struct log *log, const struct side *side) {
    return fs_path_is_within(path_in(side), log->request->path);
}

static bool is_hidden(const struct log *log, const char *path) {
    return !path || excludes_hide(log->request->excludes, log->request->path, path);
}

/* Returns whether the name's directory was in the tree, and if so keeps the name's path. */
static int find_path(struct log *log, struct side *side, struct fs_name name, vv_error *err) {
    const struct subtree tree = {{FS_ROOT_ID, side->at.time}, ""};
    if (side->at.time == 0) return 0;
    return climber_get_path(dir_links_climber(&log->links), &tree, name, &side->path, err);
}

static int emit(const struct log *log, enum log_event_kind kind, bool has_moved) {
    const struct candidate *const candidate = log->candidate;
    const struct log_event event = {.time = log->after.at.time,
                                    .kind = kind,
                                    .path =
                                        path_in(kind == EVENT_DELETED ? &log->before : &log->after),
                                    .old_path = has_moved ? path_in(&log->before) : NULL,
                                    .id = candidate->id,
                                    .is_directory = candidate->is_directory,
                                    .size = log->size,
                                    .actor = candidate->actor};
    if ((log->request->only_deletions && kind != EVENT_DELETED) ||
        (is_hidden(log, event.path) && is_hidden(log, event.old_path)))
        return 0;
    return log->request->visit(log->request->context, &event);
}

/* How the inode came to the candidate's name, or left it. */
struct transition {
    bool is_event;
    bool has_moved;      /* Both sides have its path. */
    bool is_replacement; /* The name led to a file in both sides. */
};

static int trace(struct log *log, struct side *far, struct transition *out, vv_error *err) {
    const struct candidate *const candidate = log->candidate;
    const bool has_far_name = candidate->far_name.dir != 0;
    int moved = has_far_name ? find_path(log, far, candidate->far_name, err) : 0;
    if (moved > 0)
        moved =
            visibility_shows_name(log->request->visibility, candidate->far_name, far->at.time, err);
    if (moved < 0) return moved;
    *out = (struct transition){.is_event = true, .has_moved = moved};
    if (has_far_name && same_name(candidate->name, candidate->far_name)) {
        /* After thinning, the directory may have been away and back. */
        out->is_event = !moved || strcmp(path_in(far), log->request->path) != 0;
        return 0;
    }
    if (candidate->is_directory) return 0;
    struct fs_attr other;
    const int found = history_look_up(log->rows, candidate->name, far->at.time, &other, err);
    out->is_replacement = found > 0 && !S_ISDIR(other.mode);
    return VV_MIN(found, 0);
}

static int explain_arrival(struct log *log, vv_error *err) {
    if (log->before.at.time == 0) return emit(log, EVENT_EXISTED, false);
    struct transition transition;
    const int rc = trace(log, &log->before, &transition, err);
    if (rc < 0 || !transition.is_event) return rc;
    const enum log_event_kind kind = transition.has_moved ? EVENT_RENAMED : EVENT_CREATED;
    return emit(log, transition.is_replacement ? EVENT_SAVED : kind, transition.has_moved);
}

static int explain_departure(struct log *log, vv_error *err) {
    struct transition transition;
    const int rc = trace(log, &log->after, &transition, err);
    if (rc < 0 || !transition.is_event) return rc;
    if (transition.has_moved) /* A move within the path is logged by its arrival. */
        return is_within(log, &log->after) ? 0 : emit(log, EVENT_RENAMED, true);
    return transition.is_replacement ? 0 : emit(log, EVENT_DELETED, false);
}

/* Returns whether it happened within ignored directories, and not on the way in or out. */
static int is_ignored(struct log *log, vv_error *err) {
    const uint64_t dirs[] = {log->candidate->name.dir, log->candidate->far_name.dir};
    int state = RETAINED_KEPT;
    for (size_t i = 0; i < VV_COUNT(dirs) && dirs[i]; i++) {
        state =
            retained_state_of(&log->retained, (struct fs_ref){dirs[i], log->after.at.time}, err);
        if (state != RETAINED_IGNORED) return VV_MIN(state, 0);
    }
    return state == RETAINED_IGNORED;
}

/* Returns whether the candidate may be seen, on the side on which it has its name. */
static int is_visible(struct log *log, const struct side *near, vv_error *err) {
    const struct candidate *const candidate = log->candidate;
    const struct visibility visibility = log->request->visibility;
    const struct fs_ref file = {candidate->id, near->at.time};
    const int parts =
        visibility_ask(visibility, candidate->name, file, VISIBLE_NAME | VISIBLE_ATTRIBUTES, err);
    if (parts < 0 || !(parts & VISIBLE_NAME)) return VV_MIN(parts, 0);
    if (!(parts & VISIBLE_ATTRIBUTES)) {
        log->size = SIZE_HIDDEN;
        return candidate->kind == CANDIDATE_LEFT || candidate->kind == CANDIDATE_ARRIVED;
    }
    struct fs_attr attr = {.size = candidate->size};
    /* A rename has the size that the file had under its new name, which may be hidden. */
    if (visibility_is_limited(visibility) && candidate->kind == CANDIDATE_LEFT &&
        candidate->far_name.dir != 0 && history_get_attr(log->rows, file, &attr, err) < 0)
        return vv_error_code(err);
    log->size = attr.size;
    return 1;
}

static int explain(struct log *log, vv_error *err) {
    const int is_left_out = is_ignored(log, err);
    if (is_left_out) return VV_MIN(is_left_out, 0);
    const enum candidate_kind kind = log->candidate->kind;
    struct side *const near = kind == CANDIDATE_LEFT ? &log->before : &log->after;
    int found = find_path(log, near, log->candidate->name, err);
    if (found > 0) found = is_within(log, near) ? is_visible(log, near, err) : 0;
    if (found <= 0) return found;
    switch (kind) {
    case CANDIDATE_LEFT:
        return explain_departure(log, err);
    case CANDIDATE_ARRIVED:
        return explain_arrival(log, err);
    case CANDIDATE_SAVED:
        return emit(log, EVENT_SAVED, false);
    case CANDIDATE_WRITTEN:
        return emit(log, EVENT_WRITTEN, false);
    case CANDIDATE_ATTRIBUTES:
        break;
    }
    return emit(log, EVENT_ATTRIBUTES, false);
}

/* Retention may have removed the candidate's own time since it was found. It then belongs to the
 * next readable one. */
static int visit_candidate(void *context, const struct candidate *candidate, vv_error *err) {
    struct log *log = context;
    log->candidate = candidate;
    int rc = moment_pin_nearest(log->rows, moment_from, candidate->time, &log->after.at, err);
    if (rc >= 0)
        rc = moment_pin_nearest(log->rows, moment_before, candidate->before + 1, &log->before.at,
                                err);
    if (rc >= 0) rc = explain(log, err);
    moment_unpin(&log->before.at);
    moment_unpin(&log->after.at);
    return rc;
}

int history_log(const struct rows *rows, const struct log_request *request, vv_error *err) {
    struct log log = {.rows = rows, .request = request};
    struct who_window window = {0};
    int rc = who_window_open(rows, &request->who, &window, err);
    log.links = (struct dir_links){.rows = rows, .as_of = window.end.time};
    if (rc > 0 && retained_open(rows, window.end.time, &log.retained, err) < 0)
        rc = vv_error_code(err);
    if (rc > 0)
        rc = candidates_list(request, &window, &log.links, &log.retained, visit_candidate, &log,
                             err);
    retained_close(&log.retained);
    dir_links_free(&log.links);
    who_window_close(&window);
    buf_free(&log.before.path);
    buf_free(&log.after.path);
    return rc;
}
