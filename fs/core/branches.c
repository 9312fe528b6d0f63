/* A branch that has been opened stays in memory until it is deleted. That takes about 3 KiB, and
 * means that its orphans are collected once, while nothing can be using them. */
#include "fs/core/branches.h"

#include "base/bisect.h"
#include "base/log.h"
#include "fs/core/branch_scratch.h"
#include "fs/core/fs_state.h"
#include "table/system_tables.h"

struct fs *fs_main_tree(struct fs *any) {
    return any->shared->main_tree;
}

const char *fs_branch_name(const struct fs *tree) {
    return tree->branch.name;
}

bool fs_branch_info(const struct fs *tree, struct fs_branch_info *out) {
    *out = tree->branch;
    return out->name != NULL;
}

bool fs_branch_is_deleted(const struct fs *tree) {
    return tree->state == TREE_IS_DELETED;
}

struct fs *fs_branch_hold(struct fs *tree) {
    if (tree->branch.name) tree->refs++;
    return tree;
}

void fs_branch_release(struct fs *tree) {
    if (!tree || !tree->branch.name || --tree->refs > 0) return;
    inode_cache_drop_tree(tree);
    fs_tree_free(tree);
}

void fs_branches_lock(struct fs *any) {
    pthread_mutex_lock(&any->shared->branching_mu);
}

void fs_branches_unlock(struct fs *any) {
    pthread_mutex_unlock(&any->shared->branching_mu);
}

/* ---- The list of open branches ---- */

/* The index of the first whose name is not before that one. */
static size_t place_locked(const struct fs_shared *shared, const char *name) {
    size_t i = 0;
    BISECT(i, shared->branches.len, strcmp(shared->branches.at[i]->branch.name, name) < 0);
    return i;
}

static bool is_at_locked(const struct fs_shared *shared, size_t place, const char *name) {
    return place < shared->branches.len &&
           strcmp(shared->branches.at[place]->branch.name, name) == 0;
}

/* Returns the branch with a reference, or NULL. */
static struct fs *find_open(struct fs_shared *shared, const char *name) {
    pthread_mutex_lock(&shared->branches_mu);
    const size_t place = place_locked(shared, name);
    struct fs *const tree =
        is_at_locked(shared, place, name) ? fs_branch_hold(shared->branches.at[place]) : NULL;
    pthread_mutex_unlock(&shared->branches_mu);
    return tree;
}

/* The same for the next one in order of name. */
static struct fs *find_open_after(struct fs_shared *shared, const char *name) {
    pthread_mutex_lock(&shared->branches_mu);
    size_t place = place_locked(shared, name);
    place += is_at_locked(shared, place, name);
    struct fs *const tree =
        place < shared->branches.len ? fs_branch_hold(shared->branches.at[place]) : NULL;
    pthread_mutex_unlock(&shared->branches_mu);
    return tree;
}

static int add_open(struct fs *tree, vv_error *err) {
    struct fs_shared *const shared = tree->shared;
    pthread_mutex_lock(&shared->branches_mu);
    const bool has_room = VEC_RESERVE(&shared->branches, shared->branches.len + 1);
    if (has_room) {
        const size_t place = place_locked(shared, tree->branch.name);
        for (size_t i = shared->branches.len++; i > place; i--)
            shared->branches.at[i] = shared->branches.at[i - 1];
        shared->branches.at[place] = fs_branch_hold(tree);
    }
    pthread_mutex_unlock(&shared->branches_mu);
    return has_room ? 0 : vv_fail_memory(err);
}

/* For a branch whose table is gone. The caller has a reference, and holds opening_mu. */
static void mark_deleted(struct fs *tree) {
    struct fs_shared *const shared = tree->shared;
    pthread_mutex_lock(&shared->branches_mu);
    tree->state = TREE_IS_DELETED;
    const size_t place = place_locked(shared, tree->branch.name);
    shared->branches.len--;
    for (size_t i = place; i < shared->branches.len; i++)
        shared->branches.at[i] = shared->branches.at[i + 1];
    pthread_mutex_unlock(&shared->branches_mu);
    tree->refs--;
    dirty_list_remove_tree(tree);
}

void fs_branch_visit_open(struct fs *any, fs_tree_visitor *visit, void *context) {
    visit(context, fs_main_tree(any));
    struct fs *tree = NULL;
    for (const char *name = ""; (tree = find_open_after(any->shared, name));) {
        name = tree->branch.name;
        visit(context, tree);
        fs_branch_release(tree);
    }
}

static void set_unfinished(struct fs_shared *shared, const char *name) {
    pthread_mutex_lock(&shared->branches_mu);
    shared->unfinished = name;
    pthread_mutex_unlock(&shared->branches_mu);
}

static bool is_unfinished(struct fs_shared *shared, const char *name) {
    pthread_mutex_lock(&shared->branches_mu);
    const bool answer = shared->unfinished && strcmp(shared->unfinished, name) == 0;
    pthread_mutex_unlock(&shared->branches_mu);
    return answer;
}

/* ---- Opening ---- */

static int load(struct fs *main_tree, const struct rows *rows, struct fs **out, vv_error *err) {
    struct fs_branch_info branch;
    if (!branch_describe(rows->table, &branch))
        return vv_fail(err, -EBADMSG, "the table of branch '%s' has no parent", branch.name);
    struct fs *const tree = fs_tree_new(main_tree);
    if (!tree) return vv_fail_memory(err);
    tree->rows = *rows;
    tree->branch = branch;
    /* Besides a crash, the fork leaves orphans: files that were open without a name in the parent,
     * and the staged copy of a restore that was under way. */
    fs_tree_collect_orphans(tree);
    if (!tree->is_follower) quotas_load(tree);
    if (add_open(tree, err) < 0) {
        fs_branch_release(tree);
        return vv_error_code(err);
    }
    *out = tree;
    return 0;
}

/* A follower is not told when a branch is deleted or replaced, and finds that out here. */
static int open_locked(struct fs *main_tree, const char *name, struct fs **out, vv_error *err) {
    struct rows rows = {0};
    const int rc = branch_rows_open(&main_tree->rows, name, &rows, err);
    if (rc < 0 && rc != -ENOENT) return rc;
    struct fs *const known = find_open(main_tree->shared, name);
    if (known && known->rows.table == rows.table) {
        if (rows.scratch) known->rows.scratch = rows.scratch;
        *out = known;
        return 0;
    }
    if (known) mark_deleted(known);
    fs_branch_release(known);
    if (rc < 0) return rc;
    /* Only whoever is making an unfinished branch may open it. */
    if (!is_unfinished(main_tree->shared, name) &&
        branch_rows_find(&main_tree->rows, name, &(struct rows){0}, err) < 0)
        return vv_error_code(err);
    return load(main_tree, &rows, out, err);
}

static int open_branch(struct fs *any, const char *name, struct fs **out, vv_error *err) {
    struct fs *const known = any->is_follower ? NULL : find_open(any->shared, name);
    if (known) {
        *out = known;
        return 0;
    }
    pthread_mutex_lock(&any->shared->opening_mu);
    const int rc = open_locked(fs_main_tree(any), name, out, err);
    pthread_mutex_unlock(&any->shared->opening_mu);
    return rc;
}

int fs_branch_open(struct fs *any, const char *name, struct fs **out, vv_error *err) {
    struct fs *tree = fs_main_tree(any);
    if (name && open_branch(any, name, &tree, err) < 0) return vv_error_code(err);
    if (name && is_unfinished(any->shared, name)) {
        fs_branch_release(tree);
        return vv_fail(err, -ENOENT, "there is no branch '%s' yet", name);
    }
    *out = tree;
    return 0;
}

struct listing {
    struct fs_shared *shared;
    fs_branch_visitor *visit;
    void *context;
};

static int visit_if_finished(void *context, const struct fs_branch_info *branch, vv_error *err) {
    const struct listing *const l = context;
    return is_unfinished(l->shared, branch->name) ? 0 : l->visit(l->context, branch, err);
}

int fs_branch_list(struct fs *any, fs_branch_visitor *visit, void *context, vv_error *err) {
    return branch_rows_list(branch_catalog(any->rows.db), visit_if_finished,
                            &(struct listing){any->shared, visit, context}, err);
}

bool fs_branch_has_open_files(struct fs *branch) {
    inode_ids ids = {0};
    bool has_any = !inode_list_referenced(branch, &ids);
    for (size_t i = 0; !has_any && i < ids.len; i++) {
        struct inode *const inode = inode_lock_if_cached(branch, ids.at[i]);
        if (!inode) continue;
        has_any = inode->opens > 0;
        inode_unlock(branch, inode);
    }
    VEC_FREE(&ids);
    return has_any;
}

/* ---- Deleting ---- */

int fs_tree_begin_use(struct fs *tree) {
    pthread_rwlock_rdlock(&tree->commit_lock);
    if (tree->state == TREE_EXISTS) return 0;
    pthread_rwlock_unlock(&tree->commit_lock);
    return -ESTALE;
}

void fs_tree_end_use(struct fs *tree) {
    tree->uses++;
    pthread_rwlock_unlock(&tree->commit_lock);
}

/* Lets no further use begin, unless `uses` is given and there has been one since it was read. */
static int close_to_use(struct fs *tree, const uint64_t *uses, vv_error *err) {
    pthread_rwlock_wrlock(&tree->commit_lock);
    const bool was_used = uses && tree->uses != *uses;
    if (!was_used) tree->state = TREE_IS_BEING_DELETED;
    pthread_rwlock_unlock(&tree->commit_lock);
    return was_used ? vv_fail(err, -EBUSY, "a program has used it just now; try again") : 0;
}

static int refuse_child(void *context, const struct fs_branch_info *branch, vv_error *err) {
    const char *const *const parent = context;
    if (!branch->parent || strcmp(branch->parent, *parent) != 0) return 0;
    return vv_fail(err, -ENOTEMPTY, "'%s' is a branch of it; delete that first", branch->name);
}

int fs_branch_check_childless(struct fs *any, const char *name, vv_error *err) {
    return branch_rows_list(branch_catalog(any->rows.db), refuse_child, &name, err);
}

/* The branch is not opened for this, since that would write to it. */
static int destroy(struct fs *main_tree, const char *name, const uint64_t *uses, vv_error *err) {
    struct rows rows;
    if (branch_rows_open(&main_tree->rows, name, &rows, err) < 0) return vv_error_code(err);
    struct fs *const tree = find_open(main_tree->shared, name);
    int rc = tree ? close_to_use(tree, uses, err) : 0;
    if (rc == 0) rc = system_tables_destroy(rows.table, err);
    if (tree && rc < 0) tree->state = TREE_EXISTS;
    if (tree && rc == 0) {
        mark_deleted(tree);
        /* Waits for whoever is giving it a table without history. */
        pthread_rwlock_wrlock(&tree->commit_lock);
        pthread_rwlock_unlock(&tree->commit_lock);
    }
    fs_branch_release(tree);
    return rc;
}

/* A failure is only logged, since the next fs_open tries again. */
static void delete_scratch(struct varve *db, const char *name) {
    vv_error err;
    if (branch_scratch_delete(db, name, &err) < 0)
        vv_log(VV_LOG_WARNING, "branch %s keeps some space until the next mount: %s", name,
               err.msg);
}

static int delete_locked(struct fs *any, const char *name, const uint64_t *uses, vv_error *err) {
    if (fs_branch_check_childless(any, name, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&any->shared->opening_mu);
    const int rc = destroy(fs_main_tree(any), name, uses, err);
    pthread_mutex_unlock(&any->shared->opening_mu);
    if (rc == 0) delete_scratch(any->rows.db, name);
    return rc;
}

int fs_branch_delete(struct fs *any, const char *name, vv_error *err) {
    fs_branches_lock(any);
    const int rc = delete_locked(any, name, NULL, err);
    fs_branches_unlock(any);
    return rc;
}

/* The check may be slow, so it holds up nobody. The count tells afterwards if it is still true. */
int fs_branch_delete_if(struct fs *branch, fs_branch_checker *check, void *context, vv_error *err) {
    const char *const name = branch->branch.name;
    int rc = committer_commit_tree(branch);
    if (rc < 0) return fault_describe(rc, "commit the writes to open files", err);
    const uint64_t uses = branch->uses;
    if (check(context, branch, err) < 0) return vv_error_code(err);
    fs_branches_lock(branch);
    /* Another branch may have the name by now. */
    rc = fs_branch_is_deleted(branch) ? vv_fail(err, -ENOENT, "it has been deleted already")
                                      : delete_locked(branch, name, &uses, err);
    fs_branches_unlock(branch);
    return rc;
}

/* Harmless for any other branch. The table that hides it goes last. */
static int delete_unfinished(struct fs *any, const char *name, vv_error *err) {
    struct varve_table *unfinished = NULL;
    int rc =
        varve_table_find(branch_catalog(any->rows.db),
                         branch_table_name(BRANCH_UNFINISHED_PREFIX, name).text, &unfinished, err);
    if (rc < 0) return rc == -ENOENT ? 0 : rc;
    rc = delete_locked(any, name, NULL, err);
    return rc < 0 && rc != -ENOENT ? rc : system_tables_destroy(unfinished, err);
}

static void try_to_delete_unfinished(struct fs *any, const char *name) {
    vv_error err;
    if (delete_unfinished(any, name, &err) < 0)
        vv_log(VV_LOG_WARNING, "the unfinished branch %s keeps some space until the next mount: %s",
               name, err.msg);
}

static int collect_if_unfinished(void *fs, struct varve_table *table) {
    const char *const name = branch_name_in(BRANCH_UNFINISHED_PREFIX, table);
    if (name) try_to_delete_unfinished(fs, name);
    return 0;
}

void fs_branches_collect(struct fs *any) {
    vv_error ignored;
    fs_branches_lock(any);
    (void)varve_table_list(branch_catalog(any->rows.db), VARVE_PRESENT, collect_if_unfinished, any,
                           &ignored);
    branch_scratch_collect(any->rows.db);
    fs_branches_unlock(any);
}

/* ---- Making ---- */

static int check_free(struct fs *any, const char *name, vv_error *err) {
    struct rows rows;
    const int rc = branch_rows_open(&fs_main_tree(any)->rows, name, &rows, err);
    if (rc == 0) return vv_fail(err, -EEXIST, "there is a branch '%s' already", name);
    return rc == -ENOENT ? 0 : rc;
}

/* The clone comes last, so that a crash leaves no branch with a part of its files. */
static int make_tables(struct fs *parent, const char *name, int64_t time, vv_error *err) {
    struct varve *const db = parent->rows.db;
    if (branch_scratch_delete(db, name, err) < 0) return vv_error_code(err);
    struct varve_table *clone = NULL;
    pthread_rwlock_wrlock(&parent->commit_lock);
    int rc = time == VARVE_PRESENT ? branch_scratch_copy(&parent->rows, name, err) : 0;
    if (rc == 0)
        rc = system_tables_clone(parent->rows.table,
                                 branch_table_name(BRANCH_TABLE_PREFIX, name).text, time, &clone,
                                 err);
    pthread_rwlock_unlock(&parent->commit_lock);
    if (rc < 0) delete_scratch(db, name);
    return rc;
}

static int open_and_prepare(struct fs *any, const char *name, fs_branch_preparer *prepare,
                            void *context, vv_error *err) {
    struct fs *branch = NULL;
    int rc = open_branch(any, name, &branch, err);
    if (rc == 0) rc = prepare(context, branch, err);
    fs_branch_release(branch);
    return rc < 0 ? rc : varve_sync(any->rows.db, err);
}

/* So that nobody finds the branch, even if its table cannot be deleted. */
static void forget_open(struct fs_shared *shared, const char *name) {
    pthread_mutex_lock(&shared->opening_mu);
    struct fs *const tree = find_open(shared, name);
    if (tree) mark_deleted(tree);
    pthread_mutex_unlock(&shared->opening_mu);
    fs_branch_release(tree);
}

static int make_prepared(struct fs *parent, const char *name, int64_t time,
                         fs_branch_preparer *prepare, void *context, vv_error *err) {
    const struct branch_table_name text = branch_table_name(BRANCH_UNFINISHED_PREFIX, name);
    const struct varve_schema schema = {.name = text.text,
                                        .families = &(struct varve_family){.name = "none"},
                                        .family_count = 1,
                                        .no_history = true};
    struct varve_table *unfinished = NULL;
    int rc = system_tables_ensure(parent->rows.db, &schema, &unfinished, err);
    if (rc == 0) rc = make_tables(parent, name, time, err);
    if (rc == 0) rc = open_and_prepare(parent, name, prepare, context, err);
    if (rc == 0) rc = system_tables_destroy(unfinished, err);
    if (rc == 0) return 0;
    forget_open(parent->shared, name);
    try_to_delete_unfinished(parent, name);
    return rc;
}

static int create_locked(struct fs *parent, const char *name, int64_t time,
                         fs_branch_preparer *prepare, void *context, vv_error *err) {
    if (fs_branch_is_deleted(parent))
        return vv_fail(err, -ENOENT, "branch '%s' has been deleted", parent->branch.name);
    if (delete_unfinished(parent, name, err) < 0 || check_free(parent, name, err) < 0)
        return vv_error_code(err);
    set_unfinished(parent->shared, name);
    const int rc = prepare ? make_prepared(parent, name, time, prepare, context, err)
                           : make_tables(parent, name, time, err);
    set_unfinished(parent->shared, NULL);
    return rc;
}

int fs_branch_create_with(struct fs *parent, const char *name, int64_t time,
                          fs_branch_preparer *prepare, void *context, vv_error *err) {
    if (branch_check_name(name, err) < 0) return vv_error_code(err);
    int rc = time == VARVE_PRESENT ? committer_commit_tree(parent) : 0;
    if (rc < 0) return fault_describe(rc, "commit the writes to open files", err);
    fs_branches_lock(parent);
    rc = create_locked(parent, name, time, prepare, context, err);
    fs_branches_unlock(parent);
    return rc;
}

int fs_branch_create(struct fs *parent, const char *name, int64_t time, vv_error *err) {
    return fs_branch_create_with(parent, name, time, NULL, NULL, err);
}
