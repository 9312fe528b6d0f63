#include "fs/undo/successors.h"

#include <ctype.h>

#include "fs/undo/name_history.h"

enum {
    NEEDS_DIRECTORY =
        2 /* Besides 0 and 1: the answer depends on a directory that is not settled. */
};

void successors_free(struct successors *s) {
    id_map_free(&s->next_dirs);
    id_map_free(&s->previous_dirs);
    id_map_free(&s->removed_dirs);
    VEC_FREE(&s->unsettled);
    inode_history_free(&s->dir);
    inode_history_free(&s->next_dir);
    VEC_FREE(&s->arrivals);
}

/* ---- The next to have the name ---- */

struct arrival {
    struct fs_name name;
    struct fs_ref inode; /* As of when it got the name. */
};

static int add_arrival(void *context, const struct name_holder *holder, vv_error *err) {
    struct successors *const s = context;
    const struct fs_ref inode = {holder->id, holder->period.from};
    return VEC_PUSH(&s->arrivals, inode) ? 0 : vv_fail_memory(err);
}

static int is_later_than_start(void *context, const struct name_holder *holder, vv_error *err) {
    (void)err;
    return holder->period.from > choice_period(context).from;
}

/* One scan of a directory that has been removed spares one for each name in it. */
static int may_have_arrivals(struct successors *s, uint64_t dir, vv_error *err) {
    enum {
        UNKNOWN,
        NONE,
        SOME
    };
    uint64_t known = id_map_get(&s->removed_dirs, dir);
    if (known != UNKNOWN) return known == SOME;
    const struct fs_ref now = {dir, s->choice->present.time};
    struct link_name link;
    int rc = dir == FS_ROOT_ID ? 1 : rows_get_link(s->choice->rows, now, &link.dir, link.name, err);
    if (rc == 0)
        rc = name_history_scan_directory(s->choice->rows, now, choice_period(s->choice),
                                         is_later_than_start, s->choice, err);
    known = rc ? SOME : NONE;
    return rc < 0 || id_map_set(&s->removed_dirs, dir, known, err) < 0 ? vv_error_code(err) : rc;
}

/* Returns whether an inode has got the name at or after that time, and gives the first. */
static int find_in_directory(struct successors *s, int64_t time, struct arrival *out,
                             vv_error *err) {
    const struct fs_name name = out->name;
    if (!same_name(name, link_name_of(&s->name))) {
        s->name.dir = s->arrivals.len = 0;
        int rc = may_have_arrivals(s, name.dir, err);
        if (rc > 0)
            rc = name_history_scan(s->choice->rows,
                                   (struct fs_ref){name.dir, s->choice->present.time}, name.name,
                                   choice_period(s->choice), add_arrival, s, err);
        if (rc < 0) return rc;
        s->name.dir = name.dir;
        memcpy(s->name.name, name.name, strlen(name.name) + 1);
    }
    size_t later = 0;
    for (size_t end = s->arrivals.len; later < end;) {
        const size_t middle = later + (end - later) / 2;
        if (s->arrivals.at[middle].as_of >= time)
            later = middle + 1;
        else
            end = middle;
    }
    if (later > 0) out->inode = s->arrivals.at[later - 1];
    return later > 0;
}

/* The same, going on through the directory's successors. With NEEDS_DIRECTORY, out->name has the
 * one that is meant. */
static int find_arrival(struct successors *s, int64_t time, struct arrival *out, vv_error *err) {
    for (;;) {
        const int found = find_in_directory(s, time, out, err);
        if (found) return found;
        const uint64_t next = id_map_get(&s->next_dirs, out->name.dir);
        if (!next) return NEEDS_DIRECTORY;
        if (next == out->name.dir) return 0;
        out->name.dir = next;
    }
}

/* ---- Whether it is the same file ---- */

bool successors_is_backup_name(struct fs_name old, struct fs_name new) {
    const size_t len = strlen(old.name);
    const size_t new_len = strlen(new.name);
    /* In an editor's directory for backups, the name may spell out the whole path. */
    if (old.dir != new.dir)
        return new_len > len && new.name[new_len - 1] == '~' && strstr(new.name, old.name);
    if (strncmp(old.name, new.name, len) != 0) return false;
    const char *const suffix = new.name + len;
    return ispunct((unsigned char)*suffix) && suffix[strspn(suffix, "._-0123456789")] != '\0';
}

/* Sets *out to the latest time at which a successor may arrive, or to 0 if a rename has moved the
 * file rather than put it aside. */
static int find_latest(const struct successors *s, const struct departure *from, int64_t *out,
                       vv_error *err) {
    const struct inode_history *const h = from->history;
    *out = from->binding->renamed_to == NO_INDEX ? VARVE_FOREVER : 0;
    if (*out || S_ISDIR(h->type)) return 0;
    const struct binding *const aside = &h->bindings.at[from->binding->renamed_to];
    if (successors_is_backup_name(from->binding->name, aside->name)) *out = VARVE_FOREVER;
    if (*out || aside->last == NO_INDEX || aside->renamed_to != NO_INDEX ||
        !inode_history_is_one_sided(h, aside->first, aside->last))
        return 0;
    /* It has been thrown away, unless another file has taken over from it there. */
    const struct fs_ref dir = {aside->name.dir, h->changes.at[aside->last].time};
    uint64_t id;
    const int is_replaced = rows_get_entry(s->choice->rows, dir, aside->name.name, &id, err);
    if (is_replaced == 0) *out = dir.as_of;
    return VV_MIN(is_replaced, 0);
}

static int64_t last_chosen_before(const struct departure *from) {
    const struct inode_history *const h = from->history;
    for (size_t i = from->binding->last; i-- > 0;)
        if (h->changes.at[i].author != BY_OTHER) return h->changes.at[i].time;
    return from->last_chosen;
}

/* Whether an inode that has been renamed to the name was written in order to take it: that is its
 * second name, and it was there before the old file went. If it is older than the chosen changes,
 * it cannot have been made from them. */
static bool is_temporary(const struct departure *from, const struct inode_history *next,
                         const struct binding *binding) {
    const struct inode_change *const birth = &next->changes.at[0];
    return !S_ISDIR(next->type) && binding == &next->bindings.at[1] &&
           birth->time <= from->history->changes.at[from->binding->last].time &&
           (birth->author != BY_OTHER || birth->time > last_chosen_before(from));
}

static bool carries_on(const struct departure *from, const struct inode_history *next,
                       const struct binding *binding) {
    const struct inode_change *const left = &from->history->changes.at[from->binding->last];
    const struct inode_change *const came = &next->changes.at[binding->first];
    const bool is_new =
        !next->changes.at[0].is_start && inode_history_is_one_sided(next, 0, binding->first);
    if (!is_new || S_ISDIR(next->type) != S_ISDIR(from->history->type) ||
        (binding->is_renamed_from_another && !is_temporary(from, next, binding)))
        return false;
    if (next->holds_history != from->history->holds_history) return false;
    const bool is_brought_back = next->was_staged || binding->name.dir != from->binding->name.dir;
    if (left->author != BY_OTHER)
        return came->author != BY_OTHER || (S_ISDIR(next->type) && is_brought_back);
    /* A file that one program deletes and another makes later has nothing but the name in common.
     */
    return came->author == BY_OTHER &&
           (came->time == left->time || came->actor == left->actor || is_brought_back ||
            binding->is_renamed_from_another || from->binding->renamed_to != NO_INDEX);
}

/* As successors_find, but may return NEEDS_DIRECTORY and set *needed. */
static int try_to_find(struct successors *s, const struct departure *from,
                       struct inode_history *next, size_t *binding, uint64_t *needed,
                       vv_error *err) {
    int64_t latest;
    if (find_latest(s, from, &latest, err) < 0) return vv_error_code(err);
    if (!latest) return 0;
    struct arrival arrival = {.name = from->binding->name};
    const int rc =
        find_arrival(s, from->history->changes.at[from->binding->last].time, &arrival, err);
    *needed = arrival.name.dir;
    if (rc != 1) return rc;
    if (arrival.inode.id <= from->history->id || arrival.inode.as_of > latest) return 0;
    const struct fs_ref now = {arrival.inode.id, s->choice->present.time};
    if (inode_history_load(next, s->choice, now, err) < 0) return vv_error_code(err);
    *binding = inode_history_find(next, arrival.name, arrival.inode.as_of);
    return *binding != NO_INDEX && carries_on(from, next, &next->bindings.at[*binding]);
}

/* ---- Directories ---- */

static int try_to_settle(struct successors *s, uint64_t dir, uint64_t *needed, vv_error *err) {
    const struct fs_ref now = {dir, s->choice->present.time};
    struct link_name link;
    int rc = dir == FS_ROOT_ID ? 1 : rows_get_link(s->choice->rows, now, &link.dir, link.name, err);
    if (rc != 0) return VV_MIN(rc, 0);
    if (inode_history_load(&s->dir, s->choice, now, err) < 0) return vv_error_code(err);
    if (s->dir.bindings.len == 0 || s->dir.name_count > 0) return 0;
    const struct departure from = {&s->dir, &s->dir.bindings.at[s->dir.bindings.len - 1], 0};
    size_t binding;
    rc = try_to_find(s, &from, &s->next_dir, &binding, needed, err);
    if (rc != 1) return rc;
    return id_map_set(&s->previous_dirs, s->next_dir.id, dir, err) < 0
               ? vv_error_code(err)
               : id_map_set(&s->next_dirs, dir, s->next_dir.id, err);
}

/* Finds the directory's successor, and first those of the removed directories above it. Each counts
 * as having none meanwhile, so that not even damage can make this go round in circles. */
static int settle(struct successors *s, uint64_t dir, vv_error *err) {
    int rc = id_map_get(&s->next_dirs, dir) ? 0 : NEEDS_DIRECTORY;
    for (s->unsettled.len = 0; rc == NEEDS_DIRECTORY || (rc == 0 && s->unsettled.len > 0);) {
        if (rc == NEEDS_DIRECTORY) {
            if (!VEC_PUSH(&s->unsettled, dir)) return vv_fail_memory(err);
            if (id_map_set(&s->next_dirs, dir, dir, err) < 0) return vv_error_code(err);
        }
        rc = try_to_settle(s, s->unsettled.at[s->unsettled.len - 1], &dir, err);
        if (rc == 0) s->unsettled.len--;
    }
    return rc;
}

int successors_find(struct successors *s, const struct departure *from, struct inode_history *next,
                    size_t *binding, vv_error *err) {
    for (uint64_t needed = 0;;) {
        const int rc = try_to_find(s, from, next, binding, &needed, err);
        if (rc != NEEDS_DIRECTORY) return rc;
        if (settle(s, needed, err) < 0) return vv_error_code(err);
    }
}

int successors_get_key(struct successors *s, uint64_t dir, uint64_t *out, vv_error *err) {
    for (*out = 0; *out != dir; dir = id_map_get(&s->next_dirs, dir)) {
        *out = dir;
        if (settle(s, dir, err) < 0) return vv_error_code(err);
    }
    return 0;
}
