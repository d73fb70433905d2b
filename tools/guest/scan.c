/* `scan`: finds the addresses that hold a value, and narrows them down from one scan to the next.
 *
 * The guest runs on meanwhile. Each page is copied before it is tested, so the values that a scan
 * keeps are the ones that it tested. */
#include "tools/guest/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "tools/guest/question.h"
#include "tools/guest/scan_file.h"
#include "util/size.h"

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
    uint64_t start, end; /* of the addresses at which a candidate may start */
    struct page page, old_page;
    FILE *old_stream;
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
    scan->old_stream = fopen(scan->path, "rbe");
    if (!scan->old_stream && errno != ENOENT) {
        call_refuse_errno(scan->call, "cannot read %s", scan->path);
        return;
    }
    enum scan_file_status status =
        scan->old_stream ? scan_file_open(&scan->old, scan->old_stream) : SCAN_FILE_END;
    if (status == SCAN_FILE_FOREIGN)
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

static void *stream_close(void *stream)
{
    fclose(stream);
    return NULL;
}

/* The last close of a file that has been replaced frees its pages, which for a large state takes
 * longer than the scan did. A script's next command need not wait for that. */
static void scan_close_old(struct scan *scan)
{
    int fd = fcntl(fileno(scan->old_stream), F_DUPFD_CLOEXEC, 0);
    FILE *last = fd < 0 ? NULL : fdopen(fd, "r");
    pthread_t closer;

    fclose(scan->old_stream);
    if (last && pthread_create(&closer, NULL, stream_close, last) == 0)
        pthread_detach(closer);
    else if (last)
        fclose(last);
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

    *header = (struct scan_header){
        .origin = machine.origin, .size = match->type.size, .alignment = match->alignment};
    snprintf(header->space, sizeof header->space, "%s", machine.space);
    snprintf(header->type, sizeof header->type, "%s", type);
    snprintf(header->within, sizeof header->within, "%s",
             scan_option(scan, "--in", old->within, ""));
    if (!scan->narrows)
        return;
    if (strcmp(header->space, old->space) != 0 || header->origin != old->origin)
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

        answer_row(answer);
        answer_address(answer, "address", scan->page.address + offsets[i]);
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
    const size_t reach = page_reach(match->type.size, match->alignment);
    const size_t size = guest_peek_some(scan->space, page->address, page->bytes, reach);

    if (size < reach)
        page_clip(page, 0, room_under(size + 1, match->type.size));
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
        scan->page.address = scan->old_page.address;
        memcpy(scan->page.candidates, scan->old_page.candidates, sizeof scan->page.candidates);
        scan_page(scan);
    }
    if (status != SCAN_FILE_END)
        scan_refuse_damage(scan);
}

/* ---- Where a first scan looks ---- */

/* Takes the option --in if it is LOW..HIGH. */
static bool scan_read_range(struct scan *scan)
{
    char *low = call_copy_unspaced(scan->call, scan->header.within);
    char *dots = low ? strstr(low, "..") : NULL;

    scan->end = GUEST_END;
    if (!dots)
        return false;
    *dots = '\0';
    if (!number_parse(low, &scan->start) || !number_parse(dots + 2, &scan->end) ||
        scan->start > scan->end || scan->end++ >= GUEST_END)
        call_misuse(scan->call, "--in must be a name, or 32-bit addresses LOW..HIGH, not '%s'",
                    scan->header.within);
    return true;
}

/* Copies the mappings that the scan covers, cut to the pages of its range. Returns their count. */
static size_t scan_choose_mappings(struct scan *scan, heapd_mapping *mappings, size_t count)
{
    const char *within = scan->header.within;
    const bool by_label = !scan_read_range(scan) && *within;
    const bool any_permissions = *within || arg_given(scan->call, "--all");
    size_t chosen = 0;

    for (size_t i = 0; i < count; i++) {
        heapd_mapping mapping = mappings[i];
        uint64_t start = max_u64(mapping.address, scan->start / HEAPD_PAGE_SIZE * HEAPD_PAGE_SIZE);

        if ((by_label && strcasecmp(mapping.label, within) != 0) ||
            !(any_permissions || mapping.permissions & HEAPD_PERM_WRITE))
            continue;
        mapping.size = room_under(min_u64(mapping.address + mapping.size, scan->end), start);
        mapping.offset += start - mapping.address;
        mapping.address = (uint32_t)start;
        if (mapping.size)
            mappings[chosen++] = mapping;
    }
    if (!chosen && *within)
        call_refuse(scan->call, HEAPD_E_NOT_FOUND, "the space has no memory in '%s'", within);
    return chosen;
}

/* For each page of the heap, the mapping through which it is scanned. Of several aliases that is
 * the largest, which on a console is the memory itself rather than a mirror, or else the lowest. */
static const heapd_mapping **aliases_choose(struct call *call, const heapd_mapping *mappings,
                                            size_t count)
{
    uint64_t end = 0;

    for (size_t i = 0; i < count; i++)
        end = max_u64(end, mappings[i].offset + mappings[i].size);
    const heapd_mapping **chosen = call_alloc(call, end / HEAPD_PAGE_SIZE + 1, sizeof *chosen);
    for (const heapd_mapping *mapping = mappings; chosen && mapping < mappings + count; mapping++) {
        for (uint64_t at = 0; at < mapping->size; at += HEAPD_PAGE_SIZE) {
            const heapd_mapping **choice = &chosen[(mapping->offset + at) / HEAPD_PAGE_SIZE];

            if (!*choice || (*choice)->size < mapping->size)
                *choice = mapping;
        }
    }
    return chosen;
}

static void scan_first(struct scan *scan)
{
    struct page *page = &scan->page;
    size_t count;
    heapd_mapping *mappings = guest_mappings(scan->call, scan->space, &count);

    count = scan_choose_mappings(scan, mappings, count);
    const heapd_mapping **chosen = aliases_choose(scan->call, mappings, count);
    for (const heapd_mapping *mapping = mappings; chosen && mapping < mappings + count; mapping++) {
        for (uint64_t at = 0; at < mapping->size; at += HEAPD_PAGE_SIZE) {
            if (chosen[(mapping->offset + at) / HEAPD_PAGE_SIZE] != mapping)
                continue;
            page->address = (uint32_t)(mapping->address + at);
            memcpy(page->candidates, scan->new.all, sizeof page->candidates);
            if (page->address < scan->start || scan->end - page->address < HEAPD_PAGE_SIZE)
                page_clip(page, room_under(scan->start, page->address), scan->end - page->address);
            scan_page(scan);
        }
    }
}

static void scan_perform(struct scan *scan)
{
    struct call *call = scan->call;
    struct atomic_file output;
    heapd_space_info info;

    if (!call_open_file(call, &output, scan->path))
        return;
    scan_file_begin(&scan->new, output.stream, &scan->header);
    answer_table(call->answer, "matches");
    (scan->narrows ? scan_narrow : scan_first)(scan);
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
    if (scan.old_stream)
        scan_close_old(&scan);
}

static const struct command commands[] = {
    {.name = "guest scan",
     .arguments = "SPACE WHAT [--narrow] [--by N] [--type TYPE] [--align N] [--in WHERE] [--all] "
                  "[--state FILE] [--limit COUNT]",
     .summary = "Find a value's address, narrowing the candidates down",
     .details =
         "To begin, WHAT is a value, a range LOW..HIGH that may lack an end, '>N', '>=N',\n"
         "'<N', '<=N' or 'any'. To narrow, it is 'changed', 'unchanged', 'more' or 'less'\n"
         "than at the last scan. The guest runs on, and an alias is reported once.\n" TYPE_HELP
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
