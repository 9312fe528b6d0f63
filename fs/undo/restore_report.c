/* Tells a restore's listener of each action, and counts them. */
#include "base/cancel.h"
#include "fs/undo/restore_state.h"

static int announce(const struct restore *r, struct restore_action action, vv_error *err) {
    return cancel_if_negative(
        r->request->visit ? r->request->visit(r->request->context, &action) : 0, err);
}

int restore_report(const struct restore *r, enum restore_action_kind kind, uint32_t mode,
                   vv_error *err) {
    return announce(r, (struct restore_action){kind, walk_path(&r->walk), mode & S_IFMT, NULL},
                    err);
}

static int skip_path(struct restore *r, const char *path, uint32_t mode, const char *reason,
                     vv_error *err) {
    r->result->counts[RESTORE_SKIPPED]++;
    return announce(r, (struct restore_action){RESTORE_SKIPPED, path, mode & S_IFMT, reason}, err);
}

int restore_skip(struct restore *r, uint32_t mode, const char *reason, vv_error *err) {
    return skip_path(r, walk_path(&r->walk), mode, reason, err);
}

static const char *describe(enum denial denial, uint32_t mode) {
    if (S_ISCHR(mode) || S_ISBLK(mode)) return "only root may make a device";
    static const char *const reasons[] = {
        [DENIED_PAST] = "you may not read it as it was",
        [DENIED_PRESENT] = "you may not read it, so you could not bring it back",
        [DENIED_CHANGE] = "you may not change it",
        [DENIED_ATTRIBUTES] = "only its owner may give it its attributes back",
        [DENIED_DATABASE] = "you may not change all the files of its database",
        [DENIED_LAST_NAME] = "its other names are out of your reach, so you could not undo this",
    };
    return reasons[denial];
}

static int deny_path(struct restore *r, const char *path, uint32_t mode, enum denial denial,
                     vv_error *err) {
    r->result->denied++;
    return skip_path(r, path, mode, describe(denial, mode), err);
}

int restore_allow(struct restore *r, int answer, uint32_t mode, enum denial denial, vv_error *err) {
    return answer ? answer : deny_path(r, walk_path(&r->walk), mode, denial, err);
}

int restore_allow_change(struct restore *r, int answer, uint64_t dir, const struct fs_attr *now,
                         uint32_t mode, vv_error *err) {
    if (answer) return answer;
    const int is_for_links = now ? user_may_change_name(r->request->user, dir, now, err) : 0;
    if (is_for_links < 0) return is_for_links;
    return restore_allow(r, 0, mode, is_for_links ? DENIED_LAST_NAME : DENIED_CHANGE, err);
}

static enum restore_action_kind action_of(const struct step *step) {
    if (step->kind == STEP_REMOVE) return RESTORE_REMOVED;
    if (step->kind == STEP_ATTRIBUTES) return RESTORE_ATTRIBUTES;
    return step_unlinks(step) ? RESTORE_REPLACED : RESTORE_CREATED;
}

static const char *reason_for(const struct step *step) {
    if (step->outcome == -EBUSY) return "it has become a mount point";
    if (step->outcome != -ETXTBSY) return "another program changed it meanwhile";
    return step->expected.must_be_closed ? "another program has it open"
                                         : "another program has opened it for writing";
}

int restore_conclude(void *context, const struct step *step, vv_error *err) {
    struct restore *const r = context;
    r->has_met_obstacle |= step->outcome == -ETXTBSY || step->outcome == -EBUSY;
    if (step->outcome == -EACCES) return deny_path(r, step->path, step->type, DENIED_CHANGE, err);
    if (step->outcome < 0) return skip_path(r, step->path, step->type, reason_for(step), err);
    r->result->counts[action_of(step)] += !step->is_incidental;
    r->result->counts[RESTORE_CREATED] += step->names_below;
    r->result->may_mislead_make |= step->goes_back_in_time;
    return 0;
}
