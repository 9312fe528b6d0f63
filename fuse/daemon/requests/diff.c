#include "fuse/daemon/requests/diff.h"

#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/tree.h"
#include "fuse/daemon/requests/user_time.h"

int diff_send(void *replies, const struct diff_entry *found) {
    char letter[] = {diff_letter(found->kind), '\0'};
    Wire__Difference difference = WIRE__DIFFERENCE__INIT;
    difference.letter = letter;
    difference.path = wire_string(found->path);
    difference.old_path = wire_string(found->old_path);
    difference.is_directory = S_ISDIR(found->type);
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_DIFFERENCE;
    reply.difference = &difference;
    return reply_stream_stream(replies, &reply);
}

int handle_diff(const struct service *service, const Wire__Diff *request,
                struct reply_stream *out) {
    struct rows rows;
    struct pinned_time from = {0};
    struct pinned_time to = {.time = VARVE_PRESENT};
    int rc = tree_read(service, &rows, out->err);
    if (rc == 0) rc = user_time_pin_and_announce(service->db, request->from, NULL, &from, out);
    if (rc == 0 && request->to)
        rc = user_time_pin_and_announce(service->db, request->to, NULL, &to, out);
    if (rc == 0)
        rc = history_diff(&rows, request->path, from.time, to.time, diff_send, out, out->err);
    varve_unpin(from.pin);
    varve_unpin(to.pin);
    return rc;
}
