// A snapshot as columns of numbers, and what follows from one or two of them. No DOM here.

const STATES = ['free', 'live', 'cached', 'leased', 'guest'];
const [FREE, LIVE, CACHED, LEASED, GUEST] = STATES.keys();
// By their names in JSON, with their bits in heapd.h.
const MARKS = { freed: 1 << 2, orphan: 1 << 3, damaged: 1 << 4, read_only: 1 << 5, queued: 1 << 6 };
const CHANGES = ['unchanged', 'allocated', 'freed', 'resized'];
const [UNCHANGED, ALLOCATED, FREED, RESIZED] = CHANGES.keys();
// In the order in which page.c writes them.
const COLUMNS = ['size', 'requested', 'state', 'marks', 'owner', 'holders', 'allocId', 'generation'];
const SUMMARY_COUNTS = ['reserved', 'committed', 'resident', 'metadata_size', 'guard_size', 'live_blocks',
  'live_bytes', 'requested_bytes', 'total_allocs', 'total_frees', 'block_count'];

// A fault in a file that the user chose. Its message is for them.
class FileFault extends Error {}

const isCount = value => Number.isSafeInteger(value) && value >= 0;

/**
 * The last index at which the ascending `values` are at most `value`, or `low`.
 * @param {ArrayLike<number>} values
 * @param {number} value
 */
function indexAtMost(values, value, low = 0, high = values.length - 1) {
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (values[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

function parseSummary(text) {
  let json;
  try {
    json = JSON.parse(text);
  } catch {
    throw new FileFault('it is not JSON, or it is cut short');
  }
  if (json?.schema !== 1 || !Array.isArray(json.blocks) || !Array.isArray(json.buckets))
    throw new FileFault('it is not a snapshot of schema 1, as “heapctl --json snapshot” prints');
  const wrong = SUMMARY_COUNTS.find(key => !isCount(json[key]));
  if (wrong || !json.buckets.every(bucket => isCount(bucket?.size)))
    throw new FileFault(`its field “${wrong ?? 'buckets'}” is missing or damaged`);
  if (json.blocks.length !== json.block_count)
    throw new FileFault(`it has ${json.blocks.length} blocks, and should have ${json.block_count}`);
  return json;
}

class Snapshot {
  /** @param {number} count */
  constructor(summary, count) {
    this.summary = summary;
    this.count = count;
    /** @type {Map<string, string>} by ref */
    this.names = new Map();
    this.size = new Float64Array(count);
    this.requested = new Float64Array(count);
    this.state = new Uint8Array(count);
    this.marks = new Uint8Array(count);
    this.owner = new Uint32Array(count);
    this.holders = new Uint32Array(count);
    this.allocId = new Uint32Array(count);
    this.generation = new Uint32Array(count);
    // `measure` fills in the rest.
    this.offset = new Float64Array(count + 1);
    this.bytes = STATES.map(() => 0);
    /** @type {Map<number, number>} */
    this.ownerBytes = new Map();
    // Blocks by size class and state, with those too large for any class last.
    this.classes = Array.from({ length: summary.buckets.length + 1 }, () => STATES.map(() => 0));
    /** @type {number[]} counts, by power of two */
    this.gaps = [];
    this.largestGap = { offset: 0, size: 0 };
  }

  /** @param {number[]} numbers */
  static fromPage(summary, numbers) {
    const snapshot = new Snapshot(summary, numbers.length / COLUMNS.length);
    COLUMNS.forEach((name, field) => {
      const column = snapshot[name];
      for (let i = 0; i < column.length; i++) column[i] = numbers[i * COLUMNS.length + field];
    });
    for (const { ref, name } of summary.names) snapshot.names.set(ref, name);
    return snapshot.measure();
  }

  /** @param {string} text */
  static fromJson(text) {
    const { blocks, ...summary } = parseSummary(text);
    const snapshot = new Snapshot(summary, blocks.length);
    let end = summary.metadata_size;
    blocks.forEach((block, i) => {
      if (block?.offset !== end || !isCount(block.size) || !block.size || !isCount(block.requested) ||
          !STATES.includes(block.state) || !/^0x[\da-f]{1,16}$/.test(block.ref ?? '0x0'))
        throw new FileFault(`block ${i} is malformed, or does not follow the one before it`);
      snapshot.store(i, block);
      end += block.size;
    });
    if (end !== summary.committed)
      throw new FileFault(`its blocks end at ${end}, and the heap at ${summary.committed}`);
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
    const classSizes = this.summary.buckets.map(bucket => bucket.size);
    let gap = 0;
    this.offset[0] = this.summary.metadata_size;
    for (let i = 0; i < this.count; i++) {
      const size = this.size[i], state = this.state[i], owner = this.owner[i];
      this.offset[i + 1] = this.offset[i] + size;
      this.bytes[state] += size;
      if (state === LIVE) this.ownerBytes.set(owner, (this.ownerBytes.get(owner) ?? 0) + size);
      if (state !== FREE) this.classes[indexAtMost(classSizes, size - 1, -1) + 1][state]++;
      gap = this.isInGap(i) ? gap + size : 0;
      if (gap && !this.isInGap(i + 1)) this.countGap(this.offset[i + 1] - gap, gap);
    }
    return this;
  }

  // The daemon merges cached blocks with their free neighbours before it refuses an allocation.
  isInGap(i) {
    return this.state[i] === FREE || this.state[i] === CACHED;
  }

  countGap(offset, size) {
    const power = Math.floor(Math.log2(size));
    this.gaps[power] = (this.gaps[power] ?? 0) + 1;
    if (size > this.largestGap.size) this.largestGap = { offset, size };
  }

  // The part of the bytes in gaps that lies outside the largest.
  get fragmentation() {
    const inGaps = this.bytes[FREE] + this.bytes[CACHED];
    return inGaps ? 1 - this.largestGap.size / inGaps : 0;
  }

  /** @param {number} offset */
  indexAt(offset) {
    return indexAtMost(this.offset, offset, 0, this.count - 1);
  }

  ref(i) {
    if (!this.generation[i]) return undefined;
    return `0x${this.generation[i].toString(16)}${(this.offset[i] / 16).toString(16).padStart(8, '0')}`;
  }

  /** The offset of the block that has this ref now, or undefined. @param {bigint} ref */
  offsetOfRef(ref) {
    const index = this.indexAt(Number(ref & 0xffffffffn) * 16);
    return this.ref(index) === `0x${ref.toString(16)}` ? this.offset[index] : undefined;
  }

  /** Where a name, a ref or an offset leads, or undefined. @param {string} text */
  locate(text) {
    const [ref] = [...this.names].find(([, name]) => name === text) ?? [];
    if (ref) return this.offsetOfRef(BigInt(ref));
    if (!/^(0x[\da-f]+|\d+)$/i.test(text)) return undefined;
    return this.offsetOfRef(BigInt(text)) ?? (Number(text) < this.summary.committed ? Number(text) : undefined);
  }
}

// ---- Two snapshots ----

/** Snapshots from version 0.1 name no heap, so only the heap's shape can tell against them. */
function requireSameHeap({ summary: own }, { summary: other }) {
  if ('instance' in other && other.instance !== own.instance)
    throw new FileFault(`it is of another heap${other.heap === own.heap ? ' that had the same name' : `, “${other.heap}”`}`);
  if (other.reserved !== own.reserved || other.guard_size !== own.guard_size)
    throw new FileFault('it is of another heap, with another reservation or other guards');
}

// The counters only grow, even if the clock is set back. But a resize in place moves neither.
function isEarlier({ summary: one }, { summary: other }) {
  const calls = summary => summary.total_allocs + summary.total_frees;
  return (calls(one) - calls(other) || (one.time_us ?? 0) - (other.time_us ?? 0)) < 0;
}

/**
 * Whether two blocks at one offset are the same allocation, as far as snapshots can tell: an
 * unshared block of a plain heap has neither a generation nor an id.
 * @param {Snapshot} before
 * @param {Snapshot} after
 */
function sameAllocation(before, i, after, j) {
  const agree = column => !before[column][i] || !after[column][j] || before[column][i] === after[column][j];
  if (before.state[i] !== LIVE || after.state[j] !== LIVE || !agree('generation') || !agree('allocId')) return false;
  if ((before.generation[i] && after.generation[j]) || before.allocId[i]) return true;
  return agree('owner') &&
    (before.size[i] === after.size[j] || before.summary.total_allocs === after.summary.total_allocs);
}

// What became of each block between two snapshots.
class Comparison {
  /**
   * @param {Snapshot} own
   * @param {Snapshot} other
   */
  constructor(own, other) {
    requireSameHeap(own, other);
    const [before, after] = isEarlier(own, other) ? [own, other] : [other, own];
    this.before = before;
    this.after = after;
    this.namesItsHeap = 'instance' in other.summary;
    this.change = after.state.map(state => (state === LIVE ? ALLOCATED : UNCHANGED)); // by block of `after`
    this.wasFreed = new Uint8Array(before.count); // by block of `before`
    this.totals = CHANGES.map(() => ({ blocks: 0, bytes: 0 }));
    for (let i = 0, j = 0; i < before.count; i++) {
      if (before.state[i] !== LIVE) continue;
      while (j < after.count && after.offset[j + 1] <= before.offset[i]) j++;
      if (after.offset[j] === before.offset[i] && sameAllocation(before, i, after, j)) {
        this.change[j] = before.requested[i] === after.requested[j] ? UNCHANGED : RESIZED;
      } else {
        this.wasFreed[i] = 1;
        this.add(FREED, before.size[i]);
      }
    }
    for (let j = 0; j < after.count; j++) if (after.state[j] === LIVE) this.add(this.change[j], after.size[j]);
  }

  add(kind, bytes) {
    this.totals[kind].blocks++;
    this.totals[kind].bytes += bytes;
  }

  /** The block of `before` that lay here and whose place is vacant now, or -1. @param {number} offset */
  freedAt(offset) {
    const i = this.before.indexAt(offset);
    const isVacant = this.after.state[this.after.indexAt(offset)] !== LIVE;
    return this.wasFreed[i] && offset < this.before.offset[i + 1] && isVacant ? i : -1;
  }

  // The offsets of the later snapshot's blocks, and of the edges of freed blocks within its gaps.
  edges() {
    const { before, after } = this;
    const edges = [];
    for (let j = 0, i = 0; j < after.count; j++) {
      edges.push(after.offset[j]);
      for (; i <= before.count && before.offset[i] < after.offset[j + 1]; i++)
        if (after.state[j] !== LIVE && before.offset[i] > after.offset[j] && (this.wasFreed[i] || this.wasFreed[i - 1]))
          edges.push(before.offset[i]);
    }
    edges.push(after.offset[after.count]);
    return Float64Array.from(edges);
  }
}

// What the map draws: each block of a snapshot as one piece or, in a comparison, perhaps several.
class Pieces {
  /** @param {Snapshot} snapshot */
  constructor(snapshot, edges = snapshot.offset) {
    this.snapshot = snapshot;
    this.offset = edges;
    this.count = edges.length - 1;
    this.block = new Uint32Array(this.count);
    for (let piece = 0, i = 0; piece < this.count; piece++) {
      if (edges[piece] >= snapshot.offset[i + 1]) i++;
      this.block[piece] = i;
    }
  }

  size(piece) {
    return this.offset[piece + 1] - this.offset[piece];
  }

  /** @param {number} offset */
  indexAt(offset) {
    return indexAtMost(this.offset, offset, 0, this.count - 1);
  }
}
