#include "fs/undo/others.h"

#include "fs/history/id_set.h"
#include "fs/history/sorter.h"
#include "fs/undo/merge_file.h"
#include "fs/undo/name_history.h"
#include "fs/undo/units.h"

static int stop_at_first(void *context, const struct name_holder *holder, vv_error *err) {
    (void)context, (void)holder, (void)err;
    return 1;
}

int others_has_held(void *successors, struct fs_name name, vv_error *err) {
    const struct choice *const c = ((struct successors *)successors)->choice;
    return name_history_scan(c->rows, (struct fs_ref){name.dir, c->present.time}, name.name,
                             choice_period(c), stop_at_first, NULL, err);
}

struct search {
    struct successors *successors;
    struct choice *choice;
    struct fs_name top;
    int64_t since;

    struct sorter *holders; /* By name and time. */
    struct id_set seen_dirs;
    VEC(uint64_t) dirs; /* Still to be scanned. */

    /* The name at hand, and what they have done to it since the last chosen change. */
    struct link_name name;
    bool has_change;
    struct file_change change;
    struct inode_history history;
};

/* ---- Listing what has been there ---- */

static int add_directory(struct search *s, uint64_t dir, vv_error *err) {
    const int is_new = id_set_add(&s->seen_dirs, dir, err);
    if (is_new <= 0) return is_new;
    return VEC_PUSH(&s->dirs, dir) ? 0 : vv_fail_memory(err);
}

static int add_holder(void *context, const struct name_holder *holder, vv_error *err) {
    struct search *const s = context;
    if (holder->period.until <= s->since || units_is_incidental(holder->name.name)) return 0;
    uint64_t key;
    if ((S_ISDIR(holder->type) && !s->top.name && add_directory(s, holder->id, err) < 0) ||
        successors_get_key(s->successors, holder->name.dir, &key, err) < 0)
        return vv_error_code(err);
    struct buf *const record = sorter_new_record(s->holders);
    buf_put_u64(record, key);
    sorter_put_string(record, holder->name.name);
    buf_put_u64(record, (uint64_t)holder->period.from);
    buf_put_u64(record, holder->name.dir);
    buf_put_u64(record, holder->id);
    return sorter_add(s->holders, err);
}

static int list_holders(void *context, struct sorter *holders, vv_error *err) {
    struct search *const s = context;
    const struct choice *const c = s->choice;
    s->holders = holders;
    int rc = 0;
    for (uint64_t dir = s->top.dir; rc == 0 && dir;
         dir = successors_previous_dir(s->successors, dir))
        rc = add_directory(s, dir, err);
    while (rc == 0 && s->dirs.len > 0) {
        const struct fs_ref dir = {s->dirs.at[--s->dirs.len], c->present.time};
        rc =
            s->top.name
                ? name_history_scan(c->rows, dir, s->top.name, choice_period(c), add_holder, s, err)
                : name_history_scan_directory(c->rows, dir, choice_period(c), add_holder, s, err);
    }
    return rc;
}

/* ---- What they have done to each name ---- */

/* Returns whether their change has left the name different. */
static int end_change(struct search *s, vv_error *err) {
    if (!s->has_change) return 0;
    s->has_change = false;
    const struct fs_ref ends[] = {s->change.base, s->change.theirs};
    struct merged_file files[VV_COUNT(ends)] = {0};
    for (size_t i = 0; i < VV_COUNT(ends); i++) {
        files[i].version.as_of = ends[i].as_of;
        if (ends[i].id &&
            history_get_attr(s->choice->rows, ends[i], &files[i].version.attr, err) < 0)
            return vv_error_code(err);
    }
    const int differs = merged_file_compare(s->choice->rows, &files[0], &files[1],
                                            strcmp(s->name.name, GIT_INDEX_NAME) == 0, err);
    return differs < 0 ? differs : (differs & DIFFERS_IN_CONTENT) != 0;
}

static int take_change(struct search *s, const struct binding *binding, size_t index,
                       vv_error *err) {
    const struct inode_change *const change = &s->history.changes.at[index];
    if (change->time <= s->since || change->is_start) return 0;
    if (change->author != BY_OTHER) return change->author == BY_EITHER ? 1 : end_change(s, err);
    const uint64_t id = s->history.id;
    if (!s->has_change)
        s->change.base =
            (struct fs_ref){index == binding->first ? 0 : id, VV_MAX(change->before, s->since)};
    s->change.theirs = (struct fs_ref){index == binding->last ? 0 : id, change->time};
    s->has_change = true;
    return 0;
}

static int take_holder(void *context, vv_slice record, vv_error *err) {
    struct search *const s = context;
    struct cursor c = cursor_over(record);
    struct fs_name name = {.dir = cursor_u64(&c)};
    name.name = sorter_take_string(&c);
    int rc = 0;
    if (!same_name(name, link_name_of(&s->name))) {
        rc = end_change(s, err);
        if (rc != 0) return rc;
        s->name.dir = name.dir;
        memcpy(s->name.name, name.name, strlen(name.name) + 1);
    }
    const int64_t arrival = (int64_t)cursor_u64(&c);
    name.dir = cursor_u64(&c);
    const struct fs_ref now = {cursor_u64(&c), s->choice->present.time};
    if (inode_history_load(&s->history, s->choice, now, err) < 0) return vv_error_code(err);
    const size_t found = inode_history_find(&s->history, name, arrival);
    if (found == NO_INDEX) return 1; /* What cannot be told apart may be theirs. */
    const struct binding *const binding = &s->history.bindings.at[found];
    for (size_t i = binding->first; rc == 0 && i <= binding->last && i < s->history.changes.len;
         i++)
        rc = take_change(s, binding, i, err);
    return rc;
}

int others_have_changed(void *successors, struct fs_name name, int64_t since, vv_error *err) {
    struct search s = {.successors = successors, .top = name};
    s.choice = s.successors->choice;
    s.since = since == VARVE_FOREVER ? choice_period(s.choice).from : since;
    int rc = sorter_run(&(struct sorter_job){list_holders, take_holder, &s, s.choice->rows}, err);
    if (rc == 0) rc = end_change(&s, err);
    id_set_free(&s.seen_dirs);
    VEC_FREE(&s.dirs);
    inode_history_free(&s.history);
    return rc;
}
