/* Stored files of any content, with sound checksums.
 *
 * A recipe is one frame after another: u8 tag, u8 codec, if that is not 0 u16 size when unpacked,
 * u16 size, payload. A payload that is cut short is the rest of the recipe. */
#pragma once

#include "base/env/object.h"

struct stored_file {
    enum object_kind kind;
    uint64_t id;
};

/* Appends the recipe of a file as it is. Its last frame takes the rest, and so may grow. */
void forgery_describe(struct env *env, struct stored_file file, struct buf *recipe);

/* Makes or replaces the file. */
void forgery_save(struct env *env, struct stored_file file, vv_slice recipe);
