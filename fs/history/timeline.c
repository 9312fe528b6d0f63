/* The store yields an inode's cells by column and newest first. Each becomes one or two facts,
 * which are sorted by time; the facts of one time make a step. */
#include "fs/history/timeline.h"

#include <search.h>
#include <xxhash.h>

#include "fs/history/compare.h"
#include "fs/history/history.h"
#include "fs/history/links.h"
#include "fs/history/sorter.h"

enum fact_kind { /* In the order of the facts of one time. */
    FACT_ATTR,
    FACT_SAVED,
    FACT_XATTR_ENDED,
    FACT_XATTR_BEGAN,
    FACT_LINK_ENDED,
    FACT_LINK_BEGAN,
};

struct timeline {
    const struct rows *rows;
    struct fs_ref inode;
    int64_t since;
    const period_list *lost;
    enum timeline_detail detail;
    timeline_visitor *visit;
    void *context;
    struct sorter *facts;

    struct fs_attr held_attr; /* The cell that was scanned last, which is not a fact yet. */
    int64_t held_time;

    struct timeline_step step;
    uint64_t xattr_changes; /* The exclusive or of the hashes of those that began or ended in it. */
    void *name_tree;
};

/* ---- Finding the facts ---- */

static int add_fact(struct timeline *t, int64_t time, enum fact_kind kind, vv_slice details,
                    vv_error *err) {
    if (time > t->inode.as_of) return 0;
    struct buf *const record = sorter_new_record(t->facts);
    buf_put_u64(record, (uint64_t)time);
    buf_put_u8(record, (uint8_t)kind);
    buf_put(record, details);
    return sorter_add(t->facts, err);
}

/* Moves both ends to times that are kept, and returns whether one of those shows the cell. */
static bool thin(const struct timeline *t, struct period *period) {
    period->from = moment_outside_from(t->lost, period->from);
    period->until = moment_outside_from(t->lost, period->until);
    return period->from < period->until;
}

static int add_held_attr(struct timeline *t, vv_error *err) {
    if (t->held_time == 0) return 0;
    return add_fact(t, t->held_time, FACT_ATTR, slice_of(&t->held_attr, sizeof t->held_attr), err);
}

/* A directory has a cell for each change of its entries, and those are passed over. */
static int add_attr(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    struct timeline *const t = context;
    if (!thin(t, &period)) return 0;
    struct fs_attr attr = {0};
    if (rows_decode_attr(cell, &attr, err) < 0) return vv_error_code(err);
    const bool is_idle = S_ISDIR(attr.mode) && same_mode_and_owner(&attr, &t->held_attr);
    if (!is_idle && add_held_attr(t, err) < 0) return vv_error_code(err);
    t->held_attr = attr;
    t->held_time = period.from;
    return 0;
}

static int add_save(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    (void)cell;
    return thin(context, &period) ? add_fact(context, period.from, FACT_SAVED, SLICE_EMPTY, err)
                                  : 0;
}

static uint64_t hash_xattr(const struct varve_cell *cell) {
    const uint64_t blob[] = {cell->blob.pack, cell->blob.record};
    const vv_slice value = cell->is_blob ? slice_of(blob, sizeof blob) : cell->value;
    const vv_slice name = cell->column.qualifier;
    return XXH3_64bits_withSeed(value.ptr, value.len, XXH3_64bits(name.ptr, name.len));
}

static int add_link_or_xattr(void *context, const struct varve_cell *cell, struct period period,
                             vv_error *err) {
    if (!thin(context, &period)) return 0;
    const bool is_link = cell->column.family == FAMILY_LINK;
    uint8_t hash[sizeof(uint64_t)];
    if (!is_link) store_u64(hash, hash_xattr(cell));
    const vv_slice details = is_link ? cell->column.qualifier : slice_of(hash, sizeof hash);
    const int rc =
        add_fact(context, period.from, is_link ? FACT_LINK_BEGAN : FACT_XATTR_BEGAN, details, err);
    if (rc < 0) return rc;
    return add_fact(context, period.until, is_link ? FACT_LINK_ENDED : FACT_XATTR_ENDED, details,
                    err);
}

static int add_facts(struct timeline *t, vv_error *err) {
    const struct period within = {VV_MAX(t->since, ALL_TIME.from), VARVE_FOREVER};
    const uint64_t families = FAMILY_BIT(FAMILY_LINK) | FAMILY_BIT(FAMILY_XATTR);
    if (history_scan_meta(t->rows, t->inode, ROWS_ATTR, within, add_attr, t, err) < 0 ||
        add_held_attr(t, err) < 0 ||
        history_scan_inode(t->rows, t->inode, families, within, add_link_or_xattr, t, err) < 0)
        return vv_error_code(err);
    if (!S_ISREG(t->held_attr.mode) || t->detail == TIMELINE_BRIEF) return 0;
    return history_scan_meta(t->rows, t->inode, ROWS_SAVED, within, add_save, t, err);
}

/* ---- Names ---- */

static int compare_names(const void *left, const void *right) {
    const struct fs_name *const a = &((const struct timeline_name *)left)->name;
    const struct fs_name *const b = &((const struct timeline_name *)right)->name;
    return a->dir != b->dir ? VV_ORDER(a->dir, b->dir) : strcmp(a->name, b->name);
}

static int add_name(struct timeline *t, struct fs_name name, vv_error *err) {
    const size_t size = strlen(name.name) + 1;
    struct timeline_name *const added = malloc(sizeof *added + size);
    if (!added) return vv_fail_memory(err);
    *added = (struct timeline_name){.name = {name.dir, memcpy(added + 1, name.name, size)},
                                    .since = t->step.time};
    if (!tsearch(added, &t->name_tree, compare_names)) {
        free(added);
        return vv_fail_memory(err);
    }
    list_append(&t->step.names, &added->in_list);
    return name.dir == 0 || VEC_PUSH(&t->step.arrived, added) ? 0 : vv_fail_memory(err);
}

/* A name that ends and begins in one step has stayed. */
static int take_link(struct timeline *t, vv_slice qualifier, bool has_ended, vv_error *err) {
    struct link_name link;
    const struct varve_cell cell = {.column.qualifier = qualifier};
    if (rows_decode_link(&cell, &link.dir, link.name, err) < 0) return vv_error_code(err);
    const struct timeline_name wanted = {.name = link_name_of(&link)};
    struct timeline_name *const *const node = tfind(&wanted, &t->name_tree, compare_names);
    if (!node) return has_ended ? 0 : add_name(t, wanted.name, err);
    (*node)->is_leaving = has_ended;
    return !has_ended || VEC_PUSH(&t->step.left, *node) ? 0 : vv_fail_memory(err);
}

static void unlist_leaving(struct timeline_step *step) {
    size_t count = 0;
    for (size_t i = 0; i < step->left.len; i++) {
        struct timeline_name *const name = step->left.at[i];
        if (!name->is_leaving) continue;
        list_remove(&name->in_list);
        step->left.at[count++] = name;
    }
    step->left.len = count;
}

static void forget_left(struct timeline *t) {
    for (size_t i = 0; i < t->step.left.len; i++) {
        tdelete(t->step.left.at[i], &t->name_tree, compare_names);
        free(t->step.left.at[i]);
    }
    t->step.left.len = 0;
}

static int list_names_before(const struct timeline_step *step, int64_t time,
                             timeline_name_visitor *visit, void *context, vv_error *err) {
    for (struct link *at = step->names.next; at != &step->names; at = at->next) {
        const struct timeline_name *const name = VV_CONTAINER(at, struct timeline_name, in_list);
        if (name->since < time && visit(context, name, err) < 0) return vv_error_code(err);
    }
    return 0;
}

int timeline_list_old_names(const struct timeline_step *step, timeline_name_visitor *visit,
                            void *context, vv_error *err) {
    for (size_t i = 0; i < step->left.len; i++)
        if (visit(context, step->left.at[i], err) < 0) return vv_error_code(err);
    return list_names_before(step, step->time, visit, context, err);
}

int timeline_list_names(const struct timeline_step *step, timeline_name_visitor *visit,
                        void *context, vv_error *err) {
    return list_names_before(step, VARVE_FOREVER, visit, context, err);
}

/* ---- Steps ---- */

/* The data is looked at only if nothing else tells a write from a touch. */
static int was_written(const struct timeline *t, vv_error *err) {
    const struct timeline_step *const s = &t->step;
    if (!s->is_change || !s->old.id || !S_ISREG(s->new.mode)) return 0;
    if (s->old.size != s->new.size || (s->is_saved && s->before == s->time - 1)) return 1;
    const bool has_other_reason = s->has_new_attributes || s->left.len || s->arrived.len;
    if (has_other_reason && same_mtime(&s->old, &s->new)) return 0;
    return history_has_changed(t->rows, (struct fs_ref){t->inode.id, s->time}, s->before,
                               FAMILY_DATA, err);
}

static int complete_step(struct timeline *t, vv_error *err) {
    struct timeline_step *const s = &t->step;
    if (!s->is_change && S_ISDIR(s->new.mode)) {
        const int found =
            rows_get_attr(t->rows, (struct fs_ref){t->inode.id, s->time}, &s->new, err);
        if (found < 0) return found;
        s->is_change = found;
    }
    s->actor = s->is_change && s->before == s->time - 1 ? s->new.actor : 0;
    if (t->detail == TIMELINE_BRIEF) return 0;
    s->has_new_attributes =
        s->is_change && s->old.id && (t->xattr_changes || !same_mode_and_owner(&s->old, &s->new));
    const int is_written = was_written(t, err);
    s->is_written = is_written > 0;
    if (s->old.id && !s->is_written && !S_ISDIR(s->new.mode) && !same_mtime(&s->old, &s->new))
        s->has_new_attributes = true;
    return VV_MIN(is_written, 0);
}

static void begin_step(struct timeline *t, int64_t time) {
    struct timeline_step *const s = &t->step;
    s->time = time;
    s->before =
        time == VARVE_FOREVER ? t->inode.as_of : moment_outside_before(t->rows, t->lost, time);
    s->is_start = time <= t->since || s->before == 0;
    s->actor = 0;
    s->old = s->new;
    s->is_change = s->is_written = s->is_saved = s->has_new_attributes = false;
    s->arrived.len = 0;
    t->xattr_changes = 0;
}

static int end_step(struct timeline *t, vv_error *err) {
    if (t->step.time == 0) return 0;
    unlist_leaving(&t->step);
    int rc = t->step.is_start || t->step.time == VARVE_FOREVER ? 0 : complete_step(t, err);
    if (rc == -ERANGE) rc = 0; /* Retention has just removed one of its times. */
    if (rc == 0) rc = t->visit(t->context, &t->step, err);
    forget_left(t);
    return rc;
}

static int take_fact(void *context, vv_slice record, vv_error *err) {
    struct timeline *const t = context;
    struct cursor c = cursor_over(record);
    const int64_t time = (int64_t)cursor_u64(&c);
    if (time != t->step.time) {
        const int rc = end_step(t, err);
        if (rc != 0) return rc;
        begin_step(t, time);
    }
    const enum fact_kind kind = (enum fact_kind)cursor_u8(&c);
    switch (kind) {
    case FACT_ATTR:
        memcpy(&t->step.new, c.rest.ptr, sizeof t->step.new);
        t->step.is_change = true;
        return 0;
    case FACT_SAVED:
        t->step.is_saved = true;
        return 0;
    case FACT_XATTR_ENDED:
    case FACT_XATTR_BEGAN:
        t->xattr_changes ^= cursor_u64(&c);
        return 0;
    case FACT_LINK_ENDED:
    case FACT_LINK_BEGAN:
        break;
    }
    return take_link(t, c.rest, kind == FACT_LINK_ENDED, err);
}

static int take_last_step(struct timeline *t, vv_error *err) {
    begin_step(t, VARVE_FOREVER);
    for (struct link *at = t->step.names.next; at != &t->step.names; at = at->next) {
        struct timeline_name *const name = VV_CONTAINER(at, struct timeline_name, in_list);
        name->is_leaving = true;
        if (!VEC_PUSH(&t->step.left, name)) return vv_fail_memory(err);
    }
    return end_step(t, err);
}

static int walk(struct timeline t, vv_error *err) {
    list_init(&t.step.names);
    int rc = sorter_open(t.rows, &t.facts, err);
    if (rc == 0 && t.inode.id == FS_ROOT_ID) rc = add_name(&t, (struct fs_name){0, ""}, err);
    if (rc == 0) rc = add_facts(&t, err);
    if (rc == 0) rc = sorter_drain(t.facts, take_fact, &t, err);
    if (rc == 0) rc = end_step(&t, err);
    if (rc == 0) rc = take_last_step(&t, err);
    sorter_close(t.facts);
    tdestroy(t.name_tree, free);
    VEC_FREE(&t.step.left);
    VEC_FREE(&t.step.arrived);
    return rc;
}

int timeline_walk(const struct rows *rows, struct fs_ref inode, int64_t since,
                  enum timeline_detail detail, timeline_visitor *visit, void *context,
                  vv_error *err) {
    return walk(
        (struct timeline){rows, inode, since, &(period_list){0}, detail, visit, .context = context},
        err);
}

int timeline_walk_thinned(const struct rows *rows, struct fs_ref inode, int64_t since,
                          const period_list *lost, timeline_visitor *visit, void *context,
                          vv_error *err) {
    if (lost->len > 0) since = moment_outside_before(rows, lost, since + 1);
    return walk(
        (struct timeline){rows, inode, since, lost, TIMELINE_FULL, visit, .context = context}, err);
}

int timeline_get_actor(const struct rows *rows, struct fs_ref inode, uint32_t *out, vv_error *err) {
    struct fs_attr attr = {0};
    const bool is_one_commit = moment_before(rows, inode.as_of) == inode.as_of - 1;
    const int found = is_one_commit ? rows_get_attr(rows, inode, &attr, err) : 0;
    *out = attr.actor;
    return VV_MIN(found, 0);
}
