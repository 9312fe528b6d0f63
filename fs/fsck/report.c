#include "fs/fsck/report.h"

#include <stdio.h>

#include "fs/fsck/affected.h"
#include "fs/fsck/name_pairs.h"
#include "table/fsck.h"

const char *check_kind_name(enum check_kind kind) {
    static const char *const names[] = {
        [CHECK_STORE_FILE] = "store-file",
        [CHECK_LOST_CELLS] = "lost-cells",
        [CHECK_LOST_BLOB] = "lost-blob",
        [CHECK_LOST_COMMITS] = "lost-commits",
        [CHECK_UNCHECKED] = "unchecked",
        [CHECK_HEADER] = "header",
        [CHECK_COUNTER] = "counter",
        [CHECK_MALFORMED] = "malformed",
        [CHECK_ENTRY] = "entry",
        [CHECK_LINK] = "link",
        [CHECK_TYPE] = "type",
        [CHECK_ATTRIBUTES] = "attributes",
        [CHECK_LINK_COUNT] = "link-count",
        [CHECK_DIRECTORY] = "directory",
        [CHECK_CONTENT] = "content",
        [CHECK_XATTRS] = "xattrs",
        [CHECK_ORPHAN] = "orphan",
        [CHECK_UNREACHABLE] = "unreachable",
        [CHECK_CYCLE] = "cycle",
        [CHECK_VIEWS] = "views",
        [CHECK_FALSE_LOSS] = "false-loss",
        [CHECK_MOVED] = "moved",
        [CHECK_PAST] = "past",
    };
    _Static_assert(VV_COUNT(names) == CHECK_PAST + 1, "each kind has a name");
    return names[kind];
}

int report_attach(struct report *t, struct varve *db, vv_error *err) {
    const int found = rows_find(db, &t->rows, err);
    t->has_seed = found > 0;
    return found == -EPROTONOSUPPORT ? found : ignore_damage(VV_MIN(found, 0));
}

int tell(struct report *t, const struct check_finding *finding, vv_error *err) {
    t->has_found |= finding->state == CHECK_FOUND;
    t->has_mended |= finding->state == CHECK_MENDED;
    const int rc = t->report->on_finding(t->report->context, finding, err);
    return VV_MIN(rc, 0);
}

static int tell_without_paths(struct report *t, const struct flaw *flaw, const char *remedy,
                              vv_error *err) {
    char message[2 * sizeof err->msg];
    (void)snprintf(message, sizeof message, "%s%s%s", flaw->message, remedy ? "; " : "",
                   remedy ? remedy : "");
    const struct check_finding finding = {.kind = flaw->kind,
                                          .state = remedy ? CHECK_MENDED : CHECK_FOUND,
                                          .message = message,
                                          .inode = flaw->id,
                                          .times = {flaw->period.from, flaw->period.until}};
    return tell(t, &finding, err);
}

int tell_flaw_of_name(struct report *t, const struct flaw *flaw, struct fs_name name,
                      const char *remedy, vv_error *err) {
    if (tell_without_paths(t, flaw, remedy, err) < 0) return vv_error_code(err);
    return flaw->id && t->report->on_path ? affected_by_flaw(&t->rows, flaw, name, t->report, err)
                                          : 0;
}

int tell_flaw(struct report *t, const struct flaw *flaw, const char *remedy, vv_error *err) {
    struct half half;
    vv_error ignored;
    const bool has_name =
        flaw->cell && half_is(flaw->cell) && half_decode(flaw->cell, &half, &ignored) == 0;
    return tell_flaw_of_name(t, flaw, has_name ? link_name_of(&half.name) : (struct fs_name){0},
                             remedy, err);
}

int tell_store_finding(struct report *t, const struct finding *finding, enum check_state state,
                       vv_error *err) {
    static const enum check_kind kinds[] = {[LOSS_CELLS] = CHECK_LOST_CELLS,
                                            [LOSS_BLOB] = CHECK_LOST_BLOB,
                                            [LOSS_COMMITS] = CHECK_LOST_COMMITS,
                                            [LOSS_COHERENCE] = CHECK_PAST};
    struct check_finding told = {CHECK_STORE_FILE, state, finding->message, .file = finding->file};
    const struct loss *const loss = finding->loss;
    if (!loss) return tell(t, &told, err);
    const struct varve_table *const table = t->rows.db ? fsck_table_of(t->rows.db, loss) : NULL;
    told.kind = kinds[loss->kind];
    told.table = table ? varve_table_schema(table)->name : NULL;
    told.times = (struct check_times){loss->from, loss->until};
    told.newest = loss->newest;
    if (tell(t, &told, err) < 0) return vv_error_code(err);
    if (!table || !t->report->on_path || (table != t->rows.table && table != t->rows.scratch))
        return 0;
    return affected_by_loss(&t->rows, loss, table == t->rows.scratch, t->report, err);
}
