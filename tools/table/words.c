#include "tools/table/words.h"

#include <ctype.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdio.h>

#include "tools/common/output.h"

/* A message has no room for all of a long word and its remedy too. */
#define QUOTED "'%.80s'"

/* The two spellings that need no backslash, which xargs would eat. A row that looks like either is
 * printed with its first byte escaped. No other percent sign is special: keys are often URLs. */
#define OPEN_END "%"
#define HEX_MARK "%hex:"

void words_free(struct words *words) {
    for (size_t i = 0; i < words->copies.len; i++) free(words->copies.at[i]);
    VEC_FREE(&words->copies);
}

static uint8_t *make_room(struct words *words, size_t size) {
    uint8_t *const room = malloc(size + 1);
    if (room && VEC_PUSH(&words->copies, room)) return room;
    free(room);
    return NULL;
}

char *words_copy(struct words *words, const char *word) {
    const size_t len = strlen(word);
    uint8_t *const room = make_room(words, len);
    return room ? memcpy(room, word, len + 1) : NULL;
}

/* The byte that two hexadecimal digits spell, or -1. */
static int hex_byte(const uint8_t *digits, size_t len) {
    if (len < 2 || !isxdigit(digits[0]) || !isxdigit(digits[1])) return -1;
    return OPENSSL_hexchar2int(digits[0]) << 4 | OPENSSL_hexchar2int(digits[1]);
}

int words_unescape(struct words *words, const char *word, vv_slice *out, vv_error *err) {
    const char *const end = word + strlen(word);
    uint8_t *const bytes = make_room(words, (size_t)(end - word));
    if (!bytes) return vv_fail_memory(err);
    size_t len = 0;
    for (const char *at = word; at < end; len++) {
        if (at[0] != '\\' || at[1] == '\\') {
            bytes[len] = (uint8_t)*at;
            at += at[0] == '\\' ? 2 : 1;
            continue;
        }
        const int byte =
            at[1] == 'x' ? hex_byte((const uint8_t *)at + 2, (size_t)(end - at) - 2) : -1;
        if (byte < 0) {
            return vv_fail(err, -EINVAL,
                           "bad escape at byte %td of " QUOTED "; a backslash takes x and two "
                           "hexadecimal digits, or another backslash",
                           at - word + 1, word);
        }
        bytes[len] = (uint8_t)byte;
        at += strlen("\\xNN");
    }
    *out = slice_of(bytes, len);
    return 0;
}

static bool is_hex_word(vv_slice word) {
    const vv_slice mark = slice_of_string(HEX_MARK);
    if (word.len == mark.len || !slice_starts_with(word, mark)) return false;
    for (size_t at = mark.len; at < word.len; at += 2) {
        if (hex_byte(word.ptr + at, word.len - at) < 0) return false;
    }
    return true;
}

static int decode_hex_word(struct words *words, const char *word, vv_slice *out, vv_error *err) {
    const vv_slice digits = slice_of_string(word + strlen(HEX_MARK));
    uint8_t *const bytes = make_room(words, digits.len / 2);
    if (!bytes) return vv_fail_memory(err);
    *out = slice_of(bytes, digits.len / 2);
    for (size_t i = 0; i < out->len; i++) bytes[i] = (uint8_t)hex_byte(digits.ptr + 2 * i, 2);
    return 0;
}

static int check_key(vv_slice key, const char *what, vv_error *err) {
    if (key.len <= VARVE_MAX_KEY) return 0;
    return vv_fail(err, -E2BIG, "a %s has at most %d bytes, not %zu", what, VARVE_MAX_KEY, key.len);
}

int words_prefix(struct words *words, const char *word, vv_slice *out, vv_error *err) {
    const int rc = is_hex_word(slice_of_string(word)) ? decode_hex_word(words, word, out, err)
                                                      : words_unescape(words, word, out, err);
    return rc < 0 ? rc : check_key(*out, "row key", err);
}

int words_bound(struct words *words, const char *word, vv_slice *out, vv_error *err) {
    return words_prefix(words, strcmp(word, OPEN_END) == 0 ? "" : word, out, err);
}

int words_row(struct words *words, const char *word, vv_slice *out, vv_error *err) {
    if (words_prefix(words, word, out, err) < 0) return vv_error_code(err);
    return out->len > 0 ? 0 : vv_fail(err, -EINVAL, "a row key cannot be empty");
}

int words_family_or_column(struct words *words, const struct varve_schema *schema, const char *word,
                           struct varve_column *out, vv_error *err) {
    const size_t len = strcspn(word, ":");
    char name[VARVE_MAX_NAME + 2]; /* One that has been cut is still too long to be found. */
    snprintf(name, sizeof name, "%.*s", (int)VV_MIN(len, sizeof name), word);
    if (varve_family_find(schema, name, &out->family, err) < 0) {
        return vv_fail(err, -ENOENT,
                       "table '%s' has no family " QUOTED "; see 'varve table describe'",
                       schema->name, name);
    }
    if (!word[len]) return 0;
    if (words_unescape(words, word + len + 1, &out->qualifier, err) < 0 ||
        check_key(out->qualifier, "qualifier", err) < 0) {
        return vv_error_code(err);
    }
    return 1;
}

int words_column(struct words *words, const struct varve_schema *schema, const char *word,
                 struct varve_column *out, vv_error *err) {
    if (!strchr(word, ':')) {
        return vv_fail(
            err, -EINVAL,
            QUOTED " is not a column; write FAMILY:QUALIFIER, or FAMILY: for the empty qualifier",
            word);
    }
    return words_family_or_column(words, schema, word, out, err) < 0 ? vv_error_code(err) : 0;
}

int words_number(const char *word, const char *what, int64_t min, int64_t max, int64_t *out,
                 vv_error *err) {
    char *end = NULL;
    errno = 0;
    const int64_t number = strtoll(word, &end, 10);
    if (end == word || *end || errno || number < min || number > max) {
        return vv_fail(err, -EINVAL,
                       "%s must be a whole number from %" PRId64 " to %" PRId64 ", not " QUOTED,
                       what, min, max, word);
    }
    *out = number;
    return 0;
}

int words_version(const char *word, int64_t *out, vv_error *err) {
    return words_number(word, "a version", VARVE_AUTO_VERSION + 1, INT64_MAX, out, err);
}

int words_version_count(const char *word, uint32_t *out, vv_error *err) {
    int64_t count = VARVE_ALL_VERSIONS;
    if (strcmp(word, "all") != 0 &&
        words_number(word, "versions, unless 'all',", 1, VARVE_MAX_VERSIONS, &count, err) < 0) {
        return vv_error_code(err);
    }
    *out = (uint32_t)count;
    return 0;
}

size_t words_test(const char *word, enum varve_test *out) {
    static const struct {
        const char *sign;
        enum varve_test test;
    } tests[] = {
        {"!=", VARVE_NOT_EQUAL},   {"<=", VARVE_AT_MOST},  {">=", VARVE_AT_LEAST},
        {"^=", VARVE_STARTS_WITH}, {"*=", VARVE_CONTAINS}, {"=", VARVE_EQUAL},
        {"<", VARVE_LESS},         {">", VARVE_GREATER},
    };
    for (size_t i = 0; i < VV_COUNT(tests); i++) {
        const size_t len = strlen(tests[i].sign);
        if (strncmp(word, tests[i].sign, len) != 0) continue;
        *out = tests[i].test;
        return len;
    }
    return 0;
}

/* A space at either end would be lost to `read`, or in a line of a batch, and leave another key. */
int words_print_qualifier(vv_slice qualifier, vv_error *err) {
    const bool ends_in_space = qualifier.len > 0 && qualifier.ptr[qualifier.len - 1] == ' ';
    if (output_bytes(slice_head(qualifier, qualifier.len - ends_in_space), err) < 0) {
        return vv_error_code(err);
    }
    if (ends_in_space) fputs("\\x20", stdout);
    return 0;
}

int words_print_row(vv_slice row, vv_error *err) {
    const bool escapes_first = row.ptr[0] == ' ' || slice_starts_with(row, slice_of_string("--")) ||
                               slice_equal(row, slice_of_string(OPEN_END)) || is_hex_word(row);
    if (escapes_first) printf("\\x%02x", row.ptr[0]);
    return words_print_qualifier(slice_from(row, escapes_first), err);
}

static bool is_bare(vv_slice row) {
    for (size_t i = 0; i < row.len; i++) {
        const uint8_t byte = row.ptr[i];
        if (isascii(byte) && isalnum(byte)) continue;
        if (i == 0 || !byte || !strchr("_-.,:+@", byte)) return false;
    }
    return true;
}

void words_print_bare(vv_slice row) {
    if (row.len == 0) {
        fputs(OPEN_END, stdout);
    } else if (is_bare(row)) {
        fwrite(row.ptr, 1, row.len, stdout);
    } else {
        fputs(HEX_MARK, stdout);
        for (size_t i = 0; i < row.len; i++) printf("%02x", row.ptr[i]);
    }
}
