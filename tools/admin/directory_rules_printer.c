#include "tools/admin/directory_rules_printer.h"

#include "base/macros.h"

int directory_rules_print(const Wire__DirectoryRules *rules, vv_error *err) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && rules && i < rules->n_policies; i++) {
        const Wire__DirectoryPolicy *const policy = rules->policies[i];
        printf("             %s in /", policy->text ? policy->text : "no history");
        rc = output_text(policy->path, err);
        puts(policy->is_deleted ? ", deleted" : "");
    }
    for (size_t i = 0; rc == 0 && rules && i < rules->n_ignored; i++)
        rc = output_line("ignored      ", rules->ignored[i], err);
    return rc;
}

/* Frees both if either is NULL. */
static json_t *append(json_t *array, json_t *value) {
    if (json_array_append_new(array, value) == 0) return array;
    json_decref(array);
    return NULL;
}

json_t *directory_policies_as_json(const Wire__DirectoryRules *rules) {
    json_t *array = json_array();
    for (size_t i = 0; rules && i < rules->n_policies; i++) {
        const Wire__DirectoryPolicy *const policy = rules->policies[i];
        const struct output_field fields[] = {
            {"path", output_json_path(policy->path)},
            {"deleted", json_boolean(policy->is_deleted)},
            {"policy", policy->text ? json_string(policy->text) : json_null()},
        };
        array = append(array, output_json_object(fields, VV_COUNT(fields)));
    }
    return array;
}

json_t *ignored_as_json(const Wire__DirectoryRules *rules) {
    json_t *array = json_array();
    for (size_t i = 0; rules && i < rules->n_ignored; i++)
        array = append(array, output_json_path(rules->ignored[i]));
    return array;
}
