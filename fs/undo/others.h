/* Answers the two questions that a merge asks about a repository or a database, as merge_options
 * describes them. The context of both is a struct successors. */
#pragma once

#include "fs/undo/successors.h"

int others_has_held(void *successors, struct fs_name name, vv_error *err);

/* Changes that they have taken back again do not count, nor do those that a mere reader makes. */
int others_have_changed(void *successors, struct fs_name name, int64_t since, vv_error *err);
