/* Checking clients' text, in the C.UTF-8 locale that the daemon sets for itself. */
#include "daemon/base/text.h"

#include "daemon/base/log.h"

#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum {
    LAST_CODE_POINT = 0x10ffff
};

/* The length of the harmless character at the start of the bytes, or 0. */
static size_t character_length(const uint8_t *bytes, size_t size)
{
    mbstate_t shift = {0};
    wchar_t character = 0;
    size_t length = mbrtowc(&character, (const char *)bytes, size, &shift);

    return length > size || character > LAST_CODE_POINT || iswcntrl((wint_t)character) ? 0 : length;
}

void text_clean(char out[NAME_SIZE], ProtobufCBinaryData text)
{
    memset(out, 0, NAME_SIZE);
    for (size_t at = 0; at < text.len && at < NAME_SIZE - 1;) {
        size_t length = character_length(text.data + at, text.len - at);

        if (at + length >= NAME_SIZE)
            return;
        if (length)
            memcpy(out + at, text.data + at, length);
        else
            out[at] = '?';
        at += length ? length : 1;
    }
}

bool text_accept(char out[NAME_SIZE], ProtobufCBinaryData text, const char *what)
{
    if (text.len == 0 || text.len >= NAME_SIZE)
        return refuse(HEAPD__ERROR__INVALID, "%s has %zu bytes; it must have 1 to %d", what,
                      text.len, NAME_SIZE - 1);
    text_clean(out, text);
    return memcmp(out, text.data, text.len) == 0 ||
           refuse(HEAPD__ERROR__INVALID, "%s \"%s\" must be UTF-8 with no control characters", what,
                  out);
}

bool text_accept_path(char out[NAME_SIZE], ProtobufCBinaryData text, const char *what)
{
    return text_accept(out, text, what) &&
           (!strchr(out, '/') ||
            refuse(HEAPD__ERROR__INVALID, "%s \"%s\" must not have a slash", what, out));
}
