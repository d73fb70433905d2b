/* Ctrl-C, for commands that run until they are stopped and then tidy up. */
#ifndef TOOLS_INTERRUPT_H
#define TOOLS_INTERRUPT_H

#include <stdbool.h>

/* From now on SIGINT, SIGTERM, SIGHUP and SIGPIPE only set a flag, and make a blocked system call
 * fail with EINTR. */
void interrupt_catch(void);
bool interrupt_seen(void);

#endif
