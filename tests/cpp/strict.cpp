/* Instantiates every template of heapd.hpp, so that the compiler's warnings reach all of it. */
#include <heapd.hpp>

template class heapd::allocator<long>;

long use_every_template(const heapd::heap &heap, heapd::mutex &mutex)
{
    const heapd::allocator<long> numbers(heap);
    const heapd::allocator<char> letters(numbers);

    mutex.lock([] {});
    mutex.unlock();
    return mutex.inspect([&] {
        return *heap.find_or_construct<long>("root", 1) + (numbers == letters) +
               (numbers != letters);
    });
}
