add_library(varve_test_forgery STATIC forgery.c specimen.c)
target_link_libraries(varve_test_forgery PUBLIC varve_lib varve_test_support)
varve_add_tests(forged LIBRARIES varve_test_forgery)

# Compiled in every build, so that they keep up with the code.
add_library(varve_fuzz_targets OBJECT calls.c main.c shared.c stored.c texts.c wire.c)
target_link_libraries(varve_fuzz_targets PUBLIC varve_test_forgery varve_daemon)

if(CMAKE_C_COMPILER_ID STREQUAL Clang AND VARVE_SANITIZE MATCHES address)
    target_compile_options(varve_fuzz_targets PRIVATE -fsanitize=fuzzer-no-link)
    add_executable(fuzz)
    target_link_libraries(fuzz PRIVATE varve_fuzz_targets -fsanitize=fuzzer)
    foreach(target log sorted_file pack manifest time policy wire calls shared)
        add_test(NAME fuzz_${target}
            COMMAND fuzz --target=${target} -seed=1 -max_total_time=1 -timeout=60 ${target}.corpus)
    endforeach()
endif()
