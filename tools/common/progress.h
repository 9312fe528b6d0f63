/* One line on standard error that shows how far long work has come, if that is a terminal. */
#ifndef VARVE_TOOLS_COMMON_PROGRESS_H
#define VARVE_TOOLS_COMMON_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

#define PROGRESS_CLEAR_LINE "\r\033[K"

struct amount {
    uint64_t items;
    uint64_t bytes;
};

struct progress {
    const char *activity;
    const char *noun;    /* For the items, such as "files". */
    struct amount total; /* Zero if unknown. */
    struct amount done;
    uint64_t bytes_into_item;
    bool is_shown;
    int64_t next_ns;
};

struct progress progress_start(const char *activity, const char *noun, struct amount total);
void progress_set(struct progress *p, uint64_t items, uint64_t bytes); /* What is done. */
void progress_within_item(struct progress *p, uint64_t more_bytes);
void progress_finish_item(struct progress *p, uint64_t bytes); /* All of its bytes. */
void progress_end(const struct progress *p);                   /* Clears the line. */

#endif
