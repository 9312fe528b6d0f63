varve_add_tests(policy_text LIBRARIES varve_lib)
varve_add_tests(blob_collisions clock_jumps costs dense_history encryption features limits open past
    read_modify_write read_only replicate schema_changes schema_races space_measure threads
    LIBRARIES varve_test_model)
