add_library(varve_test_library STATIC library_rig.c)
target_link_libraries(varve_test_library PUBLIC varve_rpc_server varve_lib varve_test_support)

varve_add_tests(calls processes scans LIBRARIES varve_test_library RUNS_COMMAND)
target_sources(test_lib_processes PRIVATE ../fuse/posix/users.c)

# A sanitized library is not what users get, and would need its runtime in each program.
if(NOT VARVE_SANITIZE)
    add_test(NAME lib_installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh
        ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
    set_tests_properties(lib_installed PROPERTIES RESOURCE_LOCK install)
endif()
