/* Changing another client's quota, leaving, and ending that client. */
#include "tests/sweep/script.h"

static uint32_t peer_id, victim_id;
static heapd_client *victim;

static void begin(void)
{
    peer_id = status_of(peer).client_id;
    victim = client_new();
    victim_id = status_of(victim).client_id;
}

static int set_quota(void)
{
    return heapd_set_quota(client, peer_id, MIB(3));
}

static int leave(void)
{
    return script_request(peer, BODY(LEAVE), &(Heapd__Empty){0}, HEAPD__REPLY__BODY__NOT_SET, NULL);
}

static int disconnect(void)
{
    return heapd_end_client(client, victim_id);
}

static void end(void)
{
    heapd_disconnect(victim);
}

SCRIPT(.begin = begin, STEPS(STEP(set_quota), STEP(leave), STEP(disconnect)), .end = end)
