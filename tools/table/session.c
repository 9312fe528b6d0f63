#include "tools/table/session.h"

#include <stdio.h>

#include "base/size.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/store_open.h"
#include "fuse/daemon/requests/user_time.h"
#include "tools/common/open_target.h"
#include "tools/common/output.h"

const struct flag session_at_flag = {"at", 0, "TIME", "as of a past time, or a snapshot"};

bool session_is_reserved(const char *name) {
    return strncmp(name, "varve.", strlen("varve.")) == 0;
}

int session_open_store(struct session *s, const struct arguments *arguments, enum session_mode mode,
                       vv_error *err) {
    *s = (struct session){.mode = mode, .as_of = VARVE_PRESENT};
    const struct varve_options options = {.read_only = mode == SESSION_READ,
                                          .purpose = "running a table command"};
    return open_target(arguments->operands[OPERAND_TARGET], options, &s->db, err);
}

/* Which table has the name depends on the time, and which times are kept depends on the table. */
static int find_table_at(struct session *s, const char *name, const Wire__When *when,
                         vv_error *err) {
    int64_t time = 0;
    if (user_time_resolve(s->db, when, &time, err) < 0) return vv_error_code(err);
    /* The first nanosecond stands for any time before 1970, as 0 would mean the present. */
    const int rc = varve_table_find_at(s->db, name, VV_MAX(time, 1), &s->table, err);
    return rc == -ENOENT || rc == -ERANGE ? 0 : rc;
}

static int pin_time(struct session *s, const char *name, const char *text, vv_error *err) {
    Wire__When room;
    Wire__When *when = NULL;
    struct pinned_time held = {0};
    if (user_time_parse(text, USER_TIME_TO_READ, &room, &when, err) < 0 ||
        (name && find_table_at(s, name, when, err) < 0) ||
        user_time_pin_for_table(s->db, s->table, when, NULL, &held, err) < 0) {
        return vv_error_code(err);
    }
    s->as_of = held.time;
    s->pin = held.pin;
    char time[TIME_TEXT_SIZE];
    time_format(held.time, time);
    if (held.is_nearest) {
        output_notice("'%s' has been thinned; the last time kept before it is %s", text, time);
    } else if (strcmp(text, time) != 0) {
        output_notice("'%s' is %s", text, time);
    }
    return 0;
}

int session_pin_time(struct session *s, const struct arguments *arguments, vv_error *err) {
    const char *const text = arguments_value(arguments, &session_at_flag);
    return text ? pin_time(s, NULL, text, err) : 0;
}

int session_pin_present(struct session *s, vv_error *err) {
    if (s->as_of != VARVE_PRESENT) return 0;
    /* The last commit's time would not do: a cell's ttl may have run out since. */
    s->as_of = varve_now(s->db);
    return varve_pin(s->db, s->table, s->as_of, &s->pin, err);
}

static int find_in_past(struct session *s, const char *name, const char *text, vv_error *err) {
    if (pin_time(s, name, text, err) < 0) return vv_error_code(err);
    s->schema = s->table ? varve_table_schema_at(s->table, s->as_of) : NULL;
    if (!s->schema) {
        return vv_fail(err, -ENOENT, "there was no table '%s' then; see 'varve table list --at'",
                       name);
    }
    if (!s->schema->no_history) return 0;
    return vv_fail(err, -ERANGE, "table '%s' keeps no history; leave out --at", name);
}

int session_use_table(struct session *s, const char *name, vv_error *err) {
    if (s->mode == SESSION_WRITE && session_is_reserved(name)) {
        return vv_fail(err, -EPERM,
                       "tables named 'varve.' are the store's own, and only for reading");
    }
    const int rc = varve_table_find(s->db, name, &s->table, err);
    if (rc == -ENOENT) {
        return vv_fail(err, rc, "there is no table '%s'; see 'varve table list'", name);
    }
    if (rc == 0) s->schema = varve_table_schema(s->table);
    return rc;
}

int session_find_table(struct session *s, const struct arguments *arguments, vv_error *err) {
    const char *const name = arguments->operands[OPERAND_TABLE];
    const char *const time = arguments_value(arguments, &session_at_flag);
    return time ? find_in_past(s, name, time, err) : session_use_table(s, name, err);
}

int session_close(struct session *s, int rc, vv_error *err) {
    varve_unpin(s->pin);
    /* Closing syncs. A varve_sync would fail after an unmount, though that has made all durable. */
    const int closed = store_close(s->db, VV_MIN(rc, 0), err);
    *s = (struct session){0};
    return closed < 0 ? closed : rc;
}

int session_run(const struct arguments *arguments, enum session_mode mode, session_work *work,
                vv_error *err) {
    struct session s;
    int rc = session_open_store(&s, arguments, mode, err);
    if (rc == 0) rc = session_find_table(&s, arguments, err);
    if (rc == 0) rc = work(&s, arguments, err);
    return session_close(&s, rc, err);
}

int input_read(const char *path, size_t limit, const char *what, struct buf *out, vv_error *err) {
    const bool is_standard = strcmp(path, "-") == 0;
    const char *const name = is_standard ? "standard input" : path;
    FILE *const file = is_standard ? stdin : fopen(path, "re");
    if (!file) return vv_fail_errno(err, "cannot read %s", name);
    while (!feof(file) && !ferror(file) && !out->failed && out->len <= limit) {
        uint8_t chunk[BUFSIZ];
        buf_put(out, slice_of(chunk, fread(chunk, 1, sizeof chunk, file)));
    }
    const int rc = ferror(file) ? vv_fail_errno(err, "cannot read %s", name) : buf_check(out, err);
    if (!is_standard) fclose(file);
    if (rc < 0 || out->len <= limit) return rc;
    return vv_fail(err, -E2BIG, "%s is too long: %s has at most %s", name, what,
                   size_format(limit).text);
}
