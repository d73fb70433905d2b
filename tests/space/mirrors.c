/* An emulator that keeps its own RAM: mirrored banks, identities, and a frame point that does not
 * block. */
#include "client/space/space.h"
#include "tests/space/fixture.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

enum {
    WRITES = 10000,
    RAM = 0x10000,
    READ_WRITE = HEAPD_PERM_READ | HEAPD_PERM_WRITE
};

static const heapd_identity nes = {"nes", "Nessie", "crc32:1", "6502", HEAPD_LITTLE_ENDIAN};

/* Its blob is its counter. */
static struct {
    heapd_space *space, *seen;
    heapd_bank bank;
    uint32_t ram[WRITES + 1];
    _Atomic uint32_t counter, holds;
    const char *_Atomic objection;
    atomic_bool runs;
    pthread_t thread;
} machine;

static size_t machine_save(void *context, void *blob, size_t capacity)
{
    (void)context;
    (void)capacity;
    *(uint32_t *)blob = machine.counter;
    return sizeof(uint32_t);
}

static void machine_restore(void *context, const void *blob, size_t size)
{
    (void)context;
    REQUIRE(size == sizeof(uint32_t));
    machine.counter = *(const uint32_t *)blob;
}

static const char *machine_check_restore(void *context, const void *blob, size_t size)
{
    (void)context;
    REQUIRE(blob && size == sizeof(uint32_t));
    return machine.objection;
}

static bool machine_check_write(void *context, uint32_t bank, uint32_t offset, const void *data,
                                size_t size)
{
    (void)context;
    (void)offset;
    return bank != machine.bank.handle || size != 3 || memcmp(data, "bad", 3) != 0;
}

static void map(heapd_space *space, uint32_t address, uint64_t size, heapd_bank bank,
                uint64_t offset)
{
    OK(heapd_remap(
        space, &(heapd_edit){HEAPD_EDIT_MAP, address, size, READ_WRITE, bank.handle, offset, NULL},
        1));
}

static heapd_space *custom_create(const char *name, const heapd_identity *identity)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_CUSTOM, 0);
    heapd_space *space;

    options.identity = identity;
    OK(heapd_space_create(emulator, name, &options, &space));
    return space;
}

static void machine_create(void)
{
    heapd_hooks hooks = {sizeof(hooks), .save = machine_save, .restore = machine_restore,
                         .check_restore = machine_check_restore,
                         .check_write = machine_check_write};

    machine.space = custom_create("game", &nes);
    OK(heapd_set_hooks(machine.space, &hooks));
    OK(heapd_bank_mirror(machine.space, "ram", machine.ram, sizeof(machine.ram), 0, &machine.bank));
    map(machine.space, RAM, sizeof(machine.ram), machine.bank, 0);
    machine.seen = space_attach("game", 0);
}

/* Its last word of RAM counts the frames. */
static void *machine_play(void *unused)
{
    bool hold = false;

    while (machine.runs) {
        if (hold) {
            machine.holds++;
            sleep_us(100);
        } else {
            machine.ram[WRITES] = ++machine.counter;
        }
        OK(heapd_frame_poll(machine.space, 0, &hold));
    }
    return unused;
}

static void machine_start(void)
{
    machine.runs = true;
    REQUIRE(pthread_create(&machine.thread, NULL, machine_play, NULL) == 0);
}

static void machine_stop(void)
{
    machine.runs = false;
    pthread_join(machine.thread, NULL);
}

static heapd_checkpoint *save(heapd_space *space)
{
    heapd_checkpoint *checkpoint;

    OK(heapd_checkpoint_save(space, NULL, FOR_EVER, &checkpoint));
    return checkpoint;
}

TEST_LOOP(every_write_shows_at_once_and_reaches_the_emulator, 2)
{
    machine_create();
    if (_i)
        machine_start();
    for (uint32_t i = 0; i < WRITES; i++) {
        OK(heapd_store32(machine.seen, RAM + 4 * i, ~i));
        REQUIRE(load(machine.seen, RAM + 4 * i) == ~i);
    }
    if (_i)
        machine_stop();
    test_daemon_restart(server);
    OK(heapd_take_writes(machine.space));
    for (uint32_t i = 0; i < WRITES; i++)
        REQUIRE(machine.ram[i] == ~i);
}

TEST(a_write_replaces_only_its_own_bytes_once_and_the_owner_may_drop_it)
{
    machine_create();
    OK(heapd_store8(machine.seen, RAM + 1, 0xaa));
    OK(heapd_write(machine.seen, RAM + 63, "bad", 3));
    OK(heapd_store8(machine.space, RAM + 8, 5));
    machine.ram[0] = 0x11223344;
    OK(heapd_frame(machine.space));
    ck_assert(machine.ram[0] == 0x1122aa44 && machine.ram[2] == 5);
    ck_assert(machine.ram[16] == 0 && load(machine.seen, RAM + 63) == 0);
    machine.ram[0] = 1;
    OK(heapd_frame(machine.space));
    ck_assert_uint_eq(load(machine.seen, RAM), 1);
}

TEST(small_banks_are_mapped_to_the_byte_and_the_rest_of_the_page_faults)
{
    unsigned char high[127] = "high";
    heapd_mapping *mappings;
    heapd_bank bank;
    size_t count;
    uint32_t word;

    machine_create();
    OK(heapd_bank_mirror(machine.space, "high", high, sizeof(high), 0, &bank));
    map(machine.space, 0xfe00, sizeof(high), bank, 0);
    map(machine.space, 0xff80, sizeof(high), bank, 0);
    OK(heapd_write(machine.seen, 0xff80, "s", 1));
    ck_assert_uint_eq(load(machine.seen, 0xfe00), 0x68676973);
    assert_refused(heapd_load32(machine.seen, 0xfffc, &word), HEAPD_E_FAULT, "0x0000ffff");
    assert_refused(heapd_patch(machine.seen, RAM + sizeof(machine.ram), "x", 1), HEAPD_E_FAULT,
                   "not mapped");
    OK(heapd_space_maps(machine.seen, &mappings, &count));
    ck_assert(count == 3 && mappings[0].offset == mappings[1].offset && mappings[1].size == 127);
    ck_assert_uint_eq(mappings[2].size, sizeof(machine.ram));
    free(mappings);

    heapd_checkpoint *checkpoint = save(machine.space);
    OK(heapd_checkpoint_peek(checkpoint, 0xff80, &word, 4));
    ck_assert_uint_eq(word, 0x68676973);
    ck_assert_int_eq(heapd_checkpoint_peek(checkpoint, 0xfffc, &word, 4), HEAPD_E_FAULT);
    heapd_checkpoint_free(checkpoint);
}

TEST(tools_reach_a_bank_that_is_not_mapped_but_cannot_write_a_constant_one)
{
    char rom[] = "a game";
    char text[4];
    heapd_bank_info *banks;
    heapd_bank bank;
    size_t count;

    machine_create();
    OK(heapd_bank_mirror(machine.space, "rom", rom, sizeof(rom), HEAPD_BANK_CONSTANT, &bank));
    OK(heapd_space_banks(machine.seen, &banks, &count));
    ck_assert(count == 2 && strcmp(banks[1].name, "rom") == 0 && banks[1].size == sizeof(rom));
    free(banks);
    assert_refused(heapd_bank_write(machine.seen, bank.handle, 0, "x", 1), HEAPD_E_FAULT,
                   "not writable");
    assert_refused(heapd_bank_read(machine.seen, bank.handle, 4, text, 4), HEAPD_E_FAULT,
                   "0x7 in bank \"rom\"");

    heapd_access accesses[] = {
        {HEAPD_ACCESS_READ | HEAPD_IN_BANK(bank.handle), 2, 4, text},
        {HEAPD_ACCESS_WRITE | HEAPD_IN_BANK(machine.bank.handle), 4, 1, "\x09"},
    };
    machine_start();
    OK(heapd_batch(machine.seen, accesses, 2, FOR_EVER, NULL));
    machine_stop();
    ck_assert(memcmp(text, "game", 4) == 0 && machine.ram[1] == 9);
    OK(heapd_bank_close(machine.space, bank.handle));
    ck_assert_int_eq(heapd_bank_read(machine.seen, bank.handle, 0, text, 1), HEAPD_E_NOT_FOUND);
}

TEST(a_held_owner_keeps_its_thread_and_counts_no_frames)
{
    machine_create();
    machine_start();
    OK(heapd_pause(machine.seen, FOR_EVER));

    uint32_t counter = machine.counter;
    uint32_t holds = machine.holds;
    heapd_checkpoint *checkpoint = save(machine.seen);
    WAIT_UNTIL(machine.holds > holds + 3);
    OK(heapd_step(machine.seen, 3, FOR_EVER));
    ck_assert(machine.counter == counter + 3 && info_of(machine.seen).frame == counter + 3);
    OK(heapd_store32(machine.seen, RAM, 7));
    OK(heapd_checkpoint_restore(machine.seen, checkpoint, FOR_EVER));
    machine_stop();
    ck_assert(machine.counter == counter && machine.ram[WRITES] == counter && machine.ram[0] == 0);
    heapd_checkpoint_free(checkpoint);
}

TEST(a_stopped_daemon_does_not_stop_an_owner_that_polls)
{
    bool hold;

    machine_create();
    OK(client_fetch(
        tool, REQUEST(SUBMIT_JOB),
        &(Heapd__SubmitJob){.space = machine.seen->id, .kind = HEAPD__JOB_KIND__JOB_WAIT_FRAME},
        REPLY(JOB), &(Heapd__JobStatus){0}));
    REQUIRE(kill(server->pid, SIGSTOP) == 0);
    for (int frame = 0; frame < 1000; frame++) {
        OK(heapd_frame_poll(machine.space, 0, &hold));
        REQUIRE(!hold);
    }
    REQUIRE(kill(server->pid, SIGCONT) == 0);
    machine_start();
    heapd_checkpoint_free(save(machine.seen));
    machine_stop();
}

TEST(an_idle_owner_is_told_of_and_access_lists_do_not_wait_for_it)
{
    heapd_checkpoint *checkpoint;

    machine_create();
    ck_assert(!info_of(machine.seen).idle);
    assert_refused(heapd_checkpoint_save(machine.seen, NULL, FOR_EVER, &checkpoint), HEAPD_E_IDLE,
                   "idle");
    ck_assert(info_of(machine.seen).idle);
    OK(heapd_batch(machine.seen, &(heapd_access){HEAPD_ACCESS_WRITE, RAM, 1, "\x03"}, 1, 0, NULL));
    OK(heapd_frame(machine.space));
    ck_assert(machine.ram[0] == 3 && !info_of(machine.seen).idle);
}

TEST(tools_hear_of_loads_and_resets)
{
    heapd_watch *watch;

    machine_create();
    OK(heapd_watch_space(machine.seen, &watch));
    machine.ram[0] = 5;
    OK(heapd_announce(machine.space, HEAPD_EVENT_RESET));
    OK(heapd_watch_wait(watch, FOR_EVER));
    ck_assert(heapd_space_events(machine.seen) == HEAPD_EVENT_RESET &&
              load(machine.seen, RAM) == 5);
    OK(heapd_announce(machine.space, HEAPD_EVENT_LOAD));
    ck_assert(heapd_space_events(machine.seen) == HEAPD_EVENT_LOAD &&
              info_of(machine.seen).loads == 1);
}

TEST(an_identity_shows_in_listings_and_outlives_the_daemon)
{
    heapd_identity bad = {.system = "two\nlines"};
    heapd_space_options options = {sizeof(options), .identity = &bad};
    heapd_space_info *spaces;
    heapd_space *space;
    size_t count;

    machine_create();
    test_daemon_restart(server);
    OK(heapd_list_spaces(tool, &spaces, &count));
    ck_assert_mem_eq(spaces[0].identity, &nes, sizeof(nes));
    ck_assert_mem_eq(info_of(machine.seen).identity, &nes, sizeof(nes));
    free(spaces);
    assert_refused(heapd_space_create(tool, "bad", &options, &space), HEAPD_E_INVALID, "system");
}

/* By a tool and by the owner: another game, other banks, and the owner's objection. */
TEST_LOOP(a_checkpoint_that_does_not_belong_changes_nothing, 6)
{
    static const heapd_identity other_game = {"nes", "Nessie", "crc32:2", "6502", 0};
    static const char *const reasons[] = {"crc32:2", "banks", "not today"};
    static uint32_t other_ram[8];
    heapd_space *other = custom_create("other", _i % 3 == 0 ? &other_game : NULL);
    heapd_bank bank;

    machine_create();
    OK(heapd_bank_mirror(other, "ram", other_ram, sizeof(other_ram), 0, &bank));

    heapd_checkpoint *checkpoint = save(_i % 3 == 2 ? machine.space : other);
    machine.ram[0] = 5;
    machine.objection = "not today";
    if (_i < 3)
        machine_start();
    assert_refused(
        heapd_checkpoint_restore(_i < 3 ? machine.seen : machine.space, checkpoint, FOR_EVER),
        HEAPD_E_MISMATCH, reasons[_i % 3]);
    if (_i < 3)
        machine_stop();
    ck_assert(machine.ram[0] == 5 && info_of(machine.seen).restores == 0);
    heapd_checkpoint_free(checkpoint);
}

TEST(a_restore_finds_banks_by_name_and_leaves_a_newer_one_alone)
{
    heapd_space *before = custom_create("before", NULL);
    heapd_space *after = custom_create("after", NULL);
    heapd_bank first;
    heapd_bank second;
    heapd_bank newer;

    OK(heapd_bank_create(before, "first", PAGE, &first));
    OK(heapd_bank_create(before, "second", 2 * PAGE, &second));
    map(before, RAM, PAGE, second, PAGE);
    memset(first.host, 1, first.size);
    memset(second.host, 2, second.size);

    heapd_checkpoint *checkpoint = save(before);
    OK(heapd_bank_create(after, "newer", PAGE, &newer));
    OK(heapd_bank_create(after, "second", 2 * PAGE, &second));
    OK(heapd_bank_create(after, "first", PAGE, &first));
    memset(newer.host, 3, newer.size);
    OK(heapd_checkpoint_restore(after, checkpoint, FOR_EVER));
    ck_assert(*(char *)first.host == 1 && *(char *)second.host == 2 && *(char *)newer.host == 3);
    OK(heapd_bank_write(after, second.handle, PAGE, "\x07", 1));
    ck_assert_uint_eq(load(after, RAM), 0x02020207);
    heapd_checkpoint_free(checkpoint);
}
