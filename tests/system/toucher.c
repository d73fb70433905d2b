/* toucher MIB: writes to every page of a block of that size. Then it prints one line, and keeps the
 * block until it is killed. */
#include <stdio.h>
#include <unistd.h>

#include "tests/support/fixture.h"

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);

    uint64_t size = MIB(strtoul(argv[1], NULL, 10));
    memset(must_malloc(must_open(client_new(), "touched", 0), size), 1, size);
    puts("touched");
    fflush(stdout);
    pause();
}
