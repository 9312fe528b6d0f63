/* Uses the varve command as a person would, in a mount_rig's folder. Any surprise fails the test.
 */
#pragma once

#include <jansson.h>

#include "tests/support/command.h"
#include "tests/support/mount_rig.h"
#include "tests/support/test.h"

enum cli_status {
    CLI_FAILED = 1,
    CLI_BAD_USAGE = 2,
    CLI_DENIED = 3,
};

/* mount_rig's fixtures, but the test runs in the rig's folder, so its paths can be "store" and
 * "mnt". */
int cli_setup(void **state);
int cli_teardown(void **state);

#define CLI_TEST(test) cmocka_unit_test_setup_teardown(test, cli_setup, cli_teardown)

#define VARVE(...) ARGV(varve_command, __VA_ARGS__)

/* Runs a program that must succeed. The result is good until the next call of anything here. */
const struct command_result *cli_ok(const char *const argv[]);

/* Likewise, and parses its output. So is the value good until the next call. */
const json_t *cli_json(const char *const argv[]);

/* These two fail the test unless the object has such a field. */
const char *string_field(const json_t *object, const char *key);
int64_t number_field(const json_t *object, const char *key);

/* Takes the daemon of a mount that was made in the background for the rig's, so that its exit
 * status counts. */
void cli_adopt_daemon(struct mount_rig *rig, const char *target);

/* Runs `varve mount store mnt`, and adopts the daemon. */
void cli_mount(struct mount_rig *rig);

/* The program must end with `status`, having printed only one line, which holds `words`, on
 * standard error. */
void assert_one_line(enum cli_status status, const char *words, const char *const argv[]);

/* The same for CLI_FAILED, and no mount or file in the rig's folder may change. A store that the
 * rig's daemon is using is exempt, since that writes when it likes. */
void assert_refused(const struct mount_rig *rig, const char *words, const char *const argv[]);

void text_write(const char *path, const char *text);
void assert_text(const char *path, const char *text);
