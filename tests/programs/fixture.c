/* What the tests of the real programs share. */
#include "tests/programs/fixture.h"

heapd_client *client;

void fixture_setup(void)
{
    server_start((struct test_daemon_options){0});
    client = client_new();
}

void fixture_teardown(void)
{
    heapd_disconnect(client);
    server_stop();
}
