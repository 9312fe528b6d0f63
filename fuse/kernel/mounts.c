#include "fuse/kernel/mounts.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "fs/undo/delegation.h"
#include "fs/undo/quota_meter.h"
#include "fuse/kernel/mappings.h"
#include "fuse/kernel/mount_context.h"
#include "fuse/kernel/replies.h"
#include "table/system_tables.h"

#define PURGE_POLL_NS VV_NS_PER_S

/* For a reply on its way to the kernel, and the tick of the kernel's clock. */
#define EXPIRY_SLACK_NS (50 * VV_NS_PER_MS)

/* Has a cluster's read-only mount forget what a purge has erased. The master does not know of such
 * a mount, and so cannot tell it. */
struct purge_watch {
    uint64_t last_erasure; /* Only the thread uses it. */
    pthread_t thread;
    bool is_running;
    pthread_mutex_t mu;
    pthread_cond_t changed;
    bool is_stopping;
};

struct mounts {
    struct fs *fs;
    struct latencies latencies;
    struct delegation delegation;
    struct purge_watch watch;
    /* Held for reading while the kernel is notified, which may wait for requests. So a mount must
     * go on serving until mounts_remove has returned. */
    pthread_rwlock_t lock;
    struct link mounts; /* Oldest first. */
};

static struct mount_context *context_at(struct link *link) {
    return VV_CONTAINER(link, struct mount_context, link);
}

static bool is_present(const struct mount_context *mnt) {
    return views_is_live(mnt->views, FS_ROOT_ID);
}

static void *watch_purges(void *argument) {
    struct mounts *const all = argument;
    struct purge_watch *const w = &all->watch;
    pthread_mutex_lock(&w->mu);
    while (!w->is_stopping) {
        if (thread_wait_until(&w->changed, &w->mu, thread_now_ns() + PURGE_POLL_NS)) continue;
        pthread_mutex_unlock(&w->mu);
        vv_error ignored; /* The next poll finds the same change. */
        if (system_follow_erasures(fs_rows(all->fs)->db, &w->last_erasure, &ignored) > 0)
            mounts_invalidate_past(all);
        pthread_mutex_lock(&w->mu);
    }
    pthread_mutex_unlock(&w->mu);
    return NULL;
}

static int start_watching(struct mounts *all, vv_error *err) {
    struct purge_watch *const w = &all->watch;
    w->is_running = system_follow_erasures(fs_rows(all->fs)->db, &w->last_erasure, err) >= 0 &&
                    thread_start(&w->thread, "varve-purges", watch_purges, all, err) == 0;
    return w->is_running ? 0 : vv_error_code(err);
}

static void stop_watching(struct purge_watch *w) {
    pthread_mutex_lock(&w->mu);
    w->is_stopping = true;
    pthread_cond_signal(&w->changed);
    pthread_mutex_unlock(&w->mu);
    if (w->is_running) pthread_join(w->thread, NULL);
    pthread_cond_destroy(&w->changed);
    pthread_mutex_destroy(&w->mu);
}

int mounts_open(struct varve *db, struct mounts **out, vv_error *err) {
    struct mounts *const all = calloc(1, sizeof *all);
    if (!all) return vv_fail_memory(err);
    if (fs_open(db, &all->fs, err) < 0) {
        free(all);
        return vv_error_code(err);
    }
    quotas_set_meter(all->fs, quota_meter);
    pthread_rwlock_init(&all->lock, NULL);
    pthread_mutex_init(&all->watch.mu, NULL);
    pthread_cond_init(&all->watch.changed, NULL);
    list_init(&all->mounts);
    delegation_init(&all->delegation, all->fs);
    if (fs_is_follower(all->fs) && start_watching(all, err) < 0) {
        vv_error ignored;
        (void)mounts_close(all, &ignored);
        return vv_error_code(err);
    }
    *out = all;
    return 0;
}

int mounts_close(struct mounts *all, vv_error *err) {
    if (!all) return 0;
    VV_ASSERT(list_empty(&all->mounts));
    stop_watching(&all->watch);
    const int rc = fs_close(all->fs, err);
    delegation_destroy(&all->delegation);
    pthread_rwlock_destroy(&all->lock);
    free(all);
    return rc;
}

struct fs *mounts_fs(const struct mounts *all) {
    return all->fs;
}

struct latencies *mounts_latencies(struct mounts *all) {
    return &all->latencies;
}

struct delegation *mounts_delegation(struct mounts *all) {
    return &all->delegation;
}

void mounts_add(struct mounts *all, struct mount_context *mnt) {
    if (is_present(mnt)) mnt->delegation = &all->delegation;
    pthread_rwlock_wrlock(&all->lock);
    list_append(&all->mounts, &mnt->link);
    pthread_rwlock_unlock(&all->lock);
}

void mounts_remove(struct mounts *all, struct mount_context *mnt) {
    pthread_rwlock_wrlock(&all->lock);
    list_remove(&mnt->link);
    pthread_rwlock_unlock(&all->lock);
}

/* The newest counts, as the device of a mount that has just gone may have been reused. */
enum mount_kind mounts_kind_of(struct mounts *all, dev_t device) {
    enum mount_kind kind = MOUNT_NONE;
    pthread_rwlock_rdlock(&all->lock);
    for (struct link *at = all->mounts.next; at != &all->mounts; at = at->next)
        if (context_at(at)->device == device)
            kind = is_present(context_at(at)) ? MOUNT_PRESENT : MOUNT_PAST;
    pthread_rwlock_unlock(&all->lock);
    return kind;
}

static const struct mount_context *present_locked(struct mounts *all) {
    for (struct link *at = all->mounts.next; at != &all->mounts; at = at->next)
        if (is_present(context_at(at))) return context_at(at);
    return NULL;
}

void mounts_main_dir(struct mounts *all, char out[static PATH_MAX]) {
    pthread_rwlock_rdlock(&all->lock);
    const struct mount_context *chosen = present_locked(all);
    if (!chosen && !list_empty(&all->mounts)) chosen = context_at(all->mounts.next);
    (void)snprintf(out, PATH_MAX, "%s", chosen ? chosen->dir : "");
    pthread_rwlock_unlock(&all->lock);
}

int mounts_write_back(struct mounts *all, const char *path, vv_error *err) {
    char dir[PATH_MAX] = "";
    pthread_rwlock_rdlock(&all->lock);
    const struct mount_context *const present = present_locked(all);
    const dev_t device = present ? present->device : 0;
    if (present) (void)snprintf(dir, sizeof dir, "%s", present->dir);
    pthread_rwlock_unlock(&all->lock);
    return *dir ? mappings_write_back_below(all->fs, dir, device, path, err) : 0;
}

void mounts_sweep_held_times(struct mounts *all) {
    pthread_rwlock_rdlock(&all->lock);
    const struct mount_context *const present = present_locked(all);
    if (present) held_times_sweep(views_held_times(present->views));
    pthread_rwlock_unlock(&all->lock);
}

/* A notice fails only where the kernel has nothing cached, or the mount has gone. */
static void drop_inode(const struct mount_context *mnt, uint64_t id) {
    prefill_forget(mnt->prefill, id);
    (void)fuse_lowlevel_notify_inval_inode(mnt->session, id, 0, 0);
}

static void drop_open_node(void *mnt, uint64_t id) {
    drop_inode(mnt, id);
}

void mounts_invalidate_name(struct mounts *all, struct fs_name name) {
    pthread_rwlock_rdlock(&all->lock);
    const struct mount_context *const present = present_locked(all);
    if (present) {
        (void)fuse_lowlevel_notify_inval_entry(present->session, name.dir, name.name,
                                               strlen(name.name));
        drop_inode(present, name.dir);
    }
    pthread_rwlock_unlock(&all->lock);
}

void mounts_invalidate_inode(struct mounts *all, uint64_t id) {
    pthread_rwlock_rdlock(&all->lock);
    const struct mount_context *const present = present_locked(all);
    if (present) mappings_invalidate(present, id);
    pthread_rwlock_unlock(&all->lock);
}

/* We keep no record of which nodes of the past the kernel holds. But it reaches their pages only
 * through open handles, which we do know. Their names and attributes expire within a second, so we
 * wait for that. */
void mounts_invalidate_past(struct mounts *all) {
    int64_t last_shown_ns = 0;
    pthread_rwlock_rdlock(&all->lock);
    for (struct link *at = all->mounts.next; at != &all->mounts; at = at->next) {
        struct mount_context *const mnt = context_at(at);
        const int64_t shown_ns = views_last_shown_ns(mnt->views);
        last_shown_ns = VV_MAX(last_shown_ns, shown_ns);
        handles_visit(views_handles(mnt->views), drop_open_node, mnt);
    }
    pthread_rwlock_unlock(&all->lock);
    const int64_t left_ns = last_shown_ns + PAST_CACHE_NS + EXPIRY_SLACK_NS - thread_now_ns();
    if (left_ns > 0) usleep((useconds_t)(left_ns / VV_NS_PER_US));
}
