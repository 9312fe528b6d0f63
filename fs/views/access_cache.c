/* The static functions without a vv_error fail as those of fs.h do. */
#include "fs/views/access_cache.h"

#include <stdlib.h>

#include "fs/core/branches.h"
#include "fs/history/dir_links.h"
#include "fs/history/history.h"
#include "fs/history/permissions.h"
#include "fs/views/access_walk.h"

enum {
    CACHED_DIRS = 1 << 14,
    CACHED_GROUPS = 64,
    /* A diff asks about two times. From the third on, it pays to find out when a directory's
     * permissions have changed; that goes further back whenever the reads have doubled. */
    READS_BEFORE_SCAN = 3,
    CELLS_FOR_EACH_READ = 512,
    MAX_CELLS = 1 << 20,
    MAX_HELD_CHANGES = 1 << 19,
};

/* What the walk to a directory has come to. It holds throughout its period. */
struct dir_state {
    struct period period;
    uint64_t id;
    uint64_t now_id;
    const char *rest; /* Of the caller's path, below the directory; NULL if it is off that path. */
    bool needs_top;
    bool is_inside; /* It is the top, or below it. */
    bool is_known;  /* The caller can learn its path. */
    bool may_pass;
    bool may_look_up; /* Unlike may_pass, it takes the trees above a branch into account. */
    bool may_list;
};

struct cached_dir {
    uint64_t id;
    unsigned generation;
    uint64_t reads;
    permission_changes changes;
    struct dir_state states[4]; /* The last used first. */
};

struct access_cache {
    struct access_request request;
    struct access_top top;
    const char *path;
    struct caller caller;
    struct cached_group {
        bool is_set;
        gid_t id;
        enum membership membership;
    } groups[CACHED_GROUPS];

    struct moment now; /* No earlier than any time that has been asked about. */
    struct dir_links links;
    struct cached_dir *dirs;
    bool has_dirs;
    size_t held_changes;
    vv_error failure; /* Of a read that could say more than its errno. */
};

static enum membership recall_membership(void *context, gid_t id) {
    struct access_cache *const c = context;
    struct cached_group *const group = &c->groups[id % CACHED_GROUPS];
    if (!group->is_set || group->id != id)
        *group = (struct cached_group){true, id, c->caller.membership(c->caller.request, id)};
    return group->membership;
}

/* What has been removed from the past, or was never there, is hidden like what is refused. */
static bool is_absence(int rc) {
    return rc == -ENOENT || rc == -ESTALE || rc == -ENODATA || rc == -ENOTDIR;
}

/* ---- Directories ---- */

static struct cached_dir *slot_of(const struct access_request *q, uint64_t id) {
    const struct access_cache *const c = q->context;
    const uint64_t spread = UINT64_C(0x9e3779b97f4a7c15);
    return &c->dirs[(id + q->generation * spread) % CACHED_DIRS];
}

static bool holds(const struct cached_dir *slot, const struct access_request *q, uint64_t id) {
    return slot->id == id && slot->generation == q->generation;
}

/* Puts the state first, in the place of the one at `index`. */
static void put_first(struct cached_dir *slot, size_t index, const struct dir_state *state) {
    memmove(slot->states + 1, slot->states, index * sizeof *slot->states);
    slot->states[0] = *state;
}

static bool recall(const struct access_request *q, struct fs_ref dir, struct dir_state *out) {
    struct cached_dir *const slot = slot_of(q, dir.id);
    for (size_t i = 0; holds(slot, q, dir.id) && i < VV_COUNT(slot->states); i++) {
        if (!period_has(slot->states[i].period, dir.as_of)) continue;
        *out = slot->states[i];
        put_first(slot, i, out);
        return true;
    }
    return false;
}

static void forget_dirs(struct access_cache *c) {
    for (size_t i = 0; c->has_dirs && i < CACHED_DIRS; i++) {
        if (c->dirs[i].id == 0) continue;
        VEC_FREE(&c->dirs[i].changes);
        c->dirs[i].id = 0;
    }
    c->has_dirs = false;
    c->held_changes = 0;
}

/* Gives a period around the directory's time in which its permissions stay the same. */
static int find_period(struct access_cache *c, struct cached_dir *slot, int64_t time,
                       struct period *out) {
    if (permissions_find_period(&slot->changes, time, out)) return 0;
    *out = (struct period){time, time + 1};
    const uint64_t rounds = ++slot->reads / READS_BEFORE_SCAN;
    if (slot->reads % READS_BEFORE_SCAN != 0 || (rounds & (rounds - 1)) != 0) return 0;
    c->held_changes -= slot->changes.len;
    const uint64_t max_cells = VV_MIN(slot->reads * CELLS_FOR_EACH_READ, (uint64_t)MAX_CELLS);
    const int rc = permissions_list_changes(c->links.rows, (struct fs_ref){slot->id, c->now.time},
                                            max_cells, &slot->changes, &c->failure);
    c->held_changes += slot->changes.len;
    (void)permissions_find_period(&slot->changes, time, out);
    return rc;
}

static struct period on_same_side(int64_t time, int64_t border) {
    return time < border ? (struct period){0, border} : (struct period){border, VARVE_FOREVER};
}

/* Narrows the period to one in which the directory's own part in the rules stays the same, and
 * keeps the state. */
static int remember(const struct access_request *q, struct fs_ref dir, struct dir_state *state) {
    struct access_cache *const c = q->context;
    if (c->held_changes > MAX_HELD_CHANGES) forget_dirs(c);
    struct cached_dir *const slot = slot_of(q, dir.id);
    if (!holds(slot, q, dir.id)) {
        c->held_changes -= slot->changes.len;
        VEC_FREE(&slot->changes);
        *slot = (struct cached_dir){.id = dir.id, .generation = q->generation};
        c->has_dirs = true;
    }
    struct period unchanged;
    const int rc = find_period(c, slot, dir.as_of, &unchanged);
    if (rc < 0) return rc;
    state->period = period_within(state->period, unchanged);
    state->period = period_within(state->period, on_same_side(dir.as_of, c->top.since));
    put_first(slot, VV_COUNT(slot->states) - 1, state);
    return 0;
}

/* The trees above a branch are asked about the time of the fork, or else about an earlier one. That
 * may be before other forks in turn, so there an answer is kept for one time only. */
static struct period period_of_root(const struct access_request *q, int64_t as_of) {
    struct fs_branch_info branch;
    if (q->ancestor || !fs_branch_info(q->fs, &branch)) return ALL_TIME;
    if (as_of < branch.forked && branch.parent) return (struct period){as_of, as_of + 1};
    return on_same_side(as_of, branch.forked);
}

/* Returns what is left of the caller's path below that name, or NULL if it goes elsewhere. */
static const char *rest_below(const struct dir_state *dir, const char *name) {
    if (!dir->rest || !*dir->rest || !fs_path_is_within(dir->rest, name)) return NULL;
    const char *const rest = dir->rest + strlen(name);
    return rest + (*rest == '/');
}

static bool shows_name(const struct dir_state *dir, const char *name) {
    return dir->is_known && (dir->may_list || (dir->may_look_up && rest_below(dir, name)));
}

/* A NULL directory stands for the one above the root. */
static int walk_to(const struct access_request *q, const struct dir_state *dir, const char *name,
                   struct fs_ref file, struct access_walk *out) {
    if (!dir) return access_walk_start(q, file.as_of, out);
    *out = (struct access_walk){file.as_of, .now.id = dir->now_id, .name = {dir->id, name},
                                .needs_top = dir->needs_top};
    const int rc = fs_getattr(q->fs, file, &out->then);
    return rc < 0 ? rc : access_walk_follow(q, out, name);
}

static bool is_top(const struct access_request *q, const struct access_walk *w) {
    return !q->top || w->now.id == q->top->id;
}

/* Returns those of the parts, other than the name, that the end of the walk shows. A view is
 * entered by lookups, so it shows nothing of an inode whose attributes are hidden. */
static int find_parts(const struct access_request *q, const struct access_walk *w, unsigned parts) {
    int rc = access_walk_permits(q, w, F_OK);
    if (rc <= 0) return rc;
    int found = VISIBLE_ATTRIBUTES;
    if (parts & VISIBLE_CONTENT) {
        rc = S_ISLNK(w->then.mode) ? 1 : access_walk_permits(q, w, R_OK);
        if (rc > 0) found |= VISIBLE_CONTENT;
    }
    if (rc >= 0 && parts & VISIBLE_SEARCH) {
        rc = access_walk_permits(q, w, X_OK);
        if (rc > 0) found |= VISIBLE_SEARCH;
    }
    return rc < 0 ? rc : found;
}

static int judge(const struct access_request *q, const struct dir_state *parent, const char *name,
                 struct fs_ref dir, struct dir_state *state) {
    struct access_walk w;
    int rc = walk_to(q, parent, name, dir, &w);
    if (rc < 0) return rc;
    state->now_id = w.now.id;
    state->is_inside |= is_top(q, &w);
    const unsigned wanted = VISIBLE_CONTENT | (state->rest ? VISIBLE_SEARCH : 0);
    const int parts = state->is_inside && !q->ancestor ? find_parts(q, &w, wanted) : 0;
    rc = parts < 0 ? parts : access_walk_may_pass(q, &w);
    state->may_pass = rc > 0;
    state->may_list = parts & VISIBLE_CONTENT;
    state->may_look_up = state->is_inside ? parts & VISIBLE_SEARCH : state->may_pass;
    state->needs_top = w.needs_top;
    return VV_MIN(rc, 0);
}

/* Returns 0 and the directory's name, or -ENOENT. */
static int find_link(struct access_cache *c, struct fs_ref dir, struct dir_link *out) {
    const int found = dir_links_at(&c->links, dir, out, &c->failure);
    return found > 0 ? 0 : found < 0 ? found : -ENOENT;
}

/* Goes from the state of a directory's parent to its own. */
static int descend(const struct access_request *q, struct fs_ref dir, struct dir_state *state) {
    struct access_cache *const c = q->context;
    const struct dir_state parent = *state;
    int rc = 0;
    if (dir.id == FS_ROOT_ID) {
        *state =
            (struct dir_state){period_of_root(q, dir.as_of), .rest = c->path, .is_known = true};
        rc = judge(q, NULL, "", dir, state);
    } else {
        struct dir_link link;
        rc = find_link(c, dir, &link);
        if (rc < 0) return rc;
        *state = (struct dir_state){.period = period_within(parent.period, link.period),
                                    .rest = rest_below(&parent, link.name.name),
                                    .is_inside = parent.is_inside,
                                    .is_known = shows_name(&parent, link.name.name)};
        struct link_name kept; /* The trees above a branch may need the room that the link has. */
        link_name_set(&kept, link.name);
        if (parent.may_pass) rc = judge(q, &parent, kept.name, dir, state);
    }
    state->id = dir.id;
    return rc < 0 ? rc : remember(q, dir, state);
}

/* Climbs to the nearest directory that is remembered, and walks down from there. */
static int find_state(const struct access_request *q, struct fs_ref dir, struct dir_state *out) {
    VEC(uint64_t) below = {0};
    int rc = 0;
    *out = (struct dir_state){0};
    while (rc == 0 && dir.id != 0 && !recall(q, dir, out)) {
        struct dir_link link = {0};
        if (below.len == ROWS_MAX_CLIMB)
            rc = -ELOOP;
        else if (!VEC_PUSH(&below, dir.id))
            rc = -ENOMEM;
        else if (dir.id != FS_ROOT_ID)
            rc = find_link(q->context, dir, &link);
        dir.id = link.name.dir;
    }
    while (rc == 0 && below.len > 0)
        rc = descend(q, (struct fs_ref){below.at[--below.len], dir.as_of}, out);
    VEC_FREE(&below);
    return rc;
}

/* ---- Files ---- */

static int check_name(const struct access_request *q, struct fs_name name, struct fs_ref file,
                      int rights) {
    struct dir_state dir;
    struct access_walk w;
    int rc = find_state(q, (struct fs_ref){name.dir, file.as_of}, &dir);
    if (rc < 0 || !dir.may_pass) return rc;
    rc = walk_to(q, &dir, name.name, file, &w);
    return rc < 0 ? rc : access_walk_permits(q, &w, rights);
}

static int ask(const struct access_request *q, struct fs_name name, struct fs_ref file,
               unsigned parts, unsigned *visible) {
    struct dir_state dir = {.may_pass = true};
    int rc = name.dir ? find_state(q, (struct fs_ref){name.dir, file.as_of}, &dir) : 0;
    if (rc < 0) return rc;
    if (name.dir == 0 || shows_name(&dir, name.name)) *visible |= VISIBLE_NAME;
    if (file.id == 0 || parts == VISIBLE_NAME || !dir.may_pass) return 0;
    struct access_walk w;
    rc = walk_to(q, name.dir ? &dir : NULL, name.name, file, &w);
    if (rc == 0 && (dir.is_inside || is_top(q, &w))) rc = find_parts(q, &w, parts);
    if (rc > 0) *visible |= (unsigned)rc;
    return VV_MIN(rc, 0);
}

/* ---- The cache ---- */

/* What is remembered lasts for ever if it lasted until `now`, so a later time starts afresh. */
static int cover(struct access_cache *c, int64_t time, vv_error *err) {
    VV_ASSERT(time != VARVE_PRESENT);
    if (time <= c->now.time) return 0;
    forget_dirs(c);
    dir_links_free(&c->links);
    moment_unpin(&c->now);
    int rc = moment_pin(c->links.rows, VARVE_PRESENT, &c->now, err);
    if (rc == 0 && c->now.time < time) {
        moment_unpin(&c->now);
        rc = moment_pin(c->links.rows, time, &c->now, err);
    }
    c->links.as_of = c->now.time;
    return rc;
}

int access_cache_open(const struct access_rules *rules, struct caller caller, const char *path,
                      struct access_cache **out, vv_error *err) {
    *out = NULL;
    if (access_is_unlimited(rules, caller)) return 0;
    if (!rules->is_shared)
        return vv_fail(err, -EACCES,
                       "the past is open only to the mount's owner, without history_access=all");
    struct access_cache *const c = calloc(1, sizeof *c);
    struct cached_dir *const dirs = c ? calloc(CACHED_DIRS, sizeof *dirs) : NULL;
    struct access_reach *const reaches = dirs ? calloc(ACCESS_REACHES, sizeof *reaches) : NULL;
    if (!reaches) {
        free(dirs);
        free(c);
        return vv_fail_memory(err);
    }
    const struct caller recalling = {caller.uid, caller.thread, recall_membership, c};
    *c = (struct access_cache){.request = {.fs = rules->fs,
                                           .caller = recalling,
                                           .top = access_has_top(rules) ? &c->top : NULL,
                                           .owners_may_chmod = rules->owners_may_chmod,
                                           .check_name = check_name,
                                           .context = c,
                                           .reaches = reaches},
                               .top = {rules->fs, recalling, rules->top, .earliest = ALL_TIME.from},
                               .path = path,
                               .caller = caller,
                               .links.rows = fs_rows(rules->fs),
                               .dirs = dirs};
    *out = c;
    return 0;
}

void access_cache_close(struct access_cache *c) {
    if (!c) return;
    access_top_free(&c->top);
    dir_links_free(&c->links);
    moment_unpin(&c->now);
    forget_dirs(c);
    free(c->dirs);
    free(c->request.reaches);
    free(c);
}

void access_cache_set_path(struct access_cache *c, const char *path) {
    if (!c) return;
    forget_dirs(c);
    c->path = path;
}

int access_cache_ask(struct access_cache *c, struct fs_name name, struct fs_ref file,
                     unsigned parts, vv_error *err) {
    if (!c) return (int)parts;
    if (cover(c, file.as_of, err) < 0) return vv_error_code(err);
    unsigned visible = 0;
    c->failure.code = 0;
    const int rc = ask(&c->request, name, file, parts, &visible);
    if (rc >= 0 || is_absence(rc)) return (int)(visible & parts);
    if (rc == c->failure.code) return vv_fail_as(err, &c->failure);
    return vv_fail(err, rc, "cannot check the permissions: %s", strerror(-rc));
}

int access_cache_ask_path(struct access_cache *c, const char *path, int64_t as_of, unsigned parts,
                          vv_error *err) {
    if (!c) return (int)parts;
    return visibility_ask_path(access_cache_visibility(c), c->links.rows, path, as_of, parts, err);
}

struct link_question {
    struct access_cache *cache;
    struct fs_ref file;
    unsigned parts;
};

static int shows_all(void *context, struct fs_name name, vv_error *err) {
    const struct link_question *const l = context;
    const int visible = access_cache_ask(l->cache, name, l->file, l->parts, err);
    return visible < 0 ? visible : (unsigned)visible == l->parts;
}

int access_cache_ask_inode(struct access_cache *c, struct fs_ref file, unsigned parts,
                           vv_error *err) {
    if (!c) return (int)parts;
    struct link_question question = {c, file, parts};
    struct link_name link;
    const int found = file.id == FS_ROOT_ID
                          ? shows_all(&question, (struct fs_name){0, ""}, err)
                          : links_find(c->links.rows, file, shows_all, &question, &link, err);
    return found > 0 ? (int)parts : found;
}

static int ask_cache(void *cache, struct fs_name name, struct fs_ref file, unsigned parts,
                     vv_error *err) {
    return access_cache_ask(cache, name, file, parts, err);
}

struct visibility access_cache_visibility(struct access_cache *c) {
    return (struct visibility){c ? ask_cache : NULL, c};
}
