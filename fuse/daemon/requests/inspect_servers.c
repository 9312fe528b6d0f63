#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/result_table.h"
#include "table/system_tables.h"

static int add_node(void *out, const struct system_node *node) {
    struct line l = {0};
    line_text(&l, "role", node->role);
    line_text(&l, "address", node->address);
    line_text(&l, "host", node->host);
    line_number(&l, "pid", node->pid);
    line_text(&l, "state", node->is_fenced ? "fenced" : "up");
    line_number(&l, "regions", node->regions);
    return result_table_add(out, &l);
}

int handle_inspect_servers(const struct service *service, struct reply_stream *out) {
    if (result_table_begin(out, "servers") < 0) return vv_error_code(out->err);
    return system_visit_nodes(service->db, add_node, out, out->err);
}
