#include "fs/views/snapshots_dir.h"

#include <xxhash.h>

#include "fs/core/rows.h"
#include "fs/history/dir_moments.h"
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

static int find_relative(struct snapshots *s, pid_t thread, const char *name, enum time_kind kind,
                         int64_t *out) {
    struct hold_request hold = {.process = held_times_process_of(thread),
                                .name = name,
                                .linger_ns = kind == TIME_NOW ? NOW_LINGER_NS : RELATIVE_LINGER_NS};
    const int64_t held = held_times_find(s->held_times, hold.process, name);
    if (held != 0) {
        if (varve_readable_before(s->db, fs_rows(s->fs)->table, held) == held) {
            *out = held;
            return 0;
        }
        /* A cluster lets the pins of a mount lapse when it has not heard from it for too long. */
        held_times_drop(s->held_times, hold.process, name, held);
    }
    vv_error err;
    const int rc = errno_of_search(s, instant_pin(s->fs, name, &hold.time, &hold.pin, &err), &err);
    if (rc == 0) *out = held_times_add(s->held_times, &hold);
    return rc;
}

int snapshots_find_time(struct snapshots *s, pid_t thread, const char *name, struct instant *out) {
    if (strlen(name) > FS_MAX_NAME) return -ENAMETOOLONG;
    struct parsed_time parsed;
    vv_error err;
    const int is_time = instant_parse(s->db, name, &parsed, &err);
    if (is_time < 0) return is_time == -EINVAL ? -ENOENT : errno_of_search(s, is_time, &err);
    out->is_exact = false;
    if (is_time && parsed.kind != TIME_ABSOLUTE)
        return find_relative(s, thread, name, parsed.kind, &out->time);
    return errno_of_search(s, instant_find(s->fs, name, out, &err), &err);
}

struct fs_attr snapshots_link_attr(int64_t time) {
    struct fs_attr attr = node_synthetic_attr(S_IFLNK | ACCESSPERMS, time);
    attr.size = TIME_TEXT_SIZE - 1;
    return attr;
}

int snapshots_find_shadow_copy(struct snapshots *s, const char *name, int64_t *time) {
    vv_error err;
    return errno_of_search(s, shadow_copies_find(&s->shadow_copies, s->fs, name, time, &err), &err);
}

int snapshots_resolve(struct snapshots *s, pid_t thread, const char *name, struct view *view,
                      bool *is_link) {
    struct instant found = {0};
    const int rc = snapshots_find_time(s, thread, name, &found);
    if (rc < 0) return rc;
    *is_link = !found.is_exact;
    return *is_link ? assign_printed(s, found.time, view) : assign(s, found.time, name, view);
}

/* ---- Listing ---- */

struct collector {
    struct varve *db;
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

/* Samba can name only whole seconds, so a moment becomes one as soon as its second is over. */
static int collect_second(void *context, int64_t time) {
    struct collector *const c = context;
    const int64_t end = moment_round_up(time);
    vv_error ignored;
    const bool is_over = end != time && end <= varve_now(c->db) &&
                         varve_fix_past(c->db, end, &ignored) == 0 &&
                         varve_readable_before(c->db, NULL, end) == end;
    return collect_moment(c, is_over ? end : time);
}

static int compare_cookies(const void *a, const void *b) {
    return VV_ORDER(((const struct listed_snapshot *)a)->cookie,
                    ((const struct listed_snapshot *)b)->cookie);
}

void snapshot_listing_free(struct snapshot_listing *listing) {
    for (size_t i = 0; i < listing->names.len; i++) free(listing->names.at[i].name);
    VEC_FREE(&listing->names);
}

/* Empties the listing, unless it is being resumed. Returns whether it must be filled. */
static bool begin_listing(struct snapshot_listing *listing, uint64_t cookie) {
    if (cookie != FS_COOKIE_START && listing->names.len > 0) return false;
    snapshot_listing_free(listing);
    return true;
}

static int end_listing(struct snapshots *s, struct collector *c, int rc) {
    if (rc < 0) {
        snapshot_listing_free(c->listing);
        return fault(s, &c->err);
    }
    VEC_SORT(&c->listing->names, compare_cookies);
    return 0;
}

int snapshots_start_listing(struct snapshots *s, const struct dir_past *dir,
                            struct snapshot_listing *listing, uint64_t cookie) {
    if (!begin_listing(listing, cookie)) return 0;
    struct collector c = {.db = s->db, .listing = listing};
    int rc = varve_snapshot_list(s->db, collect, &c, &c.err);
    if (rc == 0)
        rc = dir ? dir_moments_list(dir, SNAPSHOTS_MAX_MOMENTS, collect_second, &c, &c.err)
                 : varve_moment_list(s->db, SNAPSHOTS_MAX_MOMENTS, collect_moment, &c, &c.err);
    return end_listing(s, &c, rc);
}

int snapshots_start_shadow_listing(struct snapshots *s, const struct access_rules *access,
                                   struct caller caller, const struct dir_past *dir,
                                   struct snapshot_listing *listing, uint64_t cookie) {
    if (!begin_listing(listing, cookie)) return 0;
    struct collector c = {.db = s->db, .listing = listing};
    const int rc = shadow_copies_list(&s->shadow_copies, access, caller, dir, collect, &c, &c.err);
    return end_listing(s, &c, rc);
}

int snapshot_listing_visit(const struct snapshot_listing *listing, uint64_t cookie,
                           snapshot_numberer *number, void *number_context, fs_entry_visitor *visit,
                           void *context) {
    for (size_t i = 0; i < listing->names.len; i++) {
        const struct listed_snapshot *const listed = &listing->names.at[i];
        if (listed->cookie <= cookie) continue;
        cookie = listed->cookie; /* Two moments may have become one. */
        struct fs_entry entry = {.name = listed->name, .type = S_IFDIR, .cookie = cookie};
        const int is_shown = number(number_context, listed, &entry.id);
        if (is_shown < 0) return is_shown;
        if (is_shown && !visit(context, &entry)) break;
    }
    return 0;
}

static int number_view(void *snapshots, const struct listed_snapshot *listed, uint64_t *out) {
    struct view view;
    const int rc = assign(snapshots, listed->time, listed->name, &view);
    if (rc < 0) return rc;
    *out = node_id(view.number, FS_ROOT_ID);
    return 1;
}

int snapshots_list(struct snapshots *s, struct snapshot_listing *listing, uint64_t cookie,
                   fs_entry_visitor *visit, void *context) {
    const int rc = snapshots_start_listing(s, NULL, listing, cookie);
    if (rc < 0 || !fs_list_dots(NODE_SNAPSHOTS, FS_ROOT_ID, cookie, visit, context)) return rc;
    return snapshot_listing_visit(listing, cookie, number_view, s, visit, context);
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
