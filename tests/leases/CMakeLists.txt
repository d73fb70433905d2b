heapd_add_test(leases cliffs.c endings.c LIBRARIES client_fixture NEEDS heapd)
heapd_add_test(lease_slices slices.c NEEDS heapd LABELS plain)
