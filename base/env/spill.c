#include "base/env/spill.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/env/directory.h"
#include "base/env/mount_table.h"
#include "base/env/system.h"
#include "base/frame.h"
#include "base/vec.h"

enum medium {
    IN_STORE,
    IN_TEMPORARY_DIR,
    IN_MEMORY,
};

enum {
    COMPRESSION_LEVEL = 1
};

struct block {
    enum medium medium;
    uint32_t size;
    uint64_t offset; /* Counts through all media, so that no two frames share a nonce. */
    uint8_t *bytes;  /* In memory, until it is read. */
};

struct spill {
    struct env *env;
    struct spill_limits limits;
    struct frame_key key;
    enum medium medium; /* For the next block. One that has failed is not tried again. */
    struct spill_file {
        int fd;
        uint64_t start; /* The offset of its first block. */
    } files[IN_MEMORY];
    uint64_t end;
    VEC(struct block) blocks;
    struct buf compressed;
    struct buf frame;
};

static _Atomic uint64_t bytes_in_memory;

const char *spill_temporary_dir(void) {
    const char *const chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

int spill_open(struct env *env, struct spill_limits limits, struct spill **out, vv_error *err) {
    struct spill *const s = malloc(sizeof *s);
    if (!s) return vv_fail_memory(err);
    *s = (struct spill){
        .env = env, .limits = limits, .key.is_encrypted = true, .files = {{.fd = -1}, {.fd = -1}}};
    env_system_random(NULL, &s->key.cipher_key, sizeof s->key.cipher_key);
    *out = s;
    return 0;
}

static void release(struct block *block) {
    if (block->bytes) bytes_in_memory -= block->size;
    free(block->bytes);
    block->bytes = NULL;
}

void spill_close(struct spill *spill) {
    if (!spill) return;
    for (size_t i = 0; i < VV_COUNT(spill->files); i++)
        if (spill->files[i].fd >= 0) close(spill->files[i].fd);
    for (size_t i = 0; i < spill->blocks.len; i++) release(&spill->blocks.at[i]);
    cipher_key_wipe(&spill->key.cipher_key);
    VEC_FREE(&spill->blocks);
    buf_free(&spill->compressed);
    buf_free(&spill->frame);
    free(spill);
}

size_t spill_count(const struct spill *spill) {
    return spill->blocks.len;
}

/* ---- Writing ---- */

static int is_varve_mount_above(void *dir, const struct mount_entry *mount) {
    const char *const path = dir;
    const size_t len = strlen(mount->dir);
    return mount->is_varve && strncmp(path, mount->dir, len) == 0 &&
           (!path[len] || path[len] == '/');
}

/* Not on a varve mount, which may be this daemon's own: it could hang there beyond killing. */
static int create_in_temporary_dir(void) {
    char dir[PATH_MAX];
    vv_error ignored;
    if (!memccpy(dir, spill_temporary_dir(), '\0', sizeof dir) ||
        mount_table_visit(MOUNT_TABLE_OWN, is_varve_mount_above, dir, &ignored) > 0)
        return -1;
    const int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) return -1;
    const int fd = volume_kind_of(dir_fd) == VOLUME_UNKNOWN ? -1 : volume_create_nameless(dir_fd);
    close(dir_fd);
    return fd;
}

static int create_file(const struct spill *s) {
    if (s->medium == IN_TEMPORARY_DIR) return create_in_temporary_dir();
    return s->env->ops->create_nameless ? s->env->ops->create_nameless(s->env) : -1;
}

static bool write_to_file(struct spill *s) {
    struct spill_file *const file = &s->files[s->medium];
    if (file->fd < 0) *file = (struct spill_file){create_file(s), s->end};
    struct statvfs disk;
    return file->fd >= 0 && fstatvfs(file->fd, &disk) == 0 &&
           disk.f_bavail * disk.f_frsize >= s->limits.keep_free_bytes &&
           pwrite(file->fd, s->frame.ptr, s->frame.len, (off_t)(s->end - file->start)) ==
               (ssize_t)s->frame.len;
}

static int keep_in_memory(const struct spill *s, struct block *block, vv_error *err) {
    if (bytes_in_memory + block->size > s->limits.memory_bytes)
        return vv_fail(err, -ENOSPC, "no room to sort in the store or in %s; free space on either",
                       spill_temporary_dir());
    VV_ASSERT(block->size > 0); /* A frame has a header. */
    block->bytes = malloc(block->size);
    if (!block->bytes) return vv_fail_memory(err);
    memcpy(block->bytes, s->frame.ptr, block->size);
    bytes_in_memory += block->size;
    return 0;
}

int spill_write(struct spill *spill, vv_slice block, vv_error *err) {
    struct frame frame = {0};
    if (!VEC_RESERVE(&spill->blocks, spill->blocks.len + 1)) return vv_fail_memory(err);
    if (codec_pack(block, COMPRESSION_LEVEL, &spill->compressed, &frame.payload, err) < 0)
        return vv_error_code(err);
    buf_clear(&spill->frame);
    frame_put(&spill->frame, &spill->key, spill->end, &frame);
    if (buf_check(&spill->frame, err) < 0) return vv_error_code(err);

    while (spill->medium != IN_MEMORY && !write_to_file(spill)) spill->medium++;
    struct block written = {spill->medium, (uint32_t)spill->frame.len, spill->end, NULL};
    spill->end += written.size;
    if (spill->medium == IN_MEMORY && keep_in_memory(spill, &written, err) < 0)
        return vv_error_code(err);
    spill->blocks.at[spill->blocks.len++] = written;
    return 0;
}

/* ---- Reading ---- */

static int read_frame(struct spill *s, struct block *block, vv_error *err) {
    buf_clear(&s->frame);
    uint8_t *const space = buf_extend(&s->frame, block->size);
    if (!space) return vv_fail_memory(err);
    if (block->medium == IN_MEMORY) {
        VV_ASSERT(block->bytes);
        memcpy(space, block->bytes, block->size);
        release(block);
        return 0;
    }
    const struct spill_file *const file = &s->files[block->medium];
    const ssize_t got = pread(file->fd, space, block->size, (off_t)(block->offset - file->start));
    return got < 0 ? vv_fail_errno(err, "read a temporary file") : 0;
}

int spill_read(struct spill *spill, size_t number, struct buf *out, vv_error *err) {
    struct block *const block = &spill->blocks.at[number];
    struct frame frame;
    if (read_frame(spill, block, err) < 0) return vv_error_code(err);
    if (!frame_check(&spill->key, block->offset, spill->frame.ptr, block->size, &frame))
        return vv_fail(err, -EIO, "a temporary file has been damaged");
    buf_clear(out);
    uint8_t *const space = buf_extend(out, frame.payload.raw_size);
    return space ? codec_unpack(&frame.payload, space, err) : vv_fail_memory(err);
}
