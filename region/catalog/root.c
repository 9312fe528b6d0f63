#include "region/catalog/root.h"

#include "base/cursor.h"
#include "base/env/keys.h"
#include "base/env/object.h"
#include "region/catalog/loss_records.h"

static int refuse_object(void *context, const char *name, uint64_t size, vv_error *err) {
    (void)context, (void)size;
    return vv_fail(err, -ENOTEMPTY,
                   "it is not a varve store, and holds other files such as '%s'; choose a missing "
                   "or empty directory",
                   name);
}

static int note_any(void *context, uint64_t id, uint64_t size, vv_error *err) {
    (void)context, (void)id, (void)size, (void)err;
    return 1;
}

/* Telling someone that their damaged store is none would invite them to delete it. */
static int explain_absence(struct env *env, vv_error *err) {
    const struct object_name name = object_name(OBJECT_ROOT, 0);
    int has_regions = object_list(env, OBJECT_MANIFEST, note_any, NULL, err);
    if (has_regions == 0) has_regions = object_list(env, OBJECT_SORTED, note_any, NULL, err);
    if (has_regions < 0) return has_regions;
    if (has_regions)
        return vv_fail(err, -EBADMSG, "its file '%s' is missing or damaged", name.text);
    const int is_blank = keys_are_alone(env, err);
    if (is_blank != 0) return is_blank < 0 ? is_blank : 0;
    return env->ops->list(env, refuse_object, NULL, err);
}

static int decode(vv_slice content, struct root *out, vv_error *err) {
    struct cursor c = cursor_over(content);
    out->created = clock_time_get(&c);
    out->catalog = cursor_u64(&c);
    out->flushed = clock_time_get(&c);
    out->copied = clock_time_get(&c);
    out->clock = clock_state_get(&c);
    features_get(&c, &out->features);
    if (!cursor_done(&c)) return vv_fail(err, -EBADMSG, "malformed root");
    return features_allow(&out->features, USE_READING, err) < 0 ? vv_error_code(err) : 1;
}

int root_load(struct env *env, struct root *out, vv_error *err) {
    struct buf content = {0};
    int status = object_load(env, OBJECT_ROOT, 0, &content, err);
    if (status == 0)
        status = decode(buf_slice(&content), out, err);
    else if (status == -ENOENT || status == -EMEDIUMTYPE || status == -EISDIR)
        status = explain_absence(env, err);
    buf_free(&content);
    return status;
}

int root_save(struct env *env, const struct root *root, vv_error *err) {
    struct buf content = {0};
    buf_put_u64(&content, (uint64_t)root->created);
    buf_put_u64(&content, root->catalog);
    buf_put_u64(&content, (uint64_t)root->flushed);
    buf_put_u64(&content, (uint64_t)root->copied);
    clock_state_put(&content, &root->clock);
    features_put(&content, &root->features);
    const int status =
        object_save_in_format(env, OBJECT_ROOT, 0, features_format(&root->features), &content, err);
    buf_free(&content);
    return status;
}

int root_add_feature(struct env *env, enum feature feature, vv_error *err) {
    struct root root = {0};
    const int found = root_load(env, &root, err);
    if (found <= 0) return found < 0 ? found : vv_fail(err, -EBADMSG, "the root is missing");
    if (features_have(&root.features, feature)) return 0;
    features_add(&root.features, feature);
    return root_save(env, &root, err);
}

int root_save_losses(struct env *env, struct root *root, struct loss_records *losses,
                     vv_error *err) {
    if (loss_records_have_blocks(losses) && !features_have(&root->features, FEATURE_EXACT_LOSSES)) {
        features_add(&root->features, FEATURE_EXACT_LOSSES);
        if (root_save(env, root, err) < 0) return vv_error_code(err);
    }
    return loss_records_save(env, losses, err);
}
