/* What the processes under test and the in-memory engines say to each other. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

/* A request's body starts with a sized name, and goes on as it says here. A list is of sized names,
 * each followed by a sized value. */
enum request_kind {
    /* Named STORE/OBJECT. */
    REQUEST_READ,        /* u64 offset, u64 length. Replies with the bytes. */
    REQUEST_STAT,        /* Replies with u64 size and a list of attributes. */
    REQUEST_GET_KEY,     /* Sized key. Replies with a list. */
    REQUEST_LIST_KEYS,   /* Sized prefix. Replies with a list. */
    REQUEST_LIST,        /* Named STORE/. Replies with a list whose values are u64 sizes. */
    REQUEST_TRANSACTION, /* Steps: u8 kind, sized name, sized value, u64 offset. */

    /* Named by a znode's path. All give -ENOLCK once the connection's session has expired. */
    REQUEST_OPEN_SESSION, /* Named by the password. u64 timeout in milliseconds. */
    REQUEST_CLOSE_SESSION,
    REQUEST_PING,
    REQUEST_CREATE,   /* Sized text, u8 whether it is ephemeral. */
    REQUEST_GET,      /* Replies with u64 version, u8 whether it is ours, and the text. */
    REQUEST_SET,      /* Sized text, u64 version or all ones. Replies with u64 time. */
    REQUEST_RELEASE,  /* Deletes it if it is this session's. */
    REQUEST_CHILDREN, /* Replies with a list. */
};

struct message_header {
    uint32_t len; /* Of the body that follows. */
    uint32_t id;  /* A reply repeats the request's. */
    int32_t code; /* A request's kind, or a reply's status. */
};
