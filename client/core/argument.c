#include "client/core/argument.h"

#include "client/core/error.h"
#include "client/core/guard.h"
#include "util/identity.h"

#include <stdlib.h>

/* Old programs pass anything in these bytes, so they can never be given a meaning. */
static_assert(offsetof(heapd_heap_options, padding) == 20, "add fields after the padding");
static_assert(offsetof(heapd_space_options, padding) == 68, "add fields after the padding");

void options_copy(void *ours, size_t our_size, const void *theirs)
{
    size_t their_size = theirs ? *(const size_t *)theirs : 0;

    memset(ours, 0, our_size);
    /* A caller who forgot struct_size is far likelier than one with an empty struct. */
    if (theirs)
        memcpy(ours, theirs, their_size && their_size < our_size ? their_size : our_size);
}

int path_parse(const char *path, ProtobufCBinaryData *name, protobuf_c_boolean *has_uid,
               uint32_t *uid)
{
    if (!path)
        return fail_missing("the name");

    const char *slash = strchr(path, '/');
    *name = bytes_of(slash ? slash + 1 : path);
    *has_uid = slash != NULL;
    if (!slash)
        return 0;

    DEFER_CANCELLATION; /* looking a user up reads files */
    char *user = strndup(path, (size_t)(slash - path));
    if (!user)
        return fail_errno("copy a name");

    bool known = uid_parse(user, uid);
    free(user);
    if (!known)
        return fail(HEAPD_E_NOT_FOUND, "what comes before the slash in the name is not a user");
    return 0;
}
