#include "tools/import/report.h"

#include "tools/common/output.h"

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

void report_import(const struct stage *stage) {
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
