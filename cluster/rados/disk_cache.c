#include "cluster/rados/disk_cache.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#define BYTES_PER_SLOT (8 * VV_KIB)
#define MAX_SLOTS (UINT64_C(1) << 21) /* 48 MiB of memory. */

struct slot {
    uint64_t key;
    uint64_t position; /* Counts on through every turn of the ring. */
    uint64_t checksum; /* Also tells when the bytes have been overwritten, or are not there yet. */
};

struct disk_cache {
    int fd;
    uint64_t bytes;
    size_t slot_count;
    pthread_mutex_t mu; /* Guards the rest. */
    uint64_t head;
    struct slot slots[];
};

int disk_cache_open(const char *dir, uint64_t bytes, struct disk_cache **out, vv_error *err) {
    const size_t slot_count = (size_t)VV_MIN(bytes / BYTES_PER_SLOT + 1, MAX_SLOTS);
    const int fd = open(dir, O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        return vv_fail(err, -EINVAL, "cannot keep a cache in %s: %s; choose another directory", dir,
                       strerror(errno));
    }
    struct disk_cache *const c = calloc(1, sizeof *c + slot_count * sizeof(struct slot));
    if (!c) {
        close(fd);
        return vv_fail_memory(err);
    }
    c->fd = fd;
    c->bytes = bytes;
    c->slot_count = slot_count;
    pthread_mutex_init(&c->mu, NULL);
    *out = c;
    return 0;
}

void disk_cache_close(struct disk_cache *c) {
    if (!c) return;
    close(c->fd);
    pthread_mutex_destroy(&c->mu);
    free(c);
}

static uint64_t key_of(uint64_t object, uint64_t offset, size_t len) {
    const uint64_t parts[] = {object, offset, len};
    return XXH3_64bits(parts, sizeof parts);
}

bool disk_cache_get(struct disk_cache *c, uint64_t object, uint64_t offset, void *out, size_t len) {
    const uint64_t key = key_of(object, offset, len);
    pthread_mutex_lock(&c->mu);
    const struct slot slot = c->slots[key % c->slot_count];
    const bool is_kept = slot.key == key && c->head - slot.position <= c->bytes;
    pthread_mutex_unlock(&c->mu);
    return is_kept && pread(c->fd, out, len, (off_t)(slot.position % c->bytes)) == (ssize_t)len &&
           XXH3_64bits_withSeed(out, len, object ^ offset) == slot.checksum;
}

void disk_cache_put(struct disk_cache *c, uint64_t object, uint64_t offset, vv_slice bytes) {
    if (bytes.len > c->bytes) return;
    struct slot slot = {.key = key_of(object, offset, bytes.len),
                        .checksum = XXH3_64bits_withSeed(bytes.ptr, bytes.len, object ^ offset)};
    pthread_mutex_lock(&c->mu);
    const uint64_t left = c->bytes - c->head % c->bytes;
    slot.position = c->head + (bytes.len > left ? left : 0);
    c->head = slot.position + bytes.len;
    c->slots[slot.key % c->slot_count] = slot;
    pthread_mutex_unlock(&c->mu);
    (void)!pwrite(c->fd, bytes.ptr, bytes.len, (off_t)(slot.position % c->bytes));
}

void disk_cache_drop(struct disk_cache *c) {
    (void)!ftruncate(c->fd, 0);
}
