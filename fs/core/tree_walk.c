#include "fs/core/tree_walk.h"

#include <stdalign.h>

#include "base/vec.h"

enum {
    PAGES_KEPT = 64 /* Directories further up read theirs again, which bounds the memory. */
};

/* A directory that the walk is in. Its state is followed by its name. */
struct level {
    struct fs_entry entry;
    struct entry_reader reader;
    alignas(max_align_t) uint8_t state[];
};

struct walker {
    const struct rows *rows;
    int64_t as_of;
    void *top_state;
    const struct tree_visitor *visitor;
    void *context;
    VEC(struct level *) levels;
    void *next_state;
};

static int push(struct walker *w, const struct fs_entry *dir, vv_error *err) {
    const size_t depth = w->levels.len;
    if (depth >= TREE_WALK_LOOP_DEPTH && w->levels.at[depth / 2]->entry.id == dir->id)
        return tree_walk_fail_loop(err);
    const size_t state_size = w->visitor->state_size;
    const size_t name_size = strlen(dir->name) + 1;
    struct level *const level = malloc(sizeof *level + state_size + name_size);
    if (!level || !VEC_PUSH(&w->levels, level)) {
        free(level);
        return vv_fail_memory(err);
    }
    level->entry = *dir;
    level->entry.name = memcpy(level->state + state_size, dir->name, name_size);
    level->reader = entry_reader_start((struct fs_ref){dir->id, w->as_of});
    memcpy(level->state, w->next_state, state_size);
    if (depth >= PAGES_KEPT) entry_reader_release(&w->levels.at[depth - PAGES_KEPT]->reader);
    return 0;
}

static void pop(struct walker *w) {
    struct level *const level = w->levels.at[--w->levels.len];
    entry_reader_release(&level->reader);
    free(level);
}

static struct tree_position position_in(const struct walker *w, size_t depth,
                                        const struct fs_entry *entry, void *state) {
    struct level *const dir = w->levels.at[depth];
    return (struct tree_position){dir->entry.id, entry, depth ? dir->state : w->top_state, state};
}

static int step(struct walker *w, vv_error *err) {
    const size_t depth = w->levels.len - 1;
    struct level *const level = w->levels.at[depth];
    struct fs_entry entry;
    int rc = entry_reader_next(w->rows, &level->reader, &entry, err);
    if (rc > 0) {
        memset(w->next_state, 0, w->visitor->state_size);
        const struct tree_position at = position_in(w, depth, &entry, w->next_state);
        rc = w->visitor->enter(w->context, &at, err);
        return rc > 0 ? push(w, &entry, err) : rc;
    }
    if (rc == 0 && depth > 0) {
        const struct tree_position at = position_in(w, depth - 1, &level->entry, level->state);
        rc = w->visitor->leave(w->context, &at, err);
    }
    pop(w);
    return rc;
}

int tree_walk(const struct rows *rows, struct fs_ref top, void *top_state,
              const struct tree_visitor *visitor, void *context, vv_error *err) {
    struct walker w = {rows,    top.as_of, top_state,
                       visitor, context,   .next_state = calloc(1, visitor->state_size + 1)};
    if (!w.next_state) return vv_fail_memory(err);
    int rc = push(&w, &(struct fs_entry){.name = "", .id = top.id}, err);
    while (rc >= 0 && w.levels.len > 0) rc = step(&w, err);
    while (w.levels.len > 0) pop(&w);
    VEC_FREE(&w.levels);
    free(w.next_state);
    return VV_MIN(rc, 0);
}
