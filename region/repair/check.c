#include "region/repair/check.h"
#include "region/cell/discards.h"

#include <search.h>

#include "region/catalog_table.h"
#include "region/repair/repair_state.h"
#include "region/repair/verify.h"
#include "region/set_state.h"

enum {
    LOAD_ATTEMPTS = 5 /* An object that is replaced while it is being read looks damaged. */
};

struct checker {
    const struct check_hooks *hooks;
    struct region_set *set;
    void *sound; /* A tsearch tree of the ids of shared files. */
    vv_error *err;
    const struct region *region;
    /* The file being checked. For a memstore, only its origin is set. */
    const struct sorted_summary *file;
    vv_error flaw;
};

int check_object(struct env *env, enum object_kind kind, uint64_t id, bool is_optional,
                 const struct reporter *reporter, vv_error *err) {
    struct buf content = {0};
    vv_error flaw;
    int status = -EBADMSG;
    for (int i = 0; i < LOAD_ATTEMPTS && status == -EBADMSG; i++)
        status = object_load(env, kind, id, &content, &flaw);
    buf_free(&content);
    if (status == 0 || (status == -ENOENT && is_optional)) return 0;
    if (!is_bad_file(status) && status != -ENOENT && status != -EMEDIUMTYPE)
        return vv_fail_as(err, &flaw);
    const struct object_name name = object_name(kind, id);
    return report(reporter, name.text, flaw.msg, NULL, err);
}

static int pass_reference(void *context, const struct cell *cell, vv_error *err) {
    const struct checker *c = context;
    if (cell->kind != CELL_BLOB || cell_is_marker(cell)) return 0;
    struct loss loss = loss_in_file(c->file, cell->row, cell->row);
    loss.kind = LOSS_BLOB;
    loss.from = loss.newest = cell->born;
    loss.until = cell->died;
    if (blob_name_get(cell->value, &loss.blob, err) < 0) return vv_error_code(err);
    return c->hooks->on_reference(c->hooks->context, &loss, err);
}

static int report_file(const struct checker *c, const struct loss *loss, vv_error *err) {
    const struct object_name name = object_name(OBJECT_SORTED, c->file->id);
    return report(&c->hooks->reporter, name.text, c->flaw.msg, loss, err);
}

static int report_gap(void *context, const struct loss *lost, vv_error *err) {
    const struct checker *c = context;
    struct loss loss = *lost;
    const bool is_needed = loss_narrow(&loss, c->region->from_row, c->region->end_row);
    return report_file(c, is_needed ? &loss : NULL, err);
}

static int remember_sound(struct checker *c, uint64_t id) {
    uint64_t *const kept = malloc(sizeof *kept);
    if (kept) *kept = id;
    if (kept && tsearch(kept, &c->sound, object_compare_ids)) return 0;
    free(kept);
    return vv_fail_memory(c->err);
}

static int check_run(void *context, const struct run *run) {
    struct checker *c = context;
    c->file = sorted_file_summary(run->file);
    if (tfind(&c->file->id, &c->sound, object_compare_ids)) return 0;
    const struct verify_hooks hooks = {c, pass_reference, report_gap};
    const int verdict = verify_sorted_file(c->set->env, c->file, &hooks, &c->flaw, c->err);
    if (verdict == -EIO) c->flaw = *c->err;
    if (verdict == FILE_FLAWED || verdict == -EIO) return report_file(c, NULL, c->err);
    /* A shared file that lacks cells is read for each region, to tell what that one has lost. */
    if (verdict == FILE_SOUND &&
        sorted_file_exceeds(run->file, c->region->from_row, c->region->end_row))
        return remember_sound(c, c->file->id);
    return VV_MIN(verdict, 0);
}

static int check_files(void *context, struct varve_table *t, struct region *r) {
    (void)t;
    struct checker *c = context;
    c->region = r;
    return region_visit_runs(r, check_run, c);
}

static int check_manifest(void *context, struct varve_table *t, struct region *r) {
    const struct checker *c = context;
    if (!catalog_has_table(t)) return 0;
    return check_object(t->set->env, OBJECT_MANIFEST, r->id, false, &c->hooks->reporter, c->err);
}

static int check_memstore(struct checker *c, const struct memstore *cells) {
    struct iter_scope scope = scope_of_all(SLICE_EMPTY);
    scope.as_of = c->set->last_commit;
    struct iter *const it = memstore_iter(cells, &scope);
    if (!it) return vv_fail_memory(c->err);
    const struct position start = position_of_row(SLICE_EMPTY);
    int found = it->ops->seek(it, &start, c->err);
    while (found > 0 && (found = pass_reference(c, &it->cell, c->err)) == 0)
        found = it->ops->next(it, c->err);
    iter_close(it);
    return found;
}

/* The caller holds flush_mu, which keeps the memstores where they are. */
static int check_memstores_locked(struct checker *c) {
    struct varve_table *t = NULL;
    for (uint32_t id = 0; (t = region_set_table(c->set, id)) != NULL; id++) {
        for (uint32_t family = 0; family < t->schema->family_count; family++) {
            const struct memstore *const both[] = {t->memory[family].frozen,
                                                   t->memory[family].active};
            const struct sorted_summary memory = {.origin = {.table = id, .family = family}};
            c->file = &memory;
            int status = 0;
            for (size_t i = 0; status == 0 && i < VV_COUNT(both); i++)
                if (both[i]) status = check_memstore(c, both[i]);
            c->file = NULL;
            if (status < 0) return status;
        }
    }
    return 0;
}

static int check_small_objects(const struct checker *c) {
    static const struct {
        enum object_kind kind;
        uint32_t id;
        bool is_optional;
    } objects[] = {{OBJECT_ROOT, 0, false},           {OBJECT_LOG_LIST, 0, false},
                   {OBJECT_RULES, RULES_MAIN, false}, {OBJECT_RULES, RULES_SPARE, false},
                   {OBJECT_ERASURES, 0, true},        {OBJECT_LOSS_RECORDS, 0, true}};
    int status = 0;
    for (size_t i = 0; status == 0 && i < VV_COUNT(objects); i++)
        status = check_object(c->set->env, objects[i].kind, objects[i].id, objects[i].is_optional,
                              &c->hooks->reporter, c->err);
    return status;
}

/* The caller holds flush_mu, so no segment goes. The memstores have all that the log has lost. */
static int check_log_locked(const struct checker *c) {
    uint64_t segment = 0;
    vv_error flaw;
    const int status = wal_verify(c->set->wal, &segment, &flaw);
    if (!is_bad_file(status)) return status < 0 ? vv_fail_as(c->err, &flaw) : 0;
    const struct object_name name = object_name(OBJECT_LOG, segment);
    return report(&c->hooks->reporter, name.text, flaw.msg, NULL, c->err);
}

int check_regions(struct region_set *set, const struct check_hooks *hooks, vv_error *err) {
    struct checker c = {.hooks = hooks, .set = set, .err = err};
    pthread_mutex_lock(&set->flush_mu);
    int status = check_memstores_locked(&c);
    if (status == 0) status = check_small_objects(&c);
    if (status == 0) status = check_log_locked(&c);
    pthread_mutex_lock(&set->layout_mu);
    if (status == 0) status = set_visit_regions(set, check_manifest, &c);
    pthread_mutex_unlock(&set->layout_mu);
    pthread_mutex_unlock(&set->flush_mu);
    if (status == 0) status = set_visit_regions(set, check_files, &c);
    tdestroy(c.sound, free);
    return status;
}
