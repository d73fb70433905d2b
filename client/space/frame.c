/* The owner's frame point. Nothing here trusts the exchange, which any tool can write. */
#include "client/space/frame.h"

#include "client/core/guard.h"
#include "client/space/mirror.h"

#include <stdio.h>

enum {
    /* How long heapd_frame_poll gives the daemon to answer, and then leaves it alone. */
    POLL_PATIENCE_MS = 50,
    QUIET_MS = 2000,
    LONG_WORK_MS = 4000,
    BLOB_ATTEMPTS = 3,
};

static void presence_show(heapd_space *space)
{
    atomic_store_explicit(&space->exchange->seen_ms, space_now_ms(), memory_order_relaxed);
}

/* So that it does not seem idle while it copies hundreds of MiB. */
static void presence_extend(heapd_space *space, uint64_t bytes)
{
    if (bytes > SPACE_EXCHANGE_BLOB_SIZE)
        space->exchange->seen_ms = space_now_ms() + LONG_WORK_MS;
}

static void write_report(heapd_space *space, int64_t offset, uint64_t size)
{
    view_report_write(&space->view, offset, size);
}

/* ---- Restores ---- */

const char *restore_objection(heapd_space *space, const void *blob, size_t blob_size)
{
    const heapd_hooks *hooks = &space->view.hooks;
    const char *objection =
        hooks->check_restore ? hooks->check_restore(hooks->context, blob, blob_size) : NULL;

    return objection && !objection[0] ? "it gives no reason" : objection;
}

void restore_prepare(heapd_space *space)
{
    space_unprotect(space);
    mirrors_take_writes(space);
    view_follow(&space->view);
}

void restore_report(heapd_space *space, page_number_fn *number, const void *pages, size_t count,
                    const void *blob, size_t blob_size)
{
    const heapd_hooks *hooks = &space->view.hooks;

    mirrors_store(space);
    view_announce(&space->view);
    for (size_t i = 0; hooks->written && i < count;) {
        int64_t first = number(pages, i);
        uint32_t length = 1;

        while (++i < count && number(pages, i) == first + length)
            length++;
        view_report_write(&space->view, guest_offset(first), guest_bytes(length));
    }
    if (hooks->restore)
        hooks->restore(hooks->context, blob, blob_size);
    mirrors_copy(space);
}

static int32_t staged_number(const void *staging, size_t index)
{
    return (int32_t)((const struct space_staging *)staging)->numbers[index];
}

static void order_carry_out(heapd_space *space, const Heapd__Orders *orders)
{
    struct frame_point *point = &space->point;
    struct space_staging staging = space_staging(space->page, space->heap->base, orders->area,
                                                 orders->blob_size, orders->page_count);

    presence_extend(space, orders->blob_size + guest_bytes(orders->page_count));
    if (orders->check) {
        const char *objection = restore_objection(space, staging.blob, orders->blob_size);

        snprintf(point->objection, sizeof(point->objection), "%s", objection ? objection : "");
        point->checked = orders->check;
        return;
    }
    restore_prepare(space);
    for (uint32_t i = 0; i < orders->page_count; i++)
        space_copy_staged(&staging, i, view_guest(&space->view), space->view.memory);
    restore_report(space, staged_number, &staging, orders->page_count, staging.blob,
                   orders->blob_size);
    point->restored = orders->restore;
}

/* ---- Asking for orders ---- */

/* Asks for an area with some room to grow. */
static bool blob_area_reserve(heapd_space *space, uint64_t deadline)
{
    struct frame_point *point = &space->point;
    Heapd__ReserveArea reserve = {
        .space = space->id,
        .blob_size = (uint32_t)MIN(point->blob_size + point->blob_size / 16, SPACE_MAX_BLOB_SIZE)};
    struct call call = {REQUEST(RESERVE_AREA), &reserve, REPLY(AREA), deadline, NULL};
    Heapd__Area answer = {0};

    /* If the answer is lost, so may the old area be. */
    point->blob_room = 0;
    if (client_complete(space->client, &call, &answer))
        return false;
    space_unprotect(space);
    point->blob_area = answer.area;
    point->blob_room = reserve.blob_size;
    return true;
}

/* Returns the blob's size. It goes where the last one's size suggests, and is saved again if that
 * was the wrong place. */
static size_t blob_save(heapd_space *space, uint64_t deadline)
{
    const heapd_hooks *hooks = &space->view.hooks;
    struct frame_point *point = &space->point;

    for (int attempt = 0; hooks->save && attempt < BLOB_ATTEMPTS; attempt++) {
        bool is_large = point->blob_size > SPACE_EXCHANGE_BLOB_SIZE;
        size_t size = point->blob_size;

        if (is_large && size > point->blob_room && !blob_area_reserve(space, deadline)) {
            point->blob_size = 0;
            return SPACE_NO_ROOM_FOR_BLOB;
        }
        presence_extend(space, size);
        size = is_large
                   ? hooks->save(hooks->context,
                                 space->heap->base + space_area_offset(point->blob_area),
                                 point->blob_room)
                   : hooks->save(hooks->context, space->exchange->blob, SPACE_EXCHANGE_BLOB_SIZE);
        if (size > SPACE_MAX_BLOB_SIZE)
            return size;
        point->blob_size = size;
        if (is_large ? size > SPACE_EXCHANGE_BLOB_SIZE && size <= point->blob_room
                     : size <= SPACE_EXCHANGE_BLOB_SIZE)
            return size;
    }
    return hooks->save ? SIZE_MAX : 0;
}

static void registers_publish(heapd_space *space)
{
    const heapd_hooks *hooks = &space->view.hooks;
    uint32_t registers[SPACE_REGISTERS] = {0};

    if (!hooks->registers)
        return;
    hooks->registers(hooks->context, registers);
    for (int i = 0; i < SPACE_REGISTERS; i++)
        space->exchange->registers[i] = registers[i];
    space->exchange->has_registers = true;
}

static int orders_fetch(heapd_space *space, bool is_patient, Heapd__Orders *orders)
{
    const struct frame_point *point = &space->point;
    Heapd__Frame frame = {.space = space->id,
                          .frame = point->frame,
                          .has_blob = space->page->wants_blob != 0,
                          .restored = point->restored,
                          .checks_restores = space->view.hooks.check_restore != NULL,
                          .checked = point->checked,
                          .objection = bytes_of(point->objection)};
    struct call call = {REQUEST(FRAME), &frame, REPLY(ORDERS), 0, NULL};

    /* After the look at `wants_blob`, so that a save has every write that came before it. */
    mirrors_take_writes(space);
    if (frame.has_blob)
        space->exchange->blob_size = (uint32_t)min_u64(
            blob_save(space, is_patient ? 0 : call_deadline(0)), SPACE_UNSAVED_BLOB);
    registers_publish(space);
    presence_show(space);
    if (!is_patient) {
        call.deadline = deadline_after(POLL_PATIENCE_MS);
        frame.expires_ms = clock_ns(CLOCK_REALTIME) / NS_PER_MS + POLL_PATIENCE_MS / 2;
    }
    return client_complete(space->client, &call, orders);
}

/* Fetches orders and carries them out, until they only say whether to hold. */
static int orders_follow(heapd_space *space, bool is_patient, bool *hold)
{
    for (;;) {
        Heapd__Orders orders = {0};
        int error = orders_fetch(space, is_patient, &orders);

        if (error)
            return error;
        space->exchange->runs_on = false;
        *hold = orders.hold;
        if (!orders.restore && !orders.check)
            return 0;
        order_carry_out(space, &orders);
    }
}

int frame_obey(heapd_space *space)
{
    bool hold;

    return orders_follow(space, true, &hold);
}

/* A daemon that does not answer in time leaves the owner running or held, as it was. */
static int hold_update(heapd_space *space, bool is_patient)
{
    struct frame_point *point = &space->point;

    if (!space->page->wants_frame || space->client->gone) {
        point->is_held = false;
        return 0;
    }
    if (!is_patient && point->quiet_signal == point->seen_signal &&
        space_now_ms() < point->quiet_until_ms)
        return 0;

    int error = orders_follow(space, is_patient, &point->is_held);
    if (error == HEAPD_E_TIMEOUT && !is_patient) {
        space->exchange->runs_on = !point->is_held;
        point->quiet_signal = point->seen_signal;
        point->quiet_until_ms = space_now_ms() + QUIET_MS;
        return 0;
    }
    point->is_held &= !error;
    return error;
}

/* Stays while it is held, but with a deadline only until then, and not for a pause. */
static int frame_serve(heapd_space *space, uint64_t deadline)
{
    DEFER_CANCELLATION;
    const struct space_file *page = space->page;
    struct frame_point *point = &space->point;

    for (;;) {
        point->seen_signal = atomic_load_explicit(&page->signal, memory_order_acquire);

        int error = hold_update(space, deadline == NO_DEADLINE);
        mirrors_take_writes(space);
        view_refresh(&space->view);
        space_visit_writes(space, &point->reported_writes, write_report);
        presence_show(space);

        uint64_t left_ms = room_under(deadline, clock_now()) / NS_PER_MS;
        if (!point->is_held || left_ms == 0 || (deadline != NO_DEADLINE && page->paused))
            return error ? error : view_mend_arena(&space->view);
        space_wait(page, point->seen_signal, (int)MIN(left_ms, SPACE_NAP_MS));
    }
}

/* ---- The calls ---- */

static inline bool is_owned(const heapd_space *space)
{
    return space && space->is_owner && *space->key && !space->page->tenure.ended;
}

/* Returns whether there is more to do. */
static inline bool frame_end(heapd_space *space)
{
    const struct space_file *page = space->page;
    struct frame_point *point = &space->point;

    presence_show(space);
    if (point->is_held)
        return true;
    if (space->mirrors.sourced)
        mirrors_copy(space);
    atomic_store_explicit(&space->exchange->frame, ++point->frame, memory_order_release);
    return atomic_load_explicit(&page->signal, memory_order_relaxed) != point->seen_signal ||
           atomic_load_explicit(&page->wants_frame, memory_order_relaxed) ||
           space->view.arena_failure;
}

int heapd_frame(heapd_space *space)
{
    if (!is_owned(space))
        return space_check(space, SPACE_TO_OWN);
    return frame_end(space) ? frame_serve(space, NO_DEADLINE) : 0;
}

int heapd_frame_poll(heapd_space *space, int wait_ms, bool *hold)
{
    if (!hold)
        return fail_missing("the place for the answer");
    *hold = false;
    if (!is_owned(space))
        return space_check(space, SPACE_TO_OWN);

    int error = frame_end(space) ? frame_serve(space, deadline_after(MAX(wait_ms, 0))) : 0;
    *hold = space->point.is_held;
    return error;
}

int heapd_take_writes(heapd_space *space)
{
    if (!is_owned(space))
        return space_check(space, SPACE_TO_OWN);
    mirrors_take_writes(space);
    return 0;
}

int heapd_announce(heapd_space *space, unsigned event)
{
    if (!is_owned(space))
        return space_check(space, SPACE_TO_OWN);
    if (event != HEAPD_EVENT_LOAD && event != HEAPD_EVENT_RESET)
        return fail(HEAPD_E_INVALID, "an emulator announces HEAPD_EVENT_LOAD or HEAPD_EVENT_RESET");
    mirrors_copy(space);
    ++*(event == HEAPD_EVENT_LOAD ? &space->exchange->loads : &space->exchange->resets);
    client_post(space->client, REQUEST(ANNOUNCE), &(Heapd__Space){.space = space->id});
    return 0;
}
