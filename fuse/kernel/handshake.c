#include "fuse/kernel/handshake.h"

#include <errno.h>
#include <linux/fuse.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "fuse/kernel/mount_context.h"

/* Earlier kernels keep a page that was read during a write that bypassed the cache. No flag of the
 * protocol says which kind we have. */
#define FIRST_COHERENT_LINUX "6.19"
/* Earlier kernels may not zero the rest of a file's last page when they are handed its content. */
#define FIRST_PREFILLED_LINUX "6.11"

enum {
    MAX_BACKGROUND = 64, /* Read-ahead and releases in flight. */
    /* Whole chunks, and less than the 256 pages to which the kernel limits a request. */
    MAX_WRITE_BYTES = 512 << 10,
};

static _Thread_local bool is_answering_init; /* This thread's next reply is INIT's. */

/* Edits the reply to INIT on its way out, to set what libfuse 3.14 has no option for. */
static void alter(struct fuse_init_out *reply) {
    /* We clear setuid bits (caller.h), so the kernel need not ask for a file's capabilities
     * before every write. One too old to know the flag ignores it. */
    reply->flags |= FUSE_HANDLE_KILLPRIV_V2;
    /* A buffer that starts within a page spans one more. Without room for it the kernel would cut
     * a long write within chunks, and a commit there stores some pages twice. */
    reply->max_pages++;
}

static ssize_t send_reply(int fd, struct iovec *parts, int count, void *mnt) {
    (void)mnt;
    if (is_answering_init && count > 1) alter(parts[1].iov_base);
    is_answering_init = false;
    return writev(fd, parts, count);
}

static ssize_t read_request(int fd, void *buffer, size_t len, void *mnt) {
    (void)mnt;
    const ssize_t got = read(fd, buffer, len);
    /* The kernel says this, and not ENODEV, when an unmount overtakes a request on its way to us.
     * libfuse would take it for a failure. */
    if (got < 0 && errno == ECONNABORTED) errno = ENODEV;
    return got;
}

int handshake_prepare(struct fuse_session *session, int fd, vv_error *err) {
    const struct fuse_custom_io io = {.writev = send_reply, .read = read_request};
    return fuse_session_custom_io(session, &io, fd) < 0 ? vv_fail_memory(err) : 0;
}

static bool is_linux_at_least(const char *release) {
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, release) >= 0;
}

void handshake_answer(void *mnt, struct fuse_conn_info *connection) {
    struct mount_context *const s = mnt;
    s->may_bypass_cache = is_linux_at_least(FIRST_COHERENT_LINUX);
    s->may_prefill = !fs_is_follower(s->root.fs) && is_linux_at_least(FIRST_PREFILLED_LINUX);
    is_answering_init = true;
    const unsigned wanted = FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_EXPORT_SUPPORT | FUSE_CAP_POSIX_ACL |
                            /* A default ACL overrides the umask. */
                            FUSE_CAP_DONT_MASK;
    const unsigned unwanted =
        /* This would drop a file's cached pages after each of the kernel's own writes. A follower
         * makes no writes, and has no other way to hear of the writer's. */
        (fs_is_follower(s->root.fs) ? 0 : FUSE_CAP_AUTO_INVAL_DATA) |
        /* Without this, attributes come with all of a listing, not just its first piece. */
        FUSE_CAP_READDIRPLUS_AUTO |
        /* This one's rules for clearing setuid bits are not ext4's. */
        FUSE_CAP_HANDLE_KILLPRIV |
        /* Without this, every truncation is a SETATTR. */
        FUSE_CAP_ATOMIC_O_TRUNC;
    connection->want = (connection->want | (wanted & connection->capable)) & ~unwanted;
    connection->max_background = MAX_BACKGROUND;
    connection->max_write = MAX_WRITE_BYTES;
}
