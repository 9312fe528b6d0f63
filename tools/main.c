#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "tools/commands.h"
#include "tools/common/logging.h"
#include "tools/common/secret.h"
#include "tools/common/settings.h"

enum exit_status {
    STATUS_OK,
    STATUS_FAILED,
    STATUS_BAD_USAGE,
    STATUS_DENIED,
};

static bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static void print_overview(void) {
    puts("Usage: varve COMMAND [ARGUMENT]...\n"
         "       varve STORE DIR [-o OPT,...]    as fstab and 'mount -t fuse.varve' run it\n"
         "       varve --version\n\n"
         "varve is a filesystem that keeps every moment.\n\n"
         "Commands:");
    for (size_t i = 0; i < command_count; i++) command_print_summary(commands[i]);
    puts("\nA TARGET is a store, or any path in a mount. A PATH lies in a mount, or below a\n"
         "store's directory, and need not exist any more. 'varve COMMAND --help' tells more.\n\n"
         "Example:\n"
         "  varve mount ~/work.varve ~/work\n"
         "  cp ~/work/.snapshots/10m-ago/report.txt ~/work/    # later on");
}

static int failure_status = STATUS_FAILED;
static bool has_reported_failure;

/* Adds the remedies that are the same for every command. */
static void report_failure(const struct command *command, const vv_error *err) {
    if (err->code == -EBADMSG && command != &fsck_command) {
        vv_log(VV_LOG_ERROR, "%s; the store is damaged, so run 'varve fsck' on it", err->msg);
    } else if (err->code == -ENOKEY) {
        vv_log(VV_LOG_ERROR, "%s; give --key-file or -o key_file, or run this on a terminal",
               err->msg);
    } else if (err->code == -EKEYREJECTED && secret_file()) {
        vv_log(VV_LOG_ERROR, "%s; the key file was %s", err->msg, secret_file());
    } else {
        vv_log(VV_LOG_ERROR, "%s", err->msg);
    }
}

static int run_parsed(const struct command *command, const struct arguments *arguments) {
    if (command->failure_status) failure_status = command->failure_status;
    const char *const key_file = arguments_value(arguments, &key_file_flag);
    vv_error err;
    int rc = key_file ? secret_choose_file(key_file, &err) : 0;
    const char *const cluster_key = arguments_value(arguments, &cluster_key_flag);
    if (rc == 0 && cluster_key) rc = setting_choose(SETTING_CLUSTER_KEY, cluster_key, &err);
    if (rc == 0) rc = command->run(arguments, &err);
    if (rc >= 0) return command->failure_status ? rc : STATUS_OK;
    report_failure(command, &err);
    has_reported_failure = true;
    return err.code == command->denial ? STATUS_DENIED : failure_status;
}

static int run(const struct command *command, int argc, char **argv) {
    struct arguments arguments = {0};
    vv_error err;
    int status = STATUS_OK;
    if (command_parse(command, argc, argv, &arguments, &err) < 0) {
        vv_log(VV_LOG_ERROR, "%s", err.msg);
        status = STATUS_BAD_USAGE;
    } else if (arguments.wants_help) {
        command_print_help(command);
    } else {
        status = run_parsed(command, &arguments);
    }
    arguments_free(&arguments);
    return status;
}

/* For a command of two words whose second is missing or unknown. */
static int explain_actions(const char *name, const char *word) {
    if (!word) {
        vv_log(VV_LOG_ERROR, "'%s' needs an action; see 'varve %s --help'", name, name);
        return STATUS_BAD_USAGE;
    }
    if (!is_help(word)) {
        vv_log(VV_LOG_ERROR, "unknown action '%s'; see 'varve %s --help'", word, name);
        return STATUS_BAD_USAGE;
    }
    const char *gap = "";
    for (size_t i = 0; i < command_count; i++) {
        if (strcmp(commands[i]->name, name) != 0) continue;
        fputs(gap, stdout);
        command_print_help(commands[i]);
        gap = "\n";
    }
    return STATUS_OK;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        vv_log(VV_LOG_ERROR, "no command given; see 'varve --help'");
        return STATUS_BAD_USAGE;
    }
    const char *const word = argv[1];
    if (is_help(word)) {
        print_overview();
        return STATUS_OK;
    }
    if (strcmp(word, "--version") == 0) {
        puts("varve " VARVE_VERSION);
        return STATUS_OK;
    }
    bool has_actions = false;
    for (size_t i = 0; i < command_count; i++) {
        const struct command *const command = commands[i];
        if (strcmp(command->name, word) != 0) continue;
        if (!command->action) return run(command, argc - 1, argv + 1);
        if (argc > 2 && strcmp(command->action, argv[2]) == 0) {
            return run(command, argc - 2, argv + 2);
        }
        has_actions = true;
    }
    if (has_actions) return explain_actions(word, argv[2]);
    /* "varve stauts mnt" has the shape of fstab's form too, so that one must start with a path. */
    if (word[0] != '-' && (strpbrk(word, "/:") || access(word, F_OK) == 0)) {
        return run(&fstab_command, argc, argv);
    }
    vv_log(VV_LOG_ERROR, "unknown %s '%s'; see 'varve --help'",
           word[0] == '-' ? "option" : "command", word);
    return STATUS_BAD_USAGE;
}

/* If one were closed, a file of the store could take its number and have messages written to it. */
static bool occupy_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) return false;
    }
    return true;
}

int main(int argc, char **argv) {
    if (!occupy_standard_descriptors()) return STATUS_FAILED;
    setlocale(LC_CTYPE, ""); /* Decides which characters can be shown as they are. */
    logging_init();
    const int status = dispatch(argc, argv);
    if ((fflush(stdout) == 0 && !ferror(stdout)) || has_reported_failure) return status;
    vv_error err;
    vv_error_set_errno(&err, "cannot write the output");
    vv_log(VV_LOG_ERROR, "%s", err.msg);
    return failure_status;
}
