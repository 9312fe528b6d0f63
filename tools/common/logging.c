#include "tools/common/logging.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/macros.h"
#include "fs/views/time_text.h"

static const int priorities[] = {
    [VV_LOG_ERROR] = LOG_ERR,
    [VV_LOG_WARNING] = LOG_WARNING,
    [VV_LOG_INFO] = LOG_INFO,
};

static bool has_journal;

static void log_plainly(enum vv_log_level level, const char *line) {
    (void)level;
    fprintf(stderr, "varve: %s\n", line);
}

static void log_with_time(enum vv_log_level level, const char *line) {
    (void)level;
    struct timespec now;
    char printed[TIME_TEXT_SIZE];
    clock_gettime(CLOCK_REALTIME, &now);
    time_format(now.tv_sec * VV_NS_PER_S + now.tv_nsec, printed);
    fprintf(stderr, "%s varve: %s\n", printed, line);
}

static void log_to_journal(enum vv_log_level level, const char *line) {
    fprintf(stderr, "<%d>%s\n", priorities[level], line);
}

static void log_to_syslog(enum vv_log_level level, const char *line) {
    syslog(priorities[level], "%s", line);
    if (level != VV_LOG_INFO && !has_journal) log_plainly(level, line);
}

/* The variable is not enough by itself: it is inherited by programs whose output goes elsewhere. */
static bool is_stderr_the_journal(void) {
    const char *const journal = getenv("JOURNAL_STREAM");
    struct stat stream;
    if (!journal || fstat(STDERR_FILENO, &stream) < 0) return false;
    char ours[2 * sizeof "18446744073709551615"];
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
    return strcmp(journal, ours) == 0;
}

void logging_init(void) {
    has_journal = is_stderr_the_journal();
    if (has_journal) vv_log_to(log_to_journal);
}

void logging_to_stderr(enum logging_style style) {
    if (!has_journal) vv_log_to(style == LOGGING_WITH_TIMES ? log_with_time : log_plainly);
}

void logging_to_syslog(void) {
    openlog("varve", LOG_PID, LOG_DAEMON);
    vv_log_to(log_to_syslog);
}
