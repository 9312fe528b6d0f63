#include "fs/fsck/fs_check.h"

#include "base/env/object.h"
#include "fs/fsck/report.h"
#include "fs/fsck/tree_check.h"
#include "fs/fsck/tree_repair.h"
#include "table/embedded.h"
#include "table/fsck.h"

/* ---- Findings about the store's files ---- */

/* Findings about the store's files are kept until the store is open, because only then can the
 * paths that they affect be found. */

struct finding_list { /* Start it zeroed. */
    VEC(struct finding) items;
    struct loss *last_loss; /* That of the last finding, if it has one. */
    struct arena space;
};

static void findings_free(struct finding_list *l) {
    VEC_FREE(&l->items);
    arena_free(&l->space);
}

static bool join_blobs(struct finding_list *l, const struct finding *finding) {
    const struct finding *const last = l->items.len ? &l->items.at[l->items.len - 1] : NULL;
    if (!last || !last->loss || !finding->loss) return false;
    struct loss *const a = l->last_loss;
    const struct loss *const b = finding->loss;
    if (a->kind != LOSS_BLOB || b->kind != LOSS_BLOB || a->blob.pack != b->blob.pack ||
        a->table != b->table || a->family != b->family || !slice_equal(a->first_row, b->first_row))
        return false;
    a->from = VV_MIN(a->from, b->from);
    a->newest = VV_MAX(a->newest, b->newest);
    a->until = VV_MAX(a->until, b->until);
    return true;
}

/* A finding_visitor. The lost blobs of one row become one finding, as far as they come together. */
static int findings_add(void *findings, const struct finding *finding, vv_error *err) {
    struct finding_list *l = findings;
    if (join_blobs(l, finding)) return 0;
    const struct loss loss = finding->loss ? *finding->loss : (struct loss){0};
    const vv_slice file = slice_of(finding->file, strlen(finding->file) + 1);
    const vv_slice message = slice_of(finding->message, strlen(finding->message) + 1);
    struct loss *const kept =
        arena_alloc(&l->space, sizeof loss + loss.first_row.len + loss.last_row.len +
                                   loss.blocks.len + file.len + message.len);
    if (!kept) return vv_fail_memory(err);
    uint8_t *space = (uint8_t *)(kept + 1);
    l->last_loss = kept;
    *kept = loss;
    kept->first_row = slice_copy_to(&space, loss.first_row);
    kept->last_row = slice_copy_to(&space, loss.last_row);
    kept->blocks = slice_copy_to(&space, loss.blocks);
    struct finding copy = {.loss = finding->loss ? kept : NULL};
    copy.file = (const char *)slice_copy_to(&space, file).ptr;
    copy.message = (const char *)slice_copy_to(&space, message).ptr;
    return VEC_PUSH(&l->items, copy) ? 0 : vv_fail_memory(err);
}

static bool findings_have_file(const struct finding_list *l, const char *file) {
    for (size_t i = 0; i < l->items.len; i++)
        if (strcmp(l->items.at[i].file, file) == 0) return true;
    return false;
}

static int findings_report(const struct finding_list *l, struct report *t, enum fsck_state state,
                           vv_error *err) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < l->items.len; i++)
        rc = report_store_finding(t, &l->items.at[i], state, err);
    return rc;
}

#define WHOLE_STORE "." /* As the file of a finding. */

/* ---- Checking ---- */

static int outcome_of(const struct report *t) {
    if (t->has_found) return FSCK_DAMAGED;
    return t->has_fixed ? FSCK_REPAIRED : FSCK_CLEAN;
}

static int report_known_losses(struct report *t, vv_error *err) {
    const struct loss_records *const known = fsck_known_losses(t->rows.db);
    const struct object_name name = object_name(OBJECT_LOSS_RECORDS, 0);
    struct finding_list findings = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < known->losses.len; i++) {
        const struct loss *const loss = &known->losses.at[i];
        rc = report_if_false_loss(t, loss, NULL, err);
        if (rc != 0) {
            rc = VV_MIN(rc, 0);
            continue;
        }
        const char *const message = loss->kind == LOSS_COHERENCE
                                        ? "the tree was inconsistent until a repair"
                                        : "lost before an earlier repair";
        rc = findings_add(&findings, &(struct finding){name.text, message, loss}, err);
    }
    if (rc == 0) rc = findings_report(&findings, t, FSCK_KNOWN, err);
    findings_free(&findings);
    return rc;
}

static int report_if_unfinished(struct report *t, vv_error *err) {
    vv_error why;
    if (fsck_require_finished(t->rows.db, &why) == 0) return 0;
    const struct object_name name = object_name(OBJECT_LOSS_RECORDS, 0);
    return report_store_finding(t, &(struct finding){name.text, why.msg, NULL}, FSCK_FOUND, err);
}

/* Leaves the findings about the store's files in the list. */
static int check_store(struct varve *db, struct report *t, bool with_known,
                       struct finding_list *findings, vv_error *err) {
    if (fsck_check(db, &(struct reporter){findings_add, findings}, err) < 0)
        return vv_error_code(err);
    fsck_hold_past(db);
    int rc = report_attach(t, db, err);
    if (rc == 0) rc = findings_report(findings, t, FSCK_FOUND, err);
    if (rc == 0) rc = report_if_unfinished(t, err);
    if (rc == 0) rc = tree_check(t, err);
    if (rc == 0 && with_known) rc = report_known_losses(t, err);
    fsck_release_past(db);
    report_detach(t);
    return rc;
}

int fsck_run_online(struct varve *db, const struct fsck_listener *listener, vv_error *err) {
    struct report t = {.listener = listener};
    struct finding_list findings = {0};
    const int rc = check_store(db, &t, true, &findings, err);
    findings_free(&findings);
    return rc < 0 ? rc : outcome_of(&t);
}

/* Returns 1, or 0 if damage keeps it from opening, which is then all that the list has. */
static int open_and_check(struct env *env, vv_slice secret, struct report *t, bool with_known,
                          struct finding_list *findings, vv_error *err) {
    struct varve *db = NULL;
    vv_error failure;
    const struct varve_options options = {.read_only = true, .secret = secret};
    int rc = embedded_open(env, &options, EMBEDDED_INLINE, &db, &failure);
    if (is_damage(rc)) {
        vv_error_prefix(&failure, "the store does not open");
        return findings_add(findings, &(struct finding){WHOLE_STORE, failure.msg, NULL}, err);
    }
    if (rc < 0) return vv_fail_as(err, &failure);
    rc = check_store(db, t, with_known, findings, err);
    (void)varve_close(db, &failure);
    return rc < 0 ? rc : 1;
}

static int check_closed(struct env *env, vv_slice secret, struct report *t, bool with_known,
                        vv_error *err) {
    struct finding_list findings = {0};
    int rc = open_and_check(env, secret, t, with_known, &findings, err);
    if (rc == 0) {
        const struct repair_options dry = {
            .secret = secret, .is_dry = true, .reporter = {findings_add, &findings}};
        rc = fsck_repair(env, &dry, err);
        if (rc == 0) rc = findings_report(&findings, t, FSCK_FOUND, err);
    }
    findings_free(&findings);
    return rc < 0 ? rc : outcome_of(t);
}

int fsck_run_offline(struct env *env, vv_slice secret, const struct fsck_listener *listener,
                     vv_error *err) {
    return check_closed(env, secret, &(struct report){.listener = listener}, true, err);
}

/* ---- Repair ---- */

struct repair {
    struct report report;
    struct finding_list before; /* What a check found. */
    struct finding_list done;
};

static int note_done(void *context, const struct finding *finding, vv_error *err) {
    return findings_add(&((struct repair *)context)->done, finding, err);
}

/* A repair writes some files anew without reading them, and so reports nothing about them. This
 * adds what the check before it had found in those. */
static int add_unmentioned(struct repair *r, vv_error *err) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < r->before.items.len; i++) {
        const struct finding *const found = &r->before.items.at[i];
        if (i > 0 && strcmp(found->file, found[-1].file) == 0) continue;
        /* That the store did not open is worth saying only if nothing else tells why. */
        if (strcmp(found->file, WHOLE_STORE) == 0 && r->done.items.len > 0) continue;
        if (!findings_have_file(&r->done, found->file))
            rc = findings_add(&r->done, &(struct finding){found->file, found->message, NULL}, err);
    }
    return rc;
}

static int repair_above(void *context, struct varve *db, struct loss_records *losses,
                        vv_error *err) {
    struct repair *r = context;
    struct report *const t = &r->report;
    int rc = report_attach(t, db, err);
    if (rc == 0) rc = add_unmentioned(r, err);
    if (rc == 0) rc = findings_report(&r->done, t, FSCK_FIXED, err);
    if (rc == 0) rc = repair_tree(t, losses, err);
    report_detach(t);
    return rc;
}

static int note_lost_blob(void *context, const struct fsck_finding *finding, vv_error *err) {
    (void)err;
    *(bool *)context |= finding->kind == FSCK_LOST_BLOB;
    return 0;
}

static int report_fixed(void *report, const struct finding *finding, vv_error *err) {
    return report_store_finding(report, finding, FSCK_FIXED, err);
}

static int repair(struct repair *r, struct env *env, vv_slice secret, struct env *replica,
                  vv_error *err) {
    const struct repair_options admission = {
        .secret = secret, .replica = replica, .reporter = {report_fixed, &r->report}};
    if (replica && fsck_admit_replica(env, &admission, err) < 0) return vv_error_code(err);

    bool lacks_blobs = false;
    struct report quiet = {.listener = &(struct fsck_listener){&lacks_blobs, note_lost_blob, NULL}};
    const int opens = open_and_check(env, secret, &quiet, true, &r->before, err);
    if (opens < 0) return opens;
    if (opens && !quiet.has_found && !(lacks_blobs && replica))
        return check_closed(env, secret, &r->report, true, err);

    const struct repair_options options = {.secret = secret,
                                           .replica = replica,
                                           .reporter = {note_done, r},
                                           .repair_above = repair_above};
    if (fsck_repair(env, &options, err) < 0) return vv_error_code(err);
    r->report.has_fixed = true;
    return check_closed(env, secret, &r->report, false, err);
}

int fsck_run_repair(struct env *env, vv_slice secret, struct env *replica,
                    const struct fsck_listener *listener, vv_error *err) {
    struct repair r = {.report.listener = listener};
    const int rc = repair(&r, env, secret, replica, err);
    findings_free(&r.before);
    findings_free(&r.done);
    return rc;
}
