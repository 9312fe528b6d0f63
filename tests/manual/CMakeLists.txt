varve_add_tests(recipes table_examples LIBRARIES varve_test_cli varve_views_rigs RUNS_COMMAND)
add_test(NAME manual_links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/links ${PROJECT_SOURCE_DIR})
