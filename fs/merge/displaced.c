#include "fs/merge/displaced.h"

#include <stdio.h>

#include "fs/core/tree_walk.h"
#include "fs/undo/units.h"

/* Nothing is removed that an undo could not bring back. */
static int remove_entry(void *context, const struct tree_position *at, vv_error *err) {
    struct displacing *const d = context;
    const struct fs_entry *const entry = at->entry;
    const bool is_directory = S_ISDIR(entry->type);
    if (!fs_keeps_history(entry->id)) return 0;
    const int is_ignored =
        is_directory ? choice_is_ignored_now(&d->counterparts->tracker.choice, entry->id, err) : 0;
    if (is_ignored) return VV_MIN(is_ignored, 0);
    if (d->visit(d->context, entry->id, (struct fs_name){at->dir, entry->name}, is_directory, err) <
        0)
        return vv_error_code(err);
    return is_directory;
}

static int leave_directory(void *context, const struct tree_position *at, vv_error *err) {
    (void)context, (void)at, (void)err;
    return 0;
}

static int remove_below(struct displacing *d, uint64_t dir, vv_error *err) {
    static const struct tree_visitor removing = {remove_entry, leave_directory, 0};
    const struct counterparts *const c = d->counterparts;
    return tree_walk(c->parent, (struct fs_ref){dir, counterparts_present(c)}, NULL, &removing, d,
                     err);
}

/* A directory stays if `may_share` and it can serve for the one that comes. */
static int remove_holder(struct displacing *d, const struct pairing *p, struct fs_name name,
                         bool may_share, vv_error *err) {
    const struct counterparts *const c = d->counterparts;
    struct fs_attr holder;
    int rc = history_look_up(c->parent, name, counterparts_present(c), &holder, err);
    if (rc <= 0 || (holder.id == p->theirs && same_name(name, p->their_name)) ||
        (may_share && S_ISDIR(holder.mode)))
        return VV_MIN(rc, 0);
    const struct fs_entry entry = {.name = name.name, .id = holder.id, .type = holder.mode};
    rc = remove_entry(d, &(struct tree_position){.dir = name.dir, .entry = &entry}, err);
    return rc <= 0 ? rc : remove_below(d, holder.id, err);
}

static int remove_journals(struct displacing *d, const struct pairing *p, struct fs_name database,
                           vv_error *err) {
    for (const char *const *suffix = units_journal_suffixes; *suffix; suffix++) {
        char name[FS_MAX_NAME + 1];
        if (snprintf(name, sizeof name, "%s%s", database.name, *suffix) <= FS_MAX_NAME &&
            remove_holder(d, p, (struct fs_name){database.dir, name}, true, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

int displaced_list(struct displacing *d, const struct pairing *p, struct fs_name place,
                   vv_error *err) {
    const bool is_whole = p->resolutions & RESOLVE_WHOLE;
    const bool may_share = p->key && !p->theirs && !is_whole;
    if (*place.name && (p->change.is_moved || !p->theirs || is_whole) &&
        remove_holder(d, p, place, may_share, err) < 0)
        return vv_error_code(err);
    if (!is_whole || !(p->resolutions & RESOLVE_TOP)) return 0;
    if (p->key) return p->theirs ? remove_below(d, p->theirs, err) : 0;
    return remove_journals(d, p, place.dir ? place : p->their_name, err);
}
