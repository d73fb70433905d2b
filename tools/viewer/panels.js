// The figures, charts and tables round the map. Names only ever become text nodes.

const FIRST_ROWS = 500; // of a long list

const count = number => number.toLocaleString('en');
const hex = number => `0x${number.toString(16).padStart(8, '0')}`;
const percent = part => `${(100 * part).toFixed(1)}%`;
const signed = (number, format) => (number ? `${number < 0 ? '−' : '+'}${format(Math.abs(number))}` : '');
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

// Rounded down, as heapctl does it.
function bytes(number) {
  const unit = Math.floor(Math.log2(Math.max(number, 1)) / 10);
  const scaled = number / 1024 ** unit;
  const digits = Number.isInteger(scaled) ? scaled : (Math.floor(scaled * 10) / 10).toFixed(1);
  return `${digits} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'][unit]}`;
}

const timeOf = ({ summary }) => (summary.time_us ? new Date(summary.time_us / 1000).toLocaleString() : 'an unknown time');

// Control characters, and those that turn a line round, are spelled out.
const plain = name => name.replace(/[\p{Cc}\p{Cf}]/gu, character => `\\u{${character.codePointAt(0).toString(16)}}`);

// element('div.note', 'some text', child)
function element(selector, ...children) {
  const [tag, className = ''] = selector.split('.');
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function filled(selector, colour, style = {}) {
  const node = element(selector);
  Object.assign(node.style, { background: colour }, style);
  return node;
}

const swatch = colour => filled('i.swatch', colour);
const link = (text, onclick) => Object.assign(element('button.link', text), { onclick });
const spread = (left, right) => element('div.spread', element('span', ...left), element('span.faint', right));

const byId = id => document.getElementById(id);

function fill(id, ...children) {
  const node = byId(id);
  node.replaceChildren(...children);
  node.hidden = false;
}

// A box that scrolls, with a node in `parent` for each item. A long list grows when it is asked to.
function list(parent, items, nodeOf) {
  let shown = 0;
  const more = link('', () => {
    for (const item of items.slice(shown, (shown = Math.max(4 * shown, FIRST_ROWS)))) parent.append(nodeOf(item));
    more.textContent = `Show more of the other ${count(items.length - shown)}`;
    more.hidden = shown >= items.length;
  });
  more.classList.add('more');
  more.click();
  return element('div', element('div.scroll', parent), more);
}

function table(headings, items, cellsOf = cells => cells) {
  const row = (tag, cells) => element('tr', ...cells.map(cell => element(tag, cell)));
  return list(element('table', row('th', headings)), items, item => row('td', cellsOf(item)));
}

// `rows` are [label, value] pairs; those without a value are left out.
function details(rows) {
  return element('dl', ...rows.filter(([, value]) => value)
    .map(([label, value]) => element('div', element('dt', label), element('dd', value))));
}

// `parts` are [colour, amount] pairs, out of `whole`.
function meter(parts, whole) {
  return element('div.meter', ...parts.map(([colour, amount]) =>
    filled('div', colour, { width: percent(amount / (whole || 1)), minWidth: amount ? '2px' : 0 })));
}

// Each bar is { parts, tip }. Heights go by the square root, so that small counts stay visible.
function chart(bars, axis) {
  const total = bar => bar.parts.reduce((sum, [, amount]) => sum + amount, 0);
  const tallest = Math.max(1, ...bars.map(total));
  const nodes = bars.map(bar => {
    const scale = Math.sqrt(total(bar) / tallest) / (total(bar) || 1);
    const node = element('div', ...bar.parts.map(([colour, amount]) =>
      filled('div', colour, { height: percent(amount * scale), minHeight: amount ? '1px' : 0 })));
    node.onpointermove = event => showTip(bar.tip, event);
    node.onpointerleave = () => showTip(null);
    return node;
  });
  return element('div', element('div.chart', ...nodes), element('div.axis', ...axis.map(text => element('span', text))));
}

function showTip(rows, event) {
  const tip = byId('tip');
  tip.hidden = !rows;
  if (!rows) return;
  fill('tip', details(rows));
  const beside = (at, size, room) => `${Math.max(at + size + 24 > room ? at - size - 14 : at + 14, 0)}px`;
  tip.style.left = beside(event.clientX, tip.offsetWidth, innerWidth);
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
}

/** @param {Snapshot} snapshot */
function showFigures(snapshot) {
  const { summary } = snapshot;
  const parked = snapshot.bytes[CACHED] + snapshot.bytes[LEASED];
  const figure = (label, value, note) =>
    element('div.figure', element('span', label), element('b', value), element('span', note));
  fill('figures',
    figure('Live', bytes(summary.live_bytes), `in ${plural(summary.live_blocks, 'block')}`),
    figure('Requested', bytes(summary.requested_bytes), `${bytes(summary.live_bytes - summary.requested_bytes)} overhead`),
    figure('Resident', bytes(summary.resident), `${bytes(summary.committed)} committed`),
    figure('Available', bytes(snapshot.bytes[FREE] + parked),
      `${parked ? `${bytes(parked)} of it parked,\n` : ''}${bytes(summary.reserved - summary.committed)} to grow into`),
    figure('Fragmentation', percent(snapshot.fragmentation), `largest gap ${bytes(snapshot.largestGap.size)}`),
    figure('Allocations', count(summary.total_allocs), plural(summary.total_frees, 'free')));
}

/** @param {Owners} owners */
function showClients(clients, owners) {
  const entryOf = client => {
    const colour = owners.colourOf(client.id);
    const elsewhere = client.charged - client.charged_here;
    return element('div.client',
      spread([swatch(colour), owners.nameOf(client.id)], bytes(client.charged_here)),
      meter([[colour, client.charged_here], ['var(--muted)', elsewhere]], Math.max(client.quota, client.charged)),
      element('p.faint', `${bytes(client.charged)} of ${bytes(client.quota)} in all heaps` +
        (client.held_here ? `; holds ${bytes(client.held_here)} here` : '')));
  };
  const ranked = [...clients].sort((a, b) => b.charged_here - a.charged_here);
  fill('clients', element('h2', 'Clients, by what they use of this heap'),
    ranked.length ? list(element('div'), ranked, entryOf) : element('p.faint', 'No client uses this heap.'));
}

/** @param {Snapshot} snapshot */
function showClasses(snapshot) {
  const { buckets } = snapshot.summary;
  const bars = snapshot.classes.map((counts, index) => {
    const bucket = buckets[index];
    const states = [LIVE, LEASED, CACHED];
    return {
      parts: states.map(state => [`var(--${STATES[state]})`, counts[state]]),
      tip: [
        ['class', bucket ? `${count(bucket.size)} bytes` : 'larger than any'],
        ...states.map(state => [STATES[state], count(counts[state])]),
        ['bucket', bucket && `${bucket.active ? 'active' : 'inactive'}, ${bucket.length} of ${bucket.cap}`],
      ],
    };
  });
  const axis = [0, 13, 26, 38].map(index => bytes(buckets[index]?.size ?? 0));
  fill('classes', element('h2', 'Blocks by size class'), chart(bars, [...axis, 'larger']),
    element('p.note', `${buckets.filter(bucket => bucket.active).length} of ${buckets.length} buckets are active.`));
}

/** @param {Snapshot} snapshot */
function showGaps(snapshot, goTo) {
  const powers = Array.from({ length: Math.max(snapshot.gaps.length, 22) - 5 }, (_, index) => index + 5);
  const bars = powers.map(power => ({
    parts: [['var(--muted)', snapshot.gaps[power] ?? 0]],
    tip: [['size', `${bytes(2 ** power)} to ${bytes(2 ** (power + 1))}`], ['gaps', count(snapshot.gaps[power] ?? 0)]],
  }));
  const total = plural(snapshot.gaps.reduce((sum, gaps) => sum + gaps, 0), 'gap');
  const largest = !snapshot.largestGap.size ? '' :
    link(`Go to the largest, ${bytes(snapshot.largestGap.size)}`, () => goTo(snapshot.largestGap.offset));
  fill('gaps', element('h2', 'Gaps of free and cached blocks'),
    chart(bars, [0, powers.length >> 1, powers.length - 1].map(index => bytes(2 ** powers[index]))),
    element('p.note', element('span', total), largest));
}

/** @param {Snapshot} snapshot */
function showNames(snapshot, goTo) {
  const named = [...snapshot.names]
    .map(([ref, name]) => ({ ref, name, offset: snapshot.offsetOfRef(BigInt(ref)) }))
    .filter(({ offset }) => offset !== undefined)
    .sort((a, b) => a.name.localeCompare(b.name));
  const cellsOf = ({ ref, name, offset }) => {
    const index = snapshot.indexAt(offset);
    return [link(plain(name), () => goTo(offset)), element('code', ref), bytes(snapshot.requested[index]),
      count(snapshot.holders[index]), snapshot.marks[index] & MARKS.read_only ? 'read-only' : 'writable'];
  };
  fill('names', element('h2', 'Published names'), table(['Name', 'Ref', 'Requested', 'Holders', 'Access'], named, cellsOf));
  byId('names').hidden = !named.length;
}

function showQueues({ queues, subscribers }) {
  const cellsOf = ({ name, id, present, pid, behind, dropped }) =>
    [name ? plain(name) : `unnamed, id ${id}`, present ? `present${pid ? `, pid ${pid}` : ''}` : 'away', count(behind), count(dropped)];
  const parts = queues.map((queue, index) => element('div.entry',
    spread([element('b', plain(queue.name)), element('span.faint', ` ${count(queue.sent)} sent, ${count(queue.dropped)} dropped`)],
      `${count(queue.depth)} of ${plural(queue.capacity, 'message')}`),
    meter([['var(--queued)', queue.depth]], queue.capacity),
    table(['Subscriber', 'State', 'Behind', 'Dropped'], subscribers.filter(({ queue: of }) => of === index), cellsOf)));
  if (queues.length) fill('queues', element('h2', 'Queues'), ...parts);
}

function showSpaces({ spaces, mappings }) {
  const permissions = bits => [...'rwx'].map((letter, bit) => (bits & (1 << bit) ? letter : '-')).join('');
  const parts = spaces.map((space, index) => element('div.entry',
    spread([element('b', plain(space.name)), element('span.faint',
      ` ${space.system ?? space.profile}, ${space.owner ? `owned by pid ${space.owner_pid}` : 'no owner'}, frame ${count(space.frame)}`)],
    `${bytes(space.used)} of ${bytes(space.limit)}`),
    meter([['var(--guest)', space.used]], space.limit),
    table(['Addresses', 'Size', 'Permissions', 'State', 'Label'], mappings.filter(mapping => mapping.space === index),
      mapping => [element('code', `${hex(mapping.address)}–${hex(mapping.address + mapping.size)}`), bytes(mapping.size),
        element('code', permissions(mapping.permissions)), mapping.state, plain(mapping.label)])));
  if (spaces.length) fill('spaces', element('h2', 'Guest spaces'), ...parts);
}

/**
 * @param {Comparison} comparison
 * @param {Owners} owners
 */
function showChanges({ before, after, totals, namesItsHeap }, fileName, owners) {
  const row = (label, valueOf, format) =>
    [label, format(valueOf(before)), format(valueOf(after)), signed(valueOf(after) - valueOf(before), format)];
  const ownerRows = [...new Set([...before.ownerBytes.keys(), ...after.ownerBytes.keys()])]
    .map(id => ({ id, growth: (after.ownerBytes.get(id) ?? 0) - (before.ownerBytes.get(id) ?? 0) }))
    .filter(({ growth }) => growth)
    .sort((a, b) => b.growth - a.growth);
  const headings = first => [first, 'Before', 'After', 'Change'];
  fill('changes', element('h2', `Changes against ${plain(fileName)}`),
    element('div.columns',
      table(['Blocks', 'Count', 'Size'], [ALLOCATED, FREED, RESIZED, UNCHANGED],
        kind => [CHANGES[kind], count(totals[kind].blocks), bytes(totals[kind].bytes)]),
      table(headings('Heap'), [
        row('live blocks', ({ summary }) => summary.live_blocks, count),
        row('live', ({ summary }) => summary.live_bytes, bytes),
        row('resident', ({ summary }) => summary.resident, bytes),
        row('fragmentation', ({ fragmentation }) => fragmentation, percent)]),
      table(headings('Owner'), ownerRows,
        ({ id }) => row(owners.nameOf(id), ({ ownerBytes }) => ownerBytes.get(id) ?? 0, bytes))),
    element('p.note', `From ${timeOf(before)} to ${timeOf(after)}. The map and the figures show the later.` +
      (namesItsHeap ? '' : ' The file is too old to name its heap: make sure that it is this one.')));
}
