/* Ctrl-C, as a flag that any thread may read. */
#include "tools/cli/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

#include "util/arithmetic.h"

static atomic_bool interrupted;

static void interrupt_note(int number)
{
    (void)number;
    interrupted = true;
}

void interrupt_catch(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    const struct sigaction action = {.sa_handler = interrupt_note};

    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &action, NULL);
}

bool interrupt_seen(void)
{
    return interrupted;
}
