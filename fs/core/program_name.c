#include "fs/core/program_name.h"

#include <limits.h>

#include "base/macros.h"

/* A program that gives itself a title starts it with its name, and then one of these, as in
 * "smbd[10.0.0.7]" or "npm install left-pad". */
#define TITLE_MARKS " :[]()"

enum {
    MAX_SHEBANG_WORDS = 8 /* The interpreter and its options come before the script. */
};

struct interpreter {
    const char *name;         /* A version may follow it. */
    const char *plain_flags;  /* Letters of options that take no value. */
    const char *valued_flags; /* The next word is their value. */
    char module_flag;         /* The next word is what it runs. */
};

#define SHELL(name)                                                                                \
    { name, "aefhlnpuvxBCE", "o", 0 }

static const struct interpreter interpreters[] = {
    SHELL("sh"),
    SHELL("bash"),
    SHELL("dash"),
    SHELL("ash"),
    SHELL("ksh"),
    SHELL("zsh"),
    {"fish", "", "", 0},
    {"python", "bBEIOPqsSu", "WX", 'm'},
    {"perl", "tTwW", "", 0},
    {"ruby", "w", "", 0},
    {"node", "", "", 0},
    {"php", "", "", 0},
    {"lua", "", "", 0},
    {"tclsh", "", "", 0},
};

static const struct interpreter *interpreter_of(const char *comm) {
    for (const struct interpreter *i = interpreters; i < interpreters + VV_COUNT(interpreters);
         i++) {
        if (*comm != *i->name || strncmp(comm, i->name, strlen(i->name)) != 0) continue;
        const char *const version = comm + strlen(i->name);
        if (!version[strspn(version, "0123456789.")]) return i;
    }
    return NULL;
}

/* Newer versions of Node.js give their main thread a name of its own. */
static bool may_be_node(const char *comm) {
    return (*comm == 'M' && strcmp(comm, "MainThread") == 0) ||
           (*comm == 'n' && strcmp(comm, "node-MainThread") == 0);
}

static bool may_be_cut(const char *comm) {
    return strlen(comm) == PROGRAM_COMM_SIZE - 1;
}

enum program_kind program_kind_of(const char *comm) {
    if (interpreter_of(comm) || may_be_node(comm)) return PROGRAM_INTERPRETER;
    const size_t len = strcspn(comm, TITLE_MARKS);
    return comm[len] || len == PROGRAM_COMM_SIZE - 1 ? PROGRAM_UNCLEAR : PROGRAM_PLAIN;
}

/* Returns NULL at the end, and for a word that is cut short. */
static const char *take_word(vv_slice *line) {
    const uint8_t *const end = line->len ? memchr(line->ptr, '\0', line->len) : NULL;
    if (!end) return NULL;
    const char *const word = (const char *)line->ptr;
    *line = slice_from(*line, (size_t)(end - line->ptr) + 1);
    return word;
}

static const char *last_component(const char *path) {
    const char *const slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_plain_long_option(const char *word) {
    static const char *const plain[] = {"--login", "--noprofile",   "--norc",
                                        "--posix", "--no-warnings", "--enable-source-maps"};
    for (size_t i = 0; i < VV_COUNT(plain); i++)
        if (strcmp(word, plain[i]) == 0) return true;
    return false;
}

/* After an option that is not known, the next word could be its value, or code. */
static const char *find_script(const struct interpreter *i, vv_slice line) {
    const char *word = take_word(&line);
    if (!word || !interpreter_of(last_component(word))) return NULL;
    while ((word = take_word(&line)) && word[0] == '-') {
        if (strcmp(word, "--") == 0) return take_word(&line);
        if (word[1] == '-' && is_plain_long_option(word)) continue;
        const char *const rest = word + 1 + strspn(word + 1, i->plain_flags);
        if (!word[1] || (rest[0] && rest[1])) return NULL;
        if (!rest[0]) continue;
        if (rest[0] == i->module_flag) return take_word(&line);
        if (!strchr(i->valued_flags, rest[0])) return NULL;
        (void)take_word(&line);
    }
    return word && word[0] != '+' ? word : NULL;
}

/* As in `bash <(curl URL)`. The script then has no name. */
static bool names_a_descriptor(const char *path) {
    const char *const name = last_component(path);
    return strcmp(path, "/dev/stdin") == 0 ||
           (!name[strspn(name, "0123456789")] && strstr(path, "/fd/"));
}

static bool is_name_for(const char *name, const char *comm) {
    return (may_be_cut(comm) ? strncmp(name, comm, strlen(comm)) : strcmp(name, comm)) == 0;
}

static void add_name(struct actor *actor, const char *text, bool may_be_title) {
    char name[NAME_MAX + 1];
    if (may_be_title) text += strspn(text, TITLE_MARKS);
    const size_t len = may_be_title ? strcspn(text, TITLE_MARKS) : strlen(text);
    *(char *)mempcpy(name, text, VV_MIN(len, NAME_MAX)) = '\0';
    actor_add_program(actor, name);
}

void program_add_names(const char *comm, vv_slice line, struct actor *actor) {
    /* Other programs may call their main threads the same. */
    const char *const first = take_word(&(vv_slice){line.ptr, line.len});
    if (may_be_node(comm) && first && strcmp(last_component(first), "node") == 0) comm = "node";

    const struct interpreter *const interpreter = interpreter_of(comm);
    const char *const script = interpreter ? find_script(interpreter, line) : NULL;
    if (script && !names_a_descriptor(script)) add_name(actor, last_component(script), false);

    /* Only the first word can be a title, which may have arguments in it. */
    const char *word = NULL;
    for (int i = 0; !interpreter && i < MAX_SHEBANG_WORDS && (word = take_word(&line)); i++) {
        if (!is_name_for(last_component(word), comm)) continue;
        add_name(actor, last_component(word), i == 0);
        return;
    }
    add_name(actor, comm, true);
}
