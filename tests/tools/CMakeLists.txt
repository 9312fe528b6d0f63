add_library(varve_test_cli STATIC cli.c machine.c)
target_link_libraries(varve_test_cli PUBLIC varve_test_support PkgConfig::JANSSON)
target_compile_definitions(varve_test_cli PUBLIC VARVE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

varve_add_tests(usage LIBRARIES varve_test_cli RUNS_COMMAND)
target_compile_definitions(test_tools_usage PRIVATE VARVE_VERSION="${PROJECT_VERSION}")
