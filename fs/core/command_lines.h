/* Reads the start of a process's command line, and gives up if that takes long.
 *
 * The read waits for the lock of the process's memory. Another of its threads may hold that while
 * it waits for the very request that we are serving, and no signal ends the wait. So other threads
 * do the reading. Any thread may call anything. */
#pragma once

#include <sys/types.h>

enum {
    COMMAND_LINE_BYTES = 4096
};

struct command_lines;

struct command_lines *command_lines_new(void); /* NULL if there is no memory. */
void command_lines_free(struct command_lines *lines);

/* Returns the length, or 0. A NUL ends each word, but the last may be cut short. */
size_t command_lines_read(struct command_lines *lines, pid_t pid,
                          char out[static COMMAND_LINE_BYTES]);
