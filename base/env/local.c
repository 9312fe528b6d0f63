#include "base/env/local.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/env/descriptors.h"
#include "base/env/dir_lock.h"
#include "base/env/directory.h"
#include "base/env/reserve.h"
#include "base/env/system.h"
#include "base/env/wrapper.h"
#include "base/macros.h"

#define WRITE_BACK_BYTES (2 * VV_MIB)

struct local_env {
    struct env env;
    int dir_fd;
    struct dir_lock lock;
    _Atomic bool is_writer;
    bool is_owner;
    /* A fingerprint of the objects as they were at the start. It is kept if a writer that has lost
     * its lock could change them, until our first change fences that writer. */
    _Atomic bool has_fingerprint;
    uint64_t fingerprint;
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
    const int fd =
        descriptor_acquire(&as_local(f->file.env)->descriptors, &f->descriptor, f->name, err);
    return fd < 0 && env_local_check_unchanged(f->file.env, err) < 0 ? vv_error_code(err) : fd;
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

/* A share's client remembers sizes, on NFS for up to a minute. Going by one from before another
 * machine's last writes, recovery would cut synced commits off the log. */
static int forget_cached_sizes(const struct local_env *local, vv_error *err) {
    return local->lock.volume == VOLUME_LOCAL ? 0 : dir_entries_refresh(local->dir_fd, err);
}

static int require_unchanged(struct local_env *local, vv_error *err) {
    uint64_t found = 0;
    if (!local->has_fingerprint) return 0;
    if (forget_cached_sizes(local, err) < 0 ||
        dir_entries_fingerprint(local->dir_fd, &found, err) < 0)
        return vv_error_code(err);
    if (found == local->fingerprint) return 0;
    return vv_fail(err, -ESTALE, "another machine has written to it since it was opened here");
}

/* Call it before every change to the directory. */
static int confirm_lock(struct local_env *local, vv_error *err) {
    if (!local->is_writer) return env_read_only_refuse(err);
    int status = 0;
    do status = dir_lock_confirm(&local->lock, err);
    while (status == -ENOSPC && reserve_yield(&local->reserve, 0));
    if (status < 0 && status != -ENOSPC) return status;
    if (require_unchanged(local, err) < 0) {
        local->lock.is_lost = true;
        return vv_error_code(err);
    }
    local->has_fingerprint = false;
    return status;
}

/* What was synced after the lock had gone may be unknown to its new holder. */
static int confirm_sync(struct local_env *local, vv_error *err) {
    return local->lock.has_token ? dir_lock_confirm(&local->lock, err) : 0;
}

static int create_fd(struct local_env *local, const char *name, vv_error *err) {
    if (confirm_lock(local, err) < 0) return vv_error_code(err);
    int fd = -1;
    do fd = volume_create_file(local->dir_fd, name);
    while (fd < 0 && may_retry(local, 0));
    return fd < 0 ? fail_to_store(err, "create", name) : fd;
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

static int local_create_nameless(struct env *env) {
    return as_local(env)->is_writer ? volume_create_nameless(as_local(env)->dir_fd) : -1;
}

static int local_resume(struct env *env, const char *name, uint64_t size, struct env_file **out,
                        vv_error *err) {
    if (confirm_lock(as_local(env), err) < 0) return vv_error_code(err);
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

/* A share may tell of a full disk only at the sync, when the reserve can no longer help. */
static ssize_t write_some(const struct local_file *f, vv_slice data) {
    const struct local_env *const local = as_local(f->file.env);
    if (local->lock.volume == VOLUME_LOCAL || !local->reserve.is_disk_nearly_full)
        return write(f->descriptor.fd, data.ptr, data.len);
    struct iovec part = {.iov_len = data.len};
    memcpy(&part.iov_base, &data.ptr, sizeof part.iov_base); /* It lacks a const. */
    return pwritev2(f->descriptor.fd, &part, 1, -1, RWF_DSYNC);
}

static int local_append(struct env_file *file, vv_slice data, vv_error *err) {
    struct local_file *f = as_local_file(file);
    const uint64_t done = f->size / WRITE_BACK_BYTES * WRITE_BACK_BYTES;
    if (dir_lock_check(&as_local(file->env)->lock, err) < 0) return vv_error_code(err);
    while (data.len > 0) {
        const ssize_t written = write_some(f, data);
        if (written < 0 && !may_retry(as_local(file->env), data.len))
            return fail_to_store(err, "write", f->name);
        if (written <= 0) continue;
        data = slice_from(data, (size_t)written);
        f->size += (uint64_t)written;
    }
    /* The disk starts now, so that the sync has little left to wait for. That reports any
     * failure. */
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
    /* Linux keeps pages that it could not write, as if clean. The next open would vouch for
     * them. */
    if (status < 0) (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    release(f);
    return status < 0 ? status : confirm_sync(as_local(file->env), err);
}

static void local_close(struct env_file *file) {
    struct local_file *f = as_local_file(file);
    descriptor_close(&as_local(file->env)->descriptors, &f->descriptor);
    free(f);
}

static int local_sync_names(struct env *env, vv_error *err) {
    if (fsync(as_local(env)->dir_fd) < 0) return fail_to_store(err, "sync", "the directory");
    return confirm_sync(as_local(env), err);
}

static int local_remove(struct env *env, const char *name, vv_error *err) {
    struct local_env *const local = as_local(env);
    if (!local->lock.has_token && faccessat(local->dir_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
        errno == ENOENT)
        return 0; /* It is no change, so not the first one either. */
    /* The lock is held even if there is no room for its token, and this may make some. */
    if (confirm_lock(local, err) < 0 && err->code != -ENOSPC) return vv_error_code(err);
    if (unlinkat(local->dir_fd, name, 0) < 0)
        return errno == ENOENT ? 0 : vv_fail_errno(err, "remove %s", name);
    /* Refill the reserve at once, or whatever has filled the disk would take this space too. */
    (void)reserve_refill(&local->reserve);
    return 0;
}

static int write_temp_file(struct env *env, const char *name, vv_slice data, vv_error *err) {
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
    char temp_name[NAME_MAX + 1];
    (void)snprintf(temp_name, sizeof temp_name, TEMP_FILE_PREFIX "%s", name);
    int status = write_temp_file(env, temp_name, data, err);
    if (status == 0 && renameat(dir_fd, temp_name, dir_fd, name) < 0)
        status = fail_to_store(err, "replace", name);
    if (status < 0) {
        vv_error ignored;
        (void)local_remove(env, temp_name, &ignored);
        return status;
    }
    if (local_sync_names(env, err) == 0) return 0;
    err->code = -EIO; /* -ENOSPC would promise that nothing has changed. */
    return vv_wrap(err, "replace %s", name);
}

struct listing {
    env_visitor *visit;
    void *context;
};

static int visit_if_object(void *context, const char *name, const struct stat *st, vv_error *err) {
    const struct listing *listing = context;
    return dir_entry_is_object(name)
               ? listing->visit(listing->context, name, (uint64_t)st->st_size, err)
               : 0;
}

static int local_list(struct env *env, env_visitor *visit, void *context, vv_error *err) {
    struct listing listing = {visit, context};
    return dir_entries_visit(as_local(env)->dir_fd, visit_if_object, &listing, err);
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
    vv_error ignored;
    if (local->is_owner && dir_lock_confirm(&local->lock, &ignored) != -EIO)
        unlinkat(local->dir_fd, DIR_LOCK_NOTE, 0);
    reserve_destroy(&local->reserve);
    descriptor_pool_destroy(&local->descriptors);
    dir_lock_destroy(&local->lock);
    close(local->dir_fd);
    free(local);
}

static const struct env_ops local_ops = {
    .create = local_create,
    .open = local_open,
    .resume = local_resume,
    .create_nameless = local_create_nameless,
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

/* Without this, a power cut could lose the new directory's name, and the whole store with it. */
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
    dir_lock_init(&local->lock, dir_fd);
    local->is_writer = lock == DIR_LOCK_WRITER;
    struct statvfs volume;
    reserve_init(&local->reserve,
                 fstatvfs(dir_fd, &volume) < 0 ? 0 : volume.f_blocks * volume.f_frsize,
                 local->lock.volume != VOLUME_LOCAL);
    int status = made ? sync_parent(dir_fd, err) : 0;
    if (status == 0) status = dir_lock_take(&local->lock, lock, lock_wait_ms, err);
    if (status == 0) status = forget_cached_sizes(local, err);
    local->has_fingerprint = status == 0 && dir_lock_has_unfenced_writer(&local->lock);
    if (local->has_fingerprint)
        status = dir_entries_fingerprint(local->dir_fd, &local->fingerprint, err);
    if (status < 0) {
        local_destroy(&local->env);
        return status;
    }
    *out = &local->env;
    return 0;
}

int env_local_open(const char *path, bool create, uint32_t lock_wait_ms, struct env **out,
                   vv_error *err) {
    return open_locked(path, create, DIR_LOCK_WRITER, lock_wait_ms, out, err);
}

int env_local_open_shared(const char *path, uint32_t lock_wait_ms, struct env **out,
                          vv_error *err) {
    return open_locked(path, false, DIR_LOCK_READER, lock_wait_ms, out, err);
}

int env_local_open_upgradable(const char *path, uint32_t lock_wait_ms, struct env **out,
                              vv_error *err) {
    return open_locked(path, false, DIR_LOCK_SOLE_READER, lock_wait_ms, out, err);
}

int env_local_check_unchanged(struct env *env, vv_error *err) {
    vv_error cause;
    if (env->ops != &local_ops || require_unchanged(as_local(env), &cause) != -ESTALE) return 0;
    return vv_fail_as(err, &cause);
}

int env_local_upgrade(struct env *env, vv_error *err) {
    struct local_env *const local = as_local(env);
    if (local->is_writer) return 0;
    /* confirm_lock looks again, but by then it has fenced the other writer. */
    if (require_unchanged(local, err) < 0 || dir_lock_upgrade(&local->lock, err) < 0)
        return vv_error_code(err);
    local->is_writer = true;
    return 0;
}

static int remove_if_left_over(void *env, const char *name, const struct stat *st, vv_error *err) {
    (void)st;
    if (dir_entry_is_litter(name) || strcmp(name, DIR_LOCK_NOTE) == 0)
        (void)local_remove(env, name, err);
    return 0;
}

static void open_reserve(struct local_env *local) {
    int named = openat(local->dir_fd, RESERVE_NAME, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (named < 0) named = volume_create_file(local->dir_fd, RESERVE_NAME);
    reserve_open(&local->reserve, named, volume_create_nameless(local->dir_fd));
}

int env_local_take_ownership(struct env *env, const char *purpose, vv_error *err) {
    /* The store works without the rest, so a full disk is no reason to refuse it. */
    vv_error ignored;
    struct local_env *local = as_local(env);
    if (local->is_owner) return 0;
    if (confirm_lock(local, err) < 0 && err->code != -ENOSPC) return vv_error_code(err);
    local->is_owner = true;
    (void)dir_entries_visit(as_local(env)->dir_fd, remove_if_left_over, env, &ignored);
    open_reserve(local);
    const int fd = create_fd(local, DIR_LOCK_NOTE, &ignored);
    if (fd < 0) return 0;
    dir_lock_write_note(&local->lock, fd, purpose);
    close(fd);
    return 0;
}

int env_local_directory(struct env *env) {
    return as_local(env)->dir_fd;
}
