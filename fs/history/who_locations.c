#include "fs/history/who_locations.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "fs/history/timeline.h"

enum {
    MAX_OUTCOMES = 1 << 15 /* That are remembered. */
};

static void forget_outcomes(struct who_locations *locations) {
    tdestroy(locations->outcomes, free);
    locations->outcomes = NULL;
    locations->outcome_count = 0;
}

void who_locations_free(struct who_locations *locations) {
    forget_outcomes(locations);
    dir_links_free(&locations->links);
    id_set_free(&locations->seen_last);
}

/* ---- Outcomes ---- */

static int is_chosen_at(const struct who_locations *locations, struct fs_ref dir, vv_error *err) {
    if (dir.as_of <= locations->window->start.time || dir.as_of > locations->window->end.time)
        return 0;
    uint32_t actor = 0;
    if (timeline_get_actor(locations->links.rows, dir, &actor, err) < 0) return vv_error_code(err);
    return who_window_chooses(locations->window, actor, err);
}

/* Goes through the directory's names, newest first. That reads nothing about its entries, which
 * others may have changed a million times. */
int who_locations_get_outcome(struct who_locations *locations, uint64_t dir,
                              struct dir_outcome *out, vv_error *err) {
    *out = (struct dir_outcome){.id = dir};
    struct dir_link link = {.period.from = locations->window->end.time + 1};
    bool has_arrived = false;
    for (bool is_last = true; link.period.from > locations->window->start.time; is_last = false) {
        const int found = dir_links_latest(&locations->links,
                                           (struct fs_ref){dir, link.period.from - 1}, &link, err);
        if (found < 0) return found;
        if (found == 0) break;
        const int has_left = is_chosen_at(locations, (struct fs_ref){dir, link.period.until}, err);
        if (has_left < 0) return has_left;
        const int has_come = is_chosen_at(locations, (struct fs_ref){dir, link.period.from}, err);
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
    return VV_ORDER(*(const uint64_t *)left,
                    *(const uint64_t *)right); /* An outcome starts with it. */
}

/* *out is borrowed until the next call. */
static int recall_outcome(struct who_locations *locations, uint64_t dir,
                          const struct dir_outcome **out, vv_error *err) {
    struct dir_outcome *const *const node = tfind(&dir, &locations->outcomes, compare_ids);
    if (node) {
        *out = *node;
        return 0;
    }
    if (locations->outcome_count == MAX_OUTCOMES) forget_outcomes(locations);
    struct dir_outcome *const outcome = malloc(sizeof *outcome);
    int rc =
        outcome ? who_locations_get_outcome(locations, dir, outcome, err) : vv_fail_memory(err);
    if (rc == 0 && !tsearch(outcome, &locations->outcomes, compare_ids)) rc = vv_fail_memory(err);
    if (rc < 0) {
        free(outcome);
        return rc;
    }
    locations->outcome_count++;
    *out = outcome;
    return 0;
}

/* ---- Names that could be seen ---- */

/* Returns 1 and the last of the directory's links that could be seen, or 0. Unless `name` is NULL,
 * only links with that name count. */
static int find_seen_link(struct who_locations *locations, uint64_t dir, const struct fs_name *name,
                          struct dir_link *out, vv_error *err) {
    const int64_t end = locations->window->end.time;
    for (int64_t time = end;; time = out->period.from - 1) {
        int rc = dir_links_latest(&locations->links, (struct fs_ref){dir, time}, out, err);
        if (rc <= 0) return rc;
        if (name && !same_name(*name, out->name)) continue;
        if (!visibility_is_limited(locations->visibility) ||
            (time == end && id_set_has(&locations->seen_last, dir)))
            return 1;
        rc = visibility_showed_name(locations->visibility, locations->links.rows, out->name,
                                    out->period, end, err);
        if (rc > 0 && time == end && id_set_add(&locations->seen_last, dir, err) < 0)
            return vv_error_code(err);
        if (rc != 0) return rc;
    }
}

int who_locations_was_seen_as(struct who_locations *locations, uint64_t dir, struct fs_name name,
                              vv_error *err) {
    if (dir == FS_ROOT_ID || !visibility_is_limited(locations->visibility)) return 1;
    return find_seen_link(locations, dir, &name, &(struct dir_link){0}, err);
}

/* ---- Paths ---- */

struct ascent {
    struct who_locations *locations;
    enum path_form form;
    bool ignores_outcomes;
    char anchor[sizeof "/18446744073709551615"];
    struct link_name last_seen;
    uint64_t steps; /* These two find a loop, by Brent's method. */
    uint64_t landmark;
};

static int find_name(void *context, struct fs_ref dir, struct fs_name *out, vv_error *err) {
    struct ascent *const a = context;
    if (dir.id == a->landmark) return vv_fail(err, -ELOOP, "a directory is its own ancestor");
    a->steps++;
    if ((a->steps & (a->steps - 1)) == 0) a->landmark = dir.id;

    struct dir_link link;
    const int found = find_seen_link(a->locations, dir.id, NULL, &link, err);
    if (found <= 0) return found;
    *out = link.name;
    if (a->ignores_outcomes || link.period.from <= a->locations->window->start.time) return 1;

    link_name_set(&a->last_seen, link.name); /* The next calls may drop the link. */
    const struct dir_outcome *outcome = NULL;
    if (recall_outcome(a->locations, dir.id, &outcome, err) < 0) return vv_error_code(err);
    *out = link_name_of(a->form == PATH_OLD ? &outcome->old_name : &outcome->new_name);
    if (!same_name(*out, link_name_of(&a->last_seen))) {
        const int was_seen = who_locations_was_seen_as(a->locations, dir.id, *out, err);
        if (was_seen < 0) return was_seen;
        if (!was_seen) *out = link_name_of(&a->last_seen);
    }
    if (a->form == PATH_KEY && outcome->renamed) {
        (void)snprintf(a->anchor, sizeof a->anchor, "/%" PRIu64, dir.id);
        *out = (struct fs_name){FS_ROOT_ID, a->anchor};
    }
    return 1;
}

int who_locations_get_path(struct who_locations *locations, enum path_form form,
                           struct fs_name name, struct buf *out, vv_error *err) {
    const struct subtree tree = {{FS_ROOT_ID, locations->window->end.time}, ""};
    struct ascent ascent = {.locations = locations, .form = form};
    const struct climber climber = {find_name, &ascent};
    int found = climber_get_path(climber, &tree, name, out, err);
    if (found != -ELOOP) return found;
    /* Somebody else has since moved one of the directories into another. */
    ascent = (struct ascent){.locations = locations, .ignores_outcomes = true};
    found = climber_get_path(climber, &tree, name, out, err);
    /* So can the places in which directories were last seen, each at its own time. */
    return found == -ELOOP && visibility_is_limited(locations->visibility) ? 0 : found;
}
