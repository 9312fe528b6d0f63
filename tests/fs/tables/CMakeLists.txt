add_library(varve_tables_rig STATIC tables_rig.c)
target_link_libraries(varve_tables_rig PUBLIC varve_views_rigs)

varve_add_tests(access cells coherence listing past LIBRARIES varve_tables_rig RUNS_COMMAND)
