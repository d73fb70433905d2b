heapd_add_test(supervisor supervisor.c NEEDS heapd)
heapd_add_test(container container.c NEEDS heapd LABELS plain)
