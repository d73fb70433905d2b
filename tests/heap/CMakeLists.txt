heapd_add_test(heap fixture.c layout.c buckets.c debug.c runs.c damage.c model.c
    LIBRARIES heapd_heap)
