#include "fs/views/versions_dir.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "fs/history/file_versions.h"
#include "fs/history/held_names.h"
#include "fs/history/history.h"
#include "fs/views/time_text.h"
#include "table/system_tables.h"

/* Versions are listed first, with cookies above those of all names. */
#define FIRST_VERSION_COOKIE ((UINT64_C(1) << 62) + FS_COOKIE_FIRST_NAME)

/* Late versions come next. Those of several files are in no one order, so they are counted. */
#define FIRST_LATE_COOKIE ((uint64_t)INT64_MAX - UINT32_MAX)

/* It comes between the time and the inode number in the name of a late version. */
#define LATE_MARK "-unlinked-"

static const struct rows *rows_of(const struct versions *v) {
    return fs_rows(v->access->fs);
}

static int fault(const struct versions *v, const char *path, vv_error *err) {
    if (err->code == -ENAMETOOLONG) return err->code;
    vv_error_prefix(err, VERSIONS_NAME "/%s", path);
    return fs_fault(v->access->fs, fs_live(FS_ROOT_ID), err);
}

/* What a directory held that is now above the top is not the top's past. */
static int check_shown(const struct versions *v, struct caller caller, const char *path,
                       int64_t as_of, int rights) {
    vv_error err;
    const int is_above = v->top ? dir_past_led_above(v->top, as_of, &err) : 0;
    if (is_above < 0) return is_above == -ERANGE ? -ESTALE : fault(v, path, &err);
    return is_above ? -ENOENT : access_check_path(v->access, caller, path, as_of, rights);
}

/* For a lookup of something that the path led to at that time. A refusal would tell that it was
 * there, so it is only for those who could have found that out from its directory. */
static int check_found(const struct versions *v, struct caller caller, const char *path,
                       int64_t as_of) {
    int rc = check_shown(v, caller, path, as_of, F_OK);
    if (rc != -EACCES) return rc;
    const char *const slash = strrchr(path, '/');
    char *const dir = strndup(path, slash ? (size_t)(slash - path) : 0);
    if (!dir) return -ENOMEM;
    rc = access_check_path(v->access, caller, dir, as_of, X_OK);
    free(dir);
    return rc == 0 ? -EACCES : rc == -EACCES ? -ENOENT : rc;
}

/* ---- Paths ---- */

/* What the path led to last. One that is still there is given as of the present, which thinning
 * cannot take away. */
static int find_last(const struct versions *v, const char *path, struct fs_ref *out) {
    if (!path) return -ENOMEM;
    const int64_t start = system_tables_last_commit(rows_of(v)->db);
    vv_error err;
    const int found = history_path_last(rows_of(v), path, out, &err);
    if (found <= 0) return found < 0 ? fault(v, path, &err) : -ENOENT;
    if (out->as_of >= start) out->as_of = VARVE_PRESENT;
    return 0;
}

/* A question about a path, which it passes if it does at any time. The last file there may be
 * hidden from the caller, and must then neither stand in the way of earlier ones nor show by doing
 * so. */
struct question {
    const struct versions *versions;
    struct caller caller;
    const char *path;
    int (*ask)(const struct question *q, struct fs_ref file);
    int rights;            /* For ask_rights. */
    const char *directory; /* For ask_listed. */

    int answer;
    struct fs_ref file; /* What the path led to when it passed. */
};

static int ask_found(const struct question *q, struct fs_ref file) {
    return check_found(q->versions, q->caller, q->path, file.as_of);
}

/* A path's permissions differ from time to time, so a listing is checked entry by entry. */
static int ask_rights(const struct question *q, struct fs_ref file) {
    struct fs_attr attr;
    const int rc = fs_getattr(q->versions->access->fs, file, &attr);
    if (rc < 0) return rc;
    const int rights = S_ISDIR(attr.mode) ? q->rights & X_OK : F_OK;
    return check_shown(q->versions, q->caller, q->path, file.as_of, rights);
}

static int ask_listed(const struct question *q, struct fs_ref file) {
    return check_shown(q->versions, q->caller, q->directory, file.as_of, R_OK);
}

static bool is_hidden(int rc) {
    return rc == -EACCES || rc == -ENOENT || rc == -ESTALE || rc == -ENODATA;
}

/* Asks at both ends of the binding, as a log does. Returns whether the answer is final. */
static int ask_binding(void *question, const struct path_binding *binding) {
    struct question *const q = question;
    const struct period period = binding->period;
    const int64_t ends[] = {
        period.until == VARVE_FOREVER ? 0 : moment_before(rows_of(q->versions), period.until),
        period.from};
    for (size_t i = 0; i < VV_COUNT(ends); i++) {
        if (!period_has(period, ends[i])) continue;
        q->file = (struct fs_ref){binding->id, ends[i]};
        const int rc = q->ask(q, q->file);
        if (rc == -EACCES || !is_hidden(rc)) q->answer = rc;
        if (!is_hidden(rc)) return 1;
    }
    return 0;
}

/* Starts with what the path led to last, which as a rule settles it. */
static int ask_from(struct question *q, struct fs_ref last) {
    q->file = last;
    q->answer = q->ask(q, last);
    if (q->answer != -EACCES && q->answer != -ENOENT) return q->answer;
    vv_error err;
    const int rc =
        history_path_list(rows_of(q->versions), q->path, VARVE_PRESENT, ask_binding, q, &err);
    return rc < 0 ? fault(q->versions, q->path, &err) : q->answer;
}

static int ask_path(struct question *q) {
    struct fs_ref last;
    const int rc = find_last(q->versions, q->path, &last);
    return rc < 0 ? rc : ask_from(q, last);
}

/* Its times are those of the last change that the caller may see, so that `ls -t` finds what
 * changed lately. */
static struct fs_attr path_attr(const struct versions *v, uint64_t id, struct fs_ref last) {
    struct fs_attr attr = node_synthetic_attr(access_directory_mode(v->access), v->created);
    attr.id = id;
    struct fs_attr inode;
    if (last.id && fs_getattr(v->access->fs, last, &inode) == 0)
        attr.atime = attr.mtime = attr.ctime = inode.ctime;
    return attr;
}

static int lookup_path(const struct versions *v, struct caller caller, struct dynamic_node *dir,
                       const char *name, struct fs_attr *out) {
    struct buf space = {0};
    struct question q = {v, caller, dynamic_node_path(dir, name, &space), .ask = ask_found};
    const int rc = ask_path(&q);
    buf_free(&space);
    if (rc < 0) return rc;
    struct dynamic_node *const child = dynamic_node_add(dir, DYNAMIC_PATH, name, NO_FILE);
    if (!child) return -ENOMEM;
    *out = path_attr(v, child->id, q.file);
    dynamic_node_release(child);
    return 0;
}

/* ---- Versions ---- */

/* A file that had the path of the top was in the directory above. */
static bool has_versions(const struct dynamic_node *dir) {
    return dir->kind == DYNAMIC_PATH;
}

/* Gives a version its node id, and one link, since its other names do not show in .versions. */
static void number_version(const struct dynamic_node *version, struct fs_attr *attr) {
    attr->id = version->id;
    attr->nlink = 1;
}

/* The id is that of a late version, and 0 for any other. */
static void format_version(struct fs_ref named, char out[static FS_MAX_NAME + 1]) {
    time_format(named.as_of, out);
    const size_t len = strlen(out);
    if (named.id) (void)snprintf(out + len, FS_MAX_NAME + 1 - len, LATE_MARK "%" PRIu64, named.id);
}

static bool parse_version(const char *name, struct fs_ref *out) {
    const char *const mark = strstr(name, LATE_MARK);
    char text[FS_MAX_NAME + 1];
    (void)snprintf(text, sizeof text, "%.*s", mark ? (int)(mark - name) : FS_MAX_NAME, name);
    struct parsed_time parsed;
    vv_error ignored;
    if (time_parse(text, VARVE_FOREVER, &parsed, &ignored) <= 0) return false;
    *out = (struct fs_ref){mark ? strtoull(mark + strlen(LATE_MARK), NULL, 10) : 0, parsed.ns};
    format_version(*out, text);
    return strcmp(text, name) == 0;
}

/* A program that deletes a file and goes on using it means to keep it from other users. */
static bool may_see_late_versions(const struct versions *v, struct caller caller) {
    return access_is_unlimited(v->access, caller);
}

/* A version is named by a commit or a kept time, and neither is after the last commit. Thinning
 * renames it, perhaps just after it was listed, so the old name leads to the new time. */
static int find_version(const struct versions *v, const char *path, struct fs_ref *named,
                        struct fs_attr *out) {
    const struct rows *const rows = rows_of(v);
    if (!path) return -ENOMEM;
    if (named->as_of > system_tables_last_commit(rows->db)) return -ENOENT;
    vv_error err;
    int found = named->id ? 0 : file_version_follow(rows, path, named->as_of, &named->as_of, &err);
    if (found >= 0)
        found = named->id ? late_version_find(rows, path, *named, out, &err)
                          : file_version_find(rows, path, named->as_of, out, &err);
    if (found > 0 && varve_fix_past(rows->db, named->as_of, &err) < 0) found = vv_error_code(&err);
    if (found < 0) return fault(v, path, &err);
    return found ? 0 : -ENOENT;
}

static int lookup_version(const struct versions *v, struct caller caller, struct dynamic_node *dir,
                          const char *name, struct fs_attr *out) {
    struct fs_ref named;
    if (!parse_version(name, &named) || (named.id && !may_see_late_versions(v, caller)))
        return -ENOENT;
    struct buf space = {0};
    const char *const path = dynamic_node_path(dir, NULL, &space);
    int rc = find_version(v, path, &named, out);
    if (rc == 0) rc = check_found(v, caller, path, named.as_of);
    buf_free(&space);
    if (rc < 0) return rc;
    struct dynamic_node *const version =
        dynamic_node_add(dir, DYNAMIC_VERSION, name, (struct fs_ref){out->id, named.as_of});
    if (!version) return -ENOMEM;
    number_version(version, out);
    dynamic_node_release(version);
    return 0;
}

/* ---- Either ---- */

int versions_getattr(const struct versions *v, struct caller caller,
                     const struct dynamic_node *node, struct fs_attr *out) {
    if (node->file.id) {
        const int rc = fs_getattr(v->access->fs, node->file, out);
        if (rc == 0) number_version(node, out);
        return rc;
    }
    struct buf space = {0};
    struct question q = {v, caller, dynamic_node_path(node, NULL, &space), .ask = ask_found};
    struct fs_ref last;
    const int rc = find_last(v, q.path, &last);
    if (rc == 0) *out = path_attr(v, node->id, ask_from(&q, last) == 0 ? q.file : NO_FILE);
    buf_free(&space);
    return rc == -ENOENT ? -ESTALE : rc;
}

int versions_check_access(const struct versions *v, struct caller caller,
                          const struct dynamic_node *node, int rights) {
    if (access_is_unlimited(v->access, caller)) return 0;
    if (node->file.id && strstr(node->name, LATE_MARK) && !may_see_late_versions(v, caller))
        return -EACCES;
    struct buf space = {0};
    const char *const path = dynamic_node_path(node, NULL, &space);
    if (!path) return buf_free(&space), -ENOMEM;
    struct question q = {v, caller, path, ask_rights, .rights = rights};
    const int rc =
        node->file.id ? check_shown(v, caller, path, node->file.as_of, rights) : ask_path(&q);
    buf_free(&space);
    return rc;
}

int versions_lookup(const struct versions *v, struct caller caller, struct dynamic_node *dir,
                    const char *name, struct fs_attr *out) {
    if (strlen(name) > FS_MAX_NAME) return -ENAMETOOLONG;
    const int rc = has_versions(dir) ? lookup_version(v, caller, dir, name, out) : -ENOENT;
    return rc == -ENOENT ? lookup_path(v, caller, dir, name, out) : rc;
}

/* ---- Listing ---- */

struct listing {
    const struct versions *versions;
    struct caller caller;
    const struct dynamic_node *dir;
    const char *path;
    struct buf child_path;
    fs_entry_visitor *visit;
    void *context;
    int failure;           /* Already logged. */
    uint64_t late_cookie;  /* For the next late version. */
    uint64_t listed_up_to; /* Late versions with no higher cookie are passed over. */
};

/* `rc` says whether the caller may see the entry. Returns whether to stop. */
static int offer(struct listing *l, const struct fs_entry *entry, int rc) {
    if (rc == 0) return !l->visit(l->context, entry);
    if (!is_hidden(rc)) l->failure = rc;
    return l->failure != 0;
}

static int offer_version(void *context, const struct file_version *version) {
    struct listing *const l = context;
    char name[TIME_TEXT_SIZE];
    time_format(version->file.as_of, name);
    const uint64_t cookie = FIRST_VERSION_COOKIE + version->cookie - (uint64_t)l->versions->created;
    return offer(l,
                 &(struct fs_entry){name,
                                    dynamic_node_id(l->dir, DYNAMIC_VERSION, name, version->file),
                                    version->type, cookie},
                 check_shown(l->versions, l->caller, l->path, version->file.as_of, F_OK));
}

static int offer_late_version(void *context, const struct file_version *version) {
    struct listing *const l = context;
    const uint64_t cookie = l->late_cookie++;
    if (cookie <= l->listed_up_to) return 0;
    char name[FS_MAX_NAME + 1];
    format_version(version->file, name);
    const struct fs_entry entry = {
        name, dynamic_node_id(l->dir, DYNAMIC_VERSION, name, version->file), version->type, cookie};
    return offer(l, &entry,
                 check_shown(l->versions, l->caller, l->path, version->file.as_of, F_OK));
}

static int offer_name(void *context, const struct held_name *held) {
    struct listing *const l = context;
    const struct fs_entry entry = {held->name,
                                   dynamic_node_id(l->dir, DYNAMIC_PATH, held->name, NO_FILE),
                                   S_IFDIR, held->cookie};
    struct question q = {l->versions, l->caller,
                         dynamic_node_path(l->dir, held->name, &l->child_path), ask_listed,
                         .directory = l->path};
    const struct fs_ref last = held->is_live ? fs_live(held->last.id) : held->last;
    return offer(l, &entry, q.path ? ask_from(&q, last) : -ENOMEM);
}

static int list_entries(struct listing *l, uint64_t cookie) {
    const struct rows *const rows = rows_of(l->versions);
    const bool is_among_versions = cookie >= FIRST_VERSION_COOKIE;
    vv_error err;
    int rc = 0;
    if (has_versions(l->dir) && (is_among_versions || cookie < FS_COOKIE_FIRST_NAME)) {
        l->late_cookie = FIRST_LATE_COOKIE;
        l->listed_up_to = cookie;
        if (is_among_versions) cookie += (uint64_t)l->versions->created - FIRST_VERSION_COOKIE;
        if (l->listed_up_to < FIRST_LATE_COOKIE)
            rc = file_version_list(rows, l->path, cookie, offer_version, l, &err);
        if (rc == 0 && may_see_late_versions(l->versions, l->caller))
            rc = late_version_list(rows, l->path, offer_late_version, l, &err);
        cookie = FS_COOKIE_START;
    }
    if (rc == 0) rc = history_list_names(rows, l->path, cookie, offer_name, l, &err);
    return rc < 0 ? fault(l->versions, l->path, &err) : l->failure;
}

int versions_list(const struct versions *v, struct caller caller, const struct dynamic_node *dir,
                  uint64_t cookie, fs_entry_visitor *visit, void *context) {
    struct buf space = {0};
    struct listing l = {.versions = v,
                        .caller = caller,
                        .dir = dir,
                        .path = dynamic_node_path(dir, NULL, &space),
                        .visit = visit,
                        .context = context};
    const int rc = l.path ? list_entries(&l, cookie) : -ENOMEM;
    buf_free(&l.child_path);
    buf_free(&space);
    return rc;
}
