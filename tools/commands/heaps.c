/* Commands that make, change and end whole heaps. */
#include <stdlib.h>
#include <string.h>

#include "tools/cli/call.h"
#include "util/identity.h"

static uint32_t arg_mode(struct call *call, const char *name)
{
    const char *text = arg_text(call, name);

    if (!text)
        return 0600;
    unsigned long mode = strtoul(text, NULL, 8);
    if (!*text || text[strspn(text, "01234567")] || mode > 0777)
        call_misuse(call, "%s must be octal, up to 0777, not '%.64s'", name, text);
    return (uint32_t)mode;
}

static void create_command(struct call *call)
{
    const char *name = arg_text(call, "HEAP");
    unsigned flags = HEAPD_CREATE | HEAPD_EXCLUSIVE | HEAPD_PERSISTENT;
    heapd_heap_options options = {.struct_size = sizeof(options)};
    heapd_heap *heap;

    options.reserve = arg_size(call, "--reserve", 0);
    options.mode = arg_mode(call, "--mode");
    if (arg_given(call, "--debug"))
        flags |= HEAPD_DEBUG;
    if (arg_given(call, "--common"))
        flags |= HEAPD_COMMON;
    heapd_client *client = call_client(call);
    if (!client || !call_check(call, heapd_open(client, name, flags, &options, &heap)))
        return;
    /* heapd_open takes a mode of 0 to mean the default, so a real 0 is set afterwards. */
    if (!options.mode)
        call_check(call, heapd_chmod(client, name, 0));
    heapd_close(heap);
}

static void destroy_command(struct call *call)
{
    heapd_client *client = call_client(call);

    session_forget(call->session, arg_text(call, "HEAP"));
    if (client)
        call_check(call, heapd_destroy(client, arg_text(call, "HEAP")));
}

static void chmod_command(struct call *call)
{
    uint32_t mode = arg_mode(call, "MODE");
    heapd_client *client = call_client(call);

    if (client)
        call_check(call, heapd_chmod(client, arg_text(call, "HEAP"), mode));
}

static void chgrp_command(struct call *call)
{
    uint32_t gid = 0;

    if (!gid_parse(arg_text(call, "GROUP"), &gid))
        call_refuse(call, HEAPD_E_NOT_FOUND, "there is no group '%.64s'", arg_text(call, "GROUP"));
    heapd_client *client = call_client(call);

    if (client)
        call_check(call, heapd_chgrp(client, arg_text(call, "HEAP"), gid));
}

static void trim_command(struct call *call)
{
    heapd_heap *heap = call_heap(call, 0);

    if (heap)
        call_check(call, heapd_trim(heap));
}

static void sweep_command(struct call *call)
{
    uint64_t age_ms = arg_duration(call, "AGE", 0);
    unsigned flags = (arg_given(call, "--force") ? HEAPD_SWEEP_FORCE : 0U) |
                     (arg_given(call, "--dry-run") ? HEAPD_SWEEP_DRY_RUN : 0U);
    heapd_heap *heap = call_heap(call, 0);
    uint64_t blocks;
    uint64_t bytes;

    if (!heap || !call_check(call, heapd_sweep_with(heap, age_ms, flags, &blocks, &bytes)))
        return;
    answer_number(call->answer, "blocks", blocks);
    answer_size(call->answer, "bytes", bytes);
}

static const struct command commands[] = {
    {.name = "create",
     .arguments = "HEAP [--reserve SIZE] [--mode OCTAL] [--debug] [--common]",
     .summary = "Make a heap that lasts until it is destroyed",
     .details = "  --reserve SIZE  address space for it; 4G by default, 64G at most\n"
                "  --mode OCTAL    who may read and write it, as for a file; 0600 by default\n"
                "  --debug         give its blocks magic, allocation ids and guard bytes\n"
                "  --common        the heap owns its blocks, and any writer may free any of them",
     .example = "create frames --reserve 1G --mode 0640",
     .perform = create_command},
    {.name = "destroy",
     .arguments = "HEAP",
     .summary = "End a heap with all its blocks",
     .details = "Its name goes at once, and its blocks when its last client has closed it. It is\n"
                "refused while another client owns a space in it.",
     .example = "destroy frames",
     .perform = destroy_command},
    {.name = "chmod",
     .arguments = "HEAP MODE",
     .summary = "Change who may read and write a heap",
     .details = "MODE is octal. Clients that have the heap open keep their access.",
     .example = "chmod frames 0660",
     .perform = chmod_command},
    {.name = "chgrp",
     .arguments = "HEAP GROUP",
     .summary = "Change a heap's group",
     .details = "GROUP is a name or a number.",
     .example = "chgrp frames video",
     .perform = chgrp_command},
    {.name = "trim",
     .arguments = "HEAP",
     .summary = "Return a heap's free pages to the kernel now",
     .details = "Blocks that are parked in caches and leases are taken back first.",
     .example = "trim frames",
     .perform = trim_command},
    {.name = "sweep",
     .arguments = "HEAP AGE [--force] [--dry-run]",
     .summary = "Free the orphans that are older than AGE",
     .details =
         "An orphan is a shared block that no name owns, and whose creator has ended. Its\n"
         "age counts from then. AGE is seconds, or a time such as 30s, 5m, 2h or 1d.\n"
         "A heap that has names is refused, since a published block may refer to orphans.\n\n"
         "  --force    sweep it all the same\n"
         "  --dry-run  only count what would be freed",
     .example = "sweep frames 1h",
     .perform = sweep_command},
};
COMMANDS_REGISTER(TOPIC_HEAPS, commands)
