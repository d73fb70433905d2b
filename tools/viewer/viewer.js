// Puts the page together: the snapshot, the ways to colour it, and the controls.

const OWNER_COLOURS = ['#3d74e8', '#ee8a38', '#24a764', '#d8569b', '#2bb3d1', '#c9a61c', '#7d62e0', '#a8714a'];

// Names the clients, and gives the heaviest of them a colour each.
class Owners {
  /** @param {Snapshot} snapshot */
  constructor(snapshot) {
    this.clients = new Map(snapshot.summary.clients.map(client => [client.id, client]));
    this.coloured = [...snapshot.ownerBytes].sort((a, b) => b[1] - a[1]).map(([id]) => id).slice(0, OWNER_COLOURS.length);
  }

  nameOf(id) {
    const client = this.clients.get(id);
    if (!client) return id ? `client ${id}` : 'nobody';
    return `${plain(client.label)} (${client.ended ? 'ended' : `pid ${client.pid}`})`;
  }

  colourOf(id) {
    return OWNER_COLOURS[this.coloured.indexOf(id)] ?? themeColour('muted');
  }
}

// Marks that have a colour of their own. A later one hides an earlier, and the last stands out.
const COLOURED_MARKS = ['queued', 'read_only', 'damaged'];
const markName = mark => mark.replace('_', '-');

/**
 * Each gives what BlockMap.paint wants, and a legend of [label, amount] for each colour. The first
 * colour is that of free blocks.
 * @type {Record<string, (viewer: Viewer) => { colours: string[], shadeOf(piece: number): number,
 *   firstLoud: number, legend: any[][] }>}
 */
const COLOURINGS = {
  state({ snapshot, pieces }) {
    const names = [...STATES, ...COLOURED_MARKS.map(markName)];
    const shades = snapshot.state.map((state, i) =>
      COLOURED_MARKS.reduce((shade, mark, at) => (snapshot.marks[i] & MARKS[mark] ? STATES.length + at : shade), state));
    const totals = names.map(() => 0);
    shades.forEach((shade, i) => (totals[shade] += snapshot.size[i]));
    return {
      colours: names.map(themeColour),
      shadeOf: piece => shades[pieces.block[piece]],
      firstLoud: names.length - 1,
      legend: names.map((name, shade) => [name, totals[shade] && bytes(totals[shade])]),
    };
  },
  owner: ({ snapshot, pieces: { block }, owners }) => ({
    colours: [themeColour('free'), themeColour('muted'), ...OWNER_COLOURS],
    shadeOf: piece => (snapshot.state[block[piece]] === FREE ? 0 : owners.coloured.indexOf(snapshot.owner[block[piece]]) + 2),
    firstLoud: Infinity,
    legend: [['free', bytes(snapshot.bytes[FREE])], ['others', ' '],
      ...owners.coloured.map(id => [owners.nameOf(id), bytes(snapshot.ownerBytes.get(id) ?? 0)])],
  }),
  change: ({ snapshot, pieces, comparison }) => ({
    colours: ['free', 'muted', ...CHANGES.slice(1)].map(themeColour),
    shadeOf(piece) {
      const i = pieces.block[piece];
      if (comparison.freedAt(pieces.offset[piece]) >= 0) return FREED + 1;
      return snapshot.state[i] === LIVE || snapshot.state[i] === GUEST ? comparison.change[i] + 1 : 0;
    },
    firstLoud: 2,
    legend: [['not live', ' '], ...CHANGES.map((name, kind) => [name, count(comparison.totals[kind].blocks)])],
  }),
};

function showProblem(message) {
  fill('problem-text', plain(message));
  byId('problem').hidden = !message;
}

class Viewer {
  /** @param {Snapshot} own */
  constructor(own) {
    const { summary } = own;
    this.own = own;
    this.owners = new Owners(own);
    this.buttons = [...byId('colourings').querySelectorAll('button')];
    this.map = new BlockMap(document.querySelector('canvas'), {
      describe: piece => this.labelOf(piece),
      onHover: (piece, event) => showTip(piece < 0 ? null : this.detailsOf(piece), event),
      onSelect: piece => fill('current', piece < 0 ? element('p.faint', 'Choose a block to see its details.') : details(this.detailsOf(piece))),
      onDraw: (from, to, zoom) => fill('scale', `${hex(from)} to ${hex(to)}, zoom ×${count(Math.round(zoom))}` +
        (this.snapshot.bytes[GUEST] ? '; guest extents are not to scale' : '')),
    });
    document.title = `${plain(summary.heap)} · heapd`;
    fill('title', plain(summary.heap));
    fill('subtitle', `${summary.guard_size ? 'Debug heap' : 'Heap'} of ${plain(summary.user)}, ` +
      `${bytes(summary.reserved)} reserved, on ${timeOf(own)}`);
    showClients(summary.clients, this.owners);
    showQueues(summary);
    showSpaces(summary);
    this.show();
    this.listen();
  }

  listen() {
    const chooser = /** @type {HTMLInputElement} */ (byId('other'));
    const place = /** @type {HTMLInputElement} */ (byId('place'));
    for (const button of this.buttons) button.onclick = () => this.colour(button.dataset.colouring);
    byId('zoom-in').onclick = () => this.map.zoom(2);
    byId('zoom-out').onclick = () => this.map.zoom(0.5);
    byId('zoom-fit').onclick = () => this.map.zoom(0);
    byId('end-comparison').onclick = () => this.show();
    byId('dismiss').onclick = () => showProblem('');
    byId('go').onsubmit = event => {
      event.preventDefault();
      this.find(place.value);
    };
    chooser.onchange = () => this.open(chooser.files[0]).then(() => (chooser.value = ''));
    document.ondragover = event => event.preventDefault();
    document.ondrop = event => {
      event.preventDefault();
      this.open(event.dataTransfer.files[0]);
    };
    matchMedia('(prefers-color-scheme: dark)').onchange = () => this.colour(this.colouring);
  }

  /** Shows a comparison or, without one, the page's own snapshot. @param {Comparison} [comparison] */
  show(comparison) {
    this.comparison = comparison;
    this.snapshot = comparison?.after ?? this.own;
    this.pieces = new Pieces(this.snapshot, comparison?.edges());
    for (const id of ['changes', 'end-comparison', 'colour-changes']) byId(id).hidden = !comparison;
    this.map.show(this.pieces);
    this.colour(comparison ? 'change' : 'state');
    showProblem('');
    showFigures(this.snapshot);
    showClasses(this.snapshot);
    showGaps(this.snapshot, offset => this.goTo(offset));
    showNames(this.snapshot, offset => this.goTo(offset));
  }

  colour(name) {
    const colouring = COLOURINGS[name](this);
    this.colouring = name;
    this.map.paint(colouring);
    for (const button of this.buttons) button.setAttribute('aria-pressed', String(button.dataset.colouring === name));
    fill('legend', ...colouring.legend.map(([label, amount], shade) =>
      (amount ? element('span', swatch(colouring.colours[shade]), `${label} `, element('span.faint', amount)) : '')));
  }

  /** @param {number} offset */
  goTo(offset) {
    this.map.goTo(this.pieces.indexAt(offset));
    this.map.canvas.focus();
  }

  /** @param {string} text */
  find(text) {
    const offset = this.snapshot.locate(text) ?? this.snapshot.locate(text.trim());
    showProblem(offset === undefined ? `No block has the name, ref or offset “${text}”.` : '');
    if (offset !== undefined) this.goTo(offset);
  }

  /** @param {File} [file] */
  async open(file) {
    if (!file) return;
    try {
      const text = await file.text().catch(() => Promise.reject(new FileFault('it cannot be read')));
      const comparison = new Comparison(this.own, Snapshot.fromJson(text));
      showChanges(comparison, file.name, this.owners);
      this.show(comparison);
    } catch (error) {
      if (!(error instanceof FileFault)) throw error;
      showProblem(`Cannot compare with ${file.name}: ${error.message}.`);
    }
  }

  labelOf(piece) {
    const { snapshot } = this;
    const index = this.pieces.block[piece];
    const name = snapshot.state[index] === GUEST ? 'guest' : snapshot.names.get(snapshot.ref(index));
    return (name ? `${plain(name)}, ` : '') + bytes(this.pieces.size(piece));
  }

  // Where a comparison paints a freed block, these are that block's details.
  detailsOf(piece) {
    const freed = this.comparison?.freedAt(this.pieces.offset[piece]) ?? -1;
    const snapshot = freed < 0 ? this.snapshot : this.comparison.before;
    const index = freed < 0 ? this.pieces.block[piece] : freed;
    const change = freed < 0 ? this.comparison?.change[index] : FREED;
    const marks = Object.keys(MARKS).filter(mark => snapshot.marks[index] & MARKS[mark]).map(markName);
    const exactly = number => number && `${count(number)} bytes`;
    return [
      ['change', change && CHANGES[change]],
      [freed < 0 ? 'state' : 'was', [STATES[snapshot.state[index]], ...marks].join(', ')],
      ['name', plain(snapshot.names.get(snapshot.ref(index)) ?? '')],
      ['offset', hex(snapshot.offset[index])],
      ['size', exactly(snapshot.size[index])],
      ['requested', exactly(snapshot.requested[index])],
      [snapshot.marks[index] & MARKS.freed ? 'held by' : 'owner', snapshot.owner[index] && this.owners.nameOf(snapshot.owner[index])],
      ['ref', snapshot.ref(index)],
      ['holders', snapshot.holders[index]],
      ['allocation id', snapshot.allocId[index]],
    ];
  }
}

function takeJson(id) {
  const script = byId(id);
  script.remove();
  return JSON.parse(script.textContent);
}

const viewer = new Viewer(Snapshot.fromPage(takeJson('heap'), takeJson('blocks')));
