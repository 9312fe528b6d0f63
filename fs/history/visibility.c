#include "fs/history/visibility.h"

#include "fs/history/dir_links.h"
#include "fs/history/history.h"

int visibility_ask_path(struct visibility v, const struct rows *rows, const char *path,
                        int64_t as_of, unsigned parts, vv_error *err) {
    if (!visibility_is_limited(v)) return (int)parts;
    struct link_name link = {0};
    struct fs_attr attr = {.id = FS_ROOT_ID, .mode = S_IFDIR};
    while (*path && S_ISDIR(attr.mode)) {
        if (strcspn(path, "/") > FS_MAX_NAME) return 0;
        link.dir = attr.id;
        path = fs_path_take_name(path, link.name);
        const int found = history_look_up(rows, link_name_of(&link), as_of, &attr, err);
        if (found < 0) return found;
        if (found == 0) attr = (struct fs_attr){0};
    }
    const struct fs_ref file = {*path ? 0 : attr.id, as_of};
    return visibility_ask(v, link_name_of(&link), file, parts, err);
}

int visibility_ask_directory(struct visibility v, struct dir_links *links, struct fs_ref dir,
                             unsigned parts, vv_error *err) {
    if (!visibility_is_limited(v)) return (int)parts;
    struct dir_link link = {.name.name = ""};
    const int has_name = dir.id == FS_ROOT_ID ? 1 : dir_links_at(links, dir, &link, err);
    return has_name > 0 ? visibility_ask(v, link.name, dir, parts, err) : has_name;
}

static int showed_name_near(struct visibility v, const struct rows *rows, struct fs_name name,
                            int64_t (*nearest)(const struct rows *, int64_t), int64_t time,
                            struct period period, vv_error *err) {
    struct moment at = {0};
    int rc = moment_pin_nearest(rows, nearest, time, &at, err);
    if (rc > 0) rc = period_has(period, at.time) ? visibility_shows_name(v, name, at.time, err) : 0;
    moment_unpin(&at);
    return rc;
}

int visibility_showed_name(struct visibility v, const struct rows *rows, struct fs_name name,
                           struct period period, int64_t as_of, vv_error *err) {
    if (!visibility_is_limited(v)) return 1;
    const int rc = period.until > as_of
                       ? visibility_shows_name(v, name, as_of, err)
                       : showed_name_near(v, rows, name, moment_before, period.until, period, err);
    return rc != 0 ? rc : showed_name_near(v, rows, name, moment_from, period.from, period, err);
}
