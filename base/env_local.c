#include "base/env_local.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/dir_lock.h"
#include "base/env_system.h"
#include "base/macros.h"
#include "base/reserve.h"

#define DRAFT_PREFIX "varve.draft."
#define WRITE_BACK_BYTES (2 * VV_MIB)

/* What may share the directory without being an object. */
static const char *const bystanders[] = {".",           "..",        "lost+found", "control.sock",
                                         DIR_LOCK_NOTE, RESERVE_NAME};

struct local_env {
    struct env env;
    int dir_fd;
    struct stat dir;
    bool claimed;
    struct descriptor_pool descriptors;
    struct reserve reserve;
};

struct local_file {
    struct env_file file;
    struct descriptor descriptor;
    uint64_t size;   /* These two count from its creation. */
    uint64_t padded; /* There are zeros from `size` up to here. */
    char name[];
};

static struct local_env *as_local(struct env *env) {
    return VV_CONTAINER(env, struct local_env, env);
}

static struct local_file *as_local_file(struct env_file *file) {
    return VV_CONTAINER(file, struct local_file, file);
}

static int acquire(struct local_file *f, vv_error *err) {
    return descriptor_acquire(&as_local(f->file.env)->descriptors, &f->descriptor, f->name, err);
}

static void release(struct local_file *f) {
    descriptor_release(&as_local(f->file.env)->descriptors, &f->descriptor);
}

/* To the store, a quota that is used up is a full disk. */
static int fail_to_store(vv_error *err, const char *verb, const char *name) {
    vv_error_set_errno(err, "%s %s", verb, name);
    if (err->code == -EDQUOT) err->code = -ENOSPC;
    return vv_error_code(err);
}

static struct local_file *new_file(struct env *env, const char *name, int fd) {
    const size_t size = strlen(name) + 1;
    struct local_file *f = malloc(sizeof *f + size);
    if (!f) return NULL;
    f->file.env = env;
    f->size = f->padded = 0;
    descriptor_init(&f->descriptor, fd);
    memcpy(f->name, name, size);
    return f;
}

/* Whether the call that has just failed is worth making again. Keeps errno. */
static bool may_retry(struct local_env *local, uint64_t bytes) {
    const int cause = errno;
    const bool is_full = cause == ENOSPC || cause == EDQUOT;
    const bool may = cause == EINTR || (is_full && reserve_yield(&local->reserve, bytes));
    errno = cause;
    return may;
}

static int create_fd(struct local_env *local, const char *name, vv_error *err) {
    int fd = -1;
    do fd = openat(local->dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    while (fd < 0 && may_retry(local, 0));
    if (fd < 0) return fail_to_store(err, "create", name);
    /* Or else a command that root ran on a user's store would lock the user out of it. */
    if (geteuid() == 0 && local->dir.st_uid != 0)
        (void)!fchown(fd, local->dir.st_uid, local->dir.st_gid);
    return fd;
}

/* Takes over the descriptor, or passes on a failure to get one. */
static int adopt_fd(struct env *env, const char *name, int fd, struct env_file **out,
                    vv_error *err) {
    if (fd < 0) return fd;
    struct local_file *f = new_file(env, name, fd);
    if (!f) {
        close(fd);
        return vv_fail_memory(err);
    }
    *out = &f->file;
    return 0;
}

static int local_create(struct env *env, const char *name, struct env_file **out, vv_error *err) {
    return adopt_fd(env, name, create_fd(as_local(env), name, err), out, err);
}

static int local_resume(struct env *env, const char *name, uint64_t size, struct env_file **out,
                        vv_error *err) {
    const int fd = openat(as_local(env)->dir_fd, name, O_RDWR | O_APPEND | O_CLOEXEC);
    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0) return adopt_fd(env, name, fd, out, err);
    const int status = vv_fail_errno(err, "reopen %s", name);
    if (fd >= 0) close(fd);
    return status;
}

static int local_open(struct env *env, const char *name, struct env_file **out, uint64_t *size,
                      vv_error *err) {
    struct stat st;
    if (fstatat(as_local(env)->dir_fd, name, &st, 0) < 0)
        return vv_fail_errno(err, "open %s", name);
    if (!S_ISREG(st.st_mode)) return vv_fail(err, -ENOENT, "open %s: not a regular file", name);
    struct local_file *f = new_file(env, name, -1);
    if (!f) return vv_fail_memory(err);
    *out = &f->file;
    *size = (uint64_t)st.st_size;
    return 0;
}

static int local_append(struct env_file *file, vv_slice data, vv_error *err) {
    struct local_file *f = as_local_file(file);
    const uint64_t done = f->size / WRITE_BACK_BYTES * WRITE_BACK_BYTES;
    while (data.len > 0) {
        const ssize_t written = write(f->descriptor.fd, data.ptr, data.len);
        if (written < 0 && !may_retry(as_local(file->env), data.len))
            return fail_to_store(err, "write", f->name);
        if (written <= 0) continue;
        data = slice_from(data, (size_t)written);
        f->size += (uint64_t)written;
    }
    /* The disk starts now, so that the sync has little left to wait for. That reports any failure.
     */
    const uint64_t due = f->size / WRITE_BACK_BYTES * WRITE_BACK_BYTES - done;
    if (due > 0)
        (void)sync_file_range(f->descriptor.fd, (off_t)done, (off_t)due, SYNC_FILE_RANGE_WRITE);
    return 0;
}

/* A sync of blocks that have been written before need not wait for the host's journal. */
static void local_pad(struct env_file *file, uint64_t bytes) {
    static const uint8_t zeros[16 << 10];
    struct local_file *const f = as_local_file(file);
    if (f->padded >= f->size + sizeof zeros || as_local(file->env)->reserve.missing > 0) return;
    for (f->padded = VV_MAX(f->padded, f->size); f->padded < f->size + bytes;
         f->padded += sizeof zeros)
        if (pwrite(f->descriptor.fd, zeros, sizeof zeros, (off_t)f->padded) < 0) break;
}

static int local_read(struct env_file *file, uint64_t offset, void *out, size_t len,
                      vv_error *err) {
    struct local_file *f = as_local_file(file);
    const int fd = acquire(f, err);
    if (fd < 0) return fd;
    int status = 0;
    for (size_t done = 0; done < len && status == 0;) {
        const ssize_t got = pread(fd, (uint8_t *)out + done, len - done, (off_t)(offset + done));
        if (got > 0) done += (size_t)got;
        if (got == 0) status = vv_fail(err, -EBADMSG, "%s is cut short", f->name);
        if (got < 0 && errno != EINTR) status = vv_fail_errno(err, "read %s", f->name);
    }
    release(f);
    return status;
}

static int local_sync(struct env_file *file, vv_error *err) {
    struct local_file *f = as_local_file(file);
    const int fd = acquire(f, err);
    if (fd < 0) return fd;
    const int status = fdatasync(fd) < 0 ? fail_to_store(err, "sync", f->name) : 0;
    /* Linux keeps pages that it could not write, as if clean. The next open would vouch for them.
     */
    if (status < 0) (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    release(f);
    return status;
}

static void local_close(struct env_file *file) {
    struct local_file *f = as_local_file(file);
    descriptor_close(&as_local(file->env)->descriptors, &f->descriptor);
    free(f);
}

static int local_sync_names(struct env *env, vv_error *err) {
    return fsync(as_local(env)->dir_fd) < 0 ? fail_to_store(err, "sync", "the directory") : 0;
}

static int local_remove(struct env *env, const char *name, vv_error *err) {
    struct local_env *const local = as_local(env);
    if (unlinkat(local->dir_fd, name, 0) < 0)
        return errno == ENOENT ? 0 : vv_fail_errno(err, "remove %s", name);
    /* At once, or whatever has filled the disk would take this too. */
    (void)reserve_refill(&local->reserve);
    return 0;
}

static int write_draft(struct env *env, const char *name, vv_slice data, vv_error *err) {
    struct env_file *file = NULL;
    if (local_remove(env, name, err) < 0 || local_create(env, name, &file, err) < 0)
        return vv_error_code(err);
    int status = local_append(file, data, err);
    if (status == 0) status = local_sync(file, err);
    local_close(file);
    return status;
}

static int local_replace(struct env *env, const char *name, vv_slice data, vv_error *err) {
    const int dir_fd = as_local(env)->dir_fd;
    char draft[NAME_MAX + 1];
    (void)snprintf(draft, sizeof draft, DRAFT_PREFIX "%s", name);
    int status = write_draft(env, draft, data, err);
    if (status == 0 && renameat(dir_fd, draft, dir_fd, name) < 0)
        status = fail_to_store(err, "replace", name);
    if (status < 0) {
        unlinkat(dir_fd, draft, 0);
        return status;
    }
    if (local_sync_names(env, err) == 0) return 0;
    err->code = -EIO; /* -ENOSPC would promise that nothing has changed. */
    return vv_wrap(err, "replace %s", name);
}

static int visit_entries(struct env *env, env_visitor *visit, void *context, vv_error *err) {
    const int fd = openat(as_local(env)->dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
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
            status = visit(context, entry->d_name, (uint64_t)st.st_size, err);
        else if (errno != ENOENT)
            status = vv_fail_errno(err, "list %s", entry->d_name);
    }
    closedir(dir);
    return status;
}

static bool is_draft(const char *name) {
    return strncmp(name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0;
}

struct listing {
    env_visitor *visit;
    void *context;
};

static int visit_if_object(void *context, const char *name, uint64_t size, vv_error *err) {
    const struct listing *listing = context;
    for (size_t i = 0; i < VV_COUNT(bystanders); i++)
        if (strcmp(name, bystanders[i]) == 0) return 0;
    return is_draft(name) ? 0 : listing->visit(listing->context, name, size, err);
}

static int local_list(struct env *env, env_visitor *visit, void *context, vv_error *err) {
    struct listing listing = {visit, context};
    return visit_entries(env, visit_if_object, &listing, err);
}

static int local_space(struct env *env, struct env_space *out, vv_error *err) {
    struct statvfs volume;
    if (fstatvfs(as_local(env)->dir_fd, &volume) < 0) return vv_fail_errno(err, "measure the disk");
    out->total_bytes = volume.f_blocks * volume.f_frsize;
    const uint64_t free_bytes = volume.f_bavail * volume.f_frsize;
    const uint64_t owed = as_local(env)->reserve.missing;
    out->free_bytes = free_bytes - VV_MIN(free_bytes, owed);
    out->unused_bytes = volume.f_bfree * volume.f_frsize;
    out->reserve_bytes = as_local(env)->reserve.size;
    return 0;
}

static enum env_room local_room(struct env *env) {
    return reserve_refill(&as_local(env)->reserve);
}

static void local_destroy(struct env *env) {
    struct local_env *local = as_local(env);
    if (local->claimed) unlinkat(local->dir_fd, DIR_LOCK_NOTE, 0);
    reserve_destroy(&local->reserve);
    descriptor_pool_destroy(&local->descriptors);
    close(local->dir_fd);
    free(local);
}

static const struct env_ops local_ops = {
    .create = local_create,
    .open = local_open,
    .resume = local_resume,
    .append = local_append,
    .pad = local_pad,
    .read = local_read,
    .sync = local_sync,
    .close = local_close,
    .sync_names = local_sync_names,
    .replace = local_replace,
    .remove = local_remove,
    .list = local_list,
    .space = local_space,
    .room = local_room,
    .wall_ns = env_system_wall_ns,
    .steady_ns = env_system_steady_ns,
    .asleep_ns = env_system_asleep_ns,
    .boot_id = env_system_boot_id,
    .random = env_system_random,
    .destroy = local_destroy,
};

/* Or a power cut could take the new directory's name, and the whole store with it. */
static int sync_parent(int dir_fd, vv_error *err) {
    const int parent = openat(dir_fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int status = parent < 0 || fsync(parent) < 0 ? vv_fail_errno(err, "sync its parent") : 0;
    if (parent >= 0) close(parent);
    return status;
}

static int open_locked(const char *path, bool create, enum dir_lock_kind lock,
                       uint32_t lock_wait_ms, struct env **out, vv_error *err) {
    const bool made = create && mkdir(path, 0700) == 0;
    if (create && !made && errno != EEXIST) return vv_fail_errno(err, "make the directory");
    const int dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) return vv_fail_errno(err, "open the directory");
    struct local_env *local = calloc(1, sizeof *local);
    if (!local) {
        close(dir_fd);
        return vv_fail_memory(err);
    }
    local->env.ops = &local_ops;
    local->dir_fd = dir_fd;
    descriptor_pool_init(&local->descriptors, dir_fd);
    struct statvfs volume;
    reserve_init(&local->reserve,
                 fstatvfs(dir_fd, &volume) < 0 ? 0 : volume.f_blocks * volume.f_frsize);
    int status = fstat(dir_fd, &local->dir) < 0 ? vv_fail_errno(err, "stat the directory") : 0;
    if (status == 0 && made) status = sync_parent(dir_fd, err);
    if (status == 0) status = dir_lock_take(dir_fd, lock, lock_wait_ms, err);
    if (status < 0) {
        local_destroy(&local->env);
        return status;
    }
    *out = &local->env;
    return 0;
}

int env_local_open(const char *path, bool create, uint32_t lock_wait_ms, struct env **out,
                   vv_error *err) {
    return open_locked(path, create, DIR_LOCK_OWNER, lock_wait_ms, out, err);
}

int env_local_open_shared(const char *path, uint32_t lock_wait_ms, struct env **out,
                          vv_error *err) {
    return open_locked(path, false, DIR_LOCK_READER, lock_wait_ms, out, err);
}

static int remove_if_left_over(void *context, const char *name, uint64_t size, vv_error *err) {
    (void)size;
    const bool left_over = is_draft(name) || strcmp(name, DIR_LOCK_NOTE) == 0;
    return left_over ? local_remove(context, name, err) : 0;
}

static void open_reserve(struct local_env *local) {
    vv_error ignored;
    const int named = openat(local->dir_fd, RESERVE_NAME, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    reserve_open(&local->reserve, named >= 0 ? named : create_fd(local, RESERVE_NAME, &ignored),
                 openat(local->dir_fd, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600));
}

void env_local_claim(struct env *env, const char *purpose) {
    /* The store works without any of this, so a full disk is no reason to refuse it. */
    vv_error ignored;
    struct local_env *local = as_local(env);
    local->claimed = true;
    (void)visit_entries(env, remove_if_left_over, env, &ignored);
    open_reserve(local);
    const int fd = create_fd(local, DIR_LOCK_NOTE, &ignored);
    if (fd < 0) return;
    dir_lock_write_note(fd, purpose);
    close(fd);
}
