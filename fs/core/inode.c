#include "fs/core/inode.h"

#include <stdlib.h>

#include "fs/core/fs_state.h"
#include "fs/core/write_buffer.h"

enum {
    MAX_UNUSED = 1 << 16, /* About 16 MiB. */
    BUCKETS = 1 << 16,    /* Ids are handed out in sequence, so their low bits are a fair hash. */
};

struct inode_cache {
    pthread_mutex_t mu;
    struct link unused; /* Least recently used first. */
    size_t unused_count;
    struct inode *buckets[BUCKETS];
};

struct inode_cache *inode_cache_new(void) {
    struct inode_cache *cache = calloc(1, sizeof *cache);
    if (!cache) return NULL;
    pthread_mutex_init(&cache->mu, NULL);
    list_init(&cache->unused);
    return cache;
}

void inode_forget_openers(struct inode *inode) {
    for (size_t i = 0; i < inode->openers.len; i++) free(inode->openers.at[i].actor);
    VEC_FREE(&inode->openers);
}

static void inode_free(struct inode *inode) {
    inode_forget_openers(inode);
    write_buffer_free(inode->write_buffer);
    uncached_clear(&inode->uncached);
    pthread_mutex_destroy(&inode->mu);
    free(inode);
}

void inode_cache_free(struct inode_cache *cache) {
    if (!cache) return;
    for (size_t i = 0; i < BUCKETS; i++) {
        for (struct inode *inode = cache->buckets[i], *next; inode; inode = next) {
            next = inode->next_in_bucket;
            inode_free(inode);
        }
    }
    pthread_mutex_destroy(&cache->mu);
    free(cache);
}

/* Where the inode is linked into its bucket, or else the bucket's end. */
static struct inode **slot_locked(const struct fs *tree, uint64_t id) {
    /* Branches have the same ids, so each starts at a bucket of its own. */
    const uint64_t offset = ((uintptr_t)tree * UINT64_C(0x9e3779b97f4a7c15)) >> 48;
    struct inode **slot = &tree->inodes->buckets[(id + offset) % BUCKETS];
    while (*slot && ((*slot)->id != id || (*slot)->tree != tree)) slot = &(*slot)->next_in_bucket;
    return slot;
}

static struct inode *inode_new(struct fs *tree, uint64_t id) {
    struct inode *inode = calloc(1, sizeof *inode);
    if (!inode) return NULL;
    inode->tree = tree;
    inode->id = id;
    inode->refs = 1;
    list_init(&inode->unused);
    list_init(&inode->dirty);
    pthread_mutex_init(&inode->mu, NULL);
    return inode;
}

static struct inode *find_and_lock(struct fs *fs, uint64_t id, bool add_if_missing) {
    struct inode_cache *const cache = fs->inodes;
    pthread_mutex_lock(&cache->mu);
    struct inode **slot = slot_locked(fs, id);
    struct inode *inode = *slot;
    if (!inode) {
        if (add_if_missing) inode = *slot = inode_new(fs, id);
    } else if (inode->refs++ == 0) {
        list_remove(&inode->unused);
        cache->unused_count--;
    }
    fs->referenced_inodes += inode && inode->refs == 1;
    pthread_mutex_unlock(&cache->mu);
    if (inode) pthread_mutex_lock(&inode->mu);
    return inode;
}

void inode_ref(struct fs *fs, struct inode *inode) {
    pthread_mutex_lock(&fs->inodes->mu);
    VV_ASSERT(inode->refs > 0);
    inode->refs++;
    pthread_mutex_unlock(&fs->inodes->mu);
}

void inode_unref(struct fs *fs, struct inode *inode) {
    struct inode_cache *cache = fs->inodes;
    struct inode *evicted = NULL;
    pthread_mutex_lock(&cache->mu);
    VV_ASSERT(inode->refs > 0);
    if (--inode->refs == 0) {
        inode->tree->referenced_inodes--;
        list_append(&cache->unused, &inode->unused);
        if (++cache->unused_count > MAX_UNUSED) {
            evicted = VV_CONTAINER(cache->unused.next, struct inode, unused);
            list_remove(&evicted->unused);
            cache->unused_count--;
            *slot_locked(evicted->tree, evicted->id) = evicted->next_in_bucket;
        }
    }
    pthread_mutex_unlock(&cache->mu);
    if (evicted) inode_free(evicted);
}

/* An unmount asks this of every branch, and most are idle. */
bool inode_list_referenced(struct fs *fs, inode_ids *out) {
    bool has_all = true;
    pthread_mutex_lock(&fs->inodes->mu);
    for (size_t i = 0; i < BUCKETS && fs->referenced_inodes > 0; i++)
        for (const struct inode *at = fs->inodes->buckets[i]; at; at = at->next_in_bucket)
            if (at->refs > 0 && at->tree == fs && !VEC_PUSH(out, at->id)) has_all = false;
    pthread_mutex_unlock(&fs->inodes->mu);
    return has_all;
}

void inode_cache_drop_tree(struct fs *tree) {
    struct inode_cache *const cache = tree->inodes;
    pthread_mutex_lock(&cache->mu);
    for (size_t i = 0; i < BUCKETS; i++) {
        for (struct inode **slot = &cache->buckets[i]; *slot;) {
            struct inode *const inode = *slot;
            if (inode->tree != tree) {
                slot = &inode->next_in_bucket;
                continue;
            }
            *slot = inode->next_in_bucket;
            list_remove(&inode->unused);
            cache->unused_count -= inode->refs == 0;
            inode_free(inode);
        }
    }
    pthread_mutex_unlock(&cache->mu);
}

bool inode_list_add(inode_list *list, const struct inode *inode) {
    if (!VEC_RESERVE(list, list->len + 1)) return false;
    list->at[list->len++] = (struct listed_inode){fs_branch_hold(inode->tree), inode->id};
    return true;
}

void inode_list_free(inode_list *list) {
    for (size_t i = 0; i < list->len; i++) fs_branch_release(list->at[i].tree);
    VEC_FREE(list);
}

static int load_locked(struct fs *fs, struct inode *inode) {
    vv_error err;
    const int found = rows_get_attr(&fs->rows, fs_live(inode->id), &inode->attr, &err);
    if (found < 0) return fs_fault(fs, fs_live(inode->id), &err);
    if (found == 0) return -ESTALE;
    inode->is_loaded = true;
    inode->saved_size = inode->attr.size;
    return 0;
}

int inode_lock_new(struct fs *fs, uint64_t id, struct inode **out) {
    *out = find_and_lock(fs, id, true);
    return *out ? 0 : -ENOMEM;
}

int inode_lock(struct fs *fs, uint64_t id, struct inode **out) {
    if (fs->state == TREE_IS_DELETED) return -ESTALE;
    struct inode *inode = find_and_lock(fs, id, true);
    if (!inode) return -ENOMEM;
    const int rc = inode->is_loaded && !fs->is_follower ? 0 : load_locked(fs, inode);
    if (rc < 0) {
        inode_unlock(fs, inode);
        return rc;
    }
    *out = inode;
    return 0;
}

struct inode *inode_lock_if_cached(struct fs *fs, uint64_t id) {
    return find_and_lock(fs, id, false);
}

void inode_unlock(struct fs *fs, struct inode *inode) {
    pthread_mutex_unlock(&inode->mu);
    inode_unref(fs, inode);
}

/* Returns the lowest of the ids that is above `after`, or 0. */
static uint64_t next_id(const uint64_t ids[static INODE_SET_MAX], uint64_t after) {
    uint64_t next = 0;
    for (size_t i = 0; i < INODE_SET_MAX; i++)
        if (ids[i] > after && (next == 0 || ids[i] < next)) next = ids[i];
    return next;
}

int inode_set_lock(struct fs *fs, const uint64_t ids[static INODE_SET_MAX], struct inode_set *out) {
    out->count = 0;
    for (uint64_t id = next_id(ids, 0); id; id = next_id(ids, id)) {
        const int rc = inode_lock(fs, id, &out->inodes[out->count]);
        if (rc < 0) {
            inode_set_unlock(fs, out);
            return rc;
        }
        out->count++;
    }
    return 0;
}

struct inode *inode_set_find(const struct inode_set *set, uint64_t id) {
    for (size_t i = 0; i < set->count; i++)
        if (set->inodes[i]->id == id) return set->inodes[i];
    return NULL;
}

void inode_set_unlock(struct fs *fs, struct inode_set *set) {
    while (set->count > 0) inode_unlock(fs, set->inodes[--set->count]);
}

int inode_get_attr(struct fs *fs, struct fs_ref file, struct fs_attr *out) {
    if (file.as_of != VARVE_PRESENT) {
        vv_error err;
        const int found = rows_get_attr(&fs->rows, file, out, &err);
        if (found < 0) return fs_fault(fs, file, &err);
        return found ? 0 : -ESTALE;
    }
    struct inode *inode;
    const int rc = inode_lock(fs, file.id, &inode);
    if (rc < 0) return rc;
    *out = inode_shown_attr(inode);
    inode_unlock(fs, inode);
    return 0;
}
