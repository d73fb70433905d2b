# `./run test-system` runs these tests, and builds the load against the package. Here it is only
# compiled.
add_library(system_load OBJECT load.c)
target_link_libraries(system_load PRIVATE heapd_shared)
