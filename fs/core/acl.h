/* POSIX ACLs, as the kernel encodes them in extended attributes. The kernel enforces them. */
#pragma once

#include "base/slice.h"

#define ACL_ACCESS_NAME "system.posix_acl_access"
#define ACL_DEFAULT_NAME "system.posix_acl_default"

/* Whether the ACL is well formed, and has entries for the owner, the group and others. The
 * functions below may be given only valid ones. */
bool acl_is_valid(vv_slice acl);

/* Whether the ACL grants anything that a mode alone could not express. */
bool acl_is_extended(vv_slice acl);

/* The nine permission bits. The group's are those of the mask, if there is one. */
uint32_t acl_get_mode(vv_slice acl);
void acl_set_mode(uint8_t *acl, size_t len, uint32_t mode);

/* For an inode that gets another group: leaves that group, and others, only the rights that all who
 * may now count as those had before. */
void acl_narrow_for_new_group(uint8_t *acl, size_t len);
uint32_t mode_narrow_for_new_group(uint32_t mode); /* The same without an ACL. */
