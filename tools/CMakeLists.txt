foreach(layer loader cli commands guest bench viewer libretro)
    add_subdirectory(${layer})
endforeach()

# Commands register themselves, so nothing refers to their files, and each must be linked by name.
add_executable(heapctl main.c)
foreach(layer commands guest bench viewer)
    target_sources(heapctl PRIVATE $<TARGET_OBJECTS:heapctl_${layer}>)
    target_link_libraries(heapctl PRIVATE heapctl_${layer})
endforeach()
# `heapctl run` starts the daemon that is beside it.
add_dependencies(heapctl heapd)

install(TARGETS heapctl)
