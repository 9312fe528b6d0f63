/* How one file changed, line by line. paths.h has the conventions. */
#pragma once

#include "fs/history/text_diff.h"
#include "fs/history/visibility.h"

struct file_state {
    struct fs_ref file; /* Of id 0 where there was none. */
    uint32_t mode;
    unsigned hidden; /* Which of the FILE_PARTS the user may not see. */
};

#define FILE_PARTS ((unsigned)(VISIBLE_ATTRIBUTES | VISIBLE_CONTENT))

/* From one state of a file to another. */
struct revision {
    struct file_state old;
    struct file_state new;
};

enum {
    MAX_REVISIONS = 256 /* Of a path. Each costs a merge. */
};

/* What became of a file or a directory. There are several revisions if somebody else changed it in
 * between. Only the first may start, and only the last end, without a file. */
struct path_change {
    const char *old_path; /* It also differs from `path` if a directory above was renamed. */
    const char *path;
    bool is_renamed;
    const struct revision *revisions;
    size_t count; /* If it is MAX_REVISIONS, the last may hold changes of others. */
};

/* Why a patch has no lines, though the content differs. */
enum patch_omission {
    OMITTED_NOTHING,
    OMITTED_BINARY,
    OMITTED_HUGE,
    OMITTED_SPECIAL,     /* A device, a pipe or a socket. */
    OMITTED_INTERLEAVED, /* It has MAX_REVISIONS. */
    OMITTED_UNREADABLE,  /* So it only may differ. */
};

struct patch_side {
    const char *path;
    uint32_t mode; /* As git has it, or 0 where there is no file. */
    uint64_t size; /* May be SIZE_HIDDEN. */
};

struct file_patch {
    struct patch_side old;
    struct patch_side new;
    enum patch_omission omission;
    struct line_counts counts;
    vv_slice hunks;
};

typedef int patch_visitor(void *context, const struct file_patch *patch);

/* Visits the patch of a file that has kept its type, unless git would see no change. Revisions are
 * merged into the first; one that does not fit there starts a further patch. */
int patch_make(const struct rows *rows, const struct path_change *change, bool wants_hunks,
               patch_visitor *visit, void *context, vv_error *err);

/* Reads the attributes of both states. They are zeroed where there is no file. Those that are
 * hidden seem unchanged, and their size is SIZE_HIDDEN. */
int revision_read(const struct rows *rows, const struct revision *revision,
                  struct inode_version *old, struct inode_version *new, vv_error *err);

/* As history_same_content, for what revision_read gave. Comparing hidden content would let a user
 * test guesses at it, so that counts as the same only if stat shows no sign of a write. */
int revision_same_content(const struct rows *rows, const struct revision *revision,
                          const struct inode_version *old, const struct inode_version *new,
                          vv_error *err);

/* Likewise as history_same_attributes. Extended attributes are hidden with the content. */
int revision_same_attributes(const struct rows *rows, const struct revision *revision,
                             const struct inode_version *old, const struct inode_version *new,
                             vv_error *err);

/* The length of the path up to the end of its first .git, or 0 if it has none. As in git, the case
 * of that name's letters does not matter. */
size_t git_dir_length(const char *path);
