#include "base/env/volume.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The kernel's headers lack these, or had them only of late. */
#define MAGIC_BCACHEFS 0xCA451A4EU
#define MAGIC_CIFS 0xFF534D42U
#define MAGIC_EXFAT 0x2011BAB0U
#define MAGIC_SMB2 0xFE534D42U
#define MAGIC_ZFS 0x2FC12FC1U

enum volume_kind volume_kind_of(int fd) {
    struct statfs volume;
    if (fstatfs(fd, &volume) < 0) return VOLUME_UNKNOWN;
    switch ((uint32_t)volume.f_type) {
    case BTRFS_SUPER_MAGIC:
    case EXT4_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case MAGIC_BCACHEFS:
    case MAGIC_EXFAT:
    case MAGIC_ZFS:
    case MSDOS_SUPER_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case XFS_SUPER_MAGIC:
        return VOLUME_LOCAL;
    case MAGIC_CIFS:
    case MAGIC_SMB2:
    case NFS_SUPER_MAGIC:
        return VOLUME_NETWORK;
    default:
        return VOLUME_UNKNOWN;
    }
}

int volume_create_file(int dir_fd, const char *name) {
    const int fd = openat(dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* Or else a command that root ran on a user's store would lock the user out of it. */
    struct stat dir;
    if (fd >= 0 && geteuid() == 0 && fstat(dir_fd, &dir) == 0 && dir.st_uid != 0)
        (void)!fchown(fd, dir.st_uid, dir.st_gid);
    return fd;
}
