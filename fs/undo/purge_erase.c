#include "fs/undo/purge_erase.h"

#include "base/cursor.h"
#include "fs/core/undo_ops.h"
#include "region/catalog/erasures.h"
#include "table/fsck.h"
#include "table/system_tables.h"

enum {
    MARKS_PER_BATCH = 1 << 12
};

struct erasure {
    const struct locked_trees *trees;
    struct purge_set *set;
    const struct undo_listener *listener;
    struct purge_result *result;
    struct buf targets;         /* An erasure list for the table with history, and so its clones. */
    struct buf scratch_targets; /* And for those without. */
    struct rows_key last_counted;
    struct id_map marked; /* Inodes that stay, and lose a name or an entry. */
    /* Shared names: those to erase in directories that stay. An entry's row is keyed by its name,
     * so other files may have used the same row, or may do so at any moment. Each is listed
     * once, by purge_names_put. */
    struct buf shared;
    struct id_map shared_hashes;
};

/* A bound may be just the start of a row's key, which has the name after two numbers. */
static bool has_part_of_name(vv_slice bound, vv_slice row) {
    return bound.len > 2 * sizeof(uint64_t) && slice_starts_with(row, bound);
}

/* A lost block is bounded by the keys of entries, or of links, whose qualifiers end with a name. */
static bool bounds_a_block(const struct loss *loss, vv_slice row, struct fs_name name) {
    struct rows_key keys[2];
    const vv_slice link = rows_link_column(&keys[0], &keys[1], 0, name).qualifier;
    struct lost_block b = {0};
    for (struct cursor c = cursor_over(loss->blocks); lost_blocks_next(&c, &b);)
        if (slice_equal(b.after.row, row) || slice_equal(b.last.row, row) ||
            slice_equal(b.after.qualifier, link) || slice_equal(b.last.qualifier, link))
            return true;
    return false;
}

/* Whether a repair has recorded the name, as a bound of a lost range. A purge cannot erase that. */
static bool is_named_in_losses(const struct rows *rows, vv_slice row, struct fs_name name) {
    const struct loss_records *const known = fsck_known_losses(system_store(rows->db));
    for (size_t i = 0; i < known->losses.len && known->losses.at[i].kind != LOSS_BLOB; i++) {
        const struct loss *const loss = &known->losses.at[i];
        if (has_part_of_name(loss->first_row, row) || has_part_of_name(loss->last_row, row) ||
            bounds_a_block(loss, row, name))
            return true;
    }
    return false;
}

/* Counts a name whose row is erased. The versions in one row come one after another. */
static void count_name(struct erasure *e, struct fs_name name) {
    const struct rows *const rows = e->set->rows;
    struct rows_key key;
    const vv_slice row = rows_entry_key(rows, &key, name);
    if (slice_equal(slice_of(e->last_counted.bytes, e->last_counted.len), row)) return;
    e->last_counted = key;
    const unsigned flags = purge_set_flags(e->set, name.dir);
    e->result->names += flags & PURGE_INSIDE || !(flags & PURGE_ERASED);
    e->result->names_in_losses += is_named_in_losses(rows, row, name);
}

/* Erases one link of an inode that stays. */
static int add_link(struct erasure *e, struct fs_name name, uint64_t id, vv_error *err) {
    struct rows_key row;
    struct rows_key qualifier;
    erasure_list_add_column(&e->targets, rows_link_column(&row, &qualifier, id, name));
    return id_map_set(&e->marked, id, true, err);
}

static int add_shared(struct erasure *e, struct fs_name name, vv_error *err) {
    if (purge_set_erases_inode(e->set, name.dir)) return 0;
    const uint64_t hash = purge_name_hash(name, 0);
    if (id_map_get(&e->shared_hashes, hash)) return 0;
    purge_names_put(&e->shared, name);
    if (buf_check(&e->shared, err) < 0) return vv_error_code(err);
    return id_map_set(&e->shared_hashes, hash, true, err);
}

/* ---- Rows that are erased whole ---- */

/* A branch can skip such a cell, since the ancestor that stores it has listed it already. */
static bool is_inherited(const struct erasure *e, struct period period) {
    return period.from <= e->set->tree->forked;
}

static int add_name_of_erased(void *context, const struct path_binding *link, vv_error *err) {
    return is_inherited(context, link->period) ? 0 : add_shared(context, link->name, err);
}

static int add_entry_of_erased(void *context, const struct path_binding *entry, vv_error *err) {
    struct erasure *const e = context;
    if (is_inherited(e, entry->period)) return 0;
    if (!S_ISDIR(entry->type)) name_purge_note(e->set->programs, entry->name.name);
    count_name(e, entry->name);
    return purge_set_erases_inode(e->set, entry->id) ? 0 : add_link(e, entry->name, entry->id, err);
}

static int add_inode(struct erasure *e, uint64_t id, unsigned flags, vv_error *err) {
    const struct purge_set *const set = e->set;
    struct fs *const fs = e->trees->open.at[set->selected];
    const struct undo_listener listener = {e->listener->notify, e->listener->context, fs};
    if (!purge_set_may_have(set, id)) return 0;
    /* Evict the inode first, or a program that has it open could write it back. */
    const int was_open = undo_ops_evict(fs, id, err);
    if (was_open < 0) return was_open;
    if (was_open) undo_notify(&listener, UNDO_INODE_CHANGED, id, NULL);
    e->result->open_erased += was_open && fs_may_be_mapped(fs, id);

    if (purge_set_list_links(set, id, ALL_TIME, add_name_of_erased, e, err) < 0)
        return vv_error_code(err);
    return flags & PURGE_DIRECTORY ? purge_set_list_entries(set, id, add_entry_of_erased, e, err)
                                   : 0;
}

/* An inode's row, and the rows of a directory's entries, all begin with its id. Ids are handed out
 * in order, so one range of rows often serves for a whole tree. */
static void add_ranges(struct erasure *e) {
    const struct purge_inode *const inodes = e->set->inodes.at;
    for (size_t i = 0; i < e->set->inodes.len; i++) {
        if (!(inodes[i].flags & PURGE_ERASED)) continue;
        const uint64_t first = inodes[i].id;
        while (i + 1 < e->set->inodes.len && inodes[i + 1].id == inodes[i].id + 1 &&
               inodes[i + 1].flags & PURGE_ERASED)
            i++;
        struct rows_key from;
        struct rows_key to;
        struct buf *const list = fs_keeps_history(first) ? &e->targets : &e->scratch_targets;
        erasure_list_add_rows(list, rows_id_key(&from, first), rows_id_key(&to, inodes[i].id + 1));
        /* Or every later purge would take them for orphans without a path, and erase them again. */
        erasure_list_add_rows(list, rows_orphan_key(&from, first),
                              rows_orphan_key(&to, inodes[i].id + 1));
    }
}

static int add_inodes_of_tree(struct erasure *e, vv_error *err) {
    for (size_t i = 0; i < e->set->inodes.len; i++) {
        const struct purge_inode *const inode = &e->set->inodes.at[i];
        if (inode->flags & PURGE_ERASED && add_inode(e, inode->id, inode->flags, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

static int add_inodes_and_path_entries(struct erasure *e, vv_error *err) {
    const struct purge_set *const set = e->set;
    add_ranges(e);
    for (size_t i = 0; purge_set_select(e->set, i); i++)
        if (add_inodes_of_tree(e, err) < 0) return vv_error_code(err);
    for (size_t i = 0; i < set->inodes.len; i++) {
        const struct purge_inode *const inode = &set->inodes.at[i];
        e->result->inodes += inode->flags & PURGE_ERASED && inode->flags & PURGE_INSIDE;
        /* A file that stays gets a purge mark even if only a directory above it loses a name,
         * because its past link counts must leave out the paths that have gone. */
        if (!(inode->flags & (PURGE_ERASED | PURGE_DIRECTORY)) && fs_keeps_history(inode->id) &&
            id_map_set(&e->marked, inode->id, true, err) < 0)
            return vv_error_code(err);
    }
    for (struct cursor c = cursor_over(buf_slice(&set->path_entry_names)); cursor_more(&c);)
        if (add_shared(e, purge_names_take(&c), err) < 0) return vv_error_code(err);
    return 0;
}

/* ---- Shared names, while changes to them are blocked ---- */

struct name_usage {
    struct erasure *erasure;
    struct id_map live_ids; /* What the name leads to now, in any tree. */
    bool has_erased;
    bool has_kept;
};

static int classify_entry(void *context, const struct varve_cell *cell, struct period period,
                          vv_error *err) {
    struct name_usage *const s = context;
    if (is_inherited(s->erasure, period)) return 0;
    const struct purge_set *const set = s->erasure->set;
    char text[FS_MAX_NAME + 1];
    struct fs_entry entry;
    if (rows_decode_entry(cell, text, &entry, err) < 0) return vv_error_code(err);
    const struct fs_name name = {rows_id_of(cell->column.row), text};
    const bool loses_name =
        !id_map_get(&s->live_ids, entry.id) && purge_set_erases_path_entry(set, name, entry.id);
    const bool is_erased = purge_set_erases_inode(set, entry.id);
    if ((is_erased || loses_name) && !S_ISDIR(entry.type)) name_purge_note(set->programs, text);
    *(is_erased || loses_name ? &s->has_erased : &s->has_kept) = true;
    return loses_name && !is_erased ? add_link(s->erasure, name, entry.id, err) : 0;
}

static int classify_entries(struct name_usage *s, struct fs_name name, int64_t now, vv_error *err) {
    struct purge_set *const set = s->erasure->set;
    int rc = 0;
    for (size_t i = 0; rc >= 0 && purge_set_select(set, i); i++) {
        uint64_t id = 0;
        rc = rows_get_entry(set->rows, fs_live(name.dir), name.name, &id, err);
        if (rc > 0) rc = id_map_set(&s->live_ids, id, true, err);
    }
    for (size_t i = 0; rc >= 0 && purge_set_select(set, i); i++) {
        struct rows_key key;
        const struct history_query query = {.cells = rows_entry_query(set->rows, &key, name, now),
                                            .within = ALL_TIME};
        rc = history_scan(set->rows, &query, classify_entry, s, err);
    }
    id_map_free(&s->live_ids);
    return rc;
}

/* Erases the name's row if only purged files have used it. Otherwise the row stays, and a purge
 * mark on the directory hides the purged entries. */
static int settle_name(struct erasure *e, struct fs_name name, int64_t now, vv_error *err) {
    const struct rows *const rows = e->set->rows;
    struct name_usage s = {.erasure = e};
    struct rows_key key;
    if (classify_entries(&s, name, now, err) < 0 ||
        (s.has_erased && id_map_set(&e->marked, name.dir, true, err) < 0))
        return vv_error_code(err);
    if (s.has_kept) {
        e->result->names += s.has_erased;
    } else {
        count_name(e, name);
        erasure_list_add_row(&e->targets, rows_entry_key(rows, &key, name));
    }
    return 0;
}

static int settle_shared(struct erasure *e, vv_error *err) {
    for (struct cursor c = cursor_over(buf_slice(&e->shared)); cursor_more(&c);) {
        const uint64_t dir = purge_names_take(&c).dir;
        for (size_t i = 0; i < e->trees->open.len; i++)
            undo_ops_wait_for(e->trees->open.at[i], dir);
    }
    struct moment now = {0};
    int rc = moment_pin(e->set->rows, VARVE_PRESENT, &now, err);
    for (struct cursor c = cursor_over(buf_slice(&e->shared)); rc == 0 && cursor_more(&c);)
        rc = settle_name(e, purge_names_take(&c), now.time, err);
    moment_unpin(&now);
    return rc;
}

static int commit_marks(const struct erasure *e, vv_error *err) {
    const struct rows *const rows = e->set->rows;
    struct varve_batch *batch = NULL;
    int rc = system_tables_batch_new(rows->db, &batch, err);
    for (const struct id_pair *at = id_map_next(&e->marked, NULL); rc == 0 && at;) {
        varve_batch_allow_reserve(batch);
        for (size_t i = 0; at && i < MARKS_PER_BATCH; i++, at = id_map_next(&e->marked, at))
            rows_put_purge_mark(rows, batch, at->key);
        rc = varve_batch_commit(batch, NULL, err);
    }
    varve_batch_free(batch);
    return rc;
}

static int erase_targets(const struct erasure *e, vv_error *err) {
    const tree_list *const trees = e->set->trees;
    if (buf_check(&e->targets, err) < 0 || buf_check(&e->scratch_targets, err) < 0)
        return vv_error_code(err);
    struct varve_erasure *const lists = calloc(trees->len + 1, sizeof *lists);
    if (!lists) return vv_fail_memory(err);
    size_t count = 0;
    if (e->targets.len > 0)
        lists[count++] = erasure_list_target(trees->at->rows.table, &e->targets);
    for (size_t i = 0; e->scratch_targets.len > 0 && i < trees->len; i++)
        if (trees->at[i].rows.scratch)
            lists[count++] = erasure_list_target(trees->at[i].rows.scratch, &e->scratch_targets);
    const int rc = system_tables_erase(e->set->rows->db, lists, count, err);
    free(lists);
    return rc;
}

static bool is_shared(const void *context, struct fs_name name) {
    return id_map_get(context, purge_name_hash(name, 0));
}

/* NULL lets them through again. */
static void block_names(const struct erasure *e, const struct id_map *hashes) {
    for (size_t i = 0; i < e->trees->open.len; i++)
        directory_block_names(e->trees->open.at[i], hashes ? is_shared : NULL, hashes);
}

int purge_erase(const struct locked_trees *trees, struct purge_set *set,
                const struct undo_listener *listener, struct purge_result *result, vv_error *err) {
    struct erasure e = {.trees = trees, .set = set, .listener = listener, .result = result};
    int rc = add_inodes_and_path_entries(&e, err);
    if (rc == 0) {
        block_names(&e, &e.shared_hashes);
        rc = settle_shared(&e, err);
        buf_free(&e.shared); /* These two go early, since the erasure needs the memory. */
        if (rc == 0) rc = commit_marks(&e, err);
        id_map_free(&e.marked);
        if (rc == 0) rc = name_purge_commit(set->programs, err);
        if (rc == 0) rc = erase_targets(&e, err);
        block_names(&e, NULL);
        undo_notify(listener, UNDO_PAST_CHANGED, 0, NULL);
    }
    buf_free(&e.targets);
    buf_free(&e.scratch_targets);
    buf_free(&e.shared);
    id_map_free(&e.marked);
    id_map_free(&e.shared_hashes);
    return rc;
}
