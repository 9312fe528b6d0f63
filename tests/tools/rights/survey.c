#include "tests/tools/rights/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/tools/history/history_rig.h"

static size_t teams_of(int user, gid_t out[static TEAMS]) {
    size_t count = 0;
    for (int team = 0; team < TEAMS; team++) {
        if (user == team || user == USERS - 1) out[count++] = (gid_t)(FIRST_TEAM + team);
    }
    return count;
}

bool user_is_in(int user, gid_t group) {
    gid_t teams[TEAMS];
    for (size_t i = teams_of(user, teams); i-- > 0;) {
        if (teams[i] == group) return true;
    }
    return group == uid_of(user);
}

void user_become(int user) {
    gid_t teams[TEAMS];
    assert_sys(seteuid(0));
    assert_sys(setgroups(teams_of(user, teams), teams));
    assert_sys(setegid(user == ROOT ? 0 : uid_of(user)));
    assert_sys(seteuid(user == ROOT ? 0 : uid_of(user)));
}

int user_run(int user, const char *command, struct command_result *out) {
    gid_t teams[TEAMS] = {0};
    const size_t count = teams_of(user, teams);
    const struct path id = path_format("%u", uid_of(user));
    const struct path groups = path_format("%u,%u", teams[0], teams[count - 1]);
    return command_run(out, ARGV("setpriv", "--reuid", id.text, "--regid", id.text, "--groups",
                                 groups.text, "sh", "-c", "PATH=$PWD:$PATH; eval \"$0\"", command));
}

static void add_entry(struct survey *s, const struct entry *parent, const char *name) {
    assert_true(s->count < MAX_ENTRIES);
    struct entry *const e = &s->entries[s->count++];
    const struct path path = parent ? path_join(parent->path, name) : path_format("%s", name);
    const size_t len = strlen(path.text);
    assert_true(len < sizeof e->path);
    memcpy(e->path, path.text, len);
    e->name = e->path + len - strlen(name);
    e->parent = parent;
    assert_sys(lstat(e->path, &e->st));
    if (S_ISLNK(e->st.st_mode)) {
        assert_sys(readlink(e->path, e->text, sizeof e->text - 1));
        return;
    }
    (void)getxattr(e->path, "system.posix_acl_access", e->acls[0], sizeof e->acls[0]);
    (void)getxattr(e->path, "system.posix_acl_default", e->acls[1], sizeof e->acls[1]);
    if (!S_ISREG(e->st.st_mode)) return;
    const int fd = assert_sys(open(e->path, O_RDONLY | O_CLOEXEC));
    assert_sys(read(fd, e->text, sizeof e->text - 1));
    assert_sys(close(fd));
}

static void add_children(struct survey *s, const struct entry *dir) {
    struct dirent **names;
    const int count = assert_sys(scandir(dir->path, &names, NULL, alphasort));
    for (int i = 0; i < count; i++) {
        const char *const name = names[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) add_entry(s, dir, name);
        free(names[i]);
    }
    free(names);
}

static int try_rights(const struct entry *e) {
    static const int each[] = {R_OK, W_OK, X_OK};
    struct stat st;
    if (lstat(e->path, &st) < 0) return 0;
    if (S_ISLNK(st.st_mode)) return REACHED | R_OK;
    int rights = REACHED;
    for (size_t i = 0; i < VV_COUNT(each); i++) {
        if (faccessat(AT_FDCWD, e->path, each[i], AT_EACCESS) == 0) rights |= each[i];
    }
    return rights;
}

const struct survey *surveys_add(struct surveys *surveys, int changer) {
    struct survey *const s = test_alloc(sizeof *s);
    assert_true(VEC_PUSH(&surveys->all, s));
    add_entry(s, NULL, "mnt");
    for (const struct entry *e = s->entries; e < survey_end(s); e++) {
        if (S_ISDIR(e->st.st_mode)) add_children(s, e);
    }
    for (int user = 0; user < USERS; user++) {
        user_become(user);
        for (size_t i = 0; i < s->count; i++) {
            s->entries[i].rights[user] = try_rights(&s->entries[i]);
        }
    }
    user_become(ROOT);
    s->changer = changer;
    s->time = wall_clock_ns();
    return s;
}

const struct survey *surveys_last(const struct surveys *surveys) {
    return surveys->all.at[surveys->all.len - 1];
}

void surveys_free(struct surveys *surveys) {
    for (size_t i = 0; i < surveys->all.len; i++) free(surveys->all.at[i]);
    VEC_FREE(&surveys->all);
}

const struct entry *survey_find_path(const struct survey *survey, const char *path) {
    for (const struct entry *e = survey->entries; e < survey_end(survey); e++) {
        if (strcmp(e->path, path) == 0) return e;
    }
    return NULL;
}

const struct entry *survey_find_inode(const struct survey *survey, ino_t inode) {
    for (const struct entry *e = survey->entries; e < survey_end(survey); e++) {
        if (e->st.st_ino == inode) return e;
    }
    return NULL;
}

bool survey_inode_allows(const struct survey *survey, ino_t inode, int user, int rights) {
    for (const struct entry *e = survey->entries; e < survey_end(survey); e++) {
        if (e->st.st_ino == inode && entry_allows(e, user, rights)) return true;
    }
    return false;
}

void survey_print(const struct survey *survey) {
    print_error("at %s:\n", time_spelled(survey->time).text);
    for (const struct entry *e = survey->entries; e < survey_end(survey); e++) {
        print_error("  %4lu %06o%c %5u:%-5u rights", e->st.st_ino, e->st.st_mode,
                    e->acls[0][0] ? '+' : ' ', e->st.st_uid, e->st.st_gid);
        for (int user = 0; user < USERS; user++) print_error(" %02o", e->rights[user]);
        print_error("  %s  ", e->path);
        for (const char *c = e->text; *c; c++) print_error("%c", *c == '\n' ? ' ' : *c);
        print_error("\n");
    }
}
