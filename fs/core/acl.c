#include "fs/core/acl.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>

enum {
    HEADER_BYTES = sizeof(struct posix_acl_xattr_header),
    ENTRY_BYTES = sizeof(struct posix_acl_xattr_entry),
    PARTIES = 3, /* Others, the group and the owner, from a mode's low bits up. */
    PARTY_BITS = 3,
};

static uint16_t load_le16(const uint8_t *at) {
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return le16toh(value);
}

/* Returns the offset of the permissions in the entry with that tag, or 0 if there is none. */
static size_t find_tag(vv_slice acl, uint16_t tag) {
    for (size_t at = HEADER_BYTES; at + ENTRY_BYTES <= acl.len; at += ENTRY_BYTES)
        if (load_le16(acl.ptr + at) == tag)
            return at + offsetof(struct posix_acl_xattr_entry, e_perm);
    return 0;
}

static size_t find_party(vv_slice acl, unsigned party) {
    const uint16_t tags[PARTIES] = {ACL_OTHER, find_tag(acl, ACL_MASK) ? ACL_MASK : ACL_GROUP_OBJ,
                                    ACL_USER_OBJ};
    return find_tag(acl, tags[party]);
}

bool acl_is_valid(vv_slice acl) {
    const uint32_t version = htole32(POSIX_ACL_XATTR_VERSION);
    return acl.len % ENTRY_BYTES == HEADER_BYTES && memcmp(acl.ptr, &version, HEADER_BYTES) == 0 &&
           find_tag(acl, ACL_USER_OBJ) && find_tag(acl, ACL_GROUP_OBJ) && find_tag(acl, ACL_OTHER);
}

bool acl_is_extended(vv_slice acl) {
    return acl.len > HEADER_BYTES + PARTIES * ENTRY_BYTES;
}

uint32_t acl_get_mode(vv_slice acl) {
    uint32_t mode = 0;
    for (unsigned party = 0; party < PARTIES; party++)
        mode |= (uint32_t)(load_le16(acl.ptr + find_party(acl, party)) & S_IRWXO)
                << party * PARTY_BITS;
    return mode;
}

void acl_set_mode(uint8_t *acl, size_t len, uint32_t mode) {
    for (unsigned party = 0; party < PARTIES; party++) {
        const uint16_t permissions = htole16(mode >> party * PARTY_BITS & S_IRWXO);
        memcpy(acl + find_party(slice_of(acl, len), party), &permissions, sizeof permissions);
    }
}

void acl_narrow_for_new_group(uint8_t *acl, size_t len) {
    const vv_slice all = slice_of(acl, len);
    const size_t group = find_tag(all, ACL_GROUP_OBJ);
    const size_t other = find_tag(all, ACL_OTHER);
    const size_t mask = find_party(all, 1);
    uint16_t rights = load_le16(acl + other) & load_le16(acl + group) & load_le16(acl + mask);
    memcpy(acl + other, &(uint16_t){htole16(rights)}, sizeof rights);
    for (size_t at = HEADER_BYTES; at + ENTRY_BYTES <= len; at += ENTRY_BYTES)
        if (load_le16(acl + at) == ACL_GROUP)
            rights &= load_le16(acl + at + offsetof(struct posix_acl_xattr_entry, e_perm));
    memcpy(acl + group, &(uint16_t){htole16(rights)}, sizeof rights);
}

uint32_t mode_narrow_for_new_group(uint32_t mode) {
    const uint32_t common = mode >> PARTY_BITS & mode & S_IRWXO;
    return (mode & ~(uint32_t)(S_IRWXG | S_IRWXO)) | common << PARTY_BITS | common;
}
