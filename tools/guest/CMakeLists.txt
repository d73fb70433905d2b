heapd_add_layer(heapctl_guest heapctl_commands heapd_loader Threads::Threads m)
