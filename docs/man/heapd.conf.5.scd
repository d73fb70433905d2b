heapd.conf(5)

# NAME

heapd.conf - settings of the heapd daemon

# SYNOPSIS

_/etc/heapd/heapd.conf_, _~/.config/heapd/heapd.conf_

# DESCRIPTION

Each line is a *[section]* heading or *name = value*. A comment starts with *#*
or *;*. Letter case, spacing, quotes, CRLF line ends and a byte-order mark make
no difference. If a setting appears twice, the later one counts.

A _size_ has a unit that is a power of 1024: *64K*, *64M*, *64MiB*, *1.5G*, *2T*.
A bare number is bytes, and is refused below 1048576 as a likely slip. A _quota_
is a size, or a share of RAM such as *25%*. A _time_ is *0*, or has one of the
units *us*, *ms*, *s*, *min* and *h*.

*heapd --check-config* checks the file, and *systemctl reload heapd* applies it
to live clients. A file with a bad line changes nothing. A lower quota takes no
memory away: the client is refused more until it is below the new one.

# THE [daemon] SECTION

*total-quota* = _quota_
	For all users together. The default is 75%.

*stored-descriptors* = _count_
	Places in the descriptor store for all users together, but for root and the
	daemon's own. A client, a space or a queue takes one, and a heap two. The
	time that *systemctl daemon-reload* takes grows with the square of this. The
	default is 1800, of which one user can have about 70%.

*decay* = _time_
	How long freed pages stay resident before they go back to the kernel. The
	default is 2s, and the most is 24h.

*poll* = _time_
	How long the daemon may poll for a busy client's next request before it
	sleeps. The default is 50us, the most is 10ms, and 0 turns polling off.

*log-level* = *error*|*warning*|*notice*|*info*|*debug*
	The default is info.

*monitor-group* = _group_|*none*
	Its members see all accounting, but no contents. The default is
	heapd-monitor, if that group exists.

# THE [quotas] SECTION

*client-quota* = _quota_
	For one client's heap blocks and guest pages together. The default is 64M.

*max-client-quota* = _quota_
	The most that a client may ask for when it connects. The default is 1G. It is
	never above *user-quota*, nor below *client-quota*. The daemon's own user may
	ask for any quota.

*user-quota* = _quota_
	For the memory that all of a user's clients, orphans and ownerless spaces
	take, and what the daemon spends on them. The default is 25%. If a user's
	clients have different groups, the most generous value applies to them all.

# THE [user NAME] AND [group NAME] SECTIONS

They take the settings of *[quotas]*. _NAME_ may be a number. For each setting,
the user's own section counts first, then the most generous of their groups,
then *[quotas]*. A group's *user-quota* is for each member, not for the group as
a whole. There may be 256 users and groups.

# THE [limits] SECTION

Each limit is for one user. Their share of *stored-descriptors* may be less.

[[ *Setting*
:[ *Default*
:[ *Counts*
|  connections
:  4096
:  clients
|  heaps
:  1024
:  heaps that the user owns
|  spaces
:  1024
:  guest spaces
|  names
:  65536
:  published names
|  holds
:  1048576
:  holds on blocks
|  reserved
:  4T
:  address space that the user's heaps reserve

# EXAMPLE

```
[group games]
max-client-quota = 4G

[user alice]
client-quota = 256M
user-quota = 8G
```

# SEE ALSO

*heapd*(8), *heapctl*(1)
