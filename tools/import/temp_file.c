#include "tools/import/temp_file.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/env/spill.h"

enum {
    CIPHER_BYTES = 16, /* In a key of AES-128, and in its counter. */
    PIECE_BYTES = 64 << 10,
};

struct temp_file {
    int fd;
    EVP_CIPHER_CTX *cipher; /* In counter mode, which decrypts as it encrypts. */
};

static const uint8_t first_counter[CIPHER_BYTES];

static int fail(const char *verb, vv_error *err) {
    return vv_fail_errno(err, "cannot %s a temporary file in %s (TMPDIR chooses the folder)", verb,
                         spill_temporary_dir());
}

/* ---- The stream, as fopencookie wants it ---- */

static bool apply_cipher(const struct temp_file *s, const void *in, size_t len, void *out) {
    int made = 0;
    if (EVP_EncryptUpdate(s->cipher, out, &made, in, (int)len)) return true;
    errno = EIO;
    return false;
}

static ssize_t on_read(void *cookie, char *out, size_t size) {
    const struct temp_file *const s = cookie;
    const ssize_t got = TEMP_FAILURE_RETRY(read(s->fd, out, VV_MIN(size, PIECE_BYTES)));
    return got <= 0 || apply_cipher(s, out, (size_t)got, out) ? got : -1;
}

/* Anything short of `size` is a failure. */
static ssize_t on_write(void *cookie, const char *bytes, size_t size) {
    const struct temp_file *const s = cookie;
    uint8_t piece[PIECE_BYTES];
    for (size_t done = 0, len; done < size; done += len) {
        len = VV_MIN(size - done, sizeof piece);
        if (!apply_cipher(s, bytes + done, len, piece)) return 0;
        for (size_t at = 0; at < len;) {
            const ssize_t put = TEMP_FAILURE_RETRY(write(s->fd, piece + at, len - at));
            if (put < 0) return 0;
            at += (size_t)put;
        }
    }
    return (ssize_t)size;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is glibc's. */
static int on_seek(void *cookie, off64_t *offset, int whence) {
    const struct temp_file *const s = cookie;
    errno = ESPIPE;
    if (*offset != 0 || whence != SEEK_SET || lseek(s->fd, 0, SEEK_SET) < 0) return -1;
    return EVP_EncryptInit_ex(s->cipher, NULL, NULL, NULL, first_counter) ? 0 : -1;
}

static int on_close(void *cookie) {
    struct temp_file *const s = cookie;
    if (s->fd >= 0) close(s->fd);
    EVP_CIPHER_CTX_free(s->cipher);
    free(s);
    return 0;
}

/* ---- Files ---- */

static int start(struct temp_file *s, FILE **out, vv_error *err) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/varve-XXXXXX", spill_temporary_dir());
    s->fd = mkostemp(path, O_CLOEXEC);
    if (s->fd < 0 || unlink(path) < 0) return fail("make", err);
    uint8_t key[CIPHER_BYTES];
    s->cipher = EVP_CIPHER_CTX_new();
    const bool has_key = s->cipher && RAND_bytes(key, sizeof key) == 1 &&
                         EVP_EncryptInit_ex(s->cipher, EVP_aes_128_ctr(), NULL, key, first_counter);
    OPENSSL_cleanse(key, sizeof key);
    if (!has_key) return vv_fail(err, -EIO, "cannot make a key for a temporary file");
    FILE *const file =
        fopencookie(s, "w+", (cookie_io_functions_t){on_read, on_write, on_seek, on_close});
    if (!file) return vv_fail_memory(err);
    *out = file;
    return 0;
}

int temp_file_open(FILE **out, vv_error *err) {
    struct temp_file *const s = calloc(1, sizeof *s);
    if (!s) return vv_fail_memory(err);
    const int rc = start(s, out, err);
    if (rc < 0) on_close(s);
    return rc;
}

int temp_file_write(FILE *file, vv_slice bytes, vv_error *err) {
    return fwrite(bytes.ptr, 1, bytes.len, file) == bytes.len ? 0 : fail("write", err);
}

int temp_file_rewind(FILE *file, vv_error *err) {
    return fflush(file) == 0 && fseeko(file, 0, SEEK_SET) == 0 ? 0 : fail("write", err);
}

int temp_file_read(FILE *file, void *out, size_t len, vv_error *err) {
    const size_t got = fread(out, 1, len, file);
    if (got == len) return 1;
    if (!ferror(file) && got == 0) return 0;
    if (!ferror(file)) errno = EIO;
    return fail("read", err);
}

void temp_file_close(FILE *file) {
    if (file) fclose(file);
}
