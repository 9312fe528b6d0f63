#include "tools/common/secret.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <termios.h>
#include <unistd.h>

#include "fuse/daemon/requests/store_open.h"

static char chosen_file[PATH_MAX];
static bool has_stopped_asking;
static struct secret held;

int secret_choose_file(const char *path, vv_error *err) {
    if (*path && snprintf(chosen_file, sizeof chosen_file, "%s", path) < PATH_MAX) return 0;
    return vv_fail(err, -EINVAL, "a key file's path has from 1 to %d bytes", PATH_MAX - 1);
}

const char *secret_file(void) {
    const char *const path = *chosen_file ? chosen_file : getenv("VARVE_KEY_FILE");
    return path && *path ? path : NULL;
}

void secret_stop_asking(void) {
    has_stopped_asking = true;
}

static bool may_ask(void) {
    return !has_stopped_asking && isatty(STDIN_FILENO);
}

/* A core would hold the secret, the keys, and whatever has been decrypted. Children inherit it. */
static int shield_memory(vv_error *err) {
    return prctl(PR_SET_DUMPABLE, 0) < 0 ? vv_fail_errno(err, "turn off core dumps") : 0;
}

static void drop_last(struct secret *secret, char byte) {
    secret->len -= secret->len > 0 && secret->bytes[secret->len - 1] == byte;
}

/* Not through stdio, which would leave a copy in its buffer. */
static int read_file(const char *path, struct secret *out, vv_error *err) {
    if (shield_memory(err) < 0) return vv_error_code(err);
    const int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : 1;
    for (out->len = 0; got > 0; out->len += (size_t)VV_MAX(got, 0)) {
        got = TEMP_FAILURE_RETRY(read(fd, out->bytes + out->len, sizeof out->bytes - out->len));
    }
    int rc = got < 0 ? vv_fail_errno(err, "cannot read the key file %s", path) : 0;
    if (fd >= 0) close(fd);
    if (out->len > 0 && out->bytes[out->len - 1] == '\n') {
        out->len--;
        drop_last(out, '\r');
    }
    if (rc == 0 && (out->len == 0 || out->len > SECRET_MAX_BYTES)) {
        rc = vv_fail(err, -EINVAL, "the key file %s is %s; it must have from 1 to %d bytes", path,
                     out->len ? "too long" : "empty", SECRET_MAX_BYTES);
    }
    if (rc == 0) return 0;
    secret_wipe(out);
    /* Callers would take an -ENOENT or -EACCES to be about the store. */
    return err->code = -EINVAL;
}

static int ask(const char *prompt, struct secret *out, vv_error *err) {
    if (shield_memory(err) < 0) return vv_error_code(err);
    /* OpenSSL turns the echo off only after the prompt, too late for one who types at once. */
    struct termios usual;
    if (tcgetattr(STDIN_FILENO, &usual) < 0) return vv_fail_errno(err, "ask for a passphrase");
    struct termios quiet = usual;
    quiet.c_lflag &= ~(tcflag_t)ECHO;
    const bool has_answer = tcsetattr(STDIN_FILENO, TCSANOW, &quiet) == 0 &&
                            EVP_read_pw_string(out->bytes, SECRET_MAX_BYTES, prompt, false) == 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    out->len = has_answer ? strlen(out->bytes) : 0;
    return out->len > 0 ? 0 : vv_fail(err, -EINVAL, "no passphrase was typed");
}

int secret_read_new(const char *file, const char *flag, struct secret *out, vv_error *err) {
    if (file) return read_file(file, out, err);
    if (!may_ask()) {
        return vv_fail(err, -EINVAL, "there is no terminal to ask for a new passphrase; give %s",
                       flag);
    }
    struct secret again;
    int rc = ask("New passphrase: ", out, err);
    if (rc == 0) rc = ask("The same again: ", &again, err);
    if (rc == 0 && !slice_equal(secret_slice(out), secret_slice(&again))) {
        rc = vv_fail(err, -EINVAL, "the two passphrases differ; nothing was changed");
    }
    secret_wipe(&again);
    return rc;
}

int secret_for_encrypted_store(vv_slice *out, vv_error *err) {
    int rc = 0;
    if (held.len == 0 && secret_file()) {
        rc = read_file(secret_file(), &held, err);
    } else if (held.len == 0 && may_ask()) {
        rc = ask("Passphrase: ", &held, err);
    }
    *out = secret_slice(&held);
    return rc;
}

int secret_for_store(const char *store, vv_slice *out, vv_error *err) {
    const bool would_ask = held.len == 0 && !secret_file() && may_ask();
    if (!would_ask || store_is_encrypted(store)) return secret_for_encrypted_store(out, err);
    *out = SLICE_EMPTY;
    return 0;
}

int secret_for_new_store(vv_slice *out, vv_error *err) {
    const int rc = secret_read_new(secret_file(), "--key-file", &held, err);
    *out = secret_slice(&held);
    return rc;
}

void secret_forget(void) {
    secret_wipe(&held);
}

void secret_wipe(struct secret *secret) {
    explicit_bzero(secret, sizeof *secret);
}
