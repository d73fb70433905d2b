# Each folder of the product is a layer: a target that sees its own headers, and those of the layers
# that it links. The source root is on no layer's include path, so an #include that goes against the
# direction does not compile.

# heapd_layer(TARGET) lets the target, and whatever links it, include "THIS/FOLDER/NAME.h".
function(heapd_layer target)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
    set(root ${PROJECT_BINARY_DIR}/layers/${target})
    cmake_path(GET folder PARENT_PATH parent)
    file(MAKE_DIRECTORY ${root}/${parent})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# heapd_add_layer(TARGET [LIBRARY...]) makes a layer of the C files in this folder and below it.
function(heapd_add_layer target)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
    add_library(${target} STATIC ${sources})
    target_link_libraries(${target} PUBLIC ${ARGN})
    heapd_layer(${target})
endfunction()
