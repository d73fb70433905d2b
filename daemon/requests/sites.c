/* Adding and listing the sites of a debug heap. */
#include "daemon/requests/table.h"

#include "daemon/model/site.h"

/* The answer must have room for one more. */
static bool answer_site(Heapd__Sites *answer, const struct site *site)
{
    Heapd__Site *message = site ? answer_memory(sizeof(*message)) : NULL;

    if (!message)
        return false;
    heapd__site__init(message);
    message->number = site->kept->number;
    message->file = bytes_of(site->kept->file);
    message->modified_ns = site->kept->modified_ns;
    message->address = site->kept->address;
    answer->sites[answer->n_sites++] = message;
    return true;
}

bool handle_add_site(struct request *request)
{
    Heapd__Sites *answer = &request->answer.sites;

    answer->sites = answer_memory(sizeof(*answer->sites));
    return answer_site(answer, site_get(request->attachment, request->message.add_site));
}

bool handle_list_sites(struct request *request)
{
    const struct hosted_heap *hosted = request->attachment->hosted;
    Heapd__Sites *answer = &request->answer.sites;
    const struct site *site;

    answer->sites = answer_memory(hosted->site_count * sizeof(*answer->sites));
    LIST_FOREACH (site, &hosted->sites, link)
        if (!answer_site(answer, site))
            return false;
    return true;
}
