add_library(varve_test_documents STATIC delta_rig.c documents.c)
target_link_libraries(varve_test_documents PUBLIC varve_test_model)

varve_add_tests(chains encoding model LIBRARIES varve_test_documents)
