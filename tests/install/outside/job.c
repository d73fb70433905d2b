/* The main job, in code that is both C11 and C++: one client hands a block to another, and is held
 * to its quota. */
#include <heapd.h>
#include <stdio.h>
#include <string.h>

static const char greeting[] = "handed over";

/* libheapd has a function of this name inside, which must not get in a program's way. */
int size_parse(void)
{
    return 0;
}

static heapd_heap *connect_and_open(void)
{
    heapd_client *client = NULL;
    heapd_heap *heap = NULL;

    if (heapd_connect(NULL, NULL, &client) == 0)
        heapd_open(client, "job", HEAPD_CREATE, NULL, &heap);
    return heap;
}

int main(void)
{
    heapd_heap *writer = connect_and_open();
    heapd_heap *reader = connect_and_open();
    void *block = writer && reader ? heapd_malloc(writer, sizeof greeting) : NULL;
    void *seen = NULL;

    if (block)
        memcpy(block, greeting, sizeof greeting);
    if (!block || heapd_hold(reader, heapd_share(writer, block), &seen, NULL) != 0) {
        fprintf(stderr, "%s\n", heapd_last_message());
        return 1;
    }
    if (!heapd_malloc(writer, 64 << 20))
        printf("%s, then %s\n", (const char *)seen, heapd_error_name(heapd_last_error()));
    return size_parse();
}
