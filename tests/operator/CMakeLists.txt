add_library(varve_test_operator STATIC fixture.c rig.c)
target_link_libraries(varve_test_operator PUBLIC varve_test_cli)

foreach(name copy fixtures fsck inspect keys only_reading volumes)
    varve_add_test(operator_${name} SOURCES test_${name}.c LIBRARIES varve_test_operator RUNS_COMMAND)
endforeach()
target_link_libraries(test_operator_only_reading PRIVATE varve_table)
target_link_libraries(test_operator_volumes PRIVATE varve_table)
