/* The check_ functions return 0, -EACCES, or another errno as in fs.h. */
#include "fs/undo/user_rights.h"

#include "fs/core/fault.h"
#include "fs/core/quotas.h"
#include "fs/history/links.h"
#include "fs/history/paths.h"
#include "fs/undo/step.h"
#include "fs/undo/walk.h"
#include "fs/views/access_cache.h"

bool user_is_member(const struct user_rights *user, gid_t group) {
    return user->caller->membership(user->caller->request, group) == MEMBERSHIP_HELD;
}

/* ---- One inode ---- */

int owner_or_mode_permits(struct fs *fs, const struct caller *caller,
                          const struct inode_version *inode, int rights) {
    if (inode->attr.uid == caller->uid) return 1;
    return access_permits(fs, *caller, &inode->attr, inode->as_of, rights);
}

int directory_permits_change(struct fs *fs, const struct caller *caller,
                             const struct inode_version *dir, const struct fs_attr *victim) {
    const int rc = owner_or_mode_permits(fs, caller, dir, W_OK | X_OK);
    if (rc <= 0 || !victim || !(dir->attr.mode & S_ISVTX)) return rc;
    return dir->attr.uid == caller->uid || victim->uid == caller->uid;
}

static int errno_of(int answer) {
    return answer == 0 ? -EACCES : VV_MIN(answer, 0);
}

/* What another program has taken away meanwhile is out of reach too. */
static int answer_of(int code, vv_error *err) {
    if (code == 0) return 1;
    return code == -EACCES || walk_is_race(code) ? 0
                                                 : fault_describe(code, "check permissions", err);
}

static int get_live(const struct user_rights *user, uint64_t id, struct inode_version *out) {
    out->as_of = VARVE_PRESENT;
    return fs_getattr(user->fs, fs_live(id), &out->attr);
}

static int check_inode(const struct user_rights *user, uint64_t id, int rights) {
    struct inode_version inode;
    const int rc = get_live(user, id, &inode);
    if (rc < 0) return rc;
    return errno_of(owner_or_mode_permits(user->fs, user->caller, &inode, rights));
}

static bool is_covered(const struct user_rights *user, uint64_t id) {
    for (size_t i = 0; i < user->covered.len; i++)
        if (user->covered.at[i] == id) return true;
    return false;
}

static int check_uncovered(const struct user_rights *user, uint64_t dir) {
    for (unsigned depth = 0; user->covered.len > 0 && dir != FS_ROOT_ID; depth++) {
        struct inode_version live;
        const int rc =
            depth == ROWS_MAX_CLIMB || is_covered(user, dir) ? -EACCES : get_live(user, dir, &live);
        if (rc < 0) return rc;
        dir = live.attr.parent;
    }
    return 0;
}

static int check_reach(const struct user_rights *user, uint64_t dir) {
    int rc = errno_of(access_can_reach(user->rules, *user->caller, dir));
    if (rc == 0) rc = check_uncovered(user, dir);
    return rc < 0 ? rc : access_check_inherited(user->rules, *user->caller, dir, X_OK);
}

/* ---- Reading ---- */

int user_may_access(const struct user_rights *user, const char *path, int64_t as_of, int rights,
                    vv_error *err) {
    if (!user) return 1;
    if (!fs_path_is_within(path, user->top)) return 0;
    const int rc = access_check_path(user->rules, *user->caller, path, as_of, rights);
    return rc == -ENOENT || rc == -ENOTDIR ? 1 : answer_of(rc, err);
}

int user_may_copy(const struct user_rights *user, const struct inode_version *inode,
                  vv_error *err) {
    if (!user) return 1;
    /* Anybody may make the device 0:0, which overlayfs uses as a whiteout. */
    if (is_device(&inode->attr) && !(S_ISCHR(inode->attr.mode) && inode->attr.rdev == 0)) return 0;
    const uint32_t mode = inode->attr.mode;
    const unsigned parts = S_ISDIR(mode)   ? VISIBLE_CONTENT | VISIBLE_SEARCH
                           : S_ISREG(mode) ? VISIBLE_CONTENT
                                           : VISIBLE_ATTRIBUTES;
    const struct fs_ref file = {inode->attr.id, inode->as_of};
    if (file.as_of == VARVE_PRESENT) {
        const int is_reachable = answer_of(check_reach(user, file.id), err);
        return is_reachable <= 0 ? is_reachable : answer_of(check_inode(user, file.id, R_OK), err);
    }
    const int visible = access_cache_ask_inode(user->cache, file, parts, err);
    return visible < 0 ? visible : (unsigned)visible == parts;
}

static int is_reachable(void *user, struct fs_name name, vv_error *err) {
    return answer_of(check_reach(user, name.dir), err);
}

int user_may_reach(const struct user_rights *user, uint64_t id, vv_error *err) {
    if (!user) return 1;
    struct user_rights context = *user;
    struct link_name found;
    return links_find(fs_rows(user->fs), fs_live(id), is_reachable, &context, &found, err);
}

/* ---- Changing ---- */

static int check_name(const struct user_rights *user, uint64_t dir, const struct fs_attr *victim) {
    struct inode_version live;
    int rc = victim && is_covered(user, victim->id) ? -EACCES : check_reach(user, dir);
    if (rc == 0) rc = get_live(user, dir, &live);
    if (rc != 0) return rc;
    return errno_of(directory_permits_change(user->fs, user->caller, &live, victim));
}

int user_may_change_name(const struct user_rights *user, uint64_t dir, const struct fs_attr *victim,
                         vv_error *err) {
    return user ? answer_of(check_name(user, dir, victim), err) : 1;
}

struct name_count {
    const struct user_rights *user;
    unsigned found;
};

/* As for reading the past, a name counts also outside the top and below other mounts. */
static int count_to_two(void *context, struct fs_name name, vv_error *err) {
    struct name_count *const count = context;
    struct access_rules rules = *count->user->rules;
    int rc = access_can_reach(&rules, *count->user->caller, name.dir);
    rules.top = 0;
    if (rc == 0) rc = access_can_reach(&rules, *count->user->caller, name.dir);
    rc = answer_of(errno_of(rc), err);
    return rc <= 0 ? rc : ++count->found == 2;
}

static int check_unlink(const struct user_rights *user, uint64_t dir,
                        const struct fs_attr *victim) {
    int rc = check_name(user, dir, victim);
    if (rc < 0 || !victim || S_ISDIR(victim->mode) || victim->nlink <= 1) return rc;
    struct inode_version live;
    rc = get_live(user, victim->id, &live);
    if (rc < 0 || live.attr.nlink <= 1) return rc;
    struct link_name second;
    vv_error err;
    rc = links_find(fs_rows(user->fs), fs_live(victim->id), count_to_two,
                    &(struct name_count){user, 0}, &second, &err);
    return rc < 0 ? fs_fault(user->fs, fs_live(victim->id), &err) : errno_of(rc);
}

int user_may_unlink(const struct user_rights *user, uint64_t dir, const struct fs_attr *victim,
                    vv_error *err) {
    return user ? answer_of(check_unlink(user, dir, victim), err) : 1;
}

static int check_link(const struct user_rights *user, uint64_t id, uint64_t dir) {
    struct inode_version file;
    const int rc = get_live(user, id, &file);
    if (is_covered(user, id)) return -EACCES;
    if (rc < 0 || user_owns(user, &file.attr)) return rc;
    if (!S_ISREG(file.attr.mode) || file.attr.mode & S_ISUID || is_setgid_program(&file.attr))
        return -EACCES;
    const int removable = dir ? check_name(user, dir, &file.attr) : 0;
    return removable < 0 ? removable : check_inode(user, id, R_OK | W_OK);
}

int user_may_link(const struct user_rights *user, uint64_t id, uint64_t dir, vv_error *err) {
    return user ? answer_of(check_link(user, id, dir), err) : 1;
}

int user_may_write(const struct user_rights *user, const struct fs_attr *inode, vv_error *err) {
    return user ? answer_of(check_inode(user, inode->id, W_OK), err) : 1;
}

/* To be atomic, an overwrite too installs a copy. That would part a file from its other names. */
static int check_overwrite(const struct user_rights *user, uint64_t dir, uint64_t id) {
    struct inode_version file;
    int rc = is_covered(user, id) ? -EACCES : check_reach(user, dir);
    if (rc == 0) rc = get_live(user, id, &file);
    if (rc != 0) return rc;
    return S_ISREG(file.attr.mode) && file.attr.nlink == 1 ? check_inode(user, id, W_OK) : -EACCES;
}

/* A file that has been another's all along stays theirs if it can. */
int user_choose_write(const struct user_rights *user, uint64_t dir, const struct fs_attr *present,
                      const struct fs_attr *original, vv_error *err) {
    const int may_replace = user_may_unlink(user, dir, present, err);
    if (may_replace < 0) return may_replace;
    if (present && S_ISREG(original->mode) &&
        (!may_replace || (!user_owns(user, present) && !user_owns(user, original)))) {
        const int may_overwrite = answer_of(check_overwrite(user, dir, present->id), err);
        if (may_overwrite) return may_overwrite < 0 ? may_overwrite : WRITE_OVERWRITE;
    }
    return may_replace ? WRITE_REPLACE : WRITE_DENIED;
}

/* ---- Steps ---- */

static int check_move(const struct user_rights *user, struct step *step) {
    struct inode_version moved;
    int rc = get_live(user, step->source, &moved);
    if (rc == 0) rc = check_name(user, step->old_dir, &moved.attr);
    if (rc == 0) rc = check_name(user, step->dir, NULL);
    if (rc < 0) return rc;
    /* A new time looks like new content, which only a reader could undo. */
    step->sets_times &=
        check_inode(user, step->source, R_OK) == 0 && check_inode(user, step->source, W_OK) == 0;
    /* Its ".." changes. */
    return S_ISDIR(moved.attr.mode) && step->dir != step->old_dir
               ? check_inode(user, step->source, W_OK)
               : 0;
}

static int check_install_or_removal(const struct user_rights *user, const struct step *step) {
    const uint64_t victim_id = step->expected.attr.id;
    if (step->overwrites) return check_overwrite(user, step->dir, victim_id);
    struct inode_version victim;
    int rc = victim_id ? get_live(user, victim_id, &victim) : 0;
    if (rc == 0) rc = check_unlink(user, step->dir, victim_id ? &victim.attr : NULL);
    return rc == 0 && step->kind == STEP_LINK ? check_link(user, step->source, step->dir) : rc;
}

/* The attributes have been fitted to what the step expects, so only the right to write is left. */
static int check_attributes(const struct user_rights *user, const struct step *step) {
    const uint64_t id = step->expected.attr.id;
    const bool is_top = id == FS_ROOT_ID || id == user->rules->top;
    const int rc = is_covered(user, id) ? -EACCES : check_reach(user, is_top ? id : step->dir);
    return rc < 0 ? rc : check_inode(user, id, W_OK);
}

int user_check_step(const struct user_rights *user, struct step *step) {
    if (!user) return 0;
    /* These two keep an owner and a mode, which must still be the inode's. Nor does the right to
     * write to a file let anybody take it away from another writer. */
    if (step->kind == STEP_ATTRIBUTES || step->overwrites) step->expected.is_forced = false;
    const int rc = step->kind == STEP_ATTRIBUTES ? check_attributes(user, step)
                   : step->kind == STEP_MOVE     ? check_move(user, step)
                                                 : check_install_or_removal(user, step);
    if (rc < 0 || step->kind == STEP_REMOVE) return rc;
    return quotas_admit(user->fs,
                        step->kind == STEP_ATTRIBUTES ? step->expected.attr.id : step->dir,
                        step->kind == STEP_INSTALL ? GROWS_CONTENT : GROWS_METADATA);
}
