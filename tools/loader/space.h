/* Puts an image into a new guest space. */
#pragma once

#include <heapd.h>

#include "tools/loader/image.h"

/* As heapd_space_create, with the layout and the contents of the image. */
int image_create_space(const struct image *image, heapd_client *client, const char *name,
                       const heapd_space_options *options, heapd_space **space);
