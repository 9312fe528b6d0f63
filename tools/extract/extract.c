/* Walks the stored tree, and keeps one descriptor, of the copy's directory at hand. */
#include "tools/extract/extract.h"

#include <fcntl.h>
#include <unistd.h>

#include "tools/common/interruption.h"
#include "tools/common/output.h"
#include "tools/extract/attributes.h"

/* What is left free: this part of the disk, up to so many bytes. */
enum {
    SPARED_PART = 20,
    MAX_SPARED_BYTES = 256 << 20,
};

bool disk_is_nearly_full(const struct statvfs *disk) {
    return disk->f_frsize > 0 &&
           disk->f_bavail < VV_MIN(disk->f_blocks / SPARED_PART, MAX_SPARED_BYTES / disk->f_frsize);
}

bool extraction_distrusts(const char *store) {
    struct stat st;
    return stat(store, &st) == 0 && st.st_uid != 0 && st.st_uid != geteuid();
}

int extraction_check_going(const struct extraction *x, vv_error *err) {
    if (interruption_has_come()) return vv_fail(err, -ECANCELED, "interrupted");
    struct statvfs disk;
    if (!x->is_exact || fstatvfs(x->dir_fd, &disk) < 0 || !disk_is_nearly_full(&disk)) return 0;
    return vv_fail(err, -ENOSPC, "the disk is nearly full");
}

/* ---- Directories ---- */

struct directory {
    struct fs_attr attr;
    bool has_moved;  /* It, or a directory above it, has got its name after `since`. */
    uint64_t placed; /* How many of its names the copy has been given. */
};

static void move_to(struct extraction *x, int fd) {
    close(x->dir_fd);
    x->dir_fd = fd;
}

static int enter_directory(struct extraction *x, const struct extracted *dir, vv_error *err) {
    struct stat st;
    if (x->check && fstatat(dir->dir_fd, dir->name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(st.st_mode)) {
        if (attributes_strip(dir, err) < 0) return vv_error_code(err);
    } else {
        x->changes++;
        if (extraction_check_going(x, err) < 0 ||
            (x->check && staging_remove(x->staging, dir->dir_fd, dir->name, err) < 0))
            return vv_error_code(err);
        if (mkdirat(dir->dir_fd, dir->name, S_IRWXU) < 0) return vv_fail_errno(err, "make it");
    }
    const int fd = directory_open(dir->dir_fd, dir->name);
    if (fd < 0) return vv_fail_errno(err, "open its copy");
    move_to(x, fd);
    if (x->source.as_of != VARVE_PRESENT && !fs_holds_history(&dir->attr))
        x->source.histories_off++;
    return 0;
}

struct pruning {
    const struct extraction *x;
    struct fs_ref dir;
    uint64_t count;
};

static int count_name(void *context, int dir_fd, const char *name, vv_error *err) {
    (void)dir_fd, (void)name, (void)err;
    ((struct pruning *)context)->count++;
    return 0;
}

static int remove_unless_stored(void *context, int dir_fd, const char *name, vv_error *err) {
    const struct pruning *const p = context;
    uint64_t id = 0;
    if (rows_get_entry(p->x->source.rows, p->dir, name, &id, err) < 0) return vv_error_code(err);
    return id ? 0 : staging_remove(p->x->staging, dir_fd, name, err);
}

/* Too few names count as a change too: the filesystem may take "a" and "A" for the same. */
static int prune(struct extraction *x, const struct directory *dir, vv_error *err) {
    struct pruning p = {x, {dir->attr.id, x->source.as_of}, 0};
    if (directory_visit_names(x->dir_fd, count_name, &p, err) < 0) return vv_error_code(err);
    if (p.count == dir->placed) return 0;
    x->changes++;
    return directory_visit_names(x->dir_fd, remove_unless_stored, &p, err);
}

/* Nobody else can move a directory of the copy, so ".." is the one that we came from. */
static int leave_directory(struct extraction *x, const struct directory *dir, const char *name,
                           vv_error *err) {
    if (x->check && prune(x, dir, err) < 0) return vv_error_code(err);
    const int fd = directory_open(x->dir_fd, "..");
    if (fd < 0) return vv_fail_errno(err, "leave its copy");
    move_to(x, fd);
    const struct extracted file = {.dir_fd = fd, .name = name, .attr = dir->attr};
    if (attributes_set(x, &file, err) < 0) return vv_error_code(err);
    const int is_right = x->check ? x->check(x->context, &file, err) : 1;
    x->changes += is_right == 0;
    progress_finish_item(&x->source.progress, 0);
    return VV_MIN(is_right, 0);
}

/* ---- The walk ---- */

static int place_file(struct extraction *x, const struct extracted *file, vv_error *err) {
    if (extraction_place_file(x, file, err) < 0) return vv_error_code(err);
    progress_finish_item(&x->source.progress,
                         VV_MIN(file->attr.size, file->attr.pages * FS_PAGE_BYTES));
    return 0;
}

/* Returns whether the cell is missing, or was committed after `since`. */
static int is_newer(const struct extraction *x, uint64_t id, const struct varve_column *column,
                    vv_error *err) {
    struct varve_cell *cell = NULL;
    if (varve_get(rows_table_of(x->source.rows, id), column, x->source.as_of, &cell, err) < 0)
        return vv_error_code(err);
    const bool result = !cell || cell->committed > x->since;
    varve_cell_free(cell);
    return result;
}

/* Every change of an inode, its content included, rewrites its attributes. */
static int compare_with_since(const struct extraction *x, const struct tree_position *at,
                              struct extracted *file, vv_error *err) {
    const uint64_t id = file->attr.id;
    struct rows_key row;
    int rc = 1;
    if (x->since && !((struct directory *)at->dir_state)->has_moved) {
        const struct varve_column entry =
            rows_entry_column(x->source.rows, &row, (struct fs_name){at->dir, file->name});
        rc = is_newer(x, id, &entry, err);
    }
    ((struct directory *)at->state)->has_moved = rc != 0;
    if (rc == 0 && !S_ISDIR(file->attr.mode)) {
        const struct varve_column attr = {rows_id_key(&row, id), FAMILY_META,
                                          slice_of_string(ROWS_ATTR)};
        rc = is_newer(x, id, &attr, err);
        file->is_unchanged = rc == 0;
    }
    return VV_MIN(rc, 0);
}

static int ignore_entry(void *context, const struct fs_entry *entry, vv_error *err) {
    (void)context, (void)entry, (void)err;
    return 0;
}

/* Returns 1 if it has entered a directory. */
static int place_entry(struct extraction *x, const struct tree_position *at, vv_error *err) {
    if (!fs_name_is_valid(at->entry->name)) return vv_fail(err, -EBADMSG, "its name is malformed");
    struct extracted file = {.dir_fd = x->dir_fd, .name = at->entry->name};
    const struct fs_ref ref = {at->entry->id, x->source.as_of};
    const int found = rows_get_attr(x->source.rows, ref, &file.attr, err);
    if (found == 0) return vv_fail(err, -EBADMSG, "its attributes are missing");
    if (found < 0 || compare_with_since(x, at, &file, err) < 0) return vv_wrap(err, "in the store");
    ((struct directory *)at->dir_state)->placed++;
    if (!S_ISDIR(file.attr.mode)) return place_file(x, &file, err);
    /* Damage that the walk itself meets would end it. */
    if (x->is_partial && rows_walk_entries(x->source.rows, ref, ignore_entry, NULL, err) < 0)
        return vv_wrap(err, "in the store");
    ((struct directory *)at->state)->attr = file.attr;
    return enter_directory(x, &file, err) < 0 ? vv_error_code(err) : 1;
}

/* Whether the failure is that of one file, and the rest could still be copied. */
static bool concerns_one_file(int code) {
    return extraction_is_refusal(-code) || code == -EBADMSG || code == -EIO || code == -ENOENT ||
           code == -EEXIST || code == -ENAMETOOLONG || code == -EILSEQ || code == -EFBIG ||
           code == -ENODATA;
}

static bool has_been_deleted(const struct extraction *x, const struct tree_position *at) {
    uint64_t id = 0;
    vv_error ignored;
    return x->source.as_of == VARVE_PRESENT &&
           rows_get_entry(x->source.rows, fs_live(at->dir), at->entry->name, &id, &ignored) >= 0 &&
           id != at->entry->id;
}

static int handle_failure(struct extraction *x, const struct tree_position *at, vv_error *err) {
    if (has_been_deleted(x, at)) return x->changes++, 0;
    const int rc = vv_wrap(err, "%s", kept_walk_path(&x->source).text);
    x->can_be_partial = concerns_one_file(rc);
    if (!x->is_partial || !x->can_be_partial) return rc;
    x->can_be_partial = false;
    progress_pause(&x->source.progress);
    output_notice("skipped %s", err->msg);
    progress_resume(&x->source.progress);
    x->skipped++;
    return 0;
}

static int enter(void *context, const struct tree_position *at, vv_error *err) {
    const int rc = place_entry(context, at, err);
    return rc < 0 ? handle_failure(context, at, err) : rc;
}

static int leave(void *context, const struct tree_position *at, vv_error *err) {
    struct extraction *const x = context;
    if (leave_directory(x, at->state, at->entry->name, err) < 0)
        return vv_wrap(err, "%s", kept_walk_path(&x->source).text);
    return 0;
}

static int place_top(struct extraction *x, const struct extracted *top, vv_error *err) {
    static const struct tree_visitor copying = {enter, leave, sizeof(struct directory)};
    struct directory dir = {.attr = top->attr};
    int rc = S_ISDIR(top->attr.mode) ? enter_directory(x, top, err) : place_file(x, top, err);
    if (rc == 0 && S_ISDIR(top->attr.mode)) {
        if (kept_walk_run(&x->source, top->attr.id, &dir, &copying, x, err) < 0)
            return vv_error_code(err);
        rc = leave_directory(x, &dir, top->name, err);
    }
    return rc < 0 ? vv_wrap(err, "%s", x->source.shown_top) : 0;
}

int extraction_run(struct extraction *x, const struct fs_attr *top, const char *name,
                   const char *activity, vv_error *err) {
    if (staging_clear_scratch(x->staging, err) < 0) return vv_error_code(err);
    x->dir_fd = directory_open(x->staging->fd, ".");
    if (x->dir_fd < 0) return vv_fail_errno(err, "open %s", x->staging->path);
    x->reader = content_reader_new(x->source.rows, x->target);
    progress_start_counting(&x->source.progress, activity, "files", (struct amount){0});
    const struct extracted file = {.dir_fd = x->dir_fd, .name = name, .attr = *top};
    const int rc = x->reader ? place_top(x, &file, err) : vv_fail_memory(err);
    progress_end(&x->source.progress);
    x->amount.items += x->source.progress.done.items;
    x->amount.bytes += x->source.progress.done.bytes;
    content_reader_free(x->reader);
    close(x->dir_fd);
    return rc < 0 ? rc : staging_clear_scratch(x->staging, err);
}
