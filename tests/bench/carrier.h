/* One interface to heapd's queues and to iceoryx, so that both do the same work. Each message is
 * allocated, written, sent, received, read and given back. A full queue makes its sender wait. */
#pragma once

#include <stddef.h>

enum {
    CARRIER_CAPACITY = 256,
    CARRIER_MAX_SIZE = 8 << 20
};

struct carrier {
    /* Each process calls this first, and leaves by exit(). */
    void (*join)(void);
    void *(*open_sender)(const char *topic);
    void *(*open_subscriber)(const char *topic);
    void *(*allocate)(void *sender, size_t size);
    void (*send)(void *sender, void *message);
    /* NULL if there is none yet. */
    const void *(*receive)(void *subscriber);
    void (*release)(void *subscriber, const void *message);
};

extern const struct carrier heapd_carrier, iceoryx_carrier;

/* Starts and stops iceoryx's daemon, which only these benchmarks can reach. */
void roudi_start(void);
void roudi_stop(void);
