/* Sets quotas, and decides which changes they allow. quota_accounting.c keeps their counters. */

#include "base/log.h"
#include "base/thread.h"
#include "fs/core/branches.h"
#include "fs/core/fs_state.h"
#include "fs/core/quota_state.h"
#include "table/system_tables.h"

/* A directory that is just short of its limit would otherwise be measured at every write. So it may
 * pass the limit by this part of it, up to this much. */
#define MAX_SLACK_BYTES (4 * VV_MIB)
#define GRACE_BYTES (64 * VV_MIB) /* See quotas_check_grace. */
enum {
    SLACK_IN = 64,
    REST_PER_WORK = 20, /* How long a refusal stands, in times that the measuring took. */
};

struct quotas *quotas_new(void) {
    struct quotas *const quotas = calloc(1, sizeof *quotas);
    if (!quotas) return NULL;
    /* Commits overlap all the time, and would keep anybody from getting the lock alone. */
    quotas->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    pthread_mutex_init(&quotas->set_mu, NULL);
    quotas->generation = 1;
    return quotas;
}

void quotas_free(struct quotas *q) {
    if (!q) return;
    for (size_t i = 0; i < q->all.len; i++) {
        if (q->all.at[i]->meter_memory) q->meter->free_memory(q->all.at[i]->meter_memory);
        pthread_mutex_destroy(&q->all.at[i]->mu);
        free(q->all.at[i]);
    }
    VEC_FREE(&q->all);
    pthread_mutex_destroy(&q->set_mu);
    pthread_rwlock_destroy(&q->lock);
    free(q);
}

/* ---- Setting them ---- */

static struct quota *add_locked(struct quotas *quotas, uint64_t dir) {
    struct quota *const quota = calloc(1, sizeof *quota);
    if (!quota || !VEC_RESERVE(&quotas->all, quotas->all.len + 1)) {
        free(quota);
        return NULL;
    }
    quota->dir = dir;
    pthread_mutex_init(&quota->mu, NULL);
    size_t place = quotas->all.len++;
    for (; place > 0 && quotas->all.at[place - 1]->dir > dir; place--)
        quotas->all.at[place] = quotas->all.at[place - 1];
    return quotas->all.at[place] = quota;
}

static int apply_locked(struct quotas *quotas, const struct quota_limits *limits, vv_error *err) {
    struct quota *quota = quota_find_locked(quotas, limits->dir);
    if (!quota) quota = add_locked(quotas, limits->dir);
    if (!quota) return vv_fail_memory(err);
    quota->live_limit = limits->live_bytes;
    quota->history_limit = limits->history_bytes;
    quota->count_state = COUNT_NEEDED;
    for (size_t kind = 0; kind < GROWTH_KINDS; kind++) quota->growth[kind].room = 0;
    quota->refuses_until_ns = 0;
    quotas->has_any = true;
    return 0;
}

static int apply(struct fs *fs, const struct quota_limits *limits, size_t count, vv_error *err) {
    int rc = 0;
    pthread_rwlock_wrlock(&fs->quotas->lock);
    for (size_t i = 0; rc == 0 && i < count; i++) rc = apply_locked(fs->quotas, &limits[i], err);
    quotas_rearrange_locked(fs);
    pthread_rwlock_unlock(&fs->quotas->lock);
    return rc;
}

void quotas_load(struct fs *fs) {
    quota_list stored = {0};
    vv_error err;
    if (quota_rows_load(&fs->rows, VARVE_PRESENT, &stored, &err) < 0 ||
        apply(fs, stored.at, stored.len, &err) < 0)
        vv_log(VV_LOG_ERROR, "no quota is enforced: %s", err.msg);
    VEC_FREE(&stored);
}

struct setting {
    const struct quota_limits *limits;
    int status;
    vv_error *err;
};

static void apply_to_tree(void *context, struct fs *tree) {
    struct setting *const s = context;
    if (s->status == 0) s->status = apply(tree, s->limits, 1, s->err);
}

int quotas_set(struct fs *fs, const struct quota_limits *limits, vv_error *err) {
    pthread_mutex_t *const mu = &fs_main_tree(fs)->quotas->set_mu;
    pthread_mutex_lock(mu);
    struct setting setting = {limits, quota_rows_store(&fs->rows, limits, err), err};
    /* Waits for a branch that is being opened, and may have loaded the old limits. */
    pthread_mutex_lock(&fs->shared->opening_mu);
    pthread_mutex_unlock(&fs->shared->opening_mu);
    fs_branch_visit_open(fs, apply_to_tree, &setting);
    pthread_mutex_unlock(mu);
    return setting.status;
}

void quotas_set_meter(struct fs *fs, const struct history_meter *meter) {
    fs->quotas->meter = meter;
}

static void forget_refusals(void *context, struct fs *fs) {
    (void)context;
    pthread_rwlock_rdlock(&fs->quotas->lock);
    for (size_t i = 0; i < fs->quotas->all.len; i++) fs->quotas->all.at[i]->refuses_until_ns = 0;
    pthread_rwlock_unlock(&fs->quotas->lock);
}

void quotas_forget_refusals(struct fs *fs) {
    fs_branch_visit_open(fs, forget_refusals, NULL);
}

/* ---- Live bytes ---- */

/* Commits go on while the tree is counted as of one instant, and add what they change. A damaged
 * tree counts as far as it can be read. */
static void count_locked(struct fs *fs, struct quota *quota) {
    struct varve_pin *pin = NULL;
    vv_error err;
    pthread_rwlock_wrlock(&fs->quotas->lock);
    const struct fs_ref dir = {quota->dir, system_tables_last_commit(fs->rows.db)};
    int rc = varve_pin(fs->rows.db, fs->rows.table, dir.as_of, &pin, &err);
    quota->committed_bytes = 0;
    quota->count_state = COUNT_UNDER_WAY;
    pthread_rwlock_unlock(&fs->quotas->lock);

    /* Retention can pass the instant before it is pinned, if a user's table has changed since. */
    if (rc == -ERANGE) quota->count_state = COUNT_NEEDED;
    uint64_t bytes = 0;
    if (rc == 0) rc = quota_count_live(&fs->rows, dir, &bytes, &err);
    varve_unpin(pin);
    if (rc < 0 && rc != -ERANGE) (void)fs_fault(fs, fs_live(quota->dir), &err);
    quota->committed_bytes += (int64_t)bytes;
    enum count_state expected = COUNT_UNDER_WAY;
    atomic_compare_exchange_strong(&quota->count_state, &expected, COUNT_DONE);
}

static void ensure_counted(struct fs *fs, struct quota *quota) {
    if (quota->count_state == COUNT_DONE) return;
    pthread_mutex_lock(&quota->mu);
    if (quota->count_state != COUNT_DONE) count_locked(fs, quota);
    pthread_mutex_unlock(&quota->mu);
}

static uint64_t live_used(const struct quota *quota) {
    return (uint64_t)VV_MAX(quota->committed_bytes + quota->buffered_bytes, 0);
}

static uint64_t live_room(const struct quota *quota) {
    const uint64_t limit = quota->live_limit;
    const uint64_t used = live_used(quota);
    return limit == 0 ? UINT64_MAX : limit - VV_MIN(limit, used);
}

static bool is_within(const struct quota *inner, const struct quota *quota) {
    while (inner && inner != quota) inner = inner->outer;
    return inner;
}

/* Those that hold `from` have counted the bytes already. */
static int check_room(const struct quota *innermost, const struct quota *from, uint64_t bytes) {
    for (const struct quota *q = innermost; q && !is_within(from, q); q = q->outer)
        if (bytes > live_room(q)) return -EDQUOT;
    return 0;
}

static struct quota *innermost_of(struct fs *fs, struct inode *inode) {
    if (!fs->quotas->has_any) return NULL;
    pthread_rwlock_rdlock(&fs->quotas->lock);
    struct quota *const quota = quota_within_locked(fs, inode);
    pthread_rwlock_unlock(&fs->quotas->lock);
    return quota;
}

bool quotas_apply_to(struct fs *fs, struct inode *inode) {
    return innermost_of(fs, inode);
}

static uint64_t added_charge(const struct inode *file, uint64_t pages) {
    if (!inode_is_live(file) || pages <= file->attr.pages) return 0;
    return quota_charge(pages) - quota_charge(file->attr.pages);
}

int quotas_check_pages(struct fs *fs, struct inode *file, uint64_t pages) {
    const uint64_t bytes = added_charge(file, pages);
    return bytes > 0 ? check_room(innermost_of(fs, file), NULL, bytes) : 0;
}

int quotas_check_grace(struct fs *fs, struct inode *file, uint64_t pages) {
    const uint64_t bytes = added_charge(file, pages);
    for (const struct quota *q = innermost_of(fs, file); q; q = q->outer) {
        if (q->live_limit == 0) continue; /* An orphan keeps a quota that has been removed. */
        if (bytes > 0 && live_used(q) + bytes > q->live_limit + GRACE_BYTES) return -EDQUOT;
        if (q->growth[GROWS_CONTENT].room == 0 &&
            q->history_excess + q->growth[GROWS_CONTENT].at_most > GRACE_BYTES)
            return -EDQUOT;
    }
    return 0;
}

int quotas_check_entry(struct fs *fs, struct inode *dir, struct inode *moved,
                       struct inode *replaced) {
    if (!fs->quotas->has_any) return 0;
    pthread_rwlock_rdlock(&fs->quotas->lock);
    const struct quota *const to = quota_within_locked(fs, dir);
    const struct quota *const from = moved ? quota_over_locked(fs, moved) : NULL;
    pthread_rwlock_unlock(&fs->quotas->lock);
    if (moved && S_ISDIR(moved->attr.mode)) return from == to ? 0 : -EXDEV;
    uint64_t bytes = quota_charge(moved ? moved->attr.pages : 0);
    if (replaced && replaced->attr.nlink == 1)
        bytes -= VV_MIN(bytes, quota_charge(replaced->attr.pages));
    return check_room(to, from, bytes);
}

/* ---- History ---- */

static bool has_room(const struct quota *quota, enum history_growth growth) {
    return quota->growth[growth].at_most < quota->growth[growth].room;
}

static bool is_refusing(const struct quota *quota, enum history_growth growth) {
    return quota->growth[growth].room == 0 && thread_now_ns() < quota->refuses_until_ns;
}

/* History that cannot be measured is taken to be empty, so that damage stops no writer. */
static void measure_locked(struct fs *fs, struct quota *quota) {
    const struct quota_limits limits = {quota->dir, quota->live_limit, quota->history_limit};
    const int64_t start_ns = thread_now_ns();
    uint64_t grown[GROWTH_KINDS];
    for (size_t kind = 0; kind < GROWTH_KINDS; kind++) grown[kind] = quota->growth[kind].at_most;
    uint64_t used[GROWTH_KINDS] = {0};
    vv_error err;
    if (fs->quotas->meter->measure(fs, &limits, &quota->meter_memory, used, &err) < 0)
        (void)fs_fault(fs, fs_live(quota->dir), &err);

    const uint64_t limit = limits.history_bytes;
    const uint64_t slack = VV_MIN(limit / SLACK_IN, MAX_SLACK_BYTES);
    for (size_t kind = 0; kind < GROWTH_KINDS; kind++) {
        quota->growth[kind].room = used[kind] < limit ? VV_MAX(limit - used[kind], slack) : 0;
        quota->growth[kind].at_most -= grown[kind];
    }
    quota->history_excess = used[GROWS_CONTENT] - VV_MIN(used[GROWS_CONTENT], limit);
    const int64_t end_ns = thread_now_ns();
    quota->refuses_until_ns = end_ns + VV_MAX((end_ns - start_ns) * REST_PER_WORK, VV_NS_PER_S);
    /* New limits have come meanwhile, and the room is that of the old ones. */
    if (quota->history_limit != limit) {
        for (size_t kind = 0; kind < GROWTH_KINDS; kind++) quota->growth[kind].room = 0;
        quota->refuses_until_ns = 0;
    }
}

static bool is_history_full(struct fs *fs, struct quota *quota, enum history_growth growth) {
    if (!fs->quotas->meter || quota->live_limit == 0 || has_room(quota, growth)) return false;
    pthread_mutex_lock(&quota->mu);
    if (!has_room(quota, growth) && !is_refusing(quota, growth)) measure_locked(fs, quota);
    const bool is_full = is_refusing(quota, growth);
    pthread_mutex_unlock(&quota->mu);
    return is_full;
}

/* Returns the innermost quota, with it and those above it counted. */
static struct quota *prepare(struct fs *fs, uint64_t id) {
    struct inode *inode;
    if (!fs->quotas->has_any || inode_lock(fs, id, &inode) < 0) return NULL;
    struct quota *const innermost = innermost_of(fs, inode);
    inode_unlock(fs, inode);
    for (struct quota *q = innermost; q; q = q->outer) ensure_counted(fs, q);
    return innermost;
}

int quotas_admit(struct fs *fs, uint64_t id, enum history_growth growth) {
    for (struct quota *q = prepare(fs, id); q; q = q->outer)
        if (is_history_full(fs, q, growth)) return -EDQUOT;
    return 0;
}

void quotas_limit_space(struct fs *fs, uint64_t id, struct statvfs *space) {
    const struct quota *tightest = NULL;
    for (const struct quota *q = prepare(fs, id); q; q = q->outer)
        if (q->live_limit > 0 && (!tightest || live_room(q) < live_room(tightest))) tightest = q;
    if (!tightest) return;
    if (space->f_blocks == 0) space->f_bavail = UINT64_MAX; /* The disk's space is unknown. */
    space->f_blocks = tightest->live_limit / space->f_frsize;
    space->f_bfree = VV_MIN(live_room(tightest) / space->f_frsize, space->f_blocks);
    space->f_bavail = VV_MIN(space->f_bavail, space->f_bfree);
}
