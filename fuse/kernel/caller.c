#include "fuse/kernel/caller.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/env/proc.h"
#include "base/log.h"
#include "fs/core/rows.h"
#include "fuse/kernel/authorize.h"
#include "fuse/kernel/mount_context.h"
#include "table/system_tables.h"

static enum membership membership_of(void *request, gid_t group) {
    if (fuse_req_ctx(request)->gid == group) return MEMBERSHIP_HELD;
    gid_t *const groups = malloc(NGROUPS_MAX * sizeof *groups);
    const int count = groups ? fuse_req_getgroups(request, NGROUPS_MAX, groups) : -ENOMEM;
    enum membership membership = count < 0 ? MEMBERSHIP_UNKNOWN : MEMBERSHIP_NONE;
    for (int i = 0; i < VV_MIN(count, NGROUPS_MAX); i++)
        if (groups[i] == group) membership = MEMBERSHIP_HELD;
    free(groups);
    return membership;
}

struct caller caller_of(fuse_req_t req) {
    const struct fuse_ctx *const context = fuse_req_ctx(req);
    return (struct caller){context->uid, context->pid, membership_of, req};
}

/* ---- What /proc says ---- */

enum {
    TEXT_SIZE = 256
};

static bool read_text(int dir_fd, const char *path, char text[static TEXT_SIZE]) {
    const int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    const ssize_t len = read(fd, text, TEXT_SIZE - 1);
    close(fd);
    text[len > 0 ? len : 0] = '\0';
    return len > 0;
}

/* Kernels before 5.14 do not name the inode. */
static bool may_write_to(const char *description, uint64_t id) {
    static const char flags_label[] = "\nflags:";
    static const char inode_label[] = "\nino:";
    const char *const flags = strstr(description, flags_label);
    const char *const inode = strstr(description, inode_label);
    if (flags && (strtoul(flags + strlen(flags_label), NULL, 8) & O_ACCMODE) == O_RDONLY)
        return false;
    return !inode || strtoull(inode + strlen(inode_label), NULL, 10) == id;
}

static DIR *open_descriptors(pid_t thread) {
    return opendir(process_path(thread, "fdinfo").text);
}

bool caller_has_let_go(pid_t thread, uint64_t id) {
    DIR *const descriptors = open_descriptors(thread);
    if (!descriptors) return false;
    bool is_held = false;
    for (const struct dirent *entry; !is_held && (entry = readdir(descriptors));) {
        char text[TEXT_SIZE];
        if (entry->d_name[0] == '.') continue;
        is_held = read_text(dirfd(descriptors), entry->d_name, text) ? may_write_to(text, id)
                                                                     : errno != ENOENT;
    }
    closedir(descriptors);
    return !is_held;
}

/* It does not sync, since the descriptor's file may lie in our own mount. */
static bool leads_to(pid_t thread, const char *descriptor, const struct stat *file) {
    char path[sizeof "/proc/-2147483648/fd/" + NAME_MAX];
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%s", thread, descriptor);
    struct statx found;
    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &found) == 0 &&
           found.stx_ino == file->st_ino &&
           makedev(found.stx_dev_major, found.stx_dev_minor) == file->st_dev;
}

bool caller_has_open_for_writing(pid_t thread, const struct stat *file) {
    DIR *const descriptors = open_descriptors(thread);
    if (!descriptors) return false;
    bool is_open = false;
    for (const struct dirent *entry; !is_open && (entry = readdir(descriptors));) {
        char text[TEXT_SIZE];
        is_open = read_text(dirfd(descriptors), entry->d_name, text) &&
                  may_write_to(text, file->st_ino) && leads_to(thread, entry->d_name, file);
    }
    closedir(descriptors);
    return is_open;
}

/* ---- History ---- */

static bool log_refusal(fuse_req_t req, const vv_error *refusal) {
    vv_log(VV_LOG_WARNING, "refused process %d: %s", caller_of(req).thread, refusal->msg);
    return false;
}

bool caller_may_destroy_history(fuse_req_t req, const char *action) {
    loop_hand_over();
    const struct authority *const authority = authorize_thread(fs_of(req), caller_of(req).thread);
    vv_error refusal;
    return authority_check(authority, action, &refusal) == 0 || log_refusal(req, &refusal);
}

bool caller_may_turn_history_off(fuse_req_t req) {
    if (!views_is_owner(views_of(req), caller_of(req)) ||
        !caller_may_destroy_history(req, "turn history off"))
        return false;
    vv_error refusal;
    const int rc =
        system_check_unlocked(fs_rows(fs_of(req))->db, "it cannot be turned off", &refusal);
    return rc == 0 || log_refusal(req, &refusal);
}

/* ---- Privileges ---- */

bool privileges_include(fuse_req_t req, int capability) {
    const struct caller caller = caller_of(req);
    if (caller.uid != 0) return false;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, caller.thread};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (caller.thread == 0 || syscall(SYS_capget, &header, sets) < 0) return true;
    return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool privileges_cover_group(fuse_req_t req, gid_t group) {
    return privileges_include(req, CAP_FSETID) ||
           caller_of(req).membership(req, group) == MEMBERSHIP_HELD;
}

/* Without the group's execute bit, setgid grants nothing, and a member of the group may keep it. */
static uint32_t without_setid(fuse_req_t req, const struct fs_attr *attr) {
    uint32_t mode = attr->mode & ~(uint32_t)S_ISUID;
    if (mode & S_ISGID && (mode & S_IXGRP || !privileges_cover_group(req, attr->gid)))
        mode &= ~(uint32_t)S_ISGID;
    return mode;
}

static uint32_t mode_after_write(fuse_req_t req, const struct fs_attr *attr) {
    if (!(attr->mode & (S_ISUID | S_ISGID)) || privileges_include(req, CAP_FSETID))
        return attr->mode;
    return without_setid(req, attr);
}

/* The kernel has usually done this already, but does not promise to. */
static int drop_capability(fuse_req_t req, const struct fs_attr *attr) {
    if (!(attr->known_xattrs & FS_HAS_CAPABILITY)) return 0;
    const int rc = fs_remove_xattr(fs_of(req), attr->id, FS_CAPABILITY_NAME);
    return rc == -ENODATA ? 0 : rc;
}

int privileges_before_write(fuse_req_t req, uint64_t id) {
    struct fs_attr attr;
    int rc = fs_getattr(fs_of(req), fs_live(id), &attr);
    if (rc >= 0) rc = drop_capability(req, &attr);
    if (rc < 0) return rc;
    const struct fs_attr wanted = {.mode = mode_after_write(req, &attr)};
    return wanted.mode == attr.mode ? 0 : fs_setattr(fs_of(req), id, FS_SET_MODE, &wanted, &attr);
}

int privileges_before_setattr(fuse_req_t req, uint64_t id, unsigned *fields, uint32_t *mode) {
    const unsigned owners = FS_SET_UID | FS_SET_GID;
    if (*fields && !(*fields & (owners | FS_SET_SIZE))) return 0;
    struct fs_attr attr;
    const int rc = fs_getattr(fs_of(req), fs_live(id), &attr);
    if (rc < 0 || S_ISDIR(attr.mode)) return rc;
    /* A request that sets no field is one of two things. It may be chown(-1, -1), for which the
     * kernel has checked no permission. Or it precedes a write, which will clear the bits
     * itself. */
    if (!*fields && caller_of(req).uid != attr.uid && !privileges_include(req, CAP_FOWNER))
        return 0;

    const bool only_resizes = *fields && !(*fields & owners);
    const uint32_t left = only_resizes ? mode_after_write(req, &attr) : without_setid(req, &attr);
    if (left != attr.mode && !(*fields & FS_SET_MODE)) {
        *fields |= FS_SET_MODE;
        *mode = left;
    }
    return drop_capability(req, &attr);
}
