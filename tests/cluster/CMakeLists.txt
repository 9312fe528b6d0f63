set(engines ${CMAKE_CURRENT_SOURCE_DIR}/engines ${PROJECT_BINARY_DIR})
if(NOT VARVE_CLUSTER)
    add_test(NAME cluster COMMAND ${CMAKE_COMMAND} -E env CLUSTER_IS_BUILT=no ${engines} up)
    set_tests_properties(cluster PROPERTIES SKIP_RETURN_CODE 77)
    return()
endif()

if(VARVE_SANITIZE)
    # Ceph's library throws exceptions, which ASan can follow only if it found libstdc++ at the start.
    set(engines env LD_PRELOAD=libstdc++.so.6 ${engines})
endif()

function(add_cluster_test name)
    add_test(NAME cluster_${name} COMMAND ${engines} ${ARGN})
    set_tests_properties(cluster_${name} PROPERTIES TIMEOUT 400 SKIP_RETURN_CODE 77)
    if(ARGV1 STREQUAL run)
        set_tests_properties(cluster_${name} PROPERTIES FIXTURES_REQUIRED engines)
    endif()
endfunction()

function(add_cluster_program name)
    add_executable(test_cluster_${name} test_${name}.c ${ARGN})
    target_link_libraries(test_cluster_${name} PRIVATE varve_test_admin varve_test_model varve_master
        varve_fs)
    add_dependencies(test_cluster_${name} varve_cli)
endfunction()

add_cluster_test(engines_up up)
add_cluster_test(engines_down down)
set_tests_properties(cluster_engines_up PROPERTIES FIXTURES_SETUP engines COST 1000)
set_tests_properties(cluster_engines_down PROPERTIES FIXTURES_CLEANUP engines)

foreach(name clocks fencing fixtures guards master model mounts operator salvage zookeeper)
    add_cluster_program(${name})
    add_cluster_test(${name} run $<TARGET_FILE:test_cluster_${name}>)
endforeach()

target_link_options(test_cluster_fencing PRIVATE
    LINKER:--wrap=transaction_commit,--wrap=object_store_get_key)
target_link_options(test_cluster_mounts PRIVATE LINKER:--wrap=transaction_start)
target_link_libraries(test_cluster_clocks PRIVATE varve_views_rigs)
target_link_libraries(test_cluster_zookeeper PRIVATE varve_views_rigs)
set_tests_properties(cluster_model PROPERTIES ENVIRONMENT VARVE_STEPS=60)

add_cluster_program(faults bank.c history.c)
add_cluster_test(faults apart $<TARGET_FILE:test_cluster_faults>)

# Other folders' tests, as they are, with the store in a cluster.
function(add_on_cluster name pattern)
    add_cluster_test(${name} run $<TARGET_FILE:test_${name}>)
    set_tests_properties(cluster_${name} PROPERTIES LABELS slow COST 200
        ENVIRONMENT "VARVE_ON_CLUSTER=1;VARVE_TEST=${pattern};VARVE_ROUNDS=2;VARVE_STEPS=300")
endfunction()

add_on_cluster(table_model_mounted *)
add_on_cluster(fuse_mount_model *remounts)
add_on_cluster(fs_tables_access *open_file*)
add_on_cluster(fs_tables_past *of_its_time)
add_on_cluster(fs_views_past_mounts *keeps_its_time*)

# They mostly wait, so they go first.
set_tests_properties(cluster_faults cluster_mounts cluster_operator PROPERTIES LABELS slow COST 500)
set_tests_properties(cluster_model PROPERTIES COST 200)
set_tests_properties(cluster_faults PROPERTIES TIMEOUT 600)
