file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(heapd_guest STATIC ${sources})
target_link_libraries(heapd_guest PUBLIC heapd_heap)
