/* Prepares and runs a restore: pins its two times, makes the checks that come before any change,
 * and finds its destination. The other restore_*.c files work out the steps. */
#include "fs/undo/restore.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/cancel.h"
#include "fs/history/compare.h"
#include "fs/history/dir_policies.h"
#include "fs/history/discarded.h"
#include "fs/history/message_paths.h"
#include "fs/undo/merge_records.h"
#include "fs/undo/restore_tree.h"
#include "fs/undo/units.h"

/* What the path was, and what the destination is. An id is 0 where there is nothing. */
struct ends {
    const char *path;
    const char *destination;
    struct inode_version original;
    struct fs_attr there;
    struct moment then; /* Earlier than the restore's, if the path's directory has given that up. */
    bool is_idle;       /* It is one of several paths, and is excluded or exists at neither time. */
};

static size_t count_paths(const struct restore *r) {
    return 1 + r->request->more_path_count;
}

static uint64_t hash_path(const char *path) {
    return id_map_hash(0, slice_of_string(path));
}

/* Of several paths, an error names the one that it is about. */
static int blame(const struct restore *r, const struct ends *ends, vv_error *err) {
    return count_paths(r) > 1 ? vv_wrap(err, "%s", message_path(ends->path).text)
                              : vv_error_code(err);
}

/* ---- Planning ---- */

static int note_makefile(struct restore *r, uint64_t dir, vv_error *err) {
    static const char *const names[] = {"Makefile",    "makefile",       "GNUmakefile",
                                        "build.ninja", "CMakeLists.txt", "meson.build"};
    for (size_t i = 0; i < VV_COUNT(names) && !r->is_below_makefile; i++) {
        uint64_t id;
        if (rows_get_entry(r->rows, (struct fs_ref){dir, r->start.time}, names[i], &id, err) < 0)
            return vv_error_code(err);
        r->is_below_makefile = id != 0;
    }
    return 0;
}

/* Leaves the walk at the destination, and gives its name. Makes parents if there is an original. */
static int reach(struct restore *r, const char *path, bool has_original, uint64_t *dir,
                 char name[static FS_MAX_NAME + 1], vv_error *err) {
    for (*dir = FS_ROOT_ID; walk_follow(&r->walk, &path, name, err) == 0;) {
        const struct fs_name at = {*dir, name};
        if (at.dir == FS_ROOT_ID && fs_name_is_reserved(name))
            return vv_fail(err, -EPERM, "the root reserves the name %s", name);
        if (note_makefile(r, *dir, err) < 0) break;
        if (!*path) return 0;
        struct fs_attr parent;
        int rc = history_look_up(r->rows, at, r->start.time, &parent, err);
        if (rc == 0 && !has_original) return walk_fail(&r->walk, -ENOENT, err);
        if (rc == 0) rc = restore_parent(r, at, &parent, err);
        if (rc < 0) return rc;
        if (!S_ISDIR(parent.mode)) return walk_fail(&r->walk, -ENOTDIR, err);
        if (!fs_holds_history(&parent))
            return vv_fail(err, -EXDEV, "%s keeps no history",
                           message_path(walk_path(&r->walk)).text);
        *dir = parent.id;
    }
    return vv_error_code(err);
}

/* An SQLite database keeps part of its content in files beside it. Restored alone, it would lack
 * what its journal held then, and have today's journal replayed onto it.
 *
 * The walk is at the database, whose name is `at`; and afterwards at its journal. */
static int plan_journal(struct restore *r, struct fs_name at, const struct ends *ends,
                        const char *suffix, vv_error *err) {
    char name[FS_MAX_NAME + 1];
    if (snprintf(name, sizeof name, "%s%s", at.name, suffix) > FS_MAX_NAME) return 0;
    char *path = NULL;
    if (asprintf(&path, "%s%s", ends->path, suffix) < 0) return vv_fail_memory(err);
    struct fs_attr original;
    const int found = history_path_resolve(r->rows, path, r->then.time, &original, err);
    const bool has_own_turn = id_map_get(&r->named, hash_path(path));
    free(path);
    if (found < 0 && found != -ENAMETOOLONG) return found;
    if (has_own_turn) return 0;
    walk_up(&r->walk);
    if (walk_down(&r->walk, name, err) < 0) return vv_error_code(err);
    return restore_name(r, (struct fs_name){at.dir, name}, found > 0 ? original.id : 0, err);
}

/* Its first bytes tell, which must be the user's to read. */
static int is_database(const struct restore *r, const struct inode_version *file, vv_error *err) {
    return units_is_database(r->rows, file) ? user_may_copy(r->request->user, file, err) : 0;
}

static int plan_with_journals(struct restore *r, struct fs_name at, const struct ends *ends,
                              vv_error *err) {
    int has_journals = is_database(r, &ends->original, err);
    if (has_journals == 0)
        has_journals = is_database(r, &(struct inode_version){ends->there, r->start.time}, err);
    if (has_journals < 0) return has_journals;
    int rc = restore_name(r, at, ends->original.attr.id, err);
    for (const char *const *suffix = units_journal_suffixes; rc >= 0 && has_journals && *suffix;
         suffix++)
        rc = plan_journal(r, at, ends, *suffix, err);
    return rc;
}

enum pass {
    PASS_REACH, /* Only finds out whether each destination can be reached. */
    PASS_PLAN,
};

static int plan_path(struct restore *r, const struct ends *ends, enum pass pass, vv_error *err) {
    const uint64_t original = ends->original.attr.id;
    if (S_ISDIR(ends->there.mode) && note_makefile(r, ends->there.id, err) < 0)
        return vv_error_code(err);
    if (!*ends->destination && original) return restore_root(r, &ends->there, &ends->original, err);

    uint64_t dir = 0;
    char name[FS_MAX_NAME + 1];
    /* Walk there even if there is nothing to do: the reason may be a directory without history,
     * which is a different error. */
    const int rc =
        original || r->is_in_place ? reach(r, ends->destination, original, &dir, name, err) : 0;
    if (!original && !(ends->there.id && r->is_in_place) && rc != -EXDEV)
        return vv_fail(err, -ENOENT, "it did not exist at that time");
    if (rc < 0 || pass == PASS_REACH) return rc;
    return plan_with_journals(r, (struct fs_name){dir, name}, ends, err);
}

static int plan_all(struct restore *r, const struct ends *ends, enum pass pass, vv_error *err) {
    for (size_t i = 0; i < count_paths(r); i++) {
        while (r->walk.depth > 0) walk_up(&r->walk);
        r->is_below_makefile = false;
        r->then.time = ends[i].then.time;
        r->undo_path_len = r->request->undo_path_lens ? &r->request->undo_path_lens[i] : NULL;
        if (!ends[i].is_idle && plan_path(r, &ends[i], pass, err) < 0)
            return blame(r, &ends[i], err);
    }
    return 0;
}

/* Works on a copy, so that every pass starts afresh. With a preview, it changes nothing. */
static int run_pass(struct restore r, const struct ends *ends, enum pass pass,
                    struct obstacles *preview, vv_error *err) {
    const struct plan_options options = {.fs = r.walk.fs,
                                         .user = r.request->user,
                                         .preview = preview,
                                         .delegate = r.request->delegate,
                                         .listener = &r.request->listener,
                                         .undo_name = r.request->undo_name,
                                         .undo_time = r.start.time,
                                         .conclude = restore_conclude,
                                         .context = &r};
    r.is_preview = preview != NULL;
    int rc = plan_open(&options, &r.plan, err);
    if (rc == 0) rc = plan_all(&r, ends, pass, err);
    if (rc >= 0) rc = plan_flush(r.plan, err);
    if (rc >= 0 && r.has_met_obstacle)
        rc = vv_fail(err, -EBUSY, "some of it came into use meanwhile, and is not restored");
    plan_close(r.plan);
    buf_free(&r.walk.path);
    id_map_free(&r.link_targets);
    id_map_free(&r.claimed);
    id_map_free(&r.made_parents);
    return rc;
}

/* ---- Before any change ---- */

/* Whoever gives an existing directory as a file's destination may mean a name in it, as with cp.
 * Replacing the directory would be a nasty surprise. */
static int check_destination(const struct fs_attr *original, const struct fs_attr *there,
                             vv_error *err) {
    if (S_ISDIR(original->mode) == S_ISDIR(there->mode)) return 0;
    return S_ISDIR(there->mode)
               ? vv_fail(err, -EISDIR, "the destination is a directory; give the new file's name")
               : vv_fail(err, -ENOTDIR,
                         "the destination is a file; give a directory or a new name");
}

static int resolve(const struct restore *r, const char *path, int64_t time, struct fs_attr *out,
                   vv_error *err) {
    const int found = history_path_resolve(r->rows, path, time, out, err);
    if (found == 0) *out = (struct fs_attr){0};
    return found;
}

/* Takes the answer to a question of user_rights.h. */
static int require(int is_allowed, vv_error *err) {
    return is_allowed ? VV_MIN(is_allowed, 0) : vv_fail(err, -EACCES, "permission denied");
}

/* It comes before anything is looked up there, or an error could tell of what is hidden. */
static int require_search(const struct restore *r, const char *path, int64_t time, vv_error *err) {
    return require(user_may_access(r->request->user, path, time, F_OK, err), err);
}

static int choose_time(const struct restore *r, struct ends *ends, vv_error *err) {
    moment_unpin(&ends->then);
    const int rc = retained_pin_nearest(r->rows, ends->path, r->then.time, &ends->then, err);
    if (rc == -ERANGE) return vv_wrap(err, "not even --nearest can help");
    if (rc < 0 || ends->then.time == r->then.time) return rc;
    return restore_allow_nearest(r, ends->path, ends->then.time, err);
}

/* A restore may make or leave an ignored directory, but knows nothing of what it holds. */
static int refuse_if_in_ignored(const struct restore *r, const char *path, struct inode_version end,
                                vv_error *err) {
    struct fs_ref dir = {.as_of = end.as_of};
    int state = retained_state_of_path(r->retained, path, end.as_of, &dir.id, err);
    if (state == RETAINED_IGNORED && dir.id == end.attr.id)
        state = retained_state_of(r->retained, (struct fs_ref){end.attr.parent, end.as_of}, err);
    if (state != RETAINED_IGNORED) return VV_MIN(state, 0);
    return vv_fail(err, -EXDEV, "%s %s in an ignored directory, which keeps no history",
                   message_path(path).text, end.as_of == r->start.time ? "is" : "was then");
}

static int find_ends(const struct restore *r, struct ends *ends, vv_error *err) {
    const struct fs_attr *const original = &ends->original.attr;
    if (require_search(r, ends->path, r->start.time, err) < 0 ||
        require_search(r, ends->destination, r->start.time, err) < 0 ||
        choose_time(r, ends, err) < 0 || require_search(r, ends->path, ends->then.time, err) < 0)
        return vv_error_code(err);
    ends->original.as_of = ends->then.time;
    if (resolve(r, ends->path, ends->then.time, &ends->original.attr, err) < 0 ||
        resolve(r, ends->destination, r->start.time, &ends->there, err) < 0 ||
        refuse_if_in_ignored(r, ends->destination,
                             (struct inode_version){ends->there, r->start.time}, err) < 0 ||
        refuse_if_in_ignored(r, ends->path, ends->original, err) < 0)
        return vv_error_code(err);
    if (count_paths(r) > 1 && !original->id && !ends->there.id) {
        /* Whether it has ever existed may be more than a user can see. */
        const int kinds = r->request->user ? 1 : history_path_kinds(r->rows, ends->path, err);
        ends->is_idle = kinds > 0;
        return VV_MIN(kinds, 0);
    }
    ends->is_idle = false;
    /* Otherwise its parents would be made for nothing. */
    if (original->id && !ends->there.id &&
        require(user_may_copy(r->request->user, &ends->original, err), err) < 0)
        return vv_error_code(err);
    if (!original->id || r->is_in_place) return 0;
    if (ends->there.id && check_destination(original, &ends->there, err) < 0)
        return vv_error_code(err);
    if (!fs_path_is_within(ends->path, ends->destination)) return 0;
    return vv_fail(err, -EINVAL,
                   "it would replace all of %s, which holds it; give --to the new name itself",
                   message_path(ends->destination).text);
}

static const char *unmatched_exclude(const struct restore *r) {
    const struct restore_request *const request = r->request;
    return excludes_unmatched(&r->excludes,
                              request->exclude_texts ? request->exclude_texts : request->excludes);
}

static const char *below_top(const struct restore *r, const struct ends *ends) {
    const char *const rest = ends->destination + r->top_len;
    return rest + (*rest == '/');
}

static int find_excluded(struct restore *r, const struct ends *ends, bool is_original, int64_t time,
                         vv_error *err) {
    for (size_t i = 0; i < count_paths(r) && unmatched_exclude(r); i++) {
        const struct inode_version top =
            is_original ? ends[i].original : (struct inode_version){ends[i].there, time};
        if (top.attr.id && excludes_find(&r->excludes, r->rows, r->request->user, &top,
                                         below_top(r, &ends[i]), err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

/* A pattern that matches nothing is a mistake, and what it was meant to protect would be lost. The
 * present is searched too, because only it shows what is in a directory without history. */
static int check_excludes(struct restore *r, struct ends *ends, vv_error *err) {
    const struct restore_request *const request = r->request;
    if (excludes_add(&r->excludes, request->excludes, request->exclude_count, err) < 0 ||
        find_excluded(r, ends, false, r->start.time, err) < 0)
        return vv_error_code(err);
    for (size_t i = 0; request->excludes_for_undo && i < request->exclude_count; i++)
        request->excludes_for_undo[i] = r->excludes.globs.at[i].is_found;
    if (find_excluded(r, ends, true, r->then.time, err) < 0 ||
        find_excluded(r, ends, false, VARVE_PRESENT, err) < 0)
        return vv_error_code(err);
    for (size_t i = 0; count_paths(r) > 1 && i < count_paths(r); i++)
        ends[i].is_idle |= excludes_hide(&r->excludes, "", below_top(r, &ends[i]));
    const char *const unmatched = unmatched_exclude(r);
    /* With nothing at either end, it is the path that is wrong. */
    if (!unmatched || (!ends->there.id && !ends->original.attr.id && !ends->is_idle)) return 0;
    return vv_fail(err, -EINVAL, "--exclude '%s' matches nothing below it, now or at that time",
                   unmatched);
}

static int fix_times(struct restore *r, vv_error *err) {
    struct fs_attr root;
    if (fs_commit(r->walk.fs, err) < 0 ||
        moment_pin(r->rows, r->request->time, &r->then, err) < 0 ||
        moment_pin(r->rows, VARVE_PRESENT, &r->start, err) < 0 ||
        retained_open(r->rows, VV_MAX(r->start.time, r->then.time), r->retained, err) < 0)
        return vv_error_code(err);
    r->result->undo_time = r->start.time;
    const int may_meet_discarded = discarded_may_be_any(r->rows, r->then.time, err);
    if (may_meet_discarded < 0) return may_meet_discarded;
    r->may_meet_discarded = may_meet_discarded;
    const int is_made = history_path_resolve(r->rows, "", r->then.time, &root, err);
    if (is_made <= 0)
        return is_made < 0 ? is_made
                           : vv_fail(err, -ERANGE, "that time is before the filesystem was made");
    return r->request->is_dry_run ? 0 : varve_fix_past(r->rows->db, r->start.time, err);
}

static int run_silently(struct restore r, const struct ends *ends, enum pass pass,
                        struct obstacles *obstacles, vv_error *err) {
    struct restore_request silent = *r.request;
    silent.visit = NULL;
    r.request = &silent;
    r.result = &(struct restore_result){0};
    return run_pass(r, ends, pass, obstacles, err);
}

static int find_obstacles(const struct restore *r, const struct ends *ends,
                          struct obstacles *obstacles, vv_error *err) {
    int rc = r->may_meet_discarded || retained_may_have_expired(r->retained, r->then.time);
    for (size_t i = 0; rc == 0 && i < count_paths(r); i++)
        if (ends[i].there.id)
            rc = obstacles_may_exist(obstacles, ends[i].destination, &ends[i].there, err);
    return rc <= 0 ? rc : run_silently(*r, ends, PASS_PLAN, obstacles, err);
}

static void forget_times(struct restore *r) {
    moment_unpin(&r->then);
    moment_unpin(&r->start);
    retained_close(r->retained);
    excludes_free(&r->excludes);
}

/* Starts again once the writers have gone, so that the undo time has what they wrote. */
static int prepare(struct restore *r, struct ends *ends, struct obstacles *obstacles,
                   vv_error *err) {
    for (int attempt = 1;; attempt++) {
        if (fix_times(r, err) < 0) return vv_error_code(err);
        for (size_t i = 0; i < count_paths(r); i++)
            if (find_ends(r, &ends[i], err) < 0) return blame(r, &ends[i], err);
        if (check_excludes(r, ends, err) < 0 ||
            (count_paths(r) > 1 && run_silently(*r, ends, PASS_REACH, obstacles, err) < 0) ||
            (!r->request->is_dry_run && find_obstacles(r, ends, obstacles, err) < 0))
            return vv_error_code(err);
        if (obstacles->counts[OBSTACLE_WRITER] == 0 || attempt == OBSTACLES_MAX_ATTEMPTS ||
            r->request->is_forced || !obstacles_await_closing(obstacles))
            return 0;
        obstacles_clear(obstacles);
        forget_times(r);
    }
}

static int report_obstacles(const struct restore_request *request,
                            const struct obstacles *obstacles, vv_error *err) {
    const int rc = request->obstructed && obstacles->named.len > 0
                       ? request->obstructed(request->context, obstacles)
                       : 0;
    return cancel_if_negative(rc, err);
}

/* ---- The whole ---- */

static int report_nearest(const struct restore *r, const struct ends *ends, vv_error *err) {
    const struct restore_request *const request = r->request;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count_paths(r); i++)
        if (ends[i].then.time != r->then.time)
            rc = request->take_nearest(request->context, ends[i].path, ends[i].then.time);
    return cancel_if_negative(rc, err);
}

/* Taking the whole tree back undoes the merges since. Anything less is a change like any other, and
 * a user may have had to leave some of it. */
static int revert_merges(const struct restore *r, vv_error *err) {
    if (!r->is_in_place || *r->request->path || r->request->exclude_count > 0 || r->request->user)
        return 0;
    struct who_matcher *later = NULL;
    int rc = who_open(r->rows, &(struct who){.since = r->then.time}, &later, err);
    if (rc == 0) rc = merge_records_revert(r->walk.fs, later, err);
    who_close(later);
    return rc;
}

static int run(struct restore *r, struct ends *ends, struct obstacles *obstacles, vv_error *err) {
    const struct restore_request *const request = r->request;
    if (prepare(r, ends, obstacles, err) < 0 || report_nearest(r, ends, err) < 0 ||
        (request->is_dry_run && run_pass(*r, ends, PASS_PLAN, obstacles, err) < 0) ||
        report_obstacles(request, obstacles, err) < 0)
        return vv_error_code(err);
    if (request->is_dry_run) return 0;
    if (obstacles_refuse(obstacles, request->is_forced, err) < 0 || revert_merges(r, err) < 0)
        return vv_error_code(err);

    /* Also after a failure, so that the counts hold through a power cut. */
    int rc = run_pass(*r, ends, PASS_PLAN, NULL, err);
    if (rc >= 0 && r->is_in_place)
        rc = dir_policies_renew(r->walk.fs, r->then.time, r->start.time, err);
    vv_error later;
    const int synced = varve_sync(r->rows->db, rc < 0 ? &later : err);
    return rc < 0 ? rc : synced;
}

bool restore_has_changed(const struct restore_result *result) {
    for (int kind = 0; kind < RESTORE_SKIPPED; kind++)
        if (result->counts[kind] > 0) return true;
    return false;
}

typedef VEC(struct ends) ends_list;

static int name_ends(struct restore *r, ends_list *all, vv_error *err) {
    const struct restore_request *const request = r->request;
    for (size_t i = 0; i <= request->more_path_count; i++) {
        struct ends ends = {.path = i == 0 ? request->path : request->more_paths[i - 1]};
        ends.destination = request->to ? request->to : ends.path;
        if (!VEC_PUSH(all, ends)) return vv_fail_memory(err);
        const size_t len = strlen(ends.destination);
        r->top_len = i == 0 ? len : fs_path_common_len(request->path, r->top_len, ends.destination);
        if (request->undo_path_lens) request->undo_path_lens[i] = (uint32_t)len;
        if (id_map_set(&r->named, hash_path(ends.path), true, err) < 0) return vv_error_code(err);
    }
    if (request->to && count_paths(r) > 1) return vv_fail(err, -EINVAL, "--to takes only one PATH");
    return 0;
}

int restore_run(struct fs *fs, const struct restore_request *request, struct restore_result *out,
                vv_error *err) {
    *out = (struct restore_result){0};
    struct restore r = {.request = request,
                        .result = out,
                        .rows = fs_rows(fs),
                        .retained = &(struct retained){0},
                        .is_in_place = !request->to || strcmp(request->to, request->path) == 0,
                        .walk = {.fs = fs}};
    ends_list ends = {0};
    struct obstacles obstacles = {.fs = fs,
                                  .mount_points = request->mount_points,
                                  .mount_point_count = request->mount_point_count};
    undo_ops_begin(fs);
    int rc = name_ends(&r, &ends, err);
    if (rc == 0) rc = run(&r, ends.at, &obstacles, err);
    undo_ops_end(fs);
    obstacles_clear(&obstacles);
    forget_times(&r);
    id_map_free(&r.named);
    for (size_t i = 0; i < ends.len; i++) moment_unpin(&ends.at[i].then);
    VEC_FREE(&ends);
    if (rc >= 0 && out->denied > 0)
        rc = vv_fail(err, RESTORE_DENIED, "%" PRIu64 " %s left alone, for lack of permission",
                     out->denied, out->denied == 1 ? "path is" : "paths are");
    if (rc >= 0) return 0;
    return count_paths(&r) > 1 ? vv_wrap(err, "restore")
                               : vv_wrap(err, "restore %s", message_path(request->path).text);
}
