/* How a daemon is found when its socket is not in the store's directory: it holds a read lock on
 * one byte of that directory, whose random offset is in the socket's abstract name. This changes no
 * file, works on any filesystem, follows a rename, and ends with the process. */
#ifndef VARVE_RPC_BEACON_H
#define VARVE_RPC_BEACON_H

#include <stdbool.h>
#include <stdint.h>

uint64_t beacon_choose_number(void);

/* Lasts until `dir_fd`, which is open for reading, is closed. Returns as fcntl does. */
int beacon_raise(int dir_fd, uint64_t number);

/* Visits the number of each beacon, until a visit returns true. Returns whether one did. Several
 * users can each have a daemon on read-only media. */
typedef bool beacon_visitor(void *context, uint64_t number);
bool beacon_find(int dir_fd, beacon_visitor *visit, void *context);

#endif
