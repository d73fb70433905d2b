/* The requests on a guest's map and memory. A guest kernel's failures are answers, for the guest to
 * see; a custom space has no such kernel, so its failures are refusals. */
#include "daemon/requests/table.h"

#include "daemon/model/space/backing.h"
#include "daemon/model/space/memory.h"
#include "util/size.h"

static bool space_has_kernel(const struct space *space, bool kernel)
{
    return guest_profile(space_guest(space))->kernel == kernel ||
           refuse(HEAPD__ERROR__UNSUPPORTED, "space \"%s\" has the %s profile, which has no %s",
                  space->page->name, guest_profile(space_guest(space))->name,
                  kernel ? "guest kernel; use banks" : "banks; use ControlMemory");
}

/* Accepts the draft, unless that is refused or the request has to be postponed. */
static bool draft_accept(struct request *request)
{
    request->is_postponed = !backing_clear_gained(request->space);
    return !request->is_postponed && space_accept(request->space);
}

/* Accepts the draft that gave the answer, if that is a success and can be paid for. */
static struct guest_answer draft_settle(struct request *request, struct guest_answer answer)
{
    struct space *space = request->space;

    if (answer.result != GUEST_OK || draft_accept(request))
        return answer;
    if (!request->is_postponed)
        client_log(request->client, LOG_WARNING, "space \"%s\": %s", space->page->name,
                   refusal.message);
    return (struct guest_answer){.result = guest_profile(space_guest(space))->over_budget};
}

static bool answer_guest(struct request *request, struct guest_answer answer)
{
    request->answer.guest.result = answer.result;
    request->answer.guest.value = answer.value;
    request->answer.guest.unsupported = answer.unsupported;
    return true;
}

static struct guest_counters *counters_count(struct space *space, guest_result result)
{
    struct guest_counters *counters = &space->page->guest.counters;

    journal_save(&space->journal, counters, sizeof(*counters));
    counters->requests++;
    counters->failures += result != GUEST_OK;
    return counters;
}

bool handle_control_memory(struct request *request)
{
    const Heapd__ControlMemory *call = request->message.control_memory;
    struct guest_control control = {call->operation, call->address, call->source, call->size,
                                    call->permissions};

    if (!space_has_kernel(request->space, true))
        return false;

    struct guest_answer answer =
        draft_settle(request, guest_control_memory(space_draft(request->space), control));
    if (request->is_postponed)
        return false;

    struct guest_counters *counters = counters_count(request->space, answer.result);
    counters->last_operation = call->operation;
    counters->last_address = call->address;
    counters->last_result = answer.result;
    return answer_guest(request, answer);
}

bool handle_query_memory(struct request *request)
{
    struct space *space = request->space;
    const struct attachment *owner = space_owner(space);
    struct guest_region region =
        guest_query_memory(&space->page->guest, request->message.query_memory->address);

    if (owner ? owner == request->attachment : !request->attachment->kept->read_only)
        counters_count(space, region.result);
    request->answer.region.result = region.result;
    request->answer.region.base_address = region.base;
    request->answer.region.size = region.size;
    request->answer.region.permissions = region.permissions;
    request->answer.region.state = region.state;
    return true;
}

/* Another space that this one may share blocks with, or NULL. */
static struct space *space_neighbour(const struct space *space, uint32_t id)
{
    struct space *other = space_by_id(id);

    if (other && other != space && other->hosted == space->hosted && !other->page->tenure.ended &&
        guest_profile(space_guest(other))->kernel == guest_profile(space_guest(space))->kernel)
        return other;
    refuse(HEAPD__ERROR__INVALID,
           "space \"%s\" can share only with another space of its kind in heap \"%s\"",
           space->page->name, space->page->heap_name);
    return NULL;
}

static struct guest_answer block_import(struct space *space, const struct space *origin,
                                        const struct guest_block *block)
{
    return guest_block_import(space_draft(space), block, origin->page->id,
                              (int32_t)((origin->memory - space->memory) / (int)GUEST_PAGE_SIZE));
}

/* Follows an import that has been accepted. Both spaces change in the one commit. This costs the
 * origin nothing, so it cannot be refused. */
static void block_export(struct space *origin, uint32_t handle)
{
    guest_block_set_exported(space_draft(origin), handle, true);
    space_accept(origin);
}

static bool memblock_open(struct request *request, const Heapd__KernelCall *call)
{
    struct space *origin = space_neighbour(request->space, call->other_space);

    if (!origin)
        return false;

    const struct guest_block *block = guest_block_find(space_guest(origin), call->handle);
    struct guest_answer answer = draft_settle(request, block_import(request->space, origin, block));
    if (answer.result == GUEST_OK)
        block_export(origin, call->handle);
    return answer_guest(request, answer);
}

static bool thread_start(struct request *request, struct space *space, uint32_t stack_top)
{
    struct guest_answer answer =
        draft_settle(request, guest_thread_start(space_draft(space), stack_top));

    if (answer.result == GUEST_OK)
        memset(space->memory + answer.value, 0, GUEST_TLS_SIZE);
    return answer_guest(request, answer);
}

bool handle_kernel_call(struct request *request)
{
    const Heapd__KernelCall *call = request->message.kernel_call;
    struct space *space = request->space;
    struct guest_block_request block = {
        call->address, call->size, call->permissions, call->other_permissions, call->service,
        NULL,          0};
    struct guest_answer answer = {0};

    if (!space_has_kernel(space, true))
        return false;
    switch (call->kind) {
    case HEAPD__KERNEL_CALL_KIND__CALL_SET_TICKS:
        guest_set_ticks(space->memory, call->ticks);
        return answer_guest(request, answer);
    case HEAPD__KERNEL_CALL_KIND__CALL_MEMBLOCK_OPEN:
        return memblock_open(request, call);
    case HEAPD__KERNEL_CALL_KIND__CALL_THREAD_START:
        return thread_start(request, space, call->address);
    case HEAPD__KERNEL_CALL_KIND__CALL_THREAD_EXIT:
        answer = guest_thread_exit(space_draft(space), call->address);
        break;
    case HEAPD__KERNEL_CALL_KIND__CALL_MEMBLOCK_CREATE:
        answer = guest_block_create(space_draft(space), block);
        break;
    case HEAPD__KERNEL_CALL_KIND__CALL_MEMBLOCK_MAP:
        answer =
            guest_block_map(space_draft(space), call->handle, call->address, call->permissions);
        break;
    case HEAPD__KERNEL_CALL_KIND__CALL_MEMBLOCK_UNMAP:
        answer = guest_block_unmap(space_draft(space), call->handle, call->address);
        break;
    case HEAPD__KERNEL_CALL_KIND__CALL_MEMBLOCK_CLOSE:
        answer = guest_block_close(space_draft(space), call->handle);
        break;
    default:
        return refuse(HEAPD__ERROR__UNSUPPORTED, "unsupported kernel call %d", call->kind);
    }
    return answer_guest(request, draft_settle(request, answer));
}

static bool label_accept(char out[GUEST_LABEL_SIZE], ProtobufCBinaryData text)
{
    memset(out, 0, GUEST_LABEL_SIZE);
    if (!guest_label_is_valid((const char *)text.data, text.len))
        return refuse(HEAPD__ERROR__INVALID,
                      "a bank's name or a label is at most %d characters of printable ASCII",
                      GUEST_LABEL_SIZE - 1);
    if (text.len)
        memcpy(out, text.data, text.len);
    return true;
}

/* As draft_settle, for a custom space. */
static bool custom_accept(struct request *request, guest_result result)
{
    const struct guest *guest = space_guest(request->space);

    if (result == GUEST_BAD_HANDLE)
        return refuse(HEAPD__ERROR__NOT_FOUND,
                      "there is no such bank, or it is mirrored, or a third space's");
    if (result == GUEST_MISALIGNED_SIZE)
        return refuse(HEAPD__ERROR__INVALID, "a bank is whole pages, from one to 4 GiB of them; a "
                                             "mirrored one is up to 1 GiB of bytes");
    if (result == GUEST_OVER_COMMIT_LIMIT)
        return refuse(
            HEAPD__ERROR__QUOTA,
            "the bank would pass the space's budget of %s, of which %s are in use; create "
            "the space with a higher one",
            size_format(guest_bytes(guest->budget)).text,
            size_format(guest_bytes(guest->used)).text);
    if (result != GUEST_OK)
        return refuse(HEAPD__ERROR__LIMIT,
                      "a space has at most %d banks and %d mappings, and a bank needs a gap among "
                      "the others",
                      GUEST_MAX_BLOCKS, GUEST_MAX_FRAGMENTS);
    return draft_accept(request);
}

static bool bank_import(struct request *request, struct space *space, uint32_t from,
                        const char *name)
{
    struct space *origin = space_neighbour(space, from);

    if (!origin)
        return false;

    const struct guest_block *bank = guest_block_named(space_guest(origin), name);
    struct guest_answer answer = block_import(space, origin, bank);
    if (!custom_accept(request, answer.result))
        return false;
    block_export(origin, bank->handle);
    return answer_guest(request, answer);
}

static bool bank_create(struct request *request, const Heapd__BankCall *call, const char *name)
{
    struct space *space = request->space;
    struct guest_block_request bank = {.size = call->create_size,
                                       .permissions = GUEST_READ_WRITE,
                                       .other_permissions = GUEST_READ_WRITE,
                                       .name = name};

    if (call->mirrored)
        bank.mirror = GUEST_MIRRORED | (call->constant ? GUEST_CONSTANT : 0);
    if ((call->mirrored && !space_allows(space, request->attachment, SPACE_MAY_OWN)) ||
        !space_reserve_pool(space))
        return false;

    struct guest_answer answer = guest_block_create(space_draft(space), bank);
    return custom_accept(request, answer.result) && answer_guest(request, answer);
}

bool handle_bank_call(struct request *request)
{
    const Heapd__BankCall *call = request->message.bank_call;
    struct space *space = request->space;
    char name[GUEST_LABEL_SIZE];

    if (!space_has_kernel(space, false) || !label_accept(name, call->name))
        return false;
    if (call->action_case == HEAPD__BANK_CALL__ACTION_CLOSE_HANDLE)
        return custom_accept(request,
                             guest_block_close(space_draft(space), call->close_handle).result);
    if (!name[0] || call->action_case == HEAPD__BANK_CALL__ACTION__NOT_SET)
        return refuse(HEAPD__ERROR__INVALID, "a bank needs a name, and a size or a space");
    if (guest_block_named(space_guest(space), name))
        return refuse(HEAPD__ERROR__EXISTS, "space \"%s\" has a bank \"%s\" already",
                      space->page->name, name);
    return call->action_case == HEAPD__BANK_CALL__ACTION_OPEN_FROM
               ? bank_import(request, space, call->open_from, name)
               : bank_create(request, call, name);
}

static bool edit_apply(struct guest *draft, const Heapd__Edit *message, size_t index)
{
    char label[GUEST_LABEL_SIZE];
    struct guest_edit edit = {
        (uint32_t)message->kind, message->address,     message->size, message->permissions,
        message->bank,           message->bank_offset, label};

    if (!label_accept(label, message->label))
        return false;

    const char *fault = guest_edit(draft, &edit);
    return !fault ||
           refuse(HEAPD__ERROR__INVALID, "edit %zu, at 0x%08x: %s", index, edit.address, fault);
}

bool handle_remap(struct request *request)
{
    const Heapd__Remap *remap = request->message.remap;
    struct space *space = request->space;

    if (!space_has_kernel(space, false))
        return false;
    if (remap->n_edits > GUEST_MAX_EDITS)
        return refuse(HEAPD__ERROR__LIMIT, "%zu edits are above the limit of %d in one request",
                      remap->n_edits, GUEST_MAX_EDITS);

    struct guest *draft = space_draft(space);
    for (size_t i = 0; i < remap->n_edits; i++)
        if (!edit_apply(draft, remap->edits[i], i))
            return false;
    return custom_accept(request, guest_finish(draft));
}

bool handle_guest_read(struct request *request)
{
    const Heapd__GuestAccess *message = request->message.guest_read;
    struct guest_access access = {message->address, message->length,
                                  message->debug ? 0 : GUEST_READ, message->bank};

    if (!transfer_is_admissible(access.size))
        return false;
    request->answer.data.data = (ProtobufCBinaryData){access.size, answer_memory(access.size)};
    return space_read(request->space, access, request->answer.data.data.data);
}

bool handle_guest_write(struct request *request)
{
    const Heapd__GuestAccess *message = request->message.guest_write;
    struct guest_access access = {message->address, message->data.len,
                                  message->debug ? GUEST_CHANGE : GUEST_WRITE, message->bank};

    return transfer_is_admissible(access.size) &&
           space_write(request->space, access, message->data.data);
}
