/* Turns a user's number or name into a uid. */
#include "proto/uid.h"

#include "proto/size.h"

#include <pwd.h>
#include <stddef.h>

bool uid_parse(const char *text, uint32_t *uid)
{
    struct passwd entry;
    struct passwd *found = NULL;
    char strings[4096];
    uint64_t number = 0;

    if (number_parse(text, &number) && number < UINT32_MAX)
        *uid = (uint32_t)number;
    else if (getpwnam_r(text, &entry, strings, sizeof(strings), &found) == 0 && found)
        *uid = entry.pw_uid;
    else
        return false;
    return true;
}
