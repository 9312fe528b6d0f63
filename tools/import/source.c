#include "tools/import/source.h"

#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/text.h"
#include "tools/import/temp_file.h"

enum {
    CHUNK_BYTES = 64 << 10,
    MAX_GROWTH = 4,     /* Of text, in becoming UTF-8. */
    MAX_LINE_MIB = 100, /* The largest cell, were JSON to escape every byte, takes 96. */
};

struct source {
    FILE *file;
    off_t start; /* Standard input need not be at its beginning. */
    const char *encoding;
    iconv_t decoder;
    bool has_decoder;
    bool is_binary;
    bool is_utf8;
    char raw[CHUNK_BYTES];
    size_t raw_len;
    bool has_ended;
    bool is_undecodable; /* The bytes after `text` are not in the encoding. */

    struct buf text;
    size_t next; /* Where in that the next line starts. */
    bool has_stopped_keeping;
    uint64_t line;
    uint64_t offset;
};

static int set_pipe_aside(struct source *s, vv_error *err) {
    FILE *copy = NULL;
    int rc = temp_file_open(&copy, err);
    while (rc == 0 && !feof(s->file)) {
        const size_t got = fread(s->raw, 1, sizeof s->raw, s->file);
        rc = ferror(s->file) ? vv_fail_errno(err, "cannot read it")
                             : temp_file_write(copy, slice_of(s->raw, got), err);
    }
    if (s->file != stdin) fclose(s->file);
    s->file = copy;
    return rc < 0 ? rc : temp_file_rewind(copy, err);
}

static int start(struct source *s, const char *path, vv_error *err) {
    s->is_binary = strcasecmp(s->encoding, "binary") == 0;
    s->is_utf8 = strcasecmp(s->encoding, "UTF-8") == 0;
    s->decoder = iconv_open("UTF-8", s->is_binary ? "UTF-8" : s->encoding);
    s->has_decoder = (intptr_t)s->decoder != -1;
    if (!s->has_decoder) {
        return vv_fail(err, -EINVAL, "unknown encoding '%s'; 'iconv -l' lists them", s->encoding);
    }
    s->file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    struct stat st;
    if (!s->file || fstat(fileno(s->file), &st) < 0) return vv_fail_errno(err, "cannot open it");
    if (!S_ISREG(st.st_mode)) return set_pipe_aside(s, err);
    s->start = ftello(s->file);
    return 0;
}

int source_open(const char *path, const char *encoding, struct source **out, vv_error *err) {
    struct source *const s = calloc(1, sizeof *s);
    if (!s) return vv_fail_memory(err);
    s->encoding = encoding;
    if (start(s, path, err) < 0) {
        source_close(s);
        return vv_error_code(err);
    }
    *out = s;
    return 0;
}

void source_close(struct source *s) {
    if (!s) return;
    if (s->file && s->file != stdin) fclose(s->file);
    if (s->has_decoder) iconv_close(s->decoder);
    buf_free(&s->text);
    free(s);
}

static bool is_ascii(const char *bytes, size_t len) {
    uint64_t bits = 0;
    size_t at = 0;
    for (; at + sizeof bits <= len; at += sizeof bits)
        bits |= load_u64((const uint8_t *)bytes + at);
    for (; at < len; at++) bits |= (uint8_t)bytes[at];
    return !(bits & UINT64_C(0x8080808080808080));
}

static int decode_more(struct source *s, vv_error *err) {
    if (s->has_stopped_keeping && s->next > 0) {
        s->text.len -= s->next;
        memmove(s->text.ptr, s->text.ptr + s->next, s->text.len);
        s->next = 0;
    }
    s->raw_len += fread(s->raw + s->raw_len, 1, sizeof s->raw - s->raw_len, s->file);
    if (ferror(s->file)) return vv_fail(err, -EIO, "cannot read it: %s", strerror(errno));
    /* iconv would take a twentieth of an import's time to change nothing. */
    if (s->is_binary || (s->is_utf8 && is_ascii(s->raw, s->raw_len))) {
        buf_put(&s->text, slice_of(s->raw, s->raw_len));
        s->raw_len = 0;
        s->has_ended = feof(s->file);
        return buf_check(&s->text, err);
    }
    size_t room = MAX_GROWTH * sizeof s->raw;
    char *to = (char *)buf_extend(&s->text, room);
    if (!to) return vv_fail_memory(err);
    char *from = s->raw;
    const int problem = iconv(s->decoder, &from, &s->raw_len, &to, &room) == SIZE_MAX ? errno : 0;
    s->text.len -= room;
    memmove(s->raw, from, s->raw_len);
    s->is_undecodable = problem == EILSEQ || (problem == EINVAL && feof(s->file));
    s->has_ended = feof(s->file) && problem == 0;
    return 0;
}

/* Moves *len along the next line, and returns whether it has reached the end of that. */
static bool find_line_end(const struct source *s, size_t *len) {
    const vv_slice rest = slice_from(buf_slice(&s->text), s->next);
    size_t at = *len;
    while (at < rest.len && rest.ptr[at] != '\n' && rest.ptr[at] != '\r') at++;
    *len = at;
    if (at == rest.len) return s->has_ended;
    if (rest.ptr[at] == '\r') {
        if (at + 1 == rest.len && !s->has_ended && !s->is_undecodable) return false;
        if (at + 1 < rest.len && rest.ptr[at + 1] == '\n') at++;
    }
    *len = at + 1;
    return true;
}

int source_next(struct source *s, vv_slice *line, vv_error *err) {
    size_t len = 0;
    while (!find_line_end(s, &len)) {
        if (s->is_undecodable) {
            return vv_fail(err, -EILSEQ,
                           "line %" PRIu64 ": this is not %s text; name the file's encoding, as in "
                           "--encoding windows-1252 or --encoding utf-16",
                           s->line + 1, s->encoding);
        }
        if (len > MAX_LINE_MIB * VV_MIB) {
            return vv_fail(err, -E2BIG, "line %" PRIu64 ": it is over the limit of %d MiB",
                           s->line + 1, MAX_LINE_MIB);
        }
        if (decode_more(s, err) < 0) return vv_error_code(err);
    }
    if (len == 0) return 0;
    *line = slice_of(s->text.ptr + s->next, len);
    s->next += len;
    s->offset += len;
    const vv_slice mark = slice_of_string(TEXT_BYTE_ORDER_MARK);
    if (s->line++ == 0 && slice_starts_with(*line, mark)) {
        *line = slice_from(*line, mark.len);
    }
    return 1;
}

uint64_t source_line(const struct source *s) {
    return s->line;
}

uint64_t source_offset(const struct source *s) {
    return s->offset;
}

void source_rewind(struct source *s) {
    VV_ASSERT(!s->has_stopped_keeping);
    s->next = s->line = s->offset = 0;
}

void source_stop_keeping(struct source *s) {
    s->has_stopped_keeping = true;
}

int source_restart(struct source *s, vv_error *err) {
    if (fseeko(s->file, s->start, SEEK_SET) < 0) return vv_fail_errno(err, "cannot read it again");
    iconv(s->decoder, NULL, NULL, NULL, NULL);
    buf_clear(&s->text);
    s->raw_len = 0;
    s->has_ended = s->is_undecodable = s->has_stopped_keeping = false;
    source_rewind(s);
    return 0;
}
