/* `varve table import`: checks and stages a whole file, and only then writes it to the table. */
#include <inttypes.h>
#include <signal.h>
#include <strings.h>

#include "fs/views/time_text.h"
#include "region/cell/cell.h"
#include "tools/common/command.h"
#include "tools/common/interruption.h"
#include "tools/common/output.h"
#include "tools/import/field_times.h"
#include "tools/import/fields.h"
#include "tools/import/readers.h"
#include "tools/import/stage.h"
#include "tools/table/session.h"

/* ---- Writing the staged cells to the table ---- */

enum {
    BYTES_PER_OPERATION = 64, /* As VARVE_MAX_BATCH counts. */
    BATCH_BYTES = 4 << 20,
    /* A record stays in one batch unless it would take that past this. */
    MAX_BATCH_BYTES = VARVE_MAX_BATCH / 2,
};

/* How far a series of cells has come. */
struct load_position {
    uint64_t line;
    bool is_within_line;
    struct amount amount;
};

struct load {
    struct varve_table *table;
    struct stage *stage;
    struct varve_batch *batch;
    int64_t now; /* All cells get this time, so that batch boundaries cannot change the result. */
    struct load_position put;
    struct load_position committed;
    bool is_in_doubt; /* A commit failed, which through a mount may be after it took effect. */
};

static int commit(struct load *l, vv_error *err) {
    if (interruption_has_come()) return vv_fail(err, -EINTR, "interrupted");
    if (varve_batch_commit(l->batch, NULL, err) < 0) {
        l->is_in_doubt = err->code != -ENOSPC && err->code != -ENOTCONN;
        return vv_error_code(err);
    }
    l->committed = l->put;
    progress_set(&l->stage->progress, l->put.amount.items, l->put.amount.bytes);
    return 0;
}

static int put_all(struct load *l, vv_error *err) {
    int rc;
    for (struct spooled_cell cell; (rc = spool_next(&l->stage->cells, &cell, err)) > 0;) {
        l->put.is_within_line = cell.line == l->put.line;
        const uint64_t waiting =
            l->put.amount.bytes - l->committed.amount.bytes +
            BYTES_PER_OPERATION * (l->put.amount.items - l->committed.amount.items);
        if (waiting >= (l->put.is_within_line ? MAX_BATCH_BYTES : BATCH_BYTES) &&
            commit(l, err) < 0) {
            return vv_error_code(err);
        }
        if (cell.version == VARVE_AUTO_VERSION) {
            cell.version = l->now / version_unit_ns(
                                        l->stage->schema.families[cell.column.family].version_unit);
        }
        varve_put(l->batch, l->table, &cell.column, cell.version, cell.value);
        l->put.line = cell.line;
        l->put.amount.items++;
        l->put.amount.bytes += cell.column.row.len + cell.column.qualifier.len + cell.value.len;
    }
    l->put.is_within_line = false;
    return rc < 0 ? rc : commit(l, err);
}

static int explain_stop(const struct load *l, vv_error *err) {
    char done[64] = "nothing was imported";
    if (l->committed.line) {
        snprintf(done, sizeof done, "the file is imported up to %sline %" PRIu64,
                 l->committed.is_within_line ? "a part of " : "", l->committed.line);
    }
    char doubt[64] = "";
    if (l->is_in_doubt) {
        snprintf(doubt, sizeof doubt, ", or else up to line %" PRIu64, l->put.line);
    }
    char before[TIME_TEXT_SIZE];
    time_format(l->now, before);
    const bool has_past = !l->stage->schema.no_history;
    const vv_error cause = *err;
    return vv_fail(err, cause.code, "%.270s; %s%s; import it again to finish%s%s", cause.msg, done,
                   doubt, has_past ? ", or read the table as it was with --at " : "",
                   has_past ? before : "");
}

/* Commits in batches, in the file's order, and syncs. A failure, SIGINT and SIGTERM included, says
 * which lines are in the table. */
static int load_cells(struct varve *db, struct varve_table *table, struct stage *stage,
                      vv_error *err) {
    struct load l = {.table = table, .stage = stage, .now = varve_now(db)};
    if (varve_batch_new(db, &l.batch, err) < 0) return explain_stop(&l, err);
    interruption_catch(SIGINT);
    interruption_catch(SIGTERM);
    progress_start_counting(&stage->progress, "importing", "cells",
                            (struct amount){stage->cell_count, stage->cell_bytes});
    const int rc = put_all(&l, err);
    progress_end(&stage->progress);
    varve_batch_free(l.batch);
    if (rc < 0) return explain_stop(&l, err);
    if (varve_sync(db, err) == 0) return 0;
    return vv_wrap(err, "all was imported, but may not have reached the disk; import it again");
}

/* ---- The report after a successful import ---- */

/* The arguments of COUNT. */
#define COUNTED(count, noun) count, noun, (count) == 1 ? "" : "s"
#define COUNT "%" PRIu64 " %s%s"
#define LINE "line %" PRIu64

static void report_oddities(const struct stage *s) {
    if (s->titled_header_line) {
        output_notice("passed over the text above the header, which is " LINE,
                      s->titled_header_line);
    }
    if (s->repeated_headers.count) {
        output_notice("passed over " COUNT ", first on " LINE,
                      COUNTED(s->repeated_headers.count, "repeated header"),
                      s->repeated_headers.line);
    }
    if (s->spaced_fields.count) {
        output_notice("kept the spaces around " COUNT ", first on " LINE "; --trim removes them",
                      COUNTED(s->spaced_fields.count, "field"), s->spaced_fields.line);
    }
    if (s->bare_rows.count) {
        output_notice("left out " COUNT " with no values, first on " LINE "; --family keeps such",
                      COUNTED(s->bare_rows.count, "row"), s->bare_rows.line);
    }
}

static void report_repeats(const struct stage *s) {
    if (s->repeated.count) {
        output_notice(COUNT "%s, first on " LINE " (as on " LINE "); later values replaced earlier",
                      COUNTED(s->repeated.count, "repeated key"),
                      s->has_versions ? " at the same version" : "", s->repeated.line,
                      s->repeated.original_line);
    }
    if (s->outranked.count) {
        output_notice("the table has higher versions than %s, and reads show those; see " LINE,
                      s->has_versions ? "the file" : "the time", s->outranked.line);
    }
    if (s->hidden.count) {
        output_notice(
            COUNT " beyond the versions that a family keeps, first on " LINE " (as on " LINE
                  "); to see them all, raise versions= with 'varve table alter' and "
                  "import again",
            COUNTED(s->hidden.count, "repeated key"), s->hidden.line, s->hidden.original_line);
    }
}

static void report_import(const struct stage *stage) {
    report_oddities(stage);
    report_repeats(stage);
    const char *const kind = stage->is_new ? "the new table" : "table";
    if (stage->is_by_cell) {
        output_notice("imported " COUNT " into %s '%s'", COUNTED(stage->cell_count, "cell"), kind,
                      stage->schema.name);
    } else {
        output_notice("imported " COUNT " (" COUNT ") into %s '%s'",
                      COUNTED(stage->record_count, "row"), COUNTED(stage->cell_count, "cell"), kind,
                      stage->schema.name);
    }
}

/* ---- The command ---- */

enum {
    OPERAND_FILE = OPERAND_TABLE + 1,
    MAX_BLANK_BYTES = 1 << 20,
};

struct import {
    const char *path;
    struct import_options options;
    struct source *source;
    struct stage *stage;
};

static int refuse_file(const struct import *job, vv_error *err) {
    const vv_error cause = *err;
    vv_error_set(err, cause.code, "%.450s; nothing was imported", cause.msg);
    return vv_wrap(err, "%s", strcmp(job->path, "-") == 0 ? "standard input" : job->path);
}

/* An array counts as JSON, so that it gets a fitting error. A header like "[id],[name]" does not.
 */
static bool starts_json(vv_slice line) {
    if (line.ptr[0] == '[') line = name_trim(slice_from(line, 1));
    return line.len == 0 || line.ptr[0] == '{';
}

/* Returns whether the file is JSON. */
static int is_json(const struct import *job, vv_error *err) {
    static const char *const endings[] = {".jsonl", ".ndjson", ".json"};
    const struct import_options *const options = &job->options;
    if (options->format != FORMAT_UNSTATED) return options->format == FORMAT_JSONL;
    if (options->separator || options->header_line || fields_count(&options->columns)) return false;
    const char *const ending = strrchr(job->path, '.');
    for (size_t i = 0; ending && i < VV_COUNT(endings); i++) {
        if (strcasecmp(ending, endings[i]) == 0) return true;
    }
    int rc = 0;
    for (vv_slice line; source_offset(job->source) < MAX_BLANK_BYTES &&
                        (rc = source_next(job->source, &line, err)) > 0;) {
        line = name_trim(line);
        if (line.len > 0) return starts_json(line);
    }
    return VV_MIN(rc, 0);
}

static int read_file(struct import *job, vv_error *err) {
    int rc = is_json(job, err);
    if (rc < 0) return rc;
    progress_start_counting(&job->stage->progress, "checking", "records", (struct amount){0});
    rc = (rc ? read_json : read_csv)(job->source, &job->options, job->stage, err);
    if (rc == 0) {
        source_close(job->source);
        job->source = NULL;
        rc = stage_finish(job->stage, err);
    }
    progress_end(&job->stage->progress);
    if (rc < 0 || !job->stage->is_new || job->stage->schema.family_count > 0) return rc;
    return vv_fail(err, -EINVAL, "it has no cells to make table '%s' from",
                   job->stage->schema.name);
}

static int stage_file(const struct session *s, struct import *job, const char *table,
                      vv_error *err) {
    if (stage_new(table, s->table, varve_now(s->db), &job->stage, err) < 0)
        return vv_error_code(err);
    job->stage->new_unit = version_unit_for(job->options.version_unit);
    job->stage->dates = job->options.dates;
    uint32_t family;
    if (job->options.family.len > 0 &&
        stage_family(job->stage, job->options.family, &family, err) < 0) {
        return vv_error_code(err);
    }
    const int rc = read_file(job, err);
    if (rc != -ERESTART) return rc < 0 ? refuse_file(job, err) : 0;
    /* The month turned out to come first, so the dates above that line were read wrongly. */
    job->options.dates.order = job->stage->dates.order;
    if (source_restart(job->source, err) < 0) return refuse_file(job, err);
    stage_free(job->stage);
    job->stage = NULL;
    return stage_file(s, job, table, err);
}

static int import_into(struct session *s, struct import *job, const struct arguments *arguments,
                       vv_error *err) {
    const int rc = session_find_table(s, arguments, err);
    if (rc < 0 && rc != -ENOENT) return rc;
    if (stage_file(s, job, arguments->operands[OPERAND_TABLE], err) < 0) return vv_error_code(err);
    if (job->stage->is_new && varve_table_create(s->db, &job->stage->schema, &s->table, err) < 0) {
        return refuse_file(job, err);
    }
    if (load_cells(s->db, s->table, job->stage, err) < 0) return vv_error_code(err);
    report_import(job->stage);
    return 0;
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct import job = {.path = arguments->operands[OPERAND_FILE]};
    int rc = import_options_parse(arguments, &job.options, err);
    if (rc == 0 && source_open(job.path, job.options.encoding, &job.source, err) < 0) {
        rc = refuse_file(&job, err);
    }
    if (rc == 0) {
        struct session s;
        rc = session_open_store(&s, arguments, SESSION_WRITE, err);
        if (rc == 0) rc = import_into(&s, &job, arguments, err);
        rc = session_close(&s, rc, err);
    }
    stage_free(job.stage);
    source_close(job.source);
    import_options_free(&job.options);
    return rc;
}

const struct command table_import_command = {
    .name = "table",
    .action = "import",
    .operands = {"TARGET", "TABLE", "FILE"},
    .takes_data = true,
    .flags = {&import_flags[IMPORT_KEY], &import_flags[IMPORT_KEY_SEPARATOR],
              &import_flags[IMPORT_FAMILY], &import_flags[IMPORT_MAP], &import_flags[IMPORT_SKIP],
              &import_flags[IMPORT_VERSION_COLUMN], &import_flags[IMPORT_VERSION_UNIT],
              &import_flags[IMPORT_DATE_ORDER], &import_format_flag, &import_flags[IMPORT_ENCODING],
              &import_flags[IMPORT_SEPARATOR], &import_flags[IMPORT_HEADER_LINE],
              &import_flags[IMPORT_COLUMNS], &import_flags[IMPORT_TRIM],
              &import_flags[IMPORT_KEEP_CASE], &import_flags[IMPORT_QUOTES],
              &import_flags[IMPORT_NO_QUOTES], &import_flags[IMPORT_AS_IS]},
    .summary = "read CSV, TSV, JSON Lines or COPY text into a table",
    .details =
        "Each record of FILE, or of standard input for -, becomes a row, named by --key. Its\n"
        "other columns become cells of --family, named by the header in lower case, or exactly\n"
        "as JSON's members are. An exported file needs no options. The whole file is checked\n"
        "before anything is written, and a missing table is created. What could be read in two\n"
        "ways is refused, by its line and with the flags that settle it.",
    .example = "varve table import ~/work readings log.csv --key sensor,time:reverse --family m",
    .run = run,
};
