/* How keys and versions are written as the names of files. */
#pragma once

#include "base/buf.h"
#include "base/cache.h"
#include "fs/core/fs.h"

#define TIMES_NAME ".at"
#define PREFIX_NAME ".prefix"
#define RANGE_NAME ".range"

enum name_form {
    NAME_WHOLE,
    NAME_SHORTENED, /* The key's start, "%~", and its digest in hexadecimal. */
};

enum name_form key_to_name(vv_slice key, char out[static FS_MAX_NAME + 1]);

/* Returns the name's form and appends its key. Of a shortened name, it gives the key's start and
 * its digest. Any byte may be escaped, and a leading dot need not be. -EINVAL if the name encodes
 * no key. */
int key_from_name(const char *name, struct buf *key, struct cache_key *digest);

struct cache_key key_digest(vv_slice key);

/* One put to a column. */
struct put_id {
    int64_t version;
    int64_t committed; /* 0 stands for the last put of that version. */
};

enum {
    PUT_ID_KEY_SIZE = 16
};

/* The keys of puts sort as a scan of history yields them. */
vv_slice put_id_key(struct put_id put_id, uint8_t space[static PUT_ID_KEY_SIZE]);
struct put_id put_id_of_key(vv_slice key);

int64_t automatic_version(int64_t time, enum varve_unit unit);

/* The commit time; then, unless the version is the automatic one, "_v" and that. */
void version_to_name(struct put_id put_id, enum varve_unit unit, char out[static FS_MAX_NAME + 1]);

/* Also takes a bare version. */
bool version_from_name(const char *name, enum varve_unit unit, struct put_id *out);
