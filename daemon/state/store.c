/* The service manager's descriptor store. systemd reads all that a process has sent before it
 * handles the process's death, so storing needs no wait for an answer. */
#include "daemon/state/store.h"

#include "daemon/base/log.h"
#include "util/size.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

/* Six characters: at the next start, a full store's names must fit one environment variable. */
struct stored_name {
    char text[8];
};

struct passed {
    struct stored_name name;
    int descriptor; /* -1 once claimed */
};

static struct passed *passed;
static size_t passed_count;
static bool present;
static uint64_t stored, capacity = UINT64_MAX;

static struct stored_name name_of(const char *kind, uint32_t key)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
    struct stored_name name = {{kind[0]}};

    for (int i = 1; i <= STORE_KEY_BITS / 6; i++, key /= 64)
        name.text[i] = digits[key % 64];
    return name;
}

static int passed_compare(const void *a, const void *b)
{
    return strcmp(((const struct stored_name *)a)->text, ((const struct stored_name *)b)->text);
}

bool store_init(void)
{
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);
    const char *size = getenv("FDSTORE");

    if (count < 0) {
        errno = -count;
        return refuse_errno("take over its descriptors");
    }
    passed_count = (size_t)count;
    passed = calloc(passed_count + 1, sizeof(*passed));
    for (int i = 0; i < count; i++) {
        if (passed) {
            snprintf(passed[i].name.text, sizeof(passed[i].name.text), "%.7s", names[i]);
            passed[i].descriptor = SD_LISTEN_FDS_START + i;
        }
        free(names[i]);
    }
    free(names);
    if (!passed)
        return refuse_errno("list its descriptors");
    qsort(passed, passed_count, sizeof(*passed), passed_compare);

    if (size)
        number_parse(size, &capacity);
    present = getenv("NOTIFY_SOCKET") && capacity > 0;
    return true;
}

bool store_is_present(void)
{
    return present;
}

static int passed_claim(struct passed *entry)
{
    int descriptor = entry->descriptor;

    entry->descriptor = -1;
    return descriptor;
}

int store_claim_listener(void)
{
    for (size_t i = 0; i < passed_count; i++)
        if (sd_is_socket_unix(passed[i].descriptor, SOCK_STREAM, 1, NULL, 0) > 0)
            return passed_claim(&passed[i]);
    return -1;
}

bool store_keep(const char *kind, uint32_t key, int descriptor)
{
    char message[64];

    if (!present)
        return true;
    /* A full store would drop the descriptor without a word. */
    if (stored >= capacity)
        return refuse(HEAPD__ERROR__LIMIT,
                      "the descriptor store is full (%" PRIu64 "), so this would not survive a "
                      "restart; close some clients or heaps",
                      capacity);

    snprintf(message, sizeof(message), "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name_of(kind, key).text);
    int result = sd_pid_notify_with_fds(0, false, message, &descriptor, 1);
    if (result < 0) {
        errno = -result;
        return refuse_errno("store a descriptor");
    }
    stored++;
    return true;
}

static struct passed *passed_find(const char *kind, uint32_t key)
{
    struct stored_name name = name_of(kind, key);

    return bsearch(&name, passed, passed_count, sizeof(*passed), passed_compare);
}

int store_find(const char *kind, uint32_t key)
{
    const struct passed *entry = passed_find(kind, key);

    return entry ? entry->descriptor : -1;
}

int store_claim(const char *kind, uint32_t key)
{
    struct passed *entry = passed_find(kind, key);

    stored += entry != NULL;
    return entry ? passed_claim(entry) : -1;
}

static bool store_remove(const struct stored_name *name)
{
    char message[64];

    snprintf(message, sizeof(message), "FDSTOREREMOVE=1\nFDNAME=%s", name->text);
    return sd_notify(false, message) > 0;
}

void store_forget(const char *kind, uint32_t key)
{
    struct stored_name name = name_of(kind, key);

    /* One that could not be removed takes its place until the next start. */
    if (present && store_remove(&name))
        stored--;
}

void store_forget_unclaimed(void)
{
    for (size_t i = 0; i < passed_count; i++) {
        if (passed[i].descriptor < 0)
            continue;
        stored += !store_remove(&passed[i].name);
        close(passed_claim(&passed[i]));
    }
}

void store_wake_unclaimed(void)
{
    for (size_t i = 0; i < passed_count; i++)
        if (passed[i].descriptor >= 0)
            shutdown(passed[i].descriptor, SHUT_WR);
}
