# libheapd as others see it: its soname, its symbols, and the files by which builds find it.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/heapd)

# client/exports.txt lists all that either library exports.
set(exports ${PROJECT_SOURCE_DIR}/client/exports.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${exports})
file(STRINGS ${exports} symbols)
file(CONFIGURE OUTPUT heapd.map CONTENT "HEAPD_0 { global: ${symbols}; local: *; };\n")
set_property(TARGET heapd_shared PROPERTY LINK_DEPENDS ${PROJECT_BINARY_DIR}/heapd.map)
set_target_properties(heapd_shared PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME heapd)
target_link_options(heapd_shared PRIVATE
    LINKER:--version-script=${PROJECT_BINARY_DIR}/heapd.map LINKER:--no-undefined)

# The installed archive is one object that holds all of our code that the library needs. Its inner
# names are local, so that they cannot clash with a program's own.
set(archive ${PROJECT_BINARY_DIR}/archive/libheapd.a)
add_custom_command(OUTPUT ${archive} DEPENDS ${exports} heapd_static heapd_guest heapd_proto heapd_util
    COMMAND ${CMAKE_LINKER} -r -o archive/heapd.o
        --whole-archive $<TARGET_FILE:heapd_static> --no-whole-archive
        --start-group $<TARGET_FILE:heapd_guest> $<TARGET_FILE:heapd_proto>
        $<TARGET_FILE:heapd_util> --end-group
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbols=${exports} archive/heapd.o
    COMMAND ${CMAKE_AR} rcs ${archive} archive/heapd.o
    VERBATIM)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/archive)
add_custom_target(heapd_archive ALL DEPENDS ${archive})
set(archive_needs -lprotobuf-c -lzstd -pthread)

# The same names for add_subdirectory and FetchContent as for find_package.
add_library(heapd::heapd ALIAS heapd_shared)
add_library(heapd_whole STATIC IMPORTED GLOBAL)
set_target_properties(heapd_whole PROPERTIES IMPORTED_LOCATION ${archive}
    INTERFACE_LINK_LIBRARIES "${archive_needs}"
    INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/include)
add_dependencies(heapd_whole heapd_archive)
add_library(heapd::static ALIAS heapd_whole)

configure_package_config_file(cmake/heapdConfig.cmake.in heapdConfig.cmake
    INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(heapdConfigVersion.cmake COMPATIBILITY SameMajorVersion)

# Relative paths let `cmake --install --prefix` put it anywhere.
file(RELATIVE_PATH pc_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN archive_needs " " pc_private)
configure_file(cmake/heapd.pc.in heapd.pc @ONLY)

install(TARGETS heapd_shared EXPORT heapdTargets)
install(EXPORT heapdTargets NAMESPACE heapd:: DESTINATION ${package_dir})
install(FILES ${archive} TYPE LIB)
install(FILES client/heapd.h client/heapd.hpp TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/heapdConfig.cmake ${PROJECT_BINARY_DIR}/heapdConfigVersion.cmake
        DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/heapd.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
