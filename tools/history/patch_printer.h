/* Prints Patch replies: as a patch for `git apply`, or as counts of lines. */
#pragma once

#include "tools/history/shown_paths.h"

struct patch_printer { /* Start it zeroed but for the paths. */
    struct shown_paths *paths;
    uint64_t files;
    uint64_t added;
    uint64_t removed;
    uint64_t omitted; /* Files that a patch only mentions. */
    bool skips_hunks;
};

/* Each is a listener's visitor, whose context is the printer. The first also takes hunks. */
int patch_print(void *printer, const Wire__Reply *reply, vv_error *err);
int patch_print_stat(void *printer, const Wire__Reply *reply, vv_error *err);
int patch_print_json(void *printer, const Wire__Reply *reply, vv_error *err);

void patch_print_total(const struct patch_printer *printer);
