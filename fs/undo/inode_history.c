#include "fs/undo/inode_history.h"

#include "fs/history/links.h"

enum {
    KEPT_SLOTS = 256 /* A larger map is not kept for the next inode. */
};

struct loading {
    struct inode_history *history;
    struct choice *choice;
};

static int add_binding(struct inode_history *h, const struct timeline_name *name, vv_error *err) {
    const size_t size = strlen(name->name.name) + 1;
    char *const copy = arena_alloc(&h->names, size);
    if (!copy) return vv_fail_memory(err);
    const struct binding binding = {.name = {name->name.dir, memcpy(copy, name->name.name, size)},
                                    .first = h->changes.len - 1,
                                    .last = NO_INDEX,
                                    .renamed_to = NO_INDEX};
    if (!VEC_PUSH(&h->bindings, binding)) return vv_fail_memory(err);
    return id_map_set(&h->open_bindings, (uintptr_t)name, h->bindings.len, err);
}

/* A name that leaves as another arrives has been renamed to that. */
static int change_names(struct inode_history *h, const struct timeline_step *step, vv_error *err) {
    const size_t first_new = h->bindings.len;
    for (size_t i = 0; i < step->arrived.len; i++)
        if (add_binding(h, step->arrived.at[i], err) < 0) return vv_error_code(err);
    for (size_t i = 0; i < step->left.len; i++) {
        struct binding *const ended =
            &h->bindings.at[id_map_get(&h->open_bindings, (uintptr_t)step->left.at[i]) - 1];
        ended->last = h->changes.len - 1;
        if (i >= step->arrived.len) continue;
        ended->renamed_to = first_new + i;
        h->bindings.at[first_new + i].is_renamed_from_another = true;
    }
    h->name_count = h->name_count + step->arrived.len - step->left.len;
    h->has_links |= h->name_count > 1;
    return 0;
}

static int add_change(struct inode_history *h, struct inode_change change, vv_error *err) {
    h->has_chosen |= change.author != BY_OTHER;
    if (h->changes.len > 0 && !change.is_about_names) {
        struct inode_change *const last = &h->changes.at[h->changes.len - 1];
        if (last->author == change.author && !last->is_about_names) {
            last->time = change.time;
            return 0;
        }
    }
    return VEC_PUSH(&h->changes, change) ? 0 : vv_fail_memory(err);
}

/* What was done in an ignored directory stays, as others' changes do. And the version from before
 * the first chosen change is of no use if its directory has given it up. */
static int judge(const struct loading *l, const struct timeline_step *step, vv_error *err) {
    const struct inode_history *const h = l->history;
    const int author = choice_judge(l->choice, step, err);
    if (author < 0 || author == BY_OTHER || h->has_chosen) return author;
    const int is_ignored = choice_is_ignored(l->choice, step, err);
    if (is_ignored) return is_ignored < 0 ? is_ignored : BY_OTHER;
    if (h->name_count == 0) return author;
    const struct period unchanged = {h->changes.at[h->changes.len - 1].time, step->time};
    const int has_kept = choice_has_kept(l->choice, h->id, unchanged, err);
    if (has_kept < 0) return has_kept;
    return has_kept ? author : BY_EITHER;
}

static int take_step(void *context, const struct timeline_step *step, vv_error *err) {
    const struct loading *const l = context;
    struct inode_history *const h = l->history;
    if (step->time == VARVE_FOREVER) return 0;
    if (step->new.id) {
        h->type = step->new.mode &S_IFMT;
        h->holds_history = fs_holds_history(&step->new);
    }
    const bool is_new_root = h->id == FS_ROOT_ID && h->changes.len == 0;
    const bool is_about_names = step->arrived.len > 0 || step->left.len > 0 || is_new_root;
    if (!is_about_names && (!step->is_change || h->name_count == 0)) return 0;
    if (h->bindings.len == 0) h->was_staged = step->old.id != 0;

    /* Nobody can undo the making of the root. */
    const int author = is_new_root ? BY_OTHER : judge(l, step, err);
    if (author < 0) return author;
    if (author != BY_OTHER && !h->has_chosen && !S_ISDIR(h->type))
        h->before_chosen = (struct inode_version){step->old, step->before};
    const struct inode_change change = {step->before,        step->time,     step->actor,
                                        (enum author)author, step->is_start, is_about_names};
    if (add_change(h, change, err) < 0) return vv_error_code(err);
    if (!is_new_root) return change_names(h, step, err);
    h->name_count = 1;
    return add_binding(h, &(struct timeline_name){.name = {FS_ROOT_ID, ""}}, err);
}

int inode_history_load(struct inode_history *h, struct choice *choice, struct fs_ref inode,
                       vv_error *err) {
    arena_free(&h->names);
    if (h->open_bindings.capacity > KEPT_SLOTS) id_map_free(&h->open_bindings);
    h->id = inode.id;
    h->type = 0;
    h->before_chosen.attr.id = 0;
    h->has_chosen = h->has_links = h->was_staged = false;
    h->name_count = h->changes.len = h->bindings.len = 0;
    return timeline_walk(choice->rows, inode, choice->window.start.time, TIMELINE_BRIEF, take_step,
                         &(struct loading){h, choice}, err);
}

void inode_history_free(struct inode_history *h) {
    VEC_FREE(&h->changes);
    VEC_FREE(&h->bindings);
    arena_free(&h->names);
    id_map_free(&h->open_bindings);
}

size_t inode_history_find(const struct inode_history *h, struct fs_name name, int64_t time) {
    for (size_t i = 0; i < h->bindings.len; i++)
        if (h->changes.at[h->bindings.at[i].first].time == time &&
            same_name(h->bindings.at[i].name, name))
            return i;
    return NO_INDEX;
}

bool inode_history_is_one_sided(const struct inode_history *h, size_t first, size_t last) {
    for (size_t i = first; i < last; i++)
        if ((h->changes.at[i].author == BY_OTHER) != (h->changes.at[last].author == BY_OTHER))
            return false;
    return true;
}
