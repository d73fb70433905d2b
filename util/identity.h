/* Users and groups as people type them: a number as number_parse takes it, a name, or a name that
 * is right once it is put in lower case. Both functions are thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool uid_parse(const char *text, uint32_t *uid);
bool gid_parse(const char *text, uint32_t *gid);
