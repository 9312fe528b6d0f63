#include "fuse/daemon/requests/handlers.h"
#include "table/encryption.h"
#include "table/system_tables.h"

int handle_change_key(const struct service *service, const Wire__ChangeKey *request,
                      struct reply_stream *out) {
    const ProtobufCBinaryData old = request->old_secret;
    const ProtobufCBinaryData next = request->new_secret;
    /* An unmounted store has just been opened with it. */
    int rc = service->mounts ? encryption_check_secret(system_store(service->db),
                                                       slice_of(old.data, old.len), out->err)
                             : 0;
    if (rc == 0) rc = varve_change_secret(service->db, slice_of(next.data, next.len), out->err);
    return rc;
}
