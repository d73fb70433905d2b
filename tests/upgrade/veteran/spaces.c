/* A space of each profile, with threads, memory blocks and banks, some shared between spaces. */
#include "tests/support/guest.h"
#include "tests/upgrade/veteran/veteran.h"

enum {
    READ_WRITE = HEAPD_PERM_READ | HEAPD_PERM_WRITE,
    STACK_TOP = 0x10000000,
    WINDOW = 0x10000000,
    ALIAS = 0x09000000,
    MIRROR = 0x40000000,
    BANK_SIZE = 8 * PAGE,
};

/* The spaces with a guest kernel come first. */
enum {
    HLE,
    OLD3DS,
    NEW3DS,
    CUSTOM,
    COPROCESSOR,
    SPACES
};

static const struct plan {
    const char *name, *heap;
    uint32_t profile, flags;
} plans[SPACES] = {
    [HLE] = {"hle", NULL, HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS},
    [OLD3DS] = {VETERAN_SPACE, NULL, HEAPD_PROFILE_OLD3DS, HEAPD_SPACE_OWNERLESS},
    [NEW3DS] = {"new3ds", VETERAN_SPACE, HEAPD_PROFILE_NEW3DS, HEAPD_SPACE_KEEP},
    [CUSTOM] = {"custom", NULL, HEAPD_PROFILE_CUSTOM, 0},
    [COPROCESSOR] = {"coprocessor", "custom", HEAPD_PROFILE_CUSTOM, 0},
};

static struct guest {
    heapd_space *space;
    uint32_t tls, block;
    /* As they were before the upgrade. */
    heapd_space_info info;
    heapd_mapping *mappings;
    size_t mapping_count;
} guests[SPACES];

static heapd_client *emulator;
static heapd_bank ram;

static void kernel_fill(struct guest *guest)
{
    heapd_answer answer;

    OK(heapd_store32(guest->space, alloc(guest->space, VETERAN_GUEST_ADDRESS, 4 * PAGE),
                     VETERAN_SAVED_WORD));
    succeed(control(guest->space, HEAPD_OP_PROTECT, VETERAN_GUEST_ADDRESS + PAGE, 0, PAGE,
                    HEAPD_PERM_READ));
    succeed(control(guest->space, HEAPD_OP_ALLOC_LINEAR, 0, 0, PAGE, READ_WRITE));
    OK(heapd_thread_start(guest->space, STACK_TOP, &answer));
    guest->tls = succeed(answer);
}

/* The block is `owner`'s, which may be the guest itself. */
static void block_map(struct guest *guest, size_t owner)
{
    heapd_answer answer;

    if (guest == &guests[owner])
        OK(heapd_memblock_create(guest->space, 0, PAGE, READ_WRITE, READ_WRITE, false, &answer));
    else
        OK(heapd_memblock_open(guest->space, plans[owner].name, guests[owner].block, &answer));
    guest->block = succeed(answer);
    OK(heapd_memblock_map(guest->space, guest->block, WINDOW, READ_WRITE, &answer));
    succeed(answer);
}

static void bank_map(heapd_space *space, uint32_t bank, uint32_t address)
{
    heapd_edit edit = {.kind = HEAPD_EDIT_MAP,
                       .address = address,
                       .size = BANK_SIZE,
                       .permissions = READ_WRITE,
                       .bank = bank};

    OK(heapd_remap(space, &edit, 1));
}

static void banks_fill(void)
{
    heapd_bank opened;

    OK(heapd_bank_create(guests[CUSTOM].space, "ram", BANK_SIZE, &ram));
    bank_map(guests[CUSTOM].space, ram.handle, 0);
    OK(heapd_bank_open(guests[COPROCESSOR].space, plans[CUSTOM].name, "ram", &opened));
    bank_map(guests[COPROCESSOR].space, opened.handle, MIRROR);
    OK(heapd_store32(guests[CUSTOM].space, PAGE, VETERAN_LIVE_WORD));
}

static void checkpoint_write(heapd_space *space, const char *path)
{
    heapd_checkpoint *checkpoint;

    OK(heapd_checkpoint_save(space, NULL, FOR_EVER, &checkpoint));
    OK(heapd_checkpoint_write_file(checkpoint, path));
    heapd_checkpoint_free(checkpoint);
}

void spaces_fill(const char *checkpoint_path)
{
    emulator = client_with_quota(MIB(256));
    for (size_t i = 0; i < SPACES; i++) {
        heapd_space_options options = options_for(plans[i].profile, plans[i].flags);

        options.heap = plans[i].heap;
        OK(heapd_space_create(emulator, plans[i].name, &options, &guests[i].space));
    }
    for (size_t i = HLE; i <= NEW3DS; i++)
        kernel_fill(&guests[i]);
    succeed(control(guests[OLD3DS].space, HEAPD_OP_MAP, ALIAS, VETERAN_GUEST_ADDRESS + 2 * PAGE,
                    PAGE, READ_WRITE));
    checkpoint_write(guests[OLD3DS].space, checkpoint_path);

    for (size_t i = HLE; i <= NEW3DS; i++) {
        OK(heapd_store32(guests[i].space, VETERAN_GUEST_ADDRESS, VETERAN_LIVE_WORD));
        block_map(&guests[i], i == NEW3DS ? OLD3DS : i);
    }
    banks_fill();
    for (struct guest *guest = guests; guest < guests + SPACES; guest++) {
        guest->info = info_of(guest->space);
        OK(heapd_space_maps(guest->space, &guest->mappings, &guest->mapping_count));
    }
}

/* Through a new handle, so that the answers are the new daemon's. */
static void map_check(heapd_client *tool, const struct guest *guest)
{
    heapd_space *space;
    heapd_mapping *mappings;
    size_t count;

    OK(heapd_space_attach(tool, guest->info.name, HEAPD_READ_ONLY, &space));

    heapd_space_info info = info_of(space);
    REQUIRE(info.profile == guest->info.profile && info.owner == guest->info.owner &&
            info.limit == guest->info.limit && info.used == guest->info.used &&
            info.generation == guest->info.generation && info.requests == guest->info.requests);

    OK(heapd_space_maps(space, &mappings, &count));
    REQUIRE(count == guest->mapping_count);
    for (size_t i = 0; i < count; i++) {
        const heapd_mapping *now = &mappings[i];
        const heapd_mapping *before = &guest->mappings[i];

        REQUIRE(now->address == before->address && now->size == before->size &&
                now->permissions == before->permissions && now->state == before->state &&
                now->offset == before->offset && strcmp(now->label, before->label) == 0);
    }
    free(mappings);
}

static void kernel_check(const struct guest *guest)
{
    heapd_answer answer;

    REQUIRE(load(guest->space, VETERAN_GUEST_ADDRESS) == VETERAN_LIVE_WORD);
    EXPECT(heapd_store32(guest->space, VETERAN_GUEST_ADDRESS + PAGE, 1), HEAPD_E_FAULT);
    REQUIRE(load(guest->space, alloc(guest->space, VETERAN_GUEST_ADDRESS + 4 * PAGE, PAGE)) == 0);
    OK(heapd_thread_exit(guest->space, guest->tls, &answer));
    succeed(answer);
    OK(heapd_memblock_unmap(guest->space, guest->block, WINDOW, &answer));
    succeed(answer);
    OK(heapd_memblock_close(guest->space, guest->block, &answer));
    succeed(answer);
}

void spaces_check(void)
{
    heapd_client *tool = client_new();

    for (size_t i = 0; i < SPACES; i++)
        map_check(tool, &guests[i]);

    OK(heapd_store32(guests[OLD3DS].space, WINDOW, 1));
    REQUIRE(load(guests[NEW3DS].space, WINDOW) == 1);
    for (size_t i = HLE; i <= NEW3DS; i++)
        kernel_check(&guests[i]);

    bank_map(guests[CUSTOM].space, ram.handle, MIRROR);
    REQUIRE(load(guests[CUSTOM].space, MIRROR + PAGE) == VETERAN_LIVE_WORD);
    heapd_space_close(guests[CUSTOM].space);
    REQUIRE(load(guests[COPROCESSOR].space, MIRROR + PAGE) == VETERAN_LIVE_WORD);

    heapd_space_close(guests[NEW3DS].space);
    OK(heapd_space_adopt(emulator, plans[NEW3DS].name, &guests[NEW3DS].space));
    heapd_disconnect(tool);
}

void spaces_clear(void)
{
    for (size_t i = HLE; i <= NEW3DS; i++)
        OK(heapd_space_destroy(emulator, plans[i].name));
    heapd_disconnect(emulator);
}
