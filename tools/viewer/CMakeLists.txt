heapd_add_layer(heapctl_viewer heapctl_commands)

# The assembler embeds these files, and the compiler's list of dependencies misses them.
file(GLOB embedded CONFIGURE_DEPENDS *.html *.css *.js)
set_source_files_properties(page.c PROPERTIES OBJECT_DEPENDS "${embedded}"
    COMPILE_DEFINITIONS VIEWER_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
