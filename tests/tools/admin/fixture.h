/* The stores that an earlier varve wrote, with tests/fixtures/make-store. */
#ifndef VARVE_TESTS_TOOLS_ADMIN_FIXTURE_H
#define VARVE_TESTS_TOOLS_ADMIN_FIXTURE_H

#include "tests/tools/cli.h"

#define FIXTURES VARVE_SOURCE_DIR "/tests/fixtures/"

void fixture_unpack(const char *archive); /* Into the working directory. */

/* Mounts the rig's store, checks it, and compares its tree at three times with what was written. */
void assert_fixture_reads_whole(struct mount_rig *rig);

#endif
