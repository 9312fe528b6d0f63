#include "fs/views/shadow_copies.h"

#include <time.h>

#include "base/age_buckets.h"
#include "base/thread.h"
#include "fs/history/dir_moments.h"
#include "fs/history/recent_versions.h"
#include "fs/views/instants.h"
#include "fs/views/time_text.h"

#define NAME_FORMAT "@GMT-%Y.%m.%d-%H.%M.%S"
#define NAME_SIZE sizeof "@GMT-2026.12.25-17.30.05"
#define REPEAT_WITHIN_NS VV_NS_PER_S

/* What each kind gets when there is no room for all. The rest is for files' last versions, and
 * what those leave for more moments. */
enum {
    SNAPSHOTS_SHARE = 300,
    MOMENTS_SHARE = 400,
};

void shadow_copies_init(struct shadow_copies *c) {
    *c = (struct shadow_copies){.mu = PTHREAD_MUTEX_INITIALIZER};
}

void shadow_copies_destroy(struct shadow_copies *c) {
    VEC_FREE(&c->named);
    VEC_FREE(&c->seconds);
    VEC_FREE(&c->last_listing.seconds);
    pthread_mutex_destroy(&c->mu);
}

/* ---- Names. A second is the time of its start. ---- */

static void format_name(int64_t second, char out[static NAME_SIZE]) {
    const time_t seconds = second / VV_NS_PER_S;
    struct tm utc;
    (void)strftime(out, NAME_SIZE, NAME_FORMAT, gmtime_r(&seconds, &utc));
}

static bool parse_name(const char *name, int64_t *second) {
    struct tm utc = {0};
    if (!strptime(name, NAME_FORMAT, &utc) ||
        __builtin_mul_overflow(timegm(&utc), VV_NS_PER_S, second) || *second <= 0)
        return false;
    char printed[NAME_SIZE];
    format_name(*second, printed);
    return strcmp(name, printed) == 0;
}

/* ---- The seconds of named snapshots ---- */

static int add_snapshot(void *times, const char *name, int64_t time) {
    (void)name;
    return !VEC_PUSH((time_list *)times, time);
}

static int read_snapshots_locked(struct shadow_copies *c, struct varve *db, vv_error *err) {
    const int64_t last_commit = varve_last_commit(db);
    c->read_at = 0;
    c->named.len = c->seconds.len = 0;
    const int rc = varve_snapshot_list(db, add_snapshot, &c->named, err);
    if (rc != 0) return rc < 0 ? rc : vv_fail_memory(err);
    time_list_sort_unique(&c->named);
    int64_t second = 0;
    for (size_t i = 0; i < c->named.len; i++) {
        second = VV_MAX(second + VV_NS_PER_S, c->named.at[i] - c->named.at[i] % VV_NS_PER_S);
        if (!VEC_PUSH(&c->seconds, second)) return vv_fail_memory(err);
    }
    c->read_at = last_commit;
    return 0;
}

static int find_second(struct shadow_copies *c, struct fs *fs, int64_t second, int64_t *time,
                       vv_error *err) {
    struct varve *const db = fs_rows(fs)->db;
    pthread_mutex_lock(&c->mu);
    const int rc = c->read_at == varve_last_commit(db) ? 0 : read_snapshots_locked(c, db, err);
    const size_t i = time_list_seek(&c->seconds, second);
    const bool is_named = i < c->seconds.len && c->seconds.at[i] == second;
    if (is_named) *time = c->named.at[i];
    pthread_mutex_unlock(&c->mu);
    if (rc < 0 || is_named) return rc;

    char printed[TIME_TEXT_SIZE];
    time_format(second, printed);
    struct instant found;
    if (instant_find(fs, printed, &found, err) < 0) return vv_error_code(err);
    *time = found.time;
    return 0;
}

int shadow_copies_find(struct shadow_copies *c, struct fs *fs, const char *name, int64_t *time,
                       vv_error *err) {
    int64_t second;
    if (parse_name(name, &second)) return find_second(c, fs, second, time, err);
    return vv_fail(err, -ENOENT, "'%s' is not the name of a shadow copy", name);
}

/* ---- Choosing the seconds to list ---- */

struct choice {
    struct shadow_copies *copies;
    const struct access_rules *access;
    struct caller caller;
    const struct dir_past *dir;
    vv_error *err;

    time_list taken; /* By named snapshots. */
    time_list moments;
    time_list chosen;
};

static int read_taken(struct choice *ch) {
    struct shadow_copies *const c = ch->copies;
    pthread_mutex_lock(&c->mu);
    int rc = read_snapshots_locked(c, ch->dir->rows->db, ch->err);
    for (size_t i = 0; rc == 0 && i < c->seconds.len; i++)
        if (!VEC_PUSH(&ch->taken, c->seconds.at[i])) rc = vv_fail_memory(ch->err);
    pthread_mutex_unlock(&c->mu);
    return rc;
}

/* The first second from `time` on that stands for itself. */
static int64_t free_second_from(const struct choice *ch, int64_t time) {
    int64_t second = moment_round_up(time);
    size_t i = time_list_seek(&ch->taken, second);
    while (i < ch->taken.len && ch->taken.at[i++] == second) second += VV_NS_PER_S;
    return second;
}

static int add_moment(void *choice, int64_t time) {
    struct choice *const ch = choice;
    time_list *const moments = &ch->moments;
    /* A long row of taken seconds is then passed only once. */
    if (moments->len > 0 && moments->at[moments->len - 1] >= time) return 0;
    return VEC_PUSH(moments, free_second_from(ch, time)) ? 0 : vv_fail_memory(ch->err);
}

static int choose(struct choice *ch, int64_t second) {
    return VEC_PUSH(&ch->chosen, second) ? 0 : vv_fail_memory(ch->err);
}

static bool get_attr_at(const struct choice *ch, uint64_t id, int64_t second, struct fs_attr *out) {
    struct fs_ref file = {.id = id};
    vv_error ignored;
    return find_second(ch->copies, ch->access->fs, second, &file.as_of, &ignored) == 0 &&
           fs_getattr(ch->access->fs, file, out) == 0 && out->nlink > 0;
}

/* The first chosen second after a version shows it if any does. So, newest first, one second serves
 * all the files that were overwritten together, whenever they had been saved. */
static int choose_version(struct choice *ch, struct fs_ref version) {
    const int64_t own = free_second_from(ch, version.as_of);
    const size_t next = time_list_seek(&ch->chosen, own);
    const bool has_next = next < ch->chosen.len;
    struct fs_attr saved;
    struct fs_attr later;
    if ((has_next && ch->chosen.at[next] == own) || !get_attr_at(ch, version.id, own, &saved) ||
        (has_next && get_attr_at(ch, version.id, ch->chosen.at[next], &later) &&
         same_timespec(saved.ctime, later.ctime)) ||
        access_check_inode(ch->access, ch->caller, version, R_OK) < 0)
        return 0;
    const int rc = choose(ch, own);
    time_list_sort(&ch->chosen);
    return rc;
}

static int choose_versions(struct choice *ch) {
    version_list versions = {0};
    int rc = recent_versions_list(ch->dir->rows, dir_past_path(ch->dir), &versions, ch->err);
    for (size_t i = 0; rc == 0 && i < versions.len && ch->chosen.len < SHADOW_COPIES_MAX; i++)
        rc = choose_version(ch, versions.at[i]);
    VEC_FREE(&versions);
    return rc;
}

static int choose_moments(struct choice *ch, size_t most) {
    time_list *const chosen = &ch->chosen;
    const size_t first = chosen->len;
    if (ch->moments.len == 0) return 0;
    for (size_t i = 0; i < ch->moments.len; i++)
        if (choose(ch, ch->moments.at[i]) < 0) return vv_error_code(ch->err);
    chosen->len = first + age_thin(chosen->at + first, ch->moments.len, most);
    time_list_sort_unique(chosen);
    return 0;
}

static int choose_all(struct choice *ch) {
    /* Asking for more than there is room for tells whether some have been left out. */
    if (read_taken(ch) < 0 ||
        dir_moments_list(ch->dir, 8 * SHADOW_COPIES_MAX, add_moment, ch, ch->err) < 0)
        return vv_error_code(ch->err);
    const size_t for_moments = VV_MIN(ch->moments.len, SHADOW_COPIES_MAX - SNAPSHOTS_SHARE);
    const size_t snapshots = VV_MIN(ch->taken.len, SHADOW_COPIES_MAX - for_moments);
    for (size_t i = ch->taken.len - snapshots; i < ch->taken.len; i++)
        if (choose(ch, ch->taken.at[i]) < 0) return vv_error_code(ch->err);
    if (snapshots + ch->moments.len > SHADOW_COPIES_MAX) {
        if (choose_moments(ch, MOMENTS_SHARE) < 0 || choose_versions(ch) < 0)
            return vv_error_code(ch->err);
        if (ch->chosen.len + MOMENTS_SHARE >= SHADOW_COPIES_MAX) return 0;
    }
    return choose_moments(ch, SHADOW_COPIES_MAX - ch->chosen.len);
}

/* ---- Listing ---- */

/* Takes over the last listing, if this one is its repetition. */
static bool repeat_listing(struct choice *ch) {
    struct shadow_copies *const c = ch->copies;
    pthread_mutex_lock(&c->mu);
    const bool is_repeated =
        c->last_listing.thread == ch->caller.thread && c->last_listing.uid == ch->caller.uid &&
        c->last_listing.dir == ch->dir->id && thread_now_ns() < c->last_listing.expires_ns;
    if (is_repeated) {
        ch->chosen = c->last_listing.seconds;
        memset(&c->last_listing, 0, sizeof c->last_listing);
    }
    pthread_mutex_unlock(&c->mu);
    return is_repeated;
}

static void keep_listing(struct choice *ch) {
    struct shadow_copies *const c = ch->copies;
    pthread_mutex_lock(&c->mu);
    VEC_FREE(&c->last_listing.seconds);
    c->last_listing.thread = ch->caller.thread;
    c->last_listing.uid = ch->caller.uid;
    c->last_listing.dir = ch->dir->id;
    c->last_listing.expires_ns = thread_now_ns() + REPEAT_WITHIN_NS;
    c->last_listing.seconds = ch->chosen;
    pthread_mutex_unlock(&c->mu);
    ch->chosen = (time_list){0};
}

/* Drops the seconds that cannot be opened, such as one that has yet to begin. */
static int visit_chosen(struct choice *ch, varve_snapshot_visitor *visit, void *context) {
    size_t kept = 0;
    for (size_t i = 0; i < ch->chosen.len; i++) {
        const int64_t second = ch->chosen.at[i];
        int64_t time = 0;
        int rc = find_second(ch->copies, ch->access->fs, second, &time, ch->err);
        if (rc == -ERANGE) continue;
        char name[NAME_SIZE];
        format_name(second, name);
        if (rc == 0) rc = visit(context, name, time);
        if (rc != 0) return rc;
        ch->chosen.at[kept++] = second;
    }
    ch->chosen.len = kept;
    return 0;
}

int shadow_copies_list(struct shadow_copies *c, const struct access_rules *access,
                       struct caller caller, const struct dir_past *dir,
                       varve_snapshot_visitor *visit, void *context, vv_error *err) {
    struct choice ch = {.copies = c, .access = access, .caller = caller, .dir = dir, .err = err};
    const bool is_repeated = repeat_listing(&ch);
    int rc = is_repeated ? 0 : choose_all(&ch);
    if (rc == 0) rc = visit_chosen(&ch, visit, context);
    if (rc == 0 && !is_repeated) keep_listing(&ch);
    VEC_FREE(&ch.taken);
    VEC_FREE(&ch.moments);
    VEC_FREE(&ch.chosen);
    return rc;
}
