#include "fs/core/dirty_list.h"

#include <errno.h>

#include "base/thread.h"
#include "fs/core/fs_state.h"

/* Until commits show otherwise, assume the slowest compression. */
#define FIRST_NS_PER_PAGE (2 * VV_NS_PER_MS)

enum {
    COST_DECAY = 4 /* A quick commit lowers the cost by this fraction of the difference. */
};

void dirty_list_init(struct dirty_list *d) {
    d->ns_per_page = FIRST_NS_PER_PAGE;
    d->oldest_ns = INT64_MAX;
    pthread_mutex_init(&d->mu, NULL);
    pthread_cond_init(&d->changed, NULL);
    list_init(&d->inodes);
}

void dirty_list_destroy(struct dirty_list *d) {
    pthread_cond_destroy(&d->changed);
    pthread_mutex_destroy(&d->mu);
}

/* An alarm stays set when the list empties, or every short-lived file would cost a wake-up. */
static void set_alarm_locked(struct dirty_list *d) {
    if (d->alarm_ns != 0) return;
    d->alarm_ns = thread_now_ns() + DIRTY_ALARM_NS;
    pthread_cond_signal(&d->changed);
}

bool dirty_list_await_alarm(struct dirty_list *d, bool sets_alarm) {
    bool has_rung = false;
    pthread_mutex_lock(&d->mu);
    if (sets_alarm) set_alarm_locked(d);
    while (!has_rung && !d->is_alarm_cancelled) {
        if (d->alarm_ns == 0)
            pthread_cond_wait(&d->changed, &d->mu);
        else
            has_rung = !thread_wait_until(&d->changed, &d->mu, d->alarm_ns);
    }
    d->alarm_ns = 0;
    pthread_mutex_unlock(&d->mu);
    return has_rung;
}

void dirty_list_cancel_alarm(struct dirty_list *d) {
    pthread_mutex_lock(&d->mu);
    d->is_alarm_cancelled = true;
    pthread_cond_signal(&d->changed);
    pthread_mutex_unlock(&d->mu);
}

static struct inode *inode_at(struct link *link) {
    return VV_CONTAINER(link, struct inode, dirty);
}

static void update_oldest_locked(struct dirty_list *d) {
    d->oldest_ns = list_empty(&d->inodes) ? INT64_MAX : inode_at(d->inodes.next)->dirty_since_ns;
}

int dirty_list_add(struct fs *fs, struct inode *inode) {
    if (inode->write_buffer) return 0;
    struct dirty_list *const d = &fs->shared->dirty;
    inode->write_buffer = write_buffer_new(&fs->rows, &inode->attr, &d->totals);
    if (!inode->write_buffer) return -ENOMEM;
    inode_ref(fs, inode);
    pthread_mutex_lock(&d->mu);
    /* Checked under the lock, so that no inode joins after dirty_list_remove_tree. */
    const bool is_deleted = fs->state == TREE_IS_DELETED;
    if (!is_deleted) {
        inode->dirty_since_ns = thread_now_ns();
        list_append(&d->inodes, &inode->dirty);
        update_oldest_locked(d);
        set_alarm_locked(d);
    }
    pthread_mutex_unlock(&d->mu);
    if (is_deleted) dirty_list_remove(fs, inode);
    return is_deleted ? -ESTALE : 0;
}

void dirty_list_remove(struct fs *fs, struct inode *inode) {
    if (!inode->write_buffer) return;
    struct dirty_list *const d = &fs->shared->dirty;
    pthread_mutex_lock(&d->mu);
    list_remove(&inode->dirty);
    update_oldest_locked(d);
    pthread_mutex_unlock(&d->mu);
    write_buffer_free(inode->write_buffer);
    inode->write_buffer = NULL;
    inode_unref(fs, inode);
}

/* Returns 0 if the tree has none. */
static uint64_t first_id_of(struct fs *tree) {
    struct dirty_list *const d = &tree->shared->dirty;
    uint64_t id = 0;
    pthread_mutex_lock(&d->mu);
    for (struct link *at = d->inodes.next; !id && at != &d->inodes; at = at->next)
        if (inode_at(at)->tree == tree) id = inode_at(at)->id;
    pthread_mutex_unlock(&d->mu);
    return id;
}

void dirty_list_remove_tree(struct fs *tree) {
    for (uint64_t id; (id = first_id_of(tree)) != 0;) {
        struct inode *const inode = inode_lock_if_cached(tree, id);
        if (!inode) continue;
        dirty_list_remove(tree, inode);
        inode_unlock(tree, inode);
    }
}

bool dirty_list_get(struct dirty_list *d, const struct fs *tree, inode_list *out) {
    bool has_all = true;
    pthread_mutex_lock(&d->mu);
    for (struct link *at = d->inodes.next; at != &d->inodes; at = at->next)
        if ((!tree || inode_at(at)->tree == tree) && !inode_list_add(out, inode_at(at)))
            has_all = false;
    pthread_mutex_unlock(&d->mu);
    return has_all;
}

/* A commit of less than a chunk says little about the speed of compression, so it is ignored. Two
 * threads may overwrite each other's figure, which does no harm. */
void dirty_list_note_cost(struct dirty_list *d, size_t pages, int64_t ns) {
    if (pages < CHUNK_PAGES) return;
    const int64_t cost = ns / (int64_t)pages;
    const int64_t before = d->ns_per_page;
    d->ns_per_page = cost > before ? cost : before - (before - cost) / COST_DECAY;
}
