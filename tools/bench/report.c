/* Draws a load test's page as plain SVG. Latencies are on logarithmic axes. */
#include "tools/bench/report.h"

#include <inttypes.h>
#include <math.h>

#include "tools/cli/text.h"

/* The plot's edges, inside a picture of 720 by 300. */
enum {
    LEFT = 70,
    RIGHT = 700,
    TOP = 15,
    BOTTOM = 255
};

static const char page_start[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<title>heapd load "
    "test</title>\n<style>\n"
    ":root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }\n"
    "body { max-width: 46rem; margin: 2rem auto; padding: 0 1rem }\n"
    "svg { width: 100%; font-size: 12px; fill: currentColor }\n"
    "line { stroke: #8884 } polyline { fill: none; stroke: currentColor; stroke-width: 2 }\n"
    ".p99 { color: #d55e00 } .p50 { color: #2f86c8 } .echo { color: #888 }\n"
    "circle { fill: currentColor }\n"
    ".limit { stroke: currentColor; stroke-dasharray: 6 4 }\n"
    "table { width: 100%; border-collapse: collapse; display: block; overflow-x: auto }\n"
    "th, td { text-align: right; padding: .15rem .7rem; white-space: nowrap }\n"
    "</style>\n<h1>heapd load test</h1>\n";

struct axis {
    double least, most; /* the values at its ends */
    double from, to;    /* and where those are in the picture */
};

static double axis_place(const struct axis *axis, double value)
{
    return axis->from + (axis->to - axis->from) * log(fmax(value, axis->least) / axis->least) /
                            log(axis->most / axis->least);
}

static void chart_begin(FILE *out, const char *title, const char *below)
{
    fprintf(out,
            "<h2>%s</h2>\n<svg viewBox=\"0 0 720 300\" role=\"img\" aria-label=\"%s\">\n"
            "<text x=\"%d\" y=\"295\" text-anchor=\"middle\">%s</text>\n",
            title, title, (LEFT + RIGHT) / 2, below);
}

static void level_print(FILE *out, double y, const char *label)
{
    fprintf(out,
            "<line x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>"
            "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
            LEFT, RIGHT, y, y, LEFT - 6, y + 4, label);
}

static void tick_print(FILE *out, double x, const char *label)
{
    fprintf(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", x, BOTTOM + 18,
            label);
}

/* ---- Latency against clients ---- */

static const struct series {
    const char *style, *name;
    size_t offset;
} all_series[] = {
    {"echo", "p99 of a bare echo", offsetof(struct point, echo_p99_ns)},
    {"p50", "p50", offsetof(struct point, p50_ns)},
    {"p99", "p99", offsetof(struct point, p99_ns)},
};

static uint64_t series_value(const struct series *series, const struct point *point)
{
    return *(const uint64_t *)((const char *)point + series->offset);
}

static void series_print(FILE *out, const struct report *report, const struct series *series,
                         const struct axis *across, const struct axis *up)
{
    const struct point *end = report->points + report->count;

    fprintf(out, "<g class=\"%s\"><polyline points=\"", series->style);
    for (const struct point *at = report->points; at < end; at++)
        if (series_value(series, at))
            fprintf(out, "%.1f,%.1f ", axis_place(across, at->clients),
                    axis_place(up, (double)series_value(series, at)));
    fputs("\"/>\n", out);
    for (const struct point *at = report->points; at < end; at++)
        if (series_value(series, at))
            fprintf(
                out,
                "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\"><title>%u clients: %s</title></circle>\n",
                axis_place(across, at->clients), axis_place(up, (double)series_value(series, at)),
                at->clients, text_duration(series_value(series, at)).text);
    fputs("</g>\n", out);
}

/* From a power of ten below every latency to one above them all. */
static struct axis latency_axis(const struct report *report)
{
    uint64_t least = report->plan.p99_limit_ns;
    uint64_t most = least;

    for (size_t i = 0; i < report->count * COUNT_OF(all_series); i++) {
        uint64_t value =
            series_value(&all_series[i / report->count], &report->points[i % report->count]);

        least = value ? min_u64(least, value) : least;
        most = max_u64(most, value);
    }
    return (struct axis){pow(10, floor(log10((double)least))),
                         pow(10, floor(log10((double)most)) + 1), BOTTOM, TOP};
}

static void curve_print(FILE *out, const struct report *report)
{
    const struct axis across = {1, fmax(report->points[report->count - 1].clients, 2), LEFT, RIGHT};
    const struct axis up = latency_axis(report);
    const double limit = axis_place(&up, (double)report->plan.p99_limit_ns);
    struct figure figure;

    chart_begin(out, "Latency against clients", "clients");
    for (uint64_t ns = (uint64_t)up.least; (double)ns <= up.most; ns *= 10)
        level_print(out, axis_place(&up, (double)ns), text_duration(ns).text);
    for (uint32_t clients = 1; clients <= across.most; clients *= 2) {
        snprintf(figure.text, sizeof(figure.text), "%u", clients);
        tick_print(out, axis_place(&across, clients), figure.text);
    }
    fprintf(out, "<line class=\"limit\" x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>\n", LEFT,
            RIGHT, limit, limit);
    for (size_t i = 0; i < COUNT_OF(all_series); i++)
        series_print(out, report, &all_series[i], &across, &up);
    fputs("</svg>\n<p>", out);
    for (size_t i = COUNT_OF(all_series); i--;)
        fprintf(out, "<span class=\"%s\">&#9679;</span> %s &emsp;", all_series[i].style,
                all_series[i].name);
    fputs("The dashed line is the limit.</p>\n", out);
}

/* ---- The distribution: the share of requests that took longer than each latency ---- */

static void distribution_print(FILE *out, const struct report *report)
{
    static const char *const levels[] = {"100%", "10%", "1%", "0.1%", "0.01%"};
    const struct tally *tally = &report->trial.tally;
    const struct axis up = {1e-4, 1, BOTTOM, TOP};
    const struct axis across = {
        pow(10, floor(log10((double)max_u64(tally_percentile(tally, 1e-3), 1)))),
        pow(10, floor(log10((double)max_u64(tally_percentile(tally, 1 - up.least), 1))) + 1), LEFT,
        RIGHT - 20};
    const int steps = 400;
    char title[64];

    snprintf(title, sizeof(title), "Latency distribution with %u clients", report->point.clients);
    chart_begin(out, title, "the share of requests that took longer than this");
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        level_print(out, axis_place(&up, pow(10, -(double)i)), levels[i]);
    for (uint64_t ns = (uint64_t)across.least; (double)ns <= across.most; ns *= 10)
        tick_print(out, axis_place(&across, (double)ns), text_duration(ns).text);
    fputs("<polyline class=\"p50\" points=\"", out);
    for (int step = 0; step <= steps; step++) {
        double slower = fmin(pow(up.least, (double)step / steps), 1 - 1e-3);

        fprintf(out, "%.1f,%.1f ", axis_place(&across, (double)tally_percentile(tally, 1 - slower)),
                axis_place(&up, slower));
    }
    fputs("\"/>\n</svg>\n", out);
}

static void table_print(FILE *out, const struct report *report)
{
    fputs("<h2>Measurements</h2>\n<table>\n<tr><th>Clients<th>Ops/s<th>Errors<th>p50<th>p99"
          "<th>Echo p50<th>Echo p99\n",
          out);
    for (const struct point *at = report->points; at < report->points + report->count; at++) {
        const uint64_t times[] = {at->p50_ns, at->p99_ns, at->echo_p50_ns, at->echo_p99_ns};

        fprintf(out, "<tr><td>%u", at->clients);
        if (at->error)
            fprintf(out, "<td colspan=\"2\">refused: %s", heapd_error_name(at->error));
        else
            fprintf(out, "<td>%" PRIu64 "<td>%" PRIu64, at->ops_per_second, at->errors);
        for (size_t i = 0; i < COUNT_OF(times); i++)
            fprintf(out, "<td>%s", times[i] ? text_duration(times[i]).text : "");
        putc('\n', out);
    }
    fputs("</table>\n", out);
}

void report_print_page(FILE *out, const struct report *report)
{
    const struct plan *plan = &report->plan;

    fprintf(out,
            "%s<p>The %s workload on the %s path, with a pipeline of %u and batches of %u, for "
            "%s.</p>\n",
            page_start, workload_names[plan->workload], path_names[plan->path], plan->pipeline,
            plan->batch, text_duration(plan->duration_ns).text);
    if (plan->p99_limit_ns) {
        fprintf(out, "<p><strong>%u clients</strong> stay under a p99 of %s, of up to %u.</p>\n",
                report->max_clients, text_duration(plan->p99_limit_ns).text, plan->clients);
        curve_print(out, report);
    }
    distribution_print(out, report);
    table_print(out, report);
    fputs("</html>\n", out);
}
