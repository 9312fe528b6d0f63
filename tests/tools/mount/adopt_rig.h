/* What the tests of adopt share. The folder is "work", in the rig's folder. All of it takes root.
 */
#pragma once

#include "tests/tools/machine.h"

#define ASIDE "work.before-varve"
#define STORE "work.varve"
#define STAGED "work.varve.adopting"

/* With -D the command stays our child. A leak check cannot run in a process that is traced. */
#define ADOPT_UNDER_STRACE_TO(file, ...)                                                           \
    ARGV("strace", "-D", "-o", file, "-E", "LSAN_OPTIONS=detect_leaks=0", __VA_ARGS__,             \
         varve_command, "adopt", "work")
#define ADOPT_UNDER_STRACE(...) ADOPT_UNDER_STRACE_TO("trace", __VA_ARGS__)

void shell(const char *script);

/* Makes the folder, with one of everything in it, and calls remember_folder. */
void make_folder(void);

void remember_folder(void);
void assert_as_remembered(const char *path);

/* The store must be mounted on the folder, and the original aside, both as remembered. Unmounts. */
void assert_adopted(struct mount_rig *rig);

/* After assert_adopted, puts everything back as it was before. */
void undo_adoption(void);

/* Starts the command with its output in the file `message`, and returns once strace has stopped it.
 * The second lets it go on, and returns its status. */
pid_t start_and_stop(const char *const argv[]);
int continue_to_end(pid_t child);
