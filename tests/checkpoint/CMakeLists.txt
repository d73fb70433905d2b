pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
heapd_add_test(checkpoint game.c save.c rewind.c file.c blobs.c tracking.c
               LIBRARIES heapd_static PkgConfig::ZSTD NEEDS heapd)
