#include "base/env/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/env/dir_lock.h"
#include "base/env/reserve.h"
#include "base/env/system.h"
#include "base/macros.h"

/* What may share the directory without being an object. */
static const char *const bystanders[] = {".",           "..",          "lost+found", "control.sock",
                                         DIR_LOCK_FILE, DIR_LOCK_NOTE, RESERVE_NAME};

/* Likewise, but of no use to the next writer: temporary files, and the names that NFS, FUSE and SMB
 * give to a file that is removed while it is open. Those stay if the machine stops. */
static const char *const litter[] = {TEMP_FILE_PREFIX "*", ".nfs[0-9a-f]*", ".fuse_hidden[0-9a-f]*",
                                     ".__smb[0-9A-Fa-f]*"};

int dir_entries_visit(int dir_fd, dir_entry_visitor *visit, void *context, vv_error *err) {
    const int fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        const int code = vv_fail_errno(err, "list the directory");
        if (fd >= 0) close(fd);
        return code;
    }
    int status = 0;
    while (status == 0) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) {
            if (errno) status = vv_fail_errno(err, "list the directory");
            break;
        }
        struct stat st;
        if (fstatat(fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
            status = visit(context, entry->d_name, &st, err);
        else if (errno != ENOENT)
            status = vv_fail_errno(err, "list %s", entry->d_name);
    }
    closedir(dir);
    return status;
}

bool dir_entry_is_litter(const char *name) {
    for (size_t i = 0; i < VV_COUNT(litter); i++)
        if (*name == *litter[i] && fnmatch(litter[i], name, 0) == 0) return true;
    return false;
}

bool dir_entry_is_object(const char *name) {
    for (size_t i = 0; i < VV_COUNT(bystanders); i++)
        if (strcmp(name, bystanders[i]) == 0) return false;
    return !dir_entry_is_litter(name);
}

static int refresh(void *dir_fd, const char *name, const struct stat *cached, vv_error *err) {
    (void)cached;
    struct statx fresh;
    const int flags = AT_STATX_FORCE_SYNC | AT_SYMLINK_NOFOLLOW;
    if (statx(*(int *)dir_fd, name, flags, STATX_BASIC_STATS, &fresh) == 0 || errno == ENOENT)
        return 0;
    return vv_fail_errno(err, "look up %s", name);
}

int dir_entries_refresh(int dir_fd, vv_error *err) {
    /* The directory first: NFS keeps its listing until it sees that the directory has changed. */
    if (refresh(&dir_fd, ".", NULL, err) < 0) return vv_error_code(err);
    return dir_entries_visit(dir_fd, refresh, &dir_fd, err);
}

static int add_to_fingerprint(void *sum, const char *name, const struct stat *st, vv_error *err) {
    (void)err;
    const int64_t facts[] = {st->st_size, st->st_mtim.tv_sec, st->st_mtim.tv_nsec};
    if (dir_entry_is_object(name))
        *(uint64_t *)sum +=
            XXH3_64bits_withSeed(facts, sizeof facts, XXH3_64bits(name, strlen(name)));
    return 0;
}

int dir_entries_fingerprint(int dir_fd, uint64_t *out, vv_error *err) {
    *out = 0;
    return dir_entries_visit(dir_fd, add_to_fingerprint, out, err);
}

/* ---- The filesystem that it lies on ---- */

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

/* NFS and exFAT have no O_TMPFILE, so there the file is created and unlinked. A kill in between
 * leaves litter. */
int volume_create_nameless(int dir_fd) {
    int fd = openat(dir_fd, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    if (fd >= 0) return fd;
    char name[sizeof TEMP_FILE_PREFIX "0123456789abcdef"];
    (void)snprintf(name, sizeof name, TEMP_FILE_PREFIX "%" PRIx64, env_system_new_id());
    fd = volume_create_file(dir_fd, name);
    if (fd >= 0) unlinkat(dir_fd, name, 0);
    return fd;
}
