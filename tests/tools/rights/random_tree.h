/* Changes the tree in "mnt" at random, as root and as the users of survey.h. Each name and each
 * line of content is a word that was never used before, so any output shows where it came from. */
#pragma once

#include "tests/support/rng.h"
#include "tests/tools/rights/survey.h"

/* A word is one of these, four digits and an underscore. */
#define NAME_PREFIX "name"
#define TEXT_PREFIX "text"

struct word {
    char text[sizeof NAME_PREFIX "0000_"];
};

struct random_tree {
    struct rng *rng;
    unsigned words;
    struct surveys surveys;
};

struct word random_tree_word(struct random_tree *t, const char *prefix);

/* Changes one thing, or fails to for lack of rights, and adds a survey. An owner can always read,
 * and search a directory, so nobody could widen their reach with chmod. */
void random_tree_change(struct random_tree *t);

const struct survey *random_tree_pick_survey(struct random_tree *t);

/* `type` is S_IFDIR or the like, or 0 for any. Returns "mnt" if it finds none. */
const struct entry *random_tree_pick(struct random_tree *t, const struct survey *survey,
                                     mode_t type);
