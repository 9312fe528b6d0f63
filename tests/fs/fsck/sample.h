/* A store with a tree, a history and a log, and a record of what it shows. */
#pragma once

#include "tests/fs/fsck/fsck_rig.h"
#include "tests/support/rng.h"

enum {
    SAMPLE_MOMENTS = 5, /* The last is the present. */
    SAMPLE_NAME_SIZE = 16,
};

/* What a name leads to. */
struct reading {
    uint64_t id;
    uint32_t mode;
    uint64_t content; /* Hashes: of its bytes, target or listing; */
    uint64_t trimmed; /* of that less any zeros at its end; */
    uint64_t xattrs;
};

/* No name is used in two places. The root's has a directory of 0. */
struct item {
    uint64_t dir;
    char name[SAMPLE_NAME_SIZE];
    char dir_name[SAMPLE_NAME_SIZE];
    struct reading reading;
};

struct sample {
    struct env *closed;  /* As after an unmount. */
    struct env *crashed; /* The same, with the last changes synced but only in the log. */
    struct {
        int64_t time;
        VEC(struct item) items;
    } moments[SAMPLE_MOMENTS];
    VEC(struct reading) versions; /* Every content that a file has had. */
};

void sample_make(struct sample *s, struct rng *rng);
void sample_free(struct sample *s);

/* Returns 0 or what a system call would. */
int sample_read(struct fs *fs, const struct item *item, int64_t as_of, struct reading *out);

bool sample_has_version(const struct sample *s, const struct reading *reading);
