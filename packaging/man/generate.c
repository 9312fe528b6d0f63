/* Usage: generate <varve.1.in
 * Writes varve.1, and a page for each name of a command, from the commands' own declarations. */
#include <err.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "tools/commands.h"

#define COMMANDS_MARK "@COMMANDS@\n"

/* roff would make typographer's marks of these, which a shell does not take when they are pasted.
 */
static void put_escaped(const char *text, size_t len, FILE *page) {
    static const char *const escapes[UCHAR_MAX + 1] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };
    if (*text == '.') fputs("\\&", page);
    for (size_t i = 0; i < len; i++) {
        const char *const escape = escapes[(unsigned char)text[i]];
        escape ? fputs(escape, page) : fputc(text[i], page);
    }
}

static void put_text(const char *before, const char *text, const char *after, FILE *page) {
    fputs(before, page);
    put_escaped(text, strlen(text), page);
    fputs(after, page);
}

/* Prose is filled to the page's width. Indented lines are tables, and keep their shape. */
static void put_lines(const char *text, bool is_all_verbatim, FILE *page) {
    bool was_verbatim = false;
    while (*text) {
        const size_t len = strcspn(text, "\n");
        const bool is_verbatim = is_all_verbatim || *text == ' ';
        if (is_verbatim != was_verbatim) fputs(is_verbatim ? ".EX\n" : ".EE\n", page);
        was_verbatim = is_verbatim;
        if (len == 0) fputs(".PP", page);
        put_escaped(text, len, page);
        fputc('\n', page);
        text += len + (text[len] == '\n');
    }
    if (was_verbatim) fputs(".EE\n", page);
}

static void put_synopsis(const struct command *command, FILE *page) {
    char *arguments = NULL;
    size_t len = 0;
    FILE *const memory = open_memstream(&arguments, &len);
    if (memory) command_print_arguments(command, memory);
    if (!memory || fclose(memory) != 0) err(EXIT_FAILURE, "spell the arguments");
    put_text(".SY \"varve ", command_title(command).text, "\"\n", page);
    put_text("", arguments, "\n.YS\n", page);
    free(arguments);
}

static void put_flags(const struct command *command, FILE *page) {
    const struct flag *flag = NULL;
    for (int i = 0; (flag = command_flag_at(command, i)); i++) {
        fputs(".TP\n", page);
        if (command_takes_letter(command, flag)) fprintf(page, "\\fB\\-%c\\fR, ", flag->letter);
        put_text("\\fB\\-\\-", flag->name, "\\fR", page);
        if (flag->value) put_text(" \\fI", flag->value, "\\fR", page);
        put_text("\n", flag->help, "\n", page);
    }
}

static void put_description(const struct command *command, FILE *page) {
    if (command->action) put_text(".SS varve ", command_title(command).text, "\n", page);
    put_lines(command->details, false, page);
    if (!command->action) fputs(".SH OPTIONS\n", page);
    put_flags(command, page);
    fputs(command->action ? ".PP\nExample:\n.IP\n" : ".SH EXAMPLE\n", page);
    put_lines(command->example, true, page);
}

static FILE *start_page(const char *title) {
    char file[NAME_MAX];
    snprintf(file, sizeof file, "%s.1", title);
    FILE *const page = fopen(file, "we");
    if (!page) err(EXIT_FAILURE, "%s", file);
    put_text(".TH ", title, " 1 \"\" \"varve " VARVE_VERSION "\" \"varve manual\"\n", page);
    fputs(".nh\n.ad l\n", page);
    return page;
}

static void finish_page(FILE *page) {
    if (ferror(page) || fclose(page) != 0) err(EXIT_FAILURE, "write a page");
}

/* The `count` commands have one name. */
static void write_command_page(const struct command *const *group, size_t count) {
    char title[sizeof "varve-" + COMMAND_TITLE_SIZE];
    snprintf(title, sizeof title, "varve-%s", group[0]->name);
    FILE *const page = start_page(title);
    put_text(".SH NAME\n", title, " \\- ", page);
    for (size_t i = 0; i < count; i++)
        put_text(i ? ", " : "", count == 1 ? group[i]->summary : group[i]->action, "", page);
    fputs("\n.SH SYNOPSIS\n", page);
    for (size_t i = 0; i < count; i++) put_synopsis(group[i], page);
    fputs(".SH DESCRIPTION\n", page);
    for (size_t i = 0; i < count; i++) put_description(group[i], page);
    fputs(".SH SEE ALSO\n.BR varve (1),\nwhich says what stores, targets, paths and times are.\n",
          page);
    finish_page(page);
}

static void put_command_list(FILE *page) {
    for (size_t i = 0; i < command_count; i++) {
        put_text(".TP 20\n.B ", command_title(commands[i]).text, "\n", page);
        put_text("", commands[i]->summary, "\n", page);
    }
}

static void write_overview(FILE *template) {
    FILE *const page = start_page("varve");
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, template) > 0;) {
        if (strcmp(line, COMMANDS_MARK) == 0)
            put_command_list(page);
        else
            fputs(line, page);
    }
    if (ferror(template)) err(EXIT_FAILURE, "read the template");
    free(line);
    finish_page(page);
}

int main(void) {
    write_overview(stdin);
    for (size_t first = 0, end = 0; first < command_count; first = end) {
        while (end < command_count && strcmp(commands[end]->name, commands[first]->name) == 0)
            end++;
        write_command_page(commands + first, end - first);
    }
    return EXIT_SUCCESS;
}
