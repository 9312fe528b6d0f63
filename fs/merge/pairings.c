#include "fs/merge/pairings.h"

#include <stdio.h>

#include "base/cancel.h"
#include "fs/core/tree_walk.h"
#include "fs/merge/rights.h"
#include "fs/undo/merge_item.h"
#include "fs/undo/units.h"

#define LINKED_ONLY_IN_BRANCH (UINT64_C(1) << FS_ID_BITS)

enum { /* Of the claims to one of the parent's names. */
    RANK_REMOVED_DIRECTORY = FOUND_RANKS,
    RANK_IN_THE_WAY,
    RANK_UNCHANGED,
};

struct ranked {
    struct pairing pairing;
    unsigned rank;
};

struct matching {
    struct counterparts *counterparts;
    const struct resolutions *resolutions;
    struct rights rights;
    struct sorter *claims;

    /* The names of the branch's inode at hand, if it has several. */
    VEC(struct ranked) links;
    struct arena names;

    pairing_visitor *visit;
    void *context;
    uint64_t id; /* These two are what was claimed last. */
    struct link_name name;
};

static const struct fs_name nowhere = {0, ""};

static uint64_t base_id(const struct pairing *p) {
    return p->change.base.version.attr.id;
}

static uint64_t now_id(const struct pairing *p) {
    return p->change.now.version.attr.id;
}

/* ---- Claims ---- */

static int add_claim(struct matching *m, const struct pairing *p, unsigned rank, vv_error *err) {
    struct buf *const record = sorter_new_record(m->claims);
    buf_put_u64(record, p->theirs);
    place_put(record, p->their_name);
    buf_put_u8(record, (uint8_t)rank);
    branch_change_put(record, &p->change);
    buf_put_varint(record, p->key);
    buf_put_varint(record, p->file.base.id);
    buf_put_signed(record, p->file.base.as_of);
    buf_put_varint(record, p->file.theirs.id);
    buf_put_varint(record, p->linked);
    buf_put_u8(record, (uint8_t)p->resolutions);
    buf_put_u8(record, (uint8_t)p->veto);
    return sorter_add(m->claims, err);
}

static int take_claim(void *context, vv_slice record, vv_error *err) {
    struct matching *const m = context;
    struct cursor c = cursor_over(record);
    struct pairing p = {.theirs = cursor_u64(&c)};
    p.their_name = place_take(&c);
    (void)cursor_u8(&c);
    branch_change_take(&c, &p.change);
    p.key = cursor_varint(&c);
    p.file.base.id = cursor_varint(&c);
    p.file.base.as_of = cursor_signed(&c);
    p.file.theirs = (struct fs_ref){cursor_varint(&c), counterparts_present(m->counterparts)};
    p.linked = cursor_varint(&c);
    p.resolutions = cursor_u8(&c);
    p.veto = (enum conflict)cursor_u8(&c);
    if (p.theirs && p.theirs == m->id && same_name(p.their_name, link_name_of(&m->name))) {
        if (p.key || !now_id(&p)) return 0;
        p.theirs = p.file.theirs.id = p.linked = 0;
        p.their_name = nowhere;
    } else {
        m->id = p.theirs;
        link_name_set(&m->name, p.their_name);
    }
    return m->visit(m->context, &p, err);
}

/* ---- What is in the way of a side that is taken ---- */

static int add_removal(struct matching *m, uint64_t id, struct fs_name name, bool is_directory,
                       vv_error *err) {
    const struct pairing p = {.change = {.base.name = nowhere, .now.name = nowhere},
                              .key = is_directory ? id : 0,
                              .theirs = id,
                              .their_name = name};
    return add_claim(m, &p, RANK_IN_THE_WAY, err);
}

/* Nothing is removed that an undo could not bring back. */
static int remove_entry(void *context, const struct tree_position *at, vv_error *err) {
    struct matching *const m = context;
    const struct fs_entry *const entry = at->entry;
    const bool is_directory = S_ISDIR(entry->type);
    if (!fs_keeps_history(entry->id)) return 0;
    const int is_ignored =
        is_directory ? choice_is_ignored_now(&m->counterparts->follower.choice, entry->id, err) : 0;
    if (is_ignored) return VV_MIN(is_ignored, 0);
    if (add_removal(m, entry->id, (struct fs_name){at->dir, entry->name}, is_directory, err) < 0)
        return vv_error_code(err);
    return is_directory;
}

static int leave_directory(void *context, const struct tree_position *at, vv_error *err) {
    (void)context, (void)at, (void)err;
    return 0;
}

static int remove_below(struct matching *m, uint64_t dir, vv_error *err) {
    static const struct tree_visitor removing = {remove_entry, leave_directory, 0};
    const struct counterparts *const c = m->counterparts;
    return tree_walk(c->parent, (struct fs_ref){dir, counterparts_present(c)}, NULL, &removing, m,
                     err);
}

/* A directory stays if `may_share` and it can serve for the one that comes. */
static int remove_holder(struct matching *m, const struct pairing *p, struct fs_name name,
                         bool may_share, vv_error *err) {
    const struct counterparts *const c = m->counterparts;
    struct fs_attr holder;
    int rc = history_look_up(c->parent, name, counterparts_present(c), &holder, err);
    if (rc <= 0 || (holder.id == p->theirs && same_name(name, p->their_name)) ||
        (may_share && S_ISDIR(holder.mode)))
        return VV_MIN(rc, 0);
    const struct fs_entry entry = {.name = name.name, .id = holder.id, .type = holder.mode};
    rc = remove_entry(m, &(struct tree_position){.dir = name.dir, .entry = &entry}, err);
    return rc <= 0 ? rc : remove_below(m, holder.id, err);
}

static int remove_journals(struct matching *m, const struct pairing *p, struct fs_name database,
                           vv_error *err) {
    for (const char *const *suffix = units_journal_suffixes; *suffix; suffix++) {
        char name[FS_MAX_NAME + 1];
        if (snprintf(name, sizeof name, "%s%s", database.name, *suffix) <= FS_MAX_NAME &&
            remove_holder(m, p, (struct fs_name){database.dir, name}, true, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

/* `place` is where it is to be, in a directory of the parent; or nowhere. */
static int make_way(struct matching *m, const struct pairing *p, struct fs_name place,
                    vv_error *err) {
    const bool is_whole = p->resolutions & RESOLVE_WHOLE;
    const bool may_share = p->key && !p->theirs && !is_whole;
    if (*place.name && (p->change.is_moved || !p->theirs || is_whole) &&
        remove_holder(m, p, place, may_share, err) < 0)
        return vv_error_code(err);
    if (!is_whole || !(p->resolutions & RESOLVE_TOP)) return 0;
    if (p->key) return p->theirs ? remove_below(m, p->theirs, err) : 0;
    return remove_journals(m, p, place.dir ? place : p->their_name, err);
}

/* ---- One change ---- */

static int find_veto(struct matching *m, const struct pairing *p, const struct effect *effect,
                     vv_error *err) {
    struct choice *const parent = &m->counterparts->follower.choice;
    int rc = effect->from_dir ? choice_is_ignored_now(parent, effect->from_dir, err) : 0;
    if (rc == 0 && effect->to_dir && (p->change.is_moved || !p->theirs))
        rc = choice_is_ignored_now(parent, effect->to_dir, err);
    if (rc != 0) return rc < 0 ? rc : CONFLICT_IGNORED;
    rc = rights_allow(&m->rights, &p->change, effect, err);
    if (rc < 0) return rc;
    return rc ? CONFLICT_NONE : CONFLICT_DENIED;
}

/* Completes a pairing that has its change and its counterpart, but for hard links. */
static int complete(struct matching *m, struct ranked *r, vv_error *err) {
    struct pairing *const p = &r->pairing;
    struct counterparts *const c = m->counterparts;
    struct effect effect = {.file = p->theirs, .from_dir = p->their_name.dir};
    struct fs_name place = nowhere;
    struct dir_pair *dir;
    if (counterparts_get_directory(c, change_last(&p->change), &dir, err) < 0 ||
        counterparts_find_landing(c, dir, err) < 0)
        return vv_error_code(err);
    if (now_id(p)) {
        effect.to_dir = dir->landing;
        effect.is_in_new_dir = !dir->lands_exactly && !dir_pair_change(dir).base.version.attr.id;
        if (dir->lands_exactly) place = (struct fs_name){dir->landing, p->change.now.name.name};
    }
    p->file = (struct file_change){branch_link_inode(&p->change.base), {p->theirs, 0}};
    p->resolutions = resolutions_for(m->resolutions, now_id(p), p->theirs, effect.to_dir);
    if (!change_is_real(&p->change) && !(p->resolutions & RESOLVE_WHOLE)) {
        r->rank = RANK_UNCHANGED;
        return 0;
    }
    const int veto = find_veto(m, p, &effect, err);
    if (veto < 0) return veto;
    p->veto = (enum conflict)veto;
    return p->resolutions & RESOLVE_TAKE && !veto ? make_way(m, p, place, err) : 0;
}

/* ---- Hard links ---- */

static const char *keep_name(struct matching *m, const char *name) {
    char *const copy = arena_alloc(&m->names, strlen(name) + 1);
    return copy ? memcpy(copy, name, strlen(name) + 1) : NULL;
}

static int hold_link(struct matching *m, struct ranked *r, vv_error *err) {
    struct fs_name *const names[] = {&r->pairing.change.base.name, &r->pairing.change.now.name,
                                     &r->pairing.their_name};
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        names[i]->name = keep_name(m, names[i]->name);
        if (!names[i]->name) return vv_fail_memory(err);
    }
    return VEC_PUSH(&m->links, *r) ? 0 : vv_fail_memory(err);
}

/* A name that the parent has too; if possible, one under which the inode was edited in place. */
static const struct pairing *find_model(const struct matching *m) {
    const struct pairing *model = NULL;
    for (size_t i = 0; i < m->links.len; i++) {
        const struct pairing *const p = &m->links.at[i].pairing;
        if (p->theirs && base_id(p) == now_id(p)) return p;
        if (p->theirs && !model) model = p;
    }
    return model;
}

/* Returns whether the parent has left the file as it was, so that it merges to the branch's. */
static int is_untouched(const struct matching *m, const struct pairing *p, vv_error *err) {
    const struct counterparts *const c = m->counterparts;
    const struct merged_file base = {.version = p->change.base.version, .our_rows = c->branch};
    struct merged_file theirs = {.version.as_of = counterparts_present(c)};
    const struct fs_ref file = {p->theirs, theirs.version.as_of};
    if (file.id && history_get_attr(c->parent, file, &theirs.version.attr, err) < 0)
        return vv_error_code(err);
    const int differs = merged_file_compare(c->parent, &base, &theirs, false, err);
    return differs < 0 && differs != -EBADMSG && differs != -ENODATA ? differs : differs == 0;
}

static int merge_alike(const struct matching *m, const struct pairing *a, const struct pairing *b,
                       vv_error *err) {
    if (a->file.base.id == b->file.base.id && a->file.base.as_of == b->file.base.as_of &&
        a->file.theirs.id == b->file.theirs.id)
        return 1;
    const int rc = is_untouched(m, a, err);
    return rc <= 0 ? rc : is_untouched(m, b, err);
}

/* Names become links of each other only if they merge to the same, or one's edits would be lost. */
static int add_links(struct matching *m, vv_error *err) {
    const struct pairing *const model = find_model(m);
    const bool is_kept = model && (!base_id(model) || base_id(model) == now_id(model));
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < m->links.len; i++) {
        struct pairing p = m->links.at[i].pairing;
        if (model && !base_id(&p) && !p.theirs) {
            p.file = model->file;
            /* It would otherwise get a copy with the very edit that is refused. */
            if (model->veto) p.veto = model->veto;
        }
        rc = model ? merge_alike(m, &p, model, err) : 1;
        if (rc > 0) p.linked = is_kept ? model->theirs : LINKED_ONLY_IN_BRANCH | now_id(&p);
        if (rc >= 0) rc = add_claim(m, &p, m->links.at[i].rank, err);
    }
    m->links.len = 0;
    arena_free(&m->names);
    return rc;
}

/* ---- All changes ---- */

static int add_file(struct matching *m, const struct branch_change *change, vv_error *err) {
    const struct fs_attr *const now = &change->now.version.attr;
    const bool is_next = now->id && m->links.len > 0 && now_id(&m->links.at[0].pairing) != now->id;
    if (is_next && add_links(m, err) < 0) return vv_error_code(err);
    struct followed found;
    if (counterparts_find_file(m->counterparts, change, &found, err) < 0) return vv_error_code(err);
    struct ranked r = {
        {.change = *change, .theirs = found.id, .their_name = link_name_of(&found.name)},
        found.rank};
    if (complete(m, &r, err) < 0) return vv_error_code(err);
    return now->nlink > 1 ? hold_link(m, &r, err) : add_claim(m, &r.pairing, r.rank, err);
}

static int add_change(void *context, const struct branch_change *change, vv_error *err) {
    struct matching *const m = context;
    if (change->is_ignored)
        return m->visit(m->context, &(struct pairing){.change = *change, .their_name = nowhere},
                        err);
    return change_is_directory(change) ? counterparts_add_directory(m->counterparts, change, err)
                                       : add_file(m, change, err);
}

/* Each adds the one above it, if that is not there yet. */
static int add_directories(struct matching *m, vv_error *err) {
    for (size_t i = 0; i < m->counterparts->dirs.len; i++) {
        struct dir_pair *const dir = m->counterparts->dirs.at[i];
        if (counterparts_settle(m->counterparts, dir, err) < 0) return vv_error_code(err);
        struct ranked r = {{.change = dir_pair_change(dir),
                            .key = dir->key,
                            .theirs = dir->theirs,
                            .their_name = dir->their_name},
                           FOUND_UNMOVED};
        if (!now_id(&r.pairing)) r.rank = RANK_REMOVED_DIRECTORY;
        if (cancel_check(err) < 0 || complete(m, &r, err) < 0 ||
            add_claim(m, &r.pairing, r.rank, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

int pairings_list(struct counterparts *c, struct fs *parent, const struct resolutions *resolutions,
                  pairing_visitor *visit, void *context, vv_error *err) {
    struct matching m = {.counterparts = c,
                         .resolutions = resolutions,
                         .rights = {.branch = c->branch,
                                    .parent = parent,
                                    .present = counterparts_present(c),
                                    .actors = c->follower.choice.window.matcher},
                         .visit = visit,
                         .context = context};
    int rc = sorter_open(c->parent, &m.claims, err);
    if (rc == 0) rc = branch_changes_list(c->changes, add_change, &m, err);
    if (rc == 0) rc = add_links(&m, err);
    if (rc == 0) rc = add_directories(&m, err);
    if (rc == 0) rc = sorter_drain(m.claims, take_claim, &m, err);
    sorter_close(m.claims);
    rights_free(&m.rights);
    VEC_FREE(&m.links);
    arena_free(&m.names);
    return rc;
}
