/* Acting as other users, from a test that root runs. None of them needs an account. */
#pragma once

/* Each user's primary group has the user's own number. */
enum user {
    OWNER = 60001,
    MEMBER, /* The only one who is also in TEAM. */
    OUTSIDER,
};

enum {
    TEAM = 60100
};

/* Changes the effective ids, and so gives up root's capabilities until become_root. */
void become(enum user user);
void become_root(void);

/* Which of R_OK, W_OK and X_OK the user has. Ends as root. */
int rights_of(enum user user, const char *path);
