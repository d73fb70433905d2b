include_directories(${PROJECT_SOURCE_DIR})
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET GLOBAL libzstd)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(heapd_client OBJECT ${sources})
target_compile_options(heapd_client PRIVATE -fno-semantic-interposition)
target_link_libraries(heapd_client PRIVATE heapd_proto PkgConfig::ZSTD)

add_library(heapd_shared SHARED $<TARGET_OBJECTS:heapd_client>)
add_library(heapd_static STATIC $<TARGET_OBJECTS:heapd_client>)
foreach(library heapd_shared heapd_static)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME heapd)
    target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
    target_link_libraries(${library} PRIVATE heapd_guest heapd_proto PkgConfig::ZSTD Threads::Threads)
endforeach()
# Threads that end after a dlclose still run the library's destructor for their caches.
target_link_options(heapd_shared PRIVATE LINKER:-z,nodelete)
