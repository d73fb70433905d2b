pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)

add_library(heapd_loader STATIC elf.c image.c lzss.c ncch.c)
target_link_libraries(heapd_loader PRIVATE PkgConfig::LIBELF)
