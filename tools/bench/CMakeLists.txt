heapd_add_layer(heapctl_bench heapctl_cli heapd_proto Threads::Threads m)
