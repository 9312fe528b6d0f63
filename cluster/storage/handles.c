#include "cluster/storage/handles.h"

#include <stdlib.h>

#include "base/env/object.h"

struct handle {
    struct env_file file;
    struct object_file *object_file; /* NULL if the bytes follow. */
    size_t size;
    uint8_t bytes[];
};

enum residence residence_of(const char *name) {
    static const enum residence by_kind[] = {
        [OBJECT_ROOT] = ON_METASTORE,     [OBJECT_LOG_LIST] = ON_METASTORE_WITH_LOG,
        [OBJECT_ERASURES] = ON_METASTORE, [OBJECT_LOSS_RECORDS] = ON_METASTORE,
        [OBJECT_ORIGIN] = ON_METASTORE,   [OBJECT_RULES] = ON_METASTORE,
        [OBJECT_KEY] = ON_METASTORE,      [OBJECT_LOG] = IN_LOG,
        [OBJECT_MANIFEST] = ON_METASTORE, [OBJECT_SORTED] = IN_SORTED_FILE,
        [OBJECT_PACK] = IN_OTHER_FILE,    [OBJECT_PACK_INDEX] = IN_OTHER_FILE,
    };
    for (enum object_kind kind = 0; kind < VV_COUNT(by_kind); kind++)
        if (object_parse_name(kind, name, &(uint64_t){0})) return by_kind[kind];
    return IN_OTHER_FILE;
}

bool residence_is_private(const char *name) {
    return strchr(name, '/') != NULL;
}

static struct handle *handle_of(struct env_file *file) {
    return VV_CONTAINER(file, struct handle, file);
}

int handle_of_bytes(struct env *env, vv_slice bytes, struct env_file **out, uint64_t *size,
                    vv_error *err) {
    struct handle *const h = malloc(sizeof *h + bytes.len);
    if (!h) return vv_fail_memory(err);
    *h = (struct handle){.file.env = env, .size = bytes.len};
    (void)slice_copy_to(&(uint8_t *){h->bytes}, bytes);
    *out = &h->file;
    *size = bytes.len;
    return 0;
}

int handle_of_object_file(struct env *env, struct object_file *object_file, struct env_file **out,
                          vv_error *err) {
    struct handle *const h = object_file ? malloc(sizeof *h) : NULL;
    if (!h) {
        if (object_file) object_file_close(object_file);
        return vv_fail_memory(err);
    }
    *h = (struct handle){.file.env = env, .object_file = object_file};
    *out = &h->file;
    return 0;
}

struct object_file *handle_object_file(struct env_file *file) {
    return handle_of(file)->object_file;
}

int handle_append(struct env_file *file, vv_slice data, vv_error *err) {
    return object_file_append(handle_of(file)->object_file, data, err);
}

int handle_read(struct env_file *file, uint64_t offset, void *out, size_t len, vv_error *err) {
    const struct handle *const h = handle_of(file);
    if (h->object_file) return object_file_read(h->object_file, offset, out, len, err);
    if (offset > h->size || len > h->size - offset)
        return vv_fail(err, -EBADMSG, "an object on the board is cut short");
    (void)slice_copy_to(&(uint8_t *){out}, slice_of(h->bytes + offset, len));
    return 0;
}

int handle_sync(struct env_file *file, vv_error *err) {
    return handle_of(file)->object_file ? object_file_sync(handle_of(file)->object_file, err) : 0;
}

void handle_close(struct env_file *file) {
    if (handle_of(file)->object_file) object_file_close(handle_of(file)->object_file);
    free(handle_of(file));
}

/* Ceph answers a creation or a removal only once it is durable. */
int handle_sync_names(struct env *env, vv_error *err) {
    (void)env, (void)err;
    return 0;
}
