/* Makes a history on a real mount, in cli.h's folder. Any surprise fails the test. */
#pragma once

#include "tests/tools/cli.h"

/* Runs a bash script, in which `varve` is the built command. Every command of it must succeed. */
#define SCRIPT(text)                                                                               \
    ARGV("bash", "-euo", "pipefail", "-c", "PATH=${0%/*}:$PATH; eval \"$1\"", varve_command, text)

/* Returns the script's output, which is good until the next call. */
const char *shell(const char *script);

/* Makes "store", with a directory that is marked as varve 0.1.0 did it: its files go to the table
 * without history. */
void init_with_old_mark(const char *dir);

int64_t wall_clock_ns(void);

/* As the command takes it: "@SECONDS.FRACTION". */
struct path time_spelled(int64_t ns);

/* The present, spelled as a time. Also puts it in that variable, for scripts. */
struct path mark(const char *variable);

/* Writes bytes that do not compress. The same seed gives the same. */
void noise_write(const char *path, uint64_t seed, size_t size);

/* The sizes of the files in a store that hold data. */
uint64_t store_bytes(const char *store);

/* A pseudo-terminal: commands write to `screen`, and the test reads from `fd`. */
struct terminal {
    int fd;
    int screen;
};

struct terminal terminal_open(void);

/* Once the commands have ended. Returns all that they showed, good until the next call. */
const char *terminal_close(struct terminal terminal);
