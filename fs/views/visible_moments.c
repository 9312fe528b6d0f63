#include "fs/views/visible_moments.h"

static int fail_check(int rc, vv_error *err) {
    return vv_fail(err, rc, "cannot check the permissions: %s", strerror(-rc));
}

static int shows(void *context, struct fs_ref file, vv_error *err) {
    const struct visible_moments *const m = context;
    const int parts = access_cache_ask_inode(m->cache, file, VISIBLE_ATTRIBUTES, err);
    return VV_MIN(parts, 1);
}

/* It spares a user the cost of everybody else's home. */
static int is_closed_now(void *context, uint64_t dir, vv_error *err) {
    const struct visible_moments *const m = context;
    struct fs_attr attr;
    int rc = fs_getattr(m->rules.fs, fs_live(dir), &attr);
    if (rc == -ESTALE || (rc == 0 && attr.nlink == 0)) return 0;
    if (rc == 0) rc = access_permits(m->rules.fs, m->caller, &attr, VARVE_PRESENT, X_OK);
    return rc < 0 ? fail_check(rc, err) : rc == 0;
}

int visible_moments_open(const struct access_rules *rules, struct caller caller,
                         struct dir_past *dir, struct visible_moments *out, vv_error *err) {
    *out = (struct visible_moments){*rules, caller, NULL, {caller.uid, shows, is_closed_now, out}};
    if (access_is_unlimited(rules, caller) || dir->id == FS_ROOT_ID) return 0;
    /* A top would hide the times at which the directory had another path. So it is kept only for
     * those who need it to get there. */
    out->rules.top = 0;
    const int can_reach = access_can_reach(&out->rules, caller, dir->id);
    if (can_reach < 0) return fail_check(can_reach, err);
    if (!can_reach) out->rules.top = dir->id;
    dir->filter = &out->filter;
    return access_cache_open(&out->rules, caller, dir_past_path(dir), &out->cache, err);
}

void visible_moments_close(struct visible_moments *m) {
    access_cache_close(m->cache);
}
