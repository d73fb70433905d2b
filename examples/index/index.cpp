/* A map of 100,000 strings to vectors, which any number of processes edit.
 *
 *     index build          fills the map
 *     index edit NUMBER    appends NUMBER to every vector; run several at once
 *     index save FILE      saves the heap, at a moment when nobody is editing
 *     index load FILE      makes the heap again, as `heapctl load index FILE` does
 *     index show           counts and adds up what the map has
 */
#include <boost/container/map.hpp>
#include <boost/container/string.hpp>
#include <boost/container/vector.hpp>
#include <heapd.hpp>
#include <iostream>
#include <numeric>

namespace container = boost::container;

using String = container::basic_string<char, std::char_traits<char>, heapd::allocator<char>>;
using Vector = container::vector<long, heapd::allocator<long>>;
using Map =
    container::map<String, Vector, std::less<>, heapd::allocator<std::pair<const String, Vector>>>;

struct Index {
    explicit Index(const heapd::heap &heap) : map(heap)
    {
    }

    heapd::mutex mutex;
    Map map;
};

constexpr long KEYS = 100000;

static void append(const heapd::heap &heap, Index &index, long key_number, long value)
{
    String key(("/library/shelves/book-" + std::to_string(key_number)).c_str(), heap);
    const std::lock_guard lock(index.mutex);

    index.map.try_emplace(std::move(key), heap).first->second.push_back(value);
}

static void show(const Map &map)
{
    std::size_t count = 0;
    long sum = 0;

    for (const auto &[key, values] : map) {
        count += values.size();
        sum = std::accumulate(values.begin(), values.end(), sum);
    }
    std::cout << map.size() << " keys, " << count << " values, sum " << sum << '\n';
}

static void perform(const std::string &command, const std::string &argument)
{
    const heapd::client client;
    const heapd::heap heap = command == "load"
                                 ? heapd::heap::load(client, "index", argument)
                                 : heapd::heap(client, "index", HEAPD_CREATE | HEAPD_COMMON);
    Index &index = *heap.find_or_construct<Index>("root", heap);

    if (command == "build" || command == "edit")
        for (long number = 0; number < KEYS; number++)
            append(heap, index, number, command == "build" ? number : std::stol(argument));
    else if (command == "save")
        index.mutex.inspect([&] { heap.save(argument); });
    else
        index.mutex.inspect([&] { show(index.map); });
}

int main(int argc, char **argv)
try {
    const std::string command = argc > 1 ? argv[1] : "";

    if (argc == 2 ? command != "build" && command != "show"
                  : argc != 3 || (command != "edit" && command != "save" && command != "load")) {
        std::cerr << "usage: index build | edit NUMBER | save FILE | load FILE | show\n";
        return 2;
    }
    perform(command, argv[argc - 1]);
    return 0;
} catch (const std::exception &failure) {
    std::cerr << "index: " << failure.what() << '\n';
    return 1;
}
