/* heapctl batch: runs a script of commands from standard input, over one connection. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/call.h"

enum {
    MAX_WORDS = 256
};

static const char byte_order_mark[] = "\xef\xbb\xbf";

/* Takes the quotes and backslashes out of the word at `word`, in place, as a shell would. Returns
 * what follows the word, or NULL if a quote is left open. */
static char *word_unquote(char *word)
{
    char *from = word;
    char quote = 0;

    for (; *from && (quote || !isspace((unsigned char)*from)); from++) {
        if (*from == quote)
            quote = 0;
        else if (!quote && (*from == '"' || *from == '\''))
            quote = *from;
        else if (*from == '\\' && from[1] && (!quote || (quote == '"' && strchr("\"\\", from[1]))))
            *word++ = *++from;
        else
            *word++ = *from;
    }
    if (*from)
        from++;
    *word = '\0';
    return quote ? NULL : from;
}

/* Returns the status of the line's command. A blank line or a comment gets no answer. */
static int line_perform(struct session *session, char *line)
{
    char *words[MAX_WORDS];
    size_t count = 0;

    if (!strncmp(line, byte_order_mark, strlen(byte_order_mark)))
        line += strlen(byte_order_mark);
    for (;;) {
        while (isspace((unsigned char)*line))
            line++;
        if (!*line || *line == '#')
            return count ? call_words(session, words, count) : EXIT_SUCCESS;
        if (count == MAX_WORDS)
            return call_nonsense(session, "the line has more than 256 words");
        words[count] = line;
        line = word_unquote(line);
        if (!line)
            return call_nonsense(session, "a quote is not closed");
        /* Every answer in a script is JSON, so --json is accepted and dropped. */
        count += strcmp(words[count], "--json") != 0;
    }
}

static void status_note(struct call *call, int status)
{
    if (status > call->status)
        call->status = status;
}

static void batch_command(struct call *call)
{
    char *line = NULL;
    size_t capacity = 0;
    ssize_t length;

    answer_mute(call->answer);
    call->session->json = call->session->in_script = true;
    while (!ferror(stdout) && (length = getline(&line, &capacity, stdin)) >= 0) {
        char *rest = strlen(line) == (size_t)length ? line : NULL;

        if (!rest)
            status_note(call, call_nonsense(call->session, "the line has a NUL byte: use UTF-8"));
        while (rest)
            status_note(call, line_perform(call->session, strsep(&rest, "\r")));
    }
    if (!feof(stdin) && !ferror(stdout))
        call_refuse_errno(call, "cannot read standard input");
    free(line);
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
