pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
# It has no pkg-config file.
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

add_library(varve_commands STATIC
    clock.c
    adopt.c command.c commands.c copy.c daemon.c destination.c diff.c du.c fsck.c fstab.c gc.c
    guest.c host.c init.c inspect.c interruption.c key.c log.c logging.c metrics.c mount.c
    mount_options.c obstacles.c output.c place.c processes.c progress.c purge.c restore.c retain.c
    secret.c servers.c settings.c sheets.c snapshot.c status.c steps.c store.c store_files.c
    ticker.c unmount.c when.c
    table/batch.c table/cell_line.c table/define.c table/describe.c table/family_spec.c
    table/input.c table/read.c table/regions.c table/selection.c table/session.c table/words.c
    table/write.c
    table/transfer/ambiguity.c table/transfer/copy_text.c
    table/transfer/cells.c table/transfer/dates.c table/transfer/delimited.c
    table/transfer/export.c
    table/transfer/format.c table/transfer/formulas.c table/transfer/header.c
    table/transfer/import.c table/transfer/json_numbers.c
    table/transfer/keys.c table/transfer/load.c table/transfer/mapping.c
    table/transfer/names.c table/transfer/plan.c table/transfer/read_csv.c
    table/transfer/read_json.c table/transfer/repeats.c table/transfer/report.c
    table/transfer/scratch.c table/transfer/sheet_writer.c table/transfer/source.c
    table/transfer/spool.c table/transfer/stage.c table/transfer/stamps.c table/transfer/versions.c
    adopt/copy.c adopt/links.c adopt/original.c adopt/pass.c adopt/paths.c adopt/survey.c
    adopt/verify.c adopt/xattrs.c
    control/client.c control/outbox.c control/server.c control/service.c
    control/unmounted.c
    handlers/check.c handlers/collect.c handlers/copy.c handlers/diff.c handlers/inspect_cell.c
    handlers/inspect_files.c handlers/inspect_path.c handlers/inspect_servers.c
    handlers/inspect_wal.c handlers/key.c handlers/log.c handlers/purge.c handlers/regions.c
    handlers/restore.c handlers/retain.c handlers/sheet.c handlers/snapshots.c handlers/status.c
    handlers/steps.c handlers/tree.c handlers/usage.c handlers/user_time.c)
target_link_libraries(varve_commands
    PRIVATE varve_fuse varve_check varve_undo varve_past varve_serve varve_master PkgConfig::JANSSON)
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
