/* libfuse's low-level API, at the oldest version that we build on. */
#pragma once

#define FUSE_USE_VERSION 314
#include <fuse_lowlevel.h>
