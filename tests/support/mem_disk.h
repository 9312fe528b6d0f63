/* The disk under mem_env.h: what is visible, what is durable, and what a power cut makes of the
 * difference. It takes no lock, and aborts if memory runs out. */
#pragma once

#include "base/vec.h"
#include "tests/support/mem_env.h"
#include "tests/support/rng.h"

struct mem_write {
    size_t offset;
    size_t len;
};

struct mem_object {
    char *name;
    struct buf bytes;
    size_t durable_len;
    VEC(struct mem_write) unsynced;
    bool visible;
    bool name_durable;
    unsigned open_count;
};

struct mem_disk {
    /* Oldest first. Of those with one name, at most one is visible and at most one durable. */
    VEC(struct mem_object *) objects;
};

void mem_disk_free(struct mem_disk *disk);
struct mem_object *mem_disk_find(const struct mem_disk *disk, const char *name);

/* Hides any visible object of that name. */
struct mem_object *mem_disk_create(struct mem_disk *disk, const char *name);

void mem_disk_sync_name(struct mem_disk *disk, const char *name);
void mem_disk_sync_names(struct mem_disk *disk);
void mem_disk_lose_power(struct mem_disk *disk, enum mem_loss loss, struct rng *rng);

void mem_object_append(struct mem_object *object, vv_slice data);
void mem_object_sync(struct mem_object *object);
void mem_object_fail_sync(struct mem_object *object, struct rng *rng);
