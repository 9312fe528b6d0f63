pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# varve_add_tests(SUBJECT... [LIBRARIES target...] [RUNS_COMMAND])
#
# Builds each test_SUBJECT.c into a program, with tests/support/. The test is named after its
# folder: fs/core/test_names.c is the test fs_core_names, and its target is test_fs_core_names.
# RUNS_COMMAND is for tests that start the varve command.
function(varve_add_tests)
    cmake_parse_arguments(PARSE_ARGV 0 arg "RUNS_COMMAND" "" "LIBRARIES")
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/tests ${CMAKE_CURRENT_SOURCE_DIR})
    foreach(subject ${arg_UNPARSED_ARGUMENTS})
        string(MAKE_C_IDENTIFIER ${folder}_${subject} name)
        add_executable(test_${name} test_${subject}.c)
        set_target_properties(test_${name} PROPERTIES OUTPUT_NAME test_${subject})
        target_link_libraries(test_${name} PRIVATE ${arg_LIBRARIES} varve_test_support)
        if(arg_RUNS_COMMAND)
            add_dependencies(test_${name} varve_cli)
        endif()
        add_test(NAME ${name} COMMAND test_${name})
        set_tests_properties(${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
    endforeach()
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
