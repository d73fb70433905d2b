heapd_add_layer(heapd_util)
