/* Replaces damaged sorted files by what can be read of them, or by a replica's. */
#include "region/repair/repair_state.h"
#include "region/repair/verify.h"
#include "region/sstable/sorted_writer.h"

struct outcome {
    const struct sorted_file *original;
    struct sorted_file *file; /* Held. NULL if nothing is left of it. */
    struct loss_records gaps; /* In the whole file, of which regions may need only parts. */
};

struct salvage {
    struct repair_state *repair;
    const struct varve_table *table;
    struct region *repaired;
    VEC(struct outcome) outcomes; /* Regions share files, and each is repaired only once. */
    vv_error *err;

    const struct sorted_summary *summary; /* Of the file at hand. */
    struct loss_records *gaps;
    lost_block_list large; /* Those of its lost blocks whose cell is kept, in order, */
    size_t large_written;  /* and how many of them the writer has. */
    struct sorted_writer *writer;
    vv_error flaw;
};

static int write_without_value(struct salvage *s, struct cell cell, uint32_t len, vv_error *err) {
    struct buf name = {0};
    blob_name_put(&name, &(struct varve_blob){LOST_PACK, LOST_VALUE_RECORD, len});
    cell.kind = CELL_BLOB;
    cell.value = buf_slice(&name);
    int status = buf_check(&name, err);
    if (status == 0) status = sorted_writer_add(s->writer, &cell, err);
    buf_free(&name);
    return status;
}

/* Writes the large puts whose values are lost and that sort before `next`, or with NULL all that
 * are left. */
static int write_large_cells(struct salvage *s, const struct cell *next, vv_error *err) {
    for (; s->large_written < s->large.len; s->large_written++) {
        const struct lost_block *const block = &s->large.at[s->large_written];
        struct cell cell = block->after;
        cell.born = block->lives.earliest_birth;
        cell.died = block->lives.latest_death;
        if (next && cell_compare(&cell, next) > 0) break;
        if (write_without_value(s, cell, block->large_len, err) < 0) return vv_error_code(err);
    }
    return 0;
}

static int copy_cell(void *context, const struct cell *cell, vv_error *err) {
    struct salvage *s = context;
    if (s->repair->is_dry) return 0;
    return write_large_cells(s, cell, err) < 0 ? vv_error_code(err)
                                               : sorted_writer_add(s->writer, cell, err);
}

static int note_gap(void *context, const struct loss *loss, vv_error *err) {
    struct salvage *s = context;
    if (loss_records_add(s->gaps, loss, err) < 0) return vv_error_code(err);
    const vv_slice lasting = s->gaps->losses.at[s->gaps->losses.len - 1].blocks;
    struct lost_block block = {0};
    for (struct cursor c = cursor_over(lasting); lost_blocks_next(&c, &block);)
        if (!s->repair->is_dry && lost_block_keeps_cell(&block, s->table->schema) &&
            !VEC_PUSH(&s->large, block))
            return vv_fail_memory(err);
    return 0;
}

static int verify_only(struct env *env, struct salvage *s, vv_error *flaw) {
    return verify_sorted_file(env, s->summary, &(struct verify_hooks){0}, flaw, s->err);
}

static int rewrite(struct salvage *s, struct env *source, struct sorted_file **out) {
    const struct varve_family *family = &s->table->schema->families[s->summary->origin.family];
    vv_error flaw;
    int status = sorted_writer_new(&s->repair->file_options, family, &s->summary->origin,
                                   &s->writer, s->err);
    /* It takes two passes. Gaps are reported only at the end of a pass, and the large puts that are
     * kept from them must be written in order among the other cells. */
    if (status == 0)
        status = verify_sorted_file(source, s->summary, &(struct verify_hooks){s, NULL, note_gap},
                                    &flaw, s->err);
    if (status >= 0)
        status = verify_sorted_file(source, s->summary, &(struct verify_hooks){s, copy_cell, NULL},
                                    &flaw, s->err);
    if (status >= 0) status = write_large_cells(s, NULL, s->err);
    if (status >= 0) status = sorted_writer_finish(s->writer, out, s->err);
    sorted_writer_free(s->writer);
    s->writer = NULL;
    VEC_FREE(&s->large);
    s->large_written = 0;
    return status;
}

static int repair_file(struct salvage *s, struct sorted_file *file, struct sorted_file **out) {
    struct repair_state *const state = s->repair;
    s->summary = sorted_file_summary(file);
    const int verdict = verify_only(state->file_options.env, s, &s->flaw);
    if (verdict == FILE_SOUND) *out = sorted_file_hold(file);
    if (verdict <= FILE_SOUND) return verdict;
    vv_error ignored;
    const int replica_verdict = verdict == FILE_INCOMPLETE && state->replica
                                    ? verify_only(state->replica, s, &ignored)
                                    : FILE_INCOMPLETE;
    if (replica_verdict < 0) return replica_verdict;
    const bool borrows = replica_verdict != FILE_INCOMPLETE;
    if (repair_set_aside(state, OBJECT_SORTED, s->summary->id, s->err) < 0 ||
        rewrite(s, borrows ? state->replica : state->file_options.env, out) < 0)
        return vv_error_code(s->err);
    const char *outcome = "no cell is lost";
    if (borrows)
        outcome = "the replica has its cells";
    else if (verdict == FILE_INCOMPLETE)
        outcome = state->replica ? "the replica has no sound copy, so only what can be read is kept"
                                 : "what can be read is kept";
    return repair_note(state, OBJECT_SORTED, s->summary->id, NULL, s->err, "%s; %s", s->flaw.msg,
                       outcome);
}

static int note_losses(const struct salvage *s, const struct outcome *outcome) {
    for (size_t i = 0; i < outcome->gaps.losses.len; i++) {
        struct loss loss = outcome->gaps.losses.at[i];
        if (loss_narrow(&loss, s->repaired->from_row, s->repaired->end_row) &&
            repair_note(s->repair, OBJECT_SORTED, sorted_file_summary(outcome->original)->id, &loss,
                        s->err, "cells are lost") < 0)
            return vv_error_code(s->err);
    }
    return 0;
}

static int repair_run(void *context, const struct run *run) {
    struct salvage *s = context;
    size_t i = 0;
    while (i < s->outcomes.len && s->outcomes.at[i].original != run->file) i++;
    if (i == s->outcomes.len) {
        if (!VEC_PUSH(&s->outcomes, (struct outcome){.original = run->file}))
            return vv_fail_memory(s->err);
        s->gaps = &s->outcomes.at[i].gaps;
        if (repair_file(s, run->file, &s->outcomes.at[i].file) < 0) return vv_error_code(s->err);
    }
    if (note_losses(s, &s->outcomes.at[i]) < 0) return vv_error_code(s->err);
    struct sorted_file *const file = s->outcomes.at[i].file;
    if (!file) return 0;
    const uint64_t bytes = VV_MIN(run->bytes, sorted_file_summary(file)->bytes);
    return region_add_file(s->repaired, file, bytes) ? 0 : vv_fail_memory(s->err);
}

int salvage_table(struct repair_state *state, struct varve_table *t, vv_error *err) {
    struct salvage s = {.repair = state, .table = t, .err = err};
    /* The files that `outcomes` knows by address are the inventory's, and outlive the regions. */
    int status = 0;
    for (size_t i = 0; status == 0 && i < t->regions.len; i++) {
        struct region *const old = t->regions.at[i];
        s.repaired = region_clone_empty(old, object_new_id(state->file_options.env));
        status = s.repaired ? region_visit_runs(old, repair_run, &s) : vv_fail_memory(err);
        t->regions.at[i] = s.repaired;
        region_release(old);
    }
    for (size_t i = 0; i < s.outcomes.len; i++) {
        sorted_file_release(s.outcomes.at[i].file);
        loss_records_free(&s.outcomes.at[i].gaps);
    }
    VEC_FREE(&s.outcomes);
    return status;
}
