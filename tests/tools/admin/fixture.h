/* The stores that an earlier varve wrote, with tests/fixtures/make-store. */
#pragma once

#include "tests/tools/cli.h"

#define FIXTURES VARVE_SOURCE_DIR "/tests/fixtures/"

void fixture_unpack(const char *archive); /* Into the working directory. */

/* Mounts the rig's store, checks it, and compares its tree at three times with what was written. */
void assert_fixture_reads_whole(struct mount_rig *rig);
