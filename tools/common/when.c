#include "tools/common/when.h"

#include <time.h>

#include "fs/views/time_text.h"

int when_parse(const char *text, Wire__When *room, Wire__When **field, vv_error *err) {
    if (!text) return 0;
    const int64_t now = (int64_t)time(NULL) * VV_NS_PER_S;
    struct parsed_time parsed;
    const int is_time = time_parse(text, now, &parsed, err);
    if (is_time < 0) return is_time;
    wire__when__init(room);
    room->text = wire_string(text);
    if (is_time && time_is_canonical(text, parsed.ns)) {
        room->kind_case = WIRE__WHEN__KIND_STORE_TIME;
        room->store_time = parsed.ns;
    } else if (is_time && parsed.kind == TIME_ABSOLUTE) {
        room->kind_case = WIRE__WHEN__KIND_SYSTEM_TIME;
        room->system_time = parsed.ns;
    } else if (is_time) {
        room->kind_case = WIRE__WHEN__KIND_AGE;
        room->age = now - parsed.ns;
    }
    *field = room;
    return 0;
}
