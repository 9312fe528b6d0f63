#include "tools/history/restore_outside.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/size.h"
#include "fs/core/tree_rows.h"
#include "fs/history/message_paths.h"
#include "fs/history/retained_paths.h"
#include "fs/undo/excludes.h"
#include "fs/undo/id_map.h"
#include "fs/undo/units.h"
#include "fuse/daemon/requests/user_time.h"
#include "rpc/client/remote.h"
#include "table/fsck.h"
#include "tools/common/interruption.h"
#include "tools/common/open_target.h"
#include "tools/common/output.h"
#include "tools/extract/extract.h"

#define STAGING_PREFIX ".varve-restoring-"

/* The path itself, or a journal of the SQLite database that it is. */
struct part {
    struct fs_attr attr;
    char staged_name[sizeof STAGING_COPY "-journal"];
    char destination[PATH_MAX + sizeof "-journal"];
};

struct restoring {
    const struct outside_restore *request;
    struct rows rows;
    struct moment at;
    struct retained retained;
    struct excludes excludes;
    VEC(struct part) parts; /* The path itself is the last, and so the last to appear. */
    struct staging staging;
    struct extraction extraction;
};

static struct kept_walk start_walk(struct restoring *r, const char *shown_top) {
    return (struct kept_walk){.rows = &r->rows,
                              .as_of = r->at.time,
                              .shown_top = shown_top,
                              .excludes = &r->excludes,
                              .retained = &r->retained,
                              .takes_nearest = r->request->takes_nearest};
}

/* ---- Before any change ---- */

static int print_notices(void *context, vv_slice frames, vv_error *err) {
    (void)context;
    while (frames.len > 0) {
        Wire__Reply *reply = NULL;
        if (wire_decode_reply(&frames, &reply, err) < 0) return vv_error_code(err);
        output_notice("%s", reply->notice);
        wire__reply__free_unpacked(reply, NULL);
    }
    return 0;
}

static int pin_time(struct restoring *r, vv_error *err) {
    const char *const remedy = r->request->takes_nearest ? NULL : "add --nearest for the earlier";
    struct reply_stream out = {.write_frames = print_notices, .err = err};
    struct pinned_time asked = {0};
    int rc = user_time_pin_and_announce(&r->rows, r->request->at, remedy, &asked, &out);
    if (rc == 0)
        rc = retained_pin_nearest(&r->rows, r->request->source->path, asked.time, &r->at, err);
    buf_free(&out.frames);
    varve_unpin(asked.pin);
    struct kept_walk top = start_walk(r, r->request->destination);
    return rc < 0 || r->at.time == asked.time ? rc : kept_walk_take_nearest(&top, r->at.time, err);
}

static int check_not_ignored(struct restoring *r, vv_error *err) {
    uint64_t dir = 0;
    int rc = retained_open(&r->rows, r->at.time, &r->retained, err);
    if (rc == 0)
        rc = retained_state_of_path(&r->retained, r->request->source->path, r->at.time, &dir, err);
    if (rc != RETAINED_IGNORED) return VV_MIN(rc, 0);
    return vv_fail(err, -EXDEV, "it was ignored then, and so has no history");
}

/* The copy takes an empty directory's place by a rename, which these two would not survive. */
static int check_empty_directory(const char *path, const struct statx *st, vv_error *err) {
    char cwd[PATH_MAX];
    const bool is_mount_point = st->stx_attributes & STATX_ATTR_MOUNT_ROOT;
    if (!is_mount_point && !(getcwd(cwd, sizeof cwd) && strcmp(cwd, path) == 0)) return 0;
    return vv_fail(err, -EBUSY, "%s is %s; give --to a new name in it", path,
                   is_mount_point ? "a mount point" : "the working directory");
}

int outside_check_free(const char *path, bool is_for_directory, vv_error *err) {
    struct statx st;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &st) < 0)
        return errno == ENOENT ? 0 : vv_fail_errno(err, "%s", path);
    if (S_ISDIR(st.stx_mode) && !is_for_directory)
        return vv_fail(err, -EISDIR, "%s is a directory; give the new file's name", path);
    if (S_ISDIR(st.stx_mode) && directory_is_empty(path))
        return check_empty_directory(path, &st, err);
    return vv_fail(
        err, -EEXIST,
        "%s exists, and outside its own store or branch a restore replaces nothing, since it could "
        "not be undone; give --to a new name",
        path);
}

/* Returns 1, or 0 if there was no such file. Its name must be free all the same: SQLite would
 * replay another database's journal onto the copy. */
static int add_part(struct restoring *r, const char *suffix, vv_error *err) {
    struct part part;
    char path[sizeof part.destination];
    snprintf(path, sizeof path, "%s%s", r->request->source->path, suffix);
    snprintf(part.staged_name, sizeof part.staged_name, STAGING_COPY "%s", suffix);
    snprintf(part.destination, sizeof part.destination, "%s%s", r->request->destination, suffix);
    int found = history_path_resolve(&r->rows, path, r->at.time, &part.attr, err);
    if (found == -ENAMETOOLONG && *suffix) found = 0;
    if (found < 0 ||
        outside_check_free(part.destination, found && S_ISDIR(part.attr.mode), err) < 0)
        return vv_error_code(err);
    return found && !VEC_PUSH(&r->parts, part) ? vv_fail_memory(err) : found;
}

int outside_check_matched(const struct excludes *excludes, const struct exclude_list *list,
                          vv_error *err) {
    const char *const text = excludes_unmatched(excludes, (const char *const *)list->texts.at);
    if (!text) return 0;
    return vv_fail(err, -EINVAL, "--exclude '%s' matches nothing below it at that time", text);
}

static int check_excludes(struct restoring *r, const struct inode_version *top, vv_error *err) {
    const struct exclude_list *const list = r->request->excludes;
    if (list->globs.len == 0) return 0;
    if (excludes_add(&r->excludes, (const char *const *)list->globs.at, list->globs.len, err) < 0 ||
        excludes_find(&r->excludes, &r->rows, NULL, top, "", err) < 0)
        return vv_error_code(err);
    return outside_check_matched(&r->excludes, list, err);
}

static int prepare(struct restoring *r, struct varve *db, vv_error *err) {
    int found = tree_rows_find(db, r->request->source->target.branch, &r->rows, err);
    if (found <= 0) return found ? found : vv_fail(err, -ENOENT, "the store has no filesystem");
    if (pin_time(r, err) < 0 || check_not_ignored(r, err) < 0) return vv_error_code(err);
    struct inode_version top = {.as_of = r->at.time};
    found = history_path_resolve(&r->rows, r->request->source->path, top.as_of, &top.attr, err);
    if (found <= 0) return found ? found : vv_fail(err, -ENOENT, "it did not exist at that time");
    const bool is_database = units_is_database(&r->rows, &top);
    for (const char *const *suffix = units_journal_suffixes; is_database && *suffix; suffix++)
        if (add_part(r, *suffix, err) < 0) return vv_error_code(err);
    return add_part(r, "", err) < 0 ? vv_error_code(err) : check_excludes(r, &top, err);
}

/* ---- A dry run ---- */

static int print_line(const struct kept_walk *w, uint32_t type, vv_error *err) {
    fputs("A\t", stdout);
    if (output_text(w->shown_top, err) < 0) return vv_error_code(err);
    if (w->path.depth > 0) putchar('/');
    if (output_text(walk_path(&w->path), err) < 0) return vv_error_code(err);
    puts(S_ISDIR(type) ? "/" : "");
    return output_check(err);
}

static int list_entry(void *walk, const struct tree_position *at, vv_error *err) {
    return print_line(walk, at->entry->type, err) < 0 ? vv_error_code(err)
                                                      : S_ISDIR(at->entry->type);
}

static int leave_listed(void *walk, const struct tree_position *at, vv_error *err) {
    (void)walk, (void)at, (void)err;
    return 0;
}

static int list_parts(struct restoring *r, vv_error *err) {
    static const struct tree_visitor listing = {list_entry, leave_listed, 0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < r->parts.len; i++) {
        const struct fs_attr *const top = &r->parts.at[i].attr;
        struct kept_walk walk = start_walk(r, r->parts.at[i].destination);
        rc = print_line(&walk, top->mode, err);
        if (rc == 0 && S_ISDIR(top->mode))
            rc = kept_walk_run(&walk, top->id, NULL, &listing, &walk, err);
    }
    return rc;
}

/* ---- The copy ---- */

/* The name follows from the destination's, so that a rerun finds what a killed command left. */
static int name_staging(const char *destination, char out[static PATH_MAX], vv_error *err) {
    const char *const name = strrchr(destination, '/') + 1;
    const int parent_len = (int)(name - destination);
    snprintf(out, PATH_MAX, "%.*s", parent_len, destination);
    if (access(out, W_OK | X_OK) < 0) return vv_fail_errno(err, "cannot write to %s", out);
    if (snprintf(out, PATH_MAX, "%.*s" STAGING_PREFIX "%016" PRIx64, parent_len, destination,
                 id_map_hash(0, slice_of_string(name))) < PATH_MAX)
        return 0;
    return vv_fail(err, -ENAMETOOLONG, "%s is too long a path", destination);
}

int outside_stage(const char *path, struct staging *staging, staging_filler *fill, void *context,
                  vv_error *err) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < VV_COUNT(signals); i++) interruption_catch(signals[i]);
    if (staging_open(path, staging, err) < 0) return vv_error_code(err);
    int rc = staging_clear(staging, err);
    if (rc == 0) rc = fill(context, err);
    vv_error leftover;
    if (staging_delete(staging, &leftover) < 0) output_notice("%s", leftover.msg);
    staging_close(staging);
    return rc;
}

int outside_conclude(const struct outside_restore *request, int rc, struct outside_outcome outcome,
                     vv_error *err) {
    if (rc < 0) {
        const vv_error cause = *err;
        return outcome.can_be_partial
                   ? vv_fail(err, rc, "%s; add --partial to restore the rest", cause.msg)
                   : rc;
    }
    output_notice("%" PRIu64 " created, with %s, at %s", outcome.created,
                  size_format(outcome.bytes).text, request->destination);
    if (outcome.skipped == 0) return 0;
    return vv_fail(err, -EIO, "the copy is in place, without the %" PRIu64 " that %s skipped",
                   outcome.skipped, outcome.skipped == 1 ? "was" : "were");
}

static int extract_parts(void *context, vv_error *err) {
    struct restoring *const r = context;
    struct extraction *const x = &r->extraction;
    const struct part *const end = r->parts.at + r->parts.len;
    for (const struct part *part = r->parts.at; part < end; part++) {
        x->source.shown_top = part->destination;
        if (extraction_run(x, &part->attr, part->staged_name, "restoring", err) < 0)
            return vv_error_code(err);
    }
    if ((!S_ISREG(end[-1].attr.mode) && staging_sync(x->staging, err) < 0) ||
        extraction_check_going(x, err) < 0)
        return vv_error_code(err);
    for (const struct part *part = r->parts.at; part < end; part++)
        if (staging_publish(x->staging, part->staged_name, part->destination, err) < 0)
            return vv_error_code(err);
    return 0;
}

static int copy(struct restoring *r, const char *staging_path, vv_error *err) {
    const struct target *const target = &r->request->source->target;
    struct extraction *const x = &r->extraction;
    *x = (struct extraction){.source = start_walk(r, NULL),
                             .target = target,
                             .staging = &r->staging,
                             .touches = r->request->touches,
                             .is_partial = r->request->is_partial,
                             .drops_privileges = extraction_distrusts(target->store)};
    const int rc = outside_stage(staging_path, &r->staging, extract_parts, r, err);
    if (rc == 0) extraction_report_losses(x);
    if (rc == 0 && x->source.histories_off > 0) {
        output_notice("directories that keep no history came out empty: %" PRIu64,
                      x->source.histories_off);
    }
    const struct outside_outcome outcome = {x->amount.items, x->amount.bytes, x->skipped,
                                            x->can_be_partial};
    return outside_conclude(r->request, rc, outcome, err);
}

static int restore_from_store(const struct outside_restore *request, const char *staging,
                              vv_error *err) {
    const struct target *const target = &request->source->target;
    const struct varve_options options = {.read_only = true, .purpose = "restoring files"};
    struct restoring r = {.request = request};
    struct varve *db = NULL;
    client_commit_writes(target);
    int rc = open_target(target->path, options, &db, err);
    if (rc == 0 && !remote_is_session(db)) rc = fsck_require_finished(db, err);
    if (rc == 0) rc = prepare(&r, db, err);
    if (rc == 0) rc = request->is_dry_run ? list_parts(&r, err) : copy(&r, staging, err);
    retained_close(&r.retained);
    moment_unpin(&r.at);
    excludes_free(&r.excludes);
    VEC_FREE(&r.parts);
    vv_error ignored; /* It has only been read. */
    if (db) (void)varve_close(db, &ignored);
    return rc;
}

int restore_outside(const struct outside_restore *request, vv_error *err) {
    const struct message_base base = client_message_base(&request->source->target);
    const struct message_base *const outer = message_base_set(&base);
    char staging[PATH_MAX];
    int rc = name_staging(request->destination, staging, err);
    if (rc == 0)
        rc = target_is_another_users(&request->source->target)
                 ? outside_restore_from_view(request, staging, err)
                 : restore_from_store(request, staging, err);
    if (rc < 0) rc = vv_wrap(err, "restore %s", message_path(request->source->path).text);
    message_base_set(outer);
    return VV_MIN(rc, 0);
}
