/* The one part of the loader that talks to the daemon. */
#include "tools/loader/space.h"

static heapd_segment place_of(const struct image *image, enum image_part part)
{
    return (heapd_segment){image->segments[part].address, image->segments[part].size};
}

static int fill_space(const struct image *image, heapd_space *space)
{
    int error = 0;

    for (int part = 0; part < IMAGE_PARTS && !error; part++) {
        const struct image_segment *segment = &image->segments[part];

        if (segment->size > 0)
            error = heapd_patch(space, segment->address, segment->bytes, segment->size);
    }
    return error;
}

/* Closing is not enough for a space that is ownerless or kept. */
static void discard_space(heapd_client *client, heapd_space *space)
{
    heapd_space_info info;

    if (heapd_space_get_info(space, &info) == 0)
        heapd_space_destroy(client, info.name);
    heapd_space_close(space);
}

int image_create_space(const struct image *image, heapd_client *client, const char *name,
                       const heapd_space_options *options, heapd_space **space)
{
    heapd_space_options layout = *options;
    heapd_space *created;

    layout.text = place_of(image, IMAGE_TEXT);
    layout.rodata = place_of(image, IMAGE_RODATA);
    layout.data = place_of(image, IMAGE_DATA);
    layout.bss_size = image->bss_size;
    layout.stack_size = image->stack_size;

    int error = heapd_space_create(client, name, &layout, &created);
    if (error)
        return error;
    error = fill_space(image, created);
    if (error)
        discard_space(client, created);
    else
        *space = created;
    return error;
}
