pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET GLOBAL ncursesw)
heapd_add_layer(heapctl_commands heapctl_cli PkgConfig::NCURSES)
