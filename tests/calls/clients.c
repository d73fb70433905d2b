/* The rows of errors, clients and listings. */
#include "tests/calls/sweep.h"

ROW(heapd_last_error)
{
    TRY_LOCAL(heapd_sync(NULL) != heapd_last_error());
}

ROW(heapd_last_message)
{
    TRY_LOCAL(!heapd_sync(NULL) || !strstr(heapd_last_message(), "is NULL"));
}

ROW(heapd_error_name)
{
    TRY_LOCAL(strcmp(heapd_error_name(HEAPD_E_QUOTA), "quota"));
}

ROW(heapd_connect)
{
    heapd_client *client = NULL;

    TRY_LOCAL(heapd_connect(NULL, NULL, NEEDED(&client)));
    heapd_disconnect(client);
}

ROW(heapd_disconnect)
{
    heapd_client *client = the_client();

    must_malloc(the_heap(), 64);
    TRY_LENIENT(VOID(heapd_disconnect(NEEDED(client))));
    the_client_forget();
}

ROW(heapd_sync)
{
    heapd_client *client = the_client();

    TRY(heapd_sync(NEEDED(client)));
}

ROW(heapd_list)
{
    heapd_client *client = the_client();
    heapd_listing *listing = NULL;

    TRY(heapd_list(NEEDED(client), NEEDED(&listing)));
    free(listing);
}

ROW(heapd_get_status)
{
    heapd_client *client = the_client();
    heapd_status status = {.struct_size = sizeof(status)};

    TRY(heapd_get_status(NEEDED(client), NEEDED(&status)));
}
