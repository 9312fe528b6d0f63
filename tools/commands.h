/* The list of subcommands. Each is defined in a cmd_*.c file in the folder of its topic. */
#pragma once

#include "tools/common/command.h"

/* In the order of the help. Those of one name stay together. */
#define FOR_EACH_COMMAND(X)                                                                        \
    X(mount_command)                                                                               \
    X(adopt_command)                                                                               \
    X(unadopt_command)                                                                             \
    X(unmount_command)                                                                             \
    X(init_command)                                                                                \
    X(status_command)                                                                              \
    X(snapshot_create_command)                                                                     \
    X(snapshot_delete_command)                                                                     \
    X(snapshot_list_command)                                                                       \
    X(branch_create_command)                                                                       \
    X(branch_list_command)                                                                         \
    X(branch_diff_command)                                                                         \
    X(branch_merge_command)                                                                        \
    X(branch_delete_command)                                                                       \
    X(run_command)                                                                                 \
    X(runs_command)                                                                                \
    X(log_command)                                                                                 \
    X(diff_command)                                                                                \
    X(undo_command)                                                                                \
    X(restore_command)                                                                             \
    X(retain_command)                                                                              \
    X(ignore_add_command)                                                                          \
    X(ignore_remove_command)                                                                       \
    X(ignore_list_command)                                                                         \
    X(gc_command)                                                                                  \
    X(du_command)                                                                                  \
    X(quota_set_command)                                                                           \
    X(quota_remove_command)                                                                        \
    X(quota_list_command)                                                                          \
    X(purge_command)                                                                               \
    X(copy_command)                                                                                \
    X(fsck_command)                                                                                \
    X(clock_rewind_command)                                                                        \
    X(key_change_command)                                                                          \
    X(inspect_regions_command)                                                                     \
    X(inspect_files_command)                                                                       \
    X(inspect_wal_command)                                                                         \
    X(inspect_path_command)                                                                        \
    X(inspect_servers_command)                                                                     \
    X(master_command)                                                                              \
    X(regionserver_command)                                                                        \
    X(table_create_command)                                                                        \
    X(table_clone_command)                                                                         \
    X(table_list_command)                                                                          \
    X(table_describe_command)                                                                      \
    X(table_alter_command)                                                                         \
    X(table_truncate_command)                                                                      \
    X(table_drop_command)                                                                          \
    X(table_put_command)                                                                           \
    X(table_get_command)                                                                           \
    X(table_scan_command)                                                                          \
    X(table_count_command)                                                                         \
    X(table_delete_command)                                                                        \
    X(table_incr_command)                                                                          \
    X(table_append_command)                                                                        \
    X(table_cas_command)                                                                           \
    X(table_batch_command)                                                                         \
    X(table_import_command)                                                                        \
    X(table_export_command)                                                                        \
    X(table_splits_command)                                                                        \
    X(table_split_command)                                                                         \
    X(table_merge_command)                                                                         \
    X(table_compact_command)

#define DECLARE_COMMAND(name) extern const struct command name;
FOR_EACH_COMMAND(DECLARE_COMMAND)
#undef DECLARE_COMMAND

extern const struct command *const commands[];
extern const size_t command_count;

/* Runs when no subcommand is named, as from fstab. It is not in the list. */
extern const struct command fstab_command;
