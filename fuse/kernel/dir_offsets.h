/* The offsets that the kernel is given for the entries of a directory.
 *
 * An entry's cookie is a 62-bit hash, but a 32-bit program without large-file support fails on an
 * offset that needs over 31 bits, and no request says whether its caller is one. So the cookies are
 * divided into fewer than 2^31 buckets, and a short offset means the end of a bucket. That is exact
 * for the last entry of each. Any other gets a long offset, which holds its whole cookie. Nothing
 * is remembered, so an offset outlasts its descriptor, its entry and the mount.
 *
 * With the mount option readdir32, such an entry gets an alias instead: a spare short offset, for
 * which the daemon remembers the cookie until it ends. */
#pragma once

#include "fs/core/fs.h"

#define DIR_OFFSET_FIRST_LONG (UINT64_C(1) << 31)
#define DIR_OFFSET_FIRST_ALIAS (DIR_OFFSET_FIRST_LONG - (1 << 18))

/* A little over 2^31, which leaves short offsets for the dots and the aliases. */
#define DIR_BUCKET_COOKIES ((UINT64_C(1) << 31) + (1 << 19))

/* These four are for the cookies of names. */

static inline uint64_t dir_bucket_of(uint64_t cookie) {
    return (cookie - FS_COOKIE_FIRST_NAME) / DIR_BUCKET_COOKIES;
}

static inline uint64_t dir_offset_short(uint64_t cookie) {
    return FS_COOKIE_FIRST_NAME + dir_bucket_of(cookie);
}

static inline uint64_t dir_offset_long(uint64_t cookie) {
    return DIR_OFFSET_FIRST_LONG + cookie;
}

/* Gives the long offset if the aliases have run out. */
uint64_t dir_offset_alias(uint64_t cookie);

/* The cookie after which a listing resumes. A program can seek to any offset, but an alias that
 * this daemon has not given is -ESTALE. */
int dir_offset_cookie(uint64_t offset, bool has_aliases, uint64_t *out);
