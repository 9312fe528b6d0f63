/* Random erasures. Each also takes a fresh secret, which tells whether it has happened. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/support/test.h"
#include "tests/table/model/driver.h"

static struct varve_erasure erasure_of(const struct driver *d, const struct model_place *place) {
    return (struct varve_erasure){d->tables[place->table],
                                  {keys_bytes(&d->model.rows, place->row), place->family,
                                   keys_bytes(&d->model.qualifiers, place->qualifier)},
                                  place->whole_row};
}

static struct model_place random_place(struct driver *d) {
    struct model_place place = {.table = driver_live_table(d)};
    place.row = driver_random_row(d);
    place.family = rng_below(&d->rng, model_last_era(&d->model, place.table)->family_count);
    place.qualifier = rng_below(&d->rng, 3);
    place.whole_row = rng_one_in(&d->rng, 3);
    return place;
}

int driver_settle_erasure(struct driver *d) {
    struct driver_erasure *const e = &d->erasure;
    if (e->count == 0) return 0;
    const struct varve_erasure secret = erasure_of(d, &e->places[0]);
    struct varve_cell *cell = NULL;
    const int found = varve_get(secret.table, &secret.column, VARVE_PRESENT, &cell, &test_error);
    varve_cell_free(cell);
    if (found != 0) return VV_MIN(found, 0);
    for (size_t i = 0; i < e->count; i++) model_erase(&d->model, &e->places[i], e->through);
    e->count = 0;
    e->has_happened = true;
    return 0;
}

static void assert_secret_is_gone(struct driver *d) {
    struct varve_status status;
    if (varve_status(d->db, &status, &test_error) == 0) assert_false(status.is_erasing);
    const char *const holder = mem_env_search(d->env, slice_of_string(d->erasure.secret));
    if (holder) test_fail("%s holds the %s", holder, d->erasure.secret);
}

int driver_erase(struct driver *d) {
    struct driver_erasure e = {.count = rng_between(&d->rng, 2, DRIVER_MAX_PLACES)};
    (void)snprintf(e.secret, sizeof e.secret, "secret %" PRIx64, rng_next(&d->rng));
    int rc = driver_commit_secret(d, e.secret);
    if (rc == 0 && rng_one_in(&d->rng, 2)) rc = driver_flush(d);
    if (rc < 0 || (rc = driver_sync(d)) < 0) return rc;

    struct varve_erasure places[DRIVER_MAX_PLACES];
    e.places[0] = (struct model_place){DRIVER_JOURNAL_TABLE, DRIVER_SECRET_ROW, .whole_row = true};
    for (size_t i = 1; i < e.count; i++) e.places[i] = random_place(d);
    for (size_t i = 0; i < e.count; i++) places[i] = erasure_of(d, &e.places[i]);
    e.through = driver_last_commit(d);
    d->erasure = e;
    d->may_have_collected = true;
    driver_drop_held_scans(d); /* It would wait for them. */
    rc = varve_erase(d->db, places, e.count, &test_error);
    if (rc < 0 || (rc = driver_settle_erasure(d)) < 0) return rc;
    assert_true(d->erasure.has_happened);
    assert_secret_is_gone(d);
    return 0;
}

int driver_check_erasure(struct driver *d) {
    if (!d->erasure.has_happened) return 0;
    const int rc = varve_erase(d->db, NULL, 0, &test_error);
    if (rc == 0) assert_secret_is_gone(d);
    return rc;
}
