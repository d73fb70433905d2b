add_library(queue_fixture STATIC fixture.c)
target_link_libraries(queue_fixture PUBLIC client_fixture)

heapd_add_test(queue delivery.c full.c ownership.c socket.c waking.c garbage.c
    LIBRARIES queue_fixture heapd_client_queue NEEDS heapd)
heapd_add_test(queue_threads threads.c LIBRARIES queue_fixture NEEDS heapd LABELS threads)
heapd_add_test(queue_kills kills.c LIBRARIES queue_fixture NEEDS heapd)
heapd_add_script_test(queue_commands test_commands.py)
