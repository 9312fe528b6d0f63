/* A path may have led to any number of directories, so their names are merged a page at a time. */
#include "fs/history/held_names.h"

#include <stdlib.h>

#include "fs/history/history.h"

enum {
    PAGE_NAMES = 256
};

struct page_name {
    struct held_name info;
    char text[FS_MAX_NAME + 1];
};

/* The first names after a cookie, in order. */
struct page {
    const struct rows *rows;
    int64_t as_of;
    uint64_t after;
    vv_error *err;
    size_t len;
    struct page_name names[PAGE_NAMES];
};

static size_t seek(const struct page *page, uint64_t cookie) {
    size_t at = page->len; /* From the end, where the first directory's all go. */
    while (at > 0 && page->names[at - 1].info.cookie >= cookie) at--;
    return at;
}

/* Bindings come newest first, so the first one of a name is its last. */
static int add_entry(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    struct page *page = context;
    struct page_name found;
    struct fs_entry entry;
    if (rows_decode_entry(cell, found.text, &entry, err) < 0) return vv_error_code(err);
    const size_t at = seek(page, entry.cookie);
    if (at == PAGE_NAMES) return 1;
    struct page_name *const slot = &page->names[at];
    if (at == page->len || slot->info.cookie != entry.cookie) {
        found.info = (struct held_name){
            .last = {entry.id, VV_MAX(period_last(page->rows, period, page->as_of), period.from)},
            .is_live = period.until == VARVE_FOREVER,
            .cookie = entry.cookie};
        if (page->len < PAGE_NAMES) page->len++;
        memmove(slot + 1, slot, (page->len - at - 1) * sizeof *slot);
        *slot = found;
    }
    slot->info.kinds |= path_kind_of(entry.type);
    return 0;
}

static int add_directory(void *context, const struct path_binding *binding) {
    struct page *page = context;
    if (!S_ISDIR(binding->type) || !fs_keeps_history(binding->id)) return 0;
    struct rows_key from;
    struct rows_key to;
    const struct fs_ref dir = {binding->id, page->as_of};
    const struct history_query query = {.cells = rows_entries_query(&from, &to, dir, page->after),
                                        .within = binding->period};
    const int rc = history_scan(page->rows, &query, add_entry, page, page->err);
    return VV_MIN(rc, 0);
}

static int list_pages(struct page *page, const char *path, held_name_visitor *visit,
                      void *context) {
    int rc;
    do {
        page->len = 0;
        rc = history_path_list(page->rows, path, page->as_of, add_directory, page, page->err);
        for (size_t i = 0; rc == 0 && i < page->len; i++) {
            struct page_name *const name = &page->names[i];
            name->info.name = name->text;
            page->after = name->info.cookie;
            rc = visit(context, &name->info);
        }
    } while (rc == 0 && page->len == PAGE_NAMES);
    return rc;
}

int history_list_names(const struct rows *rows, const char *path, uint64_t cookie,
                       held_name_visitor *visit, void *context, vv_error *err) {
    struct page *const page = malloc(sizeof *page);
    if (!page) return vv_fail_memory(err);
    struct moment now = {0};
    int rc = moment_pin(rows, VARVE_PRESENT, &now, err);
    page->rows = rows;
    page->as_of = now.time;
    page->after = cookie;
    page->err = err;
    if (rc == 0) rc = list_pages(page, path, visit, context);
    moment_unpin(&now);
    free(page);
    return rc;
}
