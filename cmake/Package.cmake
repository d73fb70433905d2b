# What is installed beside the programs and the library, and the Debian package of it all.

find_program(SCDOC scdoc)
if(SCDOC)
    file(GLOB manuals CONFIGURE_DEPENDS docs/man/*.scd)
    set(generated ${PROJECT_BINARY_DIR}/man/heapctl.1.scd)
    add_custom_command(OUTPUT ${generated} DEPENDS heapctl docs/man/heapctl.sh docs/man/heapctl.1.in
        COMMAND bash ${PROJECT_SOURCE_DIR}/docs/man/heapctl.sh $<TARGET_FILE:heapctl> > ${generated})
    list(APPEND manuals ${generated})
else()
    message(STATUS "No man pages, because scdoc is missing")
endif()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/man)
foreach(source IN LISTS manuals)
    cmake_path(GET source STEM LAST_ONLY name)
    string(REGEX MATCH "[0-9]$" section ${name})
    set(page ${PROJECT_BINARY_DIR}/man/${name})
    add_custom_command(OUTPUT ${page} DEPENDS ${source} COMMAND ${SCDOC} < ${source} > ${page})
    install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
    list(APPEND pages ${page})
endforeach()
add_custom_target(man_pages ALL DEPENDS ${pages})

set(HEAPD_PYTHON_DIR lib/python3/dist-packages CACHE STRING "Where the Python module is installed")
install(DIRECTORY client/python/heapd DESTINATION ${HEAPD_PYTHON_DIR} PATTERN __pycache__ EXCLUDE)
install(FILES tools/heapctl.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME heapctl)

# The manual is installed with every file that it links to, each at its place in the source tree.
file(GLOB documents CONFIGURE_DEPENDS *.md docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${documents})
set(linked ${documents})
foreach(document IN LISTS documents)
    cmake_path(GET document PARENT_PATH folder)
    file(READ ${document} text)
    string(REPLACE "](" "<link>" text "${text}") # a CMake list cannot hold a lone bracket
    string(REGEX MATCHALL "<link>[-./_A-Za-z0-9]+[#)]" links "${text}")
    list(TRANSFORM links REPLACE "<link>(.*)." "${folder}/\\1")
    list(APPEND linked ${links})
endforeach()
list(REMOVE_DUPLICATES linked)
foreach(path IN LISTS linked)
    get_filename_component(path ${path} ABSOLUTE)
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE place)
    cmake_path(GET place PARENT_PATH place)
    if(IS_DIRECTORY ${path})
        install(DIRECTORY ${path} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${place}
                PATTERN __pycache__ EXCLUDE)
    elseif(EXISTS ${path})
        install(FILES ${path} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${place})
    endif()
endforeach()

set(CPACK_GENERATOR DEB)
# Debian requires an address. The project has none, so this is one that cannot exist.
set(CPACK_PACKAGE_CONTACT "The heapd project <heapd@heapd.invalid>" CACHE STRING
    "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
"heapd allocates shared memory, knows who owns each byte, enforces quotas and
cleans up after a crash. This package holds the daemon with its systemd units,
heapctl, the C library with its header, and the Python module.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian/stage.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers (>= 1.52), systemd | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3, retroarch, libprotobuf-c-dev, libzstd-dev")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_LIST_DIR}/debian/)
include(CPack)
