#include "fs/history/dir_past.h"

#include "fs/history/history.h"
#include "fs/history/links.h"

int dir_past_open(const struct rows *rows, uint64_t id, struct dir_past *out, vv_error *err) {
    *out = (struct dir_past){.rows = rows, .id = id};
    return links_get_directory_path(rows, fs_live(id), &out->path, err);
}

void dir_past_close(struct dir_past *d) {
    buf_free(&d->path);
}

int dir_past_is_above(const struct dir_past *d, uint64_t other, vv_error *err) {
    return other == d->id ? 0 : links_lead_to(d->rows, fs_live(other), d->id, err);
}

static int find_at_path(const struct dir_past *d, int64_t time, uint64_t *out, vv_error *err) {
    struct fs_attr then;
    const int found = history_path_resolve(d->rows, dir_past_path(d), time, &then, err);
    if (found <= 0) return found;
    *out = then.id;
    return S_ISDIR(then.mode);
}

int dir_past_led_above(const struct dir_past *d, int64_t time, vv_error *err) {
    uint64_t then = 0;
    const int found = find_at_path(d, time, &then, err);
    return found <= 0 ? found : dir_past_is_above(d, then, err);
}

int dir_past_find(const struct dir_past *d, int64_t time, uint64_t *out, vv_error *err) {
    const int found = find_at_path(d, time, out, err);
    if (found < 0) return found;
    const int is_unfit = found ? dir_past_is_above(d, *out, err) : 1;
    if (is_unfit <= 0) return is_unfit < 0 ? is_unfit : 1;
    *out = d->id;
    if (!fs_keeps_history(d->id)) return 0;
    return links_lead_to(d->rows, (struct fs_ref){FS_ROOT_ID, time}, d->id, err);
}
