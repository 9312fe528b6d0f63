#include "tools/history/patch_printer.h"

#include <unistd.h>

#include "fs/history/patch.h"

enum {
    STAT_NAME_COLUMNS = 40,
    STAT_BAR_COLUMNS = 30,
    DELETE = 0x7f,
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
    };
    return &words[patch->omission < VV_COUNT(words) ? patch->omission : OMITTED_BINARY];
}

/* ---- Patches ---- */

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
    else if (old_mode != new_mode)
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

/* On a terminal, a file's content must not be able to steer it. */
static void print_hunks(vv_slice bytes) {
    static int is_terminal = -1;
    if (is_terminal < 0) is_terminal = isatty(STDOUT_FILENO);
    if (!is_terminal) fwrite(bytes.ptr, 1, bytes.len, stdout);
    for (size_t i = 0; is_terminal && i < bytes.len; i++) {
        const uint8_t c = bytes.ptr[i];
        const bool starts_c1_control = c == 0xc2 && (i + 1 == bytes.len || bytes.ptr[i + 1] < 0xa0);
        if ((c < ' ' && c != '\t' && c != '\n') || c == DELETE || starts_c1_control)
            printf("\\x%02x", c);
        else
            putchar(c);
    }
}

int patch_print(void *printer, const Wire__Reply *reply, vv_error *err) {
    struct patch_printer *const p = printer;
    if (reply->kind_case == WIRE__REPLY__KIND_HUNKS) {
        if (!p->skips_hunks) print_hunks(slice_of(reply->hunks.data, reply->hunks.len));
        return output_check(err);
    }
    const Wire__Patch *const patch = reply->patch;
    const Wire__Patch__Side *const old = patch->old_side;
    const Wire__Patch__Side *const new = patch->new_side;
    const char *const old_name = shown_path(p->paths, old->path, false);
    const char *const new_name = shown_path(p->paths, new->path, false);
    if (!old_name || !new_name) return vv_fail_memory(err);

    /* git would refuse the whole patch for one of these. */
    const bool is_refused = patch->omission == OMITTED_SPECIAL || path_is_in_git_dir(old_name) ||
                            path_is_in_git_dir(new_name);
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
    printf(" differ: %" PRIu64 " -> %" PRIu64 " bytes\n", old->size, new->size);
    return 0;
}

/* ---- Counts ---- */

static void print_bar(char mark, uint64_t count, uint64_t total) {
    if (total > STAT_BAR_COLUMNS && count > 0) count = VV_MAX(count * STAT_BAR_COLUMNS / total, 1);
    for (; count > 0; count--) putchar(mark);
}

int patch_print_stat(void *printer, const Wire__Reply *reply, vv_error *err) {
    struct patch_printer *const p = printer;
    const Wire__Patch *const patch = reply->patch;
    p->files++;
    p->added += patch->added;
    p->removed += patch->removed;

    const char *const paths[] = {patch->old_side->path, patch->new_side->path};
    size_t columns = 0;
    for (size_t i = !is_renamed(patch); i < VV_COUNT(paths); i++) {
        const char *const before = columns ? " => " : " ";
        const char *const shown = shown_path(p->paths, paths[i], false);
        columns += strlen(before) + (shown ? strlen(shown) : 0);
        fputs(before, stdout);
        if (shown_path_print(p->paths, paths[i], false, err) < 0) return vv_error_code(err);
    }
    printf("%*s | ", (int)(STAT_NAME_COLUMNS - VV_MIN(columns, STAT_NAME_COLUMNS)), "");
    const uint64_t total = patch->added + patch->removed;
    if (patch->omission)
        printf("%s %" PRIu64 " -> %" PRIu64 " bytes", words_for(patch)->in_stat,
               patch->old_side->size, patch->new_side->size);
    else
        printf("%" PRIu64 "%s", total, total ? " " : "");
    print_bar('+', patch->added, total);
    print_bar('-', patch->removed, total);
    putchar('\n');
    return 0;
}

void patch_print_total(const struct patch_printer *printer) {
    if (printer->files == 0) return;
    printf(" %" PRIu64 " file%s changed", printer->files, printer->files == 1 ? "" : "s");
    if (printer->added)
        printf(", %" PRIu64 " insertion%s(+)", printer->added, printer->added == 1 ? "" : "s");
    if (printer->removed)
        printf(", %" PRIu64 " deletion%s(-)", printer->removed, printer->removed == 1 ? "" : "s");
    putchar('\n');
}

static const char *letter_for(const Wire__Patch *patch) {
    if (!patch->old_side->mode) return "A";
    if (!patch->new_side->mode) return "D";
    if (is_renamed(patch)) return "R";
    return patch->omission || patch->added || patch->removed ? "M" : "m";
}

static json_t *size_json(const Wire__Patch__Side *side) {
    return side->mode ? output_json_number(side->size) : json_null();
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
