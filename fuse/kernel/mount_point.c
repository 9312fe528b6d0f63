#include "fuse/kernel/mount_point.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/env/holders.h"
#include "base/env/mount_table.h"
#include "base/macros.h"
#include "base/thread.h"
#include "fuse/kernel/options.h"

#define DEVICE "/dev/fuse"

enum {
    SIGNALLED_MS = 2000, /* For a daemon that has just been sent a signal to hang up, */
    HUNG_UP_MS = 100,    /* and from there to unmount. */
    RETRY_US = 2000,
};

/* Without this flag, adopt would not see the mounts inside a folder. Vendors add features to old
 * releases, so uname would not tell. */
static int check_kernel(vv_error *err) {
    struct statx root;
    if (statx(AT_FDCWD, "/", AT_STATX_DONT_SYNC, 0, &root) < 0) return vv_fail_errno(err, "stat /");
    if (root.stx_attributes_mask & STATX_ATTR_MOUNT_ROOT) return 0;
    return vv_fail(
        err, -ENOSYS,
        "this kernel's statx does not tell mount points; adopt needs Linux 5.8 or newer");
}

static int check_device(vv_error *err) {
    const int fd = open(DEVICE, O_RDWR | O_CLOEXEC);
    if (fd >= 0) return close(fd), 0;
    const int code = errno;
    const bool is_missing = code == ENOENT || code == ENODEV || code == ENXIO;
    return vv_fail(err, -code, "cannot open " DEVICE ": %s; %s", strerror(code),
                   is_missing ? "run 'modprobe fuse', or give the container that device"
                              : "mount as root, or as a user who may read and write it");
}

static bool lies_in(const char *path, const char *folder) {
    const size_t len = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, len) == 0 && (path[len] == '/' || path[len] == '\0');
}

static int check_apart(const char *store, const char *dir, vv_error *err) {
    if (lies_in(store, dir))
        return vv_fail(err, -EINVAL,
                       "the store %s is inside the mount point, which would hide it; keep the two "
                       "apart",
                       store);
    if (lies_in(dir, store))
        return vv_fail(err, -EINVAL, "the mount point %s is inside the store; keep the two apart",
                       dir);
    return 0;
}

static int check_empty(const char *dir, vv_error *err) {
    DIR *const listing = opendir(dir);
    if (!listing && errno == ENOENT)
        return vv_fail(err, -ENOENT, "the mount point %s does not exist; make it with mkdir", dir);
    if (!listing) return vv_fail_errno(err, "mount point %s", dir);
    const struct dirent *entry;
    errno = 0;
    do {
        entry = readdir(listing);
    } while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    int rc = 0;
    if (entry)
        rc = vv_fail(err, -ENOTEMPTY,
                     "the mount point %s is not empty; choose an empty directory, or bring its "
                     "files in with 'varve adopt'",
                     dir);
    else if (errno)
        rc = vv_fail_errno(err, "list %s", dir);
    closedir(listing);
    return rc;
}

/* mount_table_find, once a varve mount has had time to go by itself. Taking the place of one that
 * is about to would have its daemon unmount ours. */
static int find_lasting_mount(const char *dir, struct mount_entry *out, vv_error *err) {
    int64_t deadline_ns = thread_now_ns() + SIGNALLED_MS * VV_NS_PER_MS;
    for (;;) {
        const int found = mount_table_find(dir, out, err);
        if (found <= 0 || !out->is_varve || thread_now_ns() >= deadline_ns) return found;
        if (mount_table_is_dead(dir))
            deadline_ns = VV_MIN(deadline_ns, thread_now_ns() + HUNG_UP_MS * VV_NS_PER_MS);
        usleep(RETRY_US);
    }
}

int mount_point_check(const char *store, const char *dir, vv_error *err) {
    if (check_apart(store, dir, err) < 0) return vv_error_code(err);
    struct mount_entry mounted;
    const int found = find_lasting_mount(dir, &mounted, err);
    if (found < 0) return found;
    const bool is_mounted = found && !mounted.is_automount;
    if (is_mounted && !(mounted.is_varve && mount_table_is_dead(dir)))
        return vv_fail(err, -EBUSY,
                       "the mount point %s is busy: %s is already mounted there; unmount it or "
                       "choose another",
                       dir, mounted.source);
    if (!is_mounted && check_empty(dir, err) < 0) return vv_error_code(err);
    return check_device(err) < 0 ? vv_error_code(err) : is_mounted;
}

int mount_point_check_ahead(const char *store, const char *dir, vv_error *err) {
    if (check_kernel(err) < 0 || check_apart(store, dir, err) < 0) return vv_error_code(err);
    return check_device(err);
}

/* A mount is made read-only before the power goes, and the kernel's sync never reaches a daemon. */
static int make_durable(const char *dir, vv_error *err) {
    const int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int rc = fd < 0 || fsync(fd) < 0 ? vv_fail_errno(err, "sync %s", dir) : 0;
    if (fd >= 0) close(fd);
    return rc;
}

int mount_point_remount(const char *dir, const struct kernel_options *options, vv_error *err) {
    struct mount_entry mounted = {0};
    if (mount_table_find(dir, &mounted, err) < 0) return vv_error_code(err);
    if (!mounted.is_varve)
        return vv_fail(err, -EINVAL, "%s is not a varve mount; mount it without 'remount'", dir);
    struct statvfs now;
    if (statvfs(dir, &now) < 0) return vv_fail_errno(err, "remount %s", dir);
    const unsigned long in_force =
        (now.f_flag & ST_NOSUID ? MS_NOSUID : 0) | (now.f_flag & ST_NODEV ? MS_NODEV : 0);
    /* The daemon settled at its start whether the past hides setuid bits and devices. */
    if (in_force & ~options->flags)
        return vv_fail(err, -EINVAL,
                       "a remount cannot turn on suid or dev; add nosuid,nodev, or unmount %s and "
                       "mount it again",
                       dir);
    const unsigned long flags =
        (options->flags & ~(unsigned long)(MS_NOSUID | MS_NODEV)) | in_force | options->demanded;
    if (mount(NULL, dir, NULL, flags, NULL) == 0)
        return flags & MS_RDONLY ? make_durable(dir, err) : 0;
    if (errno == EBUSY)
        return vv_fail(err, -EBUSY, "%s has files open for writing: %s", dir,
                       holders_of_mount(&mounted, USES_WRITING).text);
    if (errno == EPERM)
        return vv_fail(err, -EPERM, "only root can remount; unmount %s and mount it again", dir);
    return vv_fail_errno(err, "remount %s", dir);
}
