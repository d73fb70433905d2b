# The benchmarks hold the same contests, and time them.
file(GLOB sources CONFIGURE_DEPENDS contest/*.c)
heapd_add_test(greed greed.c ${sources} NEEDS heapd LABELS plain)

# The kernel counts descriptors in flight by user, so those of other tests' daemons would count
# against the low limit that this one has.
set_tests_properties(greed PROPERTIES RUN_SERIAL ON)
