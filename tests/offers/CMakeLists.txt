heapd_add_test(offers offers.c LIBRARIES heapd_static NEEDS heapd)
