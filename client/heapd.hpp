/* heapd for C++17: handles, exceptions, allocators and a mutex, for structures that several
 * processes edit. docs/structures.md shows how they fit together. Only heapd::allocator needs
 * Boost, and it is left out where Boost's headers are missing. */
#ifndef HEAPD_HPP
#define HEAPD_HPP

#include "heapd.h"

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <linux/futex.h>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <new>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#if __has_include(<boost/interprocess/offset_ptr.hpp>)
#include <boost/interprocess/offset_ptr.hpp>
#endif

namespace heapd
{

/* A call that was refused. what() gives the figures, and what to do. */
class error : public std::runtime_error
{
  public:
    /* This thread's latest failure. */
    error() : error(heapd_last_error(), heapd_last_message())
    {
    }

    error(int code, const std::string &message) : std::runtime_error(message), code_(code)
    {
    }

    /* HEAPD_E_* */
    int code() const noexcept
    {
        return code_;
    }

  private:
    int code_;
};

/* An allocation that a quota, or the heap's size, has no room for. */
class out_of_memory : public std::bad_alloc
{
  public:
    const char *what() const noexcept override
    {
        return cause_.what();
    }

  private:
    error cause_;
};

/* Throws if a call of heapd.h that returns int has failed. */
inline void check(int result)
{
    if (result < 0)
        throw error();
}

namespace detail
{

[[noreturn]] inline void throw_allocation_failure()
{
    const int code = heapd_last_error();

    if (code == HEAPD_E_QUOTA || code == HEAPD_E_HEAP_FULL || code == HEAPD_E_OVERFLOW)
        throw out_of_memory();
    throw error();
}

inline void *allocate(heapd_heap *heap, std::size_t size, std::size_t alignment)
{
    void *block = heapd_aligned_alloc(heap, alignment, size ? size : 1);

    if (!block)
        throw_allocation_failure();
    return block;
}

struct block_deleter {
    void operator()(void *block) const noexcept
    {
        heapd_free(heapd_heap_at(block), block);
    }
};

} // namespace detail

/* A connection. Copies share it, and it ends with the last of them and of its heaps. */
class client
{
  public:
    explicit client(const char *socket_path = nullptr,
                    const heapd_client_options *options = nullptr)
    {
        heapd_client *made = nullptr;

        check(heapd_connect(socket_path, options, &made));
        handle_.reset(made, heapd_disconnect);
    }

    heapd_client *get() const noexcept
    {
        return handle_.get();
    }

  private:
    std::shared_ptr<heapd_client> handle_;
};

/* An open heap. Copies share it, and it is closed with the last of them. */
class heap
{
  public:
    heap(const client &owner, const std::string &name, unsigned flags = 0,
         const heapd_heap_options *options = nullptr)
    {
        heapd_heap *opened = nullptr;

        check(heapd_open(owner.get(), name.c_str(), flags, options, &opened));
        *this = heap(owner, opened);
    }

    /* As heapd_load_heap. */
    static heap load(const client &owner, const std::string &name, const std::string &path,
                     const heapd_heap_options *options = nullptr)
    {
        heapd_heap *loaded = nullptr;

        check(heapd_load_heap(owner.get(), name.c_str(), path.c_str(), options, &loaded));
        return {owner, loaded};
    }

    /* As heapd_save_heap. */
    void save(const std::string &path) const
    {
        check(heapd_save_heap(get(), path.c_str()));
    }

    heapd_heap *get() const noexcept
    {
        return handle_.get();
    }

    /* The object that is published under a name, or null. It lasts until the name is unpublished.
     * Throws HEAPD_E_MISMATCH if it does not have the size of a T. */
    template <class T> T *find(const std::string &name) const
    {
        heapd_ref ref = 0;
        void *block = nullptr;
        std::size_t size = 0;
        const int result = heapd_lookup(get(), name.c_str(), &ref, &block, &size);

        if (result == HEAPD_E_NOT_FOUND)
            return nullptr;
        check(result);
        check(heapd_release(get(), ref));
        if (size != sizeof(T))
            throw error(HEAPD_E_MISMATCH, "\"" + name + "\" has " + std::to_string(size) +
                                              " bytes, and the type that was asked for has " +
                                              std::to_string(sizeof(T)));
        return static_cast<T *>(block);
    }

    /* As find, but makes the object if there is none. Processes that race each construct one, and
     * all get the first that was finished; the others are destroyed. Nobody waits for anybody. */
    template <class T, class... Arguments>
    T *find_or_construct(const std::string &name, Arguments &&...arguments) const
    {
        if (T *found = find<T>(name))
            return found;

        std::unique_ptr<void, detail::block_deleter> block(
            detail::allocate(get(), sizeof(T), alignof(T)));
        std::unique_ptr<T, void (*)(T *)> ours(::new (block.get())
                                                   T(std::forward<Arguments>(arguments)...),
                                               [](T *made) { made->~T(); });

        while (!heapd_publish_if(get(), name.c_str(), block.get(), 0)) {
            if (heapd_last_error() != HEAPD_E_MISMATCH)
                throw error();
            if (T *found = find<T>(name))
                return found;
        }
        static_cast<void>(block.release());
        return ours.release();
    }

  private:
    /* The deleter's copy of the client keeps the connection open for as long as the heap is. */
    heap(const client &owner, heapd_heap *opened)
        : handle_(opened, [owner](heapd_heap *closing) { heapd_close(closing); })
    {
    }

    std::shared_ptr<heapd_heap> handle_;
};

/* For std::pmr containers. They keep plain pointers, so only this process can use them, though it
 * may hand the elements of a vector to another. */
class resource : public std::pmr::memory_resource
{
  public:
    explicit resource(heap source) : heap_(std::move(source))
    {
    }

  private:
    void *do_allocate(std::size_t size, std::size_t alignment) override
    {
        return detail::allocate(heap_.get(), size, alignment);
    }

    void do_deallocate(void *block, std::size_t, std::size_t) override
    {
        heapd_free(heap_.get(), block);
    }

    bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override
    {
        const auto *same_kind = dynamic_cast<const resource *>(&other);

        return same_kind && same_kind->heap_.get() == heap_.get();
    }

    heap heap_;
};

#if __has_include(<boost/interprocess/offset_ptr.hpp>)

/* For Boost's containers, which every process that has the heap open can then use. It may itself be
 * stored in the heap, so it keeps only its distance from the heap's start. */
template <class T> class allocator
{
  public:
    using value_type = T;
    using pointer = boost::interprocess::offset_ptr<T>;

    allocator(const heap &source) noexcept : base_(heapd_get_properties(source.get())->base)
    {
    }

    template <class Other> allocator(const allocator<Other> &other) noexcept : base_(other.base_)
    {
    }

    pointer allocate(std::size_t count) const
    {
        heapd_heap *source = heapd_heap_at(base_.get());

        if (!source)
            throw error();
        if (count > SIZE_MAX / sizeof(T))
            throw std::bad_array_new_length();

        void *block = detail::allocate(source, count * sizeof(T), alignof(T));
        /* In any other heap, an unshared block would end with this process. */
        if (!(heapd_get_properties(source)->flags & HEAPD_COMMON) && !heapd_share(source, block))
            throw error();
        return static_cast<T *>(block);
    }

    void deallocate(pointer block, std::size_t) const noexcept
    {
        detail::block_deleter()(block.get());
    }

    template <class Other> bool operator==(const allocator<Other> &other) const noexcept
    {
        return base_ == other.base_;
    }

    template <class Other> bool operator!=(const allocator<Other> &other) const noexcept
    {
        return base_ != other.base_;
    }

  private:
    template <class Other> friend class allocator;

    boost::interprocess::offset_ptr<void> base_;
};

#endif

/* What a mutex guards may be half changed. */
class holder_died : public std::runtime_error
{
  public:
    holder_died()
        : std::runtime_error("the holder of a mutex died, and nobody has repaired what it guards")
    {
    }
};

/* A lock that lives in a heap, beside what it guards. A holder that dies does not keep it. A heap
 * that was saved while it was locked counts, once loaded, as if its holder had died. */
class mutex
{
  public:
    mutex() noexcept
    {
        pthread_mutexattr_t attributes;

        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&lock_, &attributes);
        pthread_mutexattr_destroy(&attributes);
    }

    mutex(const mutex &) = delete;
    mutex &operator=(const mutex &) = delete;

    /* After a holder's death, these two throw holder_died and do not lock, until a repair. */
    void lock()
    {
        lock(refuse);
    }

    bool try_lock()
    {
        return enter(pthread_mutex_trylock, refuse, true);
    }

    /* After a holder's death, it calls `repair` with the lock held. If that throws or dies, the
     * lock is free again and the repair is still due. */
    template <class Function> void lock(Function &&repair)
    {
        enter(pthread_mutex_lock, repair, true);
    }

    void unlock() noexcept
    {
        set_changing(false);
        pthread_mutex_unlock(&lock_);
    }

    /* Calls a function that changes nothing, with the lock held. A death in it does no harm, and is
     * not reported. So this is the way to save a heap. */
    template <class Function> decltype(auto) inspect(Function &&function)
    {
        enter(pthread_mutex_lock, refuse, false);

        const std::lock_guard<mutex> guard(*this, std::adopt_lock);
        return function();
    }

  private:
    [[noreturn]] static void refuse()
    {
        throw holder_died();
    }

    /* Only a process can die, not the memory, so a compiler's barrier orders enough. */
    void set_changing(bool changing) noexcept
    {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        is_changing_ = changing;
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }

    /* The kernel knows nothing of a holder that was only saved in a file. So the first to come
     * after a load does to the futex what the kernel would have done at that holder's death. The
     * futex is read first, and any new holder has set the instance before it took the futex. */
    void release_saved_holder() noexcept
    {
        heapd_heap *home = heapd_heap_at(this);
        const std::uint32_t instance = home ? heapd_get_properties(home)->instance : 0;
        int holder = __atomic_load_n(&lock_.__data.__lock, __ATOMIC_SEQ_CST);

        if (instance_ == instance)
            return;
        if (holder)
            __atomic_compare_exchange_n(&lock_.__data.__lock, &holder, FUTEX_OWNER_DIED, false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
        instance_ = instance;
    }

    template <class Function>
    bool enter(int (*acquire)(pthread_mutex_t *), Function &repair, bool to_change)
    {
        release_saved_holder();

        int result = acquire(&lock_);
        if (result == EBUSY)
            return false;
        if (result == EOWNERDEAD)
            result = pthread_mutex_consistent(&lock_);
        if (result)
            throw std::system_error(result, std::generic_category(), "cannot lock a heapd::mutex");
        try {
            if (is_changing_)
                repair();
        } catch (...) {
            pthread_mutex_unlock(&lock_);
            throw;
        }
        set_changing(to_change);
        return true;
    }

    pthread_mutex_t lock_{};
    std::atomic<std::uint32_t> instance_{0}; /* of the heap in which it was last locked */
    bool is_changing_ = false; /* whoever finds it set on locking has followed a death */
};

} // namespace heapd

#endif
