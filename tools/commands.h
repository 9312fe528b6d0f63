/* Every subcommand. Each is defined in the file of its name. */
#ifndef VARVE_TOOLS_COMMANDS_H
#define VARVE_TOOLS_COMMANDS_H

#include "tools/common/command.h"

/* All but fstab_command, in the order of the help. Those of one name are together. */
extern const struct command *const commands[];
extern const size_t command_count;

extern const struct command mount_command;
extern const struct command fstab_command; /* What runs when no subcommand is named. */
extern const struct command adopt_command;
extern const struct command unmount_command;
extern const struct command init_command;
extern const struct command status_command;
extern const struct command snapshot_create_command;
extern const struct command snapshot_delete_command;
extern const struct command snapshot_list_command;
extern const struct command log_command;
extern const struct command diff_command;
extern const struct command restore_command;
extern const struct command retain_command;
extern const struct command gc_command;
extern const struct command du_command;
extern const struct command purge_command;
extern const struct command copy_command;
extern const struct command fsck_command;
extern const struct command clock_rewind_command;
extern const struct command key_change_command;
extern const struct command inspect_regions_command;
extern const struct command inspect_files_command;
extern const struct command inspect_wal_command;
extern const struct command inspect_path_command;
extern const struct command inspect_servers_command;

/* In servers.c. */
extern const struct command master_command;
extern const struct command regionserver_command;

/* In table/. */
extern const struct command table_create_command;
extern const struct command table_list_command;
extern const struct command table_describe_command;
extern const struct command table_alter_command;
extern const struct command table_truncate_command;
extern const struct command table_drop_command;
extern const struct command table_put_command;
extern const struct command table_get_command;
extern const struct command table_scan_command;
extern const struct command table_count_command;
extern const struct command table_delete_command;
extern const struct command table_incr_command;
extern const struct command table_append_command;
extern const struct command table_cas_command;
extern const struct command table_batch_command;
extern const struct command table_import_command;
extern const struct command table_export_command;
extern const struct command table_splits_command;
extern const struct command table_split_command;
extern const struct command table_merge_command;
extern const struct command table_compact_command;

#endif
