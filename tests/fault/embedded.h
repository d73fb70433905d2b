/* The daemon inside a fuzzer's own process, with no socket to listen on and no store. */
#pragma once

#include "tests/support/wire.h"

/* Starts the daemon the first time. */
void embedded_connect(struct wire *wire);
void embedded_pump(void);
/* Aborts unless every heap validates, every account adds up, and all is committed. */
void embedded_check(void);
/* Once every wire is closed: ends what they left, and aborts unless nothing is charged then. */
void embedded_reset(void);
