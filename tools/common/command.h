/* A subcommand declares what it takes, and its parsing, help and manual page follow from that. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/vec.h"

enum {
    COMMAND_MAX_OPERANDS = 6,
    COMMAND_MAX_FLAGS = 20,
    COMMAND_TITLE_SIZE = 24,
};

struct flag {
    const char *name;
    char letter;       /* Or 0. */
    const char *value; /* What the help calls its value, or NULL if it takes none. */
    const char *help;
};

struct given_flag {
    const struct flag *flag;
    const char *value;
};

/* Every command takes these. */
extern const struct flag key_file_flag;
extern const struct flag cluster_key_flag;

/* Borrows from argv. */
struct arguments {
    const char *operands[COMMAND_MAX_OPERANDS];
    VEC(const char *) repeated;   /* Every word given for an operand that ends in "...". */
    VEC(struct given_flag) flags; /* In the order given. */
    char *const *rest;            /* With takes_command: its words, and then NULL. */
    bool wants_help;              /* If so, the rest is incomplete. */
};

struct command {
    const char *name;
    const char *action; /* The second word, as in "snapshot create", or NULL. */
    /* The last ones may be optional, as in "[TO]", and the very last repeated: "[COLUMN]...". */
    const char *operands[COMMAND_MAX_OPERANDS];
    /* Operands after the first are the user's data, so they may be empty or start with '-'. Among
     * them a flag is known only by its whole name. */
    bool takes_data;
    bool takes_command; /* The first operand starts another command, whose words are not parsed. */
    const struct flag *flags[COMMAND_MAX_FLAGS];
    const struct flag *required_flag; /* One of those, or NULL. */
    /* If set, it refuses flags and operands that do not go together, which is bad usage. */
    int (*check)(const struct arguments *arguments, vv_error *err);
    const char *summary;
    const char *details;
    const char *example;
    int failure_status; /* If set, a failure's exit status. `run` then returns any other. */
    int denial; /* If set, the error code that means "no" rather than trouble, and exits with 3. */
    int (*run)(const struct arguments *arguments, vv_error *err);
};

/* Parses argv[1] onwards. `out` starts zeroed, and is for arguments_free whatever the outcome. */
int command_parse(const struct command *command, int argc, char **argv, struct arguments *out,
                  vv_error *err);
void arguments_free(struct arguments *arguments);

/* The last use of the flag, and its value; or NULL. */
const struct given_flag *arguments_find(const struct arguments *arguments, const struct flag *flag);
const char *arguments_value(const struct arguments *arguments, const struct flag *flag);

struct command_title {
    char text[COMMAND_TITLE_SIZE];
};

struct command_title command_title(const struct command *command); /* Its name and action. */

/* The command's own flags, then those of every command, then NULL. */
const struct flag *command_flag_at(const struct command *command, int index);
bool command_takes_letter(const struct command *command, const struct flag *flag);

/* Prints the part of the usage line that follows the title. */
void command_print_arguments(const struct command *command, FILE *out);
void command_print_summary(const struct command *command);
void command_print_help(const struct command *command);
