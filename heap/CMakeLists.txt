file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(heapd_heap STATIC ${sources})
