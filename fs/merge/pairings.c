#include "fs/merge/pairings.h"

#include "base/cancel.h"
#include "fs/merge/displaced.h"
#include "fs/merge/rights.h"
#include "fs/undo/merge_item.h"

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

    VEC(struct buf) contested; /* Deletions that a rename may yet explain; empty once one has. */
    struct id_map contested_names; /* To their indexes, plus 1. */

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

static int add_removal(void *matching, uint64_t id, struct fs_name name, bool is_directory,
                       vv_error *err) {
    const struct pairing p = {.change = {.base.name = nowhere, .now.name = nowhere},
                              .key = is_directory ? id : 0,
                              .theirs = id,
                              .their_name = name};
    return add_claim(matching, &p, RANK_IN_THE_WAY, err);
}

/* ---- One change ---- */

static int find_veto(struct matching *m, const struct pairing *p, const struct effect *effect,
                     vv_error *err) {
    struct choice *const parent = &m->counterparts->tracker.choice;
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
    if (!(p->resolutions & RESOLVE_TAKE) || veto) return 0;
    return displaced_list(&(struct displacing){c, add_removal, m}, p, place, err);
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

/* A new name of the model's file gets what the parent has made of that. */
static int join_model(struct matching *m, const struct pairing *model, struct pairing *p,
                      vv_error *err) {
    p->file = model->file;
    /* It would otherwise get a copy with the very edit that is refused. */
    if (model->veto) p->veto = model->veto;
    if (p->veto) return 0;
    const struct effect linking = {.from_dir = model->their_name.dir};
    const int is_allowed = rights_allow(&m->rights, &p->change, &linking, err);
    if (is_allowed == 0) p->veto = CONFLICT_DENIED;
    return VV_MIN(is_allowed, 0);
}

/* Names become links of each other only if they merge to the same, or one's edits would be lost. */
static int add_links(struct matching *m, vv_error *err) {
    const struct pairing *const model = find_model(m);
    const bool is_kept = model && (!base_id(model) || base_id(model) == now_id(model));
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < m->links.len; i++) {
        struct pairing p = m->links.at[i].pairing;
        if (model && !base_id(&p) && !p.theirs && join_model(m, model, &p, err) < 0)
            return vv_error_code(err);
        rc = model ? merge_alike(m, &p, model, err) : 1;
        if (rc > 0) p.linked = is_kept ? model->theirs : LINKED_ONLY_IN_BRANCH | now_id(&p);
        if (rc >= 0) rc = add_claim(m, &p, m->links.at[i].rank, err);
    }
    m->links.len = 0;
    arena_free(&m->names);
    return rc;
}

/* ---- Files ---- */

static int find_counterpart(struct matching *m, const struct branch_change *change,
                            struct followed *found, struct ranked *out, vv_error *err) {
    const int rc = counterparts_find_file(m->counterparts, change, found, err);
    *out = (struct ranked){
        {.change = *change, .theirs = found->id, .their_name = link_name_of(&found->name)},
        found->rank};
    return rc;
}

static int add_ranked(struct matching *m, struct ranked *r, vv_error *err) {
    const struct fs_attr *const now = &r->pairing.change.now.version.attr;
    const bool is_next = now->id && m->links.len > 0 && now_id(&m->links.at[0].pairing) != now->id;
    if ((is_next && add_links(m, err) < 0) || complete(m, r, err) < 0) return vv_error_code(err);
    if (now->nlink > 1) return hold_link(m, r, err);
    if (change_alters_links(&r->pairing.change))
        r->pairing.linked = LINKED_ONLY_IN_BRANCH | now->id;
    return add_claim(m, &r->pairing, r->rank, err);
}

static int add_file(struct matching *m, const struct branch_change *change, vv_error *err) {
    struct followed found;
    struct ranked r;
    return find_counterpart(m, change, &found, &r, err) < 0 ? vv_error_code(err)
                                                            : add_ranked(m, &r, err);
}

/* ---- Files that were renamed over others ----
 *
 * A base may catch an editor's temporary file, whose rename then looks like the deletion of the
 * file that it saves. So if the parent has changed only the file that was replaced, the rename
 * counts as an edit of that. */

/* Returns whether the deletion would be a conflict, and something else has its name. */
static int is_contested(struct matching *m, const struct pairing *p, vv_error *err) {
    const struct fs_name name = p->change.base.name;
    const struct fs_ref dir = {name.dir, p->change.now.version.as_of};
    uint64_t holder;
    if (!p->theirs ||
        id_map_get(&m->contested_names, link_name_hash(m->counterparts->branch, name)))
        return 0;
    int rc = rows_get_entry(m->counterparts->branch, dir, name.name, &holder, err);
    if (rc <= 0) return rc;
    rc = is_untouched(m, p, err);
    return rc < 0 ? rc : !rc;
}

static int hold_deletion(struct matching *m, const struct branch_change *change, vv_error *err) {
    if (!VEC_PUSH(&m->contested, (struct buf){0})) return vv_fail_memory(err);
    struct buf *const record = &m->contested.at[m->contested.len - 1];
    branch_change_put(record, change);
    if (buf_check(record, err) < 0) return vv_error_code(err);
    return id_map_set(&m->contested_names,
                      link_name_hash(m->counterparts->branch, change->base.name), m->contested.len,
                      err);
}

static struct branch_change deletion_in(const struct buf *record) {
    struct branch_change change;
    struct cursor c = cursor_over(buf_slice(record));
    branch_change_take(&c, &change);
    return change;
}

static int add_as_edit(struct matching *m, const struct branch_change *rename, struct buf *deletion,
                       vv_error *err) {
    struct branch_change edit = deletion_in(deletion);
    struct branch_change removal = *rename;
    removal.now = edit.now;
    removal.differs = DIFFERS_IN_CONTENT;
    edit.now = rename->now;
    edit.is_moved = false;
    edit.differs = DIFFERS_IN_CONTENT | DIFFERS_IN_ATTRIBUTES; /* For all that is known. */
    int rc = add_file(m, &removal, err);
    if (rc == 0) rc = add_file(m, &edit, err);
    buf_free(deletion);
    return rc;
}

static int add_or_hold_file(struct matching *m, const struct branch_change *change, vv_error *err) {
    struct followed found;
    struct ranked r;
    if (find_counterpart(m, change, &found, &r, err) < 0) return vv_error_code(err);
    const struct pairing *const p = &r.pairing;
    int rc = now_id(p) ? 0 : is_contested(m, p, err);
    if (rc != 0) return rc < 0 ? rc : hold_deletion(m, change, err);
    const bool is_rename = now_id(p) && base_id(p) && change->is_moved;
    const uint64_t index =
        is_rename ? id_map_get(&m->contested_names,
                               link_name_hash(m->counterparts->branch, change->now.name))
                  : 0;
    if (index) rc = p->theirs ? is_untouched(m, p, err) : 1;
    if (rc != 0) return rc < 0 ? rc : add_as_edit(m, change, &m->contested.at[index - 1], err);
    return add_ranked(m, &r, err);
}

static int add_held_deletions(struct matching *m, vv_error *err) {
    for (size_t i = 0; i < m->contested.len; i++) {
        if (m->contested.at[i].len == 0) continue;
        const struct branch_change change = deletion_in(&m->contested.at[i]);
        if (add_file(m, &change, err) < 0) return vv_error_code(err);
    }
    return 0;
}

/* ---- All changes ---- */

static int add_change(void *context, const struct branch_change *change, vv_error *err) {
    struct matching *const m = context;
    if (change->is_ignored)
        return m->visit(m->context, &(struct pairing){.change = *change, .their_name = nowhere},
                        err);
    return change_is_directory(change) ? counterparts_add_directory(m->counterparts, change, err)
                                       : add_or_hold_file(m, change, err);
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
                                    .actors = c->tracker.choice.window.matcher},
                         .visit = visit,
                         .context = context};
    int rc = sorter_open(c->parent, &m.claims, err);
    if (rc == 0) rc = branch_changes_list(c->changes, add_change, &m, err);
    if (rc == 0) rc = add_held_deletions(&m, err);
    if (rc == 0) rc = add_links(&m, err);
    if (rc == 0) rc = add_directories(&m, err);
    if (rc == 0) rc = sorter_drain(m.claims, take_claim, &m, err);
    sorter_close(m.claims);
    rights_free(&m.rights);
    for (size_t i = 0; i < m.contested.len; i++) buf_free(&m.contested.at[i]);
    VEC_FREE(&m.contested);
    id_map_free(&m.contested_names);
    VEC_FREE(&m.links);
    arena_free(&m.names);
    return rc;
}
