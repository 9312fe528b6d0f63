#include "fs/undo/step.h"

struct fs_name step_name(const struct step *step) {
    const char *const slash = strrchr(step->path, '/');
    return (struct fs_name){step->dir, slash ? slash + 1 : step->path};
}

static int change(struct fs *fs, const struct step *step) {
    if (step->kind == STEP_REMOVE) return undo_ops_remove(fs, step_name(step), &step->expected);
    if (step->kind == STEP_ATTRIBUTES)
        return undo_ops_set_attributes(fs, &step->expected, step->source, step->sets_times);
    return undo_ops_install(fs, step_name(step), &step->expected, step->source.id,
                            step->kind == STEP_LINK ? UNDO_SOURCE_LINK : UNDO_SOURCE_STAGED);
}

void step_take(struct fs *fs, struct step *step) {
    step->outcome = change(fs, step);
}
