include_directories(${PROJECT_SOURCE_DIR})
pkg_check_modules(DAEMON_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL libuv libsystemd inih)

# All but main(), so that a fuzzer can drive the daemon in its own process.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(heapd_daemon STATIC ${sources})
target_link_libraries(heapd_daemon PUBLIC heapd_guest heapd_heap heapd_proto PkgConfig::DAEMON_LIBRARIES)

add_executable(heapd main.c)
target_link_libraries(heapd PRIVATE heapd_daemon)
install(TARGETS heapd)

# A request passes through many small functions in many files. Inlining across them pays.
if(NOT HEAPD_SANITIZE AND NOT HEAPD_FUZZ AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    target_compile_options(heapd_daemon PRIVATE -flto)
    target_compile_options(heapd_heap PRIVATE -flto)
    target_link_options(heapd_heap INTERFACE -flto=auto)
endif()
