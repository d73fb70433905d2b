# `./run test-system` runs these tests, and builds their programs against the released package. Here
# they are only compiled.
add_library(system_programs OBJECT hoard.c load.c toucher.c)
target_link_libraries(system_programs PRIVATE heapd_shared)
