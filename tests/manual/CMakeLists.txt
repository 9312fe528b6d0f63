varve_add_tests(recipes table_examples LIBRARIES varve_test_cli varve_views_rigs RUNS_COMMAND)
target_compile_definitions(test_manual_recipes PRIVATE UNPACKED_DIR="${PROJECT_BINARY_DIR}/unpacked")
add_test(NAME manual_links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/links ${PROJECT_SOURCE_DIR})
