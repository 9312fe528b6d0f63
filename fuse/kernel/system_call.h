/* The system call that a thread is in while it waits for our answer. It comes from /proc, which
 * under Yama shows it only to root. In doubt, each answer is false.
 *
 * Nothing in FUSE can replace this. LOOKUP carries only a name, so `mkdir row` and `echo > row/f/q`
 * begin with the same requests; yet the first must hear that the row is missing, and the second
 * that it is there. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Whether it is an open that may create its file. */
bool system_call_opens_to_create(pid_t thread);

/* If the call does not show, this goes by the program's name. Any call of the program mkdir counts:
 * after a refusal, `mkdir -p` looks whether the directory is there, and then hides the error. */
bool system_call_is_mkdir_or_rmdir(pid_t thread);

/* Whether the call does not show, and the program is a Python interpreter. */
bool system_call_is_hidden_in_python(pid_t thread);

enum system_call_effect {
    SYSTEM_CALL_OTHER,
    SYSTEM_CALL_OF_MKDIR,   /* It does not show, but that is the program. */
    SYSTEM_CALL_MAKES_NAME, /* Or may, as an open does. */
    SYSTEM_CALL_SETS_ATTRIBUTES,
};

/* For the last two, gives the path that it makes or changes. That can wait for another
 * request. Another thread may have rewritten the path, so no right may depend on it. */
enum system_call_effect system_call_read_path(pid_t thread, char out[static PATH_MAX]);
