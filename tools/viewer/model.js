// A snapshot as columns of numbers, and what follows from one or two of them. No DOM here.

const STATES = ['free', 'live', 'cached', 'leased', 'guest'];
const [FREE, LIVE, CACHED, LEASED, GUEST] = STATES.keys();
// As in heapd.h.
const MARKS = { freed: 1 << 2, orphan: 1 << 3, damaged: 1 << 4 };
const CHANGES = ['unchanged', 'allocated', 'freed', 'resized'];
const [UNCHANGED, ALLOCATED, FREED, RESIZED] = CHANGES.keys();
// In the order in which page.c writes them.
const COLUMNS = {
  size: Float64Array, requested: Float64Array, state: Uint8Array, marks: Uint8Array,
  owner: Uint32Array, holders: Uint32Array, allocId: Uint32Array, generation: Uint32Array,
};

// The last index at which the ascending `values` are at most `value`, or 0.
function indexAtMost(values, value, low = 0, high = values.length - 1) {
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (values[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

class Snapshot {
  constructor(summary, count) {
    this.summary = summary;
    this.count = count;
    this.names = new Map(); // by ref
    for (const [name, Column] of Object.entries(COLUMNS)) this[name] = new Column(count);
  }

  static fromPage(summary, numbers) {
    const names = Object.keys(COLUMNS);
    const snapshot = new Snapshot(summary, numbers.length / names.length);
    names.forEach((name, field) => {
      const column = snapshot[name];
      for (let i = 0; i < column.length; i++) column[i] = numbers[i * names.length + field];
    });
    for (const { ref, name } of summary.names) snapshot.names.set(ref, name);
    return snapshot.measure();
  }

  static fromJson(json) {
    if (json?.schema !== 1 || !Array.isArray(json.blocks) || !Array.isArray(json.buckets))
      throw new Error('it is not a snapshot of schema 1, as “heapctl --json snapshot” prints');
    const { blocks, ...summary } = json;
    const snapshot = new Snapshot(summary, blocks.length);
    let end = summary.metadata_size;
    blocks.forEach((block, i) => {
      if (block?.offset !== end || !(block.size > 0) || !STATES.includes(block.state))
        throw new Error(`block ${i} is malformed, or does not follow the one before it`);
      snapshot.store(i, block);
      end += block.size;
    });
    return snapshot.measure();
  }

  store(i, block) {
    this.size[i] = block.size;
    this.requested[i] = block.requested;
    this.state[i] = STATES.indexOf(block.state);
    this.owner[i] = block.owner;
    this.holders[i] = block.holders;
    this.allocId[i] = block.alloc_id;
    for (const mark in MARKS) if (block[mark]) this.marks[i] |= MARKS[mark];
    if (block.ref) this.generation[i] = Number(BigInt(block.ref) >> 32n);
    if (block.name) this.names.set(block.ref, String(block.name));
  }

  measure() {
    const classSizes = this.summary.buckets.map(bucket => -bucket.size).reverse();
    this.offset = new Float64Array(this.count + 1);
    this.offset[0] = this.summary.metadata_size;
    this.bytes = STATES.map(() => 0);
    this.ownerBytes = new Map();
    // Blocks by size class and state, with those too large for any class last.
    this.classes = Array.from({ length: classSizes.length + 1 }, () => STATES.map(() => 0));
    this.gaps = []; // counts, by power of two
    this.largestGap = -1;
    this.damaged = 0;
    for (let i = 0; i < this.count; i++) {
      const size = this.size[i], state = this.state[i], owner = this.owner[i];
      this.offset[i + 1] = this.offset[i] + size;
      this.bytes[state] += size;
      if (this.marks[i] & MARKS.damaged) this.damaged++;
      if (state === LIVE) this.ownerBytes.set(owner, (this.ownerBytes.get(owner) ?? 0) + size);
      if (state === FREE) this.countGap(i);
      else if (-size < classSizes[0]) this.classes[classSizes.length][state]++;
      else this.classes[classSizes.length - 1 - indexAtMost(classSizes, -size)][state]++;
    }
    return this;
  }

  countGap(i) {
    const power = Math.floor(Math.log2(this.size[i]));
    this.gaps[power] = (this.gaps[power] ?? 0) + 1;
    if (this.size[i] > this.largestGapSize) this.largestGap = i;
  }

  get largestGapSize() {
    return this.largestGap < 0 ? 0 : this.size[this.largestGap];
  }

  // The part of the free bytes that lies outside the largest gap.
  get fragmentation() {
    return this.bytes[FREE] ? 1 - this.largestGapSize / this.bytes[FREE] : 0;
  }

  indexAt(offset) {
    return indexAtMost(this.offset, offset, 0, this.count - 1);
  }

  ref(i) {
    if (!this.generation[i]) return undefined;
    return `0x${this.generation[i].toString(16)}${(this.offset[i] / 16).toString(16).padStart(8, '0')}`;
  }
}

// Whether two blocks at one offset are the same allocation, as far as snapshots can tell: an
// unshared block of a plain heap has neither a generation nor an id.
function sameAllocation(before, i, after, j) {
  const agree = column => !before[column][i] || !after[column][j] || before[column][i] === after[column][j];
  const tracked = (before.generation[i] && after.generation[j]) || before.allocId[i];
  return before.state[i] === LIVE && after.state[j] === LIVE &&
    agree('generation') && agree('allocId') && agree('owner') &&
    (tracked || before.size[i] === after.size[j]);
}

// What became of each block between two snapshots, in one pass. `change` is by block of the later.
function compare(one, other) {
  const age = ({ summary }) => summary.total_allocs + summary.total_frees;
  const [before, after] = age(other) > age(one) ? [one, other] : [other, one];
  const change = after.state.map(state => (state === LIVE ? ALLOCATED : UNCHANGED));
  const totals = CHANGES.map(() => ({ blocks: 0, bytes: 0 }));
  const count = (kind, bytes) => {
    totals[kind].blocks++;
    totals[kind].bytes += bytes;
  };
  for (let i = 0, j = 0; i < before.count; i++) {
    if (before.state[i] !== LIVE) continue;
    while (j < after.count && after.offset[j + 1] <= before.offset[i]) j++;
    if (after.offset[j] === before.offset[i] && sameAllocation(before, i, after, j)) {
      change[j] = before.requested[i] === after.requested[j] ? UNCHANGED : RESIZED;
      continue;
    }
    count(FREED, before.size[i]);
    for (let k = j; k < after.count && after.offset[k] < before.offset[i + 1]; k++)
      if (after.state[k] !== LIVE) change[k] = FREED;
  }
  for (let j = 0; j < after.count; j++) if (after.state[j] === LIVE) count(change[j], after.size[j]);
  return { before, after, change, totals };
}
