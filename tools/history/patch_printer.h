/* Prints Patch replies: as a patch for `git apply`, or as counts of lines. */
#pragma once

#include "tools/history/shown_paths.h"
#include "tools/history/stat_table.h"

struct patch_printer { /* Start it zeroed but for the first three. */
    struct shown_paths *paths;
    const char *top; /* The path that was asked about, from the filesystem's root. */
    bool wants_hunks;

    uint64_t files;
    uint64_t added;
    uint64_t removed;
    uint64_t omitted; /* Files that a patch only mentions, apart from those in a .git. */
    bool skips_hunks;
    struct stat_table table;
    char *git_dir; /* The .git whose files are being counted, or NULL. */
    uint64_t git_files;
};

/* Each is a listener's visitor, whose context is the printer. The first also takes hunks. */
int patch_print(void *printer, const Wire__Reply *reply, vv_error *err);
int patch_print_stat(void *printer, const Wire__Reply *reply, vv_error *err);
int patch_print_json(void *printer, const Wire__Reply *reply, vv_error *err);

/* Prints what has been held back, and frees it. Call it after a failure too. */
int patch_printer_finish(struct patch_printer *printer, vv_error *err);
