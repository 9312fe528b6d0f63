#include "fuse/kernel/mounts.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/env/mount_table.h"
#include "base/thread.h"
#include "fs/undo/delegation.h"
#include "fs/undo/quota_meter.h"
#include "fuse/kernel/branch_trees.h"
#include "fuse/kernel/branch_use.h"
#include "fuse/kernel/mappings.h"
#include "fuse/kernel/mount_context.h"
#include "fuse/kernel/proofs.h"
#include "fuse/kernel/replies.h"
#include "table/system_tables.h"

#define TREE_PATH_SIZE (PATH_MAX + sizeof "/" MOUNT_BRANCHES_DIR "/" + FS_MAX_BRANCH_NAME)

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

struct held_delegation {
    struct delegation delegation;
    struct link link;
    unsigned holders;
};

struct home {
    struct link link;
    const struct mount_context *mnt;
    struct fs *branch; /* Held. */
};

struct mounts {
    struct fs *fs;
    struct latencies latencies;
    struct purge_watch watch;
    struct proofs proofs;

    pthread_mutex_t mu; /* Guards these three. */
    struct link delegations;
    struct link homes;
    struct view_numbers *numbers;

    /* Held for reading while the kernel is notified, which may wait for requests. So a mount must
     * go on serving until mounts_remove has returned. */
    pthread_rwlock_t lock;
    struct link mounts; /* Oldest first. */
};

static struct mount_context *context_at(struct link *link) {
    return VV_CONTAINER(link, struct mount_context, link);
}

static bool is_present(const struct mount_context *mnt) {
    return views_is_live(mnt->root.views, FS_ROOT_ID);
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
    pthread_mutex_init(&all->mu, NULL);
    list_init(&all->delegations);
    list_init(&all->homes);
    proofs_init(&all->proofs);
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
    view_numbers_close(all->numbers);
    const int rc = fs_close(all->fs, err);
    proofs_destroy(&all->proofs);
    pthread_mutex_destroy(&all->mu);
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

struct proofs *mounts_proofs(struct mounts *all) {
    return &all->proofs;
}

int mounts_view_numbers(struct mounts *all, struct view_numbers **out, vv_error *err) {
    pthread_mutex_lock(&all->mu);
    const int rc =
        all->numbers ? 0
                     : view_numbers_open(fs_rows(all->fs)->db, VIEW_MAX_NUMBER, &all->numbers, err);
    *out = all->numbers;
    pthread_mutex_unlock(&all->mu);
    return rc;
}

/* ---- Delegations ---- */

static struct held_delegation *get_delegation_locked(struct mounts *all, struct fs *tree) {
    for (struct link *at = all->delegations.next; at != &all->delegations; at = at->next) {
        struct held_delegation *const held = VV_CONTAINER(at, struct held_delegation, link);
        if (held->delegation.fs == tree) return held;
    }
    struct held_delegation *const held = calloc(1, sizeof *held);
    if (!held) return NULL;
    delegation_init(&held->delegation, tree);
    list_append(&all->delegations, &held->link);
    return held;
}

int mounts_hold_delegation(struct mounts *all, struct fs *tree, struct delegation **out,
                           vv_error *err) {
    pthread_mutex_lock(&all->mu);
    struct held_delegation *const held = get_delegation_locked(all, tree);
    if (held) held->holders++;
    pthread_mutex_unlock(&all->mu);
    if (!held) return vv_fail_memory(err);
    *out = &held->delegation;
    return 0;
}

void mounts_release_delegation(struct mounts *all, struct delegation *delegation) {
    struct held_delegation *const held =
        VV_CONTAINER(delegation, struct held_delegation, delegation);
    pthread_mutex_lock(&all->mu);
    const bool is_last = --held->holders == 0;
    if (is_last) list_remove(&held->link);
    pthread_mutex_unlock(&all->mu);
    if (!is_last) return;
    delegation_destroy(delegation);
    free(held);
}

/* ---- The mounts ---- */

void mounts_add(struct mounts *all, struct mount_context *mnt) {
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

/* Returns the mount that has the tree's present at its root, or NULL. */
static struct mount_context *present_locked(struct mounts *all, const struct fs *tree) {
    for (struct link *at = all->mounts.next; at != &all->mounts; at = at->next)
        if (context_at(at)->root.fs == tree && is_present(context_at(at))) return context_at(at);
    return NULL;
}

/* Returns the tree's present wherever the kernel has it, or NULL. End with unlock_tree. */
static struct tree *lock_tree(struct mounts *all, struct fs *tree) {
    pthread_rwlock_rdlock(&all->lock);
    struct mount_context *const own = present_locked(all, tree);
    if (own) return &own->root;
    const struct mount_context *const host = present_locked(all, all->fs);
    return host ? branch_trees_find(host->branches, tree) : NULL;
}

static void unlock_tree(struct mounts *all, struct tree *shown) {
    branch_trees_release(shown);
    pthread_rwlock_unlock(&all->lock);
}

dev_t mounts_main_dir(struct mounts *all, char out[static PATH_MAX]) {
    pthread_rwlock_rdlock(&all->lock);
    const struct mount_context *chosen = present_locked(all, all->fs);
    if (!chosen && !list_empty(&all->mounts)) chosen = context_at(all->mounts.next);
    (void)snprintf(out, PATH_MAX, "%s", chosen ? chosen->dir : "");
    const dev_t device = chosen ? chosen->device : 0;
    pthread_rwlock_unlock(&all->lock);
    return device;
}

void mounts_sweep_held_times(struct mounts *all) {
    pthread_rwlock_rdlock(&all->lock);
    for (struct link *at = all->mounts.next; at != &all->mounts; at = at->next)
        if (is_present(context_at(at)))
            held_times_sweep(views_held_times(context_at(at)->root.views));
    pthread_rwlock_unlock(&all->lock);
}

/* ---- Branches ---- */

static struct home *home_at(struct link *link) {
    return VV_CONTAINER(link, struct home, link);
}

static const struct home *find_home_locked(struct mounts *all, const char *branch) {
    for (struct link *at = all->homes.next; at != &all->homes; at = at->next)
        if (strcmp(fs_branch_name(home_at(at)->branch), branch) == 0 &&
            !fs_branch_is_deleted(home_at(at)->branch))
            return home_at(at);
    return NULL;
}

bool mounts_find_home(struct mounts *all, const char *branch, char out[static PATH_MAX]) {
    pthread_mutex_lock(&all->mu);
    const struct home *const home = find_home_locked(all, branch);
    if (home) (void)snprintf(out, PATH_MAX, "%s", home->mnt->dir);
    pthread_mutex_unlock(&all->mu);
    return home != NULL;
}

static int fail_mounted(const struct fs *branch, const char *dir, vv_error *err) {
    return vv_fail(err, -EBUSY, "branch '%s' is mounted at %s", fs_branch_name(branch), dir);
}

static int check_unused_in_host(struct mounts *all, struct fs *branch, vv_error *err) {
    struct tree *const shown = lock_tree(all, branch);
    const int rc = shown ? branch_use_check(shown, err) : 0;
    unlock_tree(all, shown);
    return rc;
}

int mounts_check_branch_unused(struct mounts *all, struct fs *branch, vv_error *err) {
    int rc = 0;
    pthread_rwlock_rdlock(&all->lock);
    for (struct link *at = all->mounts.next; at != &all->mounts; at = at->next)
        if (context_at(at)->root.fs == branch) rc = fail_mounted(branch, context_at(at)->dir, err);
    pthread_rwlock_unlock(&all->lock);
    return rc < 0 ? rc : check_unused_in_host(all, branch, err);
}

static void evict(struct mounts *all, struct fs *branch) {
    pthread_rwlock_rdlock(&all->lock);
    const struct mount_context *const host = present_locked(all, all->fs);
    if (host) branch_trees_evict(host->branches, branch);
    pthread_rwlock_unlock(&all->lock);
}

void mounts_branch_deleted(struct mounts *all, struct fs *branch) {
    evict(all, branch);
}

/* Once the home is listed, .varve/branches cannot open the branch again. */
int mounts_claim_home(struct mounts *all, struct mount_context *mnt, vv_error *err) {
    struct fs *const branch = mnt->root.fs;
    struct home *const home = malloc(sizeof *home);
    if (!home) return vv_fail_memory(err);
    *home = (struct home){.mnt = mnt, .branch = fs_branch_hold(branch)};
    pthread_mutex_lock(&all->mu);
    const struct home *const other = find_home_locked(all, fs_branch_name(branch));
    int rc = other ? fail_mounted(branch, other->mnt->dir, err) : 0;
    list_append(&all->homes, &home->link);
    pthread_mutex_unlock(&all->mu);
    if (rc == 0) rc = check_unused_in_host(all, branch, err);
    if (rc == 0)
        evict(all, branch);
    else
        mounts_leave_home(all, mnt);
    return rc;
}

void mounts_leave_home(struct mounts *all, const struct mount_context *mnt) {
    struct home *home = NULL;
    pthread_mutex_lock(&all->mu);
    for (struct link *at = all->homes.next; at != &all->homes; at = at->next)
        if (home_at(at)->mnt == mnt) home = home_at(at);
    if (home) list_remove(&home->link);
    pthread_mutex_unlock(&all->mu);
    if (home) fs_branch_release(home->branch);
    free(home);
}

/* ---- Mappings ---- */

static void find_root(const struct tree *shown, char out[static TREE_PATH_SIZE]) {
    const bool is_root = shown->view.number == VIEW_MOUNTED;
    (void)snprintf(out, TREE_PATH_SIZE, "%s%s%s", shown->mnt->dir,
                   is_root ? "" : "/" MOUNT_BRANCHES_DIR "/",
                   is_root ? "" : fs_branch_name(shown->fs));
}

int mounts_write_back(struct mounts *all, struct fs *tree, const char *path, vv_error *err) {
    char dir[TREE_PATH_SIZE] = "";
    struct tree *const shown = lock_tree(all, tree);
    const dev_t device = shown ? shown->mnt->device : 0;
    if (shown) find_root(shown, dir);
    unlock_tree(all, shown);
    return *dir ? mappings_write_back_below(tree, dir, device, path, err) : 0;
}

static void write_back_tree(void *failure, struct tree *shown) {
    char dir[TREE_PATH_SIZE];
    find_root(shown, dir);
    vv_error err;
    if (mappings_write_back_below(shown->fs, dir, shown->mnt->device, "", &err) < 0)
        *(vv_error *)failure = err;
}

int mounts_write_back_all(struct mount_context *mnt, vv_error *err) {
    vv_error failure = {0};
    write_back_tree(&failure, &mnt->root);
    if (mnt->branches) branch_trees_visit(mnt->branches, write_back_tree, &failure);
    return failure.code ? vv_fail_as(err, &failure) : 0;
}

/* ---- The kernel's caches ---- */

static void drop_inode(void *context, uint64_t id) {
    const struct tree *const shown = context;
    prefill_forget(shown->mnt->prefill, tree_kernel_id(shown, id));
    (void)tree_invalidate(shown, id, 0, 0);
}

static void drop_open_nodes(void *context, struct tree *shown) {
    (void)context;
    handles_visit(views_handles(shown->views), drop_inode, shown);
}

void mounts_invalidate_name(struct mounts *all, struct fs *tree, struct fs_name name) {
    struct tree *const shown = lock_tree(all, tree);
    if (shown) {
        tree_invalidate_name(shown, name);
        drop_inode(shown, name.dir);
    }
    unlock_tree(all, shown);
}

void mounts_invalidate_inode(struct mounts *all, struct fs *tree, uint64_t id) {
    struct tree *const shown = lock_tree(all, tree);
    if (shown) mappings_invalidate(shown, id);
    unlock_tree(all, shown);
}

/* We keep no record of which nodes of the past the kernel holds. But it reaches their pages only
 * through open handles, which we do know. Their names and attributes expire within a second, so we
 * wait for that. */
void mounts_invalidate_past(struct mounts *all) {
    int64_t last_shown_ns = 0;
    pthread_rwlock_rdlock(&all->lock);
    for (struct link *at = all->mounts.next; at != &all->mounts; at = at->next) {
        struct mount_context *const mnt = context_at(at);
        const int64_t shown_ns = views_last_shown_ns(mnt->root.views);
        last_shown_ns = VV_MAX(last_shown_ns, shown_ns);
        drop_open_nodes(NULL, &mnt->root);
        if (mnt->branches) branch_trees_visit(mnt->branches, drop_open_nodes, NULL);
    }
    pthread_rwlock_unlock(&all->lock);
    const int64_t left_ns = last_shown_ns + PAST_CACHE_NS + EXPIRY_SLACK_NS - thread_now_ns();
    if (left_ns > 0) usleep((useconds_t)(left_ns / VV_NS_PER_US));
}
