/* The calls that act on another client. */
#include "tests/calls/sweep.h"

ROW(heapd_set_quota)
{
    heapd_client *client = the_client();
    uint32_t id = status_of(client).client_id;

    TRY(heapd_set_quota(NEEDED(client), id, MIB(32)));
}

ROW(heapd_end_client)
{
    heapd_client *client = the_client();
    heapd_client *other = client_new();
    uint32_t id = status_of(other).client_id;

    TRY(heapd_end_client(NEEDED(client), id));
    heapd_disconnect(other);
}
