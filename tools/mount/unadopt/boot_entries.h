/* What would mount a store on a directory at the next boot. These files are only ever read. */
#pragma once

#include "base/error.h"

/* Refuses if a line of /etc/fstab would stop the boot, once `dir` is no longer empty. */
int boot_entries_check(const char *dir, vv_error *err);

/* Tells the user which line, and which unit, to remove. */
void boot_entries_report(const char *dir);
