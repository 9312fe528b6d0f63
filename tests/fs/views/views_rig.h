/* What the tests of the past on a real mount share. All work in the mount, as mounted.h's do. */
#pragma once

#include "base/vec.h"
#include "tests/fs/core/mounted.h"
#include "tests/support/command.h"

#define VARVE_OK(...) assert_command_ok(ARGV(varve_command, __VA_ARGS__))

/* A directory's names but "." and "..", sorted. */
struct names {
    VEC(char *) all;
};

struct names names_in(const char *dir);
void names_free(struct names *names);
size_t count_names(const char *dir);

/* The names, or the contents of the files, joined by spaces. */
struct path names_joined(const char *dir);
struct path contents_joined(const char *dir);

struct path link_target(const char *link);

/* ".snapshots/" and the printed form of the present, with every write that has returned. */
struct path view_of_present(void);

/* Removes every time that nothing holds. */
void thin_everything(const struct mount_rig *rig);
