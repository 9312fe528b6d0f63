varve_add_tests(damage races sweeps LIBRARIES varve_test_model)
set_tests_properties(table_crash_sweeps PROPERTIES COST 100) # The longest, so it starts first.
if(VARVE_SANITIZE)
    set_tests_properties(table_crash_sweeps PROPERTIES ENVIRONMENT VARVE_STRIDE=17)
else()
    set_tests_properties(table_crash_sweeps PROPERTIES ENVIRONMENT VARVE_STRIDE=5)
endif()
