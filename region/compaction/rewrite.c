#include "region/compaction/rewrite.h"

#include "region/compaction/discarder.h"
#include "region/sstable/sorted_writer.h"

struct router {
    const struct rewrite *job;
    struct lifespans lifespans;
    struct sorted_writer *live;
    struct sorted_writer *history;
    struct discarder discarder; /* Unused unless the job has discards. */
};

static int open_writer(const struct rewrite *job, bool is_history, struct sorted_writer **out,
                       vv_error *err) {
    struct sorted_origin origin = job->origin;
    origin.is_history = is_history;
    if (sorted_writer_new(job->file_options, job->family, &origin, out, err) < 0)
        return vv_error_code(err);
    /* Only the collector makes deaths exact. Writers may be waiting for any other rewrite. */
    if (job->exact_through) sorted_writer_set_dense(*out, job->may_diff_encode);
    return 0;
}

static int route_to_history(struct router *s, const struct cell *cell, vv_error *err) {
    if (!s->job->readable || !readable_overlaps(s->job->readable, cell->born, cell->died)) return 0;
    return s->job->discards ? discarder_add(&s->discarder, *cell, err)
                            : sorted_writer_add(s->history, cell, err);
}

static int route_with_exact_death(struct router *s, struct cell cell, vv_error *err) {
    int64_t died = CELL_ALIVE;
    if (lifespans_next(&s->lifespans, &cell, &died, err) < 0) return vv_error_code(err);
    if (cell.died == CELL_ALIVE) return 0;
    if (died <= s->job->exact_through) cell.died = VV_MIN(cell.died, died);
    return route_to_history(s, &cell, err);
}

static int route(struct router *s, struct cell cell, vv_error *err) {
    if (s->job->exact_through) return route_with_exact_death(s, cell, err);
    if (s->job->origin.is_history) return route_to_history(s, &cell, err);
    int64_t died = CELL_ALIVE;
    if (lifespans_next(&s->lifespans, &cell, &died, err) < 0) return vv_error_code(err);
    died = VV_MIN(died, cell.died); /* A clone's cells may bring their exact deaths. */
    /* A cell that expires after `through` still bears on the cells of newer runs. */
    if (died > s->job->origin.through) return sorted_writer_add(s->live, &cell, err);
    cell.died = died;
    return route_to_history(s, &cell, err);
}

static int route_all(struct router *s, struct iter *source, vv_error *err) {
    const struct position start = position_of_row(s->job->from_row);
    s->discarder = (struct discarder){.discards = s->job->discards,
                                      .readable = s->job->readable,
                                      .exact_through = s->job->exact_through,
                                      .out = s->history};
    int found = source->ops->seek(source, &start, err);
    for (; found > 0; found = source->ops->next(source, err)) {
        if (s->job->cancel && *s->job->cancel) return vv_fail(err, -ECANCELED, "cancelled");
        if (iter_fetch(source, err) < 0 || route(s, source->cell, err) < 0)
            return vv_error_code(err);
    }
    return found < 0 ? found : discarder_finish(&s->discarder, err);
}

int rewrite_cells(const struct rewrite *job, struct iter *source, struct rewritten *out,
                  vv_error *err) {
    if (!source) return vv_fail_memory(err);
    struct router s = {.job = job};
    struct rewritten files = {0};
    lifespans_init(&s.lifespans, job->gc_rules, job->input);
    const bool done = open_writer(job, false, &s.live, err) == 0 &&
                      open_writer(job, true, &s.history, err) == 0 &&
                      route_all(&s, source, err) == 0 &&
                      sorted_writer_finish(s.live, &files.live, err) == 0 &&
                      sorted_writer_finish(s.history, &files.history, err) == 0;
    sorted_writer_free(s.live);
    sorted_writer_free(s.history);
    discarder_free(&s.discarder);
    lifespans_free(&s.lifespans);
    iter_close(source);
    if (!done) {
        rewritten_release(&files, true);
        return vv_error_code(err);
    }
    *out = files;
    return 0;
}

void rewritten_release(struct rewritten *files, bool remove) {
    if (remove && files->live) sorted_file_mark_obsolete(files->live);
    if (remove && files->history) sorted_file_mark_obsolete(files->history);
    sorted_file_release(files->live);
    sorted_file_release(files->history);
    *files = (struct rewritten){0};
}
