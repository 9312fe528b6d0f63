#include "tools/common/command.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "base/macros.h"

enum {
    HELP_COLUMN = 24,
    /* What getopt_long returns for a flag without a letter is this plus the flag's index. */
    FIRST_LONG_CODE = UCHAR_MAX + 1,
    OPERAND_CODE = 1,
};

const struct flag key_file_flag = {"key-file", 0, "FILE", "an encrypted store's passphrase or key"};
const struct flag cluster_key_flag = {"cluster-key", 0, "FILE",
                                      "for zk://...; else VARVE_CLUSTER_KEY"};
static const struct flag help_flag = {"help", 'h', NULL, "show this help"};
static const struct flag *const common[] = {&key_file_flag, &cluster_key_flag, &help_flag};

enum {
    MAX_ALL_FLAGS = COMMAND_MAX_FLAGS + VV_COUNT(common)
};

const struct flag *command_flag_at(const struct command *command, int index) {
    int count = 0;
    while (count < COMMAND_MAX_FLAGS && command->flags[count]) count++;
    if (index < count) return command->flags[index];
    return index - count < (int)VV_COUNT(common) ? common[index - count] : NULL;
}

static size_t operand_count(const struct command *command) {
    size_t count = 0;
    while (count < COMMAND_MAX_OPERANDS && command->operands[count]) count++;
    return count;
}

struct command_title command_title(const struct command *command) {
    struct command_title title;
    snprintf(title.text, sizeof title.text, "%s%s%s", command->name, command->action ? " " : "",
             command->action ? command->action : "");
    return title;
}

struct getopt_tables {
    char letters[sizeof "-:" + MAX_ALL_FLAGS * sizeof "x:"];
    struct option options[MAX_ALL_FLAGS + 1];
};

static struct getopt_tables tables_of(const struct command *command) {
    /* Operands come back in order, wherever they stand, and getopt prints nothing itself. */
    struct getopt_tables tables = {.letters = "-:"};
    char *letter = tables.letters + strlen(tables.letters);
    const struct flag *flag = NULL;
    for (int i = 0; (flag = command_flag_at(command, i)); i++) {
        tables.options[i] = (struct option){
            .name = flag->name,
            .has_arg = flag->value ? required_argument : no_argument,
            .val = flag->letter ? flag->letter : FIRST_LONG_CODE + i,
        };
        if (flag->letter) *letter++ = flag->letter;
        if (flag->letter && flag->value) *letter++ = ':';
    }
    return tables;
}

static const struct flag *flag_of_code(const struct command *command,
                                       const struct getopt_tables *tables, int code) {
    for (int i = 0; tables->options[i].name; i++) {
        if (tables->options[i].val == code) return command_flag_at(command, i);
    }
    return NULL;
}

static int refuse(const struct command *command, const char *problem, const char *word,
                  vv_error *err) {
    return vv_fail(err, -EINVAL, "%s '%s'; see 'varve %s --help'", problem, word,
                   command_title(command).text);
}

static int add_operand(const struct command *command, const char *word, struct arguments *out,
                       vv_error *err) {
    for (size_t i = 0; i < operand_count(command); i++) {
        const bool repeats = strstr(command->operands[i], "...");
        if (out->operands[i] && !repeats) continue;
        if (!out->operands[i]) out->operands[i] = word;
        if (repeats && !VEC_PUSH(&out->repeated, word)) return vv_fail_memory(err);
        if (*word || (command->takes_data && i > 0)) return 0;
        return refuse(command, "empty", command->operands[i], err);
    }
    return refuse(command, "unexpected argument", word, err);
}

/* Whether the word is an operand, though getopt might take it for flags: "-5", "-----BEGIN". */
static bool is_data(const struct command *command, const struct arguments *so_far,
                    const char *word) {
    if (!command->takes_data || !so_far->operands[0] || !word || word[0] != '-') return false;
    return word[1] != '-' || (word[2] && !isalpha((unsigned char)word[2]));
}

static bool is_abbreviated(const char *word, const struct flag *flag) {
    return word[1] == '-' && strcspn(word + 2, "=") < strlen(flag->name);
}

static int refuse_option(const struct command *command, const char *word, vv_error *err) {
    if (!command->takes_data) return refuse(command, "unknown option", word, err);
    return vv_fail(err, -EINVAL,
                   "unknown option '%s'; see 'varve %s --help', or put -- before it if it is data",
                   word, command_title(command).text);
}

int command_parse(const struct command *command, int argc, char **argv, struct arguments *out,
                  vv_error *err) {
    const struct getopt_tables tables = tables_of(command);
    for (;;) {
        const char *const word = argv[optind];
        if (is_data(command, out, word)) {
            if (add_operand(command, argv[optind++], out, err) < 0) return vv_error_code(err);
            continue;
        }
        const int code = getopt_long(argc, argv, tables.letters, tables.options, NULL);
        if (code == -1) break;
        if (code == OPERAND_CODE && command->takes_command) {
            optind--;
            break;
        }
        if (code == OPERAND_CODE) {
            if (add_operand(command, optarg, out, err) < 0) return vv_error_code(err);
            continue;
        }
        const struct given_flag given = {flag_of_code(command, &tables, code), optarg};
        if (code == ':') return refuse(command, "no value for", word, err);
        if (!given.flag || (command->takes_data && is_abbreviated(word, given.flag))) {
            return refuse_option(command, word, err);
        }
        out->wants_help = given.flag == &help_flag;
        if (out->wants_help) return 0;
        if (!VEC_PUSH(&out->flags, given)) return vv_fail_memory(err);
    }
    if (command->takes_command) {
        out->rest = argv + optind;
        argc = VV_MIN(argc, optind + 1);
    }
    for (int i = optind; i < argc; i++) {
        if (add_operand(command, argv[i], out, err) < 0) return vv_error_code(err);
    }
    for (size_t i = 0; i < operand_count(command); i++) {
        if (out->operands[i] || command->operands[i][0] == '[') continue;
        return refuse(command, "missing", command->operands[i], err);
    }
    if (command->required_flag && !arguments_find(out, command->required_flag)) {
        return vv_fail(err, -EINVAL, "missing '--%s'; see 'varve %s --help'",
                       command->required_flag->name, command_title(command).text);
    }
    return command->check ? command->check(out, err) : 0;
}

void arguments_free(struct arguments *arguments) {
    VEC_FREE(&arguments->repeated);
    VEC_FREE(&arguments->flags);
}

const struct given_flag *arguments_find(const struct arguments *arguments,
                                        const struct flag *flag) {
    for (size_t i = arguments->flags.len; i-- > 0;) {
        if (arguments->flags.at[i].flag == flag) return &arguments->flags.at[i];
    }
    return NULL;
}

const char *arguments_value(const struct arguments *arguments, const struct flag *flag) {
    const struct given_flag *const given = arguments_find(arguments, flag);
    return given ? given->value : NULL;
}

void command_print_summary(const struct command *command) {
    printf("  %-*s%s\n", HELP_COLUMN, command_title(command).text, command->summary);
}

bool command_takes_letter(const struct command *command, const struct flag *flag) {
    return flag->letter && !command->takes_data;
}

static void print_flag(const struct command *command, const struct flag *flag) {
    int width =
        command_takes_letter(command, flag) ? printf("  -%c, ", flag->letter) : printf("      ");
    width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
    printf("%*s%s\n", VV_MAX(1, HELP_COLUMN + 2 - width), "", flag->help);
}

void command_print_arguments(const struct command *command, FILE *out) {
    if (command->takes_command) {
        fprintf(out, "[OPTION]... -- %s", command->operands[0]);
        return;
    }
    for (size_t i = 0; i < operand_count(command); i++) fprintf(out, "%s ", command->operands[i]);
    const struct flag *const required = command->required_flag;
    if (required) fprintf(out, "--%s %s ", required->name, required->value);
    fputs("[OPTION]...", out);
}

void command_print_help(const struct command *command) {
    printf("Usage: varve %s ", command_title(command).text);
    command_print_arguments(command, stdout);
    printf("\n\n%s\n\nOptions:\n", command->details);
    const struct flag *flag = NULL;
    for (int i = 0; (flag = command_flag_at(command, i)); i++) print_flag(command, flag);
    printf("\nExample:\n  %s\n", command->example);
}
