add_library(varve_test_clone_rig STATIC clone_rig.c)
target_link_libraries(varve_test_clone_rig PUBLIC varve_test_model)

varve_add_tests(clones destroy model repair space LIBRARIES varve_test_clone_rig)
