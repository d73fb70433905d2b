/* `scan`: finds the addresses that hold a value, and narrows them down from one scan to the next.
 *
 * The guest runs on meanwhile. Each page is copied before it is tested, so the values that a scan
 * keeps are the ones that it tested. */
#include "tools/guest/guest.h"

#include <string.h>

#include "tools/guest/area.h"
#include "tools/guest/question.h"
#include "tools/guest/scan_file.h"

enum {
    DEFAULT_LIMIT = 20
};

struct scan {
    struct call *call;
    heapd_space *space;
    const char *path;
    bool narrows;
    struct match match;
    struct scan_header header;
    struct areas areas;
    struct page page, old_page;
    struct scan_file old, new;
    uint64_t count, limit;
};

/* ---- The search, and the state that the last scan left ---- */

static const char *arg_state_path(struct call *call)
{
    const char *name = arg_text(call, "SPACE");
    size_t room = strlen(name) + sizeof ".scan";
    char *path = call_alloc(call, room, 1);

    if (arg_given(call, "--state") || !path)
        return arg_text(call, "--state");
    snprintf(path, room, "%s.scan", basename(name));
    return path;
}

static void scan_refuse_damage(struct scan *scan)
{
    call_refuse(scan->call, HEAPD_E_FORMAT,
                "%s is damaged, or from another version: begin a new scan", scan->path);
}

/* A first scan also reads the old file, so that it never replaces a file of another kind. */
static void scan_open_old(struct scan *scan)
{
    enum scan_file_status status = scan_file_open(&scan->old, scan->path);

    if (status == SCAN_FILE_UNREADABLE)
        call_refuse_errno(scan->call, "cannot read %s", scan->path);
    else if (status == SCAN_FILE_FOREIGN)
        call_refuse(scan->call, HEAPD_E_FORMAT,
                    "%s is not a scan's state: remove it, or name another with --state",
                    scan->path);
    else if (scan->narrows && status == SCAN_FILE_END)
        call_refuse(scan->call, HEAPD_E_NOT_FOUND,
                    "there is no %s to narrow: begin by scanning for a value, or for 'any'",
                    scan->path);
    else if (scan->narrows && status == SCAN_FILE_DAMAGED)
        scan_refuse_damage(scan);
}

/* The same game in a space of the same name is the same search, also after a restart. Without an
 * identity, only the very same space is. */
static void origin_describe(struct scan *scan)
{
    struct scan_header *header = &scan->header;
    heapd_space_info info;

    if (!call_check(scan->call, heapd_space_get_info(scan->space, &info)))
        return;
    snprintf(header->space, sizeof header->space, "%s", info.name);
    if (*info.identity->content)
        snprintf(header->origin, sizeof header->origin, "%u %s %s", info.uid,
                 info.identity->emulator, info.identity->content);
    else
        snprintf(header->origin, sizeof header->origin, "%u %u", info.uid, info.heap);
}

/* The text of an option that defines the search. When narrowing, it is that of the first scan. */
static const char *scan_option(const struct scan *scan, const char *name, const char *kept,
                               const char *fallback)
{
    if (arg_given(scan->call, name))
        return arg_text(scan->call, name);
    return scan->narrows ? kept : fallback;
}

static void scan_read_search(struct scan *scan)
{
    struct call *call = scan->call;
    const struct scan_header *old = &scan->old.header;
    struct scan_header *header = &scan->header;
    struct match *match = &scan->match;
    struct machine machine = guest_machine(scan->space);
    const char *type = scan_option(scan, "--type", old->type, "u32");

    question_read(call, type, machine.big_endian, match);
    if (!match->type.size)
        match->type.size = old->size;
    uint32_t natural = match->numeric ? (uint32_t)min_u64(match->type.size, machine.alignment) : 1;
    match->alignment = (uint32_t)arg_between(call, "--align", 1, HEAPD_PAGE_SIZE,
                                             scan->narrows ? old->alignment : natural);
    if (__builtin_popcount(match->alignment) != 1)
        call_misuse(call, "--align must be a power of two, not %u", match->alignment);

    *header = (struct scan_header){.size = match->type.size, .alignment = match->alignment};
    origin_describe(scan);
    snprintf(header->type, sizeof header->type, "%s", type);
    snprintf(header->within, sizeof header->within, "%s",
             scan_option(scan, "--in", old->within, ""));
    if (!scan->narrows)
        return;
    if (strcmp(header->space, old->space) != 0 ||
        memcmp(header->origin, old->origin, sizeof old->origin) != 0)
        call_refuse(call, HEAPD_E_MISMATCH,
                    "the scan in %s is of %s space '%s': begin a new one, or name another file "
                    "with --state",
                    scan->path, strcmp(header->space, old->space) ? "the" : "another", old->space);
    if (strcasecmp(header->type, old->type) != 0 || header->alignment != old->alignment ||
        strcmp(header->within, old->within) != 0 || (match->numeric && header->size != old->size))
        call_misuse(call, "the scan in %s began with --type %s --align %u%s%s", scan->path,
                    old->type, old->alignment, *old->within ? " --in " : "", old->within);
}

/* ---- Pages ---- */

static void scan_show(struct scan *scan)
{
    struct answer *answer = scan->call->answer;
    const struct value_type type = scan->match.type;
    uint16_t offsets[HEAPD_PAGE_SIZE];
    size_t count = min_u64(page_list(&scan->page, offsets), scan->limit - scan->count);

    for (size_t i = 0; i < count; i++) {
        const uint8_t *bytes = scan->page.bytes + offsets[i];
        const struct place place = {scan->page.place.bank, scan->page.place.address + offsets[i]};
        const struct area *area = areas_find(&scan->areas, place);

        answer_row(answer);
        place_answer(answer, place, area ? area->name : "");
        if (scan->match.numeric)
            answer_value(answer, "value", type, value_load(type, bytes));
        else
            answer_bytes(answer, "hex", bytes, type.size);
    }
}

/* Tests the current page's candidates, and shows and stores those that pass. */
static void scan_page(struct scan *scan)
{
    struct page *page = &scan->page;
    const struct match *match = &scan->match;
    uint32_t first;
    uint32_t last;

    if (!page_bounds(page, &first, &last))
        return;
    size_t wanted = last - first + match->type.size;
    size_t size =
        areas_read(&scan->areas, (struct place){page->place.bank, page->place.address + first},
                   page->bytes + first, wanted);
    if (size < wanted)
        page_clip(page, 0, room_under(first + size + 1, match->type.size));
    uint32_t count = page_match(page, match, scan->old_page.bytes);
    if (!count)
        return;
    if (scan->count < scan->limit)
        scan_show(scan);
    scan->count += count;
    scan_file_write(&scan->new, page, count,
                    match->numeric && match->test == MATCH_EQUAL && !match->low.bits);
}

static void scan_narrow(struct scan *scan)
{
    enum scan_file_status status;

    while ((status = scan_file_read(&scan->old, &scan->old_page)) == SCAN_FILE_READ) {
        scan->page.place = scan->old_page.place;
        memcpy(scan->page.candidates, scan->old_page.candidates, sizeof scan->page.candidates);
        scan_page(scan);
    }
    if (status != SCAN_FILE_END)
        scan_refuse_damage(scan);
}

static void scan_first(void *context, struct place start, uint64_t size)
{
    struct scan *scan = context;
    struct page *page = &scan->page;
    const uint64_t end = start.address + size;

    for (uint64_t at = start.address - start.address % HEAPD_PAGE_SIZE; at < end;
         at += HEAPD_PAGE_SIZE) {
        page->place = (struct place){start.bank, (uint32_t)at};
        memcpy(page->candidates, scan->new.all, sizeof page->candidates);
        if (at < start.address || end - at < HEAPD_PAGE_SIZE)
            page_clip(page, room_under(start.address, at), end - at);
        scan_page(scan);
    }
}

static void scan_perform(struct scan *scan)
{
    struct call *call = scan->call;
    struct atomic_file output;
    heapd_space_info info;

    scan->areas = areas_take(call, scan->space);
    if (!call_open_file(call, &output, scan->path))
        return;
    scan_file_begin(&scan->new, output.stream, &scan->header);
    answer_table(call->answer, "matches");
    if (scan->narrows)
        scan_narrow(scan);
    else
        areas_visit(call, &scan->areas, scan->header.within, arg_given(call, "--all"), scan_first,
                    scan);
    answer_table_end(call->answer);
    scan_file_end(&scan->new);
    /* If the space has ended meanwhile, its pages only seemed to be freed. */
    call_check(call, heapd_space_get_info(scan->space, &info));
    if (call_close_file(call, &output, scan->path))
        answer_number(call->answer, "count", scan->count);
}

static void scan_command(struct call *call)
{
    struct scan scan = {
        .call = call,
        .path = arg_state_path(call),
        .narrows = arg_given(call, "--narrow") || question_needs_last_scan(call),
        .limit = arg_number(call, "--limit", DEFAULT_LIMIT),
    };

    scan.space = call_space(call, HEAPD_READ_ONLY);
    if (call_ok(call))
        scan_open_old(&scan);
    if (call_ok(call))
        scan_read_search(&scan);
    scan_perform(&scan);
    scan_file_close(&scan.old);
}

static const struct command commands[] = {
    {.name = "guest scan",
     .arguments = "SPACE WHAT [--narrow] [--by N] [--type TYPE] [--align N] [--in WHERE] [--all] "
                  "[--state FILE] [--limit COUNT]",
     .summary = "Find a value's address, narrowing the candidates down",
     .details =
         "To begin, WHAT is a value, a range LOW..HIGH that may lack an end, '>N', '>=N',\n"
         "'<N', '<=N' or 'any'. To narrow, it is 'changed', 'unchanged', 'more' or 'less'\n"
         "than at the last scan. The guest runs on, and an alias is reported once.\n"
         "Writable memory is searched, in banks that are not mapped too.\n" TYPE_HELP
         "\nIt may also be text, utf16, or bytes such as 'de ?? b? ef'. It is u32 by default.\n\n"
         "  --narrow       look for a value or a range among the last scan's candidates\n"
         "  --by N         changed, more or less by exactly N; changed also takes +N, -N\n"
         "  --align N      a power of two; by default what the guest's CPU needs\n"
         "  --in WHERE     only a bank, the mappings of one label, or addresses LOW..HIGH\n"
         "  --all          read-only memory too\n"
         "  --state FILE   where the candidates are kept; SPACE.scan by default\n"
         "  --limit COUNT  how many are shown; 20 by default",
     .example = "guest scan game 90..100 --type u16",
     .perform = scan_command},
};
COMMANDS_REGISTER(TOPIC_GUEST_MEMORY, commands)
