/* What a scan looks for, as people type it: 100, 1.5..2, '>9', less, 'de ?? be ef'. */
#pragma once

#include "tools/guest/match.h"

/* Whether the argument WHAT makes sense only as a comparison with the last scan. */
bool question_needs_last_scan(const struct call *call);
/* Reads WHAT and --by for a type of number, or for "text", "utf16" or "bytes". Sets all of `match`
 * but its alignment. The size is left 0 if WHAT is a comparison of text or bytes. */
void question_read(struct call *call, const char *type, bool big_endian, struct match *match);
