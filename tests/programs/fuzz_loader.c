/* Any bytes either give an image that keeps its promises, or a refusal with a cause. */
#include "tools/loader/image.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_segment(const struct image_segment *segment, uint32_t bss_size)
{
    assert(segment->address % IMAGE_PAGE_SIZE == 0);
    assert((uint64_t)segment->size + bss_size <= IMAGE_MAX_SIZE);
    assert((uint64_t)segment->address + segment->size + bss_size <= UINT64_C(1) << 32);
    if (segment->size > 0)
        (void)*(volatile const uint8_t *)&segment->bytes[segment->size - 1];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image image;
    bool parsed = image_parse(&image, data, size);

    assert(parsed == (image.error[0] == '\0'));
    if (!parsed)
        return 0;
    for (int part = 0; part < IMAGE_PARTS; part++)
        check_segment(&image.segments[part], part == IMAGE_DATA ? image.bss_size : 0);
    assert(image.entry - image.segments[IMAGE_TEXT].address < image.segments[IMAGE_TEXT].size);
    image_deinit(&image);
    return 0;
}
