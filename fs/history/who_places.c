#include "fs/history/who_places.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "fs/history/timeline.h"

enum {
    MAX_FATES = 1 << 15 /* That are remembered. */
};

static void forget_fates(struct who_places *places) {
    tdestroy(places->fates, free);
    places->fates = NULL;
    places->fate_count = 0;
}

void who_places_free(struct who_places *places) {
    forget_fates(places);
    dir_links_free(&places->links);
}

/* ---- Fates ---- */

static int is_chosen_at(const struct who_places *places, struct fs_ref dir, vv_error *err) {
    if (dir.as_of <= places->window->start.time || dir.as_of > places->window->end.time) return 0;
    uint32_t actor = 0;
    if (timeline_get_actor(places->links.rows, dir, &actor, err) < 0) return vv_error_code(err);
    return who_window_chooses(places->window, actor, err);
}

/* Goes through the directory's names, newest first. That reads nothing about its entries, which
 * others may have changed a million times. */
int who_places_get_fate(struct who_places *places, uint64_t dir, struct dir_fate *out,
                        vv_error *err) {
    *out = (struct dir_fate){.id = dir};
    struct dir_link link = {.period.from = places->window->end.time + 1};
    bool has_arrived = false;
    for (bool is_last = true; link.period.from > places->window->start.time; is_last = false) {
        const int found = dir_links_latest(&places->links,
                                           (struct fs_ref){dir, link.period.from - 1}, &link, err);
        if (found < 0) return found;
        if (found == 0) break;
        const int has_left = is_chosen_at(places, (struct fs_ref){dir, link.period.until}, err);
        if (has_left < 0) return has_left;
        const int has_come = is_chosen_at(places, (struct fs_ref){dir, link.period.from}, err);
        if (has_come < 0) return has_come;

        if (is_last || has_left) link_name_set(&out->old_name, link.name);
        if (is_last || (has_come && !has_arrived)) link_name_set(&out->new_name, link.name);
        if (has_left) *(is_last ? &out->deleted : &out->renamed) = link.period.until;
        has_arrived |= has_come;
        out->created = has_come ? link.period.from : 0;
    }
    if (out->deleted) out->new_name = out->old_name;
    if (out->created) out->old_name = out->new_name;
    if (same_name(link_name_of(&out->old_name), link_name_of(&out->new_name))) out->renamed = 0;
    return 0;
}

static int compare_ids(const void *left, const void *right) {
    return VV_ORDER(*(const uint64_t *)left, *(const uint64_t *)right); /* A fate starts with it. */
}

/* *out is borrowed until the next call. */
static int recall_fate(struct who_places *places, uint64_t dir, const struct dir_fate **out,
                       vv_error *err) {
    struct dir_fate *const *const node = tfind(&dir, &places->fates, compare_ids);
    if (node) {
        *out = *node;
        return 0;
    }
    if (places->fate_count == MAX_FATES) forget_fates(places);
    struct dir_fate *const fate = malloc(sizeof *fate);
    int rc = fate ? who_places_get_fate(places, dir, fate, err) : vv_fail_memory(err);
    if (rc == 0 && !tsearch(fate, &places->fates, compare_ids)) rc = vv_fail_memory(err);
    if (rc < 0) {
        free(fate);
        return rc;
    }
    places->fate_count++;
    *out = fate;
    return 0;
}

/* ---- Paths ---- */

struct ascent {
    struct who_places *places;
    enum path_form form;
    bool ignores_fates;
    char anchor[sizeof "/18446744073709551615"];
    uint64_t steps; /* These two find a loop, by Brent's method. */
    uint64_t landmark;
};

static int find_name(void *context, struct fs_ref dir, struct fs_name *out, vv_error *err) {
    struct ascent *const a = context;
    if (dir.id == a->landmark) return vv_fail(err, -ELOOP, "a directory is its own ancestor");
    a->steps++;
    if ((a->steps & (a->steps - 1)) == 0) a->landmark = dir.id;

    struct dir_link link;
    const int found = dir_links_latest(&a->places->links, dir, &link, err);
    if (found <= 0) return found;
    *out = link.name;
    if (a->ignores_fates || link.period.from <= a->places->window->start.time) return 1;

    const struct dir_fate *fate = NULL;
    if (recall_fate(a->places, dir.id, &fate, err) < 0) return vv_error_code(err);
    *out = link_name_of(a->form == PATH_OLD ? &fate->old_name : &fate->new_name);
    if (a->form == PATH_KEY && fate->renamed) {
        (void)snprintf(a->anchor, sizeof a->anchor, "/%" PRIu64, dir.id);
        *out = (struct fs_name){FS_ROOT_ID, a->anchor};
    }
    return 1;
}

int who_places_get_path(struct who_places *places, enum path_form form, struct fs_name name,
                        struct buf *out, vv_error *err) {
    const struct subtree tree = {{FS_ROOT_ID, places->window->end.time}, ""};
    struct ascent ascent = {.places = places, .form = form};
    const struct climber climber = {find_name, &ascent};
    const int found = climber_get_path(climber, &tree, name, out, err);
    if (found != -ELOOP) return found;
    /* Somebody else has since moved one of the directories into another. */
    ascent = (struct ascent){.places = places, .ignores_fates = true};
    return climber_get_path(climber, &tree, name, out, err);
}
