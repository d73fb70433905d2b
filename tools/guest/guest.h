/* What the `heapctl guest` commands share. */
#pragma once

#include "tools/cli/call.h"

#define GUEST_END (UINT64_C(1) << 32)

enum {
    /* How often a command that runs until it is stopped looks whether it should end. */
    GUEST_POLL_MS = 100,
    /* How long a command waits for the end of a frame, by default. */
    GUEST_TIMEOUT_MS = 10000,
};

/* What the tools follow of a space's identity. */
struct machine {
    const char *cpu;
    uint32_t alignment;          /* values are aligned to their size, but to no more than this */
    uint32_t pointer_size;       /* in bytes */
    const char *gdb_name;        /* NULL if gdb does not know the CPU */
    uint32_t gdb_register_bytes; /* up to and including pc */
    bool big_endian;
};

/* `space` may be NULL, after a failure. */
struct machine guest_machine(heapd_space *space);
/* Attaches for writing if the caller may, and else for reading. Returns as the library does. */
int guest_attach(struct call *call, const char *name, heapd_space **space);
/* The same for the argument SPACE, in the manner of call_space. */
heapd_space *guest_space(struct call *call);
/* The map, which lasts until the call ends. On failure `*count` is 0. */
heapd_mapping *guest_mappings(struct call *call, heapd_space *space, size_t *count);
/* The same for its banks. */
const heapd_bank_info *guest_banks(struct call *call, heapd_space *space, size_t *count);
/* A size of guest memory, up to `most`. */
uint64_t arg_guest_size(struct call *call, const char *name, uint64_t most, uint64_t fallback);
/* The option --timeout, in milliseconds. */
int arg_timeout(struct call *call, uint64_t fallback_ms);
/* Reads mapped bytes, whatever their permissions, up to the first hole. Returns the bytes read. */
size_t guest_peek_some(heapd_space *space, uint32_t address, uint8_t *out, size_t size);
