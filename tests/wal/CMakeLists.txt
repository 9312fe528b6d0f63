varve_add_tests(wal LIBRARIES varve_wal)
