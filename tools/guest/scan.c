/* `scan`: finds the addresses that hold a value, and narrows them down from one scan to the next.
 *
 * A first scan for a value reads guest memory in place. Every other scan copies each page first, so
 * that the values it keeps are those it compared, although the guest runs on. */
#include "tools/guest/guest.h"

#include <errno.h>
#include <string.h>

#include "tools/guest/scan_file.h"

enum {
    DEFAULT_LIMIT = 20
};

struct scan {
    struct call *call;
    heapd_space *space;
    const char *path;
    bool narrows, takes_any;
    enum match_test test;
    FILE *old_file;
    struct scan_header old, new;
    struct atomic_file output;
    struct scan_page page, wanted, before;
    uint64_t count, limit;
};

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

static void scan_read_what(struct scan *scan)
{
    static const char *const tests[] = {
        [MATCH_SAME] = "unchanged",
        [MATCH_DIFFERENT] = "changed",
        [MATCH_MORE] = "more",
        [MATCH_LESS] = "less",
    };
    const char *what = arg_text(scan->call, "WHAT");

    scan->narrows = arg_given(scan->call, "--narrow");
    scan->takes_any = strcasecmp(what, "any") == 0;
    scan->new.uniform = !scan->takes_any;
    for (enum match_test test = MATCH_SAME; test <= MATCH_LESS; test++) {
        if (strcasecmp(what, tests[test]) == 0) {
            scan->test = test;
            scan->narrows = true;
            scan->new.uniform = false;
        }
    }
}

/* A first scan also reads the old file, so that it never replaces a file of another kind. */
static void scan_open_old(struct scan *scan)
{
    if (!call_ok(scan->call))
        return;
    scan->old_file = fopen(scan->path, "rbe");
    if (!scan->old_file && errno != ENOENT)
        call_refuse_errno(scan->call, "cannot read %s", scan->path);
    else if (!scan->old_file && scan->narrows)
        call_refuse(scan->call, HEAPD_E_NOT_FOUND,
                    "there is no %s to narrow: begin by scanning for a value, or for 'any'",
                    scan->path);
    else if (scan->old_file && !scan_file_read_header(scan->old_file, &scan->old) &&
             ftell(scan->old_file) + scan->narrows > 0)
        call_refuse(scan->call, HEAPD_E_FORMAT,
                    "%s is not a scan's state: remove it, or name another with --state",
                    scan->path);
}

static void scan_read_value(struct scan *scan)
{
    struct call *call = scan->call;

    scan->new.type = arg_value_type(call);
    if (scan->narrows && call_ok(call)) {
        if (arg_given(call, "--type") && scan->new.type != scan->old.type)
            call_misuse(call, "the scan in %s has the type %s", scan->path,
                        value_type_name(scan->old.type));
        scan->new.type = scan->old.type;
    }
    if (scan->new.uniform)
        scan->new.value = arg_value(call, "WHAT", scan->new.type);
    scan_page_fill(&scan->wanted, scan->new.type, scan->new.value);
}

static void scan_show(struct scan *scan, size_t slot)
{
    size_t size = value_size(scan->new.type);
    union value value = scan->new.value;

    if (!scan->new.uniform)
        memcpy(&value, scan->page.bytes + slot * size, size);
    answer_row(scan->call->answer);
    answer_address(scan->call->answer, "address", scan->page.address + slot * size);
    answer_value(scan->call->answer, "value", scan->new.type, value);
}

/* Counts, shows and stores the candidates that are left in the current page. */
static void scan_keep(struct scan *scan)
{
    size_t words = match_words(scan->new.type);
    uint64_t count_before = scan->count;

    for (size_t i = 0; i < words; i++) {
        uint64_t word = scan->page.candidates.words[i];

        for (; word && scan->count < scan->limit; word &= word - 1, scan->count++)
            scan_show(scan, i * MATCH_GROUP + (size_t)__builtin_ctzll(word));
        if (word)
            scan->count += (uint64_t)__builtin_popcountll(word);
    }
    if (scan->count > count_before)
        scan_file_write(scan->output.stream, &scan->new, &scan->page);
}

static void scan_mapping(struct scan *scan, const heapd_mapping *mapping)
{
    struct scan_page *page = &scan->page;

    for (uint64_t offset = 0; offset < mapping->size; offset += HEAPD_PAGE_SIZE) {
        const uint8_t *bytes = (const uint8_t *)mapping->host + offset;

        page->address = (uint32_t)(mapping->address + offset);
        memset(&page->candidates, UINT8_MAX, match_words(scan->new.type) * sizeof(uint64_t));
        if (scan->takes_any)
            memcpy(page->bytes, bytes, HEAPD_PAGE_SIZE);
        else
            match_page(scan->new.type, MATCH_SAME, bytes, scan->wanted.bytes, &page->candidates);
        scan_keep(scan);
    }
}

static void scan_first(struct scan *scan)
{
    size_t count;
    const heapd_mapping *mappings = guest_mappings(scan->call, scan->space, &count);
    bool all = arg_given(scan->call, "--all");

    for (size_t i = 0; i < count; i++)
        if (all || mappings[i].permissions & HEAPD_PERM_WRITE)
            scan_mapping(scan, &mappings[i]);
}

static void scan_narrow(struct scan *scan)
{
    struct scan_page *page = &scan->page;
    const uint8_t *reference = scan->new.uniform ? scan->wanted.bytes : scan->before.bytes;
    int status;

    scan_page_fill(&scan->before, scan->old.type, scan->old.value);
    while ((status = scan_file_read(scan->old_file, &scan->old, &scan->before)) > 0) {
        int error = heapd_peek(scan->space, scan->before.address, page->bytes, HEAPD_PAGE_SIZE);

        if (error == HEAPD_E_FAULT)
            continue; /* the guest has freed the page */
        if (!call_check(scan->call, error))
            return;
        page->address = scan->before.address;
        page->candidates = scan->before.candidates;
        if (!scan->takes_any)
            match_page(scan->new.type, scan->test, page->bytes, reference, &page->candidates);
        scan_keep(scan);
    }
    if (status < 0)
        call_refuse(scan->call, HEAPD_E_FORMAT, "%s is damaged: begin a new scan", scan->path);
}

static void scan_command(struct call *call)
{
    struct scan scan = {
        .call = call,
        .path = arg_state_path(call),
        .limit = arg_number(call, "--limit", DEFAULT_LIMIT),
    };

    scan_read_what(&scan);
    scan_open_old(&scan);
    scan_read_value(&scan);
    scan.space = call_space(call, HEAPD_READ_ONLY);
    if (call_open_file(call, &scan.output, scan.path)) {
        scan_file_begin(scan.output.stream, &scan.new);
        answer_table(call->answer, "matches");
        (scan.narrows ? scan_narrow : scan_first)(&scan);
        answer_table_end(call->answer);
        if (call_ok(call))
            answer_number(call->answer, "count", scan.count);
        scan_file_end(scan.output.stream);
        call_close_file(call, &scan.output, scan.path);
    }
    if (scan.old_file)
        fclose(scan.old_file);
}

static const struct command commands[] = {
    {.name = "guest scan",
     .arguments = "SPACE WHAT [--narrow] [--type TYPE] [--all] [--state FILE] [--limit COUNT]",
     .summary = "Find a value's address, narrowing the candidates down",
     .details = "To begin, WHAT is a value or 'any'. To narrow, it is 'changed', 'unchanged',\n"
                "'more' or 'less' than at the last scan, or a value with --narrow. Candidates are\n"
                "aligned values in writable memory, or in all memory with --all. They are kept in\n"
                "FILE, by default SPACE.scan, and the first COUNT (20) are shown.\n" TYPE_HELP
                "\nIt is u32 by default.",
     .example = "guest scan game 9999",
     .perform = scan_command},
};
COMMANDS_REGISTER(TOPIC_GUEST_MEMORY, commands)
