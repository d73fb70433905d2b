#include "daemon/state/bundle.h"

#include <errno.h>
#include <stdalign.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct control {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(BUNDLE_SIZE * sizeof(int))];
};

int bundle_pack(const struct bundle *bundle)
{
    struct control control = {0};
    struct iovec names = {(void *)bundle->names, bundle->count * sizeof(*bundle->names)};
    struct msghdr message = {.msg_iov = &names,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(bundle->count * sizeof(int))};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    int ends[2];

    *header = (struct cmsghdr){CMSG_LEN(bundle->count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), bundle->descriptors, bundle->count * sizeof(int));
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;

    bool sent = sendmsg(ends[0], &message, MSG_DONTWAIT) >= 0;
    close(ends[0]);
    if (!sent)
        close(ends[1]);
    return sent ? ends[1] : -1;
}

bool bundle_unpack(int socket, struct bundle *bundle)
{
    struct control control;
    struct iovec names = {bundle->names, sizeof(bundle->names)};
    struct msghdr message = {.msg_iov = &names,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t size = recvmsg(socket, &message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    if (size <= 0)
        return false;

    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || message.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return false;
    }
    bundle->count = (size_t)size / sizeof(*bundle->names);
    memcpy(bundle->descriptors, CMSG_DATA(header), bundle->count * sizeof(int));
    return true;
}
