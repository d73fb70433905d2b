/* Checks each commit: undoing its journal must give back every kept byte that is not exempt.
 *
 * The kept files are write-protected. The first store to a page faults, and the handler copies the
 * page and lets the store through. A few pages stay writable from one commit to the next, since
 * comparing them is cheaper than a fault. */
#include "tests/audit/exempt.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
    MAX_PAGES = 1 << 18,
    WRITABLE_PAGES = 48
};

struct file {
    struct audited_file audited;
    bool is_protected; /* from the first commit after it was mapped */
    LIST_ENTRY(file) link;
};

struct page {
    struct file *file; /* NULL once it is unmapped */
    uint64_t offset;
    unsigned char *before, *undone;
};

static LIST_HEAD(, file) files;
static struct page *pages;
static unsigned char *copies;
static size_t page_count, page_size;
static struct sigaction earlier_action;

/* The sweep makes mprotect, mmap and malloc fail, so the audit calls their less usual twins. */
static void protect(void *start, size_t size, int access)
{
    pkey_mprotect(start, size, access, -1);
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    unsigned char *address = info->si_addr;
    struct file *file;

    (void)context;
    LIST_FOREACH (file, &files, link)
        if (address >= file->audited.base && address < file->audited.base + file->audited.size)
            break;
    if (!file || page_count == MAX_PAGES) {
        sigaction(signal, &earlier_action, NULL);
        return;
    }

    struct page *page = &pages[page_count];
    unsigned char *copy = copies + 2 * page_size * page_count++;
    uint64_t offset = (uint64_t)(address - file->audited.base) / page_size * page_size;
    *page = (struct page){file, offset, copy, copy + page_size};
    memcpy(page->before, file->audited.base + offset, page_size);
    protect(file->audited.base + offset, page_size, PROT_READ | PROT_WRITE);
}

static void *memory_new(size_t size)
{
    return mmap64(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                  -1, 0);
}

static void audit_start(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};

    page_size = (size_t)getpagesize();
    pages = memory_new(MAX_PAGES * sizeof(*pages));
    copies = memory_new(MAX_PAGES * page_size * 2);
    sigaction(SIGSEGV, &action, &earlier_action);
}

void audit_map(const struct kept_file *kept)
{
    bool is_space = strcmp(kept->kind, "guest") == 0;

    if (!is_space && strcmp(kept->kind, "records") != 0 && strcmp(kept->kind, "state") != 0)
        return;
    if (!pages)
        audit_start();

    struct file *file = reallocarray(NULL, 1, sizeof(*file));
    *file = (struct file){.audited = {.base = kept->base,
                                      .size = kept->size,
                                      .id = kept->key | (is_space ? JOURNAL_SPACE : 0)}};
    LIST_INSERT_HEAD(&files, file, link);
}

void audit_unmap(const struct kept_file *kept)
{
    struct file *file;

    LIST_FOREACH (file, &files, link)
        if (file->audited.base == kept->base)
            break;
    if (!file)
        return;
    for (size_t i = 0; i < page_count; i++)
        if (pages[i].file == file)
            pages[i].file = NULL;
    LIST_REMOVE(file, link);
    free(file);
}

static int page_compare(const void *a, const void *b)
{
    const struct page *left = a;
    const struct page *right = b;
    uint64_t left_id = left->file->audited.id;
    uint64_t right_id = right->file->audited.id;

    if (left_id != right_id)
        return left_id < right_id ? -1 : 1;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

/* Moves the pages that changed to the front, in order, and returns how many there are. */
static size_t pages_gather_changed(void)
{
    size_t changed = 0;

    for (size_t i = 0; i < page_count; i++) {
        struct page page = pages[i];

        if (!page.file ||
            memcmp(page.before, page.file->audited.base + page.offset, page_size) == 0)
            continue;
        memcpy(page.undone, page.file->audited.base + page.offset, page_size);
        pages[i] = pages[changed];
        pages[changed++] = page;
    }
    qsort(pages, changed, sizeof(*pages), page_compare);
    return changed;
}

static void entry_undo(void *context, const struct journal_entry *entry, const unsigned char *old)
{
    struct file file = {.audited.id = entry->file};

    for (uint64_t at = entry->offset, end = at + entry->size, size; at < end; at += size) {
        struct page key = {.file = &file, .offset = at / page_size * page_size};
        const struct page *page =
            bsearch(&key, pages, *(size_t *)context, sizeof(key), page_compare);

        size = min_u64(end, key.offset + page_size) - at;
        if (page)
            memcpy(page->undone + at % page_size, old + (at - entry->offset), size);
    }
}

static void page_check(const struct page *page)
{
    const struct audited_file *file = &page->file->audited;

    for (size_t line = 0; line < page_size; line += 128) {
        if (memcmp(page->undone + line, page->before + line, 128) == 0)
            continue;
        for (size_t i = line; i < line + 128; i++) {
            if (page->undone[i] == page->before[i] || byte_is_exempt(file, page->offset + i))
                continue;
            fprintf(stderr,
                    "audit: byte %" PRIu64 " of kept file %#x changed without the journal\n",
                    page->offset + i, file->id);
            abort();
        }
    }
    memcpy(page->before, file->base + page->offset, page_size);
}

static void pages_protect(void)
{
    while (page_count > 0) {
        const struct page *page = &pages[--page_count];

        if (page->file)
            protect(page->file->audited.base + page->offset, page_size, PROT_READ);
    }
}

void audit_commit(void)
{
    size_t changed = pages_gather_changed();

    journal_walk_back(state.journal.journal, entry_undo, &changed);
    for (size_t i = 0; i < changed; i++)
        page_check(&pages[i]);
    for (size_t i = 0; i < changed; i++)
        exempt_refresh(&pages[i].file->audited);
    if (page_count > WRITABLE_PAGES)
        pages_protect();
    for (struct file *file = LIST_FIRST(&files); file && !file->is_protected;
         file = LIST_NEXT(file, link)) {
        exempt_refresh(&file->audited);
        protect(file->audited.base, file->audited.size, PROT_READ);
        file->is_protected = true;
    }
}
