/* heapd.hpp. */
#include <boost/container/map.hpp>
#include <boost/container/vector.hpp>
#include <csignal>
#include <heapd.hpp>
#include <unistd.h>
#include <vector>

extern "C" {
#define _Noreturn __attribute__((noreturn))
#include "tests/support/fixture.h"
#include "tests/support/suite.h"
}

/* The suite's own macro defines a variable twice, which only C allows. */
#undef TEST_REGISTERED
#define TEST_REGISTERED(name, count, condition)                                                    \
    static void name(int);                                                                         \
    __attribute__((constructor)) static void name##_register()                                     \
    {                                                                                              \
        static const TTest test = {#name, name, __FILE__, __LINE__};                               \
        suite_register_test(__FILE__, &test, count, condition);                                    \
    }                                                                                              \
    static void name([[maybe_unused]] int _i)

using Map =
    boost::container::map<int, long, std::less<int>, heapd::allocator<std::pair<const int, long>>>;

static void setup()
{
    server_start({});
}

TEST_FIXTURE(setup, server_stop)

/* With a client of its own, which the heap keeps connected. */
static heapd::heap heap_open(unsigned flags = HEAPD_COMMON)
{
    return {heapd::client(), "test", HEAPD_CREATE | flags};
}

template <class Work> static pid_t in_child(Work work)
{
    const pid_t child = process_fork();

    if (child == 0) {
        work();
        _exit(0);
    }
    return child;
}

template <class Exception, class Work> static bool throws(Work work)
{
    try {
        work();
    } catch (const Exception &) {
        return true;
    }
    return false;
}

template <class Work> static int error_of(Work work)
{
    try {
        work();
    } catch (const heapd::error &error) {
        return error.code();
    }
    return 0;
}

static Map &map_in(const heapd::heap &heap)
{
    return *heap.find_or_construct<Map>("root", Map::allocator_type(heap));
}

TEST_LOOP(a_map_outlives_its_builder_and_another_process_empties_it, 2)
{
    const heapd::heap heap = heap_open(_i ? HEAPD_COMMON : 0);

    ck_assert_int_eq(process_wait(in_child([] {
                         const heapd::heap own = heap_open();
                         Map &map = map_in(own);

                         for (int key = 0; key < 1000; key++)
                             map[key] = -key;
                     })),
                     0);
    OK(heapd_trim(heap.get()));
    ck_assert_uint_eq(summary_of(heap.get()).live_blocks, 1001);
    ck_assert_int_eq(map_in(heap).at(999), -999);
    map_in(heap).clear();
    ck_assert_uint_eq(summary_of(heap.get()).live_blocks, 1);
}

TEST(handles_close_themselves)
{
    const heapd::client watcher;

    {
        const heapd::heap first = heap_open();
        heapd::heap second(watcher, "other", HEAPD_CREATE);

        second = first;
        WAIT_UNTIL(listing_of(watcher.get())->heap_count == 1);
    }
    WAIT_UNTIL(listing_of(watcher.get())->heap_count == 0);
    WAIT_UNTIL(listing_of(watcher.get())->client_count == 1);
}

TEST(refusals_are_exceptions)
{
    const heapd::client client;
    const heapd::heap heap = heap_open();
    const heapd::heap reader(client, "test", HEAPD_READ_ONLY);
    const heapd::allocator<long> allocator(heap);

    ck_assert_int_eq(error_of([&] { return heapd::heap(client, "absent"); }), HEAPD_E_NOT_FOUND);
    ck_assert_int_eq(error_of([&] { reader.find_or_construct<int>("root"); }), HEAPD_E_READ_ONLY);
    ck_assert_ptr_null(heap.find<int>("root"));
    ck_assert_int_eq(*heap.find_or_construct<int>("root", 7), 7);
    ck_assert_int_eq(*reader.find_or_construct<int>("root", 8), 7);
    ck_assert_int_eq(error_of([&] { heap.find<long>("root"); }), HEAPD_E_MISMATCH);
    ck_assert(throws<heapd::out_of_memory>([&] { allocator.allocate(MIB(64)); }));
    ck_assert(throws<std::bad_alloc>([&] { allocator.allocate(SIZE_MAX / 8 + 2); }));
}

TEST(both_allocators_honour_alignment_and_give_everything_back)
{
    struct alignas(256) wide {
        char byte;
    };
    const heapd::heap heap = heap_open();
    heapd::resource resource(heap);

    {
        const std::pmr::vector<wide> own(3, &resource);
        const boost::container::vector<wide, heapd::allocator<wide>> shared(3, heap);

        for (const wide *first : {own.data(), shared.data()})
            ck_assert(heapd_heap_at(first) == heap.get() &&
                      reinterpret_cast<uintptr_t>(first) % 256 == 0);
    }
    ck_assert(resource == heapd::resource(heap) && resource != *std::pmr::new_delete_resource());
    ck_assert_uint_eq(summary_of(heap.get()).live_blocks, 0);
}

/* Its constructor does whatever the test needs to happen in the middle of find_or_construct. */
struct Root {
    template <class Work> Root(const heapd::heap &heap, long value, Work work) : map(heap)
    {
        map[0] = value;
        work();
    }

    Map map;
};

TEST(the_loser_of_a_race_to_construct_gets_the_winners_object_and_leaves_nothing)
{
    const heapd::heap loser = heap_open();
    const heapd::heap winner = heap_open();
    const Root *root = loser.find_or_construct<Root>(
        "root", loser, 1, [&] { winner.find_or_construct<Root>("root", winner, 2, [] {}); });

    ck_assert_int_eq(root->map.at(0), 2);
    ck_assert_uint_eq(summary_of(loser.get()).live_blocks, 2);
}

TEST(a_constructor_that_throws_or_dies_does_not_keep_others_from_the_name)
{
    const heapd::heap heap = heap_open();

    ck_assert(throws<std::range_error>([&] {
        heap.find_or_construct<Root>("root", heap, 1, [] { throw std::range_error("no"); });
    }));
    ck_assert_uint_eq(summary_of(heap.get()).live_blocks, 0);
    ck_assert_int_eq(process_wait(in_child([] {
                         const heapd::heap own = heap_open();

                         own.find_or_construct<Root>("root", own, 2, [] { raise(SIGKILL); });
                     })),
                     128 + SIGKILL);
    ck_assert_int_eq(heap.find_or_construct<Root>("root", heap, 3, [] {})->map.at(0), 3);
}

static heapd::mutex &mutex_in(const heapd::heap &heap)
{
    return *heap.find_or_construct<heapd::mutex>("mutex");
}

static void expect_one_repair(heapd::mutex &mutex)
{
    int repairs = 0;

    ck_assert(throws<heapd::holder_died>([&] { mutex.lock(); }));
    ck_assert(throws<heapd::holder_died>([&] { mutex.try_lock(); }));
    ck_assert(throws<std::range_error>([&] { mutex.lock([] { throw std::range_error("no"); }); }));
    for (int i = 0; i < 2; i++) {
        mutex.lock([&] { repairs++; });
        mutex.unlock();
    }
    ck_assert_int_eq(repairs, 1);
}

TEST(a_mutex_tells_of_its_holders_death_until_someone_repairs)
{
    const heapd::heap heap = heap_open();
    heapd::mutex &mutex = mutex_in(heap);
    const auto *locked = heap.find_or_construct<std::atomic<bool>>("locked", false);
    const pid_t holder = in_child([] {
        const heapd::heap own = heap_open();

        mutex_in(own).lock();
        *own.find<std::atomic<bool>>("locked") = true;
        pause();
    });

    WAIT_UNTIL(*locked);
    ck_assert(!mutex.try_lock());
    process_kill(holder);
    expect_one_repair(mutex);

    process_wait(in_child([&] { mutex.inspect([] { raise(SIGKILL); }); }));
    ck_assert(mutex.try_lock());
    mutex.unlock();
}

TEST(a_mutex_that_was_saved_locked_is_free_once_loaded_and_tells_if_it_was_changing)
{
    const heapd::client client;
    const heapd::heap heap = heap_open();
    const std::string path = std::string(server->folder) + "/saved";

    mutex_in(heap).inspect([&] { heap.save(path); });
    ck_assert(mutex_in(heapd::heap::load(client, "calm", path)).inspect([] { return true; }));
    {
        const std::lock_guard lock(mutex_in(heap));

        heap.save(path);
    }
    expect_one_repair(mutex_in(heapd::heap::load(client, "changing", path)));
}
