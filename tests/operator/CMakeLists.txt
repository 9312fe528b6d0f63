add_library(varve_test_operator STATIC fixture.c rig.c)
target_link_libraries(varve_test_operator PUBLIC varve_test_cli)

foreach(name copy fixtures fsck inspect keys)
    varve_add_test(operator_${name} SOURCES test_${name}.c LIBRARIES varve_test_operator RUNS_COMMAND)
endforeach()
