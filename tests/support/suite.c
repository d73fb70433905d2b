/* The main() of every Check program: one test case for each source file. */
#include "tests/support/suite.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_ENTRIES = 1024,
    TIMEOUT_SECONDS = 180,
    EXIT_SKIPPED = 77
};

/* A test, or else a fixture. */
static struct entry {
    const char *file;
    const TTest *test;
    int count;
    const char *lack; /* why it is skipped, or NULL */
    SFun setup, teardown;
} entries[MAX_ENTRIES];
static size_t entry_count, skipped_count;

static void entry_add(struct entry entry)
{
    REQUIRE(entry_count < MAX_ENTRIES);
    entries[entry_count++] = entry;
}

void suite_register_test(const char *file, const TTest *test, int count, const char *lack)
{
    entry_add((struct entry){.file = basename(file), .test = test, .count = count, .lack = lack});
}

void suite_register_fixture(const char *file, SFun setup, SFun teardown)
{
    entry_add((struct entry){.file = basename(file), .setup = setup, .teardown = teardown});
}

static void test_add(TCase *tcase, const struct entry *entry)
{
    if (entry->lack) {
        printf("%s: %s: Skipped, since it needs %s\n", entry->file, entry->test->name, entry->lack);
        skipped_count++;
        return;
    }
    tcase_add_loop_test(tcase, entry->test, 0, entry->count);
}

static Suite *suite_gather(const char *name, const char *word)
{
    Suite *suite = suite_create(name);
    TCase *tcase = NULL;

    for (size_t i = 0; i < entry_count; i++) {
        const struct entry *entry = &entries[i];

        if (i == 0 || strcmp(entry->file, entries[i - 1].file) != 0) {
            tcase = tcase_create(entry->file);
            tcase_set_timeout(tcase, TIMEOUT_SECONDS);
            suite_add_tcase(suite, tcase);
        }
        if (!entry->test)
            tcase_add_checked_fixture(tcase, entry->setup, entry->teardown);
        else if (strstr(entry->test->name, word) || strstr(entry->file, word))
            test_add(tcase, entry);
    }
    return suite;
}

/* A test that fails leaves its daemon's folder behind, and the log there often tells why. */
static void leftover_logs_print(const char *folder)
{
    char *pattern = text_format("%s/*/heapd.log", folder);
    glob_t logs = {0};

    glob(pattern, 0, NULL, &logs);
    for (size_t i = 0; i < logs.gl_pathc; i++) {
        char *log = file_read(logs.gl_pathv[i], NULL);

        printf("--- the log of a failed test's daemon ends:\n%s", text_tail(log));
        free(log);
    }
    globfree(&logs);
    free(pattern);
}

int main(int argc, char **argv)
{
    static char *folder;
    static SRunner *runner;

    setlinebuf(stdout);
    folder = folder_create();
    setenv("TMPDIR", folder, 1);
    runner = srunner_create(suite_gather(basename(argv[0]), argc > 1 ? argv[1] : ""));
    srunner_run_all(runner, CK_ENV);

    int status = srunner_ntests_failed(runner) ? EXIT_FAILURE : EXIT_SUCCESS;

    if (srunner_ntests_run(runner) == 0)
        status = skipped_count ? EXIT_SKIPPED : EXIT_FAILURE;
    if (status == EXIT_FAILURE)
        leftover_logs_print(folder);
    srunner_free(runner);
    folder_remove(folder);
    return status;
}
