heapd_add_test(daemon wire.c protocol.c fairness.c access.c process.c
    LIBRARIES client_fixture heapd_proto NEEDS heapd)
