/* `gdb`: GDB's remote protocol on standard input and output.
 *
 * The guest is paused while gdb is at its prompt, if the caller may pause it. No memory map is
 * advertised, because gdb would read it only once. Breakpoints are refused outright: were they
 * merely unknown, gdb would patch in an instruction of its own, and the guest would crash on it. */
#include "tools/guest/guest.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/cli/text.h"

enum {
    MAX_PACKET = 0x4000, /* as qSupported says */
    LAST_ACK_MS = 5000,
    PAUSE_MS = 1000, /* gdb itself waits for two seconds */
    CTRL_C = 3,
    /* With no CPU named, gdb assumes its host's, and needs enough zeros to reach that one's pc. */
    NO_CPU_REGISTER_BYTES = 64,
};

#define STOPPED "S05"
#define INTERRUPTED "S02"
#define EXITED "W00"
#define REFUSED "E01"
#define BAD_ADDRESS "E0e"
#define TARGET_XML "qXfer:features:read:target.xml:"

#define REGISTER(name) "<reg name='" name "' bitsize='32'/>"
// clang-format off
static const char arm_xml[] =
    "<target><architecture>arm</architecture><feature name='org.gnu.gdb.arm.core'>"
    REGISTER("r0") REGISTER("r1") REGISTER("r2") REGISTER("r3") REGISTER("r4") REGISTER("r5")
    REGISTER("r6") REGISTER("r7") REGISTER("r8") REGISTER("r9") REGISTER("r10") REGISTER("r11")
    REGISTER("r12") "<reg name='sp' bitsize='32' type='data_ptr'/>" REGISTER("lr")
    "<reg name='pc' bitsize='32' type='code_ptr'/>" REGISTER("cpsr") "</feature></target>";
// clang-format on

struct stub {
    heapd_space *space;
    char target_xml[sizeof arm_xml];
    size_t register_bytes;
    bool done;
    uint8_t input[MAX_PACKET]; /* not stdio's, so that poll tells the truth */
    size_t input_at, input_size;
    char packet[MAX_PACKET + 1], reply[MAX_PACKET + 1];
    uint8_t bytes[MAX_PACKET / 2];
};

static int next_byte(struct stub *stub)
{
    if (stub->input_at == stub->input_size) {
        ssize_t size = read(STDIN_FILENO, stub->input, sizeof stub->input);

        if (size <= 0)
            return EOF;
        stub->input_at = 0;
        stub->input_size = (size_t)size;
    }
    return stub->input[stub->input_at++];
}

static void send_reply(const struct stub *stub)
{
    unsigned sum = 0;

    for (const char *at = stub->reply; *at; at++)
        sum += (uint8_t)*at;
    printf("$%s#%02x", stub->reply, sum & UINT8_MAX);
    fflush(stdout);
}

/* Reads what follows a '$'. False if it is too long, or its checksum is wrong. */
static bool read_body(struct stub *stub)
{
    size_t size = 0;
    unsigned sum = 0;
    char digits[3] = "";
    char expected[3];

    for (int byte; (byte = next_byte(stub)) != '#' && byte != EOF; size++) {
        if (size < MAX_PACKET)
            stub->packet[size] = (char)byte;
        sum += (unsigned)byte;
    }
    digits[0] = (char)next_byte(stub);
    digits[1] = (char)next_byte(stub);
    snprintf(expected, sizeof expected, "%02x", sum & UINT8_MAX);
    if (size > MAX_PACKET || strcasecmp(digits, expected) != 0)
        return false;
    stub->packet[size] = '\0';
    return true;
}

/* False at the end of the input. */
static bool read_packet(struct stub *stub)
{
    for (int byte; (byte = next_byte(stub)) != EOF;) {
        if (byte == '-')
            send_reply(stub);
        if (byte != '$')
            continue;
        bool intact = read_body(stub);
        putchar(intact ? '+' : '-');
        fflush(stdout);
        if (intact)
            return true;
    }
    return false;
}

static void reply(struct stub *stub, const char *text)
{
    snprintf(stub->reply, sizeof stub->reply, "%s", text);
}

/* Reads "START,LENGTH" and the character after it. Returns what follows, or NULL. */
static const char *parse_range(const char *text, char last, uint32_t *start, size_t *length)
{
    char *comma;
    char *end;
    uint64_t first = strtoull(text, &comma, 16);

    if (comma == text || *comma != ',' || first >= GUEST_END)
        return NULL;
    *start = (uint32_t)first;
    *length = strtoull(comma + 1, &end, 16);
    return end > comma + 1 && *end == last ? end + 1 : NULL;
}

static void read_memory(struct stub *stub, const char *arguments)
{
    uint32_t address;
    size_t size;

    reply(stub, BAD_ADDRESS);
    if (!parse_range(arguments, '\0', &address, &size))
        return;
    if (size > sizeof stub->bytes)
        size = sizeof stub->bytes;
    size = guest_peek_some(stub->space, address, stub->bytes, size);
    if (size > 0)
        text_hex(stub->reply, stub->bytes, size);
}

static void write_memory(struct stub *stub, const char *arguments)
{
    uint32_t address;
    size_t size;
    size_t given = 0;
    const char *hex = parse_range(arguments, ':', &address, &size);

    if (!hex || (*hex && !text_parse_hex(hex, stub->bytes, &given)) || given != size)
        reply(stub, REFUSED);
    else
        reply(stub, heapd_patch(stub->space, address, stub->bytes, size) ? BAD_ADDRESS : "OK");
}

/* Without an emulator that gives them they are zeros, because gdb needs digits. */
static void read_registers(struct stub *stub)
{
    uint32_t registers[HEAPD_REGISTERS] = {0};

    memset(stub->bytes, 0, stub->register_bytes);
    if (stub->register_bytes == sizeof registers &&
        heapd_get_registers(stub->space, registers) == 0)
        memcpy(stub->bytes, registers, sizeof registers);
    text_hex(stub->reply, stub->bytes, stub->register_bytes);
}

static void read_target_xml(struct stub *stub, const char *arguments)
{
    uint32_t offset;
    size_t length;

    if (!parse_range(arguments, '\0', &offset, &length) || offset > strlen(stub->target_xml)) {
        reply(stub, REFUSED);
        return;
    }
    size_t left = strlen(stub->target_xml + offset);
    snprintf(stub->reply, sizeof stub->reply, "%c%.*s", length < left ? 'm' : 'l',
             (int)MIN(length, left), stub->target_xml + offset);
}

static bool has_input(const struct stub *stub)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};

    return stub->input_at < stub->input_size || poll(&input, 1, GUEST_POLL_MS) > 0;
}

static void continue_until_interrupted(struct stub *stub)
{
    heapd_space_info info;

    heapd_resume(stub->space, false);
    while (heapd_space_get_info(stub->space, &info) == 0) {
        int byte = has_input(stub) ? next_byte(stub) : 0;

        if (byte == CTRL_C || byte == EOF) {
            heapd_pause(stub->space, PAUSE_MS);
            reply(stub, INTERRUPTED);
            return;
        }
    }
    reply(stub, EXITED);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void answer_query(struct stub *stub)
{
    if (starts_with(stub->packet, "qSupported"))
        reply(stub, "PacketSize=4000;qXfer:features:read+");
    else if (starts_with(stub->packet, TARGET_XML))
        read_target_xml(stub, stub->packet + strlen(TARGET_XML));
    else if (starts_with(stub->packet, "qAttached"))
        reply(stub, "1"); /* so gdb detaches when it quits, and kills nothing */
}

static void answer_packet(struct stub *stub)
{
    reply(stub, ""); /* unknown */
    switch (stub->packet[0]) {
    case 'q':
        answer_query(stub);
        break;
    case '?':
        reply(stub, STOPPED);
        break;
    case 'g':
        read_registers(stub);
        break;
    case 'm':
        read_memory(stub, stub->packet + 1);
        break;
    case 'M':
        write_memory(stub, stub->packet + 1);
        break;
    case 'c':
    case 'C':
        continue_until_interrupted(stub);
        break;
    case 'G': /* write registers */
    case 'P':
    case 's': /* step */
    case 'S':
    case 'Z': /* set a breakpoint */
        reply(stub, REFUSED);
        break;
    case 'D': /* detach */
        reply(stub, "OK");
        stub->done = true;
        break;
    default:
        break;
    }
}

/* gdb shows our standard error, which has to say what the protocol cannot. */
static void cpu_describe(struct stub *stub)
{
    const struct machine machine = guest_machine(stub->space);
    char *xml = stub->target_xml;

    stub->register_bytes = machine.gdb_name ? machine.gdb_register_bytes : NO_CPU_REGISTER_BYTES;
    if (!machine.gdb_name) {
        snprintf(xml, sizeof arm_xml, "<target></target>");
        fputs("heapctl: gdb has no CPU for this guest (", stderr);
        text_print(stderr, *machine.cpu ? machine.cpu : "unknown");
        fputs("): memory is right, but ignore its registers and disassembly\n", stderr);
    } else if (!strcmp(machine.gdb_name, "arm")) {
        memcpy(xml, arm_xml, sizeof arm_xml);
    } else {
        snprintf(xml, sizeof arm_xml, "<target><architecture>%s</architecture></target>",
                 machine.gdb_name);
    }
    if (machine.big_endian)
        fputs("heapctl: the guest is big-endian: use 'set endian big'\n", stderr);
}

static void gdb_command(struct call *call)
{
    answer_mute(call->answer);
    heapd_space *space = guest_space(call);
    struct stub *stub = call_alloc(call, 1, sizeof *stub);

    if (!stub)
        return;
    stub->space = space;
    cpu_describe(stub);
    heapd_pause(space, PAUSE_MS);
    /* "Kill" ends only this stub, and has no reply. */
    while (!stub->done && !ferror(stdout) && read_packet(stub) && stub->packet[0] != 'k') {
        answer_packet(stub);
        send_reply(stub);
    }
    /* gdb acknowledges the last reply too, and takes a closed pipe for an error. */
    if (stub->done && stub->input_at == stub->input_size)
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, LAST_ACK_MS);
}

static const struct command commands[] = {
    {.name = "guest gdb",
     .arguments = "SPACE",
     .summary = "Speak GDB's remote protocol on standard input and output",
     .details = "In gdb-multiarch: target remote | heapctl guest gdb SPACE\n"
                "The emulator is paused while gdb is at its prompt. Memory can be read and\n"
                "patched, and ARM registers read. There are no breakpoints or single steps.\n"
                "gdb is told the CPU of the space's identity, or none if it does not know that.",
     .example = "guest gdb game",
     .perform = gdb_command,
     .standalone = true},
};
COMMANDS_REGISTER(TOPIC_EMULATORS, commands)
