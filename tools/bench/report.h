/* What a load test has found, and its page. */
#pragma once

#include "tools/bench/trial.h"

enum {
    REPORT_MAX_POINTS = 32 /* a ramp doubles, and then halves the gap: twice log2 of its clients */
};

/* One number of clients. */
struct point {
    uint32_t clients;
    bool passes;
    int error; /* why they could not all start, or 0 */
    uint64_t ops_per_second, errors;
    uint64_t p50_ns, p99_ns;
    uint64_t echo_p50_ns, echo_p99_ns; /* 0 if the echo was not measured */
};

struct report {
    struct plan plan;
    struct point points[REPORT_MAX_POINTS]; /* by their number of clients */
    size_t count;
    uint32_t max_clients; /* that passed */
    uint64_t damaged;     /* checks of the data that failed, in all trials */
    /* The measurement that is shown in full: that of `max_clients`, or else the first. */
    struct point point;
    struct trial trial;
};

/* One self-contained HTML page with the curve and the distribution of latencies. */
void report_print_page(FILE *out, const struct report *report);
