/* Commands on queues and their subscribers. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/call.h"
#include "tools/cli/text.h"

enum {
    FIRST_READ = 64 << 10
};

/* In the order of HEAPD_QUEUE_WAIT and so on, which count from 1. */
static const char *const when_full_words[] = {"wait", "fail", "drop", NULL};

/* A reader can subscribe too, though it cannot make the queue. */
static heapd_heap *call_heap_as_allowed(struct call *call)
{
    heapd_heap *heap = NULL;

    if (call_ok(call) &&
        session_heap(call->session, arg_text(call, "HEAP"), 0, &heap) == HEAPD_E_DENIED)
        return call_heap(call, HEAPD_READ_ONLY);
    return call_heap(call, 0);
}

/* The caller closes it. */
static heapd_queue *call_queue(struct call *call, heapd_heap *heap,
                               const heapd_queue_options *options)
{
    heapd_queue *queue = NULL;

    if (heap)
        call_check(call, heapd_queue_open(heap, arg_text(call, "QUEUE"), options, &queue));
    return queue;
}

static int arg_timeout(struct call *call)
{
    return arg_given(call, "--timeout") ? (int)min_u64(arg_duration(call, "--timeout", 0), INT_MAX)
                                        : -1;
}

/* ---- Listing ---- */

static void queue_answer(struct answer *answer, const heapd_queue_info *queue)
{
    answer_row(answer);
    answer_text(answer, "heap", queue->heap);
    answer_text(answer, "queue", queue->name);
    answer_number(answer, "uid", queue->uid);
    answer_number(answer, "depth", queue->depth);
    answer_number(answer, "capacity", queue->capacity);
    if (queue->when_full - HEAPD_QUEUE_WAIT < COUNT_OF(when_full_words) - 1)
        answer_text(answer, "when_full", when_full_words[queue->when_full - HEAPD_QUEUE_WAIT]);
    answer_number(answer, "sent", queue->sent);
    answer_number(answer, "dropped", queue->dropped);
    answer_number(answer, "subscribers", queue->subscriber_count);
    if (queue->depth > 0) {
        char id[sizeof("4294967295")];

        snprintf(id, sizeof(id), "%u", queue->subscribers[0].id);
        answer_text(answer, "slowest",
                    queue->subscribers[0].name[0] ? queue->subscribers[0].name : id);
    }
}

static void subscribers_answer(struct answer *answer, const heapd_queue_info *queue)
{
    for (size_t i = 0; i < queue->subscriber_count; i++) {
        const heapd_subscriber_info *subscriber = &queue->subscribers[i];

        answer_row(answer);
        answer_text(answer, "heap", queue->heap);
        answer_text(answer, "queue", queue->name);
        answer_number(answer, "id", subscriber->id);
        answer_text(answer, "name", subscriber->name);
        answer_number(answer, "behind", subscriber->behind);
        answer_number(answer, "dropped", subscriber->dropped);
        answer_bool(answer, "present", subscriber->is_present);
        if (subscriber->client) {
            answer_number(answer, "client", subscriber->client);
            answer_number(answer, "pid", subscriber->pid);
        }
    }
}

static void queues_command(struct call *call)
{
    heapd_client *client = call_client(call);
    heapd_queue_info *queues = NULL;
    size_t count = 0;

    if (!client || !call_check(call, heapd_list_queues(client, &queues, &count)))
        return;
    answer_table(call->answer, "queues");
    for (size_t i = 0; i < count; i++)
        queue_answer(call->answer, &queues[i]);
    answer_table_end(call->answer);
    answer_table(call->answer, "subscribers");
    for (size_t i = 0; i < count; i++)
        subscribers_answer(call->answer, &queues[i]);
    answer_table_end(call->answer);
    free(queues);
}

/* ---- Making and removing ---- */

static void create_queue_command(struct call *call)
{
    heapd_queue_options options = {.struct_size = sizeof(options),
                                   .capacity =
                                       (uint32_t)arg_between(call, "--capacity", 1, UINT32_MAX, 0)};

    if (arg_given(call, "--when-full"))
        options.when_full =
            HEAPD_QUEUE_WAIT + (uint32_t)arg_choice(call, "--when-full", when_full_words, 0);
    heapd_queue_close(call_queue(call, call_heap(call, 0), &options));
}

static void remove_queue_command(struct call *call)
{
    heapd_heap *heap = call_heap(call, 0);

    if (heap)
        call_check(call, heapd_queue_remove(heap, arg_text(call, "QUEUE")));
}

static void subscribe_command(struct call *call)
{
    heapd_queue *queue = call_queue(call, call_heap_as_allowed(call), NULL);
    heapd_subscriber *subscriber;

    if (queue)
        call_check(call, heapd_subscribe(queue, arg_text(call, "NAME"), &subscriber));
    heapd_queue_close(queue);
}

/* A name may look like a number, so it is tried as a name first. */
static void unsubscribe_command(struct call *call)
{
    const char *queue = arg_text(call, "QUEUE");
    const char *word = arg_text(call, "SUBSCRIBER");
    heapd_heap *heap = call_heap_as_allowed(call);

    if (!heap)
        return;

    int error = heapd_subscriber_remove(heap, queue, word, 0);
    if (error == HEAPD_E_NOT_FOUND && !word[strspn(word, "0123456789")])
        error = heapd_subscriber_remove(heap, queue, NULL, arg_u32(call, "SUBSCRIBER", 0));
    call_check(call, error);
}

/* ---- Messages ---- */

/* A pipe does not tell its length, so the block grows until the stream ends. */
static void *block_from_stream(struct call *call, heapd_heap *heap, FILE *stream, const char *path)
{
    char *block = NULL;
    size_t size = 0;

    for (size_t room = FIRST_READ; call_ok(call) && !feof(stream); room += room / 4) {
        char *grown = heapd_realloc(heap, block, room);

        if (!call_check(call, grown ? 0 : heapd_last_error()))
            break;
        block = grown;
        size += fread(block + size, 1, room - size, stream);
        if (ferror(stream))
            call_refuse_errno(call, "cannot read %s", path);
    }
    if (call_ok(call) && size == 0)
        call_refuse(call, HEAPD_E_INVALID, "%s is empty, and a message cannot be", path);

    char *fitted = call_ok(call) ? heapd_realloc(heap, block, size) : NULL;
    if (!fitted) {
        call_check(call, heapd_last_error());
        heapd_free(heap, block);
    }
    return fitted;
}

static void *block_from_file(struct call *call, heapd_heap *heap, const char *path)
{
    FILE *stream = fopen(path, "rbe");

    if (!stream) {
        call_refuse_errno(call, "cannot open %s", path);
        return NULL;
    }

    void *block = block_from_stream(call, heap, stream, path);
    fclose(stream);
    return block;
}

static void *block_from_text(struct call *call, heapd_heap *heap, const char *text)
{
    size_t size = strlen(text);
    void *block = heapd_malloc(heap, size);

    if (block)
        return memcpy(block, text, size);
    call_check(call, heapd_last_error());
    return NULL;
}

static void send_command(struct call *call)
{
    const char *text = arg_text(call, "TEXT");
    const char *path = arg_text(call, "--file");
    int timeout_ms = arg_timeout(call);

    if (!text == !path)
        call_misuse(call, "give either TEXT or --file");

    heapd_heap *heap = call_heap(call, 0);
    if (!heap)
        return;

    void *block = text ? block_from_text(call, heap, text) : block_from_file(call, heap, path);
    heapd_queue *queue = block ? call_queue(call, heap, NULL) : NULL;
    if (!queue || !call_check(call, heapd_send(queue, block, timeout_ms)))
        heapd_free(heap, block);
    heapd_queue_close(queue);
}

/* text_print stops at a NUL, so the bytes between those go through it one stretch at a time. */
static void message_print(struct call *call, FILE *out, const char *bytes, size_t size)
{
    char *text = malloc(size + 1);

    if (!text) {
        call_refuse_errno(call, "cannot copy a message");
        return;
    }
    memcpy(text, bytes, size);
    text[size] = '\0';
    for (size_t at = 0; at <= size; at += strlen(text + at) + 1) {
        fputs(at ? "\\x00" : "", out);
        text_print(out, text + at);
    }
    fputc('\n', out);
    free(text);
}

static void message_answer(struct call *call, heapd_subscriber *subscriber, const void *block,
                           size_t size)
{
    FILE *prose = answer_prose(call->answer);

    if (!prose) {
        answer_number(call->answer, "size", size);
        answer_number(call->answer, "dropped", heapd_subscriber_dropped(subscriber));
        answer_bytes(call->answer, "hex", block, size);
    } else if (arg_given(call, "--raw")) {
        fwrite(block, 1, size, prose);
    } else {
        message_print(call, prose, block, size);
    }
}

/* A message is acknowledged only once it has been written, so a named subscriber loses none. */
static void receive_command(struct call *call)
{
    uint64_t count = arg_between(call, "--count", 1, UINT64_MAX, UINT64_MAX);
    int timeout_ms = arg_timeout(call);
    heapd_queue *queue = call_queue(call, call_heap_as_allowed(call), NULL);
    heapd_subscriber *subscriber = NULL;

    if (queue)
        call_check(call, heapd_subscribe(queue, arg_text(call, "--as"), &subscriber));
    for (; count > 0 && call_ok(call); count--) {
        const void *block = NULL;
        size_t size = 0;

        if (call_check(call, heapd_receive(subscriber, timeout_ms, &block, &size)))
            message_answer(call, subscriber, block, size);
        if (!call_ok(call) || !answer_send(call->answer))
            break;
        call_check(call, heapd_ack(subscriber));
    }
    if (call_ok(call))
        answer_mute(call->answer);
    heapd_queue_close(queue);
}

static const struct command commands[] = {
    {.name = "queues",
     .arguments = "",
     .summary = "List queues, with their depths, drops and subscribers",
     .details = "A queue's depth is how far its slowest subscriber is behind. A dropped message\n"
                "counts once for each subscriber that missed it.",
     .example = "queues",
     .perform = queues_command},
    {.name = "create-queue",
     .arguments = "HEAP QUEUE [--capacity N] [--when-full WHAT]",
     .summary = "Make a queue with options of your choice",
     .details = "Sending and subscribing also make a queue, with the defaults.\n\n"
                "  --capacity N      how many messages it holds; 256 by default\n"
                "  --when-full WHAT  what a send does then: wait (the default), fail, or drop\n"
                "                    the oldest message",
     .example = "create-queue frames video --capacity 4 --when-full drop",
     .perform = create_queue_command},
    {.name = "remove-queue",
     .arguments = "HEAP QUEUE",
     .summary = "Remove a queue, with its subscribers and messages",
     .example = "remove-queue frames video",
     .perform = remove_queue_command},
    {.name = "subscribe",
     .arguments = "HEAP QUEUE NAME",
     .summary = "Make a named subscriber, for which messages are kept from now on",
     .example = "subscribe frames video recorder",
     .perform = subscribe_command},
    {.name = "unsubscribe",
     .arguments = "HEAP QUEUE SUBSCRIBER",
     .summary = "Remove a subscriber, so that nothing waits for it",
     .details = "SUBSCRIBER is a name, or an id from `heapctl queues`.",
     .example = "unsubscribe frames video recorder",
     .perform = unsubscribe_command},
    {.name = "send",
     .arguments = "HEAP QUEUE [TEXT] [--file PATH] [--timeout TIME]",
     .summary = "Send a message to every subscriber of a queue",
     .details = "  --file PATH     send the file's bytes instead of TEXT; /dev/stdin works\n"
                "  --timeout TIME  give up if the queue has no room for this long",
     .example = "send frames video hello",
     .perform = send_command},
    {.name = "receive",
     .arguments = "HEAP QUEUE [--as NAME] [--count N] [--timeout TIME] [--raw]",
     .summary = "Print a queue's messages as they come",
     .details = "Each is a line of text, or in JSON an object with its bytes in hex.\n\n"
                "  --as NAME       be this named subscriber, and go on from where it was\n"
                "  --count N       stop after so many messages\n"
                "  --timeout TIME  fail if none comes for this long\n"
                "  --raw           write the bytes as they are, with nothing between messages",
     .example = "receive frames video --as recorder --count 1",
     .perform = receive_command,
     .standalone = true},
};
COMMANDS_REGISTER(TOPIC_QUEUES, commands)
