#include "fuse/kernel/latencies.h"

#include <stdatomic.h>

#include "base/macros.h"
#include "fuse/kernel/protocol.h"

enum request_kind request_kind_of(const void *request) {
    static const enum request_kind kinds[] = {
        [FUSE_LOOKUP] = REQUEST_LOOKUP,       [FUSE_GETATTR] = REQUEST_GETATTR,
        [FUSE_SETATTR] = REQUEST_SETATTR,     [FUSE_GETXATTR] = REQUEST_XATTR,
        [FUSE_SETXATTR] = REQUEST_XATTR,      [FUSE_LISTXATTR] = REQUEST_XATTR,
        [FUSE_REMOVEXATTR] = REQUEST_XATTR,   [FUSE_READDIR] = REQUEST_READDIR,
        [FUSE_READDIRPLUS] = REQUEST_READDIR, [FUSE_CREATE] = REQUEST_CREATE,
        [FUSE_MKNOD] = REQUEST_CREATE,        [FUSE_MKDIR] = REQUEST_CREATE,
        [FUSE_SYMLINK] = REQUEST_CREATE,      [FUSE_LINK] = REQUEST_CREATE,
        [FUSE_UNLINK] = REQUEST_REMOVE,       [FUSE_RMDIR] = REQUEST_REMOVE,
        [FUSE_RENAME] = REQUEST_RENAME,       [FUSE_RENAME2] = REQUEST_RENAME,
        [FUSE_OPEN] = REQUEST_OPEN,           [FUSE_OPENDIR] = REQUEST_OPEN,
        [FUSE_READ] = REQUEST_READ,           [FUSE_WRITE] = REQUEST_WRITE,
        [FUSE_FLUSH] = REQUEST_CLOSE,         [FUSE_FSYNC] = REQUEST_FSYNC,
        [FUSE_FSYNCDIR] = REQUEST_FSYNC,      [OPCODE_SYNCFS] = REQUEST_FSYNC,
        [OPCODE_TMPFILE] = REQUEST_CREATE,    [OPCODE_STATX] = REQUEST_GETATTR,
    };
    const uint32_t opcode = ((const struct fuse_in_header *)request)->opcode;
    return opcode < VV_COUNT(kinds) ? kinds[opcode] : REQUEST_OTHER;
}

const char *request_kind_name(enum request_kind kind) {
    static const char *const names[REQUEST_KINDS] = {
        [REQUEST_OTHER] = "other",     [REQUEST_LOOKUP] = "lookup", [REQUEST_GETATTR] = "getattr",
        [REQUEST_SETATTR] = "setattr", [REQUEST_XATTR] = "xattr",   [REQUEST_READDIR] = "readdir",
        [REQUEST_CREATE] = "create",   [REQUEST_REMOVE] = "remove", [REQUEST_RENAME] = "rename",
        [REQUEST_OPEN] = "open",       [REQUEST_READ] = "read",     [REQUEST_WRITE] = "write",
        [REQUEST_CLOSE] = "close",     [REQUEST_FSYNC] = "fsync",
    };
    return names[kind];
}

void latency_add(struct latency *latency, uint64_t ns) {
    unsigned bucket = 0;
    while (bucket + 1 < LATENCY_BUCKETS && ns > (uint64_t)VV_NS_PER_US << bucket) bucket++;
    atomic_fetch_add_explicit(&latency->counts[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&latency->total_ns, ns, memory_order_relaxed);
}
