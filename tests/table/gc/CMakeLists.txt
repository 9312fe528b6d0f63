varve_add_tests(decisions discard erase lock retention space LIBRARIES varve_test_model)
