#include "fuse/kernel/branch_trees.h"

#include <search.h>
#include <stdlib.h>

#include "fs/core/branches.h"
#include "fuse/kernel/mount_context.h"
#include "fuse/kernel/mounts.h"

/* It outlasts its tree, to keep the number from being used again. */
struct slot {
    struct tree tree; /* First, so that the two are one pointer. */
    struct link link;
    unsigned holders;
    bool is_open;
};

struct branch_trees {
    struct tree *main_tree;
    pthread_mutex_t opening_mu; /* Held while a tree is opened or withdrawn. */

    pthread_mutex_t mu; /* Guards the rest, and the slots but for their trees. */
    pthread_cond_t released;
    struct link slots;
    void *by_number; /* For tsearch. Owns them. */
    void *open_by_fs;
};

static int compare_numbers(const void *a, const void *b) {
    return VV_ORDER(((const struct tree *)a)->view.number, ((const struct tree *)b)->view.number);
}

static int compare_fs(const void *a, const void *b) {
    return VV_ORDER((uintptr_t)((const struct tree *)a)->fs,
                    (uintptr_t)((const struct tree *)b)->fs);
}

static struct slot *slot_at(struct link *link) {
    return VV_CONTAINER(link, struct slot, link);
}

int branch_trees_open(struct tree *main_tree, struct branch_trees **out, vv_error *err) {
    struct branch_trees *const all = calloc(1, sizeof *all);
    if (!all) return vv_fail_memory(err);
    all->main_tree = main_tree;
    pthread_mutex_init(&all->opening_mu, NULL);
    pthread_mutex_init(&all->mu, NULL);
    pthread_cond_init(&all->released, NULL);
    list_init(&all->slots);
    *out = all;
    return 0;
}

static void withdraw_locked(struct branch_trees *all, struct slot *slot) {
    slot->is_open = false;
    tdelete(slot, &all->open_by_fs, compare_fs);
    list_remove(&slot->link);
}

static void close_slot(struct branch_trees *all, struct slot *slot) {
    pthread_mutex_lock(&all->mu);
    while (slot->holders > 0) pthread_cond_wait(&all->released, &all->mu);
    pthread_mutex_unlock(&all->mu);
    tree_close(&slot->tree);
}

void branch_trees_close(struct branch_trees *all) {
    if (!all) return;
    while (!list_empty(&all->slots)) {
        struct slot *const slot = slot_at(all->slots.next);
        withdraw_locked(all, slot);
        close_slot(all, slot);
    }
    tdestroy(all->by_number, free);
    pthread_cond_destroy(&all->released);
    pthread_mutex_destroy(&all->mu);
    pthread_mutex_destroy(&all->opening_mu);
    free(all);
}

/* ---- Finding ---- */

static struct slot *find_numbered_locked(struct branch_trees *all, uint32_t number) {
    struct slot *const *const found =
        tfind(&(struct tree){.view.number = number}, &all->by_number, compare_numbers);
    return found ? *found : NULL;
}

static struct tree *hold_locked(struct slot *slot) {
    if (!slot || !slot->is_open) return NULL;
    slot->holders++;
    return &slot->tree;
}

struct tree *branch_trees_find_numbered(struct branch_trees *all, uint32_t number) {
    pthread_mutex_lock(&all->mu);
    struct tree *const tree = hold_locked(find_numbered_locked(all, number));
    pthread_mutex_unlock(&all->mu);
    return tree;
}

struct tree *branch_trees_find(struct branch_trees *all, struct fs *branch) {
    pthread_mutex_lock(&all->mu);
    struct slot *const *const found =
        tfind(&(struct tree){.fs = branch}, &all->open_by_fs, compare_fs);
    struct tree *const tree = found ? hold_locked(*found) : NULL;
    pthread_mutex_unlock(&all->mu);
    return tree;
}

void branch_trees_release(struct tree *tree) {
    if (!tree || tree->view.number == VIEW_MOUNTED) return;
    struct branch_trees *const all = tree->mnt->branches;
    struct slot *const slot = (struct slot *)tree;
    pthread_mutex_lock(&all->mu);
    if (--slot->holders == 0 && !slot->is_open) pthread_cond_broadcast(&all->released);
    pthread_mutex_unlock(&all->mu);
}

/* A slot without a tree keeps our position in the list, while others come and go. */
void branch_trees_visit(struct branch_trees *all, tree_visitor *visit, void *context) {
    struct slot cursor = {0};
    pthread_mutex_lock(&all->mu);
    list_append(&all->slots, &cursor.link);
    for (struct link *older; (older = cursor.link.prev) != &all->slots;) {
        list_remove(&cursor.link);
        list_append(older, &cursor.link);
        struct tree *const tree = hold_locked(slot_at(older));
        pthread_mutex_unlock(&all->mu);
        if (tree) visit(context, tree);
        branch_trees_release(tree);
        pthread_mutex_lock(&all->mu);
    }
    list_remove(&cursor.link);
    pthread_mutex_unlock(&all->mu);
}

/* ---- Opening ---- */

/* A deleted branch may have had the same name and fork time. */
static bool is_spent(struct branch_trees *all, uint32_t number, const struct varve_table *table) {
    pthread_mutex_lock(&all->mu);
    const struct slot *const slot = find_numbered_locked(all, number);
    const bool is_spent = slot && (!slot->is_open || fs_rows(slot->tree.fs)->table != table ||
                                   fs_branch_is_deleted(slot->tree.fs));
    pthread_mutex_unlock(&all->mu);
    return is_spent;
}

int branch_trees_number(struct branch_trees *all, const struct fs_branch_info *branch,
                        struct view *out, vv_error *err) {
    struct view_numbers *const numbers = views_numbers(all->main_tree->views);
    for (uint32_t incarnation = 0;; incarnation++) {
        const int rc = view_numbers_assign_branch(numbers, branch, incarnation, out, err);
        if (rc < 0 || !is_spent(all, out->number, branch->table)) return rc;
    }
}

static bool insert(struct branch_trees *all, struct slot *slot) {
    pthread_mutex_lock(&all->mu);
    slot->is_open = tsearch(slot, &all->open_by_fs, compare_fs) &&
                    tsearch(slot, &all->by_number, compare_numbers);
    const bool is_inserted = hold_locked(slot) != NULL;
    if (is_inserted)
        list_append(&all->slots, &slot->link);
    else
        tdelete(slot, &all->open_by_fs, compare_fs);
    pthread_mutex_unlock(&all->mu);
    return is_inserted;
}

static int open_tree_locked(struct branch_trees *all, struct fs *branch, struct tree **out,
                            vv_error *err) {
    struct tree *const host = all->main_tree;
    struct fs_branch_info info;
    char dir[PATH_MAX];
    if (!fs_branch_info(branch, &info) || fs_branch_is_deleted(branch))
        return vv_fail(err, -ENOENT, "the branch has been deleted");
    if (mounts_find_home(host->mnt->all, info.name, dir))
        return vv_fail(err, -EBUSY, "the branch is mounted at %s", dir);
    struct slot *const slot = calloc(1, sizeof *slot);
    if (!slot) return vv_fail_memory(err);
    struct tree *const tree = &slot->tree;
    int rc = tree_open(tree, host->mnt, fs_branch_hold(branch), true, err);
    if (rc == 0) rc = branch_trees_number(all, &info, &tree->view, err);
    if (rc == 0) rc = views_open_branch(host->views, branch, tree->view.number, &tree->views, err);
    if (rc == 0 && !insert(all, slot)) rc = vv_fail_memory(err);
    if (rc == 0) {
        *out = tree;
        return 0;
    }
    tree_close(tree);
    free(slot);
    return rc;
}

int branch_trees_get(struct branch_trees *all, const char *name, struct tree **out, vv_error *err) {
    struct fs *branch = NULL;
    if (branch_check_name(name, err) < 0) return vv_fail(err, -ENOENT, "there is no such branch");
    if (fs_branch_open(all->main_tree->fs, name, &branch, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&all->opening_mu);
    *out = branch_trees_find(all, branch);
    const int rc = *out ? 0 : open_tree_locked(all, branch, out, err);
    pthread_mutex_unlock(&all->opening_mu);
    fs_branch_release(branch);
    return rc;
}

/* A file handle from an earlier mount names a branch that has not been looked up in this one. */
int branch_trees_get_numbered(struct branch_trees *all, uint32_t number, struct tree **out) {
    pthread_mutex_lock(&all->mu);
    struct slot *const slot = find_numbered_locked(all, number);
    *out = hold_locked(slot);
    pthread_mutex_unlock(&all->mu);
    if (slot) return *out ? 0 : -ESTALE;

    char name[FS_MAX_NAME + 1];
    vv_error err;
    int rc = view_numbers_name(views_numbers(all->main_tree->views), number, name, &err);
    if (rc == 0) return -ESTALE;
    if (rc > 0) rc = branch_trees_get(all, name, out, &err);
    if (rc == -ENOENT || rc == -EBUSY) return -ESTALE;
    if (rc < 0) return fs_fault(all->main_tree->fs, fs_live(FS_ROOT_ID), &err);
    if ((*out)->view.number == number) return 0;
    branch_trees_release(*out);
    *out = NULL;
    return -ESTALE;
}

/* ---- Closing ---- */

/* Holders are waited for without the lock, since one may be waiting for the kernel, and that for a
 * lookup. */
void branch_trees_evict(struct branch_trees *all, struct fs *branch) {
    pthread_mutex_lock(&all->opening_mu);
    pthread_mutex_lock(&all->mu);
    struct slot *const *const found =
        tfind(&(struct tree){.fs = branch}, &all->open_by_fs, compare_fs);
    struct slot *const slot = found ? *found : NULL;
    if (slot) withdraw_locked(all, slot);
    pthread_mutex_unlock(&all->mu);
    pthread_mutex_unlock(&all->opening_mu);
    if (!slot) return;
    close_slot(all, slot);
    tree_invalidate_name(all->main_tree, (struct fs_name){NODE_BRANCHES, fs_branch_name(branch)});
}
