#include "tests/fuse/mount/listing.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/vec.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

struct lister {
    FILE *out;
    size_t root_len;
    enum listing_times times;
    VEC(ino_t) inodes; /* In the order met. Two names of one file show the same index. */
};

static size_t inode_index(struct lister *l, ino_t inode) {
    size_t index = 0;
    while (index < l->inodes.len && l->inodes.at[index] != inode) index++;
    if (index == l->inodes.len) assert_true(VEC_PUSH(&l->inodes, inode));
    return index;
}

static void print_time(struct lister *l, const char *label, struct timespec time) {
    if (l->times == LISTING_ALL_TIMES || time.tv_sec < LISTING_OLD_SECONDS)
        fprintf(l->out, " %s %jd.%09ld", label, (intmax_t)time.tv_sec, time.tv_nsec);
}

static void print_content(struct lister *l, const char *path, const struct stat *st) {
    fprintf(l->out, " links %ju size %jd", (uintmax_t)st->st_nlink, (intmax_t)st->st_size);
    if (S_ISREG(st->st_mode)) {
        struct buf content = file_read(path);
        assert_int_equal(content.len, st->st_size);
        fprintf(l->out, " hash %016" PRIx64, XXH3_64bits(content.ptr, content.len));
        buf_free(&content);
    } else if (S_ISLNK(st->st_mode)) {
        char target[PATH_MAX];
        fprintf(l->out, " -> %.*s", assert_sys(readlink(path, target, sizeof target)), target);
    }
}

static struct stat list_entry(struct lister *l, const char *path);

static int is_a_name(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static void list_directory(struct lister *l, const char *path, nlink_t links) {
    struct dirent **entries = NULL;
    const int count = assert_sys(scandir(path, &entries, is_a_name, alphasort));
    nlink_t subdirectories = 0;
    for (int i = 0; i < count; i++) {
        const struct stat st = list_entry(l, path_join(path, entries[i]->d_name).text);
        if (entries[i]->d_type != DT_UNKNOWN)
            assert_int_equal(entries[i]->d_type, IFTODT(st.st_mode));
        subdirectories += S_ISDIR(st.st_mode);
        free(entries[i]);
    }
    free(entries);
    /* find relies on the count, unless it is 1, which says that the filesystem keeps none. */
    if (links != 1) assert_int_equal(links, 2 + subdirectories);
}

static struct stat list_entry(struct lister *l, const char *path) {
    struct stat st;
    if (lstat(path, &st) < 0) test_fail("stat %s: %s", path, strerror(errno));
    fprintf(l->out, ".%s inode %zu mode %o owner %u:%u", path + l->root_len,
            inode_index(l, st.st_ino), st.st_mode, st.st_uid, st.st_gid);
    print_time(l, "mtime", st.st_mtim);
    print_time(l, "ctime", st.st_ctim);
    if (!S_ISDIR(st.st_mode)) print_content(l, path, &st);
    fputc('\n', l->out);
    if (S_ISDIR(st.st_mode)) list_directory(l, path, st.st_nlink);
    return st;
}

char *listing_of(const char *root, enum listing_times times) {
    const struct path through_links = path_join(root, ".");
    char *text = NULL;
    size_t len = 0;
    struct lister l = {.out = open_memstream(&text, &len), .times = times};
    assert_non_null(l.out);
    l.root_len = strlen(through_links.text);
    (void)list_entry(&l, through_links.text);
    assert_int_equal(fclose(l.out), 0);
    VEC_FREE(&l.inodes);
    return text;
}

void assert_tree_matches(const char *root, enum listing_times times, const char *listing) {
    char *const found = listing_of(root, times);
    size_t line = 0;
    for (size_t i = 0; found[i] || listing[i]; i++) {
        if (found[i] != listing[i])
            test_fail("in %s:\n   got %.*s\nwanted %.*s", root, (int)strcspn(found + line, "\n"),
                      found + line, (int)strcspn(listing + line, "\n"), listing + line);
        if (found[i] == '\n') line = i + 1;
    }
    free(found);
}
