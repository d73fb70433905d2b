pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET GLOBAL libzstd)
add_compile_options(-fno-semantic-interposition)

# Users see the public header, and none of its neighbours.
set(public ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${public})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/heapd.h ${public}/heapd.h SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/heapd.hpp ${public}/heapd.hpp SYMBOLIC)
add_library(heapd_header INTERFACE)
target_include_directories(heapd_header INTERFACE ${public})

foreach(layer core file heap queue space checkpoint)
    add_subdirectory(${layer})
    list(APPEND objects $<TARGET_OBJECTS:heapd_client_${layer}>)
endforeach()

add_library(heapd_shared SHARED ${objects})
add_library(heapd_static STATIC ${objects})
foreach(library heapd_shared heapd_static)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME heapd)
    target_include_directories(${library} INTERFACE
        $<BUILD_INTERFACE:${public}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(${library} PRIVATE heapd_guest heapd_proto PkgConfig::ZSTD Threads::Threads)
endforeach()
# Threads that end after a dlclose still run the library's destructor for their caches.
target_link_options(heapd_shared PRIVATE LINKER:-z,nodelete)
