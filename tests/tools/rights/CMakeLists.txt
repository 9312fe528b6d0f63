add_library(varve_test_rights STATIC random_tree.c rules.c survey.c)
target_link_libraries(varve_test_rights PUBLIC varve_test_history)

varve_add_tests(model LIBRARIES varve_test_rights RUNS_COMMAND)
