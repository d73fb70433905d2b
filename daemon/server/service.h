/* The daemon as a whole: starting it, and changing its settings. */
#pragma once

#include "daemon/base/config.h"

/* Readies everything but the socket, and recovers what an earlier daemon kept. `config` is NULL if
 * the settings could not be read; then those that were kept stay. State that cannot be read is left
 * alone, and every request is refused with the reason. False after any other refusal. */
bool service_init(const struct config *config);
/* Once the socket listens. */
void service_start(void);
/* Before a clean exit. */
void service_stop(void);
/* Keeps the settings, and applies them to live clients. */
void service_configure(const struct config *config);
