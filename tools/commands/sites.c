#include "tools/commands/sites.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/clock.h"

enum {
    LINE_SIZE = 4096
};

struct tally {
    const heapd_site *site;
    uint64_t blocks, bytes;
};

static int largest_first(const void *left, const void *right)
{
    const struct tally *first = left;
    const struct tally *second = right;

    if (first->bytes != second->bytes)
        return first->bytes < second->bytes ? 1 : -1;
    return first->site > second->site ? 1 : -1;
}

/* A file that has been rebuilt would give the wrong lines. Any writer of the heap can name a file,
 * so one that belongs to another user is not given to a parser. */
static bool site_file_is_usable(const heapd_site *site)
{
    struct stat file;

    return site->file[0] == '/' && stat(site->file, &file) == 0 && S_ISREG(file.st_mode) &&
           timespec_ns(file.st_mtim) == site->modified_ns &&
           (file.st_uid == 0 || file.st_uid == geteuid());
}

/* Its output, or NULL if it cannot be started. */
static FILE *addr2line_start(const heapd_site *site, pid_t *child)
{
    char address[sizeof("0x") + 16];
    char *argv[] = {"addr2line",        "--functions", "--demangle", "--exe",
                    (char *)site->file, address,       NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    snprintf(address, sizeof(address), "0x%" PRIx64, site->address);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

    bool started = posix_spawnp(child, argv[0], &actions, NULL, argv, environ) == 0;
    FILE *output = started ? fdopen(ends[0], "r") : NULL;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (!output)
        close(ends[0]);
    return output;
}

/* addr2line gives the function, and then FILE:LINE. What it does not know has a question mark. */
static void symbols_answer(struct answer *answer, const heapd_site *site)
{
    char line[LINE_SIZE];
    pid_t child = 0;
    FILE *output = site_file_is_usable(site) ? addr2line_start(site, &child) : NULL;

    if (!output)
        return;
    if (fgets(line, sizeof(line), output) && line[0] != '?') {
        line[strcspn(line, "\n")] = '\0';
        answer_text(answer, "function", line);
    }

    char *colon = fgets(line, sizeof(line), output) ? strrchr(line, ':') : NULL;
    uint64_t number = colon ? strtoull(colon + 1, NULL, 10) : 0;
    if (number) {
        *colon = '\0';
        answer_text(answer, "source", line);
        answer_number(answer, "line", number);
    }
    fclose(output);
    waitpid(child, NULL, 0);
}

static void tallies_answer(struct answer *answer, struct tally *tallies, size_t count)
{
    qsort(tallies, count, sizeof(*tallies), largest_first);
    answer_table(answer, "sites");
    for (const struct tally *tally = tallies; tally < tallies + count && tally->blocks; tally++) {
        answer_row(answer);
        answer_size(answer, "requested_bytes", tally->bytes);
        answer_number(answer, "blocks", tally->blocks);
        if (!tally->site->file[0])
            continue;
        symbols_answer(answer, tally->site);
        answer_text(answer, "file", tally->site->file);
        answer_address(answer, "address", tally->site->address);
    }
    answer_table_end(answer);
}

void sites_answer(struct call *call, const struct snapshot *snapshot, uint64_t after)
{
    heapd_heap *heap = call_heap(call, HEAPD_READ_ONLY);
    heapd_site *sites = NULL;
    size_t count = 0;

    if (!heap || !call_check(call, heapd_list_sites(heap, &sites, &count)))
        return;
    call_adopt(call, sites);

    struct tally *tallies = call_alloc(call, count, sizeof(*tallies));
    if (!tallies)
        return;
    for (size_t i = 0; i < count; i++)
        tallies[i].site = &sites[i];
    for (size_t i = 0; i < snapshot->summary.block_count; i++) {
        const heapd_snapshot_block *block = &snapshot->blocks[i];

        if (block->state != HEAPD_BLOCK_LIVE || (after && block->alloc_id <= after))
            continue;

        uint32_t number = heapd_site_of(heap, block);
        struct tally *tally = &tallies[number < count ? number : 0];
        tally->blocks++;
        tally->bytes += block->requested;
    }
    tallies_answer(call->answer, tallies, count);
}
