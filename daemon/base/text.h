/* Text from clients. Once in, it is UTF-8 with no control characters, and fits NAME_SIZE. */
#pragma once

#include "proto/envelope.h"

/* Refuses what is not such text. `what` names it in the message. */
bool text_accept(char out[NAME_SIZE], ProtobufCBinaryData text, const char *what);
/* As text_accept, for a heap or a space: no slash either, since that follows a user's name. */
bool text_accept_path(char out[NAME_SIZE], ProtobufCBinaryData text, const char *what);
/* Cuts the text short, and replaces bad bytes with '?'. */
void text_clean(char out[NAME_SIZE], ProtobufCBinaryData text);
