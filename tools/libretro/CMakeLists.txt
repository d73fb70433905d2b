# The bridge is a libretro core that wraps another. It holds its own copy of the library, since
# frontends load it from folders and sandboxes in which libheapd is not installed.

# `heapctl retroarch install` finds it by the same relative path in a build as in an installation.
file(RELATIVE_PATH folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/libretro)
target_compile_definitions(heapctl_commands PRIVATE
    BRIDGE_FROM_BINDIR="${folder}/heapd_libretro.so")
cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} NORMALIZE)

find_path(LIBRETRO_INCLUDE_DIR libretro.h PATH_SUFFIXES libretro-common)
if(NOT LIBRETRO_INCLUDE_DIR)
    message(STATUS "No libretro bridge, because libretro.h is missing")
    return()
endif()

heapd_add_layer(heapd_bridge heapd_static heapd_client_core Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(heapd_bridge SYSTEM PUBLIC ${LIBRETRO_INCLUDE_DIR})

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(heapd_libretro MODULE $<TARGET_OBJECTS:heapd_bridge>)
target_link_libraries(heapd_libretro PRIVATE heapd_bridge)
target_link_options(heapd_libretro PRIVATE
    LINKER:--version-script=${exports},-Bsymbolic,--no-undefined,--as-needed)
# A sandbox that lacks libprotobuf-c finds a copy of it beside the bridge.
set_target_properties(heapd_libretro PROPERTIES PREFIX "" LINK_DEPENDS ${exports}
    INSTALL_RPATH $ORIGIN LIBRARY_OUTPUT_DIRECTORY ${folder})
add_dependencies(heapctl_commands heapd_libretro)

install(TARGETS heapd_libretro DESTINATION ${CMAKE_INSTALL_LIBDIR}/libretro)
install(FILES heapd_libretro.info DESTINATION ${CMAKE_INSTALL_DATADIR}/libretro/info)
