#include <strings.h>

#include "tools/commands.h"
#include "tools/import/load.h"
#include "tools/import/names.h"
#include "tools/import/readers.h"
#include "tools/import/report.h"
#include "tools/table/session.h"

enum {
    OPERAND_FILE = OPERAND_TABLE + 1,
    MAX_BLANK_BYTES = 1 << 20,
};

struct import {
    const char *path;
    struct plan plan;
    struct source *source;
    struct stage *stage;
};

static int refuse_file(const struct import *job, vv_error *err) {
    const vv_error cause = *err;
    vv_error_set(err, cause.code, "%.450s; nothing was imported", cause.msg);
    return vv_wrap(err, "%s", strcmp(job->path, "-") == 0 ? "standard input" : job->path);
}

/* An array counts, to be refused as one; "[id],[name]" does not. */
static bool starts_json(vv_slice line) {
    if (line.ptr[0] == '[') line = name_trim(slice_from(line, 1));
    return line.len == 0 || line.ptr[0] == '{';
}

/* Returns whether the file is JSON. */
static int is_json(const struct import *job, vv_error *err) {
    static const char *const endings[] = {".jsonl", ".ndjson", ".json"};
    const struct plan *const plan = &job->plan;
    if (plan->format != FORMAT_UNSTATED) return plan->format == FORMAT_JSONL;
    if (plan->separator || plan->header_line || fields_count(&plan->columns)) return false;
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
    job->stage->progress = progress_start("checking", "records", (struct amount){0});
    rc = (rc ? read_json : read_csv)(job->source, &job->plan, job->stage, err);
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
    job->stage->new_unit = version_unit_for(job->plan.version_unit);
    job->stage->dates = job->plan.dates;
    uint32_t family;
    if (job->plan.family.len > 0 && stage_family(job->stage, job->plan.family, &family, err) < 0) {
        return vv_error_code(err);
    }
    const int rc = read_file(job, err);
    if (rc != -ERESTART) return rc < 0 ? refuse_file(job, err) : 0;
    /* The month turned out to come first, so the dates above that line were read wrongly. */
    job->plan.dates.order = job->stage->dates.order;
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
    int rc = plan_parse(arguments, &job.plan, err);
    if (rc == 0 && source_open(job.path, job.plan.encoding, &job.source, err) < 0) {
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
    plan_free(&job.plan);
    return rc;
}

const struct command table_import_command = {
    .name = "table",
    .action = "import",
    .operands = {"TARGET", "TABLE", "FILE"},
    .takes_data = true,
    .flags = {&plan_flags[PLAN_KEY], &plan_flags[PLAN_KEY_SEPARATOR], &plan_flags[PLAN_FAMILY],
              &plan_flags[PLAN_MAP], &plan_flags[PLAN_SKIP], &plan_flags[PLAN_VERSION_COLUMN],
              &plan_flags[PLAN_VERSION_UNIT], &plan_flags[PLAN_DATE_ORDER], &import_format_flag,
              &plan_flags[PLAN_ENCODING], &plan_flags[PLAN_SEPARATOR],
              &plan_flags[PLAN_HEADER_LINE], &plan_flags[PLAN_COLUMNS], &plan_flags[PLAN_TRIM],
              &plan_flags[PLAN_KEEP_CASE], &plan_flags[PLAN_QUOTES], &plan_flags[PLAN_NO_QUOTES],
              &plan_flags[PLAN_AS_IS]},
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
