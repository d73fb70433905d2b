/* Moved. */
#include "client/space/halt.h"
#define space_freeze space_halt
#define space_thaw space_proceed
