/* Every request of the schema, with fields that are drawn at random from the values that matter:
 * what earlier replies gave, powers of two and their neighbours, and the limits. */
#include "tests/greed/contest/greedy.h"

enum {
    ROUNDS_OF_NOISE = 8,
    MODEST_CLIENT = 1, /* the id of the first to connect, which no request of ours may end */
    MAX_MESSAGE_SIZE = 256,
    MAX_ITEMS = MAX_BATCH + 1
};

struct noise {
    struct rng *rng;
    /* The latest that the daemon gave, for the fields of these names. */
    uint64_t heap, space, ref, ticket;
};

static uint64_t number_draw(const struct noise *noise, const char *field)
{
    const struct {
        const char *field;
        uint64_t value;
    } known[] = {{"heap", noise->heap}, {"space", noise->space},   {"ref", noise->ref},
                 {"refs", noise->ref},  {"ticket", noise->ticket}, {"client", MODEST_CLIENT}};

    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(field, known[i].field) == 0)
            return known[i].value;
    if (rng_below(noise->rng, 2))
        return rng_below(noise->rng, 4) ? 0 : rng_below(noise->rng, 8);
    return (UINT64_C(1) << rng_below(noise->rng, rng_below(noise->rng, 8) ? 28 : 64)) -
           (rng_below(noise->rng, 4) == 0);
}

static ProtobufCBinaryData bytes_draw(const struct noise *noise, const char *field)
{
    static const char *const names[] = {"a", "b", "c"};
    static uint8_t zeros[MAX_TRANSFER];

    if (strcmp(field, "data") == 0)
        return (ProtobufCBinaryData){sizeof(zeros) >> rng_below(noise->rng, 21), zeros};
    return bytes_of(names[rng_below(noise->rng, COUNT_OF(names))]);
}

/* Submessages and strings stay empty. */
static void field_fill(const struct noise *noise, const ProtobufCFieldDescriptor *field,
                       char *message)
{
    bool is_wide = field->type == PROTOBUF_C_TYPE_UINT64 || field->type == PROTOBUF_C_TYPE_FIXED64;
    void *place = message + field->offset;

    if (field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_STRING)
        return;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        *(uint32_t *)(message + field->quantifier_offset) = field->id;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        static uint64_t items[MAX_ITEMS];

        if (field->type == PROTOBUF_C_TYPE_BYTES)
            return;
        for (size_t i = 0; i < MAX_ITEMS; i++)
            items[i] = number_draw(noise, field->name);
        *(void **)place = items;
        *(size_t *)(message + field->quantifier_offset) = MAX_ITEMS - rng_below(noise->rng, 3);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        *(ProtobufCBinaryData *)place = bytes_draw(noise, field->name);
    } else if (is_wide) {
        *(uint64_t *)place = number_draw(noise, field->name);
    } else {
        *(uint32_t *)place = (uint32_t)number_draw(noise, field->name);
    }
}

static void reply_note(struct noise *noise, const Heapd__Reply *reply)
{
    if (reply->body_case == HEAPD__REPLY__BODY_BLOCK)
        noise->ref = reply->block->ref;
    else if (reply->body_case == HEAPD__REPLY__BODY_SPACE)
        noise->space = reply->space->space;
    else if (reply->body_case == HEAPD__REPLY__BODY_JOB)
        noise->ticket = reply->job->ticket;
}

static void request_send(struct noise *noise, struct wire *wire,
                         const ProtobufCFieldDescriptor *kind)
{
    const ProtobufCMessageDescriptor *type = kind->descriptor;
    _Alignas(max_align_t) char message[MAX_MESSAGE_SIZE];

    REQUIRE(type->sizeof_message <= sizeof(message));
    protobuf_c_message_init(type, message);
    for (unsigned i = 0; i < type->n_fields; i++)
        if (i == 0 || rng_below(noise->rng, 4))
            field_fill(noise, &type->fields[i], message);
    wire_call(wire, kind->id, message);
    reply_note(noise, &wire->reply);
}

/* Gives the noise a heap, a block and a space to be about, if the limits still allow them. */
static void subjects_make(struct noise *noise, struct wire *wire)
{
    if (!wire_call(wire, BODY(OPEN), &(Heapd__Open){.name = bytes_of("noise"), .create = true}))
        noise->heap = wire->reply.opened->heap;
    wire_call(wire, BODY(ALLOCATE),
              &(Heapd__Allocate){.heap = (uint32_t)noise->heap, .size = MAX_TRANSFER});
    reply_note(noise, &wire->reply);
    wire_call(wire, BODY(CREATE_SPACE),
              &(Heapd__CreateSpace){.heap = (uint32_t)noise->heap,
                                    .name = bytes_of("a"),
                                    .text_address = 0x100000,
                                    .text_size = HEAPD_PAGE_SIZE});
    reply_note(noise, &wire->reply);
}

void greedy_make_noise(struct greedy *greedy)
{
    const ProtobufCMessageDescriptor *request = &heapd__request__descriptor;
    struct noise noise = {.rng = &greedy->rng};

    for (int round = 0; round < ROUNDS_OF_NOISE; round++) {
        /* Any request may close the heap or end the space, so each round starts at another. */
        uint64_t first = rng_below(noise.rng, request->n_fields);

        subjects_make(&noise, &greedy->noisy);
        for (uint64_t i = first; i < first + request->n_fields; i++)
            if (request->fields[i % request->n_fields].type == PROTOBUF_C_TYPE_MESSAGE)
                request_send(&noise, &greedy->noisy, &request->fields[i % request->n_fields]);
    }
}
