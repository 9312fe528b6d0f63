add_library(varve_test_transfer STATIC transfer.c)
target_link_libraries(varve_test_transfer PUBLIC varve_test_history)

foreach(name ambiguity export forms mapping times whole)
    varve_add_test(transfer_${name}
        SOURCES test_${name}.c LIBRARIES varve_test_transfer RUNS_COMMAND)
endforeach()
target_link_libraries(test_transfer_export PRIVATE varve_table)
