#include "tests/tools/rights/random_tree.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    FULL_TREE = 24,
    LINES = 3,
};

/* Unchanging lines between the words let an undo merge edits of different ones. */
#define LINE_END "\n.\n.\n"
#define LINE_SIZE (sizeof(struct word) - 1 + sizeof LINE_END - 1)

struct word random_tree_word(struct random_tree *t, const char *prefix) {
    struct word word;
    (void)snprintf(word.text, sizeof word.text, "%.4s%04u_", prefix, ++t->words % 10000);
    return word;
}

const struct survey *random_tree_pick_survey(struct random_tree *t) {
    return t->surveys.all.at[rng_below(t->rng, t->surveys.all.len)];
}

const struct entry *random_tree_pick(struct random_tree *t, const struct survey *survey,
                                     mode_t type) {
    for (size_t tries = 0; tries < 2 * survey->count; tries++) {
        const struct entry *const e = &survey->entries[rng_below(t->rng, survey->count)];
        if (!type || (e->st.st_mode & S_IFMT) == type) return e;
    }
    return survey->entries;
}

static const struct entry *pick(struct random_tree *t, mode_t type) {
    return random_tree_pick(t, surveys_last(&t->surveys), type);
}

static struct path new_path(struct random_tree *t) {
    const struct entry *const dir = pick(t, S_IFDIR);
    return path_join(dir->path, random_tree_word(t, NAME_PREFIX).text);
}

static mode_t pick_mode(struct random_tree *t, bool is_directory) {
    static const mode_t of_files[] = {0644, 0644, 0664, 0666,  0660,  0640, 0600,
                                      0444, 0622, 0606, 04755, 06777, 02775};
    static const mode_t of_directories[] = {0755, 0775, 0777,  0777,  0770,  0750, 0700, 0711,
                                            0733, 0744, 01777, 02775, 02777, 0555, 0707};
    return is_directory ? RNG_PICK(t->rng, of_directories) : RNG_PICK(t->rng, of_files);
}

static uid_t pick_uid(struct random_tree *t) {
    return uid_of((int)rng_below(t->rng, USERS));
}

static gid_t pick_gid(struct random_tree *t) {
    return rng_one_in(t->rng, 3) ? pick_uid(t) : FIRST_TEAM + rng_below(t->rng, TEAMS);
}

static void write_line(struct random_tree *t, int fd, size_t line) {
    const struct path text = path_format("%s" LINE_END, random_tree_word(t, TEXT_PREFIX).text);
    assert_sys(pwrite(fd, text.text, LINE_SIZE, (off_t)(line * LINE_SIZE)));
}

/* ---- The changes. Each returns what its system call does. ---- */

static int make_file(struct random_tree *t) {
    const struct path path = new_path(t);
    const mode_t mode = pick_mode(t, false);
    const int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, mode & ACCESSPERMS);
    if (fd < 0) return fd;
    for (size_t line = 0; line < LINES; line++) write_line(t, fd, line);
    if (mode & ~(mode_t)ACCESSPERMS) assert_sys(fchmod(fd, mode)); /* A write would clear them. */
    return close(fd);
}

static int make_directory(struct random_tree *t) {
    const struct path path = new_path(t);
    return mkdir(path.text, pick_mode(t, true));
}

static int make_symlink(struct random_tree *t) {
    const struct path path = new_path(t);
    return symlink(random_tree_word(t, TEXT_PREFIX).text, path.text);
}

static int make_link(struct random_tree *t) {
    const struct path path = new_path(t);
    return link(pick(t, S_IFREG)->path, path.text);
}

static int edit(struct random_tree *t) {
    const int fd = open(pick(t, S_IFREG)->path, O_WRONLY | O_CLOEXEC);
    if (fd < 0) return fd;
    write_line(t, fd, rng_below(t->rng, LINES));
    return close(fd);
}

static int move(struct random_tree *t) {
    const struct path to =
        rng_one_in(t->rng, 3) ? path_format("%s", pick(t, 0)->path) : new_path(t);
    return rename(pick(t, 0)->path, to.text);
}

/* So that one path has had several files, with different rights. */
static int move_to_former_path(struct random_tree *t) {
    const struct entry *const former = random_tree_pick(t, random_tree_pick_survey(t), 0);
    return rename(pick(t, former->st.st_mode & S_IFMT)->path, former->path);
}

static int remove_one(struct random_tree *t) {
    return remove(pick(t, 0)->path);
}

static const struct entry *pick_with_mode(struct random_tree *t) {
    return pick(t, rng_one_in(t->rng, 2) ? S_IFDIR : S_IFREG);
}

static int change_mode(struct random_tree *t) {
    const struct entry *const e = pick_with_mode(t);
    return e->parent ? chmod(e->path, pick_mode(t, S_ISDIR(e->st.st_mode))) : 0;
}

static int change_owner(struct random_tree *t) {
    const uid_t uid = rng_one_in(t->rng, 2) ? pick_uid(t) : (uid_t)-1;
    const gid_t gid = pick_gid(t);
    return lchown(pick(t, 0)->path, uid, gid);
}

static int change_acl(struct random_tree *t) {
    static const uint16_t tags[] = {ACL_USER_OBJ, ACL_USER, ACL_GROUP_OBJ,
                                    ACL_GROUP,    ACL_MASK, ACL_OTHER};
    static const uint16_t rights[] = {7, 7, 7, 5, 5, 4, 3, 1, 0, 0};
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[VV_COUNT(tags)];
    } acl = {.header = {htole32(POSIX_ACL_XATTR_VERSION)}};
    for (size_t i = 0; i < VV_COUNT(tags); i++) {
        acl.entries[i].e_tag = htole16(tags[i]);
        acl.entries[i].e_perm = htole16(i == 0 ? 7 : RNG_PICK(t->rng, rights));
        acl.entries[i].e_id = htole32(tags[i] == ACL_USER    ? pick_uid(t)
                                      : tags[i] == ACL_GROUP ? pick_gid(t)
                                                             : (uint32_t)ACL_UNDEFINED_ID);
    }
    const struct entry *const e = pick_with_mode(t);
    const bool is_default = S_ISDIR(e->st.st_mode) && rng_one_in(t->rng, 3);
    if (!e->parent) return 0;
    return setxattr(e->path, is_default ? "system.posix_acl_default" : "system.posix_acl_access",
                    &acl, sizeof acl, 0);
}

void random_tree_change(struct random_tree *t) {
    typedef int change(struct random_tree *);
    static change *const additions[] = {make_file,      make_file,      make_file,    make_file,
                                        make_directory, make_directory, make_symlink, make_link};
    static change *const others[] = {edit,        edit,        edit,         move,
                                     move,        remove_one,  remove_one,   move_to_former_path,
                                     change_mode, change_mode, change_owner, change_acl};
    const bool adds = rng_below(t->rng, FULL_TREE) >= surveys_last(&t->surveys)->count;
    change *const chosen = adds ? RNG_PICK(t->rng, additions) : RNG_PICK(t->rng, others);
    int user = ROOT;
    for (int tries = 0, rc = -1; rc < 0 && tries < 2 * USERS; tries++) {
        user = ROOT + (int)rng_below(t->rng, USERS + 1);
        user_become(user);
        rc = chosen(t);
        assert_true(rc == 0 || errno != EIO);
    }
    user_become(ROOT);
    surveys_add(&t->surveys, user);
}
