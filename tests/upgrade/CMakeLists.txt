# The file `release` names the latest release's commit. It is built once for each build folder.
file(STRINGS release release)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS release)

if(HEAPD_SANITIZE)
    return()
endif()
execute_process(COMMAND git -C ${PROJECT_SOURCE_DIR} cat-file -e ${release}
                RESULT_VARIABLE missing OUTPUT_QUIET ERROR_QUIET)
if(NOT missing EQUAL 0)
    message(WARNING "Git has no commit ${release} here, so the upgrade test will be skipped")
    heapd_register_test(upgrade plain sh -c "exit 77")
    return()
endif()

set(old ${CMAKE_CURRENT_BINARY_DIR}/${release})
add_custom_command(OUTPUT ${old}/build/bin/heapd ${old}/build/lib/libheapd.so
    COMMAND ${CMAKE_COMMAND} -E env CC=${CMAKE_C_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR}
        bash ${CMAKE_CURRENT_SOURCE_DIR}/build_release.sh ${release} ${old} heapd heapd_shared
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMENT "Building the release ${release}" VERBATIM)
add_custom_target(released_heapd DEPENDS ${old}/build/bin/heapd)

# A user's program from the time of the release. $LD_LIBRARY_PATH chooses its library.
file(GLOB sources CONFIGURE_DEPENDS veteran/*.c)
add_executable(veteran ${sources} ../support/fixture.c ../support/guest.c)
add_dependencies(veteran released_heapd)
set_target_properties(veteran PROPERTIES SKIP_BUILD_RPATH ON)
target_include_directories(veteran SYSTEM PRIVATE ${old}/build/include)
target_link_libraries(veteran PRIVATE ${old}/build/lib/libheapd.so test_support Threads::Threads)

heapd_add_test(upgrade upgrade.c LIBRARIES fault_support
    NEEDS heapd heapd_shared faulty_heapd veteran LABELS plain)
target_compile_definitions(test_upgrade PRIVATE RELEASE_DIR="${old}/build"
    LIBRARY_DIR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
