#include "tests/dynarmic/cpu.h"

#include <algorithm>
#include <cstdlib>
#include <dynarmic/interface/A32/a32.h>

namespace
{

using Dynarmic::A32::Jit;
using Dynarmic::A32::UserConfig;

struct Bus : Dynarmic::A32::UserCallbacks {
    heapd_space *space = nullptr;
    Jit *jit = nullptr;
    slow_accesses slow = {};

    template <typename Value> Value load(uint32_t address)
    {
        Value value = 0;

        slow.loads++;
        slow.faults += heapd_read(space, address, &value, sizeof value) != 0;
        return value;
    }

    template <typename Value> void store(uint32_t address, Value value)
    {
        slow.stores++;
        slow.faults += heapd_write(space, address, &value, sizeof value) != 0;
    }

    std::optional<uint32_t> MemoryReadCode(uint32_t address) override
    {
        uint32_t word = 0;

        return heapd_load32(space, address, &word) ? std::nullopt : std::optional(word);
    }

    // clang-format off
    uint8_t MemoryRead8(uint32_t address) override { return load<uint8_t>(address); }
    uint16_t MemoryRead16(uint32_t address) override { return load<uint16_t>(address); }
    uint32_t MemoryRead32(uint32_t address) override { return load<uint32_t>(address); }
    uint64_t MemoryRead64(uint32_t address) override { return load<uint64_t>(address); }
    void MemoryWrite8(uint32_t address, uint8_t value) override { store(address, value); }
    void MemoryWrite16(uint32_t address, uint16_t value) override { store(address, value); }
    void MemoryWrite32(uint32_t address, uint32_t value) override { store(address, value); }
    void MemoryWrite64(uint32_t address, uint64_t value) override { store(address, value); }
    void InterpreterFallback(uint32_t, size_t) override { abort(); }
    void ExceptionRaised(uint32_t, Dynarmic::A32::Exception) override { abort(); }
    void CallSVC(uint32_t) override { jit->HaltExecution(); }
    void AddTicks(uint64_t) override {}
    uint64_t GetTicksRemaining() override { return UINT32_MAX; }
    // clang-format on
};

} // namespace

slow_accesses cpu_execute(heapd_space *space, uint8_t **table, uint32_t *registers)
{
    Bus bus;
    UserConfig config = {.callbacks = &bus};

    config.page_table = reinterpret_cast<decltype(config.page_table)>(table);
    config.detect_misaligned_access_via_page_table = 16 | 32 | 64;
    config.only_detect_misalignment_via_page_table_on_page_boundary = true;

    Jit jit(config);
    bus.space = space;
    bus.jit = &jit;
    std::copy_n(registers, jit.Regs().size(), jit.Regs().begin());
    jit.Run();
    std::ranges::copy(jit.Regs(), registers);
    return bus.slow;
}
