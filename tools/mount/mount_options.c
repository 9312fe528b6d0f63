#include "tools/mount/mount_options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/buf.h"
#include "base/size.h"
#include "tools/common/secret.h"
#include "tools/common/settings.h"

const struct flag options_flag = {"options", 'o', "OPT,...", "mount options"};

static char *end_list(struct buf *list) {
    buf_put_u8(list, '\0');
    if (list->failed) buf_free(list);
    return (char *)list->ptr;
}

char *mount_options_join(const char *first, const struct arguments *arguments) {
    struct buf list = {0};
    buf_put(&list, slice_of_string(first));
    for (size_t i = 0; i < arguments->flags.len; i++) {
        if (arguments->flags.at[i].flag != &options_flag) continue;
        if (list.len > 0) buf_put_u8(&list, ',');
        buf_put(&list, slice_of_string(arguments->flags.at[i].value));
    }
    return end_list(&list);
}

char *mount_options_respell_privileges(const char *list, enum privileges_spelling how) {
    struct buf out = {0};
    for (const char *rest = list; *rest; rest += *rest == ',') {
        const vv_slice option = slice_of(rest, strcspn(rest, ","));
        rest += option.len;
        const bool grants = slice_equal(option, slice_of_string("suid")) ||
                            slice_equal(option, slice_of_string("dev"));
        if (grants && how == PRIVILEGES_FROM_FSTAB) continue;
        if (out.len > 0) buf_put_u8(&out, ',');
        if (grants) buf_put(&out, slice_of_string("allow_"));
        buf_put(&out, option);
    }
    return end_list(&out);
}

/* The value if `option` is "name=value", "" if it is just "name", and otherwise NULL. */
static const char *value_of(const char *option, const char *name) {
    const size_t len = strlen(name);
    if (strncmp(option, name, len) != 0) return NULL;
    if (option[len] == '=') return option + len + 1;
    return option[len] ? NULL : "";
}

static int parse_level(const char *text, int32_t *level, vv_error *err) {
    char *rest = NULL;
    const long number = strtol(text, &rest, 10);
    if (!isdigit((unsigned char)*text) || *rest || number > VARVE_MAX_COMPRESS_LEVEL) {
        return vv_fail(err, -EINVAL, "not a level; choose from 0, for no compression, to %d",
                       VARVE_MAX_COMPRESS_LEVEL);
    }
    *level = number == 0 ? VARVE_NO_COMPRESSION : (int32_t)number;
    return 0;
}

static int apply(const char *option, bool is_cluster, struct varve_options *store,
                 struct mount *mount, vv_error *err) {
    for (enum setting s = 0; is_cluster && s < SETTINGS; s++) {
        const char *const value = value_of(option, setting_option(s));
        if (!value) continue;
        return setting_choose(s, value, err) < 0 ? vv_wrap(err, "mount option '%s'", option) : 0;
    }
    const char *const key_file = value_of(option, "key_file");
    if (key_file) return secret_choose_file(key_file, err);
    const char *const cache = value_of(option, "cache");
    const char *const region_size = value_of(option, "region_size");
    const char *const compress = value_of(option, "compress");
    if (!cache && !region_size && !compress) return mount_add_option(mount, option, err);
    if ((cache && size_parse(cache, &store->cache_bytes, err) < 0) ||
        (region_size && size_parse(region_size, &store->region_bytes, err) < 0) ||
        (compress && parse_level(compress, &store->compress_level, err) < 0)) {
        return vv_wrap(err, "mount option '%s'", option);
    }
    return 0;
}

int mount_options_apply(const char *list, bool is_cluster, struct varve_options *store,
                        struct mount *mount, vv_error *err) {
    char *const copy = strdup(list);
    if (!copy) return vv_fail_memory(err);
    int rc = 0;
    for (char *rest = copy; rest && rc == 0;) {
        const char *const option = strsep(&rest, ",");
        if (*option) rc = apply(option, is_cluster, store, mount, err);
    }
    free(copy);
    return rc;
}
