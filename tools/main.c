/* heapctl: takes the options that every command has, gives help, and runs one command. */
#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/call.h"
#include "util/size.h"

static const char usage[] =
    "Usage: heapctl [--socket PATH] [--json] [--quota SIZE] COMMAND ...\n"
    "\n"
    "  --socket PATH      the daemon's socket; by default $HEAPD_SOCKET, else the\n"
    "                     user's daemon, else the system's\n"
    "  --json             answer with one JSON object\n"
    "  --quota SIZE       ask for this quota instead of the default\n"
    "  --help, --version\n";

static const char notes[] =
    "\n"
    "Numbers are decimal or 0x hex; sizes also take 64K, 64M, 64MiB or 4G.\n"
    "The exit status is 0, 1 for a refusal, or 2 for bad usage.\n"
    "'heapctl COMMAND --help' explains a command, with an example.\n";

/* The command line, with the common options taken out of it. */
struct line {
    char **words;
    size_t count;
    bool help, version;
    const char *quota;
    const char *mistake;
};

/* Takes `name VALUE` or `name=VALUE` from `*word`, which is left on the last word taken. */
static bool option_take(struct line *line, char ***word, const char *name, const char **value)
{
    size_t length = strlen(name);

    if (strncmp(**word, name, length) != 0 || ((**word)[length] && (**word)[length] != '='))
        return false;
    if ((**word)[length])
        *value = **word + length + 1;
    else if ((*word)[1])
        *value = *++*word;
    else
        line->mistake = "the last option needs a value";
    return true;
}

static struct line line_read(char **words, struct session *session)
{
    struct line line = {.words = words};

    for (; *words && strcmp(*words, "--") != 0; words++) {
        if (!strcmp(*words, "--json"))
            session->json = true;
        else if (!strcmp(*words, "--help") || !strcmp(*words, "-h") ||
                 (!line.count && !strcmp(*words, "help")))
            line.help = true;
        else if (!strcmp(*words, "--version"))
            line.version = true;
        else if (!option_take(&line, &words, "--socket", &session->socket_path) &&
                 !option_take(&line, &words, "--quota", &line.quota))
            line.words[line.count++] = *words;
    }
    while (*words)
        line.words[line.count++] = *words++;
    if (line.quota && !size_parse(line.quota, &session->quota))
        line.mistake = "--quota must be a size, such as 256M";
    return line;
}

/* False if the line names nothing to explain. */
static bool help_print(FILE *out, const struct line *line)
{
    size_t used;
    const struct command *command = command_find(line->words, line->count, &used);

    if (command) {
        command_explain(out, command);
    } else if (used == line->count) {
        fputs(usage, out);
        command_list(out, used ? line->words[0] : "");
        fputs(notes, out);
    }
    return command || used == line->count;
}

static int line_perform(const struct line *line, struct session *session)
{
    if (line->mistake)
        return call_nonsense(session, line->mistake);
    if (line->version) {
        puts("heapctl " HEAPD_VERSION);
        return EXIT_SUCCESS;
    }
    if (line->help && help_print(stdout, line))
        return EXIT_SUCCESS;
    if (line->count)
        return call_words(session, line->words, line->count);
    if (session->json)
        return call_nonsense(session, "the command is missing");
    help_print(stderr, line);
    return EXIT_USAGE;
}

/* A socket or a heap must not take the place of a standard stream that is closed. Its stand-in is
 * open in the wrong direction, so that using the stream still fails. */
static void standard_streams_fill(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            exit(EXIT_REFUSED);
}

int main(int argc, char **argv)
{
    struct session session = {0};
    struct line line = line_read(argv + (argc > 0), &session);

    standard_streams_fill();
    /* Names are UTF-8, whatever the user's locale is. */
    setlocale(LC_CTYPE, "C.UTF-8");
    int status = line_perform(&line, &session);
    session_deinit(&session);
    if (fflush(stdout) || ferror(stdout)) {
        fputs("heapctl: cannot write to standard output\n", stderr);
        return EXIT_REFUSED;
    }
    return status;
}
