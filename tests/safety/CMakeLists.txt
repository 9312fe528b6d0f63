foreach(subject changed_tables copy encryption features read_only repair)
    varve_add_test(${subject} SOURCES test_${subject}.c LIBRARIES varve_test_model)
endforeach()
varve_add_test(manifests SOURCES test_manifests.c LIBRARIES varve_test_model)
