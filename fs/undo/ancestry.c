#include "fs/undo/ancestry.h"

#include "base/cancel.h"
#include "fs/core/tree_walk.h"
#include "fs/history/history.h"

enum {
    SPARE_ANSWERS = 1 << 17 /* Beyond those that the longest climb needs. */
};

static void forget_answers(struct ancestry *a) {
    VEC_FREE(&a->answers);
    id_map_free(&a->numbers);
}

void ancestry_free(struct ancestry *a) {
    forget_answers(a);
    VEC_FREE(&a->climbed);
    dir_links_free(&a->links);
}

static bool recall(const struct ancestry *a, struct fs_ref dir, struct reachability *out) {
    const uint64_t number = id_map_get(&a->numbers, dir.id);
    if (number == 0) return false;
    *out = a->answers.at[number - 1];
    return out->period.from <= dir.as_of && dir.as_of < out->period.until;
}

static int remember(struct ancestry *a, struct reachability answer, vv_error *err) {
    const uint64_t number = id_map_get(&a->numbers, answer.dir);
    if (number > 0) {
        a->answers.at[number - 1] = answer;
        return 0;
    }
    if (!VEC_PUSH(&a->answers, answer)) return vv_fail_memory(err);
    return id_map_set(&a->numbers, answer.dir, a->answers.len, err);
}

/* Goes up to the first directory whose answer is known, and lists those below it in `climbed`. */
static int climb(struct ancestry *a, struct fs_ref dir, struct reachability *top, vv_error *err) {
    for (a->climbed.len = 0; dir.id != FS_ROOT_ID;) {
        if (cancel_check(err) < 0) return vv_error_code(err);
        if (recall(a, dir, top)) return 0;
        struct dir_link link;
        const int has_name = dir_links_at(&a->links, dir, &link, err);
        if (has_name < 0) return has_name;
        *top = (struct reachability){dir.id, link.period, false};
        if (!has_name) return 0;
        if (a->climbed.len == ROWS_MAX_CLIMB) return tree_walk_fail_loop(err);
        if (!VEC_PUSH(&a->climbed, *top)) return vv_fail_memory(err);
        dir.id = link.name.dir;
    }
    *top = (struct reachability){FS_ROOT_ID, ALL_TIME, true};
    return 0;
}

static int visit_link(struct ancestry *a, struct fs_ref dir, vv_error *err) {
    struct dir_link link;
    const int has_name = dir_links_at(&a->links, dir, &link, err);
    return has_name <= 0 ? has_name : a->visit(a->context, dir.id, link.name, err);
}

/* A directory has its parent's answer, for as long as both that and its own link last. */
static int resolve(struct ancestry *a, struct fs_ref dir, struct reachability *out, vv_error *err) {
    if (a->answers.len > SPARE_ANSWERS + a->climbed.capacity) forget_answers(a);
    if (climb(a, dir, out, err) < 0) return vv_error_code(err);
    while (a->climbed.len > 0) {
        const struct reachability below = a->climbed.at[--a->climbed.len];
        out->dir = dir.id = below.dir;
        out->period.from = VV_MAX(out->period.from, below.period.from);
        out->period.until = VV_MIN(out->period.until, below.period.until);
        if ((out->has_path && a->visit && visit_link(a, dir, err) < 0) ||
            remember(a, *out, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

int ancestry_search(struct ancestry *a, uint64_t dir, struct period within, vv_error *err) {
    bool has_path = false;
    struct reachability answer = {0};
    for (int64_t time = within.from; time < within.until; time = answer.period.until) {
        if (resolve(a, (struct fs_ref){dir, time}, &answer, err) < 0) return vv_error_code(err);
        has_path |= answer.has_path;
        if (has_path && !a->visit) break;
    }
    return has_path;
}
