#include "tools/history/stat_table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "base/macros.h"

enum {
    MAX_HELD_ROWS = 4096,
    MAX_NAME_COLUMNS = 100, /* One still longer name must not make every line wrap. */
    BAR_COLUMNS = 30,
};

/* The text has been escaped, so all its characters are printable in the locale. */
static int columns_of(const char *text) {
    mbstate_t state = {0};
    int columns = 0;
    for (size_t left = strlen(text); left > 0;) {
        wchar_t character = 0;
        const size_t len = mbrtowc(&character, text, left, &state);
        if (len > left) return columns + (int)left;
        columns += VV_MAX(wcwidth(character), 0);
        text += len;
        left -= len;
    }
    return columns;
}

struct layout {
    int name_columns;
    uint64_t most_lines;
};

static struct layout layout_of(const struct stat_table *table) {
    struct layout layout = {0};
    for (size_t i = 0; i < table->rows.len; i++) {
        const struct stat_row *const row = &table->rows.at[i];
        const int columns = columns_of(row->name);
        if (columns <= MAX_NAME_COLUMNS) layout.name_columns = VV_MAX(layout.name_columns, columns);
        layout.most_lines = VV_MAX(layout.most_lines, row->added + row->removed);
    }
    return layout;
}

static void print_bar(char mark, uint64_t count, uint64_t most) {
    if (most > BAR_COLUMNS && count > 0) count = VV_MAX(count * BAR_COLUMNS / most, 1);
    for (; count > 0; count--) putchar(mark);
}

static void print_row(const struct stat_row *row, struct layout layout) {
    const int padding = layout.name_columns - columns_of(row->name);
    printf(" %s%*s | %s", row->name, VV_MAX(padding, 0), "", row->note);
    if (!*row->note) {
        const int digits = snprintf(NULL, 0, "%" PRIu64, layout.most_lines);
        const uint64_t lines = row->added + row->removed;
        printf("%*" PRIu64 "%s", digits, lines, lines ? " " : "");
        print_bar('+', row->added, layout.most_lines);
        print_bar('-', row->removed, layout.most_lines);
    }
    putchar('\n');
}

void stat_table_flush(struct stat_table *table) {
    const struct layout layout = layout_of(table);
    for (size_t i = 0; i < table->rows.len; i++) {
        print_row(&table->rows.at[i], layout);
        free(table->rows.at[i].name);
    }
    VEC_FREE(&table->rows);
}

int stat_table_add(struct stat_table *table, const struct stat_row *row, vv_error *err) {
    if (table->rows.len == MAX_HELD_ROWS) stat_table_flush(table);
    if (row->name && VEC_PUSH(&table->rows, *row)) return 0;
    free(row->name);
    return vv_fail_memory(err);
}
