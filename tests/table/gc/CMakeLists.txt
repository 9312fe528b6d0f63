varve_add_tests(decisions erase retention space LIBRARIES varve_test_model)
