/* A restore outside the store by another user than the mount's owner, who reads through a view. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "fs/undo/excludes.h"
#include "fs/undo/restore.h"
#include "fs/undo/units.h"
#include "fs/views/node.h"
#include "tools/common/branch_path.h"
#include "tools/common/output.h"
#include "tools/extract/view_copy.h"
#include "tools/history/restore_outside.h"

struct restoring {
    const struct outside_restore *request;
    int view_fd; /* It keeps the time from being thinned. */
    char source[PATH_MAX];
    struct excludes excludes;
    struct staging staging;
    struct view_copy copy;
    VEC(const char *) suffixes; /* Of a database's journals, and last "" for the path itself. */
};

struct suffixed {
    char text[PATH_MAX + sizeof "-journal"];
};

static struct suffixed with_suffix(const char *path, const char *suffix) {
    struct suffixed out;
    snprintf(out.text, sizeof out.text, "%s%s", path, suffix);
    return out;
}

/* ---- The view ---- */

/* The daemon would read a local time in its own zone, so the name is in none. */
static void name_view(const Wire__When *at, char out[static NAME_MAX + 1]) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const int64_t ns = at->kind_case == WIRE__WHEN__KIND_AGE
                           ? now.tv_sec * VV_NS_PER_S + now.tv_nsec - at->age
                           : at->system_time;
    if (at->kind_case == WIRE__WHEN__KIND_AGE || at->kind_case == WIRE__WHEN__KIND_SYSTEM_TIME)
        snprintf(out, NAME_MAX + 1, "@%" PRId64 ".%09" PRId64, ns / VV_NS_PER_S, ns % VV_NS_PER_S);
    else
        snprintf(out, NAME_MAX + 1, "%s", at->text);
    if (at->kind_case == WIRE__WHEN__KIND_AGE && at->age == 0) snprintf(out, NAME_MAX + 1, "now");
}

/* A time that has been thinned is a symlink to the last before it that is kept. */
static int check_time(const struct restoring *r, const char *view, const char *name,
                      vv_error *err) {
    const char *const text = r->request->at->text;
    char kept[NAME_MAX + 1] = "";
    if (strchr(name, '/') || (readlink(view, kept, NAME_MAX) < 0 && errno == ENOENT))
        return vv_fail(err, -ENOENT, "'%s' is neither a time that is kept nor a snapshot", text);
    if (!*kept || strcmp(name, "now") == 0) return 0;
    if (!r->request->takes_nearest)
        return vv_fail(err, -ERANGE,
                       "'%s' has been thinned, and the last time kept before it is %s; add "
                       "--nearest for that",
                       text, kept);
    output_notice("'%s' has been thinned; the last time kept before it is %s", text, kept);
    return 0;
}

static int open_view(struct restoring *r, vv_error *err) {
    const struct user_path *const source = r->request->source;
    struct mount_entry mount;
    const int found = branch_mount_find(&source->target, &mount, err);
    if (found <= 0) return found ? found : vv_fail(err, -ENOENT, "its mount has gone");
    char name[NAME_MAX + 1];
    name_view(r->request->at, name);
    char *view = NULL;
    if (asprintf(&view, "%s/" VARVE_DIR_NAME "/snapshots/%s", mount.dir, name) < 0)
        return vv_fail_memory(err);
    int rc = check_time(r, view, name, err);
    if (rc == 0) { /* A directory that may only be searched cannot be held. */
        r->view_fd = open(view, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (r->view_fd < 0) r->view_fd = open(view, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (r->view_fd < 0) rc = vv_fail_errno(err, "open %s", view);
    }
    free(view);
    const char *rest = source->path + strlen(mount.root + 1);
    rest += *rest == '/';
    snprintf(r->source, sizeof r->source, "/proc/self/fd/%d/%s", r->view_fd, *rest ? rest : ".");
    return rc;
}

/* ---- Before any change ---- */

static bool is_database(const char *path) {
    char header[sizeof SQLITE_MAGIC] = "";
    const int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) return false;
    const bool is = read(fd, header, sizeof header) == sizeof header &&
                    memcmp(header, SQLITE_MAGIC, sizeof header) == 0;
    close(fd);
    return is;
}

/* A journal's name must be free even if there was none, as in restore_outside.c. */
static int add_part(struct restoring *r, const char *suffix, vv_error *err) {
    struct stat st;
    const bool exists = lstat(with_suffix(r->source, suffix).text, &st) == 0;
    if (!exists && errno != ENOENT) return vv_fail_errno(err, "look it up at that time");
    if (!exists && !*suffix) return vv_fail(err, -ENOENT, "it did not exist at that time");
    if (outside_check_free(with_suffix(r->request->destination, suffix).text,
                           exists && S_ISDIR(st.st_mode), err) < 0)
        return vv_error_code(err);
    return exists && !VEC_PUSH(&r->suffixes, suffix) ? vv_fail_memory(err) : 0;
}

static int prepare(struct restoring *r, vv_error *err) {
    const struct exclude_list *const list = r->request->excludes;
    if (open_view(r, err) < 0) return vv_error_code(err);
    const bool has_journals = is_database(r->source);
    for (const char *const *suffix = units_journal_suffixes; has_journals && *suffix; suffix++)
        if (add_part(r, *suffix, err) < 0) return vv_error_code(err);
    if (add_part(r, "", err) < 0) return vv_error_code(err);
    if (list->globs.len == 0) return 0;
    if (excludes_add(&r->excludes, (const char *const *)list->globs.at, list->globs.len, err) < 0 ||
        view_copy_find_excluded(&r->copy, r->source, err) < 0)
        return vv_error_code(err);
    return outside_check_matched(&r->excludes, list, err);
}

/* ---- The copy ---- */

static int copy_parts(struct restoring *r, vv_error *err) {
    for (size_t i = 0; i < r->suffixes.len; i++) {
        const char *const suffix = r->suffixes.at[i];
        if (view_copy_run(&r->copy, with_suffix(r->source, suffix).text,
                          with_suffix(STAGING_COPY, suffix).text,
                          with_suffix(r->request->destination, suffix).text, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

static int copy_and_publish(void *context, vv_error *err) {
    struct restoring *const r = context;
    const struct staging *const staging = r->copy.staging = &r->staging;
    if (copy_parts(r, err) < 0 || staging_sync(staging, err) < 0) return vv_error_code(err);
    for (size_t i = 0; i < r->suffixes.len; i++) {
        const char *const suffix = r->suffixes.at[i];
        if (staging_publish(staging, with_suffix(STAGING_COPY, suffix).text,
                            with_suffix(r->request->destination, suffix).text, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

static int run(struct restoring *r, const char *staging_path, vv_error *err) {
    const struct view_copy *const c = &r->copy;
    int rc = prepare(r, err);
    if (rc == 0 && r->request->is_dry_run) {
        rc = copy_parts(r, err);
    } else if (rc == 0) {
        rc = outside_stage(staging_path, &r->staging, copy_and_publish, r, err);
        rc = outside_conclude(
            r->request, rc,
            (struct outside_outcome){c->created, c->bytes, c->skipped, c->can_be_partial}, err);
    }
    if (rc < 0 || c->denied == 0) return rc;
    return vv_fail(err, RESTORE_DENIED, "%" PRIu64 " %s left out, for lack of permission",
                   c->denied, c->denied == 1 ? "path is" : "paths are");
}

int outside_restore_from_view(const struct outside_restore *request, const char *staging_path,
                              vv_error *err) {
    struct restoring r = {.request = request, .view_fd = -1};
    r.copy = (struct view_copy){
        .excludes = &r.excludes, .touches = request->touches, .is_partial = request->is_partial};
    const int rc = run(&r, staging_path, err);
    if (r.view_fd >= 0) close(r.view_fd);
    excludes_free(&r.excludes);
    VEC_FREE(&r.suffixes);
    return rc;
}
