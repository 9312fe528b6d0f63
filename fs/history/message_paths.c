#include "fs/history/message_paths.h"

#include <stdio.h>
#include <string.h>

#include "base/env/mount_table.h"
#include "fs/history/paths.h"

static _Thread_local const struct message_base *current;

const struct message_base *message_base_set(const struct message_base *base) {
    const struct message_base *const previous = current;
    current = base;
    return previous;
}

static void append(struct message_path *path, const char *part) {
    const size_t len = strlen(path->text);
    const bool needs_slash = len > 0 && *part && path->text[len - 1] != '/';
    (void)snprintf(path->text + len, sizeof path->text - len, "%s%s", needs_slash ? "/" : "", part);
}

struct message_path message_path_in(const char *branch, const char *path) {
    struct message_path whole = {""};
    if (branch && *branch) {
        append(&whole, MOUNT_BRANCHES_DIR);
        append(&whole, branch);
    }
    append(&whole, path);
    const struct message_base base = current ? *current : (struct message_base){"/", "", "", NULL};
    const bool is_shown = fs_path_is_within(whole.text, base.shown);
    const char *const rest = whole.text + (is_shown ? strlen(base.shown) : 0);
    struct message_path out = {""};
    append(&out, is_shown ? base.dir : base.store);
    append(&out, rest + (*rest == '/'));
    return out;
}

struct message_path message_path(const char *path) {
    return message_path_in(current ? current->branch : NULL, path);
}
