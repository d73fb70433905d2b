# Every C file here is part of the sweep: add one for a new subject's calls.
file(GLOB sources CONFIGURE_DEPENDS *.c)
heapd_add_test(calls ${sources} LIBRARIES heapd_static NEEDS heapd)
