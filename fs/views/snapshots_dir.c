#include "fs/views/snapshots_dir.h"

#include <xxhash.h>

#include "fs/core/rows.h"
#include "fs/views/instants.h"
#include "fs/views/time_text.h"
#include "table/guarded_calls.h"

/* Whoever asks for "now" again expects to see what has just been written. */
#define NOW_LINGER_NS VV_NS_PER_S
#define RELATIVE_LINGER_NS (60 * VV_NS_PER_S)

static int fault(struct snapshots *s, vv_error *err) {
    vv_error_prefix(err, FS_SNAPSHOTS_NAME);
    return fs_fault(s->fs, fs_live(FS_ROOT_ID), err);
}

static int assign(struct snapshots *s, int64_t time, const char *name, struct view *view) {
    vv_error err;
    const int rc = view_numbers_assign_in(s->numbers, s->branch, time, name, view, &err);
    return rc < 0 ? fault(s, &err) : 0;
}

static int errno_of_search(struct snapshots *s, int rc, vv_error *err) {
    if (rc == -ERANGE || rc == -ENOENT) return -ENOENT;
    return rc < 0 ? fault(s, err) : 0;
}

static int assign_printed(struct snapshots *s, int64_t time, struct view *view) {
    char printed[TIME_TEXT_SIZE];
    time_format(time, printed);
    return assign(s, time, printed, view);
}

static int resolve_relative(struct snapshots *s, pid_t thread, const char *name,
                            enum time_kind kind, struct view *view) {
    struct hold_request hold = {.process = held_times_process_of(thread),
                                .name = name,
                                .linger_ns = kind == TIME_NOW ? NOW_LINGER_NS : RELATIVE_LINGER_NS};
    const int64_t held = held_times_find(s->held_times, hold.process, name);
    if (held != 0) {
        if (varve_readable_before(s->db, fs_rows(s->fs)->table, held) == held)
            return assign_printed(s, held, view);
        /* A cluster lets the pins of a mount lapse when it has not heard from it for too long. */
        held_times_drop(s->held_times, hold.process, name, held);
    }
    vv_error err;
    const int rc = errno_of_search(s, instant_pin(s->fs, name, &hold.time, &hold.pin, &err), &err);
    return rc < 0 ? rc : assign_printed(s, held_times_add(s->held_times, &hold), view);
}

int snapshots_resolve(struct snapshots *s, pid_t thread, const char *name, struct view *view,
                      bool *is_link) {
    if (strlen(name) > FS_MAX_NAME) return -ENAMETOOLONG;
    struct parsed_time parsed;
    vv_error err;
    const int is_time = time_parse(name, VARVE_FOREVER, &parsed, &err);
    if (is_time < 0) return -ENOENT;
    *is_link = is_time && parsed.kind != TIME_ABSOLUTE;
    if (*is_link) return resolve_relative(s, thread, name, parsed.kind, view);
    struct instant found;
    const int rc = errno_of_search(s, instant_find(s->fs, name, &found, &err), &err);
    if (rc < 0) return rc;
    *is_link = !found.is_exact;
    return *is_link ? assign_printed(s, found.time, view) : assign(s, found.time, name, view);
}

/* ---- Listing ---- */

struct collector {
    struct snapshot_listing *listing;
    vv_error err;
};

/* A hash, as in any directory, so that a listing keeps its place while snapshots come and go. */
static int collect(void *context, const char *name, int64_t time) {
    struct collector *const c = context;
    const uint64_t cookie = (XXH3_64bits(name, strlen(name)) >> 2) + FS_COOKIE_FIRST_NAME;
    const struct listed_snapshot listed = {cookie, time, strdup(name)};
    if (listed.name && VEC_PUSH(&c->listing->names, listed)) return 0;
    free(listed.name);
    return vv_fail_memory(&c->err);
}

static int collect_moment(void *context, int64_t time) {
    char name[TIME_TEXT_SIZE];
    time_format(time, name);
    return collect(context, name, time);
}

static int compare_cookies(const void *a, const void *b) {
    return VV_ORDER(((const struct listed_snapshot *)a)->cookie,
                    ((const struct listed_snapshot *)b)->cookie);
}

void snapshot_listing_free(struct snapshot_listing *listing) {
    for (size_t i = 0; i < listing->names.len; i++) free(listing->names.at[i].name);
    VEC_FREE(&listing->names);
}

static int fill(struct snapshots *s, struct snapshot_listing *listing) {
    snapshot_listing_free(listing);
    struct collector c = {.listing = listing};
    if (varve_snapshot_list(s->db, collect, &c, &c.err) < 0 ||
        varve_moment_list(s->db, SNAPSHOTS_MAX_MOMENTS, collect_moment, &c, &c.err) < 0) {
        snapshot_listing_free(listing);
        return fault(s, &c.err);
    }
    VEC_SORT(&listing->names, compare_cookies);
    return 0;
}

int snapshots_list(struct snapshots *s, struct snapshot_listing *listing, uint64_t cookie,
                   fs_entry_visitor *visit, void *context) {
    int rc = cookie == FS_COOKIE_START || listing->names.len == 0 ? fill(s, listing) : 0;
    if (rc < 0 || !fs_list_dots(NODE_SNAPSHOTS, FS_ROOT_ID, cookie, visit, context)) return rc;
    for (size_t i = 0; rc == 0 && i < listing->names.len; i++) {
        const struct listed_snapshot *const listed = &listing->names.at[i];
        if (listed->cookie <= cookie) continue;
        struct view view;
        rc = assign(s, listed->time, listed->name, &view);
        if (rc == 0 &&
            !visit(context, &(struct fs_entry){listed->name, node_id(view.number, FS_ROOT_ID),
                                               S_IFDIR, listed->cookie}))
            break;
    }
    return rc;
}

/* ---- Naming ---- */

int snapshots_create(struct snapshots *s, const char *name) {
    vv_error err;
    int rc = snapshot_name_check(name, &err);
    if (rc == 0) rc = fs_commit(s->fs, &err);
    if (rc < 0) return rc;
    rc = varve_snapshot_create(s->db, name, VARVE_PRESENT, NULL, &err);
    return rc == 0 || rc == -EEXIST ? rc : fault(s, &err);
}

int snapshots_delete(struct snapshots *s, const char *name) {
    vv_error err;
    if (snapshot_name_check(name, &err) < 0) return -EROFS;
    /* The kernel layer has asked whether the caller may. */
    const int rc = guarded_snapshot_delete(&authority_full, s->db, name, &err);
    return rc == 0 || rc == -ENOENT || rc == -EPERM ? rc : fault(s, &err);
}
