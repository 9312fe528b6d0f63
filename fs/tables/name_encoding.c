#include "fs/tables/name_encoding.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/endian.h"
#include "fs/views/time_text.h"

#define EMPTY_NAME "%"
#define DIGEST_MARK "%~"
#define VERSION_MARK "_v"

enum {
    ESCAPE_LEN = sizeof "%2F" - 1,
    DIGEST_BYTES = sizeof(struct cache_key),
    MAX_START_LEN = FS_MAX_NAME - (sizeof DIGEST_MARK - 1) - 2 * (size_t)DIGEST_BYTES,
    MAX_UTF8_TAIL = 3,
};

/* ---- Keys ---- */

/* Writes as many of the key's bytes as fit in `room` characters, and returns how many. */
static size_t escape(vv_slice key, size_t room, char *out) {
    size_t taken = 0;
    for (const char *const end = out + room; taken < key.len; taken++) {
        const uint8_t byte = key.ptr[taken];
        const bool is_plain = byte != '/' && byte != 0 && byte != '%' && (byte != '.' || taken > 0);
        if (end - out < (is_plain ? 1 : ESCAPE_LEN)) break;
        if (is_plain)
            *out++ = (char)byte;
        else
            out += snprintf(out, ESCAPE_LEN + 1, "%%%02X", byte);
    }
    *out = '\0';
    return taken;
}

static struct cache_key digest_of(const uint8_t bytes[static DIGEST_BYTES]) {
    return (struct cache_key){load_u64(bytes), load_u64(bytes + sizeof(uint64_t))};
}

struct cache_key key_digest(vv_slice key) {
    uint8_t bytes[SHA256_DIGEST_LENGTH];
    return digest_of(SHA256(key.ptr, key.len, bytes));
}

static bool continues_character(uint8_t byte) {
    return (byte & 0xc0) == 0x80;
}

enum name_form key_to_name(vv_slice key, char out[static FS_MAX_NAME + 1]) {
    if (escape(key, FS_MAX_NAME, out) == key.len) {
        if (key.len == 0) memcpy(out, EMPTY_NAME, sizeof EMPTY_NAME);
        return NAME_WHOLE;
    }
    size_t start = escape(key, MAX_START_LEN, out);
    for (int i = 0; i < MAX_UTF8_TAIL && continues_character(key.ptr[start]); i++) start--;
    (void)escape(slice_of(key.ptr, start), MAX_START_LEN, out);
    const size_t len = strlen(out);
    const struct cache_key digest = key_digest(key);
    (void)snprintf(out + len, FS_MAX_NAME + 1 - len, "%s%016" PRIx64 "%016" PRIx64, DIGEST_MARK,
                   digest.object, digest.part);
    return NAME_SHORTENED;
}

/* The byte that two hexadecimal digits stand for, or -1. */
static int unhex(const char *digits) {
    const int high = OPENSSL_hexchar2int((unsigned char)digits[0]);
    const int low = high < 0 ? -1 : OPENSSL_hexchar2int((unsigned char)digits[1]);
    return low < 0 ? -1 : high << 4 | low;
}

static int parse_digest(const char *digits, struct cache_key *out) {
    uint8_t bytes[DIGEST_BYTES];
    for (size_t i = 0; i < sizeof bytes; i++, digits += 2) {
        const int byte = unhex(digits);
        if (byte < 0) return -EINVAL;
        bytes[i] = (uint8_t)byte;
    }
    *out = digest_of(bytes);
    return *digits ? -EINVAL : NAME_SHORTENED;
}

int key_from_name(const char *name, struct buf *key, struct cache_key *digest) {
    if (strcmp(name, EMPTY_NAME) == 0) return NAME_WHOLE;
    while (*name && strncmp(name, DIGEST_MARK, strlen(DIGEST_MARK)) != 0) {
        const int byte = *name == '%' ? unhex(name + 1) : (uint8_t)*name;
        if (byte < 0) return -EINVAL;
        buf_put_u8(key, (uint8_t)byte);
        name += *name == '%' ? ESCAPE_LEN : 1;
    }
    if (key->failed) return -ENOMEM;
    return *name ? parse_digest(name + strlen(DIGEST_MARK), digest) : NAME_WHOLE;
}

/* ---- Versions ---- */

/* Turns falling signed numbers into rising unsigned ones, and back. */
#define FALLING ((uint64_t)INT64_MAX)

vv_slice put_id_key(struct put_id put_id, uint8_t space[static PUT_ID_KEY_SIZE]) {
    store_u64(space, (uint64_t)put_id.version ^ FALLING);
    store_u64(space + sizeof(uint64_t), (uint64_t)put_id.committed ^ FALLING);
    return slice_of(space, PUT_ID_KEY_SIZE);
}

struct put_id put_id_of_key(vv_slice key) {
    VV_ASSERT(key.len >= PUT_ID_KEY_SIZE);
    return (struct put_id){(int64_t)(load_u64(key.ptr) ^ FALLING),
                           (int64_t)(load_u64(key.ptr + sizeof(uint64_t)) ^ FALLING)};
}

int64_t automatic_version(int64_t time, enum varve_unit unit) {
    static const int64_t unit_ns[] = {[VARVE_UNIT_S] = VV_NS_PER_S,
                                      [VARVE_UNIT_MS] = VV_NS_PER_MS,
                                      [VARVE_UNIT_US] = VV_NS_PER_US,
                                      [VARVE_UNIT_NS] = 1};
    return time / unit_ns[unit];
}

void version_to_name(struct put_id put_id, enum varve_unit unit, char out[static FS_MAX_NAME + 1]) {
    time_format(put_id.committed, out);
    const size_t len = strlen(out);
    if (put_id.version != automatic_version(put_id.committed, unit))
        (void)snprintf(out + len, FS_MAX_NAME + 1 - len, VERSION_MARK "%" PRId64, put_id.version);
}

static bool parse_number(const char *text, int64_t *out) {
    char printed[sizeof "-9223372036854775808"];
    *out = strtoll(text, NULL, 10);
    (void)snprintf(printed, sizeof printed, "%" PRId64, *out);
    return strcmp(printed, text) == 0;
}

bool version_from_name(const char *name, enum varve_unit unit, struct put_id *out) {
    out->committed = 0;
    if (parse_number(name, &out->version)) return true;
    char time[TIME_TEXT_SIZE];
    (void)snprintf(time, sizeof time, "%.*s", (int)sizeof time - 1, name);
    struct parsed_time parsed;
    vv_error ignored;
    if (time_parse(time, VARVE_FOREVER, &parsed, &ignored) <= 0 ||
        !time_is_canonical(time, parsed.ns))
        return false;
    *out = (struct put_id){automatic_version(parsed.ns, unit), parsed.ns};
    const char *const rest = name + strlen(time);
    return !*rest || (strncmp(rest, VERSION_MARK, strlen(VERSION_MARK)) == 0 &&
                      parse_number(rest + strlen(VERSION_MARK), &out->version));
}
