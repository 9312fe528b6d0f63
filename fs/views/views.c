#include "fs/views/views.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/thread.h"
#include "fs/core/branches.h"
#include "fs/views/kept.h"
#include "fs/views/time_text.h"
#include "fs/views/varve_dir.h"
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
    struct varve_dirs dirs;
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
                        .dirs = {.snapshots = &v->snapshots,
                                 .versions = {.access = &v->access, .created = created}}};
    handles_init(&v->handles);
    shadow_copies_init(&v->snapshots.shadow_copies);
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
    return dynamic_nodes_open(DYNAMIC_NODE_BYTES, &v->dirs.root, err);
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
    struct views *const v = views_new(branch, host->rules, host->dirs.versions.created);
    if (!v) return vv_fail_memory(err);
    v->host = host;
    v->snapshots.numbers = host->snapshots.numbers;
    v->snapshots.held_times = host->snapshots.held_times;
    v->snapshots.branch = number;
    v->dirs.root = dynamic_nodes_add_branch(host->dirs.root, number);
    if (!v->dirs.root) {
        views_close(v);
        return vv_fail_memory(err);
    }
    *out = v;
    return 0;
}

void views_close(struct views *v) {
    if (!v) return;
    handles_destroy(&v->handles);
    shadow_copies_destroy(&v->snapshots.shadow_copies);
    if (v->host == v) {
        dynamic_nodes_close(v->dirs.root);
        if (!v->rules.numbers) view_numbers_close(v->snapshots.numbers);
        held_times_close(v->snapshots.held_times);
    } else {
        dynamic_node_release(v->dirs.root);
    }
    free(v);
}

/* A node that cannot be placed is left to the host, which reports why. */
uint32_t views_branch_of(struct views *host, uint64_t id) {
    if (node_is_in_tables(id)) return 0;
    if (node_is_dynamic(id)) {
        if (id - NODE_VERSIONS <= VIEW_MAX_NUMBER) return (uint32_t)(id - NODE_VERSIONS);
        struct dynamic_node *const node = dynamic_node_find(host->dirs.root, id);
        const uint32_t branch = node ? node->branch : 0;
        dynamic_node_release(node);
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

/* The kernel shares cached names between users, so where the past is shared it may keep none. A
 * mount of the past has no closed directory above it, so its root must ask who is there. */
bool views_has_uncacheable_names(const struct views *v, uint64_t dir) {
    if (views_is_live(v, dir) || is_in_varve_dir(dir)) return false;
    if (v->rules.is_shared) return true;
    return shows_present(v) ? node_is_synthetic(dir) : dir == FS_ROOT_ID;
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

/* What a node id stands for. It holds a dynamic node until release_node. */
struct resolved_node {
    uint64_t id;
    struct view view;
    struct fs_ref file; /* Means nothing if the node is synthetic. */
    struct dynamic_node *dynamic_node;
    struct caller caller; /* Whose attributes are wanted. Zeroed, they are root's. */
};

static int find_view(struct views *v, uint32_t number, struct view *out) {
    if (!shows_present(v)) return -ESTALE;
    vv_error err;
    const int found = view_numbers_find(v->snapshots.numbers, number, out, &err);
    if (found < 0) return fs_fault(v->fs, fs_live(FS_ROOT_ID), &err);
    return found && out->branch == v->snapshots.branch && out->branch != number ? 0 : -ESTALE;
}

static struct resolved_node node_in_view(struct view view, uint64_t inode) {
    return (struct resolved_node){
        node_id(view.number, inode), view, {inode, view.time}, .dynamic_node = NULL};
}

static int resolve_node(struct views *v, uint64_t id, struct resolved_node *out) {
    if (node_is_dynamic(id)) {
        struct dynamic_node *const dynamic_node =
            shows_present(v) ? dynamic_node_find(v->dirs.root, id) : NULL;
        if (!dynamic_node) return -ESTALE;
        if (dynamic_node->branch != v->dirs.root->branch) {
            dynamic_node_release(dynamic_node);
            return -ESTALE;
        }
        *out = (struct resolved_node){
            .id = id, .file = dynamic_node->file, .dynamic_node = dynamic_node};
        if (!dynamic_node_is_in_versions(dynamic_node)) out->view.time = out->file.as_of;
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

static bool is_kind(const struct resolved_node *at, enum dynamic_kind kind) {
    return at->dynamic_node && at->dynamic_node->kind == kind;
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
    if (at->dynamic_node) return varve_dir_getattr(&v->dirs, at->caller, at->dynamic_node, out);
    if (at->id == NODE_SNAPSHOTS && shows_present(v)) {
        *out = node_synthetic_attr(access_directory_mode(&v->access) | S_IWUSR,
                                   v->dirs.versions.created);
    } else if (at->id == NODE_VARVE && shows_present(v)) {
        *out = node_synthetic_attr(VARVE_DIR_MODE, v->dirs.versions.created);
    } else if (at->id == NODE_BRANCHES && shows_present(v)) {
        *out = node_synthetic_attr(access_directory_mode(&v->access), v->dirs.versions.created);
    } else if (at->file.id == NODE_VIEW_LINK && at->view.number != VIEW_MOUNTED) {
        *out = snapshots_link_attr(at->view.time);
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

int views_getattr_as(struct views *v, struct caller caller, uint64_t id, struct node *out) {
    struct resolved_node at;
    const int rc = resolve_node(v, id, &at);
    at.caller = caller;
    return rc < 0 ? rc : release_node(&at, get_node(v, &at, out));
}

int views_getattr(struct views *v, uint64_t id, struct node *out) {
    return views_getattr_as(v, (struct caller){0}, id, out);
}

int views_resolve(struct views *v, uint64_t id, struct fs_ref *out) {
    struct resolved_node at;
    const int rc = node_is_synthetic(id) ? -EINVAL : resolve_node(v, id, &at);
    if (rc < 0) return rc;
    *out = at.file;
    return release_node(&at, 0);
}

static bool is_unlisted(const struct resolved_node *at) {
    return at->id == NODE_SNAPSHOTS || at->id == NODE_VARVE || node_is_view_root(at->id) ||
           is_kind(at, DYNAMIC_VARVE) || is_kind(at, DYNAMIC_SHADOW_COPIES) ||
           is_kind(at, DYNAMIC_VIEW);
}

bool views_is_unlisted(struct views *v, uint64_t id) {
    struct resolved_node at;
    return resolve_node(v, id, &at) == 0 && release_node(&at, is_unlisted(&at));
}

bool views_is_snapshots_dir(struct views *v, uint64_t id) {
    struct resolved_node at;
    if (!node_is_dynamic(id)) return id == NODE_SNAPSHOTS;
    return resolve_node(v, id, &at) == 0 && release_node(&at, is_kind(&at, DYNAMIC_SNAPSHOTS));
}

bool views_names_snapshots(struct views *v, uint64_t id) {
    struct resolved_node at;
    if (!node_is_dynamic(id)) return id == NODE_SNAPSHOTS;
    return resolve_node(v, id, &at) == 0 &&
           release_node(&at, varve_dir_names_snapshots(at.dynamic_node));
}

uint64_t views_directory_of_varve(struct views *v, uint64_t id) {
    struct resolved_node at;
    if (resolve_node(v, id, &at) < 0) return 0;
    const uint64_t dir = is_kind(&at, DYNAMIC_VARVE) ? at.dynamic_node->dir : 0;
    release_node(&at, 0);
    return dir;
}

static int copy_name(const char *name, char out[static FS_MAX_NAME + 1]) {
    (void)snprintf(out, FS_MAX_NAME + 1, "%s", name);
    return 0;
}

int views_unlisted_name(struct views *v, uint64_t id, char out[static FS_MAX_NAME + 1]) {
    if (id == NODE_SNAPSHOTS) return copy_name(FS_SNAPSHOTS_NAME, out);
    if (id == NODE_VARVE) return copy_name(VARVE_DIR_NAME, out);
    if (node_is_dynamic(id)) {
        struct resolved_node at;
        const int rc = resolve_node(v, id, &at);
        return rc < 0 ? rc : release_node(&at, copy_name(at.dynamic_node->name, out));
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
    if (at->id == NODE_VARVE || is_kind(at, DYNAMIC_VARVE) ||
        access_is_unlimited(&v->access, caller))
        return 0;
    if (!v->access.is_shared) return -EACCES;
    /* The rest are for the owner, and for branches. Others still have .varve/snapshots. */
    if (at->id == NODE_SNAPSHOTS && shows_present(v) &&
        view_numbers_are_scarce(v->snapshots.numbers))
        return -EOVERFLOW;
    if (at->dynamic_node) return varve_dir_check_access(&v->dirs, caller, at->dynamic_node, rights);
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
    if (dir->id == NODE_SNAPSHOTS || dir->id == NODE_VARVE)
        return views_getattr(v, FS_ROOT_ID, out);
    if (dir->id == NODE_BRANCHES) return views_getattr(v, NODE_VARVE, out);
    if (dir->dynamic_node) return views_getattr(v, varve_dir_parent_id(dir->dynamic_node), out);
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

static int lookup_dynamic(struct views *v, struct caller caller, struct dynamic_node *dir,
                          const char *name, struct node *out) {
    struct fs_attr attr;
    const int rc = varve_dir_lookup(&v->dirs, caller, dir, name, &attr);
    if (rc < 0) return rc;
    *out = present_node(v, &(struct resolved_node){.dynamic_node = dir}, attr);
    out->has_uncacheable_name = views_has_uncacheable_names(v, dir->id);
    return 0;
}

static int lookup_in_root_varve(struct views *v, struct caller caller, const char *name,
                                struct node *out) {
    if (strcmp(name, BRANCHES_NAME) == 0) return views_getattr(v, NODE_BRANCHES, out);
    struct dynamic_node *const varve = dynamic_node_add_varve(v->dirs.root, FS_ROOT_ID);
    const int rc = varve ? lookup_dynamic(v, caller, varve, name, out) : -ENOMEM;
    dynamic_node_release(varve);
    return rc;
}

/* Below the root the name is not cached, since a real entry may take it. */
static int lookup_varve(struct views *v, uint64_t dir, struct node *out) {
    if (dir == FS_ROOT_ID) return views_getattr(v, NODE_VARVE, out);
    struct dynamic_node *const varve = dynamic_node_add_varve(v->dirs.root, dir);
    const int rc = varve ? views_getattr(v, varve->id, out) : -ENOMEM;
    dynamic_node_release(varve);
    out->has_uncacheable_name = true;
    return rc;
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
        if (strcmp(name, VERSIONS_NAME) == 0) return views_getattr(v, v->dirs.root->id, out);
    }
    if (dir->id == NODE_VARVE) return lookup_in_root_varve(v, caller, name, out);
    if (dir->id == NODE_BRANCHES) return -ENOENT;
    if (dir->dynamic_node) return lookup_dynamic(v, caller, dir->dynamic_node, name, out);
    struct fs_attr attr;
    rc = kept_lookup(v->fs, dir->file, name, &attr);
    if (rc == -ENOENT && strcmp(name, VARVE_DIR_NAME) == 0 && views_is_live(v, dir->id))
        return lookup_varve(v, dir->id, out);
    if (rc < 0) return rc;
    *out = present_node(v, dir, attr);
    out->has_uncacheable_name = views_has_uncacheable_names(v, dir->id);
    return 0;
}

int views_lookup(struct views *v, struct caller caller, uint64_t dir, const char *name,
                 struct node *out) {
    struct resolved_node at;
    int rc = resolve_node(v, dir, &at);
    at.caller = caller;
    if (rc == 0) rc = release_node(&at, lookup_in(v, caller, &at, name, out));
    /* The kernel may have the target from another user's readlink, and would not ask again. */
    if (rc == 0 && out->is_past && S_ISLNK(out->attr.mode))
        rc = views_check_access(v, caller, out->attr.id, F_OK);
    return rc;
}

/* ---- Reading ---- */

int views_readlink(struct views *v, uint64_t id, char out[static FS_MAX_TARGET + 1]) {
    struct resolved_node at;
    int rc = resolve_node(v, id, &at);
    if (rc < 0) return rc;
    if (at.file.id == NODE_VIEW_LINK || is_kind(&at, DYNAMIC_VIEW_LINK)) {
        time_format(at.view.time, out);
        return release_node(&at, 0);
    }
    rc = fs_readlink(v->fs, at.file, out);
    if (rc >= 0 && at.dynamic_node && varve_dir_hides_target(at.dynamic_node, out)) rc = -EACCES;
    return release_node(&at, rc);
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
static int list_root_varve(struct views *v, struct caller caller, uint64_t cookie,
                           fs_entry_visitor *visit, void *context) {
    const struct fs_entry branches = {BRANCHES_NAME, NODE_BRANCHES, S_IFDIR, FS_COOKIE_FIRST_NAME};
    if (!fs_list_dots(NODE_VARVE, FS_ROOT_ID, cookie, visit, context) ||
        (!v->is_branch && cookie < branches.cookie && !visit(context, &branches)))
        return 0;
    struct dynamic_node *const varve = dynamic_node_add_varve(v->dirs.root, FS_ROOT_ID);
    cookie = VV_MAX(cookie, branches.cookie);
    const int rc =
        varve ? varve_dir_list(&v->dirs, caller, varve, NULL, cookie, visit, context) : -ENOMEM;
    dynamic_node_release(varve);
    return rc;
}

int views_list(struct views *v, struct caller caller, uint64_t dir, struct view_handle *handle,
               uint64_t cookie, fs_entry_visitor *visit, void *context) {
    if (dir == NODE_SNAPSHOTS)
        return snapshots_list(&v->snapshots, &handle->snapshots, cookie, visit, context);
    if (dir == NODE_VARVE) return list_root_varve(v, caller, cookie, visit, context);
    if (dir == NODE_BRANCHES) {
        (void)fs_list_dots(dir, NODE_VARVE, cookie, visit, context);
        return 0;
    }
    if (node_is_dynamic(dir))
        return varve_dir_list(&v->dirs, caller, handle->dynamic_node, &handle->snapshots, cookie,
                              visit, context);
    struct fs_ref file;
    struct relay relay = {dir, visit, context};
    const int rc = views_resolve(v, dir, &file);
    return rc < 0 ? rc : kept_list(v->fs, file, cookie, relay_entry, &relay);
}

/* ---- Naming moments ---- */

static int check_naming(struct views *v, struct caller caller, uint64_t dir) {
    if (!views_names_snapshots(v, dir)) return -EROFS;
    return views_is_owner(v, caller) ? 0 : -EACCES;
}

int views_mkdir(struct views *v, struct caller caller, uint64_t dir, const char *name,
                struct node *out) {
    int rc = check_naming(v, caller, dir);
    if (rc == 0) rc = snapshots_create(&v->snapshots, name);
    return rc < 0 ? rc : views_lookup(v, caller, dir, name, out);
}

int views_rmdir(struct views *v, struct caller caller, uint64_t dir, const char *name) {
    const int rc = check_naming(v, caller, dir);
    return rc < 0 ? rc : snapshots_delete(&v->snapshots, name);
}
