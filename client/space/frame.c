/* The owner's frame point. Nothing here trusts the exchange, which any tool can write. */
#include "client/space/frame.h"

#include <sys/param.h>

static void writes_report(heapd_space *space)
{
    const struct space_file *page = space->page;
    /* This load and the fence both pair with write_note in the daemon. */
    uint64_t end = atomic_load_explicit(&page->write_count, memory_order_acquire);

    for (; space->seen_writes < end; space->seen_writes++) {
        struct space_write write = page->writes[space->seen_writes % SPACE_WRITE_HISTORY];

        atomic_thread_fence(memory_order_acquire);
        if (page->write_count - space->seen_writes >= SPACE_WRITE_HISTORY) {
            space->seen_writes = end;
            view_report_write(&space->view, -(int64_t)HEAP_MAX_RESERVE, 2 * HEAP_MAX_RESERVE);
            return;
        }
        view_report_write(&space->view, write.offset, write.size);
    }
}

int space_report_restore(heapd_space *space, page_number_fn *number, const void *pages,
                         size_t count, const void *blob, size_t blob_size)
{
    const heapd_hooks *hooks = &space->view.hooks;
    int error = view_refresh(&space->view);

    for (size_t i = 0; hooks->written && i < count;) {
        uint32_t first = number(pages, i);
        uint32_t length = 1;

        while (++i < count && number(pages, i) == first + length)
            length++;
        view_report_write(&space->view, (int64_t)guest_bytes(first), guest_bytes(length));
    }
    if (hooks->restore)
        hooks->restore(hooks->context, blob, blob_size);
    return error;
}

static uint32_t staged_number(const void *exchange, size_t index)
{
    return ((const struct space_exchange *)exchange)->staged_numbers[index];
}

void space_save_blob(heapd_space *space)
{
    const heapd_hooks *hooks = &space->view.hooks;
    size_t size =
        hooks->save ? hooks->save(hooks->context, space->exchange->blob, SPACE_MAX_BLOB_SIZE) : 0;

    space->exchange->blob_size = (uint32_t)MIN(size, UINT32_MAX);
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

static int orders_fetch(heapd_space *space, uint64_t restored, Heapd__Orders *orders)
{
    Heapd__Frame frame = {.space = space->id,
                          .frame = space->frame,
                          .restored = restored,
                          .has_blob = space->page->wants_blob != 0};

    if (frame.has_blob)
        space_save_blob(space);
    registers_publish(space);
    return client_fetch(space->client, REQUEST(FRAME), &frame, REPLY(ORDERS), orders);
}

static int frame_serve(heapd_space *space)
{
    DEFER_CANCELLATION;
    const struct space_file *page = space->page;
    uint64_t restored = 0;
    int error = 0;

    for (;;) {
        Heapd__Orders orders = {0};

        space->seen_signal = atomic_load_explicit(&page->signal, memory_order_acquire);
        if (page->wants_frame && !space->client->gone)
            error = orders_fetch(space, restored, &orders);
        if (orders.restore) {
            space_copy_staged(page, space->view.memory, orders.page_count);
            space_report_restore(space, staged_number, space->exchange, orders.page_count,
                                 space->exchange->staged_blob, orders.blob_size);
            restored = orders.restore;
            continue;
        }

        int view_error = view_refresh(&space->view);
        writes_report(space);
        if (!orders.hold)
            return error ? error : view_error;
        space_wait(page, space->seen_signal, SPACE_NAP_MS);
    }
}

int heapd_frame(heapd_space *space)
{
    if (!space || !space->is_owner || !*space->key || space->page->tenure.ended)
        return space_check(space, SPACE_TO_OWN);

    const struct space_file *page = space->page;
    atomic_store_explicit(&space->exchange->frame, ++space->frame, memory_order_release);
    if (atomic_load_explicit(&page->signal, memory_order_relaxed) == space->seen_signal &&
        !atomic_load_explicit(&page->wants_frame, memory_order_relaxed))
        return 0;
    return frame_serve(space);
}
