#include "fuse/kernel/options.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/env/mount_table.h"
#include "fs/views/time_text.h"
#include "fuse/kernel/libfuse.h"

#define AT_PREFIX "at="
#define AT_DATE_PREFIX "at_date=" /* Passed to the daemon, and not for users. */
#define UNIX_TIME_SIZE sizeof "@18446744073.709551615"

/* mount(2)'s flags, with the words that set and clear each. */
static const struct {
    unsigned long flag;
    const char *on;
    const char *off;
} switches[] = {
    {MS_RDONLY, "ro", "rw"},     {MS_NOEXEC, "noexec", "exec"}, {MS_SYNCHRONOUS, "sync", "async"},
    {MS_DIRSYNC, "dirsync", ""}, {MS_REMOUNT, "remount", ""},
};

/* The flags that are on unless someone asks otherwise. */
static const struct {
    unsigned long flag;
    const char *on;
    const char *off;
    const char *waiver;
} safeguards[] = {
    {MS_NOSUID, "nosuid", "suid", "allow_suid"},
    {MS_NODEV, "nodev", "dev", "allow_dev"},
};

/* The lists from here on hold patterns. */
static const char *const for_libfuse[] = {
    "allow_other",  "allow_root",    "auto_unmount",   "context=?*",
    "fscontext=?*", "defcontext=?*", "rootcontext=?*", NULL};

static const char *const for_mount_8[] = {"defaults", "auto",      "noauto",  "nofail", "_netdev",
                                          "user",     "user=*",    "users",   "nouser", "owner",
                                          "group",    "comment=*", "[xX]-?*", NULL};

/* No read changes an access time, so every mount is noatime, whichever of these it is given. */
static const char *const about_access_times[] = {
    "atime",       "noatime",       "diratime", "nodiratime", "relatime", "norelatime",
    "strictatime", "nostrictatime", "lazytime", "nolazytime", NULL};

/* mount(8) copies the ids from the mount table when it remounts. */
static const char *const always_in_force[] = {"default_permissions", "user_id=*", "group_id=*",
                                              "seclabel", NULL};

static bool is_among(const char *const *patterns, const char *option) {
    while (*patterns && fnmatch(*patterns, option, 0) != 0) patterns++;
    return *patterns != NULL;
}

static int append(struct kernel_options *o, const char *option, vv_error *err) {
    return fuse_opt_add_opt_escaped(&o->list, option) < 0 ? vv_fail_memory(err) : 0;
}

static bool flip_switch(struct kernel_options *o, const char *option) {
    for (size_t i = 0; i < VV_COUNT(switches); i++) {
        if (strcmp(option, switches[i].on) == 0)
            o->flags |= switches[i].flag;
        else if (*option && strcmp(option, switches[i].off) == 0)
            o->flags &= ~switches[i].flag;
        else
            continue;
        return true;
    }
    return false;
}

/* "nosuid" beats "allow_suid" in either order, because mount(8) puts the kernel's options first. */
static bool set_safeguard(struct kernel_options *o, const char *option) {
    for (size_t i = 0; i < VV_COUNT(safeguards); i++) {
        const unsigned long flag = safeguards[i].flag;
        const bool is_off = strcmp(option, safeguards[i].off) == 0;
        if (strcmp(option, safeguards[i].on) == 0)
            o->demanded |= flag;
        else if (is_off || strcmp(option, safeguards[i].waiver) == 0)
            o->waived |= flag;
        else
            continue;
        if (is_off) o->demanded &= ~flag;
        o->flags = (o->flags | flag) & ~(o->waived & ~o->demanded);
        return true;
    }
    return false;
}

static const char *after(const char *prefix, const char *option) {
    return strncmp(option, prefix, strlen(prefix)) == 0 ? option + strlen(prefix) : NULL;
}

static int replace(char **field, const char *text, vv_error *err) {
    free(*field);
    *field = text ? strdup(text) : NULL;
    return *field || !text ? 0 : vv_fail_memory(err);
}

/* The daemon's time zone may not be ours, so it gets a date as Unix time. But only the daemon knows
 * whether a snapshot has such a name as "today", and for that it gets both. */
static int set_time(struct kernel_options *o, const char *text, vv_error *err) {
    vv_error no_name;
    const bool may_be_name = snapshot_name_check(text, &no_name) == 0;
    struct parsed_time parsed;
    const int is_time = time_parse(text, time_system_now(), &parsed, err);
    if (is_time <= 0 && !may_be_name) {
        if (is_time == 0) *err = no_name;
        return vv_wrap(err, "mount option 'at=%s'", text);
    }
    char unix_time[UNIX_TIME_SIZE];
    const char *date = NULL;
    if (is_time > 0 && (parsed.kind == TIME_ABSOLUTE || parsed.kind == TIME_RECURRING) &&
        !time_is_canonical(text, parsed.ns) && !time_is_bare_word(text)) {
        const uint64_t ns = (uint64_t)parsed.ns;
        (void)snprintf(unix_time, sizeof unix_time, "@%" PRIu64 ".%09" PRIu64, ns / VV_NS_PER_S,
                       ns % VV_NS_PER_S);
        date = unix_time;
    }
    if (replace(&o->at, date && !may_be_name ? date : text, err) < 0) return vv_error_code(err);
    return replace(&o->at_date, may_be_name ? date : NULL, err);
}

static int set_history_access(struct kernel_options *o, const char *who, vv_error *err) {
    o->has_history_access = true;
    o->is_history_shared = strcmp(who, "all") == 0;
    if (o->is_history_shared || strcmp(who, "owner") == 0) return 0;
    return vv_fail(err, -EINVAL, "mount option 'history_access=%s': choose owner or all", who);
}

static int set_branch(struct kernel_options *o, const char *name, vv_error *err) {
    if (branch_check_name(name, err) < 0) return vv_wrap(err, "mount option 'branch=%s'", name);
    return replace(&o->branch, name, err);
}

static int apply(struct kernel_options *o, const char *option, vv_error *err) {
    const char *const who = after("history_access=", option);
    if (who) return set_history_access(o, who, err);
    const char *const branch = after("branch=", option);
    if (branch) return set_branch(o, branch, err);
    if (strcmp(option, "readdir32") == 0) {
        o->has_only_short_offsets = o->needs_session = true;
        return 0;
    }
    const char *const date = after(AT_DATE_PREFIX, option);
    if (date) return replace(&o->at_date, date, err);
    if (set_safeguard(o, option)) return 0;
    if (flip_switch(o, option)) return append(o, option, err);
    if (is_among(for_libfuse, option)) {
        *(strcmp(option, "allow_other") == 0 ? &o->allows_others : &o->needs_session) = true;
        return append(o, option, err);
    }
    if (is_among(for_mount_8, option) || is_among(about_access_times, option) ||
        is_among(always_in_force, option))
        return 0;
    return vv_fail(err, -EINVAL, "unknown mount option '%s'; see 'varve mount --help'", option);
}

static int pass_on(struct kernel_options *o, const char *prefix, const char *value, vv_error *err) {
    char *option = NULL;
    if (asprintf(&option, "%s%s", prefix, value) < 0) return vv_fail_memory(err);
    const int rc = fuse_opt_add_opt(&o->given, option) < 0 ? vv_fail_memory(err) : 0;
    free(option);
    return rc;
}

int kernel_options_add(struct kernel_options *o, const char *option, vv_error *err) {
    const char *const time = after(AT_PREFIX, option);
    if ((time ? set_time(o, time, err) : apply(o, option, err)) < 0) return vv_error_code(err);
    if (o->at) o->flags |= MS_RDONLY; /* mount(8) adds "rw" unasked. */
    if (!time) return pass_on(o, "", option, err);
    if (pass_on(o, AT_PREFIX, o->at, err) < 0) return vv_error_code(err);
    return o->at_date ? pass_on(o, AT_DATE_PREFIX, o->at_date, err) : 0;
}

struct view_rules kernel_options_view_rules(const struct kernel_options *o, int64_t time) {
    return (struct view_rules){.time = time,
                               .is_shared = o->is_history_shared,
                               .hide_setid = !(o->flags & MS_NOSUID),
                               .hide_devices = !(o->flags & MS_NODEV)};
}

int kernel_options_finish(struct kernel_options *o, const char *store, vv_error *err) {
    /* A command must know the branch from the mount table, also when the daemon has died. */
    char source[sizeof "fsname=/" MOUNT_BRANCHES_DIR "/" + PATH_MAX + FS_MAX_BRANCH_NAME];
    (void)snprintf(source, sizeof source, "fsname=%s%s%s", store,
                   o->branch ? "/" MOUNT_BRANCHES_DIR "/" : "", o->branch ? o->branch : "");
    if (append(o, source, err) < 0 || append(o, "subtype=" MOUNT_SUBTYPE, err) < 0 ||
        (o->at && append(o, "ro", err) < 0))
        return vv_error_code(err);
    for (size_t i = 0; i < VV_COUNT(safeguards); i++)
        if (append(o, o->flags & safeguards[i].flag ? safeguards[i].on : safeguards[i].off, err) <
            0)
            return vv_error_code(err);
    return append(o, "noatime", err) < 0 ? vv_error_code(err)
                                         : append(o, "default_permissions", err);
}

void kernel_options_free(struct kernel_options *o) {
    free(o->list);
    free(o->given);
    free(o->at);
    free(o->at_date);
    free(o->branch);
}
