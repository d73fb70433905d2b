pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)

# Whoever calls image_create_space links libheapd as well.
add_library(heapd_loader STATIC elf.c image.c lzss.c ncch.c space.c)
target_include_directories(heapd_loader PUBLIC ${PROJECT_SOURCE_DIR}/client)
target_link_libraries(heapd_loader PRIVATE PkgConfig::LIBELF)
