#include "cluster/storage/fencing.h"

#include "base/env/object.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/metastore/membership.h"
#include "cluster/storage/parts.h"

#define OPEN_PACKS "open/"

int fencing_note_open(struct writer_id *writer, const char *file, bool is_open, vv_error *err) {
    if (!object_parse_name(OBJECT_PACK, file, &(uint64_t){0})) return 0;
    return metastore_set_number(writer, metastore_key_under(OPEN_PACKS, writer->node, file).text,
                                is_open, err);
}

int fence_file(struct pool *pool, const char *file, vv_error *err) {
    const int status = parts_take_over(pool, file, &(struct parts){0}, err);
    return status == -ENOENT ? 0 : status;
}

struct fencing {
    struct writer_id *writer;
    uint64_t node;
};

static int fence_pack(void *context, const char *pack, vv_slice value, vv_error *err) {
    (void)value;
    const struct fencing *const f = context;
    if (fence_file(f->writer->pool, pack, err) < 0) return vv_error_code(err);
    return metastore_set_number(f->writer, metastore_key_under(OPEN_PACKS, f->node, pack).text, 0,
                                err);
}

static int fence_packs(struct writer_id *writer, uint64_t node, vv_error *err) {
    return metastore_list(writer->pool, metastore_key_under(OPEN_PACKS, node, "").text, fence_pack,
                          &(struct fencing){writer, node}, err);
}

/* The metastore comes first. Otherwise the node could take the catalog lock again, or open a pack
 * that the listing has already missed. */
int fence_node(struct writer_id *writer, uint64_t node, vv_error *err) {
    if (membership_mark_fenced(writer, node, err) < 0 ||
        catalog_lock_revoke_from(writer, node, err) < 0)
        return vv_error_code(err);
    return fence_packs(writer, node, err);
}

int fence_and_remove_node(struct writer_id *writer, uint64_t node, vv_error *err) {
    if (fence_packs(writer, node, err) < 0) return vv_error_code(err);
    return membership_remove(writer, node, err);
}
