pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET GLOBAL libelf)

# Whoever calls image_create_space links libheapd as well, either the static or the shared one.
heapd_add_layer(heapd_loader heapd_header heapd_util PkgConfig::LIBELF)
