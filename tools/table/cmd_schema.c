/* The commands that make, clone, change, remove and describe tables. */

#include "fs/views/time_text.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/table/family_spec.h"
#include "tools/table/session.h"
#include "tools/table/words.h"

/* ---- Making, changing and removing ---- */

static const struct flag split_flag = {"split", 0, "ROW", "start a region at ROW; may be repeated"};
static const struct flag retain_flag = {"retain", 0, "POLICY",
                                        "a retention policy of its own; see 'varve retain'"};
static const struct flag no_history_flag = {"no-history", 0, NULL,
                                            "keep no past at all, not even for snapshots"};
static const struct flag drop_flag = {"drop", 0, "FAMILY",
                                      "remove FAMILY and its cells; may be repeated"};

/* What a command line asks of a table. Start it zeroed. */
struct definition {
    VEC(struct varve_family) families;
    VEC(vv_slice) splits;
    struct words words;
};

static void definition_free(struct definition *d) {
    VEC_FREE(&d->families);
    VEC_FREE(&d->splits);
    words_free(&d->words);
}

static int add_family(struct definition *d, const struct varve_family *family, vv_error *err) {
    for (size_t i = 0; i < d->families.len; i++) {
        if (strcmp(d->families.at[i].name, family->name) != 0) continue;
        return vv_fail(err, -EINVAL, "family '%s' is named twice; put commas between its options",
                       family->name);
    }
    return VEC_PUSH(&d->families, *family) ? 0 : vv_fail_memory(err);
}

static int add_spec(struct definition *d, const struct varve_schema *schema, const char *word,
                    vv_error *err) {
    char *const spec = words_copy(&d->words, word);
    if (!spec) return vv_fail_memory(err);
    struct varve_family family;
    return family_spec_parse(spec, schema, &family, err) < 0 ? vv_error_code(err)
                                                             : add_family(d, &family, err);
}

static int add_drop(struct definition *d, const struct varve_schema *schema, const char *word,
                    vv_error *err) {
    struct varve_column column;
    const int is_column = words_family_or_column(&d->words, schema, word, &column, err);
    if (is_column < 0) return is_column;
    if (is_column)
        return vv_fail(err, -EINVAL,
                       "--drop takes a family; for a column, use 'varve table delete'");
    struct varve_family family = schema->families[column.family];
    family.is_dropped = true;
    return add_family(d, &family, err);
}

static int add_split(struct definition *d, const char *word, vv_error *err) {
    vv_slice row;
    if (words_row(&d->words, word, &row, err) < 0) return vv_wrap(err, "--split");
    return VEC_PUSH(&d->splits, row) ? 0 : vv_fail_memory(err);
}

/* `schema` is NULL for a new table. */
static int definition_parse(struct definition *d, const struct varve_schema *schema,
                            const struct arguments *arguments, vv_error *err) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < arguments->repeated.len; i++) {
        rc = add_spec(d, schema, arguments->repeated.at[i], err);
    }
    for (size_t i = 0; rc == 0 && i < arguments->flags.len; i++) {
        const struct given_flag *const given = &arguments->flags.at[i];
        if (given->flag == &split_flag) rc = add_split(d, given->value, err);
        if (given->flag == &drop_flag && schema) rc = add_drop(d, schema, given->value, err);
    }
    return rc;
}

/* Refuses beforehand what varve_retention_set would, once the table had been made. */
static int parse_policy(const char *text, const struct varve_schema *schema,
                        struct varve_retention *out, int64_t *lock_ns, vv_error *err) {
    if (varve_retention_parse(text, out, lock_ns, err) < 0) return vv_error_code(err);
    if (schema->no_history) return vv_fail(err, -EINVAL, "give --retain or --no-history, not both");
    if (out->max_bytes == 0) return 0;
    return vv_fail(err, -EINVAL,
                   "only the store's policy can have a max; set it with 'varve retain'");
}

static int check_new_name(const char *name, vv_error *err) {
    if (!session_is_reserved(name)) return 0;
    return vv_fail(err, -EPERM,
                   "names that start with 'varve.' are the store's own; choose another");
}

static int create(struct session *s, const struct arguments *arguments, const struct definition *d,
                  vv_error *err) {
    const struct varve_schema schema = {
        .name = arguments->operands[OPERAND_TABLE],
        .families = d->families.at,
        .family_count = (uint32_t)d->families.len,
        .no_history = arguments_find(arguments, &no_history_flag) != NULL,
    };
    if (check_new_name(schema.name, err) < 0) return vv_error_code(err);
    const char *const retain = arguments_value(arguments, &retain_flag);
    struct varve_retention policy;
    int64_t lock_ns = 0;
    if (retain && parse_policy(retain, &schema, &policy, &lock_ns, err) < 0)
        return vv_error_code(err);
    const int rc =
        varve_table_create_split(s->db, &schema, d->splits.at, d->splits.len, &s->table, err);
    if (rc == -EEXIST) {
        return vv_fail(err, rc, "there is a table '%s' already; alter it, or choose another name",
                       schema.name);
    }
    if (rc < 0 || !retain || varve_retention_set_tiers(s->db, s->table, &policy, lock_ns, err) == 0)
        return rc;
    return vv_wrap(err, "the table was made, but still needs 'varve retain --table'");
}

static int run_create(const struct arguments *arguments, vv_error *err) {
    struct definition d = {0};
    struct session s = {0};
    int rc = definition_parse(&d, NULL, arguments, err);
    if (rc == 0) rc = session_open_store(&s, arguments, SESSION_WRITE, err);
    if (rc == 0) rc = create(&s, arguments, &d, err);
    definition_free(&d);
    return session_close(&s, rc, err);
}

static int find_original(struct session *s, const struct arguments *arguments, vv_error *err) {
    const char *const name = arguments->operands[OPERAND_TABLE];
    if (session_is_reserved(name))
        return vv_fail(err, -EPERM,
                       "tables named 'varve.' are the store's own; for files, see 'varve branch'");
    const int rc = session_find_table(s, arguments, err);
    if (rc != -ENOENT || arguments_find(arguments, &session_at_flag)) return rc;
    return vv_fail(err, rc, "there is no table '%s'; for one that has been dropped, give --at",
                   name);
}

static int run_clone(const struct arguments *arguments, vv_error *err) {
    const char *const name = arguments->operands[OPERAND_NEW_TABLE];
    struct session s = {0};
    struct varve_table *made = NULL;
    int rc = check_new_name(name, err);
    if (rc == 0) rc = session_open_store(&s, arguments, SESSION_WRITE, err);
    if (rc == 0) rc = find_original(&s, arguments, err);
    if (rc == 0) rc = varve_table_clone(s.table, name, s.as_of, &made, err);
    if (rc == -EEXIST)
        vv_error_set(err, rc, "there is a table '%s' already; choose another name", name);
    return session_close(&s, rc, err);
}

static int alter(struct session *s, const struct arguments *arguments, vv_error *err) {
    struct definition d = {0};
    int rc = definition_parse(&d, s->schema, arguments, err);
    if (rc == 0 && d.families.len == 0)
        rc = vv_fail(err, -EINVAL, "nothing to alter; give a FAMILY or --drop");
    if (rc == 0) rc = varve_table_alter(s->table, d.families.at, d.families.len, err);
    definition_free(&d);
    return rc;
}

/* Tells the user where to find what `remove` took. */
static int remove_cells(const struct session *s, int (*remove)(struct varve_table *, vv_error *),
                        vv_error *err) {
    char before[TIME_TEXT_SIZE];
    time_format(varve_now(s->db), before);
    if (remove(s->table, err) < 0) return vv_error_code(err);
    if (!s->schema->no_history)
        output_notice("while retention keeps it, --at %s reads what it held", before);
    return 0;
}

static int truncate_table(struct session *s, const struct arguments *arguments, vv_error *err) {
    (void)arguments;
    return remove_cells(s, varve_table_truncate, err);
}

static int drop(struct session *s, const struct arguments *arguments, vv_error *err) {
    (void)arguments;
    return remove_cells(s, varve_table_drop, err);
}

static int run_alter(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_WRITE, alter, err);
}

static int run_truncate(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_WRITE, truncate_table, err);
}

static int run_drop(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_WRITE, drop, err);
}

const struct command table_create_command = {
    .name = "table",
    .action = "create",
    .operands = {"TARGET", "TABLE", "FAMILY..."},
    .flags = {&split_flag, &retain_flag, &no_history_flag},
    .summary = "make a table",
    .details = "Makes a table with these column families.\n\n" FAMILY_SPEC_HELP,
    .example = "varve table create ~/work web contents:versions=3 anchor --split com --split org",
    .run = run_create,
};

const struct command table_clone_command = {
    .name = "table",
    .action = "clone",
    .operands = {"TARGET", "TABLE", "NEW"},
    .flags = {&session_at_flag},
    .summary = "make a writable copy of a table, at once",
    .details =
        "Makes the table NEW, with the families and cells of TABLE. It copies nothing, and from\n"
        "then on neither table shows the other's changes. With --at, TABLE may have been\n"
        "truncated or dropped since. Until NEW is dropped, that time is kept like a snapshot.",
    .example = "varve table clone ~/work web web-before --at 1h-ago",
    .run = run_clone,
};

const struct command table_alter_command = {
    .name = "table",
    .action = "alter",
    .operands = {"TARGET", "TABLE", "[FAMILY]..."},
    .flags = {&drop_flag},
    .summary = "add, change or drop families",
    .details =
        "Adds each FAMILY, or changes just the options given, all at once. Cells that versions\n"
        "or ttl have hidden stay hidden. For retention, see 'varve retain "
        "--help'.\n\n" FAMILY_SPEC_HELP,
    .example = "varve table alter ~/work web contents:ttl=30d language --drop anchor",
    .run = run_alter,
};

const struct command table_truncate_command = {
    .name = "table",
    .action = "truncate",
    .operands = {"TARGET", "TABLE"},
    .summary = "delete every cell of a table",
    .details =
        "Empties the table. Its past can still be read with --at, as long as it is retained.",
    .example = "varve table truncate ~/work web",
    .run = run_truncate,
};

const struct command table_drop_command = {
    .name = "table",
    .action = "drop",
    .operands = {"TARGET", "TABLE"},
    .summary = "remove a table",
    .details =
        "Frees the name. The table's past can still be read with --at, as long as it is retained.",
    .example = "varve table drop ~/work web",
    .run = run_drop,
};

/* ---- Listing and describing ---- */

static const struct flag all_flag = {"all", 0, NULL, "the store's own tables too"};
static const struct flag long_flag = {"long", 0, NULL, "a clone's parent and fork time too"};

struct clone_origin {
    const char *parent; /* NULL unless the table is a clone. */
    int64_t forked;
};

static struct clone_origin origin_of(const struct varve_table *table) {
    struct clone_origin origin = {0};
    struct varve_table *parent = NULL;
    if (varve_table_origin(table, &parent, &origin.forked))
        origin.parent = varve_table_schema(parent)->name;
    return origin;
}

static json_t *parent_json(struct clone_origin origin) {
    return origin.parent ? json_string(origin.parent) : json_null();
}

static json_t *forked_json(struct clone_origin origin) {
    return origin.parent ? output_json_time(origin.forked) : json_null();
}

/* A line with `label`, and then a clone's origin. The names of tables need no escaping. */
static int print_with_origin(const char *label, struct clone_origin origin, vv_error *err) {
    char forked[TIME_TEXT_SIZE];
    time_format(origin.forked, forked);
    printf("%s\t%s\t%s\n", label, origin.parent, forked);
    return output_check(err);
}

struct listing {
    bool shows_all;
    bool shows_origins;
    bool wants_json;
    vv_error *err;
};

static int print_name(void *context, struct varve_table *table) {
    const struct listing *const listing = context;
    const char *const name = varve_table_schema(table)->name;
    if (!listing->shows_all && session_is_reserved(name)) return 0;
    const struct clone_origin origin = origin_of(table);
    if (!listing->wants_json)
        return listing->shows_origins && origin.parent
                   ? print_with_origin(name, origin, listing->err)
                   : output_line("", name, listing->err);
    const struct output_field fields[] = {
        {"name", json_string(name)},
        {"parent", parent_json(origin)},
        {"forked", forked_json(origin)},
    };
    return output_json_line(output_json_object(fields, VV_COUNT(fields)), listing->err);
}

static int run_list(const struct arguments *arguments, vv_error *err) {
    struct listing listing = {arguments_find(arguments, &all_flag) != NULL,
                              arguments_find(arguments, &long_flag) != NULL,
                              arguments_find(arguments, &json_flag) != NULL, err};
    struct session s;
    int rc = session_open_store(&s, arguments, SESSION_READ, err);
    if (rc == 0) rc = session_pin_time(&s, arguments, err);
    if (rc == 0) rc = varve_table_list(s.db, s.as_of, print_name, &listing, err);
    return session_close(&s, rc, err);
}

struct retention {
    char policy[VARVE_RETENTION_TEXT_SIZE];
    bool is_own;
};

static struct retention retention_of(const struct session *s) {
    if (s->schema->no_history) return (struct retention){"none", true};
    struct varve_retention policy;
    struct retention retention = {.is_own = varve_retention_get_tiers(s->db, s->table, &policy)};
    struct varve_lock lock = {0};
    vv_error ignored; /* It fails only where the policy cannot be read either. */
    (void)varve_lock_get(s->db, s->table, &lock, &ignored);
    varve_retention_format(&policy, lock.age_ns, retention.policy);
    return retention;
}

static int print_json(const struct varve_schema *schema, const struct retention *retention,
                      struct clone_origin origin, vv_error *err) {
    json_t *const families = json_array();
    for (uint32_t i = 0; i < schema->family_count; i++) {
        const struct varve_family *const family = &schema->families[i];
        if (family->is_dropped || json_array_append_new(families, family_spec_json(family)) == 0)
            continue;
        json_decref(families);
        return vv_fail_memory(err);
    }
    const struct output_field fields[] = {
        {"name", json_string(schema->name)},
        {"parent", parent_json(origin)},
        {"forked", forked_json(origin)},
        {"retention", json_string(retention->policy)},
        {"retention_is_own", json_boolean(retention->is_own)},
        {"families", families},
    };
    return output_json(output_json_object(fields, VV_COUNT(fields)), err);
}

static int describe(struct session *s, const struct arguments *arguments, vv_error *err) {
    const struct retention retention = retention_of(s);
    const struct clone_origin origin = origin_of(s->table);
    if (arguments_find(arguments, &json_flag))
        return print_json(s->schema, &retention, origin, err);
    if (origin.parent && print_with_origin("origin", origin, err) < 0) return vv_error_code(err);
    printf("retention\t%s%s\n", retention.policy, retention.is_own ? "" : "\t(the store's)");
    for (uint32_t i = 0; i < s->schema->family_count; i++) {
        if (s->schema->families[i].is_dropped) continue;
        fputs("family\t", stdout);
        family_spec_print(&s->schema->families[i]);
        putchar('\n');
    }
    return 0;
}

static int run_describe(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_READ, describe, err);
}

const struct command table_list_command = {
    .name = "table",
    .action = "list",
    .operands = {"TARGET"},
    .flags = {&session_at_flag, &all_flag, &long_flag, &json_flag},
    .summary = "list the tables",
    .details = "Prints the name of each table, in order.",
    .example = "varve table list ~/work --at yesterday",
    .run = run_list,
};

const struct command table_describe_command = {
    .name = "table",
    .action = "describe",
    .operands = {"TARGET", "TABLE"},
    .flags = {&session_at_flag, &json_flag},
    .summary = "show a table's families and retention",
    .details =
        "Prints the table's present retention, and each family as 'varve table create' takes it.\n"
        "For a clone, it first prints the table that it was made from, and its fork time.",
    .example = "varve table describe ~/work web",
    .run = run_describe,
};
