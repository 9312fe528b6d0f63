/* Makes each inode's attributes agree with its cells, and moves what cannot stay where it is. */
#include <time.h>
#include <unistd.h>

#include "fs/core/actor.h"
#include "fs/core/xattrs.h"
#include "fs/fsck/inode_scan.h"
#include "fs/fsck/name_pairs.h"
#include "fs/fsck/tree_repair.h"

#define KIND_BIT(kind) (1U << (kind))
#define MOVING_KINDS (KIND_BIT(FSCK_CYCLE) | KIND_BIT(FSCK_UNREACHABLE) | KIND_BIT(FSCK_ORPHAN))

struct inode_repair {
    struct repair_state *repair;
    struct pass pass;
    bool is_first_round;
    unsigned kinds; /* Of the problems of the inode at hand. */
};

static const char *remedy_for(const struct repair_state *m, const struct problem *problem) {
    if (problem->kind == FSCK_ATTRIBUTES) return "they are made up, if anything else is left";
    if (problem->kind == FSCK_CONTENT && content_may_be_lost(m->rows, problem->id))
        return "what is in doubt goes to lost+found";
    return KIND_BIT(problem->kind) & MOVING_KINDS ? "it is moved to lost+found" : "it is put right";
}

static int take_problem(void *context, const struct problem *problem, vv_error *err) {
    struct inode_repair *w = context;
    if (problem->cell) return 0;
    w->kinds |= KIND_BIT(problem->kind);
    return w->is_first_round
               ? report_problem(w->repair->report, problem, remedy_for(w->repair, problem), err)
               : 0;
}

/* Returns 1 and the type that the entry of one of its names gives, or 0. */
static int find_type_in_entry(const struct pass *p, uint64_t id, uint32_t *type, vv_error *err) {
    struct name_cell half;
    struct rows_key row;
    struct varve_cell *cell = NULL;
    int found = rows_get_link(p->rows, fs_live(id), &half.name.dir, half.name.name, err);
    if (found <= 0) return found;
    const struct varve_column column = rows_entry_column(p->rows, &row, link_name_of(&half.name));
    found = varve_get(pass_table(p), &column, VARVE_PRESENT, &cell, err);
    if (found > 0 && name_cell_decode(cell, &half, err) < 0) found = vv_error_code(err);
    if (found > 0) *type = half.type;
    varve_cell_free(cell);
    return found;
}

/* Its permissions are unknown, so only the root directory's owner gets any. The mode stays 0 if
 * nothing is left to keep. */
static int make_up_attr(const struct pass *p, const struct inode_summary *f, struct fs_attr *out,
                        vv_error *err) {
    struct fs_attr root = {.uid = getuid(), .gid = getgid()};
    uint32_t type = inode_summary_type(f);
    if (rows_get_attr(p->rows, fs_live(FS_ROOT_ID), &root, err) < 0 ||
        (!type && find_type_in_entry(p, f->id, &type, err) < 0))
        return vv_error_code(err);
    *out = (struct fs_attr){.id = f->id, .uid = root.uid, .gid = root.gid};
    if (type) out->mode = type | (S_ISDIR(type) ? S_IRWXU : S_IRUSR | S_IWUSR);
    clock_gettime(CLOCK_REALTIME, &out->ctime);
    out->atime = out->mtime = out->ctime;
    return 0;
}

static void count_entries(const struct inode_summary *f, struct fs_attr *dir) {
    dir->size = f->counts[COUNT_ENTRIES];
    dir->nlink = (uint32_t)f->counts[COUNT_SUBDIRECTORIES] + 2;
}

static void count_xattrs(struct repair_state *m, const struct inode_summary *f,
                         struct fs_attr *attr) {
    const uint32_t lost = attr->known_xattrs & ~f->known_xattrs;
    attr->xattr_list_bytes = (uint32_t)f->counts[COUNT_XATTR_BYTES];
    attr->known_xattrs = f->known_xattrs;
    /* The group's bits were the ACL's mask, and the ACL may have kept others out. */
    if (lost & FS_HAS_ACCESS_ACL) attr->mode &= ~(uint32_t)(S_IRWXG | S_IRWXO);
    if (lost & FS_HAS_HISTORY_OFF) {
        rows_put_xattr(m->rows, m->batch, f->id, FS_HISTORY_NAME, slice_of_string(FS_HISTORY_OFF));
        xattrs_count_in(attr, FS_HISTORY_NAME);
    }
}

static void count_all(struct repair_state *m, const struct inode_summary *f, struct fs_attr *attr) {
    if (S_ISLNK(attr->mode) && f->counts[COUNT_TARGET_BYTES] == 0) {
        attr->mode = S_IFREG | S_IRUSR | S_IWUSR; /* A symlink cannot be empty. */
        attr->size = 0;
    }
    attr->nlink = (uint32_t)f->counts[COUNT_NAMES];
    attr->pages = f->counts[COUNT_PAGES];
    if (S_ISREG(attr->mode)) attr->size = VV_MAX(attr->size, f->data_end);
    if (S_ISLNK(attr->mode)) attr->size = f->counts[COUNT_TARGET_BYTES];
    if (S_ISDIR(attr->mode)) {
        count_entries(f, attr);
        attr->parent = f->id == FS_ROOT_ID ? FS_ROOT_ID : f->named_in;
    }
    count_xattrs(m, f, attr);
}

struct pruning {
    struct repair_state *repair;
    struct name_cell newest;
    int64_t committed;
};

static int keep_newest(void *context, const struct varve_cell *cell, struct period period,
                       vv_error *err) {
    (void)period;
    struct pruning *p = context;
    struct name_cell link;
    if (name_cell_decode(cell, &link, err) < 0) return vv_error_code(err);
    const struct name_cell *const older = cell->committed > p->committed ? &p->newest : &link;
    if (p->committed)
        rows_delete_name(p->repair->rows, p->repair->batch, link_name_of(&older->name), link.id);
    if (older != &link) *p = (struct pruning){p->repair, link, cell->committed};
    return 0;
}

/* A directory can have only one. */
static int drop_older_names(struct inode_repair *w, struct fs_attr *dir, vv_error *err) {
    struct pruning p = {.repair = w->repair};
    struct rows_key row;
    const int rc =
        pass_scan_row(&w->pass, rows_id_key(&row, dir->id), FAMILY_LINK, keep_newest, &p, err);
    dir->parent = p.newest.name.dir;
    return rc;
}

static bool must_move(const struct inode_summary *f, const struct fs_attr *attr,
                      bool is_misplaced) {
    if (f->id == FS_ROOT_ID) return false;
    if (f->counts[COUNT_NAMES] == 0 || is_misplaced) return true;
    if (f->has_attr && (f->attr.mode & S_IFMT) != (attr->mode & S_IFMT)) return true;
    /* Only the attributes knew a file's size, and a device's number. */
    return !f->has_attr && (S_ISREG(attr->mode) || S_ISCHR(attr->mode) || S_ISBLK(attr->mode));
}

/* Returns whether the content is in doubt as a whole. Updates the summary if it changes any. */
static int settle_content(struct inode_repair *w, struct inode_summary *f, vv_error *err) {
    if (!content_may_be_lost(w->repair->rows, f->id)) return 0;
    const int is_partly_sound = lost_chunks_block(w->repair, f, err);
    if (is_partly_sound <= 0) return is_partly_sound < 0 ? is_partly_sound : 1;
    return inode_scan_one(&w->pass, f->id, f, err);
}

static int repair_inode(struct inode_repair *w, struct inode_summary summary, unsigned kinds,
                        vv_error *err) {
    struct repair_state *const m = w->repair;
    const struct inode_summary *const f = &summary;
    const int is_in_doubt = kinds & KIND_BIT(FSCK_CONTENT) ? settle_content(w, &summary, err) : 0;
    if (is_in_doubt < 0) return is_in_doubt;
    struct fs_attr attr = f->attr;
    attr.actor = ACTOR_UNKNOWN; /* Or an undo of the inode's last change would undo the repair. */
    if (!f->has_attr && make_up_attr(&w->pass, f, &attr, err) < 0) return vv_error_code(err);
    if (attr.mode == 0) {
        rows_delete_orphan(m->rows, m->batch, f->id);
        return repair_commit(m, err);
    }
    count_all(m, f, &attr);
    if (must_move(f, &attr, is_in_doubt || kinds & MOVING_KINDS))
        return lost_found_take(m, &attr, err);
    if (S_ISDIR(attr.mode) && f->counts[COUNT_NAMES] > 1 && drop_older_names(w, &attr, err) < 0)
        return vv_error_code(err);
    rows_put_attr(m->rows, m->batch, &attr);
    return repair_commit(m, err);
}

/* For the part of a directory that is in the table without history. */
static int repair_boundary(struct repair_state *m, const struct inode_summary *f, vv_error *err) {
    struct fs_attr dir;
    const int found = rows_get_attr(m->rows, fs_live(f->id), &dir, err);
    if (found < 0) return found;
    if (found && !fs_holds_history(&dir) && dir.nlink > 0) {
        count_entries(f, &dir);
        rows_put_entry_counts(m->rows, m->batch, &dir);
    } else {
        rows_delete_entry_counts(m->rows, m->batch, f->id);
    }
    return repair_commit(m, err);
}

static int take_inode(void *context, const struct inode_summary *f, bool is_orphan, vv_error *err) {
    struct inode_repair *w = context;
    int rc = 0;
    struct problem problem = {.id = f->id, .period = w->pass.window};
    if (is_orphan && f->attr.nlink == 0 && f->counts[COUNT_ENTRIES] > 0) {
        problem.kind = FSCK_ORPHAN;
        rc = pass_note(&w->pass, problem, err,
                       "it was removed, but holds files that the next mount would delete");
    } else if (w->is_first_round && !is_orphan && !(w->kinds & KIND_BIT(FSCK_CONTENT))) {
        problem.kind = FSCK_CONTENT;
        rc = content_may_be_stale(w->repair, f, err);
        if (rc > 0) rc = pass_note(&w->pass, problem, err, "some of its bytes may be older ones");
    }
    const unsigned kinds = w->kinds;
    w->kinds = 0;
    if (rc < 0 || kinds == 0) return rc;
    return pass_has_inode(&w->pass, f->id) ? repair_inode(w, *f, kinds, err)
                                           : repair_boundary(w->repair, f, err);
}

int repair_inodes(struct repair_state *m, struct pass pass, bool is_first_round, vv_error *err) {
    struct inode_repair w = {m, pass, is_first_round, 0};
    w.pass.context = &w;
    w.pass.on_problem = take_problem;
    return inode_scan_all(&w.pass, take_inode, &(uint64_t){0}, err);
}
