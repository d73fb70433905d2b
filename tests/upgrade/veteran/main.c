/* veteran LIBRARY_FOLDER CHECKPOINT: see veteran.h. */
#include <dlfcn.h>
#include <stdio.h>

#include "tests/support/fixture.h"
#include "tests/upgrade/veteran/veteran.h"

static void library_expect(const char *folder)
{
    Dl_info library;

    REQUIRE(dladdr(heapd_error_name(HEAPD_E_QUOTA), &library));
    if (strncmp(library.dli_fname, folder, strlen(folder)) != 0)
        test_fail("the library is %s, not the one in %s", library.dli_fname, folder);
}

static void phase_begin(enum phase phase)
{
    REQUIRE(getchar() == (int)phase);
}

static void phase_end(enum phase phase)
{
    REQUIRE(putchar((int)phase) != EOF && fflush(stdout) == 0);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    library_expect(argv[1]);

    phase_begin(PHASE_FILL);
    heaps_fill();
    spaces_fill(argv[2]);
    jobs_fill();
    workers_start();
    phase_end(PHASE_FILL);

    phase_begin(PHASE_GAP);
    heaps_use_in_gap();
    phase_end(PHASE_GAP);

    phase_begin(PHASE_CHECK);
    heaps_check();
    spaces_check();
    jobs_check();
    workers_finish();
    phase_end(PHASE_CHECK);

    phase_begin(PHASE_CLEAR);
    spaces_clear();
    heaps_clear();
    phase_end(PHASE_CLEAR);
    return EXIT_SUCCESS;
}
