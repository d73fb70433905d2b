/* What a test says to test_manager, the stand-in for systemd. Each packet is one of these bytes,
 * and each answer is an int. */
#pragma once

enum {
    MANAGER_MAX_PACKET = 16384,
    MANAGER_MAX_ARGS = 128
};

enum manager_command {
    MANAGER_LAUNCH,     /* followed by NUL-terminated arguments; answers the pid */
    MANAGER_WAIT_READY, /* answers 1 after READY=1, or 0 if the service ended first */
    MANAGER_WAIT_EXIT,  /* answers the service's status */
    MANAGER_COUNT,      /* answers the number of stored descriptors */
};
