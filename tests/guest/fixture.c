/* A guest over private memory. */
#include "tests/guest/fixture.h"

#include <sys/mman.h>

struct guest_record *record;
struct journal_file record_file;
unsigned char *memory;

static void *map_zeros(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    REQUIRE(pages != MAP_FAILED);
    return pages;
}

void fixture_start_with(const struct guest_layout *layout)
{
    char error[GUEST_ERROR_SIZE] = "";

    record = map_zeros(sizeof(*record));
    record_file = (struct journal_file){journal_init(map_zeros(4096), 4096), (void *)record, 1};
    ck_assert_msg(guest_init(&record->copies[0], layout, error), "%s", error);

    const struct guest *guest = guest_current(record);
    memory = map_zeros(guest_bytes(guest_pool(guest_profile(guest), guest->budget).end));
    guest_fill_system_pages(guest, memory);
}

void fixture_start(uint32_t profile, uint64_t budget_size)
{
    struct guest_layout layout = {.profile = profile, .budget_size = budget_size};

    if (profile != GUEST_CUSTOM) {
        layout.text = (struct guest_segment){0x00100000, 0x1000};
        layout.data = (struct guest_segment){0x08000000, 0x1000};
    }
    fixture_start_with(&layout);
}

static void pages_clear(void *context, uint32_t first, uint32_t count)
{
    (void)context;
    REQUIRE(madvise(memory + guest_bytes(first), guest_bytes(count), MADV_DONTNEED) == 0);
}

struct guest_answer fixture_settle(struct guest_answer answer)
{
    static struct guest loaded;
    static unsigned char saved[sizeof(loaded)];
    static unsigned char saved_again[sizeof(loaded)];

    if (answer.result != GUEST_OK) {
        REQUIRE(answer.value == 0);
        return answer;
    }
    guest_backing_beyond(guest_idle(record), guest_current(record),
                         guest_idle(record)->map.unchanged, pages_clear, NULL);
    guest_accept(record, &record_file);
    journal_commit(record_file.journal);
    guest_publish(record);

    const struct guest *guest = guest_current(record);
    size_t size = guest_saved_size(guest);
    guest_save(guest, saved);

    const char *fault = guest_load(&loaded, saved, size);
    if (fault)
        test_fail("the guest does not validate: %s", fault);
    /* Loading derives everything afresh, where a change derives only what it touched. */
    guest_save(&loaded, saved_again);
    REQUIRE(memcmp(saved, saved_again, size) == 0);
    REQUIRE(memcmp(loaded.map.ends, guest->map.ends, guest->map.count * sizeof(uint32_t)) == 0);
    return answer;
}

struct guest_answer control(uint32_t operation, uint32_t address, uint32_t source, uint32_t size,
                            uint32_t permissions)
{
    return CALL(guest_control_memory,
                (struct guest_control){operation, address, source, size, permissions});
}

struct guest_answer block_create(uint32_t address, uint32_t size, uint32_t permissions)
{
    return CALL(
        guest_block_create,
        (struct guest_block_request){.address = address, .size = size, .permissions = permissions});
}

struct guest_answer service_create(uint32_t size, uint32_t other_permissions)
{
    return CALL(guest_block_create,
                (struct guest_block_request){.size = size,
                                             .permissions = GUEST_READ_WRITE,
                                             .other_permissions = other_permissions,
                                             .service = true});
}

uint32_t succeed(struct guest_answer answer)
{
    assert_result(answer, GUEST_OK);
    return answer.value;
}

uint32_t alloc(uint32_t address, uint32_t size)
{
    return succeed(control(GUEST_OP_ALLOC, address, 0, size, 3));
}

uint32_t load(uint32_t address)
{
    uint32_t value;
    uint32_t fault;

    REQUIRE(guest_read(record, memory, (struct guest_access){address, 4, 0, 0}, &value, &fault));
    return value;
}

void store(uint32_t address, uint32_t value)
{
    uint32_t fault;

    REQUIRE(guest_write(record, memory, (struct guest_access){address, 4, 0, 0}, &value, &fault));
}

bool allows(uint32_t address, uint32_t permissions)
{
    uint32_t fault;

    return guest_access(record, (struct guest_access){address, 4, permissions, 0}, NULL, NULL,
                        &fault);
}

uint64_t used(void)
{
    return guest_bytes(guest_current(record)->used);
}

void assert_region(uint32_t address, uint32_t base, uint32_t size, uint32_t permissions,
                   uint32_t state)
{
    struct guest_region region = guest_query_memory(record, address);

    ck_assert_uint_eq(region.result, 0);
    ck_assert_uint_eq(region.base, base);
    ck_assert_uint_eq(region.size, size);
    ck_assert_uint_eq(region.permissions, permissions);
    ck_assert_uint_eq(region.state, state);
    ck_assert_uint_eq(region.flags, 0);
}
