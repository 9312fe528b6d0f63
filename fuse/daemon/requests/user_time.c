#include "fuse/daemon/requests/user_time.h"

#include "fs/views/instants.h"
#include "fs/views/time_text.h"
#include "table/system_tables.h"

int user_time_parse(const char *text, enum user_time_use use, Wire__When *room, Wire__When **field,
                    vv_error *err) {
    if (!text) return 0;
    const int64_t now = time_system_now();
    struct parsed_time parsed;
    const int is_time = time_parse(text, now, &parsed, err);
    /* Only the store's owner can tell whether it is a snapshot's name after all. */
    if (is_time < 0 && snapshot_name_check(text, &(vv_error){0}) < 0) return is_time;
    wire__when__init(room);
    room->text = wire_string(text);
    *field = room;
    if (is_time <= 0 || (use == USER_TIME_TO_CHANGE && time_is_bare_word(text))) return 0;
    if (time_is_canonical(text, parsed.ns)) {
        room->kind_case = WIRE__WHEN__KIND_STORE_TIME;
        room->store_time = parsed.ns;
    } else if (parsed.kind == TIME_ABSOLUTE || parsed.kind == TIME_RECURRING) {
        room->kind_case = WIRE__WHEN__KIND_SYSTEM_TIME;
        room->system_time = parsed.ns;
    } else {
        room->kind_case = WIRE__WHEN__KIND_AGE;
        room->age = now - parsed.ns;
    }
    return 0;
}

struct spelled {
    char text[TIME_TEXT_SIZE];
};

static struct spelled spell(int64_t time) {
    struct spelled spelled;
    time_format(time, spelled.text);
    return spelled;
}

/* The command has found no time in the text. Parsing it again gives the reason. */
static int find_snapshot(struct varve *db, const char *name, int64_t *time, vv_error *err) {
    const int found = varve_snapshot_find(db, name, time, err);
    if (found != 0) return VV_MIN(found, 0);
    struct parsed_time parsed;
    const int is_time = time_parse(name, time_system_now(), &parsed, err);
    if (is_time < 0) return is_time;
    if (is_time && time_is_bare_word(name))
        return vv_fail(err, -ENOENT,
                       "there is no snapshot '%s'; if you mean a time, write it like 'last "
                       "monday', 'today 5pm', 2h-ago or 2026-12-25",
                       name);
    if (is_time)
        return vv_fail(err, -EINVAL,
                       "in your time zone, '%s' names no time, or several; write an offset, such "
                       "as +01:00 or Z",
                       name);
    return vv_fail(err, -ENOENT,
                   "'%s' is neither a time, such as 10m-ago or '2026-12-25 17:30', nor a snapshot",
                   name);
}

int user_time_resolve(struct varve *db, const Wire__When *when, int64_t *time, vv_error *err) {
    const bool is_time = when->kind_case != WIRE__WHEN__KIND__NOT_SET;
    const int is_name = is_time ? instant_find_snapshot(db, when->text, time, err) : 0;
    if (is_name != 0) return VV_MIN(is_name, 0);
    int64_t found = 0;
    switch (when->kind_case) {
    case WIRE__WHEN__KIND_STORE_TIME:
        found = when->store_time;
        break;
    case WIRE__WHEN__KIND_SYSTEM_TIME:
        found = varve_time_of_system(db, when->system_time);
        break;
    case WIRE__WHEN__KIND_AGE:
        if (when->age < 0) return vv_fail(err, -ERANGE, "an age cannot be negative");
        found = varve_time_ago(db, when->age);
        break;
    default:
        return find_snapshot(db, when->text, time, err);
    }
    const int64_t now = varve_now(db);
    if (found > now) {
        return vv_fail(err, -ERANGE, "'%s' is in the future; it is now %s", when->text,
                       spell(now).text);
    }
    *time = VV_MAX(found, 0);
    return 0;
}

int user_time_announce(const Wire__When *when, int64_t time, struct reply_stream *out) {
    if (time_is_canonical(when->text, time))
        return reply_stream_notice(out, "as of %s", when->text);
    return reply_stream_notice(out, "'%s' is %s", when->text, spell(time).text);
}

static int find_creation(struct varve *db, int64_t *time, vv_error *err) {
    struct varve_status status;
    if (system_outline(db, &status, err) < 0) return vv_error_code(err);
    *time = status.created;
    return 0;
}

int user_time_announce_if_early(struct varve *db, const Wire__When *when,
                                struct reply_stream *out) {
    int64_t time = 0;
    int64_t created = 0;
    if (user_time_resolve(db, when, &time, out->err) < 0 ||
        find_creation(db, &created, out->err) < 0)
        return vv_error_code(out->err);
    if (time >= created) return 0;
    const int rc =
        reply_stream_notice(out, "'%s' is before the store was made; starting at its beginning, %s",
                            when->text, spell(created).text);
    return rc < 0 ? rc : 1;
}

static int choose_readable(struct varve *db, const struct varve_table *table,
                           const Wire__When *when, const char *remedy, struct pinned_time *out,
                           vv_error *err) {
    int64_t asked = 0;
    int64_t created = 0;
    if (user_time_resolve(db, when, &asked, err) < 0 || find_creation(db, &created, err) < 0) {
        return vv_error_code(err);
    }
    if (asked < created) {
        return vv_fail(err, -ERANGE, "'%s' is before the store was made, at %s", when->text,
                       spell(created).text);
    }
    const int64_t before = varve_readable_before(db, table, asked);
    const int64_t after = varve_readable_after(db, table, asked);
    if (before < created) {
        return vv_fail(err, -ERANGE, "'%s' is before the retained history, which begins at %s",
                       when->text, spell(after).text);
    }
    if (before != asked && remedy) {
        return vv_fail(err, -ERANGE,
                       "'%s' has been thinned, and the nearest times kept are %s and %s; %s",
                       when->text, spell(before).text, spell(after).text, remedy);
    }
    *out = (struct pinned_time){.time = before, .is_nearest = before != asked};
    return 0;
}

static bool has_ttl(const struct varve_table *table, int64_t time) {
    const struct varve_schema *const schema = varve_table_schema_at(table, time);
    for (uint32_t i = 0; schema && i < schema->family_count; i++) {
        const int64_t ttl_ns = schema->families[i].ttl_ns;
        if (ttl_ns != 0 && ttl_ns != VARVE_FOREVER) return true;
    }
    return false;
}

int user_time_pin_for_table(struct varve *db, const struct varve_table *table,
                            const Wire__When *when, const char *remedy, struct pinned_time *out,
                            vv_error *err) {
    int rc = 0;
    do { /* Again if thinning took the time between choosing and pinning it. */
        if (choose_readable(db, table, when, remedy, out, err) < 0) return vv_error_code(err);
        int64_t fixed = out->time;
        if (instant_fix(db, &fixed, err) < 0) return vv_error_code(err);
        /* The last commit can stand for a later time only where no ttl may have run out since. */
        if (!table || !has_ttl(table, out->time)) out->time = fixed;
        rc = varve_pin(db, table, out->time, &out->pin, err);
    } while (rc == -ERANGE && varve_readable_before(db, table, out->time) != out->time);
    return rc;
}

int user_time_pin(struct varve *db, const Wire__When *when, const char *remedy,
                  struct pinned_time *out, vv_error *err) {
    struct rows rows = {0};
    if (rows_find(db, &rows, err) < 0) return vv_error_code(err);
    return user_time_pin_for_table(db, rows.table, when, remedy, out, err);
}

int user_time_pin_and_announce(const struct rows *rows, const Wire__When *when, const char *remedy,
                               struct pinned_time *held, struct reply_stream *out) {
    if (user_time_pin_for_table(rows->db, rows->table, when, remedy, held, out->err) < 0)
        return vv_error_code(out->err);
    if (!held->is_nearest) return user_time_announce(when, held->time, out);
    return reply_stream_notice(out, "'%s' has been thinned; the last time kept before it is %s",
                               when->text, spell(held->time).text);
}
