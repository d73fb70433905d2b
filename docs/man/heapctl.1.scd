heapctl(1)

# NAME

heapctl - drive and inspect the heapd daemon

# SYNOPSIS

*heapctl* [*--socket* _PATH_] [*--json*] [*--quota* _SIZE_] _COMMAND_ ...

# DESCRIPTION

heapctl makes and inspects the shared-memory heaps and guest address spaces of
*heapd*(8). It prints tables for people, or JSON for scripts.

Numbers are decimal or 0x hex. Sizes also take 64K, 64M, 64MiB or 1.5G, in any
letter case. Times are seconds, or a number with ms, s, m, h or d. A heap or a
space named _frames_ is your own, and _alice/frames_ is alice's.

# OPTIONS

*--socket* _PATH_
	The daemon's socket. By default $HEAPD_SOCKET, else
	$XDG_RUNTIME_DIR/heapd.sock if it exists, else /run/heapd/heapd.sock.

*--json*
	Answer with one JSON object, which has "ok". A failure has "error", a
	stable word, and "message". Refs are strings.

*--quota* _SIZE_
	Ask for this quota instead of the default.

*--help*, *--version*
	List the commands or, after one, explain it with an example; print the
	version.

# HEAPS

*create* _HEAP_ [*--reserve* _SIZE_] [*--mode* _OCTAL_] [*--debug*]
	Make a heap that lasts until it is destroyed.

	*--reserve* _SIZE_
		Address space for it; 4G by default, 64G at most.

	*--mode* _OCTAL_
		Who may read and write it, as for a file; 0600 by default.

	*--debug*
		Give its blocks magic, allocation ids and guard bytes.

*destroy* _HEAP_
	End a heap with all its blocks. Its name goes at once, and its blocks when
	its last client has closed it. It is refused while another client owns a
	space in it.

*chmod* _HEAP_ _MODE_
	Change who may read and write a heap. MODE is octal. Clients that have the
	heap open keep their access.

*chgrp* _HEAP_ _GROUP_
	Change a heap's group. GROUP is a name or a number.

*trim* _HEAP_
	Return a heap's free pages to the kernel now. Blocks that are parked in
	caches and leases are taken back first.

*sweep* _HEAP_ _AGE_
	Free the orphans that are older than AGE. An orphan is a shared block that
	no name owns, and whose creator has ended. Its age counts from then. AGE is
	seconds, or a time such as 30s, 5m, 2h or 1d.

# BLOCKS

*alloc* _HEAP_ _SIZE_ [*--align* _N_] [*--zero*]
	Allocate a shared block. The block outlives heapctl, as an orphan. Its
	offset is that of its header, and its size includes the header and the
	rounding.

	*--align* _N_
		Align the payload to a power of two, up to 2M.

	*--zero*
		Clear the payload.

*realloc* _HEAP_ _REF_ _SIZE_
	Resize a block, keeping its contents. If the block moves, it gets a new ref.
	A SIZE of 0 frees it.

*query* _HEAP_ _REF_
	Show where a block is, and its size.

*free* _HEAP_ _REF_
	Free a shared block. If it is held, the free takes effect when the last hold
	ends.

*read* _HEAP_ _REF_ _OFFSET_ _LENGTH_
	Print bytes of a block, in hex. OFFSET counts from the start of the payload.

*write* _HEAP_ _REF_ _OFFSET_ _HEX_
	Write bytes into a block. OFFSET counts from the start of the payload.

# LOOKING AT A HEAP

*snapshot* _HEAP_ [*--html* _FILE_] [*--blocks*]
	Show a heap's layout and counters. One consistent view, with no contents.
	With *--json* it lists every block.

	*--html* _FILE_
		Write a self-contained page with a map of the heap instead.

	*--blocks*
		List the blocks for people too, however many there are.

*validate* _HEAP_
	Check a heap's structure, and a debug heap's guards. The first fault is
	named in the refusal.

*leaks* _HEAP_ [*--after* _ID_]
	List the live blocks, with who allocated them. In a debug heap each block
	has an allocation id, and the oldest comes first.

	*--after* _ID_
		Only the blocks that were allocated after this one.

# LOOKING AT THE DAEMON

*ls*
	List the heaps, spaces and clients. It shows the heaps that you may read,
	and your own user's clients.

*status*
	Show the socket in use, and the limits that apply to you.

*usage*
	Show who uses how much, the heaviest first. Charged bytes count toward a
	quota; resident ones take up memory. Held bytes are pinned by readers.
	Orphaned ones were left by clients that have ended, which are listed until
	their last block is freed.

*top* [*--interval* _TIME_]
	Watch users, heaps, clients and request rates. q quits, and s sorts the
	clients by bytes or by rate.

	*--interval* _TIME_
		Between updates; 1 second by default.

*metrics* [*--clients*]
	Print the accounts in Prometheus's text format.

	*--clients*
		Add series for each client, of which there may be many.

# SCRIPTS AND LOAD

*batch*
	Run commands from standard input over one connection. Each line is a
	command, quoted as in a shell; # starts a comment. Each command is answered
	at once with one line of JSON, and a refusal does not stop the rest. The
	exit status is the highest of the commands'.

*run* [*--config* _FILE_] [*--client-quota* _SIZE_] [*--user-quota* _SIZE_] [*--verbose*] *--* _COMMAND_...
	Give a command a private daemon for as long as it runs. The command finds
	the daemon through $HEAPD_SOCKET. Signals are passed on to it, and its exit
	status is heapctl's. The first three options are heapd's own.

	*--verbose*
		Show the daemon's log, which otherwise appears only if it fails.

*bench* [*--path* *socket|lease*] [*--workload* _NAME_] [*--clients* _N_] [*--threads* _N_] [*--pipeline* _N_] [*--batch* _N_] [*--sizes* _LIST_] [*--live* _N_] [*--duration* _SECONDS_] [*--rate* _N_] [*--check* *ends|all*]
	Load the daemon, and report throughput and latency. An allocate or a free of
	one block is one op. Ctrl-C ends the test early.

	*--path socket*
		Speak the protocol directly; the default.

	*--path lease*
		Call the library, as programs do, with no pipeline or batch.

	*--workload* _NAME_
		heap: allocate and free; the default. hold: hold and release. guest:
		ControlMemory, to allocate and free one page. mixed: all three.
		snapshot: whole snapshots, through the library.

	*--clients* _N_
		Connections; 1 by default.

	*--threads* _N_
		That share them; 1, or one for each CPU on the lease path.

	*--pipeline* _N_
		Requests that each client has in flight.

	*--batch* _N_
		Blocks in each allocate or free request.

	*--sizes* _LIST_
		Sizes and ranges to draw from, as in 64,1K-4K; 64 by default.

	*--live* _N_
		Blocks that each client keeps; 64 by default.

	*--duration* _TIME_
		5 seconds by default.

	*--rate* _N_
		Requests a second in all, each timed from when it was due.

	*--check all*
		Check all of each block's data, and not only its ends.

# GUEST SPACES

*guest create* _SPACE_ [*--profile* _NAME_] [*--text* _ADDR:SIZE_] [*--rodata* _ADDR:SIZE_] [*--data* _ADDR:SIZE_] [*--bss* _SIZE_] [*--stack* _SIZE_] [*--budget* _SIZE_]
	Make a space with a zero-filled image. The space has no owner: it is charged
	to you, lasts until it is destroyed, and any writer may drive it. It lives
	in a heap of the same name, which goes with it. The profiles are hle (the
	default), old3ds, new3ds and custom.

*guest load* _SPACE_ _FILE_ [*--profile* _NAME_] [*--budget* _SIZE_]
	Make a space from an ARM ELF file or an unencrypted NCCH. As with 'guest
	create', the space has no owner.

*guest destroy* _SPACE_
	End a space that has no owner.

*guest info* _SPACE_
	Show a space's owner, budget and counters.

*guest maps* _SPACE_
	List the mappings, as /proc/PID/maps does. The third column is the offset in
	the heap, which aliases have in common.

*guest control* _SPACE_ _OP_ _ADDR_ _SOURCE_ _SIZE_ _PERM_
	Call ControlMemory as the guest would. OP is 1 (free), 3 (allocate), 4
	(map), 5 (unmap), 6 (protect) or 0x10003 (allocate linear memory). PERM is
	the sum of 1 (read) and 2 (write). The command succeeds whenever the guest
	gets an answer, whatever its result.

*guest query* _SPACE_ _ADDR_
	Call QueryMemory as the guest would.

# GUEST MEMORY

*guest read* _SPACE_ _ADDR_ [_LENGTH_] [*--type* _TYPE_] [*--force*]
	Read LENGTH bytes, or one value of a type. All or nothing. The guest's
	permissions apply, unless *--force* is given. ADDR is a number or a pointer
	chain, such as '[[0x08001000]+0x44]-8': brackets follow the 32-bit pointer
	at that address. TYPE is u8, u16, u32, u64, i8, i16, i32, i64, f32 or f64,
	little-endian.

*guest write* _SPACE_ _ADDR_ _VALUE_ [*--type* _TYPE_] [*--force*]
	Write hex bytes, or one value of a type. All or nothing. The guest's
	permissions apply, unless *--force* is given, which can patch code. The
	emulator hears of the write at its next frame. ADDR is a number or a pointer
	chain, such as '[[0x08001000]+0x44]-8': brackets follow the 32-bit pointer
	at that address. TYPE is u8, u16, u32, u64, i8, i16, i32, i64, f32 or f64,
	little-endian.

*guest hexdump* _SPACE_ _ADDR_ [_LENGTH_]
	Show memory in hex and as text. ADDR is a number or a pointer chain, such as
	'[[0x08001000]+0x44]-8': brackets follow the 32-bit pointer at that address.
	LENGTH is 256 by default. Any mapped page can be shown.

*guest dump* _SPACE_ _FILE_ [_ADDR_] [_LENGTH_]
	Copy a range, or all memory, to a file. Without a range, the file is sparse
	and each byte's offset is its address. The guest runs on meanwhile: pause it
	for a copy of one frame.

*guest scan* _SPACE_ _WHAT_ [*--narrow*] [*--type* _TYPE_] [*--all*] [*--state* _FILE_] [*--limit* _COUNT_]
	Find a value's address, narrowing the candidates down. To begin, WHAT is a
	value or 'any'. To narrow, it is 'changed', 'unchanged', 'more' or 'less'
	than at the last scan, or a value with *--narrow*. The candidates are
	aligned values in writable memory, or in all memory with *--all*. They are
	kept in FILE, by default SPACE.scan, and the first COUNT (20) are shown.
	TYPE is u8, u16, u32, u64, i8, i16, i32, i64, f32 or f64, little-endian. It
	is u32 by default.

*guest watch* _SPACE_ _ADDR_... [*--type* _TYPE_] [*--count* _COUNT_]
	Print values, all from one frame, whenever they change. It runs until it is
	stopped, or has printed COUNT times. It needs write access if the space has
	an owner. ADDR is a number or a pointer chain, such as
	'[[0x08001000]+0x44]-8': brackets follow the 32-bit pointer at that address.
	TYPE is u8, u16, u32, u64, i8, i16, i32, i64, f32 or f64, little-endian. It
	is u32 by default.

*guest freeze* _SPACE_ _ADDR_ _VALUE_ [*--type* _TYPE_]
	Write a value at the end of each frame, until stopped. ADDR is a number or a
	pointer chain, such as '[[0x08001000]+0x44]-8': brackets follow the 32-bit
	pointer at that address. It is followed anew each time. TYPE is u8, u16,
	u32, u64, i8, i16, i32, i64, f32 or f64, little-endian. It is u32 by
	default.

# RUNNING GUESTS

*guest pause* _SPACE_ [*--timeout* _TIME_]
	Hold the emulator between two frames. A pause ends with its tool, so this
	runs until it is stopped or until 'guest resume'. In a batch it answers at
	once, and the pause ends with the batch.

*guest step* _SPACE_ [_FRAMES_] [*--timeout* _TIME_]
	Let a paused emulator run one frame, or several.

*guest resume* _SPACE_
	End every tool's pause.

*guest save* _SPACE_ _FILE_ [*--timeout* _TIME_]
	Write a checkpoint: the map, the memory and the emulator's state.

*guest restore* _SPACE_ _FILE_ [*--timeout* _TIME_]
	Go back to a checkpoint, between two frames.

*guest diff* _BEFORE_ _AFTER_ [*--limit* _COUNT_] [*--timeout* _TIME_]
	Compare two checkpoints or spaces. Each is a checkpoint if a file has that
	name, and else a space. The first COUNT (100) differences are shown, each
	with up to 16 of its bytes.

*guest gdb* _SPACE_
	Speak GDB's remote protocol on standard input and output. In gdb-multiarch:
	target remote | heapctl guest gdb SPACE The emulator is paused while gdb is
	at its prompt. Memory can be read and patched, and registers read. There are
	no breakpoints or single steps.

*guest serve-citra* _SPACE_ [*--port* _PORT_] [*--allow-writes*]
	Serve citra.py scripts on 127.0.0.1, until stopped. The protocol has no
	authentication: every local user can read the space, and with
	*--allow-writes* patch it. PORT is 45987 by default; 0 takes a free one.

# EXIT STATUS

0 for success, 1 for a refusal, and 2 for bad usage. *run* exits as its command
did.

# EXAMPLES

Make a heap that your group may read, and look at it in a browser:

	heapctl create frames --mode 0640++
	heapctl snapshot frames --html frames.html

Run a program's tests on a daemon of their own:

	heapctl run -- make test

# SEE ALSO

*heapd*(8), *heapd.conf*(5)
