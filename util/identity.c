/* Turns the number or name of a user or a group into its id. */
#include "util/identity.h"

#include "util/size.h"

#include <ctype.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

#define NO_ID UINT32_MAX

static uint32_t user_find(const char *name)
{
    struct passwd entry;
    struct passwd *found = NULL;
    char strings[4096];

    getpwnam_r(name, &entry, strings, sizeof(strings), &found);
    return found ? found->pw_uid : NO_ID;
}

/* The strings hold the name of every member, so a large group needs much room. */
static uint32_t group_find(const char *name)
{
    struct group entry;
    struct group *found = NULL;
    char strings[1 << 20];

    getgrnam_r(name, &entry, strings, sizeof(strings), &found);
    return found ? found->gr_gid : NO_ID;
}

static bool id_parse(const char *text, uint32_t (*find)(const char *), uint32_t *id)
{
    char lower[256] = "";
    uint64_t found;

    for (size_t i = 0; text[i] && i < sizeof(lower) - 1; i++)
        lower[i] = (char)tolower((unsigned char)text[i]);
    if (!number_parse(text, &found))
        found = find(text);
    if (found == NO_ID && strcmp(lower, text) != 0)
        found = find(lower);
    if (found < NO_ID)
        *id = (uint32_t)found;
    return found < NO_ID;
}

bool uid_parse(const char *text, uint32_t *uid)
{
    return id_parse(text, user_find, uid);
}

bool gid_parse(const char *text, uint32_t *gid)
{
    return id_parse(text, group_find, gid);
}
