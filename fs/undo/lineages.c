#include "fs/undo/lineages.h"

#include "fs/undo/units.h"

/* Each track gathers our side, and their changes. Those with no chosen one in between are one. */
struct file_track {
    bool has_ours;
    bool is_extensible;
    bool is_thinned;
    int64_t last_chosen;
    struct fs_ref ours;
    VEC(struct file_change) changes;
};

struct place_track {
    bool has_ours;
    bool is_extensible;
    struct fs_name ours;
    VEC(struct place_change) changes;
};

struct tracing {
    struct choice *choice;
    struct successors *successors;
    struct merge *merge;
    struct id_map taken; /* The bindings of later inodes that are part of a lineage already. */
    struct inode_history first;
    struct inode_history later[2];
    struct file_track shared; /* Of the first inode under all its names, if it has several. */
    bool has_lost_link;       /* They have removed one of those names since a chosen change. */

    /* The lineage at hand. */
    struct binding *start; /* In `first`. */
    struct inode_history *history;
    struct binding *binding;
    struct file_track file;
    struct place_track places;
    struct fs_name place;      /* So far, with the directory's key. */
    struct fs_name last_place; /* The last that was not nowhere. */
    struct fs_name given;      /* These two are as in merge_entry. */
    int64_t given_time;
    struct arena names;
    bool has_their_inode; /* They have changed an inode other than the first. */
};

static const struct fs_name nowhere = {0, ""};

/* ---- Tracks ---- */

static void restart(struct file_track *track) {
    track->has_ours = track->is_extensible = track->is_thinned = false;
    track->last_chosen = 0;
    track->changes.len = 0;
}

/* An id of 0 stands for no file. */
static int note_file(struct file_track *track, const struct inode_change *change, uint64_t old_id,
                     uint64_t new_id, vv_error *err) {
    const struct file_change theirs = {{old_id, change->before}, {new_id, change->time}};
    if (change->author != BY_OTHER) {
        if (!track->has_ours) track->ours = theirs.base;
        track->has_ours = true;
        track->is_thinned |= change->author == BY_EITHER;
        track->last_chosen = change->time;
    } else if (track->is_extensible) {
        track->changes.at[track->changes.len - 1].theirs = theirs.theirs;
    } else if (track->has_ours && !VEC_PUSH(&track->changes, theirs)) {
        return vv_fail_memory(err);
    }
    track->is_extensible = track->has_ours && change->author == BY_OTHER;
    return 0;
}

/* Notes the changes from `first`, at which the inode arrives, up to and without `end`. */
static int note_inode(struct file_track *track, const struct inode_history *h, size_t first,
                      size_t end, vv_error *err) {
    for (size_t i = first; i < end; i++)
        if (note_file(track, &h->changes.at[i], i == first ? 0 : h->id, h->id, err) < 0)
            return vv_error_code(err);
    return 0;
}

static int note_place(struct tracing *t, const struct inode_change *change, struct fs_name place,
                      vv_error *err) {
    struct place_track *const track = &t->places;
    if (place.dir) {
        const size_t size = strlen(place.name) + 1;
        char *const name = arena_alloc(&t->names, size);
        if (!name) return vv_fail_memory(err);
        place.name = memcpy(name, place.name, size);
        if (change->author == BY_CHOSEN) {
            t->given = place;
            t->given_time = change->time;
        }
        if (successors_get_key(t->successors, place.dir, &place.dir, err) < 0)
            return vv_error_code(err);
        t->last_place = place;
    }
    const struct place_change theirs = {t->place, place};
    if (change->author != BY_OTHER) {
        if (!track->has_ours) track->ours = t->place;
        track->has_ours = true;
    } else if (track->is_extensible) {
        track->changes.at[track->changes.len - 1].theirs = place;
    } else if (track->has_ours && !VEC_PUSH(&track->changes, theirs)) {
        return vv_fail_memory(err);
    }
    track->is_extensible = track->has_ours && change->author == BY_OTHER;
    t->place = place;
    return 0;
}

/* ---- Following one lineage ---- */

static uint64_t key_of(const struct inode_history *h, const struct binding *binding) {
    const size_t index = (size_t)(binding - h->bindings.at);
    return id_map_hash(h->id, slice_of(&index, sizeof index));
}

static bool is_taken(const struct tracing *t, const struct inode_history *h,
                     const struct binding *binding) {
    return binding->is_taken || id_map_get(&t->taken, key_of(h, binding));
}

static int enter(struct tracing *t, struct inode_history *h, struct binding *binding,
                 vv_error *err) {
    t->history = h;
    t->binding = binding;
    binding->is_taken = true;
    if (h != &t->first && id_map_set(&t->taken, key_of(h, binding), true, err) < 0)
        return vv_error_code(err);
    return note_place(t, &h->changes.at[binding->first], binding->name, err);
}

/* Whether chosen changes alone have made the file and taken its name again. Such a file needs no
 * successor, and with a name such as "tmp" it would take one away from another lineage. */
static bool is_passing(const struct tracing *t) {
    const struct inode_history *const h = t->history;
    return !S_ISDIR(h->type) && h == &t->first && t->places.has_ours && !t->places.ours.dir &&
           h->changes.at[t->binding->last].author != BY_OTHER &&
           inode_history_is_one_sided(h, t->start->first, t->binding->last);
}

/* Follows the inode's renames until the name lasts, is removed, or passes to another inode. Returns
 * whether it does the latter, and then sets *next to that inode's binding in `spare`. */
static int follow_renames(struct tracing *t, struct inode_history *spare, size_t *next,
                          vv_error *err) {
    struct inode_history *const h = t->history;
    while (t->binding->last != NO_INDEX) {
        const struct departure from = {h, t->binding, t->file.last_chosen};
        const int found =
            is_passing(t) ? 0 : successors_find(t->successors, &from, spare, next, err);
        if (found < 0) return found;
        const bool is_succeeded = found && !is_taken(t, spare, &spare->bindings.at[*next]);
        const size_t renamed_to = t->binding->renamed_to;
        if (is_succeeded || renamed_to == NO_INDEX || is_taken(t, h, &h->bindings.at[renamed_to])) {
            const int rc = note_place(t, &h->changes.at[t->binding->last], nowhere, err);
            return rc < 0 ? rc : is_succeeded;
        }
        if (enter(t, h, &h->bindings.at[renamed_to], err) < 0) return vv_error_code(err);
    }
    return 0;
}

/* Notes what has happened to the inode at hand, from change `first` until it left the lineage. */
static int note_stay(struct tracing *t, size_t first, vv_error *err) {
    const struct inode_history *const h = t->history;
    const size_t last = t->binding->last;
    const size_t end = VV_MIN(last, h->changes.len);
    for (size_t i = first; h != &t->first && i < end; i++)
        t->has_their_inode |= h->changes.at[i].author == BY_OTHER;
    if (note_inode(&t->file, h, first, end, err) < 0) return vv_error_code(err);
    return last == NO_INDEX ? 0 : note_file(&t->file, &h->changes.at[last], h->id, 0, err);
}

static int follow(struct tracing *t, vv_error *err) {
    struct binding *const start = t->start;
    /* A link that they have made has a past under the inode's other names. */
    const bool has_past =
        t->first.has_links && t->first.changes.at[start->first].author == BY_OTHER;
    size_t first = has_past ? 0 : start->first;
    int rc = enter(t, &t->first, start, err);
    for (unsigned turn = 0; rc == 0; turn++) {
        struct inode_history *const spare = &t->later[turn % VV_COUNT(t->later)];
        size_t next = NO_INDEX;
        const int goes_on = follow_renames(t, spare, &next, err);
        if (goes_on < 0) return goes_on;
        if (!goes_on && turn == 0 && t->first.has_links)
            return 0; /* The shared track has it all. */
        rc = note_stay(t, first, err);
        if (rc < 0 || !goes_on) break;
        first = spare->bindings.at[next].first;
        rc = enter(t, spare, &spare->bindings.at[next], err);
    }
    return rc;
}

/* ---- Entries ---- */

static int get_version(const struct tracing *t, struct fs_ref file, struct inode_version *out,
                       vv_error *err) {
    *out = t->first.before_chosen;
    if (file.id && file.id == out->attr.id && file.as_of == out->as_of) return 0;
    *out = (struct inode_version){.as_of = file.as_of};
    return file.id ? history_get_attr(t->choice->rows, file, &out->attr, err) : 0;
}

/* Whether removing a hard link would take something of theirs away: a link that they have made to
 * a file that is to go, or the last name of a file whose other names they have removed. */
static bool is_link_needed(const struct tracing *t, const struct file_track *file,
                           const struct fs_attr *present) {
    if (!t->first.has_links || !present->id) return false;
    if (t->first.changes.at[t->start->first].author == BY_OTHER) return !file->ours.id;
    return file == &t->shared && t->has_lost_link && file->ours.id && present->nlink == 1;
}

/* A directory that a chosen change has removed may have to come back for what they put into it. */
static int find_last_version(const struct tracing *t, struct merge_entry *entry, vv_error *err) {
    if (!entry->directory || t->place.dir) return 0;
    const struct inode_change *const removal = &t->history->changes.at[t->binding->last];
    if (removal->author != BY_CHOSEN) return 0;
    return get_version(t, (struct fs_ref){t->history->id, removal->before}, &entry->last, err);
}

/* Whether this name of an inode that the chosen changes made is only a by-product of a save: the
 * temporary one under which it was written, or a link that they have made as a backup. Another
 * lineage has the file itself. */
static bool is_by_product(const struct tracing *t) {
    const struct inode_history *const h = &t->first;
    if (t->shared.ours.id || t->history != h || t->binding != t->start) return false;
    if (h->changes.at[t->start->first].author != BY_OTHER) return t->start->renamed_to != NO_INDEX;
    for (const struct binding *b = h->bindings.at; b < t->start; b++)
        if (successors_is_backup_name(b->name, t->start->name)) return true;
    return false;
}

static int add_entry(struct tracing *t, vv_error *err) {
    const bool is_shared = t->first.has_links && !t->has_their_inode;
    const struct file_track *const file = is_shared ? &t->shared : &t->file;
    if (!file->has_ours || (is_shared && !t->places.has_ours && !t->place.dir)) return 0;
    if (is_shared && is_by_product(t)) return 0;
    /* What was made elsewhere and is now ignored stays too: cargo fills `target` under another
     * name. */
    const bool is_removal = t->place.dir && t->places.has_ours && !t->places.ours.dir;
    const int is_ignored = is_removal ? choice_is_ignored_now(t->choice, t->place.dir, err) : 0;
    if (is_ignored) return VV_MIN(is_ignored, 0);
    struct merge_entry entry = {
        .directory = S_ISDIR(t->first.type) ? t->history->id : 0,
        .place = t->place,
        .places = {t->places.has_ours ? t->places.ours : t->place, t->places.changes.at,
                   t->places.changes.len},
        .file = {.changes = file->changes.at,
                 .change_count = file->changes.len,
                 .is_git_index = strcmp(t->last_place.name, GIT_INDEX_NAME) == 0},
        .last_place = t->last_place,
        .given = t->given,
        .given_time = t->given_time,
        .our_side = file->ours,
    };
    struct inode_version present;
    const struct fs_ref now = {t->place.dir ? t->history->id : 0, t->choice->present.time};
    if (get_version(t, now, &present, err) < 0 ||
        get_version(t, file->ours, &entry.file.ours, err) < 0 ||
        find_last_version(t, &entry, err) < 0)
        return vv_error_code(err);
    entry.present = present.attr;
    if (is_shared)
        entry.linked = t->first.id;
    else if (t->first.has_links && t->history->was_staged && present.attr.nlink > 1)
        entry.linked = present.attr.id; /* A restore or an undo has renewed all its names. */
    if (is_link_needed(t, file, &present.attr)) entry.conflict = CONFLICT_CHANGED;
    if (file->is_thinned) entry.conflict = CONFLICT_THINNED;
    return merge_add(t->merge, &entry, NULL, err);
}

static int trace(struct tracing *t, struct binding *start, vv_error *err) {
    t->start = start;
    restart(&t->file);
    t->places.has_ours = t->places.is_extensible = t->has_their_inode = false;
    t->places.changes.len = 0;
    t->place = nowhere;
    t->given_time = 0;
    arena_free(&t->names);
    return follow(t, err) < 0 ? vv_error_code(err) : add_entry(t, err);
}

/* ---- Inodes ---- */

/* Whether a chosen change has begun or ended the binding, or has changed the inode meanwhile. With
 * hard links, one under any name counts. */
static bool is_chosen(const struct inode_history *h, const struct binding *binding) {
    const size_t last = VV_MIN(binding->last, h->changes.len - 1);
    return h->has_links || h->changes.at[last].author != BY_OTHER ||
           !inode_history_is_one_sided(h, binding->first, last);
}

static int note_shared(struct tracing *t, vv_error *err) {
    const struct inode_history *const h = &t->first;
    restart(&t->shared);
    if (note_inode(&t->shared, h, 0, h->changes.len - (h->name_count == 0), err) < 0)
        return vv_error_code(err);
    /* The removal of the last name says nothing about the content, but may be all that is chosen.
     */
    const struct inode_change *const last = &h->changes.at[h->changes.len - 1];
    if (h->name_count == 0 && last->author != BY_OTHER &&
        note_file(&t->shared, last, h->id, 0, err) < 0)
        return vv_error_code(err);
    t->has_lost_link = false;
    for (size_t i = 0; i < h->bindings.len; i++) {
        const struct binding *const b = &h->bindings.at[i];
        t->has_lost_link |= b->last != NO_INDEX && b->renamed_to == NO_INDEX &&
                            h->changes.at[b->last].author == BY_OTHER &&
                            h->changes.at[b->last].time > t->shared.ours.as_of;
    }
    return 0;
}

/* Returns whether the inode has chosen changes. Only then does it read what has happened since,
 * which may be much. */
static int load_first(struct tracing *t, uint64_t id, vv_error *err) {
    struct choice *const c = t->choice;
    struct inode_history *const h = &t->first;
    if (inode_history_load(h, c, (struct fs_ref){id, c->horizon.time}, err) < 0)
        return vv_error_code(err);
    if (!h->has_chosen || h->name_count == 0 || c->horizon.time == c->present.time)
        return h->has_chosen;
    const int rc = inode_history_load(h, c, (struct fs_ref){id, c->present.time}, err);
    return rc < 0 ? rc : 1;
}

static int add_purge_conflict(struct tracing *t, uint64_t dir, vv_error *err) {
    const int missing = choice_find_missing_name(t->choice, dir, err);
    if (missing <= MISSING_NONE) return missing;
    if (successors_get_key(t->successors, dir, &dir, err) < 0) return vv_error_code(err);
    return merge_add_conflict(t->merge, dir,
                              missing == MISSING_PURGED ? CONFLICT_PURGED : CONFLICT_THINNED, err);
}

static int add_inode(void *context, uint64_t id, vv_error *err) {
    struct tracing *const t = context;
    struct inode_history *const h = &t->first;
    const int has_chosen = fs_keeps_history(id) ? load_first(t, id, err) : 0;
    if (has_chosen < 0 || (h->id == id && S_ISDIR(h->type) && add_purge_conflict(t, id, err) < 0))
        return vv_error_code(err);
    int rc = has_chosen && h->has_links ? note_shared(t, err) : 0;
    for (size_t i = 0; rc == 0 && has_chosen && i < h->bindings.len; i++)
        if (!is_taken(t, h, &h->bindings.at[i]) && is_chosen(h, &h->bindings.at[i]))
            rc = trace(t, &h->bindings.at[i], err);
    return rc;
}

int lineages_add_to_merge(struct successors *successors, struct merge *merge, vv_error *err) {
    struct choice *const choice = successors->choice;
    struct tracing t = {.choice = choice, .successors = successors, .merge = merge};
    int rc = who_list_inodes(choice->window.matcher, choice->horizon.time, add_inode, &t, err);
    if (rc == 0 && choice->may_lack_changes)
        rc = merge_add_conflict(merge, FS_ROOT_ID, CONFLICT_THINNED, err);
    id_map_free(&t.taken);
    inode_history_free(&t.first);
    for (size_t i = 0; i < VV_COUNT(t.later); i++) inode_history_free(&t.later[i]);
    VEC_FREE(&t.shared.changes);
    VEC_FREE(&t.file.changes);
    VEC_FREE(&t.places.changes);
    arena_free(&t.names);
    return rc;
}
