#include "tools/table/family_spec.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/size.h"
#include "tools/common/output.h"
#include "tools/table/words.h"

/* A ttl is spelled as the first duration of a policy is. */

enum {
    DEFAULT_MODE = 0600,
    FULL_MODE = 0666,
};

/* Each ends with NULL. */
static const char *const units[] = {[VARVE_UNIT_MS] = "ms",
                                    [VARVE_UNIT_S] = "s",
                                    [VARVE_UNIT_US] = "us",
                                    [VARVE_UNIT_NS] = "ns",
                                    NULL};
static const char *const blooms[] = {
    [VARVE_BLOOM_ROW] = "row", [VARVE_BLOOM_NONE] = "none", [VARVE_BLOOM_COLUMN] = "rowcol", NULL};
static const char *const compressions[] = {"zstd", "none", NULL};
static const char *const truths[] = {"false", "true", NULL};

/* Returns the index of the choice. */
static int choose(const char *value, const char *const *choices, vv_error *err) {
    char list[sizeof err->msg] = "";
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(value, choices[i]) == 0) return i;
        const size_t len = strlen(list);
        snprintf(list + len, sizeof list - len, "%s%s", i ? "|" : "", choices[i]);
    }
    return vv_fail(err, -EINVAL, "choose from %s", list);
}

static int set_versions(struct varve_family *family, const char *value, vv_error *err) {
    return words_version_count(value, &family->versions, err);
}

static int set_ttl(struct varve_family *family, const char *value, vv_error *err) {
    int64_t ns = 0;
    if (duration_parse(value, &ns, err) < 0) return vv_error_code(err);
    if (ns == 0) return vv_fail(err, -EINVAL, "write a duration of a second or more, or forever");
    family->ttl_ns = ns == VARVE_FOREVER ? 0 : ns;
    return 0;
}

static int set_version_unit(struct varve_family *family, const char *value, vv_error *err) {
    const int choice = choose(value, units, err);
    if (choice >= 0) family->version_unit = (enum varve_unit)choice;
    return choice;
}

static int set_bloom(struct varve_family *family, const char *value, vv_error *err) {
    const int choice = choose(value, blooms, err);
    if (choice >= 0) family->bloom = (enum varve_bloom)choice;
    return choice;
}

static int set_compression(struct varve_family *family, const char *value, vv_error *err) {
    const int choice = choose(value, compressions, err);
    family->uncompressed = choice > 0;
    return choice;
}

static int set_in_memory(struct varve_family *family, const char *value, vv_error *err) {
    const int choice = choose(value, truths, err);
    family->in_memory = choice > 0;
    return choice;
}

static int set_block_size(struct varve_family *family, const char *value, vv_error *err) {
    uint64_t bytes = 0;
    if (size_parse(value, &bytes, err) < 0) return vv_error_code(err);
    family->block_bytes = (uint32_t)VV_MIN(bytes, UINT32_MAX); /* The store names its limit. */
    return 0;
}

/* Like a new file, it starts as the caller's. */
static struct varve_access *access_of(struct varve_family *family) {
    if (!family->access.is_set) {
        family->access = (struct varve_access){true, geteuid(), getegid(), DEFAULT_MODE};
    }
    return &family->access;
}

static int parse_id(const char *value, const char *what, uint32_t *out, vv_error *err) {
    int64_t id = 0;
    if (words_number(value, what, 0, UINT32_MAX - 1, &id, err) < 0) {
        return vv_fail(err, -EINVAL, "there is no such %s; give a name or a number", what);
    }
    *out = (uint32_t)id;
    return 0;
}

static int set_owner(struct varve_family *family, const char *value, vv_error *err) {
    const struct passwd *const user = getpwnam(value);
    if (!user) return parse_id(value, "user", &access_of(family)->owner, err);
    access_of(family)->owner = user->pw_uid;
    return 0;
}

static int set_group(struct varve_family *family, const char *value, vv_error *err) {
    const struct group *const group = getgrnam(value);
    if (!group) return parse_id(value, "group", &access_of(family)->group, err);
    access_of(family)->group = group->gr_gid;
    return 0;
}

static int set_mode(struct varve_family *family, const char *value, vv_error *err) {
    char *end = NULL;
    const unsigned long mode = strtoul(value, &end, 8);
    if (end == value || *end || (mode & ~(unsigned long)FULL_MODE)) {
        return vv_fail(err, -EINVAL, "write only read and write bits, in octal, as in 640");
    }
    access_of(family)->mode = (uint32_t)mode;
    return 0;
}

static int set_option(struct varve_family *family, const char *option, vv_error *err) {
    static const struct {
        const char *prefix;
        int (*set)(struct varve_family *family, const char *value, vv_error *err);
    } options[] = {
        {"versions=", set_versions},
        {"ttl=", set_ttl},
        {"version_unit=", set_version_unit},
        {"compression=", set_compression},
        {"bloom=", set_bloom},
        {"block_size=", set_block_size},
        {"in_memory=", set_in_memory},
        {"owner=", set_owner},
        {"group=", set_group},
        {"mode=", set_mode},
    };
    for (size_t i = 0; i < VV_COUNT(options); i++) {
        const size_t len = strlen(options[i].prefix);
        if (strncasecmp(option, options[i].prefix, len) == 0)
            return options[i].set(family, option + len, err);
    }
    return vv_fail(err, -EINVAL, "no such OPT=VALUE; see 'varve table create --help'");
}

int family_spec_parse(char *spec, const struct varve_schema *schema, struct varve_family *out,
                      vv_error *err) {
    const char *const name = strsep(&spec, ":");
    uint32_t index = 0;
    const bool exists = schema && varve_family_find(schema, name, &index, err) == 0;
    *out = exists ? schema->families[index] : (struct varve_family){.name = name};
    while (spec && *spec) {
        const char *const option = strsep(&spec, ",");
        if (set_option(out, option, err) < 0)
            return vv_wrap(err, "family '%s': '%s'", name, option);
    }
    return 0;
}

static bool has_ttl(const struct varve_family *family) {
    return family->ttl_ns != 0 && family->ttl_ns != VARVE_FOREVER;
}

void family_spec_print(const struct varve_family *family) {
    if (family->versions == VARVE_ALL_VERSIONS) {
        printf("%s:versions=all", family->name);
    } else {
        printf("%s:versions=%" PRIu32, family->name, family->versions);
    }
    const struct duration_text ttl =
        duration_format(has_ttl(family) ? family->ttl_ns : VARVE_FOREVER);
    const bool is_whole_kib = family->block_bytes % VV_KIB == 0;
    printf(",ttl=%s,version_unit=%s,compression=%s,bloom=%s,block_size=%" PRIu64 "%s,in_memory=%s",
           ttl.text, units[family->version_unit], compressions[family->uncompressed],
           blooms[family->bloom], family->block_bytes / (is_whole_kib ? VV_KIB : 1),
           is_whole_kib ? "K" : "", truths[family->in_memory]);
    const struct varve_access *const access = &family->access;
    if (!access->is_set) return;
    printf(",owner=%" PRIu32 ",group=%" PRIu32 ",mode=%03" PRIo32, access->owner, access->group,
           access->mode);
}

static json_t *number_if(bool is_set, int64_t number) {
    return is_set ? json_integer(number) : json_null();
}

json_t *family_spec_json(const struct varve_family *family) {
    const struct varve_access *const access = &family->access;
    const struct output_field fields[] = {
        {"name", json_string(family->name)},
        {"versions", number_if(family->versions != VARVE_ALL_VERSIONS, family->versions)},
        {"ttl_ns", number_if(has_ttl(family), family->ttl_ns)},
        {"version_unit", json_string(units[family->version_unit])},
        {"compression", json_string(compressions[family->uncompressed])},
        {"bloom", json_string(blooms[family->bloom])},
        {"block_size", json_integer(family->block_bytes)},
        {"in_memory", json_boolean(family->in_memory)},
        {"owner", number_if(access->is_set, access->owner)},
        {"group", number_if(access->is_set, access->group)},
        {"mode", access->is_set ? json_sprintf("%03" PRIo32, access->mode) : json_null()},
    };
    return output_json_object(fields, VV_COUNT(fields));
}
