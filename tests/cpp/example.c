/* The example of a shared map, as its users would run it. */
#include "tests/support/fixture.h"
#include "tests/support/suite.h"

#define INDEX(...) STRINGS((TEST_BIN_DIR "/index"), __VA_ARGS__)
#define HEAPCTL(...) STRINGS((TEST_BIN_DIR "/heapctl"), __VA_ARGS__)

static void expect_output(struct program program, const char *output)
{
    program_finish(&program);
    ck_assert_msg(program.status == 0, "status %d: %s", program.status, program.err);
    ck_assert_str_eq(program.out, output);
    program_free(&program);
}

TEST(a_map_is_built_by_one_process_edited_by_two_saved_and_loaded_into_a_new_daemon)
{
    char *folder = folder_create();
    char *path = text_format("%s/index.heap", folder);

    server_start((struct test_daemon_options){0});
    expect_output(program_start(INDEX("build"), NULL), "");

    struct program first = program_start(INDEX("edit", "1"), NULL);
    expect_output(program_start(INDEX("edit", "1000"), NULL), "");
    expect_output(first, "");
    expect_output(program_start(INDEX("save", path), NULL), "");
    server_stop();

    server_start((struct test_daemon_options){0});
    expect_output(program_start(HEAPCTL("load", "index", path), NULL), "");
    expect_output(program_start(INDEX("show"), NULL),
                  "100000 keys, 300000 values, sum 5100050000\n");
    server_stop();
    free(path);
    folder_remove(folder);
}
