/* A time on the command line. */
#ifndef VARVE_TOOLS_COMMON_WHEN_H
#define VARVE_TOOLS_COMMON_WHEN_H

#include "rpc/framing.h"

/* Fills `room`, which borrows `text`, and points a request's field at it. Whatever is not spelled
 * like a time is a snapshot's name. A NULL `text` leaves the field unset. */
int when_parse(const char *text, Wire__When *room, Wire__When **field, vv_error *err);

#endif
