/* Ctrl-C, for commands that run until they are stopped and then tidy up. */
#pragma once

#include <stdbool.h>

/* From now on SIGINT, SIGTERM, SIGHUP and SIGPIPE only set a flag, and make a blocked system call
 * fail with EINTR. */
void interrupt_catch(void);
bool interrupt_seen(void);
