#include "tools/history/patch_printer.h"

#include <strings.h>
#include <unistd.h>

#include "fs/history/patch.h"
#include "fs/history/paths.h"

enum {
    DELETE = 0x7f
};

static bool is_renamed(const Wire__Patch *patch) {
    return strcmp(patch->old_side->path, patch->new_side->path) != 0;
}

struct omission_words {
    const char *in_patch;
    const char *in_stat;
    const char *in_json;
};

static const struct omission_words *words_for(const Wire__Patch *patch) {
    static const struct omission_words words[] = {
        [OMITTED_NOTHING] = {"Git's own files", NULL, NULL},
        [OMITTED_BINARY] = {"Binary files", "Bin", "binary"},
        [OMITTED_HUGE] = {"Huge files", "Huge", "huge"},
        [OMITTED_SPECIAL] = {"Special files", "Special", "special"},
        [OMITTED_INTERLEAVED] = {"Interleaved files", "Interleaved", "interleaved"},
        [OMITTED_UNREADABLE] = {"Unreadable files", "Unreadable", "unreadable"},
    };
    return &words[patch->omission < VV_COUNT(words) ? patch->omission : OMITTED_BINARY];
}

static const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

struct size_text {
    char text[sizeof "18446744073709551615"];
};

static struct size_text size_of(const Wire__Patch__Side *side) {
    struct size_text size = {"?"};
    if (side->size != SIZE_HIDDEN)
        (void)snprintf(size.text, sizeof size.text, "%" PRIu64, side->size);
    return size;
}

/* ---- Names in a patch ---- */

/* git refuses the "./" that keeps a name from passing for a flag. NULL if there is no memory. */
static const char *name_in_patch(struct shown_paths *paths, const char *path, bool is_directory) {
    const char *const shown = shown_path(paths, path, is_directory);
    return shown && strncmp(shown, "./", strlen("./")) == 0 ? shown + strlen("./") : shown;
}

static bool needs_escape(unsigned char c) {
    return c < ' ' || c >= DELETE || c == '"' || c == '\\';
}

/* As git writes a name: in the quotes of C if any byte needs that. */
static void print_name(const char *before, const char *prefix, const char *name) {
    bool is_plain = true;
    for (const char *c = name; *c; c++) is_plain &= !needs_escape((unsigned char)*c);
    printf("%s%s%s", before, is_plain ? "" : "\"", prefix);
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        if (!needs_escape(*c))
            putchar(*c);
        else if (*c == '"' || *c == '\\')
            printf("\\%c", *c);
        else
            printf("\\%03o", *c);
    }
    if (!is_plain) putchar('"');
}

/* ---- Git's own files ---- */

static const char *below_top(const struct patch_printer *p, const char *path) {
    return fs_path_is_within(path, p->top) ? path + strlen(p->top) : path;
}

/* As git_dir_length, but only for a .git below the top. Whoever asks about a .git itself wants to
 * see what has changed in it. */
static size_t git_dir_below_top(const struct patch_printer *p, const char *path) {
    const char *const below = below_top(p, path);
    const size_t len = git_dir_length(below);
    return len ? (size_t)(below - path) + len : 0;
}

/* Whether Windows would take the name at the start of a path for that one. */
static bool passes_for(const char *path, const char *name) {
    if (strncasecmp(path, name, strlen(name)) != 0) return false;
    path += strlen(name);
    path += strspn(path, ". ");
    return !*path || strchr("/\\:", *path);
}

/* On every system, git refuses the other spellings of .git too, and a symlink as .gitmodules. */
static bool is_refused_by_git(const struct patch_printer *p, const Wire__Patch__Side *side) {
    for (const char *at = below_top(p, side->path); *at; at += *at != '\0') {
        if (passes_for(at, ".git") || passes_for(at, "git~1") ||
            (S_ISLNK(side->mode) && passes_for(at, ".gitmodules")))
            return true;
        at += strcspn(at, "/\\");
    }
    return false;
}

static int print_git_dir(struct patch_printer *p, vv_error *err) {
    if (!p->wants_hunks) {
        struct stat_row row = {.name = shown_path_text(p->paths, p->git_dir, true)};
        (void)snprintf(row.note, sizeof row.note, "Git %" PRIu64 " file%s", p->git_files,
                       plural(p->git_files));
        return stat_table_add(&p->table, &row, err);
    }
    const char *const name = name_in_patch(p->paths, p->git_dir, true);
    if (!name) return vv_fail_memory(err);
    print_name("# Git's own files in ", "", name);
    printf(" differ: %" PRIu64 " file%s\n", p->git_files, plural(p->git_files));
    return 0;
}

static int end_git_dir(struct patch_printer *p, vv_error *err) {
    const int rc = p->git_dir ? print_git_dir(p, err) : 0;
    free(p->git_dir);
    p->git_dir = NULL;
    p->git_files = 0;
    return rc;
}

/* Returns whether the file lies in a .git, and so is only counted: one commit's objects would bury
 * everything else. The files of one directory arrive together. */
static int count_git_file(struct patch_printer *p, const Wire__Patch *patch, vv_error *err) {
    const char *const path = patch->new_side->path;
    if (p->git_dir && !fs_path_is_within(path, p->git_dir) && end_git_dir(p, err) < 0)
        return vv_error_code(err);
    const size_t len = git_dir_below_top(p, path);
    if (len == 0 || !path[len] || !git_dir_below_top(p, patch->old_side->path)) return 0;
    if (!p->git_dir) p->git_dir = strndup(path, len);
    p->git_files++;
    return p->git_dir ? 1 : vv_fail_memory(err);
}

/* ---- Patches ---- */

static void print_side(const char *before, const char *prefix, const char *name, uint32_t mode) {
    print_name(before, mode ? prefix : "", mode ? name : "/dev/null");
}

/* The tab tells patch(1) where a name with spaces ends. */
static void print_file_line(const char *before, const char *prefix, const char *name,
                            uint32_t mode) {
    print_side(before, prefix, name, mode);
    fputs(mode && strchr(name, ' ') ? "\t\n" : "\n", stdout);
}

static void print_header(const Wire__Patch *patch, const char *old_name, const char *new_name) {
    const uint32_t old_mode = patch->old_side->mode;
    const uint32_t new_mode = patch->new_side->mode;
    print_name("diff --git ", "a/", old_name);
    print_name(" ", "b/", new_name);
    if (!old_mode)
        printf("\nnew file mode %06" PRIo32, new_mode);
    else if (!new_mode)
        printf("\ndeleted file mode %06" PRIo32, old_mode);
    else if (old_mode != new_mode || S_ISLNK(old_mode)) /* Else patch(1) refuses a symlink. */
        printf("\nold mode %06" PRIo32 "\nnew mode %06" PRIo32, old_mode, new_mode);
    if (is_renamed(patch)) {
        print_name("\nrename from ", "", old_name);
        print_name("\nrename to ", "", new_name);
    }
    putchar('\n');
    if (!patch->added && !patch->removed) return;
    print_file_line("--- ", "a/", old_name, old_mode);
    print_file_line("+++ ", "b/", new_name, new_mode);
}

/* Escaping these would make source code unreadable. */
static bool stays_unescaped(uint8_t c) {
    return c == '\t' || c == '\n' || c == '\\';
}

/* On a terminal, a file's content must not be able to steer it. */
static int print_hunks(vv_slice bytes, vv_error *err) {
    if (!isatty(STDOUT_FILENO)) {
        fwrite(bytes.ptr, 1, bytes.len, stdout);
        return output_check(err);
    }
    while (bytes.len > 0) {
        size_t len = 0;
        while (len < bytes.len && !stays_unescaped(bytes.ptr[len])) len++;
        if (output_bytes(slice_head(bytes, len), err) < 0) return vv_error_code(err);
        if (len < bytes.len) putchar(bytes.ptr[len++]);
        bytes = slice_from(bytes, len);
    }
    return output_check(err);
}

int patch_print(void *printer, const Wire__Reply *reply, vv_error *err) {
    struct patch_printer *const p = printer;
    if (reply->kind_case == WIRE__REPLY__KIND_HUNKS)
        return p->skips_hunks ? 0 : print_hunks(slice_of(reply->hunks.data, reply->hunks.len), err);
    const Wire__Patch *const patch = reply->patch;
    const int is_counted = count_git_file(p, patch, err);
    p->skips_hunks = true;
    if (is_counted) return VV_MIN(is_counted, 0);

    const Wire__Patch__Side *const old = patch->old_side;
    const Wire__Patch__Side *const new = patch->new_side;
    const char *const old_name = name_in_patch(p->paths, old->path, false);
    const char *const new_name = name_in_patch(p->paths, new->path, false);
    if (!old_name || !new_name) return vv_fail_memory(err);

    /* git would refuse the whole patch for one of these. */
    const bool is_refused = patch->omission == OMITTED_SPECIAL || is_refused_by_git(p, old) ||
                            is_refused_by_git(p, new);
    p->skips_hunks = is_refused || patch->omission;
    /* A file whose content is left out can still be renamed, or get another mode. */
    const bool has_other_change =
        old->mode && new->mode && (is_renamed(patch) || old->mode != new->mode);
    if (!p->skips_hunks || (!is_refused && has_other_change))
        print_header(patch, old_name, new_name);
    if (!p->skips_hunks) return 0;

    /* git's own line for a binary file would make `git apply` refuse everything. It skips this. */
    p->omitted++;
    printf("# %s", words_for(patch)->in_patch);
    print_side(" ", "a/", old_name, old->mode);
    print_side(" and ", "b/", new_name, new->mode);
    printf(" differ: %s -> %s bytes\n", size_of(old).text, size_of(new).text);
    return 0;
}

/* ---- Counts ---- */

/* For the caller to free. NULL if there is no memory. */
static char *name_in_table(struct shown_paths *paths, const Wire__Patch *patch) {
    char *const new_name = shown_path_text(paths, patch->new_side->path, false);
    if (!is_renamed(patch)) return new_name;
    char *const old_name = shown_path_text(paths, patch->old_side->path, false);
    char *both = NULL;
    if (old_name && new_name && asprintf(&both, "%s => %s", old_name, new_name) < 0) both = NULL;
    free(old_name);
    free(new_name);
    return both;
}

int patch_print_stat(void *printer, const Wire__Reply *reply, vv_error *err) {
    struct patch_printer *const p = printer;
    const Wire__Patch *const patch = reply->patch;
    const int is_counted = count_git_file(p, patch, err);
    if (is_counted) return VV_MIN(is_counted, 0);
    p->files++;
    p->added += patch->added;
    p->removed += patch->removed;

    struct stat_row row = {name_in_table(p->paths, patch), patch->added, patch->removed, ""};
    if (patch->omission)
        (void)snprintf(row.note, sizeof row.note, "%s %s -> %s bytes", words_for(patch)->in_stat,
                       size_of(patch->old_side).text, size_of(patch->new_side).text);
    return stat_table_add(&p->table, &row, err);
}

static void print_total(const struct patch_printer *p) {
    if (p->files == 0) return;
    printf(" %" PRIu64 " file%s changed", p->files, plural(p->files));
    if (p->added) printf(", %" PRIu64 " insertion%s(+)", p->added, plural(p->added));
    if (p->removed) printf(", %" PRIu64 " deletion%s(-)", p->removed, plural(p->removed));
    putchar('\n');
}

int patch_printer_finish(struct patch_printer *printer, vv_error *err) {
    const int rc = end_git_dir(printer, err);
    stat_table_flush(&printer->table);
    print_total(printer);
    return rc;
}

/* ---- JSON ---- */

static const char *letter_for(const Wire__Patch *patch) {
    if (!patch->old_side->mode) return "A";
    if (!patch->new_side->mode) return "D";
    if (is_renamed(patch)) return "R";
    return patch->omission || patch->added || patch->removed ? "M" : "m";
}

static json_t *size_json(const Wire__Patch__Side *side) {
    return side->mode && side->size != SIZE_HIDDEN ? output_json_number(side->size) : json_null();
}

int patch_print_json(void *printer, const Wire__Reply *reply, vv_error *err) {
    const struct patch_printer *const p = printer;
    const Wire__Patch *const patch = reply->patch;
    const char *const old_path = is_renamed(patch) ? patch->old_side->path : NULL;
    const struct output_field fields[] = {
        {"change", json_string(letter_for(patch))},
        {"path", shown_path_json(p->paths, patch->new_side->path, false)},
        {"old_path", shown_path_json(p->paths, old_path, false)},
        {"added", patch->omission ? json_null() : output_json_number(patch->added)},
        {"removed", patch->omission ? json_null() : output_json_number(patch->removed)},
        {"omitted", patch->omission ? json_string(words_for(patch)->in_json) : json_null()},
        {"old_size", size_json(patch->old_side)},
        {"size", size_json(patch->new_side)},
    };
    return output_json_line(output_json_object(fields, VV_COUNT(fields)), err);
}
