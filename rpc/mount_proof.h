/* How a user other than a mount's owner reaches its daemon, and proves which directory they can
 * reach through the mount.
 *
 * 1. The command reads the attribute SOCKET_XATTR of that directory, and connects to the abstract
 *    name that it holds. For the owner and root there is no such attribute.
 * 2. The daemon sends a random challenge.
 * 3. The command removes, and then reads, the attribute whose name is PROOF_XATTR and the
 *    challenge. The kernel passes the first call on only from a writable mount. The second succeeds
 *    only if the mount's daemon has sent that challenge to this user, which exposes an impostor.
 * 4. The command sends its request.
 *
 * The kernel asks for no permission on a file for attributes in "system.", only for the way to it.
 * An ioctl would need the right to read the directory, and says nothing of a read-only mount. */
#pragma once

#include <inttypes.h>

#include "base/error.h"

#define SOCKET_XATTR "system.varve.socket"
#define PROOF_XATTR "system.varve.proof."

/* Takes the first three steps on `dir`, and returns the connection. -EACCES if the mount does not
 * admit this user, and -EAGAIN if its daemon has no room now. */
int mount_proof_connect(const char *dir, vv_error *err);
