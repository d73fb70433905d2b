include_directories(${PROJECT_SOURCE_DIR})
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)

add_subdirectory(loader)

file(GLOB sources CONFIGURE_DEPENDS *.c bench/*.c guest/*.c viewer/*.c)
add_executable(heapctl ${sources})
target_link_libraries(heapctl PRIVATE
    heapd_loader heapd_static heapd_proto PkgConfig::NCURSES Threads::Threads)
# `heapctl run` starts the daemon that is beside it.
add_dependencies(heapctl heapd)

# The assembler embeds the viewer's files, and the compiler's list of dependencies misses them.
file(GLOB viewer CONFIGURE_DEPENDS viewer/*.html viewer/*.css viewer/*.js)
set_source_files_properties(viewer/page.c PROPERTIES OBJECT_DEPENDS "${viewer}"
    COMPILE_DEFINITIONS VIEWER_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/viewer")

install(TARGETS heapctl)
