/* The wire client is in tests/support. */
#include "tests/support/wire.h"
