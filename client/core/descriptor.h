/* The library's descriptors, in a process whose other descriptors it knows nothing about. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A descriptor that stays open between calls. The program may close it, as a forked child does with
 * closefrom, and reuse the number. So it remembers its file. */
struct descriptor {
    int fd;
    dev_t device;
    ino_t inode;
};

#define NO_DESCRIPTOR ((struct descriptor){.fd = -1})

/* `fd` may be -1, and then errno is kept. */
struct descriptor descriptor_of(int fd);
bool descriptor_is_intact(const struct descriptor *descriptor);
/* Closes it if it is intact, and leaves NO_DESCRIPTOR. */
void descriptor_close(struct descriptor *descriptor);

/* As close, but it is no cancellation point, keeps errno, and accepts -1. */
void close_quietly(int fd);

/* If a standard stream is closed, the next descriptor would take its number, and the program's log
 * lines would go into a heap or a socket. Write this declaration before opening or receiving one.
 * Until its block is left, placeholders keep those numbers, and refuse reads and writes. */
#define RESERVE_STANDARD_STREAMS                                                                   \
    __attribute__((cleanup(streams_release), unused)) bool streams_reserved = streams_reserve()

bool streams_reserve(void);
void streams_release(const bool *reserved);
