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

# The in-memory forms define all that librados.c and session.c do, so the linker leaves those out.
set(memory_varve ${CMAKE_CURRENT_BINARY_DIR}/varve)
add_library(varve_in_memory OBJECT
    memory/connection.c memory/object_store.c memory/session.c memory/simulation.c)
target_link_libraries(varve_in_memory PUBLIC varve_cluster)
foreach(call clock_gettime fork nanosleep poll pthread_cond_clockwait recv send usleep)
    target_link_options(varve_in_memory INTERFACE LINKER:--wrap=${call})
endforeach()

add_executable(memory_varve ${PROJECT_SOURCE_DIR}/tools/main.c)
target_link_libraries(memory_varve PRIVATE varve_in_memory varve_commands)
set_target_properties(memory_varve PROPERTIES OUTPUT_NAME varve)

add_executable(memory_engines memory/engines.c memory/idle.c memory/state.c)
target_link_libraries(memory_engines PRIVATE varve_base)

# Likewise in place of the one in tests/support, so that the tests start that varve.
add_library(varve_memory_command OBJECT ../support/command.c)
target_link_libraries(varve_memory_command PRIVATE varve_test_support)
target_compile_definitions(varve_memory_command PRIVATE VARVE_COMMAND="${memory_varve}")

set(wrapped_by_clones client_ask_master)
set(wrapped_by_fencing transaction_commit object_store_get_key zk_list)
set(wrapped_by_mounts transaction_start)

function(add_program target name)
    add_executable(${target} test_${name}.c ${ARGN})
    target_link_libraries(${target} PRIVATE varve_test_admin varve_test_model varve_master varve_fs)
    foreach(call ${wrapped_by_${name}})
        target_link_options(${target} PRIVATE LINKER:--wrap=${call})
    endforeach()
endfunction()

function(add_cluster_program name)
    add_program(test_cluster_${name} ${name} ${ARGN})
    add_dependencies(test_cluster_${name} varve_cli)
endfunction()

function(add_memory_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "OPTION" "")
    add_program(test_memory_${name} ${name} ${arg_UNPARSED_ARGUMENTS})
    target_link_libraries(test_memory_${name} PRIVATE varve_in_memory varve_memory_command)
    add_dependencies(test_memory_${name} memory_varve memory_engines)
    add_test(NAME memory_cluster_${name}
        COMMAND memory_engines ${arg_OPTION} $<TARGET_FILE:test_memory_${name}>)
    set_tests_properties(memory_cluster_${name} PROPERTIES TIMEOUT 400 SKIP_RETURN_CODE 77)
endfunction()

add_cluster_test(engines_up up)
add_cluster_test(engines_down down)
set_tests_properties(cluster_engines_up PROPERTIES FIXTURES_SETUP engines COST 1000)
set_tests_properties(cluster_engines_down PROPERTIES FIXTURES_CLEANUP engines)

foreach(name clocks contract fencing fixtures guards master model mounts operator salvage zookeeper)
    add_cluster_program(${name})
    add_cluster_test(${name} run $<TARGET_FILE:test_cluster_${name}>)
endforeach()

target_link_libraries(test_cluster_clocks PRIVATE varve_views_rigs)
target_link_libraries(test_cluster_zookeeper PRIVATE varve_views_rigs)
set_tests_properties(cluster_model PROPERTIES ENVIRONMENT VARVE_STEPS=60)

set(load bank.c files_load.c history.c trial.c)
add_cluster_program(faults ${load})
add_cluster_test(faults apart $<TARGET_FILE:test_cluster_faults>)

add_memory_test(clones)
add_memory_test(contract)
add_memory_test(deltas ../table/deltas/documents.c)
add_memory_test(tiers)
add_memory_test(simulation ${load} OPTION --simulate)
set_tests_properties(memory_cluster_simulation PROPERTIES
    TIMEOUT 1200 COST 600 ENVIRONMENT VARVE_FAULTS=200)

# ThreadSanitizer cannot see into the real engines' libraries, so under it these run in memory.
if(VARVE_SANITIZE MATCHES thread)
    foreach(name fencing guards master model mounts)
        add_memory_test(${name})
    endforeach()
    set_tests_properties(memory_cluster_model PROPERTIES ENVIRONMENT VARVE_STEPS=60)
endif()
if(VARVE_SANITIZE)
    set_tests_properties(memory_cluster_simulation PROPERTIES ENVIRONMENT VARVE_FAULTS=64)
endif()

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
add_on_cluster(tools_admin_inspect *any_store*)
add_on_cluster(tools_history_branch_purge *any_store*)
add_on_cluster(tools_history_branches *any_store*)
add_on_cluster(tools_history_directory_policies *any_store*)
add_on_cluster(tools_history_protection *any_store*)
add_on_cluster(tools_expiry_space *any_store*)
add_on_cluster(tools_history_purge_past *any_store*)
add_on_cluster(tools_history_quota *any_store*)
add_on_cluster(tools_history_undo *any_store*)
add_on_cluster(fs_views_past_mounts *keeps_its_time*)

# They mostly wait, so they go first.
set_tests_properties(cluster_faults cluster_mounts cluster_operator PROPERTIES LABELS slow COST 500)
set_tests_properties(cluster_model PROPERTIES COST 200)
set_tests_properties(cluster_faults PROPERTIES TIMEOUT 600)
