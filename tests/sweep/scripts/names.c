/* A name is watched, published, looked up, replaced and removed. */
#include "tests/sweep/script.h"

enum {
    LONG_WAIT_MS = 60000
};

static heapd_heap *heap, *view;
static heapd_watch *watch;
static void *small, *large;
static heapd_ref published;

static void begin(void)
{
    heap = must_open(client, "script", 0);
    view = must_open(peer, "script", HEAPD_READ_ONLY);
    small = must_malloc(heap, 100);
    large = must_malloc(heap, 300000);
}

static int watch_name(void)
{
    return heapd_watch_names(view, "frame", &watch);
}

static int publish(void)
{
    return RESULT_OF(published = heapd_publish(heap, "frame", small));
}

static int wait_for_change(void)
{
    return heapd_watch_wait(watch, LONG_WAIT_MS);
}

static int look_up(void)
{
    return heapd_lookup(view, "frame", &published, NULL, NULL);
}

static int replace(void)
{
    return RESULT_OF(heapd_publish(heap, "frame", large));
}

static int list_names(void)
{
    heapd_name_info *names = NULL;
    size_t count = 0;
    int error = heapd_list_names(view, &names, &count);

    REQUIRE(error || (count == 1 && strcmp(names[0].name, "frame") == 0));
    free(names);
    return error;
}

static int release(void)
{
    return heapd_release(view, published);
}

static int unpublish(void)
{
    return heapd_unpublish(heap, "frame");
}

SCRIPT(.begin = begin, STEPS(STEP(watch_name), STEP(publish), STEP(wait_for_change), STEP(look_up),
                             STEP(replace), STEP(list_names), STEP(release), STEP(unpublish)))
