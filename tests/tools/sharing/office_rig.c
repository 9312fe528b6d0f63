#include "tests/tools/sharing/office_rig.h"

#include <stdio.h>
#include <sys/stat.h>

static const char prelude[] =
    "PATH=$PWD:$PATH; cd mnt; "
    "ends() { local status=0; \"${@:2}\" 2>&1 || status=$?; test $status = $1; }; eval \"$0\"";

static const char *run_as(const char *uid, const char *groups, const char *script) {
    static struct command_result result;
    if (command_run(&result,
                    AS_USER(uid, groups, "bash", "-euo", "pipefail", "-c", prelude, script)) != 0)
        test_fail("status %d from: %s\n%s%s", result.status, script, result.out, result.err);
    return result.out;
}

const char *ann(const char *script) {
    return run_as(ANN, TEAM, script);
}

const char *bob(const char *script) {
    return run_as(BOB, TEAM, script);
}

const char *admin(const char *script) {
    return run_as("0", "0", script);
}

void office_open(void **state) {
    let_nobody_in();
    umask(022);
    cli_ok(VARVE("init", "store"));
    cli_ok(VARVE("mount", "store", "mnt", "-o", "allow_other,history_access=all"));
    cli_adopt_daemon(*state, "mnt");
    admin("chmod 755 .; install -d -m 2770 -g " TEAM " team; mkdir -m 1777 tmp; "
          "install -d -o " ANN " -g " ANN " ann");
}

void assert_owner_and_mode(const char *path, const char *expected) {
    struct stat st;
    char found[64];
    assert_sys(lstat(path, &st));
    snprintf(found, sizeof found, "%u:%u %o", st.st_uid, st.st_gid, st.st_mode & ALLPERMS);
    assert_string_equal(found, expected);
}

void assert_no_secret(const char *output) {
    if (strstr(output, "secret")) test_fail("%s", output);
}
