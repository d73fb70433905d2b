pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
heapd_add_test(config config.c size.c
    ${PROJECT_SOURCE_DIR}/daemon/config.c ${PROJECT_SOURCE_DIR}/daemon/config_value.c
    LIBRARIES heapd_proto PkgConfig::INIH)
