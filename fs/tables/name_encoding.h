/* How keys and versions are written as the names of files. */
#ifndef VARVE_FS_TABLES_NAME_ENCODING_H
#define VARVE_FS_TABLES_NAME_ENCODING_H

#include "base/buf.h"
#include "base/cache.h"
#include "fs/core/fs.h"

#define TIMES_NAME ".at"
#define PREFIX_NAME ".prefix"
#define RANGE_NAME ".range"

enum spelling {
    SPELLING_WHOLE,
    SPELLING_SHORTENED, /* The key's start, "%~", and its digest in hexadecimal. */
};

enum spelling key_spell(vv_slice key, char out[static FS_MAX_NAME + 1]);

/* Returns a spelling and appends the key, or of a shortened name the key's start and its digest.
 * Any byte may be escaped, and a leading dot need not be. -EINVAL if the name spells no key. */
int key_parse(const char *name, struct buf *key, struct cache_key *digest);

struct cache_key key_digest(vv_slice key);

/* One put to a column. */
struct stamp {
    int64_t version;
    int64_t committed; /* 0 stands for the last put of that version. */
};

enum {
    STAMP_KEY_SIZE = 16
};

/* The keys of stamps sort as a scan of history yields them. */
vv_slice stamp_key(struct stamp stamp, uint8_t space[static STAMP_KEY_SIZE]);
struct stamp stamp_of_key(vv_slice key);

int64_t automatic_version(int64_t time, enum varve_unit unit);

/* The commit time; then, unless the version is the automatic one, "_v" and that. */
void version_spell(struct stamp stamp, enum varve_unit unit, char out[static FS_MAX_NAME + 1]);

/* Also takes a bare version. */
bool version_parse(const char *name, enum varve_unit unit, struct stamp *out);

#endif
