add_library(varve_test_import STATIC transfer.c)
target_link_libraries(varve_test_import PUBLIC varve_test_history)

varve_add_tests(ambiguity export forms mapping times whole
    LIBRARIES varve_test_import varve_lib RUNS_COMMAND)
