#include "base/env/keys.h"

#include "base/cursor.h"
#include "base/env/object.h"

enum {
    SALT_BYTES = 32,
};

/* Each salt gives a new key, which seals one message. */
static struct binding binding_of(const struct cipher_key *wrapping_key) {
    return (struct binding){wrapping_key, 0, slice_of_string("varve data key")};
}

static int unwrap(vv_slice stored, vv_slice secret, struct cipher_key *data_key, vv_error *err) {
    struct cursor c = cursor_over(stored);
    const uint32_t cost = cursor_bounded(&c, KEYS_MAX_COST);
    const vv_slice salt = cursor_take(&c, SALT_BYTES);
    const vv_slice sealed = cursor_take(&c, KEY_BYTES + CIPHER_TAG_BYTES);
    if (!cursor_done(&c) || cost == 0) return vv_fail(err, -EBADMSG, "malformed key");
    struct cipher_key wrapping_key;
    if (cipher_stretch(secret, salt, cost, &wrapping_key, err) < 0) return vv_error_code(err);
    uint8_t bytes[KEY_BYTES + CIPHER_TAG_BYTES];
    memcpy(bytes, sealed.ptr, sizeof bytes);
    const struct binding binding = binding_of(&wrapping_key);
    const bool fits = cipher_open(&binding, bytes, KEY_BYTES);
    memcpy(data_key->bytes, bytes, KEY_BYTES);
    explicit_bzero(bytes, sizeof bytes);
    cipher_key_wipe(&wrapping_key);
    return fits ? 0 : vv_fail(err, -EKEYREJECTED, "the passphrase or key file is wrong");
}

struct copy {
    struct buf content;
    int status;
    vv_error err;
};

static int unlock(struct env *env, struct copy copies[KEYS_COPIES], vv_slice secret,
                  struct cipher_key *data_key, vv_error *err) {
    if (copies[0].status == -ENOENT && copies[1].status == -ENOENT) return 0;
    const bool agree = copies[0].status == 0 && copies[1].status == 0 &&
                       slice_equal(buf_slice(&copies[0].content), buf_slice(&copies[1].content));
    *err = copies[copies[0].status == -ENOENT].err;
    for (size_t i = 0; i < (agree ? 1 : KEYS_COPIES); i++) {
        if (copies[i].status < 0) continue;
        if (secret.len == 0) return vv_fail(err, -ENOKEY, "it is encrypted");
        if (unwrap(buf_slice(&copies[i].content), secret, data_key, err) < 0) continue;
        vv_error ignored; /* One copy is enough to go on with. */
        if (!agree)
            (void)object_save(env, OBJECT_KEY, KEYS_COPIES - i, &copies[i].content, &ignored);
        return 1;
    }
    if (err->code == -EMEDIUMTYPE) err->code = -EBADMSG;
    if (err->code == -EBADMSG) vv_error_prefix(err, "only a replica can bring back its keys");
    return vv_error_code(err);
}

int keys_unlock(struct env *env, vv_slice secret, struct cipher_key *data_key, vv_error *err) {
    struct copy copies[KEYS_COPIES] = {0};
    for (size_t i = 0; i < KEYS_COPIES; i++)
        copies[i].status = object_load(env, OBJECT_KEY, i + 1, &copies[i].content, &copies[i].err);
    const int status = unlock(env, copies, secret, data_key, err);
    for (size_t i = 0; i < KEYS_COPIES; i++) buf_free(&copies[i].content);
    return status;
}

int keys_save(struct env *env, vv_slice secret, uint32_t cost, const struct cipher_key *data_key,
              vv_error *err) {
    uint8_t salt[SALT_BYTES];
    env->ops->random(env, salt, sizeof salt);
    struct cipher_key wrapping_key;
    if (cipher_stretch(secret, slice_of(salt, sizeof salt), cost, &wrapping_key, err) < 0)
        return vv_error_code(err);
    struct buf content = {0};
    buf_put_varint(&content, cost);
    buf_put(&content, slice_of(salt, sizeof salt));
    uint8_t *const sealed = buf_extend(&content, KEY_BYTES + CIPHER_TAG_BYTES);
    const struct binding binding = binding_of(&wrapping_key);
    content.failed =
        !sealed || !cipher_seal(&binding, slice_of(data_key->bytes, KEY_BYTES), sealed);
    cipher_key_wipe(&wrapping_key);
    int status = 0;
    for (uint64_t id = 1; status == 0 && id <= KEYS_COPIES; id++)
        status = object_save(env, OBJECT_KEY, id, &content, err);
    buf_free(&content);
    return status;
}

int keys_remove(struct env *env, vv_error *err) {
    for (uint64_t id = 1; id <= KEYS_COPIES; id++)
        if (object_try_remove(env, OBJECT_KEY, id, err) < 0) return vv_error_code(err);
    return 0;
}

static int is_other(void *context, const char *name, uint64_t size, vv_error *err) {
    (void)context, (void)size, (void)err;
    for (uint64_t id = 1; id <= KEYS_COPIES; id++) {
        const struct object_name key = object_name(OBJECT_KEY, id);
        if (strcmp(name, key.text) == 0) return 0;
    }
    return 1;
}

int keys_are_alone(struct env *env, vv_error *err) {
    const int has_other = env->ops->list(env, is_other, NULL, err);
    return has_other < 0 ? has_other : !has_other;
}
