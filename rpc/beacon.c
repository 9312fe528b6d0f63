#include "rpc/beacon.h"

#include <fcntl.h>

#include "base/env/system.h"

#define NUMBERS ((off_t)1 << 62)

enum {
    MAX_BEACONS = 64 /* Anyone who can read the directory can lock it, any number of times. */
};

uint64_t beacon_choose_number(void) {
    return env_system_new_id() % (uint64_t)NUMBERS;
}

int beacon_raise(int dir_fd, uint64_t number) {
    struct flock byte = {.l_type = F_RDLCK, .l_start = (off_t)number, .l_len = 1};
    return fcntl(dir_fd, F_OFD_SETLK, &byte);
}

struct search {
    int dir_fd;
    beacon_visitor *visit;
    void *context;
    int beacons_left;
};

/* The kernel tells of any one lock in a range, so the rest lie on either side of that. */
static bool search_range(struct search *s, off_t from, off_t end) {
    struct flock found = {.l_type = F_WRLCK, .l_start = from, .l_len = end - from};
    if (from >= end || fcntl(s->dir_fd, F_OFD_GETLK, &found) < 0 || found.l_type == F_UNLCK ||
        found.l_len != 1 || s->beacons_left-- <= 0)
        return false;
    return s->visit(s->context, (uint64_t)found.l_start) || search_range(s, from, found.l_start) ||
           search_range(s, found.l_start + 1, end);
}

bool beacon_find(int dir_fd, beacon_visitor *visit, void *context) {
    return search_range(&(struct search){dir_fd, visit, context, MAX_BEACONS}, 0, NUMBERS);
}
