#include "base/address.h"
#include "fuse/daemon/requests/handlers.h"

struct listing {
    struct reply_stream *out;
    bool is_cluster;
};

static int add_region(void *context, const struct varve_region *found) {
    const struct listing *const l = context;
    Wire__Region region = WIRE__REGION__INIT;
    region.table = wire_string(found->table);
    region.id = found->id;
    region.from_row = wire_bytes(found->from_row);
    region.to_row = wire_bytes(found->to_row);
    region.live_files = found->live_files;
    region.history_files = found->history_files;
    region.live_bytes = found->live_bytes;
    region.history_bytes = found->history_bytes;
    region.server = l->is_cluster ? wire_string(found->server) : NULL;
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_REGION;
    reply.region = &region;
    return reply_stream_add(l->out, &reply);
}

int handle_list_regions(const struct service *service, struct reply_stream *out) {
    struct listing listing = {out, address_is_cluster(service->store)};
    return varve_region_list(service->db, add_region, &listing, out->err);
}
