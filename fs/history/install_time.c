#include "fs/history/install_time.h"

#include "fs/history/history.h"
#include "fs/history/links.h"

static int note_start(void *earliest, const struct varve_cell *cell, struct period period,
                      vv_error *err) {
    (void)cell, (void)err;
    *(int64_t *)earliest = VV_MIN(*(int64_t *)earliest, period.from);
    return 0;
}

int history_install_time(const struct rows *rows, struct fs_ref file, int64_t known, int64_t *out,
                         vv_error *err) {
    *out = file.as_of;
    int has_name = 1;
    for (unsigned depth = 0; has_name > 0; depth++) {
        if (file.id == FS_ROOT_ID || depth == ROWS_MAX_CLIMB) return 0;
        struct link_name link;
        has_name = rows_get_link(rows, file, &link.dir, link.name, err);
        if (has_name > 0) file.id = link.dir;
    }
    int64_t named = VARVE_FOREVER;
    if (has_name < 0 ||
        history_scan_inode(rows, (struct fs_ref){file.id, known}, FAMILY_BIT(FAMILY_LINK),
                           (struct period){file.as_of, VARVE_FOREVER}, note_start, &named, err) < 0)
        return vv_error_code(err);
    if (named != VARVE_FOREVER) *out = named;
    return 0;
}
