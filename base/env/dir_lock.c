#include "base/env/dir_lock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/env/holders.h"
#include "base/env/mount_table.h"
#include "base/env/object.h"
#include "base/env/system.h"
#include "base/thread.h"

#define HELD "held"
#define FREE "free"

enum {
    RETRY_MS = 10,
    MAX_NOTE = 320,
    /* SMB refuses others' reads of a locked range, so it lies beyond the end of the file. */
    LOCKED_BYTE = 1 << 30,
};

void dir_lock_init(struct dir_lock *lock, int dir_fd) {
    *lock = (struct dir_lock){.dir_fd = dir_fd, .volume = volume_kind_of(dir_fd), .fd = -1};
    pthread_mutex_init(&lock->token_mu, NULL);
}

/* ---- The locked file ---- */

static int open_regular(int dir_fd, const char *name, int access) {
    const int fd = openat(dir_fd, name, access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || (fstat(fd, &st) == 0 && S_ISREG(st.st_mode))) return fd;
    close(fd);
    errno = EINVAL;
    return -1;
}

static void close_file(struct dir_lock *lock) {
    if (lock->fd >= 0) close(lock->fd);
    lock->fd = -1;
}

/* Readers create no file, so until a writer has made the lock file, everyone locks the store's root
 * instead. Nothing replaces the root before then. Leaves errno set if there is neither. */
static void open_file(struct dir_lock *lock, int access) {
    close_file(lock);
    lock->fd = open_regular(lock->dir_fd, DIR_LOCK_FILE, access);
    lock->is_provisional = lock->fd < 0 && errno == ENOENT;
    if (lock->is_provisional)
        lock->fd = open_regular(lock->dir_fd, object_name(OBJECT_ROOT, 0).text, access);
}

static struct flock range_of(short type) {
    return (struct flock){.l_type = type, .l_start = LOCKED_BYTE, .l_len = 1};
}

/* A range lock is the kind that a file server's own programs and its clients share. A FUSE host may
 * lose one whenever the file is closed, so there a flock backs it up. On NFS and SMB a flock is a
 * range lock itself. */
static int lock_file(const struct dir_lock *lock, int fd, short type, vv_error *err) {
    struct flock range = range_of(type);
    if (fcntl(fd, F_OFD_SETLK, &range) < 0) {
        if (errno == EAGAIN || errno == EACCES) return vv_fail(err, -EBUSY, "in use");
        return vv_fail(err, -ENOLCK,
                       "its filesystem cannot lock a file (%s), so nothing would keep a second "
                       "writer out; turn locking on there, or only read the store",
                       strerror(errno));
    }
    const bool is_busy = lock->volume == VOLUME_UNKNOWN &&
                         flock(fd, (type == F_WRLCK ? LOCK_EX : LOCK_SH) | LOCK_NB) < 0 &&
                         errno == EWOULDBLOCK;
    return is_busy ? vv_fail(err, -EBUSY, "in use") : 0;
}

static int require_server_locks(const struct dir_lock *lock, vv_error *err) {
    struct stat dir;
    if (lock->volume != VOLUME_NETWORK || fstat(lock->dir_fd, &dir) < 0 ||
        !mount_table_keeps_locks_local(dir.st_dev))
        return 0;
    return vv_fail(err, -ENOLCK,
                   "its share keeps locks from the server, so nothing would keep a second writer "
                   "out; mount that without nolock, local_lock and nobrl, or only read the store");
}

/* ---- Proof that a process may write ---- */

int dir_lock_open_proof(int dir_fd) {
    const int fd = open_regular(dir_fd, DIR_LOCK_FILE, O_RDWR);
    if (fd >= 0 || errno != ENOENT) return fd;
    return open_regular(dir_fd, object_name(OBJECT_ROOT, 0).text, O_RDWR);
}

static bool is_named(int dir_fd, const char *name, const struct statx *file) {
    struct stat named;
    return fstatat(dir_fd, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           named.st_ino == file->stx_ino &&
           named.st_dev == makedev(file->stx_dev_major, file->stx_dev_minor);
}

bool dir_lock_is_proof(int dir_fd, int fd) {
    struct statx file; /* Without a sync, since it may lie in the very mount that we serve. */
    return fd >= 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR &&
           statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &file) == 0 &&
           (is_named(dir_fd, DIR_LOCK_FILE, &file) ||
            is_named(dir_fd, object_name(OBJECT_ROOT, 0).text, &file));
}

/* ---- Fencing tokens ---- */

static int read_token(const struct dir_lock *lock, struct fencing_token *out, vv_error *err) {
    *out = (struct fencing_token){0};
    /* Without its cached page, the read has to go to the server. */
    if (lock->volume != VOLUME_LOCAL) (void)posix_fadvise(lock->fd, 0, 0, POSIX_FADV_DONTNEED);
    if (TEMP_FAILURE_RETRY(pread(lock->fd, out->text, sizeof out->text - 1, 0)) >= 0) return 0;
    return vv_fail_errno(err, "read " DIR_LOCK_FILE);
}

static int write_token(const struct dir_lock *lock, const struct fencing_token *token,
                       vv_error *err) {
    if (TEMP_FAILURE_RETRY(pwrite(lock->fd, token->text, strlen(token->text), 0)) >= 0 &&
        (lock->volume == VOLUME_LOCAL || fdatasync(lock->fd) == 0))
        return 0;
    if (errno == EDQUOT) errno = ENOSPC;
    return vv_fail_errno(err, "write " DIR_LOCK_FILE);
}

int dir_lock_check(const struct dir_lock *lock, vv_error *err) {
    if (!lock->is_lost) return 0;
    return vv_fail(err, -EIO,
                   "this process has lost the store's lock, and another may be writing to it; "
                   "unmount, and mount it again");
}

/* NFSv4 fails the read once it knows that the lock has gone. Elsewhere only the token tells. */
static int compare_token(struct dir_lock *lock, vv_error *err) {
    struct fencing_token found;
    if (read_token(lock, &found, err) < 0 || strcmp(found.text, lock->token.text) != 0)
        lock->is_lost = true;
    return dir_lock_check(lock, err);
}

static int create_file(struct dir_lock *lock, vv_error *err) {
    const int fd = volume_create_file(lock->dir_fd, DIR_LOCK_FILE);
    if (fd < 0 && errno == EEXIST)
        return vv_fail(err, -EBUSY, "in use by another process, which has just opened it");
    if (fd < 0) {
        if (errno == EDQUOT) errno = ENOSPC;
        return vv_fail_errno(err, "create " DIR_LOCK_FILE);
    }
    if (lock_file(lock, fd, F_WRLCK, err) < 0) {
        close(fd);
        return vv_error_code(err);
    }
    close_file(lock);
    lock->fd = fd;
    lock->is_provisional = false;
    return 0;
}

static int store_token_locked(struct dir_lock *lock, vv_error *err) {
    if (lock->has_token) return 0;
    struct fencing_token ours;
    (void)snprintf(ours.text, sizeof ours.text, HELD " %016" PRIx64 "\n", env_system_new_id());
    if ((lock->is_provisional && create_file(lock, err) < 0) || compare_token(lock, err) < 0)
        return vv_error_code(err);
    const int status = write_token(lock, &ours, err);
    vv_error ignored;
    if (status < 0) {
        (void)read_token(lock, &lock->token, &ignored); /* The next try must know what it left. */
        return status;
    }
    lock->token = ours;
    lock->has_token = true;
    return 0;
}

int dir_lock_confirm(struct dir_lock *lock, vv_error *err) {
    if (dir_lock_check(lock, err) < 0) return vv_error_code(err);
    if (lock->has_token) return lock->volume == VOLUME_LOCAL ? 0 : compare_token(lock, err);
    pthread_mutex_lock(&lock->token_mu);
    const int status = store_token_locked(lock, err);
    pthread_mutex_unlock(&lock->token_mu);
    return status;
}

bool dir_lock_has_unfenced_writer(const struct dir_lock *lock) {
    return !lock->has_token && strncmp(lock->token.text, HELD, strlen(HELD)) == 0;
}

/* On a network share, cached attributes could hide what an unfenced writer goes on to do. So there
 * it is fenced before we read anything. */
static int fence_last_writer(struct dir_lock *lock, vv_error *err) {
    const bool is_urgent = lock->volume != VOLUME_LOCAL && dir_lock_has_unfenced_writer(lock);
    const int status = is_urgent ? dir_lock_confirm(lock, err) : 0;
    return status == -ENOSPC ? 0 : status; /* The first change tries again, with the reserve. */
}

/* ---- Taking and letting go ---- */

static bool has_only_readers(const struct dir_lock *lock) {
    struct flock range = range_of(F_WRLCK);
    return lock->fd >= 0 && fcntl(lock->fd, F_OFD_GETLK, &range) == 0 && range.l_type == F_RDLCK;
}

static struct process_name name_reader(const struct dir_lock *lock) {
    const pid_t pid = holders_find_opener(lock->fd);
    return pid ? process_name(pid) : (struct process_name){"another process"};
}

static int fail_busy(const struct dir_lock *lock, vv_error *err) {
    /* Readers leave no note, and any that is there is a killed writer's. */
    if (has_only_readers(lock))
        return vv_fail(err, -EBUSY, "in use by %s, which is reading it", name_reader(lock).text);
    char note[MAX_NOTE] = "";
    const int fd = open_regular(lock->dir_fd, DIR_LOCK_NOTE, O_RDONLY);
    const bool has_note = fd >= 0 && read(fd, note, sizeof note - 1) > 0;
    if (fd >= 0) close(fd);
    return vv_fail(err, -EBUSY, "in use by %s", has_note ? note : "another process");
}

static int try_taking(struct dir_lock *lock, enum dir_lock_kind kind, vv_error *err) {
    /* This one stays on our machine. Release 0.1.0 takes no other. */
    const bool is_busy =
        flock(lock->dir_fd, (kind == DIR_LOCK_READER ? LOCK_SH : LOCK_EX) | LOCK_NB) < 0 &&
        errno == EWOULDBLOCK;
    const bool writes = kind == DIR_LOCK_WRITER;
    open_file(lock, kind == DIR_LOCK_READER ? O_RDONLY : O_RDWR);
    if (lock->fd < 0 && kind == DIR_LOCK_SOLE_READER) open_file(lock, O_RDONLY);
    if (is_busy) return vv_fail(err, -EBUSY, "in use");
    if (lock->fd < 0)
        return writes && !lock->is_provisional ? vv_fail_errno(err, "open " DIR_LOCK_FILE) : 0;
    const int status = lock_file(lock, lock->fd, writes ? F_WRLCK : F_RDLCK, err);
    if (status == -EBUSY || (status < 0 && writes)) return status;
    if (!lock->is_provisional) return read_token(lock, &lock->token, err);
    const bool is_outdated = faccessat(lock->dir_fd, DIR_LOCK_FILE, F_OK, 0) == 0;
    return is_outdated ? vv_fail(err, -EBUSY, "in use") : 0;
}

int dir_lock_take(struct dir_lock *lock, enum dir_lock_kind kind, uint32_t wait_ms, vv_error *err) {
    const bool writes = kind == DIR_LOCK_WRITER;
    lock->kind = kind;
    if (writes && require_server_locks(lock, err) < 0) return vv_error_code(err);
    const int64_t deadline = thread_now_ns() + wait_ms * VV_NS_PER_MS;
    while (try_taking(lock, kind, err) < 0) {
        if (err->code != -EBUSY) return vv_error_code(err);
        if (thread_now_ns() >= deadline) return fail_busy(lock, err);
        close_file(lock);
        thread_sleep_ms(RETRY_MS);
    }
    return writes ? fence_last_writer(lock, err) : 0;
}

int dir_lock_upgrade(struct dir_lock *lock, vv_error *err) {
    if (lock->kind != DIR_LOCK_SOLE_READER || lock->fd < 0 ||
        (fcntl(lock->fd, F_GETFL) & O_ACCMODE) != O_RDWR)
        return vv_fail(err, -EROFS, "its disk or its permissions allow only reading");
    if (require_server_locks(lock, err) < 0) return vv_error_code(err);
    int status = lock_file(lock, lock->fd, F_WRLCK, err);
    if (status == -EBUSY) status = vv_fail(err, status, "in use by a reader on another machine");
    if (status == 0) status = fence_last_writer(lock, err);
    vv_error ignored;
    if (status < 0) (void)lock_file(lock, lock->fd, F_RDLCK, &ignored);
    return status;
}

void dir_lock_destroy(struct dir_lock *lock) {
    vv_error ignored;
    if (lock->has_token && dir_lock_confirm(lock, &ignored) == 0) {
        memcpy(lock->token.text, FREE, strlen(FREE));
        (void)write_token(lock, &lock->token, &ignored);
    }
    close_file(lock);
    pthread_mutex_destroy(&lock->token_mu);
}

void dir_lock_write_note(const struct dir_lock *lock, int fd, const char *purpose) {
    char host[HOST_NAME_MAX + 1];
    dprintf(fd, "process %ld", (long)getpid());
    if (lock->volume != VOLUME_LOCAL && gethostname(host, sizeof host) == 0)
        dprintf(fd, " on %s", host);
    if (purpose) dprintf(fd, ", %s", purpose);
}
