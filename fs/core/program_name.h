/* What to call a process. The kernel's name for it, its comm, is the first 15 bytes of the name
 * that it was started by, unless it has changed that. Where comm will not do, the name comes from
 * the command line; but no word of that is taken unless it is sure to be a program's or a script's.
 */
#pragma once

#include "fs/core/actor.h"

enum {
    PROGRAM_COMM_SIZE = 16
};

enum program_kind {
    PROGRAM_PLAIN,       /* Its comm is its name. The others need their command line. */
    PROGRAM_UNCLEAR,     /* Its comm is cut short, or is a title. */
    PROGRAM_INTERPRETER, /* It goes by the name of its script. */
};

enum program_kind program_kind_of(const char *comm);

/* Adds the program's name, or a script's and then its interpreter's. `line` is as in /proc, and may
 * be cut short or empty. */
void program_add_names(const char *comm, vv_slice line, struct actor *actor);
