/* Row keys, made of columns. docs/reference/import.md has the spelling. */
#pragma once

#include "base/buf.h"
#include "tools/import/dates.h"

enum {
    KEY_MAX_PARTS = 16
};

struct key_part {
    vv_slice column;
    uint32_t width; /* In digits, or 0. */
    bool is_reversed;
    bool is_domain;
};

struct key_recipe {
    struct key_part parts[KEY_MAX_PARTS];
    size_t count;
    uint8_t separator;
};

/* Adds the parts of "COLUMN[:HOW]...[,...]", which it borrows. */
int key_recipe_add(struct key_recipe *recipe, const char *word, vv_error *err);

/* Replaces `out` by the key of one value for each part. */
int key_make(const struct key_recipe *recipe, const vv_slice *values, struct date_style *dates,
             struct buf *out, vv_error *err);
