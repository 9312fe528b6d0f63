#include "fs/undo/step.h"

#include "fs/undo/user_attributes.h"

static int make_change(struct fs *fs, const struct step *step) {
    if (step->kind == STEP_REMOVE) return undo_ops_remove(fs, step_name(step), &step->expected);
    if (step->kind == STEP_ATTRIBUTES)
        return undo_ops_set_attributes(fs, &step->expected, &step->attributes, step->sets_times);
    if (step->kind == STEP_MOVE)
        return undo_ops_move(fs, step_old_name(step), step_name(step), step->source,
                             (step->sets_times ? UNDO_MOVE_TOUCHES : 0) |
                                 (step->user ? UNDO_MOVE_WITHIN_QUOTAS : 0));
    return undo_ops_install(fs, step_name(step), &step->expected, step->source,
                            step->kind == STEP_LINK ? UNDO_SOURCE_LINK : UNDO_SOURCE_STAGED);
}

void step_take(struct fs *fs, struct step *step) {
    step->outcome = user_check_step(step->user, step);
    if (step->outcome == 0) step->outcome = user_check_kept_xattrs(step->user, step);
    if (step->outcome == 0) step->outcome = make_change(fs, step);
}
