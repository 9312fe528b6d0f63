add_library(varve_test_model STATIC
    driver.c driver_catalog.c driver_choose.c driver_erase.c driver_read.c driver_regions.c
    driver_retention.c driver_schema.c driver_update.c driver_write.c keys.c model.c model_query.c
    ../store_rig.c)
target_link_libraries(varve_test_model PUBLIC varve_lib varve_test_support)

varve_add_tests(embedded LIBRARIES varve_test_model)
varve_add_tests(mounted LIBRARIES varve_test_model RUNS_COMMAND)
if(VARVE_SANITIZE)
    set_tests_properties(table_model_embedded PROPERTIES ENVIRONMENT VARVE_ROUNDS=3)
endif()
