/* What a user may learn and change, worked out from surveys alone. The rules are those of
 * docs/reference/sharing.md, as two bounds: what may never happen, and what must. */
#pragma once

#include "tests/tools/rights/random_tree.h"

/* A command of one user's, judged by the surveys from before it. */
struct attempt {
    const struct surveys *surveys;
    int user;
    const char *command; /* The user knows the words in it. */
};

/* Each of these two returns the first fault, in a sentence, or an empty text. */

/* Looks for a word that the user could not read then, or whose place is closed to them now. */
struct path rules_check_output(const struct attempt *a, const char *output);

/* Looks for a change since the last survey that the user could not have made by hand. */
struct path rules_check_changes(const struct attempt *a, const struct survey *after);

/* Whether the user could never tell that the name was there. */
bool rules_hide_name(const struct surveys *surveys, int user, const char *name);

/* Whether the past of a file must be open: the user could read it and list each directory on the
 * way, those are in place and still open, and it is either so too or gone. */
bool rules_open_file(const struct surveys *surveys, int user, const struct entry *then);

/* Whether the user can add and remove any name in the directory. */
bool rules_open_directory(int user, const struct entry *dir);
