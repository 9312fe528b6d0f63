#include "fs/views/varve_dir.h"

#include "fs/history/retained_paths.h"
#include "fs/views/kept.h"
#include "fs/views/visible_moments.h"

/* ---- The directory that a node belongs to ---- */

/* It is found anew for each request, since it may have been renamed. It points into itself. */
struct scope {
    const struct varve_dirs *all;
    struct caller caller;
    struct fs *fs;
    struct dir_past past;
    struct access_rules access;
    struct versions versions;
};

static int fault(const struct scope *s, vv_error *err) {
    if (err->code == -ERANGE) return -ESTALE;
    vv_error_prefix(err, VARVE_DIR_NAME);
    return fs_fault(s->fs, fs_live(s->past.id), err);
}

/* Versions are found by path, and the old path of a directory that has moved may be another's. */
static bool has_old_path(const struct scope *s, const struct dynamic_node *node) {
    if (node->kind != DYNAMIC_VERSIONS && node->kind != DYNAMIC_PATH) return false;
    while (node->kind != DYNAMIC_VERSIONS) node = node->parent;
    return strcmp(node->name, dir_past_path(&s->past)) != 0;
}

/* A node that stands for an inode outlasts the directory. Whatever this returns, end with
 * close_scope. */
static int open_scope(const struct varve_dirs *all, struct caller caller,
                      const struct dynamic_node *node, struct scope *s) {
    *s = (struct scope){.all = all,
                        .caller = caller,
                        .fs = all->versions.access->fs,
                        .access = *all->versions.access,
                        .versions = all->versions};
    s->versions.access = &s->access;
    vv_error err;
    const int found = dir_past_open(fs_rows(s->fs), node->dir, &s->past, &err);
    if (found < 0) return fault(s, &err);
    if (!found) return node->file.id ? 0 : -ESTALE;
    s->past.cache = node->cache;
    s->past.cache_object = node_id(node->branch, node->dir);
    s->access.top = node->dir;
    if (node->dir != FS_ROOT_ID) s->versions.top = &s->past;
    return has_old_path(s, node) ? -ESTALE : 0;
}

/* Returns `rc`. */
static int close_scope(struct scope *s, int rc) {
    dir_past_close(&s->past);
    return rc;
}

/* ---- Attributes ---- */

static int get_versions_attr(const struct varve_dirs *all, struct caller caller,
                             const struct dynamic_node *node, struct fs_attr *out) {
    if (node->kind == DYNAMIC_VERSION) {
        const int rc = versions_getattr(&all->versions, caller, node, out);
        return rc < 0 ? rc : kept_check_inode(all->versions.access->fs, node->file, out);
    }
    struct scope s;
    const int rc = open_scope(all, caller, node, &s);
    return close_scope(&s, rc < 0 ? rc : versions_getattr(&s.versions, caller, node, out));
}

/* Whoever may write to the directory may make a real .varve in it, so the kernel must let their
 * changes through to us. */
static int get_varve_attr(const struct varve_dirs *all, const struct dynamic_node *node,
                          struct fs_attr *out) {
    struct fs_attr dir;
    const int rc = fs_getattr(all->versions.access->fs, fs_live(node->dir), &dir);
    if (rc < 0) return rc;
    *out = node_synthetic_attr(VARVE_DIR_MODE | (dir.mode & ACCESSPERMS), all->versions.created);
    out->uid = dir.uid;
    out->gid = dir.gid;
    return 0;
}

int varve_dir_getattr(const struct varve_dirs *all, struct caller caller,
                      const struct dynamic_node *node, struct fs_attr *out) {
    const struct access_rules *const access = all->versions.access;
    int rc = 0;
    if (dynamic_node_is_in_versions(node)) {
        rc = get_versions_attr(all, caller, node, out);
    } else if (node->file.id) {
        rc = kept_getattr(access->fs, node->file, out);
    } else if (node->kind == DYNAMIC_VIEW_LINK) {
        *out = snapshots_link_attr(node->file.as_of);
    } else if (node->kind == DYNAMIC_SNAPSHOTS || node->kind == DYNAMIC_SHADOW_COPIES) {
        const uint32_t to_write = varve_dir_names_snapshots(node) ? S_IWUSR : 0;
        *out = node_synthetic_attr(access_directory_mode(access) | to_write, all->versions.created);
    } else {
        rc = get_varve_attr(all, node, out);
    }
    out->id = node->id;
    return rc;
}

int varve_dir_check_access(const struct varve_dirs *all, struct caller caller,
                           const struct dynamic_node *node, int rights) {
    if (!dynamic_node_is_in_versions(node) && !node->file.id) return 0;
    struct scope s;
    int rc = open_scope(all, caller, node, &s);
    if (rc == 0)
        rc = node->view ? access_check_inode(&s.access, caller, node->file, rights)
                        : versions_check_access(&s.versions, caller, node, rights);
    return close_scope(&s, rc);
}

static bool may_lead_out(const char *target) {
    for (const char *at = target; (at = strstr(at, "..")); at++)
        if ((at == target || at[-1] == '/') && (at[2] == '/' || at[2] == '\0')) return true;
    return *target == '/';
}

/* Samba 4.17 checks a file's folders in the present, and then has the kernel follow whatever had
 * their names in the past. */
bool varve_dir_hides_target(const struct dynamic_node *link, const char *target) {
    while (link && link->kind != DYNAMIC_SHADOW_COPIES) link = link->parent;
    return link && may_lead_out(target);
}

/* ---- Names ---- */

/* Has the node remembered, and gives its id. */
static int remember(struct dynamic_node *parent, enum dynamic_kind kind, const char *name,
                    struct fs_ref file, uint64_t *out) {
    struct dynamic_node *const node = dynamic_node_add(parent, kind, name, file);
    if (!node) return -ENOMEM;
    *out = node->id;
    dynamic_node_release(node);
    return 0;
}

static int lookup_in_varve(const struct scope *s, struct dynamic_node *dir, const char *name,
                           struct fs_attr *out) {
    struct dynamic_node *node;
    if (strcmp(name, VERSIONS_DIR_NAME) == 0)
        node = dynamic_node_add(dir, DYNAMIC_VERSIONS, dir_past_path(&s->past), NO_FILE);
    else if (strcmp(name, SNAPSHOTS_NAME) == 0)
        node = dynamic_node_add(dir, DYNAMIC_SNAPSHOTS, name, NO_FILE);
    else if (strcmp(name, SHADOW_COPIES_NAME) == 0)
        node = dynamic_node_add(dir, DYNAMIC_SHADOW_COPIES, name, NO_FILE);
    else
        return -ENOENT;
    const int rc = node ? varve_dir_getattr(s->all, s->caller, node, out) : -ENOMEM;
    dynamic_node_release(node);
    return rc;
}

/* Gives the directory as it was, if the caller may see that. With -ENODATA, it gives only the id.
 */
static int find_top(const struct scope *s, int64_t time, struct fs_attr *out) {
    struct fs_ref top = {.as_of = time};
    vv_error err;
    const int found = dir_past_find(&s->past, time, &top.id, &err);
    if (found <= 0) return found < 0 ? fault(s, &err) : -ENOENT;
    out->id = top.id;
    const int rc = access_check_inode(&s->access, s->caller, top, F_OK);
    return rc < 0 ? rc : kept_getattr(s->fs, top, out);
}

static int lookup_link(struct dynamic_node *dir, int64_t time, struct fs_attr *out) {
    *out = snapshots_link_attr(time);
    return remember(dir, DYNAMIC_VIEW_LINK, "", (struct fs_ref){0, time}, &out->id);
}

/* To a directory, a time that its own policy has given up is one that has been thinned. */
static int find_earlier(const struct scope *s, struct fs_ref top, int64_t *out) {
    struct retained retained;
    vv_error err;
    int rc = retained_open(fs_rows(s->fs), top.as_of, &retained, &err);
    if (rc == 0) rc = retained_last_kept(&retained, top, out, &err);
    retained_close(&retained);
    if (rc < 0) return fault(s, &err);
    if (*out == 0) return -ENOENT;
    return *out < top.as_of ? 0 : -ENODATA;
}

static int lookup_snapshot(const struct scope *s, struct dynamic_node *dir, const char *name,
                           struct fs_attr *out) {
    struct instant at;
    int rc = snapshots_find_time(s->all->snapshots, s->caller.thread, name, &at);
    if (rc < 0) return rc;
    if (!at.is_exact) return lookup_link(dir, at.time, out);
    out->id = 0;
    rc = find_top(s, at.time, out);
    const struct fs_ref top = {out->id, at.time};
    if (rc != -ENODATA) return rc < 0 ? rc : remember(dir, DYNAMIC_VIEW, name, top, &out->id);
    rc = find_earlier(s, top, &at.time);
    return rc < 0 ? rc : lookup_link(dir, at.time, out);
}

/* Samba takes a symlink for one that leads out of the share. */
static int lookup_shadow_copy(const struct scope *s, struct dynamic_node *dir, const char *name,
                              struct fs_attr *out) {
    int64_t time;
    int rc = snapshots_find_shadow_copy(s->all->snapshots, name, &time);
    if (rc < 0) return rc;
    out->id = 0;
    rc = find_top(s, time, out);
    if (rc == -ENODATA && (rc = find_earlier(s, (struct fs_ref){out->id, time}, &time)) == 0)
        rc = find_top(s, time, out);
    return rc < 0 ? rc
                  : remember(dir, DYNAMIC_VIEW, name, (struct fs_ref){out->id, time}, &out->id);
}

static int lookup_in_view(struct fs *fs, struct dynamic_node *dir, const char *name,
                          struct fs_attr *out) {
    const int rc = kept_lookup(fs, dir->file, name, out);
    if (rc < 0) return rc;
    return remember(dir, DYNAMIC_INODE, "", (struct fs_ref){out->id, dir->file.as_of}, &out->id);
}

int varve_dir_lookup(const struct varve_dirs *all, struct caller caller, struct dynamic_node *dir,
                     const char *name, struct fs_attr *out) {
    if (dir->view) return lookup_in_view(all->versions.access->fs, dir, name, out);
    struct scope s;
    const int rc = open_scope(all, caller, dir, &s);
    if (rc < 0) return close_scope(&s, rc);
    if (dir->kind == DYNAMIC_VARVE) return close_scope(&s, lookup_in_varve(&s, dir, name, out));
    if (dir->kind == DYNAMIC_SNAPSHOTS) return close_scope(&s, lookup_snapshot(&s, dir, name, out));
    if (dir->kind == DYNAMIC_SHADOW_COPIES)
        return close_scope(&s, lookup_shadow_copy(&s, dir, name, out));
    return close_scope(&s, versions_lookup(&s.versions, caller, dir, name, out));
}

/* ---- Listing ---- */

struct listing {
    const struct scope *scope;
    struct dynamic_node *dir;
    fs_entry_visitor *visit;
    void *context;
    int failure;
};

/* The entries are remembered, since their attributes are asked for next. */
static bool relay_inode(void *context, const struct fs_entry *entry) {
    struct listing *const l = context;
    struct fs_entry renumbered = *entry;
    const struct fs_ref file = {entry->id, l->dir->file.as_of};
    l->failure = remember(l->dir, DYNAMIC_INODE, "", file, &renumbered.id);
    return l->failure == 0 && l->visit(l->context, &renumbered);
}

/* The first cookie is left for the root's branches. The shadow copies are for Samba, and would only
 * show people the snapshots again. */
static int list_varve(const struct listing *l, uint64_t cookie) {
    const char *const path = dir_past_path(&l->scope->past);
    const struct fs_entry entries[] = {
        {SNAPSHOTS_NAME, dynamic_node_id(l->dir, DYNAMIC_SNAPSHOTS, SNAPSHOTS_NAME, NO_FILE),
         S_IFDIR, FS_COOKIE_FIRST_NAME + 1},
        {VERSIONS_DIR_NAME, dynamic_node_id(l->dir, DYNAMIC_VERSIONS, path, NO_FILE), S_IFDIR,
         FS_COOKIE_FIRST_NAME + 2}};
    for (size_t i = 0; i < VV_COUNT(entries); i++)
        if (entries[i].cookie > cookie && !l->visit(l->context, &entries[i])) break;
    return 0;
}

static int number_view(void *context, const struct listed_snapshot *listed, uint64_t *out) {
    const struct listing *const l = context;
    struct fs_attr top = {0};
    const int rc = find_top(l->scope, listed->time, &top);
    if (rc == -ENOENT || rc == -ENODATA || rc == -EACCES || rc == -ESTALE) return 0;
    if (rc < 0) return rc;
    *out =
        dynamic_node_id(l->dir, DYNAMIC_VIEW, listed->name, (struct fs_ref){top.id, listed->time});
    return 1;
}

static int list_snapshots(struct listing *l, struct snapshot_listing *listing, uint64_t cookie) {
    const struct scope *const s = l->scope;
    struct snapshots *const all = s->all->snapshots;
    struct dir_past past = s->past;
    struct visible_moments visible;
    vv_error err;
    int rc = visible_moments_open(&s->access, s->caller, &past, &visible, &err);
    if (rc < 0)
        rc = fault(s, &err);
    else if (l->dir->kind == DYNAMIC_SNAPSHOTS)
        rc = snapshots_start_listing(all, &past, listing, cookie);
    else
        rc = snapshots_start_shadow_listing(all, &s->access, s->caller, &past, listing, cookie);
    visible_moments_close(&visible);
    return rc < 0 ? rc
                  : snapshot_listing_visit(listing, cookie, number_view, l, l->visit, l->context);
}

int varve_dir_list(const struct varve_dirs *all, struct caller caller, struct dynamic_node *dir,
                   struct snapshot_listing *listing, uint64_t cookie, fs_entry_visitor *visit,
                   void *context) {
    if (!fs_list_dots(varve_dir_shown_id(dir), varve_dir_parent_id(dir), cookie, visit, context))
        return 0;
    struct listing l = {.dir = dir, .visit = visit, .context = context};
    if (dir->view) {
        const uint64_t after_dots = VV_MAX(cookie, (uint64_t)FS_COOKIE_DOT_DOT);
        const int rc = kept_list(all->versions.access->fs, dir->file, after_dots, relay_inode, &l);
        return rc < 0 ? rc : l.failure;
    }
    struct scope s;
    l.scope = &s;
    const int rc = open_scope(all, caller, dir, &s);
    if (rc < 0) return close_scope(&s, rc);
    if (dir->kind == DYNAMIC_VARVE) return close_scope(&s, list_varve(&l, cookie));
    if (dir->kind == DYNAMIC_SNAPSHOTS || dir->kind == DYNAMIC_SHADOW_COPIES)
        return close_scope(&s, list_snapshots(&l, listing, cookie));
    return close_scope(&s, versions_list(&s.versions, caller, dir, cookie, visit, context));
}
