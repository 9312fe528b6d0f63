/* Extended attributes, ACLs among them, of an original and of its copy. */
#pragma once

#include "tools/mount/adopt/pass.h"

/* Refuses an attribute that no copy could have, or that would let another user turn history off. */
int xattrs_survey(const struct original *file, vv_error *err);

/* Returns 1 or 0. */
int xattrs_are_same(struct pass *pass, const struct original *file, const struct fs_attr *copy,
                    vv_error *err);

/* Also removes those that only the copy has, such as an inherited ACL. */
int xattrs_copy(struct pass *pass, const struct original *file, uint64_t id, vv_error *err);
