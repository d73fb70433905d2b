heapd_add_layer(heapd_client_core heapd_header heapd_proto Threads::Threads)
