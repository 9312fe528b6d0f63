#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/result_table.h"
#include "table/system_tables.h"

static int add_member(void *out, const struct own_member *member) {
    struct line l = {0};
    line_text(&l, "role", member->role);
    line_text(&l, "address", member->address);
    line_text(&l, "host", member->host);
    line_number(&l, "pid", member->pid);
    line_text(&l, "state", member->is_fenced ? "fenced" : "up");
    line_number(&l, "regions", member->regions);
    return sheet_add(out, &l);
}

int handle_inspect_servers(const struct service *service, struct outbox *out) {
    if (sheet_begin(out, "servers") < 0) return vv_error_code(out->err);
    return own_visit_members(service->db, add_member, out, out->err);
}
