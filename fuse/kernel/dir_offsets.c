#include "fuse/kernel/dir_offsets.h"

#include <errno.h>
#include <stdatomic.h>

enum {
    MAX_PROBES = 64,
};

/* The cookie of each alias, or 0. A slot is never reused, since the kernel or a program may hold
 * its offset for any length of time. A cookie means the same in all of a store's directories. */
static _Atomic uint64_t aliases[DIR_OFFSET_FIRST_LONG - DIR_OFFSET_FIRST_ALIAS];

uint64_t dir_offset_alias(uint64_t cookie) {
    for (size_t i = 0; i < MAX_PROBES; i++) {
        const size_t slot = (cookie + i) % VV_COUNT(aliases);
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&aliases[slot], &found, cookie) || found == cookie)
            return DIR_OFFSET_FIRST_ALIAS + slot;
    }
    return dir_offset_long(cookie);
}

int dir_offset_cookie(uint64_t offset, bool has_aliases, uint64_t *out) {
    if (offset < FS_COOKIE_FIRST_NAME) {
        *out = offset;
    } else if (offset >= DIR_OFFSET_FIRST_LONG) {
        *out = offset - DIR_OFFSET_FIRST_LONG;
    } else if (offset < DIR_OFFSET_FIRST_ALIAS || !has_aliases) {
        *out = FS_COOKIE_FIRST_NAME + (offset - FS_COOKIE_FIRST_NAME + 1) * DIR_BUCKET_COOKIES - 1;
    } else {
        *out = aliases[offset - DIR_OFFSET_FIRST_ALIAS];
        if (*out == 0) return -ESTALE;
    }
    return 0;
}
