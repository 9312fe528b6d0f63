#include "tests/fs/views/views_rig.h"

#include <dirent.h>
#include <unistd.h>

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

struct names names_in(const char *dir) {
    DIR *const listing = opendir(dir);
    if (!listing) test_fail("%s: %s", dir, strerror(errno));
    struct names names = {0};
    for (const struct dirent *entry; errno = 0, (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            assert_true(VEC_PUSH(&names.all, strdup(entry->d_name)));
    assert_int_equal(errno, 0);
    assert_sys(closedir(listing));
    VEC_SORT(&names.all, compare_names);
    return names;
}

void names_free(struct names *names) {
    for (size_t i = 0; i < names->all.len; i++) free(names->all.at[i]);
    VEC_FREE(&names->all);
}

size_t count_names(const char *dir) {
    struct names names = names_in(dir);
    const size_t count = names.all.len;
    names_free(&names);
    return count;
}

static struct path join(const char *dir, bool reads_them) {
    struct names names = names_in(dir);
    struct path joined = {{0}};
    for (size_t i = 0; i < names.all.len; i++) {
        const char *const name = names.all.at[i];
        struct buf content = reads_them ? file_read(path_join(dir, name).text) : (struct buf){0};
        const struct path longer = path_format("%s%s%s", joined.text, i > 0 ? " " : "",
                                               content.ptr ? (const char *)content.ptr : name);
        joined = longer;
        buf_free(&content);
    }
    names_free(&names);
    return joined;
}

struct path names_joined(const char *dir) {
    return join(dir, false);
}

struct path contents_joined(const char *dir) {
    return join(dir, true);
}

struct path link_target(const char *link) {
    struct path target = {{0}};
    if (readlink(link, target.text, sizeof target.text - 1) < 0)
        test_fail("%s: %s", link, strerror(errno));
    return target;
}

/* In another process, for which "now" is not still what it was a moment ago. */
struct path view_of_present(void) {
    struct command_result result = {0};
    assert_int_equal(command_run(&result, ARGV("readlink", "-n", ".snapshots/now")), 0);
    const struct path view = path_join(".snapshots", result.out);
    command_result_free(&result);
    return view;
}

void thin_everything(const struct mount_rig *rig) {
    VARVE_OK("retain", rig->mount.text, "all:0", "--yes");
    VARVE_OK("gc", rig->mount.text);
}
