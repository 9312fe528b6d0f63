#include "tools/import/format.h"

#include <strings.h>

const char *const cell_field_names[CELL_FIELD_COUNT] = {"row", "family", "qualifier", "version",
                                                        "value"};
const struct flag export_format_flag = {"format", 0, "FORMAT", "csv, tsv or jsonl"};
const struct flag import_format_flag = {"format", 0, "FORMAT", "csv, tsv, jsonl or postgres"};

int format_parse(const struct arguments *arguments, const struct flag *flag, enum format *out,
                 vv_error *err) {
    static const char *const names[] = {[FORMAT_CSV] = "csv",
                                        [FORMAT_TSV] = "tsv",
                                        [FORMAT_JSONL] = "jsonl",
                                        [FORMAT_POSTGRES] = "postgres"};
    const char *const word = arguments_value(arguments, flag);
    const enum format last = flag == &import_format_flag ? FORMAT_POSTGRES : FORMAT_JSONL;
    *out = FORMAT_UNSTATED;
    if (!word) return 0;
    for (*out = FORMAT_CSV; *out <= last; ++*out) {
        if (strcasecmp(word, names[*out]) == 0) return 0;
    }
    return vv_fail(err, -EINVAL, "unknown format '%s'; choose %s", word, flag->help);
}
