/* A signal that asks a command to stop, noted so that it can do so at a good moment. */
#pragma once

#include <stdbool.h>

/* Catches the signal once: a second one ends the process, should that be stuck. Leaves alone a
 * signal that is ignored, as under nohup. */
void interruption_catch(int signal_number);

bool interruption_has_come(void);
