/* The load's guest calls: each thread owns a space, and keeps a model of a few of its pages. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/fault/load_thread.h"

enum {
    READ_WRITE = HEAPD_PERM_READ | HEAPD_PERM_WRITE
};

static heapd_space_info guest_info(const struct load_guest *guest)
{
    heapd_space_info info;

    OK(heapd_space_get_info(guest->space, &info));
    return info;
}

static void guest_create(struct load_thread *thread)
{
    heapd_space_options options = {.struct_size = sizeof(options),
                                   .text = {GUEST_TEXT, HEAPD_PAGE_SIZE}};
    struct load_guest *guest = &thread->guest;
    char name[HEAPD_NAME_SIZE];

    snprintf(name, sizeof(name), "guest-%" PRIx64, rng_next(&thread->rng));
    if (load_admitted(thread, heapd_space_create(thread->client, name, &options, &guest->space)))
        guest->used = guest_info(guest).used;
}

static uint32_t page_address(unsigned page)
{
    return GUEST_HEAP + page * HEAPD_PAGE_SIZE;
}

/* Returns the guest's result. */
static uint32_t guest_control(struct load_guest *guest, uint32_t operation, unsigned page,
                              uint32_t permissions)
{
    heapd_answer answer;

    OK(heapd_control_memory(guest->space, operation, page_address(page), 0, HEAPD_PAGE_SIZE,
                            permissions, &answer));
    guest->calls++;
    return answer.result;
}

static void page_check(const struct load_guest *guest, unsigned page)
{
    uint64_t value = 0;

    EXPECT(heapd_load64(guest->space, page_address(page), &value),
           guest->pages[page] ? 0 : HEAPD_E_FAULT);
    REQUIRE(value == guest->pages[page]);
}

/* The quota may refuse, and then the page must still be free. */
static void page_allocate(struct load_thread *thread, unsigned page)
{
    struct load_guest *guest = &thread->guest;
    uint64_t value = 1;

    if (guest_control(guest, HEAPD_OP_ALLOC, page, READ_WRITE) != 0)
        return;
    OK(heapd_load64(guest->space, page_address(page), &value));
    REQUIRE(value == 0);
    guest->pages[page] = rng_next(&thread->rng) | 1;
    guest->used += HEAPD_PAGE_SIZE;
    OK(heapd_store64(guest->space, page_address(page), guest->pages[page]));
}

static void page_free(struct load_guest *guest, unsigned page)
{
    REQUIRE(guest_control(guest, HEAPD_OP_FREE, page, 0) == 0);
    guest->pages[page] = 0;
    guest->used -= HEAPD_PAGE_SIZE;
}

static void page_protect(struct load_guest *guest, unsigned page)
{
    REQUIRE(guest_control(guest, HEAPD_OP_PROTECT, page, HEAPD_PERM_READ) == 0);
    EXPECT(heapd_store64(guest->space, page_address(page), 0), HEAPD_E_FAULT);
    REQUIRE(guest_control(guest, HEAPD_OP_PROTECT, page, READ_WRITE) == 0);
}

static void page_write_as_tool(struct load_thread *thread, unsigned page)
{
    struct load_guest *guest = &thread->guest;
    heapd_client *client = client_new();
    heapd_space *tool;

    OK(heapd_space_attach(client, guest_info(guest).name, 0, &tool));
    guest->pages[page] = rng_next(&thread->rng) | 1;
    OK(heapd_write(tool, page_address(page), &guest->pages[page], sizeof(*guest->pages)));
    heapd_disconnect(client);
    OK(heapd_frame(guest->space));
}

void load_guest_step(struct load_thread *thread)
{
    struct load_guest *guest = &thread->guest;
    unsigned page = (unsigned)rng_below(&thread->rng, GUEST_PAGES);
    uint64_t choice = rng_below(&thread->rng, 32);

    if (!guest->space) {
        guest_create(thread);
        return;
    }
    if (choice == 0) {
        heapd_space_close(guest->space);
        *guest = (struct load_guest){0};
        return;
    }
    if (!guest->pages[page])
        page_allocate(thread, page);
    else if (choice < 20)
        page_free(guest, page);
    else if (choice < 30)
        page_protect(guest, page);
    else
        page_write_as_tool(thread, page);

    for (unsigned i = 0; i < GUEST_PAGES; i++)
        page_check(guest, i);
    REQUIRE(guest_info(guest).used == guest->used && guest_info(guest).requests == guest->calls);
}
