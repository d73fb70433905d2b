/* The rows of guest spaces: the owner's calls, and then the tools'. */
#include "tests/calls/sweep.h"

enum {
    READ_WRITE = HEAPD_PERM_READ | HEAPD_PERM_WRITE,
    SHARED = 0x10000000, /* where memory blocks are mapped */
};

static heapd_space *a_space(void)
{
    return space_create(the_client(), "game", HEAPD_PROFILE_OLD3DS, 0);
}

static heapd_space *a_custom_space(void)
{
    return space_create(the_client(), "machine", HEAPD_PROFILE_CUSTOM, 0);
}

static uint32_t a_memblock(heapd_space *space)
{
    heapd_answer answer;

    OK(heapd_memblock_create(space, 0, PAGE, READ_WRITE, READ_WRITE, false, &answer));
    return succeed(answer);
}

static uint32_t a_bank(heapd_space *space)
{
    heapd_bank bank;

    OK(heapd_bank_create(space, "ram", PAGE, &bank));
    return bank.handle;
}

/* Sleeping is a cancellation point, and hooks run with a lock held. */
static void hook_that_sleeps(void *context, const heapd_run *span)
{
    (void)context;
    (void)span;
    sleep_us(1);
}

static heapd_space *a_neighbour(void)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_OLD3DS, 0);
    heapd_space *space = NULL;

    options.heap = "game";
    OK(heapd_space_create(the_client(), "neighbour", &options, &space));
    return space;
}

ROW(heapd_profile_name)
{
    TRY_LOCAL(strcmp(heapd_profile_name(HEAPD_PROFILE_HLE), "hle"));
}

ROW(heapd_state_name)
{
    TRY_LOCAL(strcmp(heapd_state_name(HEAPD_STATE_CODE), "code"));
}

ROW(heapd_space_create)
{
    heapd_client *client = the_client();
    heapd_space *space;

    TRY(heapd_space_create(NEEDED(client), NEEDED("game"), NULL, NEEDED(&space)));
}

ROW(heapd_space_adopt)
{
    heapd_client *client = the_client();
    heapd_space *space = space_create(client, "game", HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS);

    TRY(heapd_space_adopt(NEEDED(client), NEEDED("game"), NEEDED(&space)));
}

ROW(heapd_space_attach)
{
    heapd_client *client = the_client();
    heapd_space *space = a_space();

    TRY(heapd_space_attach(NEEDED(client), NEEDED("game"), 0, NEEDED(&space)));
}

ROW(heapd_space_close)
{
    heapd_space *space = a_space();

    TRY_LENIENT(VOID(heapd_space_close(NEEDED(space))));
}

ROW(heapd_space_destroy)
{
    heapd_client *client = the_client();

    a_space();
    TRY(heapd_space_destroy(NEEDED(client), NEEDED("game")));
}

ROW(heapd_space_get_info)
{
    heapd_space *space = a_space();
    heapd_space_info info;

    TRY(heapd_space_get_info(NEEDED(space), NEEDED(&info)));
}

ROW(heapd_list_spaces)
{
    heapd_client *client = the_client();
    heapd_space_info *spaces = NULL;
    size_t count;

    TRY(heapd_list_spaces(NEEDED(client), NEEDED(&spaces), NEEDED(&count)));
    free(spaces);
}

ROW(heapd_space_maps)
{
    heapd_space *space = a_space();
    heapd_mapping *mappings = NULL;
    size_t count;

    TRY(heapd_space_maps(NEEDED(space), NEEDED(&mappings), NEEDED(&count)));
    free(mappings);
}

ROW(heapd_read)
{
    heapd_space *tool = the_tool();
    uint32_t word = load(tool, DATA);

    TRY(heapd_read(NEEDED(tool), DATA, NEEDED(&word), sizeof(word)));
}

ROW(heapd_write)
{
    heapd_space *space = a_space();

    OK(heapd_store32(space, DATA, 1));
    TRY(heapd_write(NEEDED(space), DATA, NEEDED("data"), 4));
    TRY(heapd_store32(space, DATA, 2));
}

ROW(heapd_peek)
{
    heapd_space *space = a_space();
    uint32_t word;

    TRY(heapd_peek(NEEDED(space), TEXT, NEEDED(&word), sizeof(word)));
}

ROW(heapd_patch)
{
    heapd_space *space = a_space();

    TRY(heapd_patch(NEEDED(space), TEXT, NEEDED("code"), 4));
}

ROW(heapd_fault_address)
{
    heapd_space *space = a_space();

    EXPECT(heapd_store8(space, TEXT, 1), HEAPD_E_FAULT);
    TRY_LOCAL(heapd_fault_address() != TEXT);
}

ROW(heapd_control_memory)
{
    heapd_space *space = a_space();
    heapd_answer answer;

    TRY(heapd_control_memory(NEEDED(space), HEAPD_OP_ALLOC, DATA + PAGE, 0, PAGE, READ_WRITE,
                             NEEDED(&answer)));
}

ROW(heapd_query_memory)
{
    heapd_space *space = a_space();
    heapd_region region;

    TRY(heapd_query_memory(NEEDED(space), TEXT, NEEDED(&region)));
}

ROW(heapd_get_commit)
{
    heapd_space *space = a_space();

    TRY(heapd_get_commit(NEEDED(space), NULL, NULL));
}

ROW(heapd_set_ticks)
{
    heapd_space *space = a_space();

    TRY(heapd_set_ticks(NEEDED(space), 1));
}

ROW(heapd_thread_start)
{
    heapd_space *space = a_space();
    heapd_answer answer;

    TRY(heapd_thread_start(NEEDED(space), SHARED, NEEDED(&answer)));
}

ROW(heapd_thread_exit)
{
    heapd_space *space = a_space();
    heapd_answer answer;

    OK(heapd_thread_start(space, SHARED, &answer));
    TRY(heapd_thread_exit(NEEDED(space), answer.value, NEEDED(&answer)));
}

ROW(heapd_memblock_create)
{
    heapd_space *space = a_space();
    heapd_answer answer;

    TRY(heapd_memblock_create(NEEDED(space), 0, PAGE, READ_WRITE, 0, false, NEEDED(&answer)));
}

ROW(heapd_memblock_open)
{
    uint32_t handle = a_memblock(a_space());
    heapd_space *space = a_neighbour();
    heapd_answer answer;

    TRY(heapd_memblock_open(NEEDED(space), NEEDED("game"), handle, NEEDED(&answer)));
}

ROW(heapd_memblock_map)
{
    heapd_space *space = a_space();
    uint32_t handle = a_memblock(space);
    heapd_answer answer;

    TRY(heapd_memblock_map(NEEDED(space), handle, SHARED, READ_WRITE, NEEDED(&answer)));
}

ROW(heapd_memblock_unmap)
{
    heapd_space *space = a_space();
    uint32_t handle = a_memblock(space);
    heapd_answer answer;

    OK(heapd_memblock_map(space, handle, SHARED, READ_WRITE, &answer));
    TRY(heapd_memblock_unmap(NEEDED(space), handle, SHARED, NEEDED(&answer)));
}

ROW(heapd_memblock_close)
{
    heapd_space *space = a_space();
    uint32_t handle = a_memblock(space);
    heapd_answer answer;

    TRY(heapd_memblock_close(NEEDED(space), handle, NEEDED(&answer)));
}

ROW(heapd_bank_create)
{
    heapd_space *space = a_custom_space();
    heapd_bank bank;

    TRY(heapd_bank_create(NEEDED(space), NEEDED("ram"), PAGE, NEEDED(&bank)));
}

ROW(heapd_bank_open)
{
    heapd_space *space = a_custom_space();
    heapd_bank bank;

    a_bank(space);
    TRY(heapd_bank_open(NEEDED(space), NULL, NEEDED("ram"), NEEDED(&bank)));
}

ROW(heapd_bank_close)
{
    heapd_space *space = a_custom_space();
    uint32_t bank = a_bank(space);

    TRY(heapd_bank_close(NEEDED(space), bank));
}

ROW(heapd_remap)
{
    heapd_space *space = a_custom_space();
    heapd_edit edit = {.size = PAGE, .permissions = READ_WRITE, .bank = a_bank(space)};

    TRY(heapd_remap(NEEDED(space), NEEDED(&edit), 1));
}

ROW(heapd_set_hooks)
{
    heapd_space *space = a_space();
    heapd_hooks hooks = {.mapped = hook_that_sleeps};

    TRY(heapd_set_hooks(NEEDED(space), &hooks));
}

ROW(heapd_pointer_table)
{
    heapd_space *space = a_space();
    uint8_t **table;

    TRY(heapd_pointer_table(NEEDED(space), NEEDED(&table)));
}

ROW(heapd_arena)
{
    heapd_space *space = a_space();
    uint8_t *arena;

    TRY(heapd_arena(NEEDED(space), NEEDED(&arena)));
}

ROW(heapd_mark)
{
    heapd_space *space = a_space();

    TRY(heapd_mark(NEEDED(space), DATA, PAGE, HEAPD_MARK_GPU, true));
}

ROW(heapd_frame)
{
    heapd_space *space = a_space();

    TRY(heapd_frame(NEEDED(space)));
}

ROW(heapd_batch)
{
    heapd_space *tool = the_tool();
    heapd_access access = {HEAPD_ACCESS_WRITE, DATA, 4, "data"};

    TRY(heapd_batch(NEEDED(tool), NEEDED(&access), 1, FOR_EVER, NULL));
}

ROW(heapd_wait_frame)
{
    heapd_space *tool = the_tool();

    TRY(heapd_wait_frame(NEEDED(tool), FOR_EVER, NULL));
}

ROW(heapd_pause)
{
    heapd_space *tool = the_tool();

    TRY(heapd_pause(NEEDED(tool), FOR_EVER));
}

ROW(heapd_step)
{
    heapd_space *tool = the_tool();

    TRY(heapd_step(NEEDED(tool), 3, FOR_EVER));
}

ROW(heapd_resume)
{
    heapd_space *tool = the_tool();

    OK(heapd_pause(tool, FOR_EVER));
    TRY(heapd_resume(NEEDED(tool), true));
}

ROW(heapd_get_registers)
{
    heapd_space *tool = the_tool();
    uint32_t registers[HEAPD_REGISTERS];

    OK(heapd_pause(tool, FOR_EVER));
    TRY(heapd_get_registers(NEEDED(tool), NEEDED(registers)));
}

ROW(heapd_watch_space)
{
    heapd_space *tool = the_tool();
    heapd_watch *watch;

    TRY(heapd_watch_space(NEEDED(tool), NEEDED(&watch)));
}

ROW(heapd_space_events)
{
    heapd_space *tool = the_tool();

    OK(heapd_pause(tool, FOR_EVER));
    TRY(RESULT_OF(heapd_space_events(NEEDED(tool))));
}
