/* Moved. */
#include "client/core/call.h"
