#include "fs/fsck/report.h"

#include <stdio.h>

#include "fs/fsck/affected.h"
#include "fs/fsck/name_pairs.h"
#include "table/fsck.h"

const char *fsck_kind_name(enum fsck_kind kind) {
    static const char *const names[] = {
        [FSCK_STORE_FILE] = "store-file",
        [FSCK_LOST_CELLS] = "lost-cells",
        [FSCK_LOST_BLOB] = "lost-blob",
        [FSCK_LOST_COMMITS] = "lost-commits",
        [FSCK_UNCHECKED] = "unchecked",
        [FSCK_HEADER] = "header",
        [FSCK_COUNTER] = "counter",
        [FSCK_MALFORMED] = "malformed",
        [FSCK_ENTRY] = "entry",
        [FSCK_LINK] = "link",
        [FSCK_TYPE] = "type",
        [FSCK_ATTRIBUTES] = "attributes",
        [FSCK_LINK_COUNT] = "link-count",
        [FSCK_DIRECTORY] = "directory",
        [FSCK_CONTENT] = "content",
        [FSCK_XATTRS] = "xattrs",
        [FSCK_ORPHAN] = "orphan",
        [FSCK_UNREACHABLE] = "unreachable",
        [FSCK_CYCLE] = "cycle",
        [FSCK_VIEWS] = "views",
        [FSCK_FALSE_LOSS] = "false-loss",
        [FSCK_MOVED] = "moved",
        [FSCK_PAST] = "past",
    };
    _Static_assert(VV_COUNT(names) == FSCK_PAST + 1, "each kind has a name");
    return names[kind];
}

int report_attach(struct report *r, struct varve *db, vv_error *err) {
    const int found = rows_find(db, &r->rows, err);
    r->has_seed = found > 0;
    return found == -EPROTONOSUPPORT ? found : ignore_damage(VV_MIN(found, 0));
}

int report_finding(struct report *r, const struct fsck_finding *finding, vv_error *err) {
    r->has_found |= finding->state == FSCK_FOUND;
    r->has_fixed |= finding->state == FSCK_FIXED;
    const int rc = r->listener->on_finding(r->listener->context, finding, err);
    return VV_MIN(rc, 0);
}

static int report_without_paths(struct report *r, const struct problem *problem, const char *remedy,
                                vv_error *err) {
    char message[2 * sizeof err->msg];
    (void)snprintf(message, sizeof message, "%s%s%s", problem->message, remedy ? "; " : "",
                   remedy ? remedy : "");
    const struct fsck_finding finding = {.kind = problem->kind,
                                         .state = remedy ? FSCK_FIXED : FSCK_FOUND,
                                         .message = message,
                                         .inode = problem->id,
                                         .times = {problem->period.from, problem->period.until}};
    return report_finding(r, &finding, err);
}

int report_name_problem(struct report *r, const struct problem *problem, struct fs_name name,
                        const char *remedy, vv_error *err) {
    if (report_without_paths(r, problem, remedy, err) < 0) return vv_error_code(err);
    return problem->id && r->listener->on_path
               ? affected_by_problem(&r->rows, problem, name, r->listener, err)
               : 0;
}

int report_problem(struct report *r, const struct problem *problem, const char *remedy,
                   vv_error *err) {
    struct name_cell half;
    vv_error ignored;
    const bool has_name = problem->cell && is_name_cell(problem->cell) &&
                          name_cell_decode(problem->cell, &half, &ignored) == 0;
    return report_name_problem(
        r, problem, has_name ? link_name_of(&half.name) : (struct fs_name){0}, remedy, err);
}

int report_store_finding(struct report *r, const struct finding *finding, enum fsck_state state,
                         vv_error *err) {
    static const enum fsck_kind kinds[] = {[LOSS_CELLS] = FSCK_LOST_CELLS,
                                           [LOSS_BLOB] = FSCK_LOST_BLOB,
                                           [LOSS_COMMITS] = FSCK_LOST_COMMITS,
                                           [LOSS_COHERENCE] = FSCK_PAST};
    struct fsck_finding reported = {FSCK_STORE_FILE, state, finding->message,
                                    .file = finding->file};
    const struct loss *const loss = finding->loss;
    if (!loss) return report_finding(r, &reported, err);
    const struct varve_table *const table = r->rows.db ? fsck_table_of(r->rows.db, loss) : NULL;
    reported.kind = kinds[loss->kind];
    reported.table = table ? varve_table_schema(table)->name : NULL;
    reported.times = (struct fsck_times){loss->from, loss->until};
    reported.newest = loss->newest;
    if (report_finding(r, &reported, err) < 0) return vv_error_code(err);
    if (!table || !r->listener->on_path || (table != r->rows.table && table != r->rows.scratch))
        return 0;
    return affected_by_loss(&r->rows, loss, table == r->rows.scratch, r->listener, err);
}
