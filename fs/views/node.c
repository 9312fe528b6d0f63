#include "fs/views/node.h"

#include <openssl/sha.h>
#include <unistd.h>

#include "base/endian.h"
#include "base/macros.h"

/* No faster hash will do: whoever could give a file another's id could read its cached pages. */
static uint64_t hash_piece(uint64_t parent, vv_slice piece) {
    uint8_t input[sizeof parent + FS_MAX_NAME];
    store_u64(input, parent);
    memcpy(input + sizeof parent, piece.ptr, piece.len);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    return load_u64(SHA256(input, sizeof parent + piece.len, digest)) % NODE_HASH_LIMIT;
}

uint64_t node_hash_bytes(uint64_t parent, vv_slice bytes) {
    for (; bytes.len > FS_MAX_NAME; bytes = slice_from(bytes, FS_MAX_NAME))
        parent = hash_piece(parent, slice_of(bytes.ptr, FS_MAX_NAME));
    return hash_piece(parent, bytes);
}

uint64_t node_hash(uint64_t parent, const char *name) {
    return node_hash_bytes(parent, slice_of(name, strlen(name)));
}

struct fs_attr node_synthetic_attr(uint32_t mode, int64_t time) {
    const struct timespec when = {time / VV_NS_PER_S, time % VV_NS_PER_S};
    return (struct fs_attr){.mode = mode,
                            .nlink = 1,
                            .uid = getuid(),
                            .gid = getgid(),
                            .atime = when,
                            .mtime = when,
                            .ctime = when};
}
