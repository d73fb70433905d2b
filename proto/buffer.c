/* Byte buffers, and moving them over a Unix socket with at most one descriptor. */
#include "proto/envelope.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct descriptor_message {
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

bool buffer_reserve(struct buffer *buffer, size_t size)
{
    size_t length = buffer_length(buffer);

    if (length == 0)
        buffer->start = buffer->end = 0;
    if (buffer->capacity - buffer->end >= size)
        return true;

    if (buffer->start > 0)
        memmove(buffer->data, buffer->data + buffer->start, length);
    buffer->start = 0;
    buffer->end = length;
    if (buffer->capacity - length >= size)
        return true;

    size_t capacity = length + (size > length ? size : length);
    unsigned char *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return true;
    if (!buffer_reserve(buffer, size))
        return false;
    memcpy(buffer->data + buffer->end, data, size);
    buffer->end += size;
    return true;
}

void buffer_deinit(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

static ssize_t send_with_descriptor(int socket, struct iovec bytes, int descriptor, int flags)
{
    struct descriptor_message attached = {0};
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = attached.control,
                             .msg_controllen = sizeof(attached.control)};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);

    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &descriptor, sizeof(int));
    return sendmsg(socket, &message, flags);
}

ssize_t buffer_send(struct buffer *buffer, int socket, int descriptor, int flags)
{
    struct iovec bytes = {buffer->data + buffer->start, buffer_length(buffer)};
    ssize_t sent = descriptor < 0
                       ? send(socket, bytes.iov_base, bytes.iov_len, flags | MSG_NOSIGNAL)
                       : send_with_descriptor(socket, bytes, descriptor, flags | MSG_NOSIGNAL);

    if (sent > 0)
        buffer->start += (size_t)sent;
    return sent;
}

static ssize_t receive_with_descriptor(int socket, struct iovec room, int *descriptor, int flags)
{
    struct descriptor_message attached;
    struct msghdr message = {.msg_iov = &room,
                             .msg_iovlen = 1,
                             .msg_control = attached.control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = received > 0 ? CMSG_FIRSTHDR(&message) : NULL;

    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof(int))) {
        if (*descriptor >= 0)
            close(*descriptor);
        memcpy(descriptor, CMSG_DATA(header), sizeof(int));
    }
    return received;
}

ssize_t buffer_receive(struct buffer *buffer, int socket, int *descriptor, int flags)
{
    struct iovec room = {buffer->data + buffer->end, buffer->capacity - buffer->end};
    /* With nowhere to put them, the kernel closes the descriptors that a peer sends. */
    ssize_t received = descriptor ? receive_with_descriptor(socket, room, descriptor, flags)
                                  : recv(socket, room.iov_base, room.iov_len, flags);

    if (received > 0)
        buffer->end += (size_t)received;
    return received;
}
