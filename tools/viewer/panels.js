// The figures, charts and tables round the map. Names only ever become text nodes.

const MAX_TABLE_ROWS = 500;

const count = number => number.toLocaleString('en');
const hex = number => `0x${number.toString(16).padStart(8, '0')}`;
const percent = part => `${(100 * part).toFixed(1)}%`;
const signed = (number, format) => (number ? `${number < 0 ? '−' : '+'}${format(Math.abs(number))}` : '');
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

function bytes(number) {
  const unit = Math.floor(Math.log2(Math.max(number, 1)) / 10);
  const scaled = number / 1024 ** unit;
  return `${Number.isInteger(scaled) ? scaled : scaled.toFixed(1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'][unit]}`;
}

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

function fill(id, ...children) {
  const node = document.getElementById(id);
  node.replaceChildren(...children);
  node.hidden = false;
}

function table(headings, items, cellsOf = cells => cells) {
  const row = (tag, cells) => element('tr', ...cells.map(cell => element(tag, cell)));
  const rows = items.slice(0, MAX_TABLE_ROWS).map(item => row('td', cellsOf(item)));
  const rest = items.length - rows.length;
  return element('div.scroll', element('table', row('th', headings), ...rows),
    rest ? element('p.note', `and ${count(rest)} more`) : '');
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

// `rows` are [label, value] pairs; those without a value are left out.
function showTip(rows, event) {
  const tip = document.getElementById('tip');
  tip.hidden = !rows;
  if (!rows) return;
  fill('tip', table([], rows.filter(([, value]) => value)));
  const beside = (at, size, room) => `${Math.max(at + size + 24 > room ? at - size - 14 : at + 14, 0)}px`;
  tip.style.left = beside(event.clientX, tip.offsetWidth, innerWidth);
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
}

function showFigures(snapshot) {
  const { summary } = snapshot;
  const figure = (label, value, note) =>
    element('div.figure', element('span', label), element('b', value), element('span', note));
  fill('figures',
    figure('Live', bytes(summary.live_bytes), `in ${plural(summary.live_blocks, 'block')}`),
    figure('Requested', bytes(summary.requested_bytes), `${bytes(summary.live_bytes - summary.requested_bytes)} overhead`),
    figure('Resident', bytes(summary.resident), `${bytes(summary.committed)} committed`),
    figure('Free', bytes(snapshot.bytes[FREE]), `${bytes(summary.reserved - summary.committed)} to grow into`),
    figure('Fragmentation', percent(snapshot.fragmentation), `largest gap ${bytes(snapshot.largestGapSize)}`),
    figure('Allocations', count(summary.total_allocs), plural(summary.total_frees, 'free')));
}

function showClients(clients, owners) {
  const entries = [...clients].sort((a, b) => b.charged - a.charged).slice(0, MAX_TABLE_ROWS).map(client => {
    const colour = owners.colourOf(client.id);
    const elsewhere = client.charged - client.charged_here;
    const node = element('div',
      spread([swatch(colour), plain(client.label), element('span.faint', client.ended ? ' ended' : ` pid ${client.pid}`)],
        `${bytes(client.charged)} of ${bytes(client.quota)}`),
      meter([[colour, client.charged_here], ['var(--muted)', elsewhere]], Math.max(client.quota, client.charged)));
    node.title = `Client ${client.id} of ${plain(client.user)}: ${bytes(client.charged_here)} in this heap, ${bytes(elsewhere)} in others`;
    return node;
  });
  fill('clients', element('h2', 'Clients and their quotas'),
    entries.length ? element('div.scroll', ...entries) : element('p.faint', 'No client uses this heap.'));
}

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

function showGaps(snapshot, goTo) {
  const powers = Array.from({ length: Math.max(snapshot.gaps.length, 22) - 5 }, (_, index) => index + 5);
  const bars = powers.map(power => ({
    parts: [['var(--muted)', snapshot.gaps[power] ?? 0]],
    tip: [['size', `${bytes(2 ** power)} to ${bytes(2 ** (power + 1))}`], ['gaps', count(snapshot.gaps[power] ?? 0)]],
  }));
  const total = plural(snapshot.gaps.reduce((sum, gaps) => sum + gaps, 0), 'gap');
  const largest = snapshot.largestGap < 0 ? '' :
    link(`Go to the largest, ${bytes(snapshot.largestGapSize)}`, () => goTo(snapshot.largestGap));
  fill('gaps', element('h2', 'Free gaps by size'),
    chart(bars, [0, powers.length >> 1, powers.length - 1].map(index => bytes(2 ** powers[index]))),
    element('p.note', element('span', total), largest));
}

function showNames(snapshot, goTo) {
  const named = [...snapshot.names]
    .map(([ref, name]) => ({ ref, name, index: snapshot.indexAt(Number(BigInt(ref) & 0xffffffffn) * 16) }))
    .filter(({ ref, index }) => snapshot.ref(index) === ref)
    .sort((a, b) => a.name.localeCompare(b.name));
  fill('names', element('h2', 'Published names'), table(['Name', 'Ref', 'Requested', 'Holders'], named,
    ({ ref, name, index }) => [link(plain(name), () => goTo(index)), element('code', ref),
      bytes(snapshot.requested[index]), count(snapshot.holders[index])]));
  document.getElementById('names').hidden = !named.length;
}

function showSpaces({ spaces, mappings }) {
  const permissions = bits => [...'rwx'].map((letter, bit) => (bits & (1 << bit) ? letter : '-')).join('');
  const parts = spaces.flatMap((space, index) => [
    spread([element('b', plain(space.name)), element('span.faint',
      ` ${space.profile}, ${space.owner ? `owned by pid ${space.owner_pid}` : 'no owner'}, frame ${count(space.frame)}`)],
    `${bytes(space.used)} of ${bytes(space.limit)}`),
    meter([['var(--guest)', space.used]], space.limit),
    table(['Addresses', 'Size', 'Permissions', 'State', 'Label'], mappings.filter(mapping => mapping.space === index),
      mapping => [element('code', `${hex(mapping.address)}–${hex(mapping.address + mapping.size)}`), bytes(mapping.size),
        element('code', permissions(mapping.permissions)), mapping.state, plain(mapping.label)]),
    element('p.note'),
  ]);
  if (spaces.length) fill('spaces', element('h2', 'Guest spaces'), ...parts);
}

function showChanges({ before, after, totals }, fileName, owners) {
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
    element('p.note', 'The page shows the later of the two snapshots.'));
}
