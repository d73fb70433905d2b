/* heapctl top: clients, heaps, quotas and request rates, live. */
#include <curses.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/cli/interrupt.h"
#include "tools/cli/text.h"
#include "tools/commands/overview.h"
#include "util/clock.h"
#include "util/size.h"

enum {
    BAR_WIDTH = 12,
    FIGURE_WIDTH = 11,
    WIDE_TERMINAL = 100,
    PAIR_LOW = 1,
    PAIR_HIGH,
    PAIR_FULL,
    PAIR_HEADING
};

struct top {
    struct overview now, before;
    double seconds; /* between the two */
    bool by_rate;
    int line; /* the next one to draw */
};

struct client_row {
    const heapd_client_info *info;
    double request_rate, refusal_rate;
    double weight;
};

/* A restarted daemon counts from 0 again. */
static double rate_of(const struct top *top, uint64_t now, uint64_t before)
{
    return top->seconds > 0 && now >= before ? (double)(now - before) / top->seconds : 0;
}

/* Inserting, unlike adding, cuts a long text at the edge instead of wrapping it. */
static void line_draw(struct top *top, attr_t attributes, const char *text)
{
    if (move(top->line++, 0) == ERR)
        return;
    insstr(text);
    chgat(-1, attributes & ~A_COLOR, (short)PAIR_NUMBER((int)attributes), NULL);
}

/* A narrow terminal shows only the first four figures, so that the names still fit. */
static int figures_width(void)
{
    return COLS < WIDE_TERMINAL ? 4 * FIGURE_WIDTH - 1 : COLS;
}

/* A row is a bar, then figures, then a name: last, so that it cannot push anything aside. */
static void row_draw(struct top *top, uint64_t used, uint64_t limit, const char *figures,
                     const char *name)
{
    double part = limit ? (double)used / (double)limit : 0;
    int filled = part >= 1 ? BAR_WIDTH : (int)(part * BAR_WIDTH + 0.99);
    char printable[4 * HEAPD_NAME_SIZE + 1];
    char text[512];

    snprintf(text, sizeof(text), "[%-*.*s]%4.0f%% %.*s %s", BAR_WIDTH, filled, "||||||||||||",
             100 * part, figures_width(), figures,
             text_printable(name, printable, sizeof(printable)));
    line_draw(top, A_NORMAL, text);
    mvchgat(top->line - 1, 1, filled, A_BOLD,
            part >= 0.9 ? PAIR_FULL : (part >= 0.7 ? PAIR_HIGH : PAIR_LOW), NULL);
}

static void heading_draw(struct top *top, const char *bar, const char *figures, const char *name)
{
    char text[128];

    snprintf(text, sizeof(text), "%-*s %.*s %s", BAR_WIDTH + 7, bar, figures_width(), figures,
             name);
    top->line++;
    line_draw(top, (attr_t)COLOR_PAIR(PAIR_HEADING) | A_REVERSE, text);
}

static void summary_draw(struct top *top)
{
    const heapd_status *now = &top->now.status;
    const heapd_status *before = &top->before.status;
    char printable[256];
    char text[512];

    snprintf(text, sizeof(text), "heapd, pid %u, up %s, on %s", now->daemon_pid,
             text_duration(now->uptime_ms * NS_PER_MS).text,
             text_printable(now->socket_path, printable, sizeof(printable)));
    line_draw(top, A_BOLD, text);
    snprintf(text, sizeof(text), "%zu clients   %.0f requests/s   %.0f refusals/s   CPU %.1f%%",
             overview_connected(&top->now), rate_of(top, now->requests, before->requests),
             rate_of(top, now->refusals, before->refusals),
             rate_of(top, now->cpu_us, before->cpu_us) / 1e4);
    line_draw(top, A_NORMAL, text);
}

static int heaviest_heap_first(const void *left, const void *right)
{
    const heapd_heap_info *first = *(const heapd_heap_info *const *)left;
    const heapd_heap_info *second = *(const heapd_heap_info *const *)right;

    if (first->usage.charged != second->usage.charged)
        return first->usage.charged < second->usage.charged ? 1 : -1;
    return first->id > second->id ? 1 : -1;
}

static void heaps_draw(struct top *top, size_t most)
{
    const heapd_listing *listing = top->now.listing;
    const heapd_heap_info **heaps = calloc(listing->heap_count + 1, sizeof(*heaps));
    char figures[128];
    char name[2 * HEAPD_NAME_SIZE];

    if (!heaps)
        return;
    for (size_t i = 0; i < listing->heap_count; i++)
        heaps[i] = &listing->heaps[i];
    qsort(heaps, listing->heap_count, sizeof(*heaps), heaviest_heap_first);
    heading_draw(top, "OF RESERVATION",
                 "   CHARGED       PEAK   RESIDENT   ORPHANED CLIENTS USER    ", "HEAP");
    for (size_t i = 0; i < listing->heap_count && i < most; i++) {
        const heapd_heap_info *heap = heaps[i];

        snprintf(figures, sizeof(figures), "%10s %10s %10s %10s %7u %-8.8s",
                 size_format(heap->usage.charged).text,
                 size_format(listing->heap_peaks[heap - listing->heaps]).text,
                 size_format(heap->resident).text, size_format(heap->usage.orphaned).text,
                 heap->clients, user_name(heap->uid));
        snprintf(name, sizeof(name), "%s%s", heap->flags & HEAPD_DESTROYED ? "(destroyed) " : "",
                 heap->name);
        row_draw(top, heap->committed, heap->reserved, figures, name);
    }
    free(heaps);
}

static void users_draw(struct top *top, size_t most)
{
    const heapd_listing *listing = top->now.listing;
    char figures[128];

    heading_draw(top, "OF CAP", "   CHARGED       PEAK   RESIDENT        CAP CLIENTS", "USER");
    for (size_t i = 0; i < listing->user_count && i < most; i++) {
        const heapd_user_info *user = &listing->users[i];

        snprintf(figures, sizeof(figures), "%10s %10s %10s %10s %7u",
                 size_format(user->usage.charged).text, size_format(listing->user_peaks[i]).text,
                 size_format(user->resident).text, size_format(user->cap).text, user->clients);
        row_draw(top, user->usage.charged + user->overhead, user->cap, figures,
                 user_name(user->uid));
    }
}

static int heaviest_client_first(const void *left, const void *right)
{
    const struct client_row *first = left;
    const struct client_row *second = right;

    if (first->weight != second->weight)
        return first->weight < second->weight ? 1 : -1;
    return first->info->id > second->info->id ? 1 : -1;
}

static struct client_row client_row_of(const struct top *top, const heapd_client_info *client)
{
    const heapd_client_info *before =
        top->before.listing ? overview_client(&top->before, client->id) : NULL;
    struct client_row row = {.info = client};

    row.request_rate = rate_of(top, client->requests, before ? before->requests : 0);
    row.refusal_rate = rate_of(top, client->refusals, before ? before->refusals : 0);
    row.weight = top->by_rate ? row.request_rate : (double)client->usage.charged;
    return row;
}

static void clients_draw(struct top *top)
{
    const heapd_listing *listing = top->now.listing;
    struct client_row *rows = calloc(listing->client_count + 1, sizeof(*rows));
    size_t count = 0;
    char figures[128];

    if (!rows)
        return;
    for (size_t i = 0; i < listing->client_count; i++)
        if (!listing->clients[i].ended)
            rows[count++] = client_row_of(top, &listing->clients[i]);
    qsort(rows, count, sizeof(*rows), heaviest_client_first);
    heading_draw(top, "OF QUOTA", "   CHARGED       PEAK      QUOTA REQUESTS/S REFUSED/S     PID",
                 "CLIENT");
    for (size_t i = 0; i < count && top->line < LINES - 1; i++) {
        const heapd_client_info *client = rows[i].info;

        snprintf(figures, sizeof(figures), "%10s %10s %10s %10.0f %9.0f %7u",
                 size_format(client->usage.charged).text,
                 size_format(listing->client_peaks[client - listing->clients]).text,
                 size_format(client->quota).text, rows[i].request_rate, rows[i].refusal_rate,
                 client->pid);
        row_draw(top, client->usage.charged, client->quota, figures, client->label);
    }
    free(rows);
}

static void top_draw(struct top *top)
{
    erase();
    top->line = 0;
    summary_draw(top);
    users_draw(top, (size_t)LINES / 8);
    heaps_draw(top, (size_t)LINES / 4);
    clients_draw(top);
    top->line = LINES - 1;
    move(top->line, 0);
    clrtoeol();
    line_draw(top, A_DIM,
              top->by_rate ? "q quit   s sort clients by bytes"
                           : "q quit   s sort clients by rate");
    refresh();
}

/* Draws, and answers keys, until the time is up. False to quit. */
static bool top_show(struct top *top, uint64_t until_ns)
{
    for (uint64_t now_ns; (now_ns = clock_now()) < until_ns && !interrupt_seen();) {
        top_draw(top);
        timeout((int)((until_ns - now_ns) / NS_PER_MS) + 1);
        int key = getch();
        if (key == 'q' || key == 'Q')
            return false;
        if (key == 's' || key == 'S')
            top->by_rate = !top->by_rate;
    }
    return !interrupt_seen();
}

static SCREEN *screen_open(struct call *call)
{
    SCREEN *screen = newterm(NULL, stdout, stdin);

    if (!screen) {
        call_refuse(call, HEAPD_E_UNSUPPORTED, "this kind of terminal is not known: set TERM");
        return NULL;
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    start_color();
    use_default_colors();
    init_pair(PAIR_LOW, COLOR_GREEN, -1);
    init_pair(PAIR_HIGH, COLOR_YELLOW, -1);
    init_pair(PAIR_FULL, COLOR_RED, -1);
    init_pair(PAIR_HEADING, COLOR_CYAN, -1);
    return screen;
}

static void top_command(struct call *call)
{
    uint64_t interval_ms = arg_duration(call, "--interval", 1000);
    struct top top = {0};
    uint64_t before_ns = 0;

    if (interval_ms < 50 || interval_ms > 3600000)
        call_misuse(call, "--interval must be from 50ms to 1h");
    if (call->session->json || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        call_misuse(call, "top needs a terminal; scripts can use 'usage' or 'metrics'");
    interrupt_catch();
    SCREEN *screen = call_client(call) ? screen_open(call) : NULL;
    if (!screen)
        return;
    for (bool going = true; going;) {
        uint64_t now_ns = clock_now();

        top.seconds = before_ns ? (double)(now_ns - before_ns) / NS_PER_SECOND : 0;
        going =
            overview_init(call, &top.now) && top_show(&top, clock_now() + interval_ms * NS_PER_MS);
        overview_deinit(&top.before);
        top.before = top.now;
        before_ns = now_ns;
    }
    overview_deinit(&top.before);
    endwin();
    delscreen(screen);
}

static const struct command commands[] = {
    {.name = "top",
     .arguments = "[--interval TIME]",
     .summary = "Watch users, heaps, clients and request rates",
     .details = "q quits, and s sorts the clients by bytes or by rate.\n\n"
                "  --interval TIME  between updates; 1 second by default",
     .example = "top --interval 500ms",
     .perform = top_command,
     .standalone = true},
};
COMMANDS_REGISTER(TOPIC_DAEMON, commands)
