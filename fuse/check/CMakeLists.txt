add_library(varve_check STATIC
    affected.c check.c false_losses.c ledger.c lost_chunks.c lost_found.c mend.c mend_inodes.c mend_names.c pairs.c pass.c
    stale_content.c survey.c tally.c telling.c tree.c)
target_link_libraries(varve_check PUBLIC varve_views)
