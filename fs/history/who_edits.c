#include "fs/history/who_edits.h"

#include "fs/history/timeline.h"

struct search {
    const struct rows *rows;
    struct who_window *window;
    struct who_locations *locations;
    struct retained *retained;
    struct diff_lines *lines;
    name_edit_visitor *visit;
    void *context;
    struct buf old_path;
    struct buf new_path;
};

static struct file_state state_of(const struct fs_attr *attr, int64_t time) {
    return (struct file_state){{attr->id, time}, .mode = attr->mode};
}

static int is_chosen(const struct search *s, const struct timeline_step *step, vv_error *err) {
    return step->is_start || !step->is_change ? 0 : who_window_chooses(s->window, step->actor, err);
}

static int walk(const struct search *s, uint64_t id, timeline_visitor *visit, void *context,
                vv_error *err) {
    return timeline_walk(s->rows, (struct fs_ref){id, s->window->last.time}, s->window->start.time,
                         TIMELINE_FULL, visit, context, err);
}

/* ---- Files ---- */

/* Chosen steps in a row. */
struct stretch {
    const struct search *search;
    int64_t first_time; /* 0 between two stretches. */
    struct revision revision;
    bool has_edits; /* Of content or attributes. */
};

static int add_present_name(void *context, const struct timeline_name *name, vv_error *err) {
    const struct stretch *const t = context;
    struct name_edit edit = {.name = name->name, .time = t->first_time, .revision = t->revision};
    if (name->since >= t->first_time) {
        edit.time = name->since;
        edit.may_be_rename = t->revision.old.file.id != 0;
        edit.revision.old = (struct file_state){0};
    } else if (!t->has_edits) {
        return 0;
    }
    return t->search->visit(t->search->context, &edit, err);
}

static int extend(struct stretch *t, const struct timeline_step *step, vv_error *err) {
    if (t->first_time == 0)
        *t = (struct stretch){.search = t->search,
                              .first_time = step->time,
                              .revision.old = state_of(&step->old, step->before)};
    t->revision.new = state_of(&step->new, step->time);
    t->has_edits |= step->is_written || step->has_new_attributes;
    for (size_t i = 0; i < step->left.len; i++) {
        const struct name_edit edit = {.name = step->left.at[i]->name,
                                       .time = step->time,
                                       .revision.old = t->revision.old,
                                       .may_be_rename = !list_empty(&step->names)};
        if (step->left.at[i]->since < t->first_time &&
            t->search->visit(t->search->context, &edit, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

/* Returns 1 if the inode is a directory. */
static int take_file_step(void *context, const struct timeline_step *step, vv_error *err) {
    struct stretch *const t = context;
    if (S_ISDIR(step->new.mode)) return 1;
    const int chosen = is_chosen(t->search, step, err);
    if (chosen != 0) return chosen < 0 ? chosen : extend(t, step, err);
    if (t->first_time == 0 || (!step->is_change && step->left.len == 0)) return 0;
    const int rc = timeline_list_old_names(step, add_present_name, t, err);
    t->first_time = 0;
    return rc;
}

/* ---- The files in a renamed directory ---- */

struct carrying {
    const struct search *search;
    struct fs_ref dir;
    VEC(uint64_t) dirs; /* Still to be listed. */
};

static int carry_entry(void *context, const struct fs_entry *entry, vv_error *err) {
    struct carrying *const c = context;
    if (S_ISDIR(entry->type)) {
        struct dir_outcome outcome;
        if (who_locations_get_outcome(c->search->locations, entry->id, &outcome, err) < 0)
            return vv_error_code(err);
        return outcome.renamed || VEC_PUSH(&c->dirs, entry->id) ? 0 : vv_fail_memory(err);
    }
    const struct file_state state = {{entry->id, c->dir.as_of}, .mode = entry->type};
    const struct name_edit edit = {.name = {c->dir.id, entry->name},
                                   .time = VARVE_FOREVER,
                                   .revision = {state, state},
                                   .is_carried = true};
    return c->search->visit(c->search->context, &edit, err);
}

/* They are those from before the chosen changes, so that none of those made them. */
static int carry_files(const struct search *s, const struct dir_outcome *outcome, vv_error *err) {
    struct carrying c = {.search = s, .dir = {outcome->id, s->window->start.time}};
    struct dir_link link;
    int rc = dir_links_latest(&s->locations->links, c.dir, &link, err);
    if (rc == 0) c.dir.as_of = outcome->renamed - 1;
    while (rc >= 0 && (rc = rows_walk_entries(s->rows, c.dir, carry_entry, &c, err)) == 0 &&
           c.dirs.len > 0)
        c.dir.id = c.dirs.at[--c.dirs.len];
    VEC_FREE(&c.dirs);
    return rc;
}

/* ---- Directories ---- */

struct directory_edits {
    const struct search *search;
    struct revision revision;
};

static int take_directory_step(void *context, const struct timeline_step *step, vv_error *err) {
    struct directory_edits *const d = context;
    const int chosen = step->has_new_attributes ? is_chosen(d->search, step, err) : 0;
    if (chosen <= 0) return chosen;
    if (d->revision.old.file.id == 0) d->revision.old = state_of(&step->old, step->before);
    d->revision.new = state_of(&step->new, step->time);
    return 0;
}

static int may_have_new_attributes(const struct search *s, struct fs_ref dir, int64_t last,
                                   vv_error *err) {
    struct inode_version ends[] = {{.as_of = dir.as_of}, {.as_of = last}};
    for (size_t i = 0; i < VV_COUNT(ends); i++) {
        dir.as_of = ends[i].as_of;
        const int found = dir.as_of ? rows_get_attr(s->rows, dir, &ends[i].attr, err) : 0;
        if (found <= 0) return found < 0 ? found : 1;
    }
    const int is_same = history_same_attributes(s->rows, &ends[0], &ends[1], err);
    return is_same < 0 ? is_same : !is_same;
}

/* Leaves *out zeroed if there were none. Reading a directory's attributes over time costs a cell
 * for each change of its entries, so that is done only if they differ between its time and `last`.
 */
static int find_attribute_edits(const struct search *s, struct fs_ref dir, int64_t last,
                                struct revision *out, vv_error *err) {
    struct directory_edits d = {.search = s};
    *out = d.revision;
    if (s->lines->request->visit_patch) return 0; /* A patch has no directories. */
    int rc = may_have_new_attributes(s, dir, last, err);
    if (rc > 0) rc = walk(s, dir.id, take_directory_step, &d, err);
    *out = d.revision;
    return rc;
}

/* Returns whether the directory was within an ignored one both before and after, and notes that. */
static int stays_ignored(const struct search *s, const struct dir_outcome *outcome,
                         const struct revision *revision, vv_error *err) {
    const struct fs_ref parents[] = {{outcome->old_name.dir, revision->old.file.as_of},
                                     {outcome->new_name.dir, revision->new.file.as_of}};
    for (size_t i = 0; i < VV_COUNT(parents); i++) {
        const int state = parents[i].id ? retained_state_of(s->retained, parents[i], err) : 0;
        if (state != RETAINED_IGNORED) return VV_MIN(state, 0);
    }
    s->window->has_ignored = true;
    return 1;
}

/* Notes what is hidden of a directory's state. Returns whether its name could be seen. */
static int hide(const struct search *s, const struct link_name *name, struct file_state *state,
                vv_error *err) {
    const int parts = visibility_ask_directory(s->locations->visibility, &s->locations->links,
                                               state->file, FILE_PARTS, err);
    if (parts < 0) return parts;
    state->hidden = FILE_PARTS & ~(unsigned)parts;
    return who_locations_was_seen_as(s->locations, state->file.id, link_name_of(name), err);
}

/* Returns whether that end of the revision can be seen, and if so writes its path. */
static int find_end(const struct search *s, enum path_form form, const struct link_name *name,
                    struct file_state *state, struct buf *path, vv_error *err) {
    const int rc = hide(s, name, state, err);
    return rc > 0 ? who_locations_get_path(s->locations, form, link_name_of(name), path, err) : rc;
}

static int add_lasting_directory(struct search *s, const struct dir_outcome *outcome,
                                 vv_error *err) {
    if (s->lines->request->visit_patch) return outcome->renamed ? carry_files(s, outcome, err) : 0;
    struct revision revision;
    int rc = find_attribute_edits(s, (struct fs_ref){outcome->id, s->window->start.time},
                                  s->window->last.time, &revision, err);
    if (rc < 0 || (revision.old.file.id == 0 && !outcome->renamed)) return rc;
    if (revision.old.file.id == 0)
        revision.old = revision.new =
            (struct file_state){{outcome->id, outcome->renamed}, .mode = S_IFDIR};

    const int has_old = find_end(s, PATH_OLD, &outcome->old_name, &revision.old, &s->old_path, err);
    if (has_old < 0) return has_old;
    const int has_new = find_end(s, PATH_NEW, &outcome->new_name, &revision.new, &s->new_path, err);
    if (has_new < 0) return has_new;
    /* For the owner, only a purge can have taken a path away. */
    if (visibility_is_limited(s->locations->visibility) ? !has_old && !has_new
                                                        : !has_old || !has_new)
        return 0;
    rc = stays_ignored(s, outcome, &revision, err);
    if (rc != 0) return VV_MIN(rc, 0);
    if (!has_old) revision.old = (struct file_state){0};
    if (!has_new) revision.new = (struct file_state){0};
    const struct path_change change = {(const char *)s->old_path.ptr, (const char *)s->new_path.ptr,
                                       outcome->renamed != 0, &revision, 1};
    return diff_lines_add(s->lines, &change, err);
}

static int add_directory(struct search *s, uint64_t id, vv_error *err) {
    struct dir_outcome outcome;
    if (who_locations_get_outcome(s->locations, id, &outcome, err) < 0) return vv_error_code(err);
    /* Without a name it is an unfinished staged copy, or what a purge has left. */
    if ((outcome.created && outcome.deleted) || (id != FS_ROOT_ID && outcome.new_name.dir == 0))
        return 0;
    if (!outcome.created && !outcome.deleted) return add_lasting_directory(s, &outcome, err);
    /* One that was moved aside may be deleted after another has taken its name. */
    struct name_edit edit = {.name = link_name_of(&outcome.new_name), .time = outcome.created};
    const int was_seen = who_locations_was_seen_as(s->locations, id, edit.name, err);
    if (was_seen <= 0) return was_seen;
    struct revision edits = {0};
    if (outcome.deleted) {
        const struct file_state last = {{id, outcome.deleted - 1}, .mode = S_IFDIR};
        const struct fs_ref first = {id, s->window->start.time};
        if (find_attribute_edits(s, first, last.file.as_of, &edits, err) < 0)
            return vv_error_code(err);
        edit.revision.old = edits.old.file.id ? edits.old : last;
    } else {
        const struct file_state made = {{id, outcome.created}, .mode = S_IFDIR};
        if (find_attribute_edits(s, made.file, s->window->last.time, &edits, err) < 0)
            return vv_error_code(err);
        edit.revision.new = edits.new.file.id ? edits.new : made;
    }
    return s->visit(s->context, &edit, err);
}

static int add_inode(void *context, uint64_t id, vv_error *err) {
    struct search *const s = context;
    struct fs_attr attr = {0};
    int rc = rows_get_attr(s->rows, (struct fs_ref){id, s->window->last.time}, &attr, err);
    if (rc >= 0)
        rc = S_ISDIR(attr.mode) ? 1
                                : walk(s, id, take_file_step, &(struct stretch){.search = s}, err);
    return rc > 0 ? add_directory(s, id, err) : rc;
}

int who_edits_list(struct who_locations *locations, struct retained *retained,
                   struct diff_lines *lines, name_edit_visitor *visit, void *context,
                   vv_error *err) {
    struct search s = {.rows = lines->rows,
                       .window = locations->window,
                       .locations = locations,
                       .retained = retained,
                       .lines = lines,
                       .visit = visit,
                       .context = context};
    const int rc = who_list_inodes(s.window->matcher, s.window->last.time, add_inode, &s, err);
    buf_free(&s.old_path);
    buf_free(&s.new_path);
    return rc;
}
