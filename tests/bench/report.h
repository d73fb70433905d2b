/* Prints figures as Markdown tables, and judges each against its target. */
#pragma once

#include "tests/bench/measure.h"

enum unit {
    SECONDS,
    PER_SECOND,
    BYTES,
    CPU_SHARE,
    COUNT
};

struct figure {
    double value;
    enum unit unit;
    const char *note; /* printed after the value, or NULL */
};

/* A ratio's target: heapd is at least `factor` times as good, or at most `factor` times as bad.
 * With a factor of 0, the ratio is only shown. */
struct target {
    enum {
        TIMES_BETTER,
        TIMES_WORSE
    } kind;
    double factor;
};

#define TIME(seconds) ((struct figure){.value = (seconds), .unit = SECONDS})
#define FIGURE(amount, in) ((struct figure){.value = (amount), .unit = (in)})
#define AT_LEAST(times) ((struct target){TIMES_BETTER, (times)})
#define AT_MOST(times) ((struct target){TIMES_WORSE, (times)})
#define FOR_SCALE AT_MOST(0)

/* A table that is not judged takes only report_figure. */
void report_table(const char *title, bool is_judged);

/* heapd beside a rival or a yardstick, measured in the same unit. */
void report_ratio(const char *work, struct figure ours, const char *rival, struct figure theirs,
                  struct target target);
void report_duel(const char *work, const char *rival, struct duel times, struct target target);
/* A figure that must not pass `limit`. */
void report_limit(const char *work, struct figure ours, double limit);
/* A figure with no target. */
void report_figure(const char *work, struct figure ours);

/* How many targets were met and missed. */
void report_summary(void);

/* Formats a row's label. The result lasts until the next call. */
__attribute__((format(printf, 1, 2))) const char *label(const char *format, ...);
