#include "fs/history/text_diff.h"

#include <git2.h>

#include "base/dynamic.h"
#include "fs/core/chunks.h"

/* ---- What is text ---- */

enum text_kind text_kind_of(vv_slice content) {
    if (content.len == 0) return TEXT_PLAIN;
    if (memchr(content.ptr, '\0', content.len)) return TEXT_BINARY;
    if (content.len > TEXT_MAX_BYTES) return TEXT_HUGE;
    size_t lines = 0;
    for (size_t i = 0; i < content.len; i++) lines += content.ptr[i] == '\n';
    return lines > TEXT_MAX_LINES ? TEXT_HUGE : TEXT_PLAIN;
}

static int read_target(const struct rows *rows, struct fs_ref link, struct buf *out,
                       vv_error *err) {
    char target[FS_MAX_TARGET + 1];
    const int found = rows_get_target(rows, link, target, err);
    if (found <= 0) return found < 0 ? found : vv_fail(err, -EBADMSG, "a symlink has no target");
    buf_put(out, slice_of_string(target));
    return buf_check(out, err) < 0 ? vv_error_code(err) : TEXT_PLAIN;
}

static int append_span(const struct rows *rows, struct fs_ref file, struct span span,
                       struct buf *out, vv_error *err) {
    if (span_len(span) == 0) return 0;
    uint8_t *const space = buf_extend(out, span_len(span));
    return space ? chunks_read(rows, file, span, space, err) : vv_fail_memory(err);
}

int text_read(const struct rows *rows, const struct inode_version *file, struct buf *out,
              vv_error *err) {
    const struct fs_ref ref = {file->attr.id, file->as_of};
    const uint64_t size = file->attr.size;
    buf_clear(out);
    if (ref.id != 0 && S_ISLNK(file->attr.mode)) return read_target(rows, ref, out, err);
    if (ref.id == 0 || !S_ISREG(file->attr.mode)) return TEXT_PLAIN;

    /* Most binary files give themselves away in their first chunk. */
    const uint64_t head = VV_MIN(size, FS_CHUNK_BYTES);
    if (append_span(rows, ref, (struct span){0, head}, out, err) < 0) return vv_error_code(err);
    const enum text_kind kind = text_kind_of(buf_slice(out));
    if (kind != TEXT_PLAIN || head == size) return (int)kind;
    if (size > TEXT_MAX_BYTES) return TEXT_HUGE;
    if (append_span(rows, ref, (struct span){head, size}, out, err) < 0) return vv_error_code(err);
    return (int)text_kind_of(buf_slice(out));
}

/* ---- libgit2 ---- */

#define LIBGIT2_CALLS(X)                                                                           \
    X(libgit2_init) X(error_last) X(diff_buffers) X(merge_file) X(merge_file_result_free)

/* git.NAME is the library's git_NAME, once that has been loaded. */
static struct {
#define LIBGIT2_MEMBER(name) __typeof__(git_##name) *name; /* NOLINT(*-macro-parentheses) */
    LIBGIT2_CALLS(LIBGIT2_MEMBER)
} git;

static int init_status;

static void init_once(void) {
    init_status = git.libgit2_init();
}

static int load(vv_error *err) {
#define LIBGIT2_NAME(name) "git_" #name,
    static const char *const names[] = {LIBGIT2_CALLS(LIBGIT2_NAME)};
    static struct dynamic_library library = {.file = "libgit2.so." LIBGIT2_SOVERSION,
                                             .purpose = "comparing or merging text",
                                             .package = "libgit2-" LIBGIT2_SOVERSION,
                                             .names = names,
                                             .count = VV_COUNT(names),
                                             .functions = &git};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (dynamic_load(&library, err) < 0) return vv_error_code(err);
    pthread_once(&once, init_once);
    return init_status < 0 ? vv_fail(err, -ELIBACC, "libgit2 failed to start") : 0;
}

static int fail_as_libgit2(vv_error *err) {
    const git_error *const last = git.error_last();
    return vv_fail(err, -EIO, "libgit2: %s", last ? last->message : "unknown failure");
}

/* To libgit2, a null pointer is a missing file and not an empty one. */
static const char *bytes_of(vv_slice text) {
    return text.len ? (const char *)text.ptr : "";
}

struct diff_output {
    struct buf *hunks;
    struct line_counts *counts;
};

static int put_hunk(const git_diff_delta *delta, const git_diff_hunk *hunk, void *context) {
    (void)delta;
    const struct diff_output *const out = context;
    if (out->hunks) buf_put(out->hunks, slice_of(hunk->header, hunk->header_len));
    return 0;
}

static int put_line(const git_diff_delta *delta, const git_diff_hunk *hunk,
                    const git_diff_line *line, void *context) {
    (void)delta;
    (void)hunk;
    const struct diff_output *const out = context;
    const bool is_added = line->origin == GIT_DIFF_LINE_ADDITION;
    const bool is_removed = line->origin == GIT_DIFF_LINE_DELETION;
    out->counts->added += is_added;
    out->counts->removed += is_removed;
    if (!out->hunks) return 0;
    /* The other kinds of line are the note that a file ends without a newline. */
    if (is_added || is_removed || line->origin == GIT_DIFF_LINE_CONTEXT)
        buf_put_u8(out->hunks, (uint8_t)line->origin);
    buf_put(out->hunks, slice_of(line->content, line->content_len));
    return 0;
}

int text_diff(vv_slice old, vv_slice new, struct buf *hunks, struct line_counts *counts,
              vv_error *err) {
    if (slice_equal(old, new)) return 0;
    if (load(err) < 0) return vv_error_code(err);
    const git_diff_options options = {.version = GIT_DIFF_OPTIONS_VERSION,
                                      .flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC,
                                      .context_lines = 3};
    if (git.diff_buffers(bytes_of(old), old.len, NULL, bytes_of(new), new.len, NULL, &options, NULL,
                         NULL, put_hunk, put_line, &(struct diff_output){hunks, counts}) < 0)
        return fail_as_libgit2(err);
    return hunks ? buf_check(hunks, err) : 0;
}

static git_merge_file_input input_of(vv_slice text) {
    return (git_merge_file_input){
        .version = GIT_MERGE_FILE_INPUT_VERSION, .ptr = bytes_of(text), .size = text.len};
}

int text_merge(vv_slice base, vv_slice ours, vv_slice theirs, struct buf *out, vv_error *err) {
    if (load(err) < 0) return vv_error_code(err);
    const git_merge_file_input inputs[] = {input_of(base), input_of(ours), input_of(theirs)};
    git_merge_file_result result = {0};
    if (git.merge_file(&result, &inputs[0], &inputs[1], &inputs[2], NULL) < 0)
        return fail_as_libgit2(err);
    const bool is_merged = result.automergeable;
    if (is_merged) buf_set(out, slice_of(result.ptr, result.len));
    git.merge_file_result_free(&result);
    return is_merged && buf_check(out, err) < 0 ? vv_error_code(err) : is_merged;
}
