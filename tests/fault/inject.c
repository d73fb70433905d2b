/* The wrappers. CMakeLists.txt takes the names to wrap from the lines here that start with WRAP. */
#include "tests/fault/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/support.h"

#if IS_DAEMON
#include "daemon/requests/table.h"
#endif

#define FILE_VARIABLE "HEAPD_FAULT_FILE"

static struct fault *fault;

static void fault_map(const char *path)
{
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);

    REQUIRE(file >= 0 && ftruncate(file, sizeof(*fault)) == 0);
    fault = mmap(NULL, sizeof(*fault), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    REQUIRE(fault != MAP_FAILED && close(file) == 0);
}

/* In the folder that the suite removes. */
struct fault *fault_new(void)
{
    char *path = text_format("%s/fault-%d", getenv("TMPDIR"), getpid());

    REQUIRE(setenv(FILE_VARIABLE, path, 1) == 0);
    fault_map(path);
    free(path);
    return fault;
}

bool fault_launch(struct fault *armed, enum fault_kind kind, struct test_daemon *daemon)
{
    armed->kind = kind;
    test_daemon_launch(daemon);
    bool serves = test_daemon_wait_ready(daemon);
    armed->kind = FAULT_NONE;

    /* The fault may also have struck just after the daemon said that it serves. */
    if (serves && !(kind == FAULT_DAEMON_DIES && fault_has_struck(armed)))
        return true;

    int status = test_daemon_wait_exit(daemon);
    if (status != (kind == FAULT_DAEMON_DIES ? 128 + SIGKILL : EXIT_FAILURE))
        test_fail("after a fault in %s, the daemon's start ended with status %d", armed->call,
                  status);
    return false;
}

static bool fault_strikes(enum fault_kind kind, const char *call)
{
    if (!fault || fault->kind != kind || --fault->countdown != 0)
        return false;
    snprintf(fault->call, sizeof(fault->call), "%s", call);
    if (kind == FAULT_DAEMON_DIES)
        raise(SIGKILL);
    errno = ENOMEM;
    return true;
}

static bool call_fails(const char *call)
{
    return IS_DAEMON
               ? fault_strikes(FAULT_DAEMON_DIES, call) || fault_strikes(FAULT_DAEMON_FAILS, call)
               : fault_strikes(FAULT_LIBRARY_FAILS, call);
}

#define WRAP(name, type, failure, parameters, arguments)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return call_fails(#name) ? (failure) : __real_##name arguments;                            \
    }

/* A word stands for the optional argument of a variadic call. */
// clang-format off
WRAP(malloc, void *, NULL, (size_t a), (a))
WRAP(calloc, void *, NULL, (size_t a, size_t b), (a, b))
WRAP(realloc, void *, NULL, (void *a, size_t b), (a, b))
WRAP(strndup, char *, NULL, (const char *a, size_t b), (a, b))
WRAP(tsearch, void *, NULL, (const void *a, void **b, __compar_fn_t c), (a, b, c))
WRAP(mmap, void *, MAP_FAILED, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f))
WRAP(mprotect, int, -1, (void *a, size_t b, int c), (a, b, c))
WRAP(madvise, int, -1, (void *a, size_t b, int c), (a, b, c))
WRAP(memfd_create, int, -1, (const char *a, unsigned b), (a, b))
WRAP(ftruncate, int, -1, (int a, off_t b), (a, b))
WRAP(fchmod, int, -1, (int a, mode_t b), (a, b))
WRAP(fstat, int, -1, (int a, struct stat *b), (a, b))
WRAP(fcntl, int, -1, (int a, int b, long c), (a, b, c))
WRAP(ioctl, int, -1, (int a, unsigned long b, void *c), (a, b, c))
WRAP(open, int, -1, (const char *a, int b, long c), (a, b, c))
WRAP(pread, ssize_t, -1, (int a, void *b, size_t c, off_t d), (a, b, c, d))
WRAP(getrandom, ssize_t, -1, (void *a, size_t b, unsigned c), (a, b, c))
WRAP(syscall, long, -1, (long a, long b, long c, long d, long e, long f, long g), (a, b, c, d, e, f, g))
WRAP(pidfd_open, int, -1, (pid_t a, unsigned b), (a, b))
WRAP(socket, int, -1, (int a, int b, int c), (a, b, c))
WRAP(socketpair, int, -1, (int a, int b, int c, int *d), (a, b, c, d))
WRAP(connect, int, -1, (int a, const void *b, socklen_t c), (a, b, c))
WRAP(accept4, int, -1, (int a, void *b, socklen_t *c, int d), (a, b, c, d))
WRAP(getsockopt, int, -1, (int a, int b, int c, void *d, socklen_t *e), (a, b, c, d, e))
WRAP(setsockopt, int, -1, (int a, int b, int c, const void *d, socklen_t e), (a, b, c, d, e))
WRAP(send, ssize_t, -1, (int a, const void *b, size_t c, int d), (a, b, c, d))
WRAP(recv, ssize_t, -1, (int a, void *b, size_t c, int d), (a, b, c, d))
WRAP(sendmsg, ssize_t, -1, (int a, const struct msghdr *b, int c), (a, b, c))
WRAP(recvmsg, ssize_t, -1, (int a, struct msghdr *b, int c), (a, b, c))
#if IS_DAEMON
WRAP(uv_poll_init, int, -ENOMEM, (void *a, void *b, int c), (a, b, c))
WRAP(sd_pid_notify_with_fds, int, -ENOMEM, (pid_t a, int b, const char *c, const int *d, unsigned e), (a, b, c, d, e))
#else
WRAP(epoll_create1, int, -1, (int a), (a))
WRAP(epoll_ctl, int, -1, (int a, int b, int c, void *d), (a, b, c, d))
#endif
// clang-format on

#if IS_DAEMON
/* The daemon calls this at the start of each commit. */
void __real_audit_commit(void);
void __wrap_audit_commit(void)
{
    __real_audit_commit();
    if (!state_is_clean())
        fault_strikes(FAULT_DAEMON_DIES, "a commit");
}

bool __real_envelope_decode(ProtobufCBinaryData bytes, struct arena *arena,
                            Heapd__Request *request);
bool __wrap_envelope_decode(ProtobufCBinaryData bytes, struct arena *arena, Heapd__Request *request)
{
    bool decoded = __real_envelope_decode(bytes, arena, request);

    if (decoded && fault && fault->kind != FAULT_NONE)
        fault->requests[request->body_case].was_sent = true;
    return decoded;
}

static void requests_describe(void)
{
    for (unsigned i = 0; i < heapd__request__descriptor.n_fields; i++) {
        unsigned kind = heapd__request__descriptor.fields[i].id;
        const struct request_type *type = request_type_of(kind);

        REQUIRE(kind < FAULT_REQUEST_KINDS);
        fault->requests[kind].changes = type && type->changes;
    }
}

__attribute__((constructor)) static void fault_inherit(void)
{
    const char *path = getenv(FILE_VARIABLE);

    if (path) {
        fault_map(path);
        requests_describe();
    }
}
#endif
