/* heapctl batch: runs a script of commands from standard input, over one connection. */
#include <stdlib.h>
#include <string.h>

#include "tools/cli/call.h"
#include "tools/cli/lines.h"

/* Returns the status of the line's command. */
static int line_perform(struct session *session, struct lines *lines)
{
    size_t count = 0;

    if (lines->mistake)
        return call_nonsense(session, lines->mistake);
    /* Every answer in a script is JSON, so --json is accepted and dropped. */
    for (size_t i = 0; i < lines->count; i++)
        if (strcmp(lines->words[i], "--json") != 0)
            lines->words[count++] = lines->words[i];
    return count ? call_words(session, lines->words, count) : EXIT_SUCCESS;
}

static void batch_command(struct call *call)
{
    struct lines lines = {.file = stdin};

    answer_mute(call->answer);
    call->session->json = call->session->in_script = true;
    while (!ferror(stdout) && lines_next(&lines)) {
        int status = line_perform(call->session, &lines);

        if (status > call->status)
            call->status = status;
    }
    if (!feof(stdin) && !ferror(stdout))
        call_refuse_errno(call, "cannot read standard input");
    free(lines.buffer);
}

static const struct command commands[] = {
    {.name = "batch",
     .summary = "Run commands from standard input over one connection",
     .details = "Each line is a command, quoted as in a shell; # starts a comment. Each command\n"
                "is answered at once with one line of JSON, and a refusal does not stop the rest.\n"
                "The exit status is the highest of the commands'.",
     .example = "batch < commands.txt",
     .perform = batch_command,
     .standalone = true},
};
COMMANDS_REGISTER(TOPIC_SCRIPTS, commands)
