heapd(8)

# NAME

heapd - serve shared-memory heaps and guest address spaces

# SYNOPSIS

*heapd* [*--supervise*] [*--socket* _path_] [*--config* _file_] [*--client-quota* _size_] [*--user-quota* _size_]

*heapd* *--check-config* [_file_]

# DESCRIPTION

heapd allocates shared memory for the programs that connect to its socket. It
knows who owns each byte, enforces quotas, and frees what a client leaves behind
when it ends. Any local user may connect; a heap's owner, group and mode decide
what they may open.

It stays in the foreground and logs to standard error. Under systemd it keeps
its state in the descriptor store, so that a crash, a restart or an upgrade
loses nothing. Stopping the service empties the store, and ends every heap.
Without systemd, *--supervise* does the same. With neither, it keeps nothing
after it exits.

# OPTIONS

*--socket* _path_
	Listen here, unless systemd passes a socket. The default is *$HEAPD_SOCKET*,
	else _$XDG_RUNTIME_DIR/heapd.sock_, or _/run/heapd/heapd.sock_ for root.

*--config* _file_
	Read the settings from this file. Without it, the defaults apply.

*--client-quota* _size_, *--user-quota* _size_
	Override the settings of these names in the file's *[quotas]* section.

*--supervise*
	Serve from a child process, and hold its socket and its descriptor store.
	Whenever the child ends, start another, at most ten times a second, with
	nothing lost. The supervisor passes *SIGHUP* on. *SIGTERM* or *SIGINT* to
	it ends both processes and every heap; a child that takes over 5 s to stop
	is killed. If the first child cannot start, exit with its status. It works
	as a container's pid 1. It also makes _path_.notify, for the child alone.

*--check-config*
	Check the file, by default _/etc/heapd/heapd.conf_, and exit. If it has a bad
	line, name the first, and exit with status 1.

*--help*, *--version*
	Print the usage or the version, and exit.

# SIGNALS

*SIGHUP*
	Read the configuration again, and apply it to live clients. If it has a bad
	line, log it and keep the last good settings.

*SIGTERM*, *SIGINT*
	Exit with status 0.

# ENVIRONMENT

*FDSTORE*
	The size of systemd's descriptor store. The daemon refuses a client or a
	heap that the store could not keep. It must equal the unit's
	*FileDescriptorStoreMax*.

# FILES

_/etc/heapd/heapd.conf_
	The system daemon's settings.

_/run/heapd/heapd.sock_
	Its socket, from *heapd.socket*.

_~/.config/heapd/heapd.conf_, _$XDG_RUNTIME_DIR/heapd.sock_
	The same for a user's own daemon, from *systemctl --user enable --now
	heapd.socket*.

# SEE ALSO

*heapctl*(1), *heapd.conf*(5), _/usr/share/doc/heapd/docs/operating.md_
