/* A region's stored list of files. Replacing it commits a flush or a compaction. */
#pragma once

#include "region/catalog/region_info.h"
#include "region/catalog/schema_version.h"

/* Fails as object_save does. The names of the region's files must be durable. The manifest repeats
 * the table's schema versions only so that a lost catalog can be rebuilt. */
int manifest_save(struct env *env, const struct region *r, const struct schema_version *latest,
                  vv_error *err);

/* Loads manifests so that regions which share a file share its handle too. Start it zeroed but for
 * the file options. */
struct manifest_loader {
    const struct file_options *file_options;
    void *files; /* A tsearch tree of held files, by id. */
};

/* `schema_versions` may be NULL. Otherwise the caller frees the result with
 * schema_versions_free. */
int manifest_load(struct manifest_loader *loader, uint64_t id, struct region **out,
                  struct schema_version **schema_versions, vv_error *err);

/* The handle of a file, which the loader holds. NULL if there is no memory. */
struct sorted_file *manifest_loader_ensure_file(struct manifest_loader *loader,
                                                const struct sorted_summary *summary);
struct sorted_file *manifest_loader_find_file(const struct manifest_loader *loader,
                                              uint64_t id); /* Or NULL. */
void manifest_loader_free(struct manifest_loader *loader);
