/* A walk of all that was ever below a path, whose work does not multiply when directories are
 * renamed. history_path_walk goes through a directory again for each of its bindings. This one puts
 * off all but the first, and then takes them together. paths.h has the conventions. */
#pragma once

#include "fs/history/paths.h"

struct merged_walk_request {
    const char *path;
    uint64_t dir;  /* Unless 0, all below this directory instead, wherever it has been. */
    int64_t as_of; /* The caller pins it. */
    /* Only bindings with the same path are merged, so that every path is visited. */
    bool visits_every_path;
    period_chooser *choose; /* May be NULL. */
    /* One binding may stand for several of the same entry. Its period then runs from the start of
     * the first to the end of the last, and it has the path of the last. They come in no order. */
    path_binding_visitor *visit;
    void *context;
};

int merged_walk_run(const struct rows *rows, const struct merged_walk_request *request,
                    vv_error *err);
