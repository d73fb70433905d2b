/* Boost.Interprocess's managed_shared_memory, with its default allocator, callable from C. */
#include "tests/bench/boost_segment.h"

#include <boost/interprocess/managed_shared_memory.hpp>
#include <string>
#include <unistd.h>

namespace ipc = boost::interprocess;

struct boost_segment {
    ipc::managed_shared_memory memory;
};

boost_segment *boost_segment_new(size_t size)
{
    const std::string name = "heapd-bench-" + std::to_string(getpid());
    auto *segment = new boost_segment{{ipc::create_only, name.c_str(), size}};

    ipc::shared_memory_object::remove(name.c_str());
    return segment;
}

void boost_segment_free(boost_segment *segment)
{
    delete segment;
}

void *boost_segment_base(boost_segment *segment)
{
    return segment->memory.get_address();
}

void *boost_allocate(boost_segment *segment, size_t size)
{
    return segment->memory.allocate(size, std::nothrow);
}

void boost_deallocate(boost_segment *segment, void *block)
{
    segment->memory.deallocate(block);
}

uint64_t boost_handle_of(boost_segment *segment, void *block)
{
    return static_cast<uint64_t>(segment->memory.get_handle_from_address(block));
}

void *boost_address_of(boost_segment *segment, uint64_t handle)
{
    return segment->memory.get_address_from_handle(
        static_cast<ipc::managed_shared_memory::handle_t>(handle));
}
