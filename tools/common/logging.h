/* Where the log goes. Choose before any other thread starts. */
#pragma once

enum logging_style {
    LOGGING_PLAIN,
    LOGGING_WITH_TIMES,
};

/* If standard error is systemd's journal, has lines carry their priority, whatever the style. */
void logging_init(void);

void logging_to_stderr(enum logging_style style);

/* Errors and warnings also go to standard error, which is the user's until the daemon detaches. */
void logging_to_syslog(void);
