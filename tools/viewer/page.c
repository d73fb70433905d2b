/* heapctl snapshot, and the viewer's page: markup and style, two elements of JSON, and scripts.
 *
 * #heap is schema 1 without its blocks, and with the heap's clients, queues and spaces. #blocks is
 * a flat array of integers, which is a fraction of the size; model.js reads both.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/text.h"
#include "tools/commands/overview.h"
#include "tools/commands/snapshot.h"
#include "util/identity.h"

/* Defines `name` as the text of a file in this folder. */
#define EMBED(name, file)                                                                          \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" VIEWER_FOLDER "/" file "\"\n"           \
            ".byte 0\n.popsection");                                                               \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(viewer_markup, "viewer.html");
EMBED(viewer_style, "viewer.css");
EMBED(viewer_model, "model.js");
EMBED(viewer_map, "map.js");
EMBED(viewer_panels, "panels.js");
EMBED(viewer_main, "viewer.js");

/* "frames", "alice/frames" or "1000/frames", as the library reads it. */
static const heapd_heap_info *heap_find(const struct overview *overview, const char *path)
{
    const char *slash = strchr(path, '/');
    uint32_t uid = geteuid();

    if (slash) {
        char user[256];

        snprintf(user, sizeof(user), "%.*s", (int)(slash - path), path);
        if (!uid_parse(user, &uid))
            return NULL;
    }
    for (size_t i = 0; i < overview->listing->heap_count; i++) {
        const heapd_heap_info *heap = &overview->listing->heaps[i];

        if (heap->uid == uid && !(heap->flags & HEAPD_DESTROYED) &&
            !strcmp(heap->name, slash ? slash + 1 : path))
            return heap;
    }
    return NULL;
}

static void clients_answer(struct answer *answer, const struct overview *overview, uint32_t heap)
{
    answer_table(answer, "clients");
    for (size_t i = 0; i < overview->listing->attachment_count; i++) {
        const heapd_attachment_info *attachment = &overview->listing->attachments[i];
        const heapd_client_info *client = overview_client(overview, attachment->client);

        if (attachment->heap != heap || !client ||
            (client->id == overview->status.client_id && !attachment->usage.charged))
            continue;
        answer_row(answer);
        client_answer_identity(answer, client);
        answer_bool(answer, "ended", client->ended);
        answer_size(answer, "quota", client->quota);
        answer_size(answer, "charged", client->usage.charged);
        answer_size(answer, "charged_here", attachment->usage.charged);
        answer_size(answer, "held_here", attachment->usage.held);
    }
    answer_table_end(answer);
}

/* A space that has just ended simply has no mappings. */
static void mappings_answer(struct answer *answer, heapd_client *client,
                            const heapd_space_info *info, size_t index)
{
    char path[2 * HEAPD_NAME_SIZE];
    heapd_space *space = NULL;
    heapd_mapping *mappings = NULL;
    size_t count = 0;

    snprintf(path, sizeof(path), "%u/%s", info->uid, info->name);
    if (!heapd_space_attach(client, path, HEAPD_READ_ONLY, &space))
        heapd_space_maps(space, &mappings, &count);
    for (size_t i = 0; i < count; i++) {
        answer_row(answer);
        answer_number(answer, "space", index);
        answer_address(answer, "address", mappings[i].address);
        answer_size(answer, "size", mappings[i].size);
        answer_number(answer, "permissions", mappings[i].permissions);
        answer_text(answer, "state", heapd_state_name(mappings[i].state));
        answer_text(answer, "label", mappings[i].label);
    }
    free(mappings);
    heapd_space_close(space);
}

static void spaces_answer(struct answer *answer, heapd_client *client,
                          const struct overview *overview, uint32_t heap)
{
    size_t index = 0;

    answer_table(answer, "spaces");
    for (size_t i = 0; i < overview->space_count; i++) {
        if (overview->spaces[i].heap == heap) {
            answer_row(answer);
            space_answer(answer, &overview->spaces[i]);
        }
    }
    answer_table_end(answer);
    answer_table(answer, "mappings");
    for (size_t i = 0; i < overview->space_count; i++)
        if (overview->spaces[i].heap == heap)
            mappings_answer(answer, client, &overview->spaces[i], index++);
    answer_table_end(answer);
}

static void queues_answer(struct answer *answer, struct call *call, const heapd_heap_info *heap)
{
    heapd_queue_info *queues = NULL;
    size_t count = 0;
    size_t kept = 0;

    call_check(call, heapd_list_queues(call->session->client, &queues, &count));
    for (size_t i = 0; i < count; i++)
        if (queues[i].uid == heap->uid && !strcmp(queues[i].heap, heap->name))
            queues[kept++] = queues[i];
    answer_table(answer, "queues");
    for (size_t i = 0; i < kept; i++) {
        answer_row(answer);
        answer_text(answer, "name", queues[i].name);
        answer_number(answer, "capacity", queues[i].capacity);
        answer_number(answer, "depth", queues[i].depth);
        answer_number(answer, "sent", queues[i].sent);
        answer_number(answer, "dropped", queues[i].dropped);
    }
    answer_table_end(answer);
    answer_table(answer, "subscribers");
    for (size_t i = 0; i < kept; i++) {
        for (size_t j = 0; j < queues[i].subscriber_count; j++) {
            const heapd_subscriber_info *subscriber = &queues[i].subscribers[j];

            answer_row(answer);
            answer_number(answer, "queue", i);
            answer_text(answer, "name", subscriber->name);
            answer_number(answer, "id", subscriber->id);
            answer_bool(answer, "present", subscriber->is_present);
            answer_number(answer, "pid", subscriber->pid);
            answer_number(answer, "behind", subscriber->behind);
            answer_number(answer, "dropped", subscriber->dropped);
        }
    }
    answer_table_end(answer);
    free(queues);
}

static void heap_print(FILE *out, struct call *call, const struct snapshot *snapshot,
                       const struct overview *overview, const heapd_heap_info *heap)
{
    struct answer *answer = answer_new(out, true);

    user_answer(answer, heap->uid);
    snapshot_answer_summary(answer, snapshot);
    answer_table(answer, "names");
    for (size_t i = 0; i < snapshot->name_count; i++) {
        answer_row(answer);
        answer_text(answer, "name", snapshot->names[i].name);
        answer_ref(answer, "ref", snapshot->names[i].ref);
    }
    answer_table_end(answer);
    clients_answer(answer, overview, heap->id);
    queues_answer(answer, call, heap);
    spaces_answer(answer, call->session->client, overview, heap->id);
    answer_send(answer);
    answer_free(answer);
}

/* Offsets follow from the sizes, and a ref from its generation and the offset. */
static void blocks_print(FILE *out, const struct snapshot *snapshot)
{
    putc('[', out);
    for (size_t i = 0; i < snapshot->summary.block_count; i++) {
        const heapd_snapshot_block *block = &snapshot->blocks[i];
        const uint64_t fields[] = {block->size,     block->requested, block->state,
                                   block->flags,    block->owner,     block->holders,
                                   block->alloc_id, block->ref >> 32};

        for (size_t j = 0; j < COUNT_OF(fields); j++) {
            if (i || j)
                putc_unlocked(',', out);
            text_print_number(out, fields[j]);
        }
    }
    putc(']', out);
}

static void page_write(struct call *call, const struct snapshot *snapshot, const char *path)
{
    struct overview overview;
    struct atomic_file output;

    if (!overview_take(call, &overview))
        return;
    const heapd_heap_info *heap = heap_find(&overview, arg_text(call, "HEAP"));
    if (!heap) {
        call_refuse(call, HEAPD_E_NOT_FOUND, "the heap is no longer listed");
        return;
    }
    if (!call_open_file(call, &output, path))
        return;

    FILE *out = output.stream;
    fprintf(out, "%s<style>\n%s</style>\n", viewer_markup, viewer_style);
    fputs("<script type=\"application/json\" id=\"heap\">", out);
    heap_print(out, call, snapshot, &overview, heap);
    fputs("</script>\n<script type=\"application/json\" id=\"blocks\">", out);
    blocks_print(out, snapshot);
    fprintf(out, "</script>\n<script>\n'use strict';\n%s%s%s%s</script>\n</body>\n</html>\n",
            viewer_model, viewer_map, viewer_panels, viewer_main);
    if (call_close_file(call, &output, path))
        answer_text(call->answer, "file", path);
}

/* People are shown a longer list of blocks only if they ask for it. */
enum {
    FEW_BLOCKS = 40
};

static void snapshot_command(struct call *call)
{
    struct snapshot snapshot;

    if (!snapshot_take(call, &snapshot))
        return;
    if (arg_given(call, "--html")) {
        page_write(call, &snapshot, arg_text(call, "--html"));
        return;
    }
    snapshot_answer_summary(call->answer, &snapshot);
    if (answer_is_json(call->answer) || arg_given(call, "--blocks") ||
        snapshot.summary.block_count <= FEW_BLOCKS)
        snapshot_answer_blocks(call->answer, &snapshot);
    else
        fputs("\nAdd --blocks to list the blocks, or --html FILE to see them.\n",
              answer_prose(call->answer));
}

static const struct command commands[] = {
    {.name = "snapshot",
     .arguments = "HEAP [--html FILE] [--blocks]",
     .summary = "Show a heap's layout and counters",
     .details = "One consistent view, with no contents. With --json it lists every block.\n\n"
                "  --html FILE  write a self-contained page with a map of the heap instead\n"
                "  --blocks     list the blocks for people too, however many there are",
     .example = "snapshot frames --html frames.html",
     .perform = snapshot_command},
};
COMMANDS_REGISTER(TOPIC_INSPECTION, commands)
