file(GLOB sources CONFIGURE_DEPENDS *.c)
heapd_add_test(daemon ${sources} LIBRARIES client_fixture NEEDS heapd)
