#include "fuse/kernel/run_summary.h"

#include <stdio.h>

#include "base/cancel.h"
#include "fs/history/links.h"
#include "fs/history/who_diff.h"
#include "fs/views/access_cache.h"
#include "fuse/kernel/caller.h"

struct tally {
    const char *top;
    bool shows_paths;
    struct run_summary *summary;
    size_t count;
    struct buf last_path; /* Of the last file with other content. */
    vv_error *err;
};

/* A directory above the top may have been renamed, and a sandbox is not to learn its name. */
static const char *below_top(const struct tally *t, const char *path) {
    const char *const below = fs_path_is_within(path, t->top) ? path + strlen(t->top) : "";
    return below + (*below == '/');
}

static void copy_path(const char *path, char out[static RUN_SUMMARY_PATH_SIZE]) {
    static const char cut[] = "...";
    if (snprintf(out, RUN_SUMMARY_PATH_SIZE, "%s", path) >= RUN_SUMMARY_PATH_SIZE)
        memcpy(out + RUN_SUMMARY_PATH_SIZE - sizeof cut, cut, sizeof cut);
}

/* A .git stands for every change in it, and an added or deleted directory for what came or went
 * with it. The few lines would otherwise all go to one commit's objects, or to one new tree. */
static bool stands_for(const struct run_summary_line *line, char letter, const char *path) {
    if (!line->is_directory || strcmp(path, line->path) == 0 ||
        !fs_path_is_within(path, line->path))
        return false;
    const bool came_or_went =
        letter == diff_letter(DIFF_ADDED) || letter == diff_letter(DIFF_DELETED);
    return git_dir_length(line->path) > 0 || (came_or_went && letter == line->letter);
}

static void list_difference(struct tally *t, const struct diff_entry *difference) {
    const char *const path = below_top(t, difference->path);
    const char letter = diff_letter(difference->kind);
    struct run_summary_line *line = t->summary->lines;
    for (; line < t->summary->lines + t->count; line++) {
        if (!stands_for(line, letter, path)) continue;
        line->inside++;
        return;
    }
    if (t->count == RUN_SUMMARY_LINES) {
        t->summary->unlisted++;
        return;
    }
    t->count++;
    copy_path(path, line->path);
    const size_t git_len = git_dir_length(line->path);
    if (git_len > 0 && line->path[git_len]) { /* The .git itself has no difference. */
        line->path[git_len] = '\0';
        line->letter = diff_letter(DIFF_CONTENT);
        line->is_directory = true;
        line->inside = 1;
        return;
    }
    line->letter = letter;
    line->is_directory = S_ISDIR(difference->type);
    if (difference->old_path) copy_path(below_top(t, difference->old_path), line->old_path);
}

static uint64_t *counter_for(struct run_summary *summary, enum diff_kind kind) {
    if (kind == DIFF_ADDED) return &summary->created;
    if (kind == DIFF_DELETED) return &summary->deleted;
    return kind == DIFF_RENAMED ? &summary->renamed : &summary->changed;
}

static int add_difference(void *context, const struct diff_entry *difference) {
    struct tally *const t = context;
    const vv_slice path = slice_of_string(difference->path);
    /* A file with other content and another mode is one changed file. */
    if (difference->kind == DIFF_ATTRIBUTES && t->last_path.len > 0 &&
        slice_equal(path, buf_slice(&t->last_path)))
        return 0;
    if (difference->kind == DIFF_CONTENT) buf_set(&t->last_path, path);
    ++*counter_for(t->summary, difference->kind);
    if (t->shows_paths) list_difference(t, difference);
    return buf_check(&t->last_path, t->err);
}

/* The directory that the summary is of, and what the caller may see there. */
struct scope {
    const char *top;
    bool shows_paths;
    struct access_cache *access;
};

static int summarize(fuse_req_t req, const struct scope *scope, const struct who *who,
                     struct run_summary *out, bool *left_no_history, vv_error *err) {
    struct tally t = {
        .top = scope->top, .shows_paths = scope->shows_paths, .summary = out, .err = err};
    const struct diff_request request = {.path = scope->top,
                                         .visit = add_difference,
                                         .context = &t,
                                         .visibility = access_cache_visibility(scope->access)};
    struct who_diff_notes notes = {0};
    const int rc = history_diff_who(fs_rows(fs_of(req)), &request, who, &notes, err);
    *left_no_history |= notes.has_ignored;
    buf_free(&t.last_path);
    return rc;
}

static int find_path(const struct rows *rows, uint64_t dir, struct buf *out, vv_error *err) {
    const struct subtree tree = {fs_live(FS_ROOT_ID), ""};
    struct link_name link = {0};
    int found =
        dir == FS_ROOT_ID ? 1 : rows_get_link(rows, fs_live(dir), &link.dir, link.name, err);
    if (found > 0) found = links_get_path(rows, &tree, link_name_of(&link), out, err);
    return found == 0 ? vv_fail(err, -ENOENT, "its directory has been deleted") : VV_MIN(found, 0);
}

static int summarize_both(fuse_req_t req, const struct scope *scope, uint32_t number,
                          struct run_end *out, vv_error *err) {
    const struct rows *const rows = fs_rows(fs_of(req));
    const struct who before_exit = {.run = number};
    const int is_partial = history_diff_is_partial(rows, &before_exit, err);
    if (is_partial > 0) return vv_fail(err, -ERANGE, "retention has already thinned its changes");
    struct actor_rows actors;
    struct run run = {0};
    if (is_partial < 0 || actor_rows_find(rows->db, &actors, err) < 0 ||
        actor_rows_get_run(&actors, number, &run, err) < 0 ||
        summarize(req, scope, &before_exit, &out->summary, &out->left_no_history, err) < 0)
        return vv_error_code(err);
    const struct who after_exit = {.run = number, .since = run.end, .after_exit = true};
    return summarize(req, scope, &after_exit, &out->after_exit, &out->left_no_history, err);
}

/* Where the past is closed to the caller, they get only the counts of their run's own changes. */
static int summarize_below(fuse_req_t req, fuse_ino_t dir, const char *top, uint32_t run,
                           struct run_end *out, vv_error *err) {
    const struct caller caller = caller_of(req);
    const bool may_read_past = views_check_access(views_of(req), caller, NODE_SNAPSHOTS, F_OK) == 0;
    const struct access_rules rules = {fs_of(req), getuid(), .is_shared = true, .top = dir};
    struct scope scope = {top, .shows_paths = may_read_past};
    int rc = may_read_past ? access_cache_open(&rules, caller, top, &scope.access, err) : 0;
    if (rc == 0) rc = summarize_both(req, &scope, run, out, err);
    access_cache_close(scope.access);
    return rc;
}

static const char *probe_request(void *req) {
    if (fuse_session_exited(context_of(req)->session)) return "the daemon is stopping";
    return fuse_req_interrupted(req) ? "it was interrupted" : NULL;
}

int run_summarize(fuse_req_t req, fuse_ino_t dir, uint32_t run, struct run_end *out,
                  vv_error *err) {
    out->is_other_user = !views_is_owner(views_of(req), caller_of(req));
    out->left_no_history = actors_run_left_no_history(fs_of(req), run);
    out->is_remembered = actors_run_is_remembered(fs_of(req), run);
    if (!is_live(req, dir)) return vv_fail(err, -EROFS, "its directory is in the past");
    struct buf top = {0};
    cancel_begin(probe_request, req);
    int rc = find_path(fs_rows(fs_of(req)), dir, &top, err);
    if (rc == 0) rc = summarize_below(req, dir, (const char *)top.ptr, run, out, err);
    cancel_end();
    buf_free(&top);
    return rc;
}
