/* Names. Each owns one published block of a region, which its creator goes on paying for. */
#pragma once

#include "daemon/attachment.h"

/* Needs the regions. */
bool names_restore(void);
/* For a region that is ending: drops its names, and leaves their blocks alone. */
void names_forget_all(struct region *region);

bool handle_publish(struct request *request, const Heapd__Publish *publish);
bool handle_unpublish(struct request *request, const Heapd__Name *message);
bool handle_lookup(struct request *request, const Heapd__Name *message);
bool handle_watch_names(struct request *request, const Heapd__Name *message);
bool handle_list_names(struct request *request, const Heapd__Handle *handle);
