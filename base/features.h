/* Feature flags, as in ext4 and ZFS. Each names an addition to the stored format that a store may
 * hold, and says what a program that does not know it may still do. The root keeps them, and
 * docs/format.md lists them. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

/* Those that this varve knows. features.c gives each its stored name and its compatibility. */
enum feature {
    FEATURE_EXACT_LOSSES,
    FEATURE_UNFINISHED_REWIND,
    FEATURE_HISTORY_LOCK,
    FEATURE_ACTORS,
    FEATURE_DIRECTORY_POLICIES,
    FEATURE_QUOTAS,
    FEATURE_DISCARDED_VALUES,
    FEATURE_DELTAS,
    FEATURE_DIFF_BLOCKS,
    FEATURE_CLONES,
    FEATURE_CALENDAR_TIERS,
    FEATURE_BIRTH_TIMES,
    FEATURE_TMPFILES,
    FEATURE_COUNT,
};

enum compatibility {     /* Stored. To a program that does not know the feature: */
    COMPATIBLE = 0,      /* it may read and write the store, and keeps the flag; */
    READ_COMPATIBLE = 1, /* it may only read; */
    INCOMPATIBLE = 2,    /* it must refuse the store. */
};

enum store_use {
    USE_READING,
    USE_WRITING,
    USE_REBUILDING, /* A repair or a copy, which would leave out whatever it does not know. */
};

enum {
    FEATURES_MAX = 64,
    FEATURE_NAME_SIZE = 32,
};

/* Zeroed, it is the empty set, which is format 1. */
struct features {
    uint32_t count;
    struct feature_flag {
        char name[FEATURE_NAME_SIZE];
        enum compatibility compatibility;
    } flags[FEATURES_MAX];
};

bool features_have(const struct features *set, enum feature feature);
void features_add(struct features *set, enum feature feature);
void features_add_all(struct features *set);
bool features_remove(struct features *set, enum feature feature); /* Returns whether it was set. */

/* -EPROTONOSUPPORT, with its name, if a feature that this varve does not know forbids the use. */
int features_allow(const struct features *set, enum store_use use, vv_error *err);

/* The number of the format that a store with these features has. */
uint32_t features_format(const struct features *set);

/* The flags run to the end of their input. */
void features_put(struct buf *out, const struct features *set);
void features_get(struct cursor *c, struct features *out);
