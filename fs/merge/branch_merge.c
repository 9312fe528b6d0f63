#include "fs/merge/branch_merge.h"

#include "base/cancel.h"
#include "fs/core/actors.h"
#include "fs/core/branch_scratch.h"
#include "fs/core/branches.h"
#include "fs/merge/outcomes.h"
#include "fs/merge/parent_units.h"
#include "fs/undo/units.h"

/* What is made anew for each attempt at a plan. */
struct attempt {
    struct branch_changes *changes;
    struct counterparts counterparts;
    struct resolutions resolutions;
    struct merge *merge;
    struct sorter *outcomes;
    bool has_changes;
    bool has_done;       /* The parent has one of them already. */
    struct id_map named; /* The directories in `ignored`, and the empty ones. */

    /* The parent's file at hand, if it has several names. */
    struct id_map covered;    /* Those that have a pairing. */
    struct merge_entry model; /* For the others, if it is edited; else `linked` is 0. */
    struct file_change model_change;
    uint64_t linked;
};

struct merging {
    struct fs *branch;
    struct fs *parent;
    const struct branch_merge_request *request;
    const struct merge_result *result;
    bool has_withdrawn; /* Then even a merge of nothing is recorded, to supersede those. */
    struct buf ignored; /* Paths, each with a NUL. */
    struct attempt attempt;
};

/* ---- The engine's questions ---- */

static int has_held(void *context, struct fs_name name, vv_error *err) {
    return parent_units_holds(&((struct attempt *)context)->counterparts, name, err);
}

static struct fs_ref find_ours(void *context, uint64_t key) {
    const struct attempt *const a = context;
    const struct dir_pair *const pair = counterparts_find_key(&a->counterparts, key);
    return (struct fs_ref){pair ? dir_pair_change(pair).now.version.attr.id : 0,
                           branch_changes_present(a->changes)};
}

/* Returns whether the unit that the name is, or is a part of, is taken whole. */
static int is_taken_whole(struct attempt *a, struct fs_name name, vv_error *err) {
    const struct counterparts *const c = &a->counterparts;
    const struct fs_ref our_dir = find_ours(a, name.dir);
    const struct fs_ref their_dir = {name.dir, counterparts_present(c)};
    uint64_t ours = our_dir.id;
    uint64_t theirs = name.dir;
    if (name.name && ((ours && rows_get_entry(c->branch, our_dir, name.name, &ours, err) < 0) ||
                      rows_get_entry(c->parent, their_dir, name.name, &theirs, err) < 0))
        return vv_error_code(err);
    return (resolutions_for(&a->resolutions, ours, theirs, 0) & RESOLVE_WHOLE) != 0;
}

static int have_changed(void *context, struct fs_name name, int64_t since, vv_error *err) {
    struct attempt *const a = context;
    const int is_taken = is_taken_whole(a, name, err);
    return is_taken ? VV_MIN(is_taken, 0) : parent_units_differ(&a->counterparts, name, since, err);
}

/* ---- Links that only the parent has ---- */

static int add_other_link(void *context, struct fs_name name, vv_error *err) {
    struct attempt *const a = context;
    if (id_map_get(&a->covered, link_name_hash(a->counterparts.parent, name))) return 0;
    const int is_ignored = choice_is_ignored_now(&a->counterparts.tracker.choice, name.dir, err);
    if (is_ignored) return VV_MIN(is_ignored, 0);
    a->model.place = a->model.last_place = name;
    a->model.places = (struct place_merge){.ours = name};
    a->model.file.changes = &a->model_change;
    return merge_add(a->merge, &a->model, NULL, err);
}

/* An edit shows under all of a file's names, as it would have if it had been made in the parent. */
static int turn_to_file(struct attempt *a, uint64_t id, vv_error *err) {
    if (id == a->linked) return 0;
    const struct counterparts *const c = &a->counterparts;
    const struct fs_ref file = {a->model.linked, counterparts_present(c)};
    const int rc = file.id ? links_list(c->parent, file, add_other_link, a, err) : 0;
    id_map_free(&a->covered);
    a->model.linked = 0;
    a->linked = id;
    return rc;
}

static int note_link(struct attempt *a, const struct pairing *p, struct merge_entry *entry,
                     vv_error *err) {
    if (p->key || entry->present.nlink < 2) return 0;
    const struct branch_change *const change = &p->change;
    if (change->differs && change->base.version.attr.id == change->now.version.attr.id) {
        if (change->now.version.attr.nlink == 1) entry->linked = p->theirs;
        if (entry->linked) {
            a->model = *entry;
            a->model_change = p->file;
        }
    }
    return id_map_set(&a->covered, link_name_hash(a->counterparts.parent, p->their_name), true,
                      err);
}

/* ---- Directories that are left out ---- */

/* An empty one has nothing to lose. */
static int name_ignored(struct merging *m, uint64_t id, vv_error *err) {
    struct attempt *const a = &m->attempt;
    if (id_map_get(&a->named, id)) return 0;
    if (id_map_set(&a->named, id, true, err) < 0) return vv_error_code(err);
    const struct fs_ref dir = {id, branch_changes_present(a->changes)};
    struct fs_attr attr;
    if (fs_getattr(m->branch, fs_live(id), &attr) == 0 && attr.size == 0) return 0;
    struct buf path = {0};
    const int rc = links_get_directory_path(fs_rows(m->branch), dir, &path, err);
    if (rc > 0) sorter_put_string(&m->ignored, (const char *)path.ptr);
    buf_free(&path);
    return rc < 0 ? rc : buf_check(&m->ignored, err);
}

static int note_ignored(struct merging *m, const struct pairing *p, vv_error *err) {
    if (name_ignored(m, p->change.now.version.attr.id, err) < 0) return vv_error_code(err);
    return outcomes_add(m->attempt.outcomes, fs_rows(m->branch), p, NULL, err);
}

/* What is in a directory that 0.1.0 has marked is in a table of its own, and so in no change. */
static int note_without_history(void *context, uint64_t id, vv_error *err) {
    struct merging *const m = context;
    char name[FS_MAX_NAME + 1];
    for (size_t depth = 0; !fs_keeps_history(id); depth++) {
        if (depth > ROWS_MAX_CLIMB)
            return vv_fail(err, -EBADMSG, "a directory is its own ancestor");
        const int found = rows_get_link(fs_rows(m->branch), fs_live(id), &id, name, err);
        if (found <= 0) return found;
    }
    return id ? name_ignored(m, id, err) : 0;
}

/* ---- Entries ---- */

/* Takes what an interrupted merge has done to the name for what it is. That may have made a
 * directory without a record, or have moved the name aside. */
static int allow_for_interruption(struct counterparts *c, const struct pairing *p,
                                  struct place_change *moved, struct fs_name *ours, vv_error *err) {
    const struct fs_name theirs = p->their_name;
    if (!ours->dir || !theirs.dir || same_name(theirs, moved->base)) return 0;
    if (strncmp(theirs.name, MERGE_PARKING_PREFIX, strlen(MERGE_PARKING_PREFIX)) == 0)
        moved->theirs = moved->base;
    struct dir_pair *dir;
    if (counterparts_get_directory(c, &p->change.now, &dir, err) < 0) return vv_error_code(err);
    if (dir->theirs || !dir->lands_exactly || dir->landing != theirs.dir ||
        counterparts_find_key(c, theirs.dir))
        return 0;
    if (same_name(*ours, moved->base)) moved->base.dir = theirs.dir;
    ours->dir = theirs.dir;
    return 0;
}

/* The entry borrows `moved` and from the pairing. */
static int make_entry(struct counterparts *c, const struct pairing *p, struct place_change *moved,
                      struct merge_entry *out, vv_error *err) {
    const struct branch_change *const change = &p->change;
    const bool has_base = change->base.version.attr.id != 0;
    const bool is_merged =
        !(p->resolutions & RESOLVE_WHOLE) && change_last(change)->version.attr.id;
    *out = (struct merge_entry){
        .directory = p->key,
        .place = p->their_name,
        .places = {.changes = moved, .change_count = is_merged && (has_base || p->theirs)},
        .file = {change->now.version, &p->file, is_merged && (p->file.base.id || p->file.theirs.id),
                 strcmp(change->now.name.name, GIT_INDEX_NAME) == 0, c->branch},
        .linked = p->linked,
        .our_side = branch_link_inode(&change->now),
        .agreed = change->base.version.as_of,
        .veto = p->veto,
        .is_forced = p->resolutions & RESOLVE_TAKE && change_is_real(change),
        .is_waived = p->resolutions & RESOLVE_KEEP};
    moved->theirs = p->their_name;
    const struct fs_ref theirs = {p->theirs, counterparts_present(c)};
    if (counterparts_get_place(c, &change->now, &out->places.ours, err) < 0 ||
        counterparts_get_place(c, has_base ? &change->base : &change->now, &moved->base, err) < 0 ||
        (theirs.id && history_get_attr(c->parent, theirs, &out->present, err) < 0))
        return vv_error_code(err);
    /* It has not moved if only its directory has been made anew. */
    if (!change->is_moved) moved->base = out->places.ours;
    if (allow_for_interruption(c, p, moved, &out->places.ours, err) < 0) return vv_error_code(err);
    out->last_place = out->places.ours.dir ? out->places.ours : p->their_name;
    if (p->key) out->last = change->now.version;
    /* The engine would let a deletion outweigh a rename, and the branch has the only copy. */
    if (!p->key && has_base && !p->theirs && change->is_moved && is_merged && !out->is_forced)
        out->conflict = CONFLICT_DELETED;
    return 0;
}

/* A directory that the parent has removed comes back if something belongs in it. */
static bool needs_entry(const struct pairing *p) {
    const bool exists = p->change.now.version.attr.id != 0;
    if (!p->theirs && (!exists || p->key)) return exists;
    return change_is_real(&p->change) || p->resolutions & RESOLVE_WHOLE ||
           !change_last(&p->change)->version.attr.id;
}

static int add_pairing(void *context, const struct pairing *p, vv_error *err) {
    struct merging *const m = context;
    struct attempt *const a = &m->attempt;
    if (p->change.is_ignored) return note_ignored(m, p, err);
    a->has_changes |= change_is_real(&p->change);
    struct place_change moved;
    struct merge_entry entry;
    struct merge_decision decision;
    if (turn_to_file(a, p->theirs, err) < 0) return vv_error_code(err);
    const bool is_needed = needs_entry(p);
    if (is_needed &&
        (make_entry(&a->counterparts, p, &moved, &entry, err) < 0 ||
         note_link(a, p, &entry, err) < 0 || merge_add(a->merge, &entry, &decision, err) < 0))
        return vv_error_code(err);
    a->has_done |= change_is_real(&p->change) && (!is_needed || !decision.serial);
    return outcomes_add(a->outcomes, fs_rows(m->branch), p, is_needed ? &decision : NULL, err);
}

/* ---- Attempts ---- */

/* Of the branch as it was at that time. */
static int open_attempt(struct merging *m, const struct branch_merge_request *request, int64_t time,
                        struct merge **out, vv_error *err) {
    struct attempt *const a = &m->attempt;
    const struct rows *const branch = fs_rows(m->branch);
    buf_clear(&m->ignored);
    if (branch_changes_open(branch, time, &a->changes, err) < 0 ||
        counterparts_open(fs_rows(m->parent), a->changes, &a->counterparts, err) < 0 ||
        resolutions_load(&a->resolutions, &a->counterparts, request->resolutions,
                         request->resolution_count, err) < 0 ||
        sorter_open(branch, &a->outcomes, err) < 0)
        return vv_error_code(err);
    const struct merge_options options = {.fs = m->parent,
                                          .our_rows = branch,
                                          .present = counterparts_present(&a->counterparts),
                                          .is_partial =
                                              request->how.is_partial && !request->how.is_dry_run,
                                          .has_held = has_held,
                                          .have_changed = have_changed,
                                          .find_ours = find_ours,
                                          .context = a};
    if (merge_open(&options, out, err) < 0) return vv_error_code(err);
    a->merge = *out;
    if (pairings_list(&a->counterparts, m->parent, &a->resolutions, add_pairing, m, err) < 0)
        return vv_error_code(err);
    return turn_to_file(a, 0, err);
}

static void drop(void *context) {
    struct attempt *const a = &((struct merging *)context)->attempt;
    id_map_free(&a->named);
    id_map_free(&a->covered);
    sorter_close(a->outcomes);
    resolutions_free(&a->resolutions);
    counterparts_close(&a->counterparts);
    branch_changes_close(a->changes);
    *a = (struct attempt){0};
}

/* ---- Withdrawn merges ----
 *
 * The parent may hold some of what one has brought. Against the older base, the branch's taking
 * that back would look like no change. So its time becomes a base after all, with everything
 * pending that merging it again would change. */

static int record_remains(struct merging *m, int64_t time, vv_error *err) {
    struct attempt *const a = &m->attempt;
    struct merge *merge = NULL;
    struct obstacles obstacles = {.fs = m->parent};
    struct merge_summary summary = {0};
    int rc = open_attempt(m, &(struct branch_merge_request){0}, time, &merge, err);
    if (rc == 0) rc = merge_plan(merge, &obstacles, &summary, err);
    if (rc == 0 && (a->has_done || summary.done > 0)) {
        struct merge_records *const records = branch_changes_records(a->changes);
        rc = merge_records_begin(records, ACTOR_UNKNOWN, time, err);
        if (rc == 0)
            rc = outcomes_record(a->outcomes, &a->counterparts, merge, PLAN_NOT_APPLIED, err);
        if (rc == 0) rc = merge_records_finish(records, true, err);
    }
    obstacles_clear(&obstacles);
    merge_close(merge);
    drop(m);
    return rc;
}

static int stop_at_first(void *context, uint64_t id, vv_error *err) {
    (void)context, (void)id, (void)err;
    return 1;
}

static int has_changed_since(const struct rows *branch, int64_t time, vv_error *err) {
    struct tracker since = {0};
    int rc = tracker_open(branch, time, VARVE_PRESENT, &since, err);
    if (rc == 0)
        rc = who_list_inodes(since.choice.window.matcher, tracker_present(&since), stop_at_first,
                             NULL, err);
    tracker_close(&since);
    return rc;
}

static int record_all_remains(struct merging *m, vv_error *err) {
    const struct rows *const branch = fs_rows(m->branch);
    struct merge_records records = {0};
    int rc = merge_records_open(branch, &records, err);
    for (int64_t time = 0; rc == 0;) {
        rc = merge_records_find_withdrawn(&records, time, &time, err);
        m->has_withdrawn |= rc > 0;
        if (rc > 0) rc = has_changed_since(branch, time, err);
        if (rc <= 0) break;
        rc = record_remains(m, time, err);
    }
    merge_records_close(&records);
    return rc == -EROFS && m->request->how.is_dry_run ? 0 : rc;
}

/* ---- The planner ---- */

static int plan(void *context, struct merge **out, vv_error *err) {
    struct merging *const m = context;
    if (fs_commit(m->branch, err) < 0 || record_all_remains(m, err) < 0 ||
        open_attempt(m, m->request, VARVE_PRESENT, out, err) < 0)
        return vv_error_code(err);
    return branch_scratch_list_changed(fs_rows(m->branch), note_without_history, m, err);
}

static int begin(void *context, int64_t start, vv_error *err) {
    struct merging *const m = context;
    struct attempt *const a = &m->attempt;
    if (!start && !a->has_changes && !m->has_withdrawn) return 0;
    const uint32_t actor = start ? actors_record(m->parent, FS_ROOT_ID) : ACTOR_UNKNOWN;
    return merge_records_begin(branch_changes_records(a->changes), actor,
                               branch_changes_present(a->changes), err);
}

/* Which changes a skipped step has left out is not known, so then all stay unmerged. Merging one
 * again does nothing. */
static int finish(void *context, const struct merge *merge, int64_t start, vv_error *err) {
    struct merging *const m = context;
    struct attempt *const a = &m->attempt;
    if (!start && !a->has_changes && !m->has_withdrawn) return 0;
    const enum plan_fate fate =
        m->result->conflicts ? PLAN_APPLIED_BUT_FOR_CONFLICTS : PLAN_APPLIED;
    if (outcomes_record(a->outcomes, &a->counterparts, merge, fate, err) < 0)
        return vv_error_code(err);
    return merge_records_finish(branch_changes_records(a->changes),
                                m->result->counts[MERGE_SKIPPED] == 0, err);
}

static void report_ignored(const struct merging *m) {
    const struct branch_merge_request *const request = m->request;
    struct cursor paths = cursor_over(buf_slice(&m->ignored));
    while (request->ignored && !m->ignored.failed && cursor_more(&paths))
        if (request->ignored(request->how.report.context, sorter_take_string(&paths)) < 0) break;
}

int branch_merge(struct fs *branch, const struct branch_merge_request *request,
                 struct merge_result *out, vv_error *err) {
    *out = (struct merge_result){0};
    struct merging m = {.branch = branch, .request = request, .result = out};
    struct fs_branch_info info;
    if (!fs_branch_info(branch, &info)) return vv_fail(err, -EINVAL, "the main tree is no branch");
    if (fs_branch_open(branch, info.parent, &m.parent, err) < 0) return vv_error_code(err);
    const struct run run = {.program = RUN_MERGE_PROGRAM};
    const struct merge_planner planner = {"merge", "merged", &run, plan, drop, begin, finish, &m};
    const int rc = merge_run(m.parent, &request->how, &planner, out, err);
    report_ignored(&m);
    buf_free(&m.ignored);
    fs_branch_release(m.parent);
    return rc;
}
