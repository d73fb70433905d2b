/* Writes beside the target, and renames. It may hold guest memory, so only its owner may read. */
#include "tools/output.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_SUFFIX ".XXXXXX"

static FILE *open_draft(struct call *call, struct output *output)
{
    output->draft = call_alloc(call, strlen(output->path) + sizeof(DRAFT_SUFFIX), 1);
    if (!output->draft)
        return NULL;
    stpcpy(stpcpy(output->draft, output->path), DRAFT_SUFFIX);

    int fd = mkstemp(output->draft);
    return fd < 0 ? NULL : fdopen(fd, "wb");
}

bool output_open(struct call *call, struct output *output, const char *path)
{
    struct stat status;

    if (!call_ok(call))
        return false;
    *output = (struct output){.path = path};
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        output->file = fopen(path, "wbe");
    else
        output->file = open_draft(call, output);
    if (!output->file)
        call_refuse_errno(call, "cannot write %s", path);
    return output->file != NULL;
}

bool output_close(struct call *call, struct output *output)
{
    bool failed = ferror(output->file);

    failed |= fclose(output->file) != 0;
    if (failed || (output->draft && call_ok(call) && rename(output->draft, output->path) < 0))
        call_refuse_errno(call, "cannot write %s", output->path);
    if (output->draft && !call_ok(call))
        unlink(output->draft);
    return call_ok(call);
}
