#include "fs/views/views.h"

#include <stdatomic.h>

#include "base/thread.h"
#include "fs/core/branches.h"
#include "fs/views/kept.h"
#include "fs/views/time_text.h"
#include "fs/views/versions_dir.h"
#include "table/system_tables.h"

#define DYNAMIC_NODE_BYTES (32 * VV_MIB)
#define SETID_BITS ((uint32_t)(S_ISUID | S_ISGID))

struct views {
    struct varve *db;
    struct fs *fs;
    bool is_branch;
    struct views *host; /* Owns what is shared. It is this one, but for views_open_branch. */
    struct view_rules rules;
    struct access_rules access;
    struct handles handles;
    _Atomic int64_t last_shown_ns; /* The host's counts for all. */

    /* A mount of the past has none of these. */
    struct snapshots snapshots;
    struct versions versions;
    struct dynamic_node *dynamic_nodes;
};

static bool shows_present(const struct views *v) {
    return v->rules.time == VARVE_PRESENT;
}

static struct views *views_new(struct fs *fs, struct view_rules rules, int64_t created) {
    struct views *const v = malloc(sizeof *v);
    if (!v) return NULL;
    struct varve *const db = fs_rows(fs)->db;
    *v = (struct views){.db = db,
                        .fs = fs,
                        .is_branch = fs_branch_name(fs) != NULL,
                        .host = v,
                        .rules = rules,
                        .access = {fs, getuid(), .is_shared = rules.is_shared},
                        .snapshots = {.db = db, .fs = fs, .numbers = rules.numbers},
                        .versions = {&v->access, created}};
    handles_init(&v->handles);
    return v;
}

static int open_past(struct views *v, vv_error *err) {
    struct snapshots *const s = &v->snapshots;
    struct fs_branch_info branch;
    struct view present = {0};
    if ((!s->numbers && view_numbers_open(v->db, VIEW_MAX_NUMBER, &s->numbers, err) < 0) ||
        (fs_branch_info(v->fs, &branch) &&
         view_numbers_assign_branch(s->numbers, &branch, 0, &present, err) < 0) ||
        held_times_open(&s->held_times, err) < 0)
        return vv_error_code(err);
    s->branch = present.number;
    return dynamic_nodes_open(DYNAMIC_NODE_BYTES, &v->dynamic_nodes, err);
}

int views_open(struct varve *db, struct fs *fs, struct view_rules rules, struct views **out,
               vv_error *err) {
    struct varve_status status;
    if (system_outline(db, &status, err) < 0) return vv_error_code(err);
    struct views *const v = views_new(fs, rules, status.created);
    if (!v) return vv_fail_memory(err);
    if (shows_present(v) && open_past(v, err) < 0) {
        views_close(v);
        return vv_error_code(err);
    }
    *out = v;
    return 0;
}

int views_open_branch(struct views *host, struct fs *branch, uint32_t number, struct views **out,
                      vv_error *err) {
    struct views *const v = views_new(branch, host->rules, host->versions.created);
    if (!v) return vv_fail_memory(err);
    v->host = host;
    v->snapshots.numbers = host->snapshots.numbers;
    v->snapshots.held_times = host->snapshots.held_times;
    v->snapshots.branch = number;
    v->dynamic_nodes = dynamic_nodes_add_branch(host->dynamic_nodes, number);
    if (!v->dynamic_nodes) {
        views_close(v);
        return vv_fail_memory(err);
    }
    *out = v;
    return 0;
}

void views_close(struct views *v) {
    if (!v) return;
    handles_destroy(&v->handles);
    if (v->host == v) {
        dynamic_nodes_close(v->dynamic_nodes);
        if (!v->rules.numbers) view_numbers_close(v->snapshots.numbers);
        held_times_close(v->snapshots.held_times);
    } else {
        dynamic_node_release(v->dynamic_nodes);
    }
    free(v);
}

/* A node that cannot be placed is left to the host, which reports why. */
uint32_t views_branch_of(struct views *host, uint64_t id) {
    if (node_is_in_tables(id)) return 0;
    if (node_is_dynamic(id)) {
        if (id - NODE_VERSIONS <= VIEW_MAX_NUMBER) return (uint32_t)(id - NODE_VERSIONS);
        struct dynamic_node *const path = dynamic_node_find(host->dynamic_nodes, id);
        const uint32_t branch = path ? path->branch : 0;
        dynamic_node_release(path);
        return branch;
    }
    if (node_view(id) == VIEW_MOUNTED || node_inode(id) == NODE_BRANCH_LINK) return 0;
    struct view view;
    vv_error ignored;
    const int found = view_numbers_find(host->snapshots.numbers, node_view(id), &view, &ignored);
    return found > 0 ? view.branch : 0;
}

struct view_numbers *views_numbers(struct views *v) {
    return v->snapshots.numbers;
}

static bool is_in_varve_dir(uint64_t id) {
    return id == NODE_VARVE || id == NODE_BRANCHES;
}

bool views_is_live(const struct views *v, uint64_t id) {
    return shows_present(v) && node_view(id) == VIEW_MOUNTED && !node_is_synthetic(id);
}

bool views_is_owner(const struct views *v, struct caller caller) {
    return access_is_unlimited(&v->access, caller);
}

/* A mount of the past has no closed directory above it, so its root must ask who is there. */
bool views_has_uncacheable_names(const struct views *v, uint64_t dir) {
    if (!shows_present(v)) return dir == FS_ROOT_ID && !v->rules.is_shared;
    return dir == NODE_SNAPSHOTS || node_is_dynamic(dir);
}

struct handles *views_handles(struct views *v) {
    return &v->handles;
}

struct held_times *views_held_times(struct views *v) {
    return v->snapshots.held_times;
}

int64_t views_last_shown_ns(const struct views *v) {
    return v->last_shown_ns;
}

bool views_hides_xattr(const struct views *v, uint64_t id, const char *name) {
    if (!v->rules.hide_setid || strcmp(name, FS_CAPABILITY_NAME) != 0) return false;
    if (!views_is_live(v, id)) return true;
    struct fs_attr then;
    const int found = access_find_inherited(v->fs, id, &then);
    return found < 0 || (found && then.known_xattrs & FS_HAS_CAPABILITY);
}

void views_hide_inherited(const struct views *v, struct fs_attr *attr) {
    const bool may_hide_setid =
        v->rules.hide_setid && S_ISREG(attr->mode) && attr->mode & SETID_BITS;
    const bool may_hide_device = v->rules.hide_devices && attr->rdev != 0;
    if (!(may_hide_setid || may_hide_device) || !views_is_live(v, attr->id)) return;
    struct fs_attr then;
    const int found = access_find_inherited(v->fs, attr->id, &then);
    if (found == 0) return;
    if (may_hide_setid) attr->mode &= ~(found < 0 ? SETID_BITS : then.mode & SETID_BITS);
    if (may_hide_device) attr->rdev = 0;
}

/* ---- Between nodes and inodes ---- */

/* What a node id stands for. In .versions, it holds the path until release_node. */
struct resolved_node {
    uint64_t id;
    struct view view;
    struct fs_ref file; /* Means nothing if the node is synthetic. */
    struct dynamic_node *dynamic_node;
};

static int find_view(struct views *v, uint32_t number, struct view *out) {
    if (!shows_present(v)) return -ESTALE;
    vv_error err;
    const int found = view_numbers_find(v->snapshots.numbers, number, out, &err);
    if (found < 0) return fs_fault(v->fs, fs_live(FS_ROOT_ID), &err);
    return found && out->branch == v->snapshots.branch && out->branch != number ? 0 : -ESTALE;
}

static struct resolved_node node_in_view(struct view view, uint64_t inode) {
    return (struct resolved_node){node_id(view.number, inode), view, {inode, view.time}, NULL};
}

static int resolve_node(struct views *v, uint64_t id, struct resolved_node *out) {
    if (node_is_dynamic(id)) {
        struct dynamic_node *const dynamic_node =
            shows_present(v) ? dynamic_node_find(v->dynamic_nodes, id) : NULL;
        if (!dynamic_node) return -ESTALE;
        if (dynamic_node->branch != v->dynamic_nodes->branch) {
            dynamic_node_release(dynamic_node);
            return -ESTALE;
        }
        *out = (struct resolved_node){
            .id = id, .file = dynamic_node->version, .dynamic_node = dynamic_node};
        return 0;
    }
    struct view view = {.number = VIEW_MOUNTED, .time = v->rules.time};
    const int rc = node_view(id) == VIEW_MOUNTED ? 0 : find_view(v, node_view(id), &view);
    if (rc < 0) return rc;
    *out = node_in_view(view, node_inode(id));
    return 0;
}

/* Returns `rc`. */
static int release_node(const struct resolved_node *at, int rc) {
    dynamic_node_release(at->dynamic_node);
    return rc;
}

/* Makes a node of the attributes of `at`, or of one of its children, hiding what the rules say. */
static struct node present_node(struct views *v, const struct resolved_node *at,
                                struct fs_attr attr) {
    if (!at->dynamic_node) attr.id = node_id(at->view.number, attr.id);
    const bool is_past = !views_is_live(v, attr.id) && !is_in_varve_dir(attr.id);
    if (is_past) {
        if (v->rules.hide_setid && S_ISREG(attr.mode)) attr.mode &= ~SETID_BITS;
        if (v->rules.hide_devices) attr.rdev = 0;
        v->host->last_shown_ns = thread_now_ns();
    }
    return (struct node){.attr = attr,
                         .generation = at->view.generation,
                         .is_past = is_past,
                         .is_followed = fs_is_follower(v->fs)};
}

static int get_attr(struct views *v, const struct resolved_node *at, struct fs_attr *out) {
    if (at->dynamic_node) {
        const int rc = versions_getattr(&v->versions, at->dynamic_node, out);
        return rc == 0 && at->file.id ? kept_check_inode(v->fs, at->file, out) : rc;
    }
    if (at->id == NODE_SNAPSHOTS && shows_present(v)) {
        *out =
            node_synthetic_attr(access_directory_mode(&v->access) | S_IWUSR, v->versions.created);
    } else if (at->id == NODE_VARVE && shows_present(v)) {
        const struct access_rules for_all = {.is_shared = true};
        *out = node_synthetic_attr(access_directory_mode(&for_all), v->versions.created);
    } else if (at->id == NODE_BRANCHES && shows_present(v)) {
        *out = node_synthetic_attr(access_directory_mode(&v->access), v->versions.created);
    } else if (at->file.id == NODE_VIEW_LINK && at->view.number != VIEW_MOUNTED) {
        *out = node_synthetic_attr(S_IFLNK | ACCESSPERMS, at->view.time);
        out->size = TIME_TEXT_SIZE - 1;
    } else {
        return kept_getattr(v->fs, at->file, out);
    }
    out->id = at->file.id;
    return 0;
}

static int get_node(struct views *v, const struct resolved_node *at, struct node *out) {
    struct fs_attr attr;
    const int rc = get_attr(v, at, &attr);
    if (rc == 0) *out = present_node(v, at, attr);
    return rc;
}

int views_getattr(struct views *v, uint64_t id, struct node *out) {
    struct resolved_node at;
    const int rc = resolve_node(v, id, &at);
    return rc < 0 ? rc : release_node(&at, get_node(v, &at, out));
}

int views_resolve(struct views *v, uint64_t id, struct fs_ref *out) {
    struct resolved_node at;
    const int rc = node_is_synthetic(id) ? -EINVAL : resolve_node(v, id, &at);
    if (rc < 0) return rc;
    *out = at.file;
    return release_node(&at, 0);
}

int views_unlisted_name(struct views *v, uint64_t id, char out[static FS_MAX_NAME + 1]) {
    if (id == NODE_SNAPSHOTS || id == NODE_VARVE) {
        const char *const name = id == NODE_VARVE ? VARVE_DIR_NAME : FS_SNAPSHOTS_NAME;
        memcpy(out, name, strlen(name) + 1);
        return 0;
    }
    vv_error err;
    const int found = view_numbers_name(v->snapshots.numbers, node_view(id), out, &err);
    if (found < 0) return fs_fault(v->fs, fs_live(FS_ROOT_ID), &err);
    return found ? 0 : -ESTALE;
}

/* ---- Opening ---- */

static int check_access(struct views *v, struct caller caller, const struct resolved_node *at,
                        int rights) {
    if (views_is_live(v, at->id))
        return v->is_branch ? access_check_inherited(&v->access, caller, at->id, rights) : 0;
    if (at->id == NODE_VARVE || access_is_unlimited(&v->access, caller)) return 0;
    if (!v->access.is_shared) return -EACCES;
    if (at->dynamic_node)
        return versions_check_access(&v->versions, caller, at->dynamic_node, rights);
    return node_is_synthetic(at->id) ? 0 : access_check_inode(&v->access, caller, at->file, rights);
}

int views_check_access(struct views *v, struct caller caller, uint64_t id, int rights) {
    struct resolved_node at;
    const int rc = resolve_node(v, id, &at);
    return rc < 0 ? rc : release_node(&at, check_access(v, caller, &at, rights));
}

static int pin(struct views *v, struct fs_ref file, struct varve_pin **out) {
    vv_error err;
    const int rc = varve_pin(v->db, fs_rows(v->fs)->table, file.as_of, out, &err);
    return rc < 0 ? fs_fault(v->fs, file, &err) : 0;
}

int views_open_node(struct views *v, struct caller caller, uint64_t id, int rights,
                    struct view_handle **out) {
    struct resolved_node at;
    int rc = resolve_node(v, id, &at);
    if (rc < 0) return rc;
    struct view_handle *const handle = handles_open(&v->handles, id);
    if (!handle) return release_node(&at, -ENOMEM);
    handle->dynamic_node = at.dynamic_node;
    handle->hold = held_times_ref(v->snapshots.held_times, caller.thread, at.view.time);
    if (!node_is_synthetic(id) && !views_is_live(v, id)) rc = pin(v, at.file, &handle->pin);
    /* The kernel may have the pages of a file that has been purged. A purge from here on will find
     * the handle. */
    struct fs_attr attr;
    if (rc == 0) rc = get_attr(v, &at, &attr);
    if (rc == 0) rc = check_access(v, caller, &at, rights);
    if (rc == 0)
        *out = handle;
    else
        handles_close(&v->handles, handle);
    return rc;
}

/* ---- Names ---- */

/* A file handle does not bring a deleted file back. */
static int lookup_self(struct views *v, const struct resolved_node *at, struct node *out) {
    const int rc = get_node(v, at, out);
    return rc == 0 && out->attr.nlink == 0 ? -ESTALE : rc;
}

static int lookup_parent(struct views *v, const struct resolved_node *dir, struct node *out) {
    if (dir->id == NODE_SNAPSHOTS || dir->id == NODE_VARVE ||
        (dir->dynamic_node && !dir->dynamic_node->parent))
        return views_getattr(v, FS_ROOT_ID, out);
    if (dir->id == NODE_BRANCHES) return views_getattr(v, NODE_VARVE, out);
    if (dir->dynamic_node) return views_getattr(v, dir->dynamic_node->parent->id, out);
    if (node_is_view_root(dir->id)) return views_getattr(v, NODE_SNAPSHOTS, out);
    const int rc = lookup_self(v, dir, out);
    if (rc < 0) return rc;
    if (!S_ISDIR(out->attr.mode)) return -ENOTDIR;
    return views_getattr(v, node_id(dir->view.number, out->attr.parent), out);
}

static int lookup_snapshot(struct views *v, struct caller caller, const char *name,
                           struct node *out) {
    struct view view;
    bool is_link;
    int rc = snapshots_resolve(&v->snapshots, caller.thread, name, &view, &is_link);
    if (rc < 0) return rc;
    const struct resolved_node at = node_in_view(view, is_link ? NODE_VIEW_LINK : FS_ROOT_ID);
    rc = get_node(v, &at, out);
    out->has_uncacheable_name = true;
    /* A time that is readable but has no root lies between the making of the store and of its
     * filesystem, so it is -ENOENT. A time that has just been thinned stays -ESTALE, which makes
     * the kernel ask again. */
    if (rc != -ESTALE) return rc;
    return varve_readable_before(v->db, fs_rows(v->fs)->table, view.time) == view.time ? -ENOENT
                                                                                       : rc;
}

/* A user to whom the past is closed may still reach what has been made in a branch. */
static int lookup_uninherited(struct views *v, const struct resolved_node *dir, const char *name,
                              struct node *out) {
    struct fs_attr attr;
    struct fs_attr then;
    if (v->access.is_shared || !views_is_live(v, dir->id) ||
        fs_lookup(v->fs, dir->file, name, &attr) < 0 ||
        access_find_inherited(v->fs, attr.id, &then) != 0)
        return -EACCES;
    *out = present_node(v, dir, attr);
    return 0;
}

static int lookup_in(struct views *v, struct caller caller, const struct resolved_node *dir,
                     const char *name, struct node *out) {
    const bool is_self = strcmp(name, ".") == 0;
    int rc = check_access(v, caller, dir, is_self ? F_OK : X_OK);
    if (rc < 0) return rc == -EACCES ? lookup_uninherited(v, dir, name, out) : rc;
    if (is_self) return lookup_self(v, dir, out);
    if (strcmp(name, "..") == 0) return lookup_parent(v, dir, out);
    if (shows_present(v) && dir->id == NODE_SNAPSHOTS) return lookup_snapshot(v, caller, name, out);
    if (shows_present(v) && dir->id == FS_ROOT_ID) {
        if (strcmp(name, FS_SNAPSHOTS_NAME) == 0) return views_getattr(v, NODE_SNAPSHOTS, out);
        if (strcmp(name, VERSIONS_NAME) == 0) return views_getattr(v, v->dynamic_nodes->id, out);
    }
    if (is_in_varve_dir(dir->id)) {
        const bool is_found = dir->id == NODE_VARVE && strcmp(name, BRANCHES_NAME) == 0;
        return is_found ? views_getattr(v, NODE_BRANCHES, out) : -ENOENT;
    }
    struct fs_attr attr;
    rc = dir->dynamic_node ? versions_lookup(&v->versions, caller, dir->dynamic_node, name, &attr)
                           : kept_lookup(v->fs, dir->file, name, &attr);
    if (rc == -ENOENT && dir->id == FS_ROOT_ID && shows_present(v) &&
        strcmp(name, VARVE_DIR_NAME) == 0)
        return views_getattr(v, NODE_VARVE, out);
    if (rc < 0) return rc;
    *out = present_node(v, dir, attr);
    out->has_uncacheable_name = views_has_uncacheable_names(v, dir->id);
    return 0;
}

int views_lookup(struct views *v, struct caller caller, uint64_t dir, const char *name,
                 struct node *out) {
    struct resolved_node at;
    const int rc = resolve_node(v, dir, &at);
    return rc < 0 ? rc : release_node(&at, lookup_in(v, caller, &at, name, out));
}

/* ---- Reading ---- */

int views_readlink(struct views *v, uint64_t id, char out[static FS_MAX_TARGET + 1]) {
    struct resolved_node at;
    const int rc = resolve_node(v, id, &at);
    if (rc < 0) return rc;
    if (at.file.id != NODE_VIEW_LINK) return release_node(&at, fs_readlink(v->fs, at.file, out));
    time_format(at.view.time, out);
    return release_node(&at, 0);
}

ssize_t views_read(struct views *v, uint64_t id, uint64_t offset, size_t len, void *out) {
    struct fs_ref file;
    const int rc = views_resolve(v, id, &file);
    return rc < 0 ? rc : fs_read(v->fs, file, offset, len, out);
}

struct relay {
    uint64_t dir;
    fs_entry_visitor *visit;
    void *context;
};

static bool relay_entry(void *context, const struct fs_entry *entry) {
    const struct relay *const relay = context;
    struct fs_entry renumbered = *entry;
    renumbered.id = node_id(node_view(relay->dir), entry->id);
    if (entry->cookie == FS_COOKIE_DOT_DOT && node_is_view_root(relay->dir))
        renumbered.id = NODE_SNAPSHOTS;
    return relay->visit(relay->context, &renumbered);
}

/* A branch's own .varve/branches is empty. It is there for `varve run` to mount the real one on. */
static int list_varve_dir(struct views *v, uint64_t dir, uint64_t cookie, fs_entry_visitor *visit,
                          void *context) {
    const uint64_t parent = dir == NODE_VARVE ? FS_ROOT_ID : NODE_VARVE;
    const struct fs_entry branches = {BRANCHES_NAME, NODE_BRANCHES, S_IFDIR, FS_COOKIE_FIRST_NAME};
    if (fs_list_dots(dir, parent, cookie, visit, context) && dir == NODE_VARVE && !v->is_branch &&
        cookie < branches.cookie)
        (void)visit(context, &branches);
    return 0;
}

int views_list(struct views *v, struct caller caller, uint64_t dir, struct view_handle *handle,
               uint64_t cookie, fs_entry_visitor *visit, void *context) {
    if (dir == NODE_SNAPSHOTS)
        return snapshots_list(&v->snapshots, &handle->snapshots, cookie, visit, context);
    if (is_in_varve_dir(dir)) return list_varve_dir(v, dir, cookie, visit, context);
    if (node_is_dynamic(dir))
        return versions_list(&v->versions, caller, handle->dynamic_node, cookie, visit, context);
    struct fs_ref file;
    struct relay relay = {dir, visit, context};
    const int rc = views_resolve(v, dir, &file);
    return rc < 0 ? rc : kept_list(v->fs, file, cookie, relay_entry, &relay);
}

/* ---- Naming moments ---- */

static int check_naming(const struct views *v, struct caller caller, uint64_t dir) {
    if (dir != NODE_SNAPSHOTS) return -EROFS;
    return views_is_owner(v, caller) ? 0 : -EACCES;
}

int views_mkdir(struct views *v, struct caller caller, uint64_t dir, const char *name,
                struct node *out) {
    int rc = check_naming(v, caller, dir);
    if (rc == 0) rc = snapshots_create(&v->snapshots, name);
    return rc < 0 ? rc : lookup_snapshot(v, caller, name, out);
}

int views_rmdir(struct views *v, struct caller caller, uint64_t dir, const char *name) {
    const int rc = check_naming(v, caller, dir);
    return rc < 0 ? rc : snapshots_delete(&v->snapshots, name);
}
