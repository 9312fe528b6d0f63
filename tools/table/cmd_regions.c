/* The commands that show and change how a table is cut into regions. */
#include <stdio.h>

#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"
#include "tools/table/session.h"
#include "tools/table/words.h"

struct listing {
    const char *table;
    bool wants_json;
    vv_error *err;
};

static int print_range(void *context, const struct varve_region *region) {
    const struct listing *const listing = context;
    if (region->is_dropped || strcmp(region->table, listing->table) != 0) return 0;
    if (listing->wants_json) {
        const struct output_field fields[] = {{"from_row", output_json_bytes(region->from_row)},
                                              {"to_row", output_json_bytes(region->to_row)}};
        return output_json_line(output_json_object(fields, VV_COUNT(fields)), listing->err);
    }
    words_print_bare(region->from_row);
    putchar('\t');
    words_print_bare(region->to_row);
    putchar('\n');
    return 0;
}

static int print_ranges(struct session *s, const struct arguments *arguments, vv_error *err) {
    struct listing listing = {s->schema->name, arguments_find(arguments, &json_flag) != NULL, err};
    return varve_region_list(s->db, print_range, &listing, err);
}

typedef int boundary_change(struct varve_table *table, vv_slice row, vv_error *err);

static int change_boundaries(const struct session *s, const struct arguments *arguments,
                             boundary_change *change, vv_error *err) {
    struct words words = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < arguments->repeated.len; i++) {
        const char *const word = arguments->repeated.at[i];
        vv_slice row;
        rc = words_row(&words, word, &row, err);
        if (rc == 0) rc = change(s->table, row, err);
        if (rc == -ENOENT)
            rc = vv_fail(err, rc, "no region starts at '%.80s'; see 'varve table splits'", word);
    }
    words_free(&words);
    return rc;
}

static int split(struct session *s, const struct arguments *arguments, vv_error *err) {
    return change_boundaries(s, arguments, varve_split, err);
}

static int merge(struct session *s, const struct arguments *arguments, vv_error *err) {
    return change_boundaries(s, arguments, varve_merge, err);
}

static int compact(struct session *s, const struct arguments *arguments, vv_error *err) {
    (void)arguments;
    struct progress progress;
    progress_start(&progress, "compacting");
    const int rc = varve_compact(s->table, err);
    progress_end(&progress);
    return rc;
}

static int run_splits(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_READ, print_ranges, err);
}

static int run_split(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_WRITE, split, err);
}

static int run_merge(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_WRITE, merge, err);
}

static int run_compact(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_WRITE, compact, err);
}

const struct command table_splits_command = {
    .name = "table",
    .action = "splits",
    .operands = {"TARGET", "TABLE"},
    .flags = {&json_flag},
    .summary = "print each region's range of rows",
    .details =
        "Prints two words a region, for --from and --to. An open end is %, and a key that needs\n"
        "quoting is %hex: and its bytes in hexadecimal, so xargs passes every word unharmed.",
    .example = "varve table splits ~/work web |\n"
               "    xargs -n 2 -P 4 sh -c 'varve table count ~/work web --from $0 --to $1'",
    .run = run_splits,
};

const struct command table_split_command = {
    .name = "table",
    .action = "split",
    .operands = {"TARGET", "TABLE", "ROW..."},
    .takes_data = true,
    .summary = "start a region at a row",
    .details =
        "Makes each ROW in turn the first of a region. The store never undoes that by itself.",
    .example = "varve table split ~/work web net",
    .run = run_split,
};

const struct command table_merge_command = {
    .name = "table",
    .action = "merge",
    .operands = {"TARGET", "TABLE", "ROW..."},
    .takes_data = true,
    .summary = "join a region to the one before",
    .details = "Joins the region that starts at each ROW, in turn, to the one before it.",
    .example = "varve table merge ~/work web net",
    .run = run_merge,
};

const struct command table_compact_command = {
    .name = "table",
    .action = "compact",
    .operands = {"TARGET", "TABLE"},
    .summary = "compact a table now",
    .details =
        "Moves replaced and deleted cells to history files, which reads of the present do not\n"
        "open. To free space, use 'varve gc'.",
    .example = "varve table compact ~/work web",
    .run = run_compact,
};
