/* Prints figures as Markdown tables, and judges each against its target. */
#include "tests/bench/report.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

static unsigned targets_met, targets_missed;
static bool table_is_judged;

/* About three significant digits, and never an exponent. */
static void number_print(double value, const char *suffix)
{
    printf("%.*f%s", value >= 100 || value == 0 ? 0 : value >= 10 ? 1 : 2, value, suffix);
}

static void scaled_print(double value, double step, const char *const suffixes[4])
{
    size_t scale = 0;

    for (; scale < 3 && value >= step; scale++)
        value /= step;
    number_print(value, suffixes[scale]);
}

static void figure_print(struct figure figure)
{
    switch (figure.unit) {
    case SECONDS:
        scaled_print(figure.value * 1e9, 1000, (const char *[]){" ns", " µs", " ms", " s"});
        break;
    case PER_SECOND:
        scaled_print(figure.value, 1000, (const char *[]){"/s", " k/s", " M/s", " G/s"});
        break;
    case BYTES:
        scaled_print(figure.value, 1024, (const char *[]){" B", " KiB", " MiB", " GiB"});
        break;
    case CPU_SHARE:
        number_print(figure.value * 100, "% of a CPU");
        break;
    case COUNT:
        printf("%.0f", figure.value);
        break;
    }
    if (figure.note)
        printf(" (%s)", figure.note);
}

static void row_begin(const char *work, struct figure ours)
{
    printf("| %s | ", work);
    figure_print(ours);
}

static void row_end(const char *result)
{
    printf(" | %s |\n", result);
    fflush(stdout);
}

static const char *verdict(bool met)
{
    *(met ? &targets_met : &targets_missed) += 1;
    return met ? "met" : "**missed**";
}

void report_table(const char *title, bool is_judged)
{
    table_is_judged = is_judged;
    printf("\n## %s\n\n%s\n", title,
           is_judged ? "| Work | heapd | Against | Its figure | Ratio | Target | Result |\n"
                       "|---|--:|---|--:|--:|---|---|"
                     : "| Work | Time |\n|---|--:|");
}

void report_ratio(const char *work, struct figure ours, const char *rival, struct figure theirs,
                  struct target target)
{
    double worse = ours.unit == PER_SECOND ? theirs.value / ours.value : ours.value / theirs.value;

    row_begin(work, ours);
    printf(" | %s | ", rival);
    figure_print(theirs);
    printf(" | ");
    if (target.kind == TIMES_BETTER)
        number_print(1 / worse, "x as fast |");
    else
        number_print(worse, ours.unit == BYTES ? "x the bytes |" : "x the time |");
    if (target.factor == 0) {
        row_end("");
    } else if (target.kind == TIMES_BETTER) {
        printf(" at least %gx", target.factor);
        row_end(verdict(1 / worse >= target.factor));
    } else {
        printf(" at most %gx", target.factor);
        row_end(verdict(worse <= target.factor));
    }
}

void report_duel(const char *work, const char *rival, struct duel times, struct target target)
{
    report_ratio(work, TIME(times.ours), rival, TIME(times.theirs), target);
}

void report_limit(const char *work, struct figure ours, double limit)
{
    row_begin(work, ours);
    printf(" | | | | at most ");
    figure_print(FIGURE(limit, ours.unit));
    row_end(verdict(ours.value <= limit));
}

void report_figure(const char *work, struct figure ours)
{
    row_begin(work, ours);
    puts(table_is_judged ? " | | | | | |" : " |");
    fflush(stdout);
}

void report_summary(void)
{
    if (targets_met + targets_missed > 0)
        printf("\nTargets: %u met, %u missed.\n", targets_met, targets_missed);
}

const char *label(const char *format, ...)
{
    static char text[160];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}
