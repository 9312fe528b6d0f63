/* Weekly and monthly tiers, in a cluster. */
#include "tests/tools/cli.h"

static void test_tiers_are_shared_and_bring_their_feature_flag(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_use_cluster(rig);
    const char *const store = rig->store.text;
    assert_int_equal(number_field(cli_json(VARVE("status", store, "--json")), "format"), 1);
    cli_ok(VARVE("retain", store, "+weekly:1y+monthly:forever"));
    assert_int_equal(number_field(cli_json(VARVE("status", store, "--json")), "format"), 2);
    cli_ok(VARVE("gc", store));
    assert_contains(cli_ok(VARVE("retain", store))->out, "+weekly:365d+monthly:forever\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_tiers_are_shared_and_bring_their_feature_flag,
                                        mount_rig_setup, mount_rig_teardown),
    };
    return RUN_TESTS(tests);
}
