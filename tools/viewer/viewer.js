// Puts the page together: the snapshot, the ways to colour it, and the controls.

const OWNER_COLOURS = ['#3d74e8', '#ee8a38', '#24a764', '#d8569b', '#2bb3d1', '#c9a61c', '#7d62e0', '#a8714a'];

// Names the clients, and gives the heaviest of them a colour each.
class Owners {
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

// Each gives what BlockMap.paint wants, and a legend of [label, amount] for each colour. The first
// colour is that of free blocks.
const COLOURINGS = {
  state: ({ snapshot }) => ({
    colours: [...STATES, 'damaged'].map(themeColour),
    shadeOf: i => (snapshot.marks[i] & MARKS.damaged ? STATES.length : snapshot.state[i]),
    firstLoud: STATES.length,
    legend: [...STATES.map((name, state) => [name, snapshot.bytes[state] && bytes(snapshot.bytes[state])]),
      ['damaged', snapshot.damaged && count(snapshot.damaged)]],
  }),
  owner: ({ snapshot, owners }) => ({
    colours: [themeColour('free'), themeColour('muted'), ...OWNER_COLOURS],
    shadeOf: i => (snapshot.state[i] === FREE ? 0 : owners.coloured.indexOf(snapshot.owner[i]) + 2),
    firstLoud: Infinity,
    legend: [['free', bytes(snapshot.bytes[FREE])], ['others', ' '],
      ...owners.coloured.map(id => [owners.nameOf(id), bytes(snapshot.ownerBytes.get(id) ?? 0)])],
  }),
  change: ({ snapshot, comparison: { change, totals } }) => ({
    colours: ['free', 'muted', ...CHANGES.slice(1)].map(themeColour),
    shadeOf: i => (change[i] || snapshot.state[i] === LIVE || snapshot.state[i] === GUEST ? change[i] + 1 : 0),
    firstLoud: 2,
    legend: [['not live', ' '], ...CHANGES.map((name, kind) => [name, count(totals[kind].blocks)])],
  }),
};

class Viewer {
  constructor(own) {
    const { summary } = own;
    const byId = id => document.getElementById(id);
    this.own = own;
    this.owners = new Owners(own);
    this.buttons = [...byId('colourings').children];
    this.map = new BlockMap(byId('map'), {
      describe: index => this.labelOf(index),
      onHover: (index, event) => showTip(index < 0 ? null : this.detailsOf(index), event),
      onDraw: (from, to, zoom) => fill('scale', `${hex(from)} to ${hex(to)}, zoom ×${count(Math.round(zoom))}` +
        (this.snapshot.bytes[GUEST] ? '; guest extents are not to scale' : '')),
    });
    document.title = `${plain(summary.name)} · heapd`;
    fill('title', plain(summary.name));
    fill('subtitle', `${summary.guard_size ? 'Debug heap' : 'Heap'} of ${plain(summary.user)}, ` +
      `${bytes(summary.reserved)} reserved, on ${new Date(summary.time * 1000).toLocaleString()}`);
    showClients(summary.clients, this.owners);
    showSpaces(summary);
    this.show(own, 'state');

    for (const button of this.buttons) button.onclick = () => this.colour(button.dataset.colouring);
    byId('zoom-in').onclick = () => this.map.zoom(2);
    byId('zoom-out').onclick = () => this.map.zoom(0.5);
    byId('zoom-fit').onclick = () => this.map.zoom(0);
    byId('other').onchange = ({ target }) => this.open(target.files[0]).then(() => (target.value = ''));
    document.ondragover = event => event.preventDefault();
    document.ondrop = event => {
      event.preventDefault();
      this.open(event.dataTransfer.files[0]);
    };
    matchMedia('(prefers-color-scheme: dark)').onchange = () => this.colour(this.colouring);
  }

  show(snapshot, colouring) {
    const goTo = index => {
      this.map.goTo(index);
      this.map.canvas.scrollIntoView({ block: 'nearest' });
    };
    this.snapshot = snapshot;
    this.map.show(snapshot);
    this.colour(colouring);
    showFigures(snapshot);
    showClasses(snapshot);
    showGaps(snapshot, goTo);
    showNames(snapshot, goTo);
  }

  colour(name) {
    const colouring = COLOURINGS[name](this);
    this.colouring = name;
    this.map.paint(colouring);
    for (const button of this.buttons) button.setAttribute('aria-pressed', button.dataset.colouring === name);
    fill('legend', ...colouring.legend.map(([label, amount], shade) =>
      (amount ? element('span', swatch(colouring.colours[shade]), `${label} `, element('span.faint', amount)) : '')));
  }

  async open(file) {
    if (!file) return;
    try {
      this.comparison = compare(this.own, Snapshot.fromJson(JSON.parse(await file.text())));
      showChanges(this.comparison, file.name, this.owners);
      this.show(this.comparison.after, 'change');
      this.buttons.at(-1).hidden = false;
      document.getElementById('problem').hidden = true;
    } catch (error) {
      fill('problem', plain(`Cannot compare with ${file.name}: ${error.message}.`));
    }
  }

  labelOf(index) {
    const { snapshot } = this;
    const name = snapshot.state[index] === GUEST ? 'guest' : snapshot.names.get(snapshot.ref(index));
    return (name ? `${plain(name)}, ` : '') + bytes(snapshot.size[index]);
  }

  detailsOf(index) {
    const { snapshot } = this;
    const marks = Object.keys(MARKS).filter(mark => snapshot.marks[index] & MARKS[mark]);
    const exactly = number => number && `${count(number)} bytes`;
    return [
      ['state', [STATES[snapshot.state[index]], ...marks].join(', ')],
      ['change', this.comparison?.change[index] && CHANGES[this.comparison.change[index]]],
      ['name', plain(snapshot.names.get(snapshot.ref(index)) ?? '')],
      ['offset', hex(snapshot.offset[index])],
      ['size', exactly(snapshot.size[index])],
      ['requested', exactly(snapshot.requested[index])],
      ['owner', snapshot.owner[index] && this.owners.nameOf(snapshot.owner[index])],
      ['ref', snapshot.ref(index)],
      ['holders', snapshot.holders[index]],
      ['allocation id', snapshot.allocId[index]],
    ];
  }
}

function takeJson(id) {
  const script = document.getElementById(id);
  script.remove();
  return JSON.parse(script.textContent);
}

const viewer = new Viewer(Snapshot.fromPage(takeJson('heap'), takeJson('blocks')));
