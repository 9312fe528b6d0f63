#include "fs/undo/merge_item.h"

#include "fs/history/sorter.h"

enum flag {
    IS_RELINKED = 1 << 0,
    IS_SPARE = 1 << 1,
    IS_JOURNAL = 1 << 2,
    IS_GIT_INDEX = 1 << 3,
    HAS_EDIT = 1 << 4,
    IS_IN_OUR_ROWS = 1 << 5,
    IS_WAIVED = 1 << 6,
};

void place_put(struct buf *record, struct fs_name place) {
    buf_put_varint(record, place.dir);
    if (place.dir) sorter_put_string(record, place.name);
}

struct fs_name place_take(struct cursor *record) {
    const uint64_t dir = cursor_varint(record);
    return (struct fs_name){dir, dir ? sorter_take_string(record) : ""};
}

static void put_time(struct buf *record, struct timespec time) {
    buf_put_signed(record, time.tv_sec);
    buf_put_varint(record, (uint64_t)time.tv_nsec);
}

static struct timespec take_time(struct cursor *record) {
    const int64_t seconds = cursor_signed(record);
    return (struct timespec){seconds, (long)cursor_varint(record)};
}

void attr_put(struct buf *record, const struct fs_attr *a) {
    buf_put_varint(record, a->id);
    const uint64_t numbers[] = {a->mode,  a->nlink,        a->uid,
                                a->gid,   a->rdev,         a->size,
                                a->pages, a->known_xattrs, a->xattr_list_bytes};
    for (size_t i = 0; a->id && i < VV_COUNT(numbers); i++) buf_put_varint(record, numbers[i]);
    if (a->id) put_time(record, a->mtime);
}

struct fs_attr attr_take(struct cursor *record) {
    struct fs_attr a = {.id = cursor_varint(record)};
    if (!a.id) return a;
    a.mode = (uint32_t)cursor_varint(record);
    a.nlink = (uint32_t)cursor_varint(record);
    a.uid = (uint32_t)cursor_varint(record);
    a.gid = (uint32_t)cursor_varint(record);
    a.rdev = (uint32_t)cursor_varint(record);
    a.size = cursor_varint(record);
    a.pages = cursor_varint(record);
    a.known_xattrs = (uint32_t)cursor_varint(record);
    a.xattr_list_bytes = (uint32_t)cursor_varint(record);
    a.mtime = take_time(record);
    return a;
}

void item_put(struct buf *record, const struct merge_item *item) {
    buf_put_varint(record, item->serial);
    buf_put_varint(record, item->directory);
    place_put(record, item->from);
    place_put(record, item->to);
    attr_put(record, &item->present);
    if (item->present.id) put_time(record, item->present.ctime);
    attr_put(record, &item->ours.attr);
    buf_put_u64(record, (uint64_t)item->ours.as_of);
    buf_put_sized(record, item->changes);
    buf_put_varint(record, item->linked);
    buf_put_u8(record, (uint8_t)item->differs);
    buf_put_u8(record,
               (item->is_relinked ? IS_RELINKED : 0) | (item->is_spare ? IS_SPARE : 0) |
                   (item->is_journal ? IS_JOURNAL : 0) | (item->is_git_index ? IS_GIT_INDEX : 0) |
                   (item->has_edit ? HAS_EDIT : 0) | (item->is_in_our_rows ? IS_IN_OUR_ROWS : 0) |
                   (item->is_waived ? IS_WAIVED : 0));
    buf_put_u8(record, (uint8_t)item->conflict);
    buf_put_varint(record, item->our_side.id);
    buf_put_signed(record, item->our_side.as_of - item->ours.as_of);
    buf_put_signed(record, item->last_agreed - item->ours.as_of);
}

void item_take(struct cursor *record, struct merge_item *out) {
    out->serial = cursor_varint(record);
    out->directory = cursor_varint(record);
    out->from = place_take(record);
    out->to = place_take(record);
    out->present = attr_take(record);
    if (out->present.id) out->present.ctime = take_time(record);
    out->ours.attr = attr_take(record);
    out->ours.as_of = (int64_t)cursor_u64(record);
    out->changes = cursor_sized(record);
    out->linked = cursor_varint(record);
    out->differs = cursor_u8(record);
    const uint8_t flags = cursor_u8(record);
    out->is_relinked = flags & IS_RELINKED;
    out->is_spare = flags & IS_SPARE;
    out->is_journal = flags & IS_JOURNAL;
    out->is_git_index = flags & IS_GIT_INDEX;
    out->has_edit = flags & HAS_EDIT;
    out->is_in_our_rows = flags & IS_IN_OUR_ROWS;
    out->is_waived = flags & IS_WAIVED;
    out->conflict = (enum conflict)cursor_u8(record);
    out->our_side.id = cursor_varint(record);
    out->our_side.as_of = out->ours.as_of + cursor_signed(record);
    out->last_agreed = out->ours.as_of + cursor_signed(record);
    VV_ASSERT(cursor_done(record));
}

int item_merge_file(const struct rows *rows, const struct rows *our_rows,
                    const struct merge_item *item, struct merged_file *out, vv_error *err) {
    struct buf changes = {0}; /* The record's bytes are not aligned. */
    buf_put(&changes, item->changes);
    const struct file_merge merge = {item->ours, (const void *)changes.ptr,
                                     changes.len / sizeof *merge.changes, item->is_git_index,
                                     item->is_in_our_rows ? our_rows : NULL};
    int rc = buf_check(&changes, err);
    if (rc == 0) rc = merge_file(rows, &merge, out, err);
    if (rc == 0) rc = merged_file_keep_history_mark(rows, out, &item->present, err);
    buf_free(&changes);
    return rc > 0 ? vv_fail(err, -ESTALE, "its history has changed meanwhile") : rc;
}
