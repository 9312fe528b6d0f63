add_executable(test_program test_program.c)
target_link_libraries(test_program PRIVATE varve_test_cli)
add_dependencies(test_program varve_cli)

set(environment SOURCE_DIR=${PROJECT_SOURCE_DIR} UNPACKED_DIR=${PROJECT_BINARY_DIR}/unpacked
    VARVE_DIR=$<TARGET_FILE_DIR:varve_cli>)
foreach(name copies git i386 make overlay postgresql rsync samba sqlite)
    add_test(NAME fuse_programs_${name} COMMAND test_program ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
    set_tests_properties(fuse_programs_${name} PROPERTIES
        TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endforeach()
# Nearly all of its time is the compiler's.
set_tests_properties(fuse_programs_make PROPERTIES LABELS slow COST 100)
