/* The user in a path such as "alice/frames" or "1000/frames". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A number as number_parse takes it, or else an account's name. Thread-safe. */
bool uid_parse(const char *text, uint32_t *uid);
