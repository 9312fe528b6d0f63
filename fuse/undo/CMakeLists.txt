add_library(varve_undo STATIC
    erasure.c excludes.c handoff.c holders.c id_map.c journals.c likeness.c losses.c obstacles.c plan.c
    purge.c removal.c restore.c restore_tree.c step.c verdicts.c walk.c)
target_link_libraries(varve_undo PUBLIC varve_past)
