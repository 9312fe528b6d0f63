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

static enum restore_action_kind action_of(const struct step *step) {
    if (step->kind == STEP_REMOVE) return RESTORE_REMOVED;
    if (step->kind == STEP_ATTRIBUTES) return RESTORE_ATTRIBUTES;
    return step_unlinks(step) ? RESTORE_REPLACED : RESTORE_CREATED;
}

static const char *reason_for(int outcome) {
    if (outcome == -EBUSY) return "it has become a mount point";
    return outcome == -ETXTBSY ? "another program has opened it for writing"
                               : "another program changed it meanwhile";
}

int restore_conclude(void *context, const struct step *step, vv_error *err) {
    struct restore *const r = context;
    r->has_met_obstacle |= step->outcome == -ETXTBSY || step->outcome == -EBUSY;
    if (step->outcome == -EACCES) return deny_path(r, step->path, step->type, DENIED_CHANGE, err);
    if (step->outcome < 0)
        return skip_path(r, step->path, step->type, reason_for(step->outcome), err);
    r->result->counts[action_of(step)] += !step->is_incidental;
    r->result->counts[RESTORE_CREATED] += step->names_below;
    r->result->may_mislead_make |= step->goes_back_in_time;
    return 0;
}
