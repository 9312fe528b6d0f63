#include "fs/history/patch.h"

#include <strings.h>

#include "fs/history/history.h"

struct patching {
    const struct rows *rows;
    bool wants_hunks;
    patch_visitor *visit;
    void *context;

    struct file_patch patch;
    bool has_text; /* Of some revision whose content differs. */
    struct buf old_text;
    struct buf new_text;
    struct buf next_old_text; /* Of the revision at hand. */
    struct buf next_new_text;
    struct buf hunks;
};

static int read_state(const struct rows *rows, const struct file_state *state,
                      struct inode_version *out, vv_error *err) {
    *out = (struct inode_version){.as_of = state->file.as_of};
    return state->file.id ? history_get_attr(rows, state->file, &out->attr, err) : 0;
}

static unsigned hidden_in(const struct revision *revision) {
    return revision->old.hidden | revision->new.hidden;
}

/* Leaves what a listing of the directory shows, and takes the rest from `model`. */
static void hide_attributes(struct fs_attr *attr, struct fs_attr model) {
    model.mode = (attr->mode & S_IFMT) | (model.mode & ALLPERMS);
    model.id = attr->id;
    model.size = SIZE_HIDDEN;
    *attr = model;
}

int revision_read(const struct rows *rows, const struct revision *revision,
                  struct inode_version *old, struct inode_version *new, vv_error *err) {
    if (read_state(rows, &revision->old, old, err) < 0 ||
        read_state(rows, &revision->new, new, err) < 0)
        return vv_error_code(err);
    const bool hides_new = revision->new.hidden &VISIBLE_ATTRIBUTES;
    if (revision->old.hidden & VISIBLE_ATTRIBUTES)
        hide_attributes(&old->attr, hides_new ? (struct fs_attr){0} : new->attr);
    if (hides_new) hide_attributes(&new->attr, old->attr);
    return 0;
}

int revision_same_content(const struct rows *rows, const struct revision *revision,
                          const struct inode_version *old, const struct inode_version *new,
                          vv_error *err) {
    if (!hidden_in(revision)) return history_same_content(rows, old, new, err);
    const struct fs_attr *const a = &old->attr;
    const struct fs_attr *const b = &new->attr;
    if (S_ISDIR(a->mode) && S_ISDIR(b->mode)) return 1;
    return a->id == b->id &&
           (hidden_in(revision) & VISIBLE_ATTRIBUTES || (a->size == b->size && same_mtime(a, b)));
}

int revision_same_attributes(const struct rows *rows, const struct revision *revision,
                             const struct inode_version *old, const struct inode_version *new,
                             vv_error *err) {
    if (hidden_in(revision) & VISIBLE_ATTRIBUTES) return 1;
    /* The ctime of one inode tells anyway that something has changed. */
    return hidden_in(revision) && old->attr.id != new->attr.id
               ? same_mode_and_owner(&old->attr, &new->attr)
               : history_same_attributes(rows, old, new, err);
}

size_t git_dir_length(const char *path) {
    size_t len = 0;
    for (const char *name = path; *name; name += len + (name[len] == '/')) {
        len = strcspn(name, "/");
        if (len == strlen(".git") && strncasecmp(name, ".git", len) == 0)
            return (size_t)(name - path) + len;
    }
    return 0;
}

static uint32_t git_mode(uint32_t mode) {
    if (!S_ISREG(mode)) return mode & S_IFMT;
    return S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
}

static int emit(struct patching *p, vv_error *err) {
    struct file_patch *const patch = &p->patch;
    patch->counts = (struct line_counts){0};
    buf_clear(&p->hunks);
    if (p->has_text && !patch->omission) {
        patch->old.size = p->old_text.len;
        patch->new.size = p->new_text.len;
        if (text_diff(buf_slice(&p->old_text), buf_slice(&p->new_text),
                      p->wants_hunks ? &p->hunks : NULL, &patch->counts, err) < 0)
            return vv_error_code(err);
    }
    patch->hunks = buf_slice(&p->hunks);
    const bool differs = patch->omission || patch->counts.added || patch->counts.removed ||
                         patch->old.mode != patch->new.mode ||
                         strcmp(patch->old.path, patch->new.path) != 0;
    return differs ? p->visit(p->context, patch) : 0;
}

static void swap(struct buf *a, struct buf *b) {
    const struct buf was_a = *a;
    *a = *b;
    *b = was_a;
}

static int read_text(struct patching *p, const struct inode_version *file, struct buf *out,
                     vv_error *err) {
    const int kind = p->patch.omission ? TEXT_PLAIN : text_read(p->rows, file, out, err);
    if (kind == TEXT_BINARY) p->patch.omission = OMITTED_BINARY;
    if (kind == TEXT_HUGE) p->patch.omission = OMITTED_HUGE;
    return VV_MIN(kind, 0);
}

/* Returns whether the revision at hand could be merged into the new text. */
static int merge_next(struct patching *p, vv_error *err) {
    if (text_kind_of(buf_slice(&p->new_text)) != TEXT_PLAIN) return 0;
    return text_merge(buf_slice(&p->next_old_text), buf_slice(&p->new_text),
                      buf_slice(&p->next_new_text), &p->new_text, err);
}

static int add_content(struct patching *p, const struct inode_version *old,
                       const struct inode_version *new, vv_error *err) {
    if (read_text(p, old, &p->next_old_text, err) < 0 ||
        read_text(p, new, &p->next_new_text, err) < 0)
        return vv_error_code(err);
    if (p->patch.omission) return 0;
    if (p->has_text) {
        int rc = merge_next(p, err);
        if (rc != 0) return VV_MIN(rc, 0);
        rc = emit(p, err);
        if (rc != 0) return rc;
        p->patch.old = p->patch.new;
    }
    p->has_text = true;
    swap(&p->old_text, &p->next_old_text);
    swap(&p->new_text, &p->next_new_text);
    return 0;
}

static int add_revision(struct patching *p, const struct revision *revision, bool is_first,
                        vv_error *err) {
    struct inode_version old;
    struct inode_version new;
    if (revision_read(p->rows, revision, &old, &new, err) < 0) return vv_error_code(err);
    if (is_first) {
        p->patch.old.mode = p->patch.new.mode = git_mode(old.attr.mode);
        p->patch.old.size = old.attr.size;
    }
    if (git_mode(old.attr.mode) != git_mode(new.attr.mode))
        p->patch.new.mode = git_mode(new.attr.mode);
    p->patch.new.size = new.attr.size;

    const int is_same = revision_same_content(p->rows, revision, &old, &new, err);
    if (is_same < 0) return is_same;
    if (!is_same && hidden_in(revision)) {
        p->patch.omission = OMITTED_UNREADABLE;
        return 0;
    }
    const uint32_t mode = old.attr.id ? old.attr.mode : new.attr.mode;
    if (S_ISREG(mode) || S_ISLNK(mode)) return is_same ? 0 : add_content(p, &old, &new, err);
    if (!is_same || strcmp(p->patch.old.path, p->patch.new.path) != 0)
        p->patch.omission = OMITTED_SPECIAL;
    return 0;
}

int patch_make(const struct rows *rows, const struct path_change *change, bool wants_hunks,
               patch_visitor *visit, void *context, vv_error *err) {
    struct patching p = {.rows = rows,
                         .wants_hunks = wants_hunks,
                         .visit = visit,
                         .context = context,
                         .patch = {.old.path = change->old_path, .new.path = change->path}};
    if (change->count == MAX_REVISIONS) p.patch.omission = OMITTED_INTERLEAVED;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < change->count; i++)
        rc = add_revision(&p, &change->revisions[i], i == 0, err);
    if (rc == 0) rc = emit(&p, err);
    buf_free(&p.old_text);
    buf_free(&p.new_text);
    buf_free(&p.next_old_text);
    buf_free(&p.next_new_text);
    buf_free(&p.hunks);
    return rc;
}
