/* Jobs: what a tool has asked of the owner's frame point. */
#pragma once

#include "client/space/space.h"

/* A job that is in force until it is ended. */
struct held_job {
    uint32_t ticket;
    uint32_t blob_size, blob_area; /* as in JobStatus */
};

/* Submits a job and waits until it is done. If that succeeds, the caller must end it. */
int job_begin(heapd_space *space, Heapd__JobKind kind, int timeout_ms, struct held_job *job);
/* Waits for a job that is pending again. The owner obeys its orders meanwhile. */
int job_await(heapd_space *space, uint32_t ticket);
/* `timeout_ms` is that of the caller's own call. Unless it is negative, a daemon that does not
 * answer is not waited for, and ends the job when it wakes. */
int job_end(heapd_space *space, uint32_t ticket, int timeout_ms);
