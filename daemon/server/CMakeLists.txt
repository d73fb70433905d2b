# All but main(), so that a fuzzer can drive the daemon in its own process.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(heapd_daemon STATIC ${sources})
target_link_libraries(heapd_daemon PUBLIC daemon_requests)
heapd_layer(heapd_daemon)

add_executable(heapd main.c)
target_link_libraries(heapd PRIVATE heapd_daemon)
install(TARGETS heapd)
