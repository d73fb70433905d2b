file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
heapd_add_test(sweep ${sources} LIBRARIES fault_support NEEDS faulty_heapd)
