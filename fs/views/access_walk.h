/* The steps by which access.c applies its rules on the way down a path, for access_cache.c, which
 * remembers where they led. Each function returns 1 for yes, 0 for no, or an errno as in fs.h. */
#pragma once

#include "fs/views/access.h"
#include "fs/views/access_top.h"

struct access_request;

/* Whether the inode may be used by way of that name, which it had at its time. */
typedef int access_name_checker(const struct access_request *q, struct fs_name name,
                                struct fs_ref file, int rights);

enum {
    ACCESS_REACHES = 1 << 14
};

/* Whether the caller can now get to and into a directory. */
struct access_reach {
    uint64_t dir;
    unsigned generation;
    bool has_excuses; /* The question was about a time for which the top's ancestors are excused. */
    bool is_reachable;
};

struct access_request {
    struct fs *fs;
    struct caller caller;
    struct access_top *top; /* NULL if the caller has come by way of the root. */
    bool owners_may_chmod;
    /* If it is set, the question is only whether this tree above the branch `fs` has taken a right
     * away since. "Now" is then this tree's. */
    struct fs *ancestor;
    unsigned generation; /* How far above it is: 1 for the parent. */

    access_name_checker *check_name; /* If it is NULL, each path is walked from the root. */
    void *context;
    struct access_reach *reaches; /* NULL, or room for ACCESS_REACHES answers. Start it zeroed. */
};

struct access_walk {
    int64_t as_of;
    struct fs_attr then;
    struct fs_attr now;  /* Its id is 0 once the path leads nowhere, or to another kind. */
    struct fs_name name; /* That led to `then`. Only for a request with check_name; else zeroed. */
    bool needs_top;      /* It has passed a directory that is open only on the way to the top. */
};

/* Starts at the root. Returns 0. */
int access_walk_start(const struct access_request *q, int64_t as_of, struct access_walk *out);

/* Whether the walk may go on below its directory. */
int access_walk_may_pass(const struct access_request *q, struct access_walk *w);

/* Follows a name in the present, once `then` has been set to what it led to. Returns 0. */
int access_walk_follow(const struct access_request *q, struct access_walk *w, const char *name);

/* Whether the path that ends here grants those rights. */
int access_walk_permits(const struct access_request *q, const struct access_walk *w, int rights);
