/* Files as a filesystem stores them, in a row each and a blob for each chunk, beside a record of
 * what each version held. Any failure fails the test. */
#pragma once

#include "base/buf.h"
#include "base/vec.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

enum {
    DOCUMENTS = 3,
    DOCUMENT_CHUNK_BYTES = 2 << 10,
    SECRET_BYTES = 24,
};

struct version {
    unsigned document;
    uint64_t row;
    int64_t time;
    uint64_t digest;
    bool is_erased;
};

/* Start it zeroed but for the first three. */
struct documents {
    struct varve *db;
    struct varve_table *table;
    struct rng rng;
    struct buf bodies[DOCUMENTS];
    uint64_t rows[DOCUMENTS];
    uint64_t last_row;
    VEC(struct version) versions;
};

enum save {
    SAVE_IN_PLACE,
    SAVE_BY_RENAME, /* Writes a new row, and then deletes the old one. */
    SAVE_BY_UNLINK, /* The same, the other way round. */
};

void documents_free(struct documents *d);

/* These two change a body, and store nothing. Its bytes do not compress. */
void document_fill(struct documents *d, unsigned document, size_t size);
void document_edit(struct documents *d, unsigned document); /* Shifts what follows the edit. */

/* A row holds its secret, and then the body. */
void document_save(struct documents *d, unsigned document, enum save how);
vv_slice document_secret(uint64_t row, uint8_t out[SECRET_BYTES]);

/* Puts references to a readable version's blobs, in its own row. */
void document_restore(struct documents *d, size_t version);

int document_erase(struct documents *d, uint64_t row); /* Returns what varve_erase does. */

/* Returns 0, or the error of the read. The bytes must be right. */
int version_read(struct varve *db, const struct version *v);
struct varve_blob version_blob(const struct documents *d, size_t version, uint32_t chunk);
bool version_is_kept(struct varve *db, const struct version *v);

/* Reads each of the first `count` versions that `db` keeps, and returns how many those are. */
size_t documents_check(const struct documents *d, struct varve *db, size_t count);
