#include "cluster/cluster_key.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

enum {
    MIN_BYTES = 16,
    MAX_BYTES = 4096,
};

static void spell(const struct cipher_key *key, char out[static 2 * KEY_BYTES + 1]) {
    (void)OPENSSL_buf2hexstr_ex(out, 2 * KEY_BYTES + 1, NULL, key->bytes, KEY_BYTES, '\0');
}

static int sync_parent(const char *path) {
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    const int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int status = fd < 0 ? -1 : fsync(fd);
    if (fd >= 0) close(fd);
    return status;
}

static int make_if_missing(const char *path, vv_error *err) {
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST) return 0;
    struct cipher_key key;
    char line[2 * KEY_BYTES + 1];
    arc4random_buf(&key, sizeof key);
    spell(&key, line);
    line[sizeof line - 1] = '\n';
    const bool is_made = fd >= 0 && write(fd, line, sizeof line) == sizeof line && fsync(fd) == 0 &&
                         sync_parent(path) == 0;
    if (!is_made)
        vv_error_set(err, -EINVAL, "cannot make the cluster key %s: %s", path, strerror(errno));
    if (!is_made && fd >= 0) unlink(path);
    if (fd >= 0) close(fd);
    cipher_key_wipe(&key);
    explicit_bzero(line, sizeof line);
    return is_made ? 0 : vv_error_code(err);
}

static vv_slice trim(vv_slice text) {
    if (slice_starts_with(text, slice_of_string(TEXT_BYTE_ORDER_MARK)))
        text = slice_from(text, strlen(TEXT_BYTE_ORDER_MARK));
    while (text.len > 0 && isspace(text.ptr[0])) text = slice_from(text, 1);
    while (text.len > 0 && isspace(text.ptr[text.len - 1])) text.len--;
    return text;
}

static int derive(vv_slice secret, struct cluster_key *out, vv_error *err) {
    struct cipher_key root = {0};
    struct cipher_key password;
    const bool is_done = cipher_derive(&(struct cipher_key){0}, secret, &root, err) == 0 &&
                         cipher_derive(&root, slice_of_string("tls"), &out->for_tls, err) == 0 &&
                         cipher_derive(&root, slice_of_string("zookeeper"), &password, err) == 0;
    if (is_done) spell(&password, stpcpy(out->for_zookeeper, "varve:"));
    cipher_key_wipe(&root);
    cipher_key_wipe(&password);
    return is_done ? 0 : vv_error_code(err);
}

static int load(const char *path, uint8_t bytes[static MAX_BYTES + 1], struct cluster_key *out,
                vv_error *err) {
    const int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    size_t len = 0;
    ssize_t got = fd < 0 ? -1 : 1;
    for (; got > 0; len += (size_t)VV_MAX(got, 0))
        got = TEMP_FAILURE_RETRY(read(fd, bytes + len, MAX_BYTES + 1 - len));
    /* Not the errno, since callers would take -ENOENT to mean that the store is missing. */
    if (got < 0)
        vv_error_set(err, -EINVAL, "cannot read the cluster key %s: %s", path, strerror(errno));
    if (fd >= 0) close(fd);
    if (got < 0) return vv_error_code(err);
    const vv_slice secret = trim(slice_of(bytes, len));
    if (secret.len >= MIN_BYTES && len <= MAX_BYTES) return derive(secret, out, err);
    return vv_fail(err, -EINVAL, "the cluster key %s must have from %d to %d bytes", path,
                   MIN_BYTES, MAX_BYTES);
}

int cluster_key_load(const char *path, bool may_make, struct cluster_key *out, vv_error *err) {
    if (!path)
        return vv_fail(err, -EINVAL, "a cluster needs its key; set VARVE_CLUSTER_KEY to that file");
    if (may_make && make_if_missing(path, err) < 0) return vv_error_code(err);
    uint8_t bytes[MAX_BYTES + 1];
    const int status = load(path, bytes, out, err);
    explicit_bzero(bytes, sizeof bytes);
    return status;
}

void cluster_key_wipe(struct cluster_key *key) {
    explicit_bzero(key, sizeof *key);
}
