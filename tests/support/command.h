/* Runs programs, and the built varve command above all. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

extern const char *const varve_command; /* Its absolute path. */

enum {
    COMMAND_SIGNALLED = 128, /* Plus the signal's number: the status of a killed process. */
};

/* Start it zeroed. Each run replaces the last one's content. */
struct command_result {
    int status;
    char *out; /* Standard output. */
    char *err; /* Standard error. */
};

void command_result_free(struct command_result *result);

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Runs argv[0], found on PATH, to its end with no input, and returns its status. It does not wait
 * for a daemon that the program leaves behind. */
int command_run(struct command_result *result, const char *const argv[]);
#define RUN_VARVE(result, ...) command_run(result, ARGV(varve_command, __VA_ARGS__))

/* Fails the test, showing what the program printed, unless its status is 0. */
void assert_command_ok(const char *const argv[]);

/* Starts a program that gets SIGTERM if the test dies first. */
pid_t command_start(const char *const argv[], int out_fd, int err_fd);

/* Runs `work` in a child process, which must not assert. Its status is 0 if that returns true. */
pid_t start_child(bool (*work)(int argument), int argument);

/* Returns a child's status. One that takes over a minute is killed, so that a hang is a failure
 * which the test can clean up after. */
int command_wait(pid_t child);
