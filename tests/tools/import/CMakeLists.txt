add_library(varve_test_import STATIC import_rig.c)
target_link_libraries(varve_test_import PUBLIC varve_test_history)

varve_add_tests(ambiguity export field_times import mapping read_csv
    LIBRARIES varve_test_import varve_lib RUNS_COMMAND)
