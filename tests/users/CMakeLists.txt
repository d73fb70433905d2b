# Every test here needs root, so without it CTest reports the whole program as skipped.
file(GLOB sources CONFIGURE_DEPENDS *.c)
heapd_add_test(users ${sources} LIBRARIES client_fixture NEEDS heapd)
