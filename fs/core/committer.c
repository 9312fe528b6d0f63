#include "fs/core/committer.h"

#include "base/thread.h"
#include "base/vec.h"
#include "fs/core/change.h"
#include "fs/core/fs_state.h"
#include "table/system_tables.h"

/* The promised second is the delay, the work that may pile up, and a margin. */
#define COMMIT_DELAY_NS (400 * VV_NS_PER_MS)
#define MAX_BACKLOG_NS (200 * VV_NS_PER_MS)
#define OVERDUE_NS (COMMIT_DELAY_NS + MAX_BACKLOG_NS)
#define MAX_BUFFERED_BYTES (64 * VV_MIB)
/* Until commits show otherwise, assume the slowest compression. */
#define FIRST_NS_PER_PAGE (2 * VV_NS_PER_MS)

enum {
    MIN_BACKLOG_PAGES = 2 * CHUNK_PAGES,
    /* Accepted writes must fit in half of a full disk's reserve, which is an eighth of it. */
    DISK_SHARE_IN = 32,
    COST_DECAY = 4, /* A quick commit moves the cost by this fraction of the difference. */
};

void committer_init(struct committer *c) {
    c->ns_per_page = FIRST_NS_PER_PAGE;
    c->overdue_ns = INT64_MAX;
    pthread_mutex_init(&c->mu, NULL);
    pthread_cond_init(&c->changed, NULL);
    list_init(&c->waiting);
}

void committer_destroy(struct committer *c) {
    pthread_cond_destroy(&c->changed);
    pthread_mutex_destroy(&c->mu);
}

/* An alarm stays set when the list empties, or every short-lived file would cost a wake-up. */
static void set_alarm_locked(struct committer *c) {
    if (c->alarm_ns != 0) return;
    c->alarm_ns = thread_now_ns() + COMMIT_DELAY_NS;
    pthread_cond_signal(&c->changed);
}

static void *run(void *argument) {
    struct fs *fs = argument;
    struct committer *c = &fs->committer;
    pthread_mutex_lock(&c->mu);
    while (!c->is_stopping) {
        if (c->alarm_ns == 0) {
            pthread_cond_wait(&c->changed, &c->mu);
        } else if (!thread_wait_until(&c->changed, &c->mu, c->alarm_ns)) {
            c->alarm_ns = 0;
            pthread_mutex_unlock(&c->mu);
            const int rc = committer_commit_all(fs);
            pthread_mutex_lock(&c->mu);
            if (rc < 0) set_alarm_locked(c);
        }
    }
    pthread_mutex_unlock(&c->mu);
    return NULL;
}

int committer_start(struct fs *fs, vv_error *err) {
    struct varve_status status;
    if (system_outline(fs->rows.db, &status, err) < 0) return vv_error_code(err);
    const uint64_t share = status.disk_bytes ? status.disk_bytes / DISK_SHARE_IN : UINT64_MAX;
    fs->committer.max_bytes = VV_MIN(VV_MAX(share, FS_CHUNK_BYTES), MAX_BUFFERED_BYTES);
    const int rc = thread_start(&fs->committer.thread, "varve-commit", run, fs, err);
    fs->committer.is_running = rc == 0;
    return rc;
}

void committer_stop(struct committer *c) {
    if (!c->is_running) return;
    pthread_mutex_lock(&c->mu);
    c->is_stopping = true;
    pthread_cond_signal(&c->changed);
    pthread_mutex_unlock(&c->mu);
    pthread_join(c->thread, NULL);
    c->is_running = false;
}

static void update_overdue_locked(struct committer *c) {
    c->overdue_ns =
        list_empty(&c->waiting)
            ? INT64_MAX
            : VV_CONTAINER(c->waiting.next, struct inode, waiting)->waiting_since_ns + OVERDUE_NS;
}

int committer_begin_gather(struct fs *fs, struct inode *inode) {
    if (inode->write_buffer) return 0;
    struct committer *c = &fs->committer;
    inode->write_buffer = write_buffer_new(&fs->rows, &inode->attr, &c->gathered);
    if (!inode->write_buffer) return -ENOMEM;
    inode_ref(fs, inode);
    pthread_mutex_lock(&c->mu);
    inode->waiting_since_ns = thread_now_ns();
    list_append(&c->waiting, &inode->waiting);
    update_overdue_locked(c);
    set_alarm_locked(c);
    pthread_mutex_unlock(&c->mu);
    return 0;
}

void committer_end_gather(struct fs *fs, struct inode *inode) {
    if (!inode->write_buffer) return;
    pthread_mutex_lock(&fs->committer.mu);
    list_remove(&inode->waiting);
    update_overdue_locked(&fs->committer);
    pthread_mutex_unlock(&fs->committer.mu);
    write_buffer_free(inode->write_buffer);
    inode->write_buffer = NULL;
    inode_unref(fs, inode);
}

/* Less than a chunk says little about compression. Of two threads' notes, either will do. */
void committer_note_cost(struct committer *c, size_t pages, int64_t ns) {
    if (pages < CHUNK_PAGES) return;
    const int64_t cost = ns / (int64_t)pages;
    const int64_t before = c->ns_per_page;
    c->ns_per_page = cost > before ? cost : before - (before - cost) / COST_DECAY;
}

static int commit_one(struct fs *fs, uint64_t id, size_t max_pages) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return 0;
    const bool is_chosen =
        inode->write_buffer && write_buffer_dirty_pages(inode->write_buffer) <= max_pages;
    const int rc = is_chosen ? change_commit_writes(fs, inode) : 0;
    inode_unlock(fs, inode);
    return rc;
}

int committer_commit_all(struct fs *fs) {
    struct committer *c = &fs->committer;
    VEC(uint64_t) ids = {0};
    int rc = 0;
    pthread_mutex_lock(&c->mu);
    for (struct link *at = c->waiting.next; at != &c->waiting; at = at->next)
        if (!VEC_PUSH(&ids, VV_CONTAINER(at, struct inode, waiting)->id)) rc = -ENOMEM;
    pthread_mutex_unlock(&c->mu);

    /* Small ones first: they cost the large ones next to nothing. */
    for (size_t i = 0; i < ids.len; i++) (void)commit_one(fs, ids.at[i], CHUNK_PAGES);
    for (size_t i = 0; i < ids.len; i++) {
        const int result = commit_one(fs, ids.at[i], SIZE_MAX);
        if (rc == 0) rc = result;
    }
    VEC_FREE(&ids);
    return rc;
}

static bool is_full(const struct committer *c) {
    return c->gathered.bytes >= c->max_bytes || thread_now_ns() >= c->overdue_ns;
}

int committer_make_room(struct fs *fs) {
    if (!is_full(&fs->committer)) return 0;
    const int rc = committer_commit_all(fs);
    return is_full(&fs->committer) ? rc : 0;
}

void committer_throttle(struct fs *fs) {
    const int64_t pages = (int64_t)fs->committer.gathered.dirty_pages;
    if (pages >= MIN_BACKLOG_PAGES && pages * fs->committer.ns_per_page >= MAX_BACKLOG_NS)
        (void)committer_commit_all(fs);
}
