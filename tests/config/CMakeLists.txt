heapd_add_test(config config.c size.c LIBRARIES daemon_base)
