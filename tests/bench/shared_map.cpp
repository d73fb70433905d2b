/* The same containers and the same work for both. Only the allocator differs. */
#include "tests/bench/shared_map.h"

#include <algorithm>
#include <boost/container/map.hpp>
#include <boost/container/string.hpp>
#include <boost/container/vector.hpp>
#include <boost/interprocess/managed_shared_memory.hpp>
#include <chrono>
#include <heapd.hpp>
#include <random>
#include <vector>

namespace container = boost::container;
namespace ipc = boost::interprocess;

namespace
{

constexpr int KEYS = 100000;
constexpr int VALUES = 8; /* that each key starts with, and that an edit adds */
constexpr std::size_t SEGMENT_SIZE = 256 << 20;

template <class T>
using boost_allocator = ipc::allocator<T, ipc::managed_shared_memory::segment_manager>;

template <template <class> class Allocator> struct types {
    using string = container::basic_string<char, std::char_traits<char>, Allocator<char>>;
    using vector = container::vector<long, Allocator<long>>;
    using map =
        container::map<string, vector, std::less<>, Allocator<std::pair<const string, vector>>>;
};

using heapd_map = types<heapd::allocator>::map;
using boost_map = types<boost_allocator>::map;

std::vector<std::string> keys_make(bool shuffled)
{
    std::vector<std::string> keys;

    keys.reserve(KEYS);
    for (int i = 0; i < KEYS; i++)
        keys.push_back("/library/shelves/book-" + std::to_string(KEYS + i));
    if (shuffled)
        std::shuffle(keys.begin(), keys.end(), std::mt19937(KEYS)); // NOLINT(cert-msc*)
    return keys;
}

template <class Vector> void values_add(Vector &vector)
{
    for (long value = 0; value < VALUES; value++)
        vector.push_back(value);
}

/* The hint finds the place of a key that comes in order, and is of no help for any other. */
template <class Map> void build(Map &map, const std::vector<std::string> &keys)
{
    const auto allocator = map.get_allocator();

    for (const std::string &key : keys)
        values_add(
            map.try_emplace(map.end(), typename Map::key_type(key.c_str(), allocator), allocator)
                ->second);
}

/* Every vector grows, and every other entry is then erased and made again. */
template <class Map> void edit(Map &map, const std::vector<std::string> &keys, bool shuffled)
{
    const auto allocator = map.get_allocator();
    auto entry = map.begin();

    for (std::size_t i = 0; i < keys.size(); i++, ++entry) {
        if (shuffled)
            entry = map.find(std::string_view(keys[i]));
        if (i % 2)
            entry = map.try_emplace(map.erase(entry),
                                    typename Map::key_type(keys[i].c_str(), allocator), allocator);
        values_add(entry->second);
    }
}

template <class Work> double seconds_of(Work work)
{
    const auto start = std::chrono::steady_clock::now();

    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/* heapd's time includes the wait for the frees that the daemon makes on the process's behalf. */
template <class Work> double with_map(map_home home, const char *name, Work work)
{
    if (home == MAP_IN_BOOST) {
        ipc::managed_shared_memory segment(ipc::open_or_create, name, SEGMENT_SIZE);
        auto *map = segment.find_or_construct<boost_map>("root")(segment.get_segment_manager());

        return seconds_of([&] { work(*map); });
    }

    const heapd::client client;
    const heapd::heap heap(client, name, HEAPD_CREATE | HEAPD_COMMON);
    auto *map = heap.find_or_construct<heapd_map>("root", heapd_map::allocator_type(heap));
    return seconds_of([&] {
        work(*map);
        heapd::check(heapd_sync(client.get()));
    });
}

} // namespace

double shared_map_build(map_home home, const char *name, bool shuffled)
{
    const std::vector<std::string> keys = keys_make(shuffled);

    return with_map(home, name, [&](auto &map) { build(map, keys); });
}

double shared_map_edit(map_home home, const char *name, bool shuffled)
{
    const std::vector<std::string> keys = keys_make(shuffled);

    return with_map(home, name, [&](auto &map) { edit(map, keys, shuffled); });
}

void shared_map_remove(map_home home, const char *name)
{
    if (home == MAP_IN_BOOST)
        ipc::shared_memory_object::remove(name);
    else
        heapd::check(heapd_destroy(heapd::client().get(), name));
}
