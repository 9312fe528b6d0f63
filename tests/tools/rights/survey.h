/* Records the live tree in "mnt", with what each of a few users can do in it. The kernel decides
 * that, so a survey shares no logic with the daemon. */
#pragma once

#include <sys/stat.h>

#include "base/vec.h"
#include "tests/tools/cli.h"

enum {
    ROOT = -1,
    USERS = 3,
    FIRST_UID = 60001, /* Each user's primary group has the user's own number. */
    TEAMS = 2,
    FIRST_TEAM = 60100, /* User N is in team N, and the last user is in both. */

    REACHED = 8, /* With R_OK, W_OK and X_OK: the user can stat it. */
    MAX_ENTRIES = 96,
};

static inline uid_t uid_of(int user) {
    return (uid_t)(FIRST_UID + user);
}

bool user_is_in(int user, gid_t group);
void user_become(int user); /* By the effective ids. Also takes ROOT. */

/* Runs a shell command as the user, in the rig's folder, where `varve` is the built command. */
int user_run(int user, const char *command, struct command_result *out);

struct entry {
    char path[256]; /* From "mnt" on. */
    const char *name;
    const struct entry *parent; /* NULL for "mnt". */
    struct stat st;
    char text[128]; /* A file's content, or a symlink's target. */
    char acls[2][96];
    int rights[USERS];
};

struct survey {
    int64_t time;
    int changer; /* The user whose change led to it, or ROOT. */
    size_t count;
    struct entry entries[MAX_ENTRIES]; /* Each after its parent. */
};

static inline const struct entry *survey_end(const struct survey *survey) {
    return survey->entries + survey->count;
}

/* One survey after each change, so that they show every state that the tree has had. */
struct surveys {
    VEC(struct survey *) all;
};

const struct survey *surveys_add(struct surveys *surveys, int changer);
const struct survey *surveys_last(const struct surveys *surveys);
void surveys_free(struct surveys *surveys);

/* These return NULL if there is none. */
const struct entry *survey_find_path(const struct survey *survey, const char *path);
const struct entry *survey_find_inode(const struct survey *survey, ino_t inode);

static inline bool entry_allows(const struct entry *e, int user, int rights) {
    return (e->rights[user] & rights) == rights;
}

/* By any of its paths. */
bool survey_inode_allows(const struct survey *survey, ino_t inode, int user, int rights);

void survey_print(const struct survey *survey);
