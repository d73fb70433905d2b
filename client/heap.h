/* Moved. */
#include "client/heap/heap.h"
