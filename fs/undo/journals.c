#include "fs/undo/journals.h"

#include "fs/core/chunks.h"

const char *const *journals_of(const struct rows *rows, const struct inode_version *file) {
    static const char magic[] = "SQLite format 3";
    static const char *const suffixes[] = {"-journal", "-wal", "-shm", NULL};
    static const char *const none[] = {NULL};
    uint8_t head[sizeof magic];
    vv_error ignored; /* A damaged file is the very one that needs restoring. */
    const bool is_database = S_ISREG(file->attr.mode) && file->attr.size >= sizeof head &&
                             chunks_read(rows, (struct fs_ref){file->attr.id, file->as_of},
                                         (struct span){0, sizeof head}, head, &ignored) == 0 &&
                             memcmp(head, magic, sizeof magic) == 0;
    return is_database ? suffixes : none;
}
