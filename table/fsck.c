#include "table/fsck.h"

#include <xxhash.h>

#include "base/env/keys.h"
#include "region/catalog/table_handle.h"
#include "region/repair/check.h"
#include "region/repair/inherited_losses.h"
#include "region/set_state.h"
#include "table/db.h"
#include "table/system_tables.h"

enum {
    /* A lost pack may reach every file of every branch. Beyond this many findings, it is reported
     * only for the tables that have the cells. */
    MAX_INHERITED_BLOBS = 100000
};

struct check {
    struct varve *db;
    const struct reporter *caller;
    const struct reporter *reporter; /* Adds the clones' findings to what the caller hears. */
    struct pack_survey packs;
    table_list clones;  /* Borrowed. */
    VEC(uint64_t) told; /* By table: a hash of the row of the last lost blob that it inherited. */
    size_t inherited_blobs;
};

/* Of a row's lost blobs, a clone hears of the first. */
static int pass_inherited(void *context, const struct finding *finding, vv_error *err) {
    struct check *const c = context;
    const struct loss *const loss = finding->loss;
    if (loss->kind == LOSS_BLOB) {
        const uint64_t row = XXH3_64bits(loss->first_row.ptr, loss->first_row.len);
        if (c->told.at[loss->table] == row || c->inherited_blobs == MAX_INHERITED_BLOBS) return 0;
        c->told.at[loss->table] = row;
        c->inherited_blobs++;
    }
    return c->caller->visit(c->caller->context, finding, err);
}

static int pass_finding(void *context, const struct finding *finding, vv_error *err) {
    struct check *const c = context;
    const int status = inherited_losses_report(&c->clones, finding,
                                               &(struct reporter){pass_inherited, c}, NULL, err);
    return status < 0 ? status : c->caller->visit(c->caller->context, finding, err);
}

static int list_clones(struct check *c, vv_error *err) {
    struct varve_table *t = NULL;
    for (uint32_t id = 0; (t = region_set_table(c->db->regions, id)) != NULL; id++)
        if (!VEC_PUSH(&c->told, 0) || (t->parent && !VEC_PUSH(&c->clones, t)))
            return vv_fail_memory(err);
    return 0;
}

static int check_reference(void *context, const struct loss *reference, vv_error *err) {
    struct check *c = context;
    const struct varve_blob *const blob = &reference->blob;
    const int is_sound = pack_survey_has(&c->packs, blob, err);
    if (is_sound != 0) return VV_MIN(is_sound, 0);
    if (loss_records_have_blob(fsck_known_losses(c->db), blob)) return 0;
    const struct object_name name = object_name(OBJECT_PACK, blob->pack);
    return report(c->reporter, name.text, "a blob is missing or damaged", reference, err);
}

static int check_locked(struct check *c, vv_error *err) {
    struct varve *const db = c->db;
    if (list_clones(c, err) < 0) return vv_error_code(err);
    for (uint64_t id = 1; db->env->key && id <= KEYS_COPIES; id++)
        if (check_object(db->env, OBJECT_KEY, id, false, c->reporter, err) < 0)
            return vv_error_code(err);
    if (pack_survey_take(&c->packs, c->reporter, err) < 0) return vv_error_code(err);
    return check_regions(db->regions, &(struct check_hooks){*c->reporter, c, check_reference}, err);
}

int fsck_check(struct varve *db, const struct reporter *reporter, vv_error *err) {
    struct check c = {.db = db, .caller = reporter, .packs = {.env = db->env, .packs = db->packs}};
    c.reporter = &(struct reporter){pass_finding, &c};
    /* No blob goes meanwhile, so whatever a cell refers to must be there. */
    fsck_hold_past(db);
    const int status = check_locked(&c, err);
    fsck_release_past(db);
    pack_survey_free(&c.packs);
    VEC_FREE(&c.clones);
    VEC_FREE(&c.told);
    return status;
}

const struct loss_records *fsck_known_losses(struct varve *db) {
    return &db->regions->loss_records;
}

int fsck_save_losses(struct varve *db, struct loss_records *losses, vv_error *err) {
    return loss_records_save(db->env, losses, err);
}

int fsck_require_finished(struct varve *db, vv_error *err) {
    if (!loss_records_are_pending(fsck_known_losses(system_store(db)))) return 0;
    return vv_fail(err, -EUCLEAN, "a repair was interrupted; run varve fsck --repair again");
}

void fsck_hold_past(struct varve *db) {
    pthread_mutex_lock(&db->gc_mu);
}

void fsck_release_past(struct varve *db) {
    pthread_mutex_unlock(&db->gc_mu);
}

uint32_t fsck_table_id(const struct varve_table *table) {
    return table->id;
}

struct varve_table *fsck_table_of(struct varve *db, const struct loss *loss) {
    const bool has_table = loss->kind == LOSS_CELLS || loss->kind == LOSS_BLOB;
    return has_table ? region_set_table(db->regions, loss->table) : NULL;
}
