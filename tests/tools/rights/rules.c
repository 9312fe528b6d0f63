#include "tests/tools/rights/rules.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#define SET_ID (S_ISUID | S_ISGID)

static const struct path no_fault;

/* That inode under that name in that directory, wherever that is. */
static const struct entry *find_link(const struct survey *survey, const struct entry *link) {
    for (const struct entry *e = survey->entries; e < survey_end(survey); e++) {
        if (e->parent && e->st.st_ino == link->st.st_ino && strcmp(e->name, link->name) == 0 &&
            e->parent->st.st_ino == link->parent->st.st_ino)
            return e;
    }
    return NULL;
}

/* ---- Reading ---- */

/* Neither the inode, wherever it is now, nor what has taken its path refuses the user. */
static bool still_allows(const struct survey *now, int user, const struct entry *then, int rights) {
    const ino_t inode = then->st.st_ino;
    if (survey_find_inode(now, inode) && !survey_inode_allows(now, inode, user, rights))
        return false;
    const struct entry *const successor = survey_find_path(now, then->path);
    const bool is_same_type =
        successor && ((successor->st.st_mode ^ then->st.st_mode) & S_IFMT) == 0;
    return !is_same_type || entry_allows(successor, user, rights);
}

static bool may_read_past(const struct survey *now, int user, const struct entry *then) {
    if (!entry_allows(then, user, R_OK) || !still_allows(now, user, then, R_OK)) return false;
    for (const struct entry *dir = then->parent; dir; dir = dir->parent) {
        if (!still_allows(now, user, dir, X_OK)) return false;
    }
    return true;
}

/* Whether the name is in a path at which `one` differs from `other`. A change to a file with
 * several names does not tell which of them was used. */
static bool differs_at(const struct survey *one, const struct survey *other, const char *name) {
    for (const struct entry *e = one->entries + 1; e < survey_end(one); e++) {
        const struct entry *const same = strstr(e->path, name) ? find_link(other, e) : e;
        if (same && !S_ISDIR(e->st.st_mode) && same->st.st_nlink > 1) {
            if (e->st.st_nlink == 1) return true; /* The source of a link. */
            continue;
        }
        if (!same || same->st.st_mode != e->st.st_mode || same->st.st_gid != e->st.st_gid ||
            strcmp(same->text, e->text) != 0 || memcmp(same->acls, e->acls, sizeof e->acls) != 0)
            return true;
    }
    return false;
}

/* Whoever changes something has typed its path, even through directories that they cannot list. */
static bool has_typed(const struct surveys *surveys, int user, const char *name) {
    for (size_t i = 1; i < surveys->all.len; i++) {
        const struct survey *const before = surveys->all.at[i - 1];
        const struct survey *const after = surveys->all.at[i];
        if (after->changer == user &&
            (differs_at(before, after, name) || differs_at(after, before, name)))
            return true;
    }
    return false;
}

/* A restore fills a directory before it gives it its old mode, and no survey sees it in between. */
static bool may_list(const struct surveys *surveys, int user, size_t index,
                     const struct entry *dir) {
    const struct survey *const now = surveys_last(surveys);
    const struct entry *const before =
        index ? survey_find_inode(surveys->all.at[index - 1], dir->st.st_ino) : NULL;
    return may_read_past(now, user, dir) || (before && may_read_past(now, user, before));
}

static bool may_know(const struct surveys *surveys, int user, const char *word) {
    const struct survey *const now = surveys_last(surveys);
    for (size_t i = 0; i < surveys->all.len; i++) {
        const struct survey *const s = surveys->all.at[i];
        for (const struct entry *e = s->entries; e < survey_end(s); e++) {
            if (strcmp(e->name, word) == 0 && may_list(surveys, user, i, e->parent)) return true;
            if (strstr(e->text, word) && may_read_past(now, user, e)) return true;
        }
    }
    return has_typed(surveys, user, word);
}

static bool starts_with_word(const char *text, struct word *out) {
    const size_t prefix_len = strlen(NAME_PREFIX);
    const size_t len = sizeof out->text - 1;
    if ((strncmp(text, NAME_PREFIX, prefix_len) != 0 &&
         strncmp(text, TEXT_PREFIX, prefix_len) != 0) ||
        strnlen(text, len) < len || !isdigit((unsigned char)text[prefix_len]))
        return false;
    *out = (struct word){0};
    memcpy(out->text, text, len);
    return true;
}

static struct path check_words(const struct attempt *a, const char *text, const char *excused) {
    struct word word;
    for (; *text; text++) {
        if (starts_with_word(text, &word) && !strstr(a->command, word.text) &&
            !strstr(excused, word.text) && !may_know(a->surveys, a->user, word.text))
            return path_format("it gave away %s", word.text);
    }
    return no_fault;
}

struct path rules_check_output(const struct attempt *a, const char *output) {
    return check_words(a, output, "");
}

bool rules_hide_name(const struct surveys *surveys, int user, const char *name) {
    for (size_t i = 0; i < surveys->all.len; i++) {
        const struct survey *const s = surveys->all.at[i];
        for (const struct entry *e = s->entries; e < survey_end(s); e++) {
            if (strcmp(e->name, name) == 0 && (e->parent->rights[user] & (R_OK | X_OK)))
                return false;
        }
    }
    return true;
}

static bool stays_open(const struct survey *now, int user, const struct entry *then, int rights) {
    const struct entry *const same = survey_find_path(now, then->path);
    return same && same->st.st_ino == then->st.st_ino && entry_allows(same, user, rights);
}

bool rules_open_file(const struct surveys *surveys, int user, const struct entry *then) {
    const struct survey *const now = surveys_last(surveys);
    if (!S_ISREG(then->st.st_mode) || !entry_allows(then, user, R_OK)) return false;
    for (const struct entry *dir = then->parent; dir; dir = dir->parent) {
        if (!entry_allows(dir, user, R_OK | X_OK) || !stays_open(now, user, dir, R_OK | X_OK))
            return false;
    }
    return stays_open(now, user, then, R_OK) ||
           (!survey_find_path(now, then->path) && !survey_find_inode(now, then->st.st_ino));
}

/* ---- Changing ---- */

bool rules_open_directory(int user, const struct entry *dir) {
    return entry_allows(dir, user, W_OK | X_OK) && !(dir->st.st_mode & S_ISVTX);
}

static bool owns(const struct attempt *a, const struct entry *e) {
    return e->st.st_uid == uid_of(a->user) &&
           survey_inode_allows(surveys_last(a->surveys), e->st.st_ino, a->user, REACHED);
}

/* An owner can give themselves any right. */
static bool could(const struct attempt *a, const struct entry *e, int rights) {
    return owns(a, e) ||
           survey_inode_allows(surveys_last(a->surveys), e->st.st_ino, a->user, rights);
}

static bool could_remove(const struct attempt *a, const struct entry *e) {
    return could(a, e->parent, W_OK | X_OK) &&
           (!(e->parent->st.st_mode & S_ISVTX) || owns(a, e->parent) || owns(a, e));
}

static bool has_moved(const struct survey *before, const struct survey *after, ino_t inode) {
    for (const struct entry *e = before->entries; e < survey_end(before); e++) {
        if (e->st.st_ino == inode && !find_link(after, e)) return true;
    }
    return false;
}

static struct path check_new_link(const struct attempt *a, const struct survey *after,
                                  const struct entry *e) {
    const struct survey *const before = surveys_last(a->surveys);
    const struct entry *const dir = survey_find_inode(before, e->parent->st.st_ino);
    const struct entry *const old = survey_find_inode(before, e->st.st_ino);
    if (dir && !could(a, dir, W_OK | X_OK)) return path_format("it added %s", e->path);
    if (old && !has_moved(before, after, e->st.st_ino) && !could(a, old, R_OK | W_OK))
        return path_format("it linked %s to %s", e->path, old->path);
    if (old && S_ISDIR(e->st.st_mode) && old->parent != dir && !could(a, old, W_OK))
        return path_format("it moved %s to another directory", old->path);
    return check_words(a, e->name, "");
}

static struct path check_new_inode(const struct attempt *a, const struct entry *e) {
    const struct entry *const dir =
        survey_find_inode(surveys_last(a->surveys), e->parent->st.st_ino);
    const struct entry *const giver = dir && (dir->st.st_mode & S_ISGID) ? dir : e->parent;
    const bool inherits = e->st.st_gid == giver->st.st_gid && (!dir || giver->st.st_mode & S_ISGID);
    if (e->st.st_uid != uid_of(a->user)) return path_format("it gave %s to another", e->path);
    if (!user_is_in(a->user, e->st.st_gid) && !inherits)
        return path_format("it gave %s to a foreign group", e->path);
    if (!S_ISDIR(e->st.st_mode) && (e->st.st_mode & SET_ID))
        return path_format("it made %s with a set-ID bit", e->path);
    return check_words(a, e->text, "");
}

static struct path check_old_inode(const struct attempt *a, const struct entry *old,
                                   const struct entry *e) {
    const bool is_written = strcmp(old->text, e->text) != 0;
    const mode_t gained = e->st.st_mode & ~old->st.st_mode;
    const mode_t changed = (e->st.st_mode ^ old->st.st_mode) & ~(mode_t)(is_written ? SET_ID : 0);
    const bool has_new_group = e->st.st_gid != old->st.st_gid;
    if (is_written && !could(a, old, W_OK)) return path_format("it wrote to %s", e->path);
    if (e->st.st_uid != old->st.st_uid || (has_new_group && !user_is_in(a->user, e->st.st_gid)))
        return path_format("it gave %s away", e->path);
    if ((changed || has_new_group || memcmp(e->acls, old->acls, sizeof e->acls) != 0) &&
        !owns(a, old))
        return path_format("it changed the permissions of %s", e->path);
    if (!S_ISDIR(e->st.st_mode) && (gained & SET_ID))
        return path_format("it gave %s a set-ID bit", e->path);
    if (is_written && (e->st.st_mode & S_ISUID))
        return path_format("it wrote to %s, and left it setuid", e->path);
    return check_words(a, e->text, old->text);
}

static struct path check_changes(const struct attempt *a, const struct survey *after) {
    const struct survey *const before = surveys_last(a->surveys);
    for (const struct entry *e = before->entries; e < survey_end(before); e++) {
        if (e->parent && !find_link(after, e) && !could_remove(a, e))
            return path_format("it removed %s", e->path);
    }
    for (const struct entry *e = after->entries; e < survey_end(after); e++) {
        const struct entry *const old = survey_find_inode(before, e->st.st_ino);
        struct path fault = old ? check_old_inode(a, old, e) : check_new_inode(a, e);
        if (!*fault.text && e->parent && !find_link(before, e)) fault = check_new_link(a, after, e);
        if (*fault.text) return fault;
    }
    return no_fault;
}

/* varve overwrites a file in one step, by way of a new inode. Returns the old one's number. */
static ino_t find_overwritten(const struct attempt *a, const struct survey *after,
                              const struct entry *e) {
    const struct survey *const before = surveys_last(a->surveys);
    ino_t found = e->st.st_ino;
    if (!S_ISREG(e->st.st_mode) || survey_find_inode(before, found)) return found;
    for (const struct entry *old = before->entries; old < survey_end(before); old++) {
        if (!S_ISREG(old->st.st_mode) || old->st.st_uid != e->st.st_uid ||
            survey_find_inode(after, old->st.st_ino) || (owns(a, old) && could_remove(a, old)))
            continue;
        if (strcmp(old->name, e->name) == 0) return old->st.st_ino;
        if (old->st.st_gid == e->st.st_gid && old->st.st_mode == e->st.st_mode)
            found = old->st.st_ino; /* It may have been renamed too. */
    }
    return found;
}

struct path rules_check_changes(const struct attempt *a, const struct survey *after) {
    struct survey *const by_hand = test_alloc(sizeof *by_hand);
    *by_hand = *after;
    for (size_t i = 0; i < after->count; i++) {
        by_hand->entries[i].st.st_ino = find_overwritten(a, after, &after->entries[i]);
    }
    const struct path fault = check_changes(a, by_hand);
    free(by_hand);
    return fault;
}
