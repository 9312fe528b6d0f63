varve_add_tests(changed_tables copy encryption features manifests read_only repair
    LIBRARIES varve_test_model)
