/* A line for /etc/fstab. */
#ifndef VARVE_TOOLS_MOUNT_FSTAB_H
#define VARVE_TOOLS_MOUNT_FSTAB_H

/* Prints, on standard output, the line that mounts `store` on `dir` at boot for the present user.
 * `options` is a list with commas. The line is printable ASCII, whatever the paths hold. */
void fstab_print_line(const char *store, const char *dir, const char *options);

#endif
