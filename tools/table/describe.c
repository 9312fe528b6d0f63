/* The commands that show which tables there are, and their settings. */
#include "tools/commands.h"
#include "tools/common/output.h"
#include "tools/table/family_spec.h"
#include "tools/table/session.h"

static const struct flag all_flag = {"all", 0, NULL, "the store's own tables too"};

struct listing {
    bool shows_all;
    vv_error *err;
};

static int print_name(void *context, struct varve_table *table) {
    const struct listing *const listing = context;
    const char *const name = varve_table_schema(table)->name;
    return listing->shows_all || !session_is_reserved(name) ? output_line("", name, listing->err)
                                                            : 0;
}

static int run_list(const struct arguments *arguments, vv_error *err) {
    struct listing listing = {arguments_find(arguments, &all_flag) != NULL, err};
    struct session s;
    int rc = session_open_store(&s, arguments, SESSION_READ, err);
    if (rc == 0) rc = session_hold_time(&s, arguments, err);
    if (rc == 0) rc = varve_table_list(s.db, s.as_of, print_name, &listing, err);
    return session_close(&s, rc, err);
}

struct retention {
    char policy[VARVE_POLICY_TEXT_SIZE];
    bool is_own;
};

static struct retention retention_of(const struct session *s) {
    if (s->schema->no_history) return (struct retention){"none", true};
    struct varve_policy policy;
    struct retention retention = {.is_own = varve_retention_get(s->db, s->table, &policy)};
    varve_policy_format(&policy, retention.policy);
    return retention;
}

static int print_json(const struct varve_schema *schema, const struct retention *retention,
                      vv_error *err) {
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
        {"retention", json_string(retention->policy)},
        {"retention_is_own", json_boolean(retention->is_own)},
        {"families", families},
    };
    return output_json(output_json_object(fields, VV_COUNT(fields)), err);
}

static int describe(struct session *s, const struct arguments *arguments, vv_error *err) {
    const struct retention retention = retention_of(s);
    if (arguments_find(arguments, &json_flag)) return print_json(s->schema, &retention, err);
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
    .flags = {&session_at_flag, &all_flag},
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
        "Prints the table's present retention, and each family as 'varve table create' takes it.",
    .example = "varve table describe ~/work web",
    .run = run_describe,
};
