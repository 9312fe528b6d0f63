pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
# libcsv has no pkg-config file.
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

varve_add_layer(varve_commands common extract mount/adopt mount/unadopt mount history
    admin table import)
target_sources(varve_commands PRIVATE commands.c)
target_link_libraries(varve_commands PRIVATE varve_daemon PkgConfig::JANSSON)
target_include_directories(varve_commands SYSTEM PRIVATE ${CSV_INCLUDE_DIR})
target_link_libraries(varve_commands PRIVATE ${CSV_LIBRARY})
target_compile_definitions(varve_commands INTERFACE VARVE_VERSION="${PROJECT_VERSION}")

add_executable(varve_cli main.c)
target_link_libraries(varve_cli PRIVATE varve_commands)
set_target_properties(varve_cli PROPERTIES
    OUTPUT_NAME varve RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS varve_cli)
configure_file(varve-trial ${PROJECT_BINARY_DIR}/varve-trial COPYONLY)
install(PROGRAMS varve-trial TYPE BIN)
