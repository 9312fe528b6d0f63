/* The static functions that ask something return 1 for yes, 0 for no, or an error. */
#include "fs/merge/rights.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>

#include "fs/core/fault.h"
#include "fs/history/timeline.h"
#include "fs/undo/merge_file.h"
#include "fs/undo/user_rights.h"
#include "fs/views/access.h"

enum {
    PASSWD_BYTES = 16 << 10
};

enum deed {
    DEED_WROTE = 1 << 0,
    DEED_SET_ATTRIBUTES = 1 << 1,
    DEED_NAMED = 1 << 2, /* Made, renamed, linked or removed it. */
};

struct writer {
    uint32_t uid;
    unsigned deeds; /* In the change at hand. */
    int group_count;
    gid_t groups[];
};

void rights_free(struct rights *r) {
    for (size_t i = 0; i < r->writers.len; i++) free(r->writers.at[i]);
    VEC_FREE(&r->writers);
    id_map_free(&r->reachable);
}

/* ---- Who has done what ---- */

/* A user whom the database lacks is in no group. Returns NULL if there is no memory. */
static struct writer *new_writer(uint32_t uid) {
    char strings[PASSWD_BYTES];
    struct passwd entry;
    struct passwd *user = NULL;
    int count = 0;
    (void)getpwuid_r(uid, &entry, strings, sizeof strings, &user);
    if (user) (void)getgrouplist(user->pw_name, user->pw_gid, &(gid_t){0}, &count);
    struct writer *const w = calloc(1, sizeof *w + (size_t)count * sizeof *w->groups);
    if (!w) return NULL;
    w->uid = uid;
    if (user && getgrouplist(user->pw_name, user->pw_gid, w->groups, &count) >= 0)
        w->group_count = count;
    return w;
}

static int note_deeds(struct rights *r, uint32_t number, unsigned deeds, vv_error *err) {
    const struct actor *actor;
    const int is_known = deeds ? who_get_actor(r->actors, number, &actor, err) : 0;
    if (is_known <= 0 || actor->uid == 0) return VV_MIN(is_known, 0);
    size_t i = 0;
    while (i < r->writers.len && r->writers.at[i]->uid != actor->uid) i++;
    if (i == r->writers.len) {
        struct writer *const w = new_writer(actor->uid);
        if (!w || !VEC_PUSH(&r->writers, w)) {
            free(w);
            return vv_fail_memory(err);
        }
    }
    r->writers.at[i]->deeds |= deeds;
    return 0;
}

struct reading {
    struct rights *rights;
    int64_t present; /* Of the branch. */
};

/* As the kernel does for whoever writes to a privileged file. */
static bool only_drops_privileges(const struct timeline_step *step) {
    const struct fs_attr *const old = &step->old;
    const struct fs_attr *const new = &step->new;
    const uint32_t modes = old->mode ^ new->mode;
    const uint32_t xattrs = old->known_xattrs ^ new->known_xattrs;
    return step->is_written && (modes || xattrs) && old->uid == new->uid && old->gid == new->gid &&
           !(modes & ~(old->mode & (S_ISUID | S_ISGID))) &&
           !(xattrs & ~(old->known_xattrs & FS_HAS_CAPABILITY));
}

/* Where retention has run changes together, they count as the last one's actor's. If that has gone
 * with the inode, its directory still has one. */
static int note_step(void *context, const struct timeline_step *step, vv_error *err) {
    const struct reading *const reading = context;
    if (step->is_start || step->time == VARVE_FOREVER) return 0;
    const bool sets_attributes = step->has_new_attributes && !only_drops_privileges(step);
    const unsigned deeds = (step->is_written ? DEED_WROTE : 0) |
                           (sets_attributes ? DEED_SET_ATTRIBUTES : 0) |
                           (step->left.len + step->arrived.len > 0 ? DEED_NAMED : 0);
    struct fs_attr source = step->new;
    if (!source.id && step->left.len > 0) {
        const struct fs_ref dir = {step->left.at[0]->name.dir, step->time};
        if (rows_get_attr(reading->rights->branch, dir, &source, err) < 0)
            return vv_error_code(err);
    }
    return note_deeds(reading->rights, source.actor, deeds, err);
}

static int find_deeds(struct rights *r, const struct branch_change *change, vv_error *err) {
    for (size_t i = 0; i < r->writers.len; i++) r->writers.at[i]->deeds = 0;
    struct reading reading = {r, change->now.version.as_of};
    const uint64_t ids[] = {change->base.version.attr.id, change->now.version.attr.id};
    for (size_t i = 0; i < VV_COUNT(ids); i++) {
        if (!ids[i] || (i > 0 && ids[i] == ids[0])) continue;
        if (timeline_walk(r->branch, (struct fs_ref){ids[i], reading.present},
                          change->base.version.as_of, TIMELINE_FULL, note_step, &reading, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

/* ---- Permissions ---- */

struct question {
    struct rights *rights;
    struct writer *writer;
    struct caller caller; /* The writer. */
    const struct branch_change *change;
    const struct effect *effect;
    struct fs_attr file; /* The parent's. Its id is 0 if there is none. */
};

static enum membership membership_of(void *writer, gid_t group) {
    const struct writer *const w = writer;
    for (int i = 0; i < w->group_count; i++)
        if (w->groups[i] == group) return MEMBERSHIP_HELD;
    return MEMBERSHIP_NONE;
}

static int describe(int rc, vv_error *err) {
    return rc < 0 ? fault_describe(rc, "read an ACL", err) : rc;
}

static int permits(const struct question *q, const struct fs_attr *attr, int rights,
                   vv_error *err) {
    const struct inode_version inode = {*attr, q->rights->present};
    return describe(owner_or_mode_permits(q->rights->parent, &q->caller, &inode, rights), err);
}

static int get_attr(const struct question *q, uint64_t id, struct fs_attr *out, vv_error *err) {
    return history_get_attr(fs_rows(q->rights->parent), (struct fs_ref){id, q->rights->present},
                            out, err);
}

static int can_reach(const struct question *q, uint64_t dir, vv_error *err) {
    const uint64_t key = id_map_hash(dir, slice_of(&q->writer->uid, sizeof q->writer->uid));
    const uint64_t known = id_map_get(&q->rights->reachable, key);
    if (known) return (int)known - 1;
    struct fs_attr attr = {.parent = dir};
    int rc = 1;
    for (unsigned depth = 0; rc > 0 && attr.id != FS_ROOT_ID; depth++) {
        rc = depth < ROWS_MAX_CLIMB ? get_attr(q, attr.parent, &attr, err) : 0;
        if (rc > 0) rc = permits(q, &attr, X_OK, err);
    }
    if (rc < 0 || id_map_set(&q->rights->reachable, key, (uint64_t)rc + 1, err) < 0)
        return vv_error_code(err);
    return rc;
}

/* `victim` is what loses its name there, or NULL. */
static int can_change_entries(const struct question *q, uint64_t dir, const struct fs_attr *victim,
                              vv_error *err) {
    struct inode_version now = {.as_of = q->rights->present};
    int rc = can_reach(q, dir, err);
    if (rc > 0) rc = get_attr(q, dir, &now.attr, err);
    if (rc <= 0) return rc;
    return describe(directory_permits_change(q->rights->parent, &q->caller, &now, victim), err);
}

/* ---- The parts of a change ---- */

static bool is_replaced(const struct branch_change *change) {
    return change->base.version.attr.id != change->now.version.attr.id;
}

static int allows_names(const struct question *q, vv_error *err) {
    const struct effect *const effect = q->effect;
    if (!(q->writer->deeds & DEED_NAMED) || (!q->change->is_moved && !is_replaced(q->change)))
        return 1;
    int rc = 1;
    if (q->file.id)
        rc = can_change_entries(q, effect->from_dir, &q->file, err);
    else if (effect->from_dir)
        rc = can_reach(q, effect->from_dir, err);
    if (rc <= 0 || !effect->to_dir || (q->file.id && !q->change->is_moved)) return rc;
    if (S_ISDIR(q->file.mode) && effect->to_dir != effect->from_dir)
        rc = permits(q, &q->file, W_OK, err);
    if (rc <= 0) return rc;
    return effect->is_in_new_dir ? can_reach(q, effect->to_dir, err)
                                 : can_change_entries(q, effect->to_dir, NULL, err);
}

/* Whoever may write to a file may set its user's attributes, but not its ACLs. */
static bool needs_ownership(const struct branch_change *change) {
    const struct fs_attr *const base = &change->base.version.attr;
    const struct fs_attr *const now = &change->now.version.attr;
    return !same_mode_and_owner(base, now) || base->known_xattrs || now->known_xattrs;
}

/* A replacement belongs to whoever made it, so what is merged into it must be theirs to read. */
static int may_see_parents_changes(const struct question *q, vv_error *err) {
    const int can_read = permits(q, &q->file, R_OK, err);
    if (can_read) return can_read;
    const struct merged_file base = {.version = q->change->base.version,
                                     .our_rows = q->rights->branch};
    const struct merged_file theirs = {.version = {q->file, q->rights->present}};
    const int differs = merged_file_compare(fs_rows(q->rights->parent), &base, &theirs, false, err);
    return differs < 0 && differs != -EBADMSG && differs != -ENODATA ? differs : !differs;
}

static int allows_edits(const struct question *q, vv_error *err) {
    const struct branch_change *const change = q->change;
    if (!q->file.id || !change->now.version.attr.id) return 1;
    unsigned deeds = q->writer->deeds;
    /* Replacing a file takes no right to it. But the merged one would have the owner or the group
     * that the parent has given it meanwhile. */
    if (is_replaced(change) && deeds & DEED_NAMED) {
        const struct fs_attr *const base = &change->base.version.attr;
        if (base->uid == q->file.uid && base->gid == q->file.gid)
            return may_see_parents_changes(q, err);
        deeds = DEED_WROTE | DEED_SET_ATTRIBUTES;
    }
    const bool wrote = deeds & DEED_WROTE && change->differs & DIFFERS_IN_CONTENT;
    const bool has_set = deeds & DEED_SET_ATTRIBUTES && change->differs & DIFFERS_IN_ATTRIBUTES;
    if (!wrote && !has_set) return 1;
    if (has_set && needs_ownership(change) && q->file.uid != q->writer->uid) return 0;
    const int rc = q->file.id == FS_ROOT_ID ? 1 : can_reach(q, q->effect->from_dir, err);
    return rc <= 0 ? rc : permits(q, &q->file, W_OK, err);
}

static bool is_privileged(const struct fs_attr *attr) {
    return is_device(attr) ||
           (S_ISREG(attr->mode) && (attr->mode & S_ISUID || is_setgid_program(attr) ||
                                    attr->known_xattrs & FS_HAS_CAPABILITY));
}

/* The outcome may get its mode from one side and its owner from the other. */
static bool allows_privileges(const struct question *q) {
    const struct fs_attr *const now = &q->change->now.version.attr;
    const struct fs_attr *const theirs = q->file.id ? &q->file : now;
    const bool has_gained = is_privileged(theirs) && !is_privileged(&q->change->base.version.attr);
    if (!now->id || (q->file.id && !q->change->differs) || (!is_privileged(now) && !has_gained))
        return true;
    if (!S_ISREG(now->mode) || now->uid != q->writer->uid || theirs->uid != q->writer->uid ||
        (now->known_xattrs | theirs->known_xattrs) & FS_HAS_CAPABILITY)
        return false;
    return (!is_setgid_program(now) && !is_setgid_program(theirs)) ||
           (membership_of(q->writer, now->gid) == MEMBERSHIP_HELD &&
            membership_of(q->writer, theirs->gid) == MEMBERSHIP_HELD);
}

int rights_allow(struct rights *r, const struct branch_change *change, const struct effect *effect,
                 vv_error *err) {
    struct question q = {.rights = r, .change = change, .effect = effect};
    int rc = find_deeds(r, change, err) < 0 ? vv_error_code(err) : 1;
    for (size_t i = 0; rc > 0 && i < r->writers.len; i++) {
        q.writer = r->writers.at[i];
        if (!q.writer->deeds) continue;
        q.caller =
            (struct caller){.uid = q.writer->uid, .membership = membership_of, .request = q.writer};
        if (effect->file && !q.file.id) rc = get_attr(&q, effect->file, &q.file, err);
        if (rc > 0) rc = allows_names(&q, err);
        if (rc > 0) rc = allows_edits(&q, err);
        if (rc > 0) rc = allows_privileges(&q);
    }
    return rc;
}
