# The benchmarks hold the same contests, and time them.
file(GLOB sources CONFIGURE_DEPENDS contest/*.c)
heapd_add_test(greed greed.c ${sources} NEEDS heapd LABELS plain)
