varve_add_tests(decisions erase lock retention space LIBRARIES varve_test_model)
