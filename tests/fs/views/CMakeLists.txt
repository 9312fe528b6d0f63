# It is preloaded into programs that have no sanitizer's runtime.
add_library(varve_shim MODULE shim_preload.c)
target_compile_options(varve_shim PRIVATE -fno-sanitize=all)
target_link_options(varve_shim PRIVATE -fno-sanitize=all)

add_library(varve_views_rigs STATIC shim.c views_rig.c)
target_link_libraries(varve_views_rigs PUBLIC varve_posix_rigs)
target_compile_definitions(varve_views_rigs PRIVATE SHIM_LIBRARY="$<TARGET_FILE:varve_shim>")
add_dependencies(varve_views_rigs varve_shim)

varve_add_tests(time_text dynamic_nodes view_numbers LIBRARIES varve_fs_rigs)
varve_add_tests(access branches caches clock held_times past_mounts shadow_copies snapshots_dir thinning
    varve_dir versions_dir
    LIBRARIES varve_views_rigs RUNS_COMMAND)
if(VARVE_SANITIZE)
    target_compile_definitions(test_fs_views_thinning PRIVATE IS_SANITIZED)
endif()
varve_add_tests(access_model LIBRARIES varve_history_rigs)
