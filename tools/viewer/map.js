// The map: a window on the heap, wrapped into rows like text.
//
// Each pixel looks up one block, so a frame costs the same for a million blocks as for a hundred.
// A pixel that covers many shows one of them, and a block that stands out if there is any.

const ROWS = 18;
const GUTTER = 84; // for the offsets
const ROW_GAP = 3;
const MIN_SPAN = 2048;

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

// "#rrggbb" as a pixel of an ImageData.
function pixelOf(colour) {
  const channels = [1, 3, 5].map(at => parseInt(colour.slice(at, at + 2), 16));
  return new Uint32Array(Uint8Array.of(...channels, 255).buffer)[0];
}

class BlockMap {
  // `describe(index)` labels a block. `onHover(index, event)` gets -1 for none.
  constructor(canvas, { describe, onHover, onDraw }) {
    Object.assign(this, { canvas, describe, onHover, onDraw, hovered: -1, frame: 0 });
    this.strip = document.createElement('canvas');
    this.listen();
  }

  // A guest's extent is vast and mostly empty, so it is given no more than a row of the map.
  show(snapshot) {
    const others = snapshot.offset[snapshot.count] - snapshot.bytes[GUEST];
    const widestGuest = Math.max(others / ROWS, MIN_SPAN);
    this.snapshot = snapshot;
    this.place = new Float64Array(snapshot.count + 1);
    for (let i = 0; i < snapshot.count; i++) {
      const size = snapshot.size[i];
      this.place[i + 1] = this.place[i] + (snapshot.state[i] === GUEST ? Math.min(size, widestGuest) : size);
    }
    this.extent = Math.max(this.place[snapshot.count], 1);
    this.hovered = -1;
    this.view(0, this.extent);
  }

  // `shadeOf(index)` picks one of `colours`. Those from `firstLoud` on stand out.
  paint({ colours, shadeOf, firstLoud }) {
    this.palette = Uint32Array.from(colours, pixelOf);
    this.shade = this.snapshot.state.map((_, i) => shadeOf(i));
    this.nextLoud = new Uint32Array(this.snapshot.count);
    for (let i = this.snapshot.count, next = i; i--;)
      this.nextLoud[i] = next = this.shade[i] >= firstLoud ? i : next;
    this.redraw();
  }

  view(start, span) {
    this.span = Math.min(Math.max(span, MIN_SPAN), this.extent);
    this.start = Math.min(Math.max(start, 0), this.extent - this.span);
    this.redraw();
  }

  // `anchor`, a part of the window from 0 to 1, stays where it is.
  zoom(factor, anchor = 0.5) {
    const span = Math.min(Math.max(this.span / factor, MIN_SPAN), this.extent);
    this.view(this.start + anchor * (this.span - span), span);
  }

  goTo(index) {
    const size = this.place[index + 1] - this.place[index];
    const span = Math.max(Math.min(size * ROWS * 4, this.extent), MIN_SPAN);
    this.hovered = index;
    this.view(this.place[index] + size / 2 - span * (0.5 + 0.5 / ROWS), span);
  }

  indexAt(place, low = 0) {
    return indexAtMost(this.place, place, low, this.snapshot.count - 1);
  }

  offsetAt(place) {
    const i = this.indexAt(place);
    const part = (place - this.place[i]) / (this.place[i + 1] - this.place[i]);
    return Math.floor(this.snapshot.offset[i] + part * this.snapshot.size[i]);
  }

  // ---- Pointer and keys ----

  // The part of the window, from 0 to 1, that comes before the pointer.
  anchorOf(event) {
    const box = this.canvas.getBoundingClientRect();
    const row = Math.floor(((event.clientY - box.top) / box.height) * ROWS);
    const along = Math.max((event.clientX - box.left - GUTTER) / (box.width - GUTTER), 0);
    return (Math.min(Math.max(row, 0), ROWS - 1) + along) / ROWS;
  }

  hover(event) {
    const inside = event && this.snapshot.count;
    this.hovered = inside ? this.indexAt(this.start + this.anchorOf(event) * this.span) : -1;
    this.onHover(this.hovered, event);
    this.redraw();
  }

  listen() {
    const on = (type, listener) => this.canvas.addEventListener(type, listener, { passive: false });
    let drag = null;
    on('wheel', event => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 400), this.anchorOf(event));
      this.hover(event);
    });
    on('pointerdown', event => {
      drag = { anchor: this.anchorOf(event), start: this.start, x: event.clientX, y: event.clientY };
      this.canvas.setPointerCapture(event.pointerId);
    });
    on('pointermove', event => {
      if (drag) this.view(drag.start + (drag.anchor - this.anchorOf(event)) * this.span, this.span);
      this.hover(event);
    });
    on('pointerup', event => {
      this.hover(event);
      if (drag && this.hovered >= 0 && Math.hypot(event.clientX - drag.x, event.clientY - drag.y) < 4)
        this.goTo(this.hovered);
      drag = null;
    });
    on('pointercancel', () => (drag = null));
    on('pointerleave', () => this.hover(null));
    on('keydown', event => this.press(event));
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  press(event) {
    const rows = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -0.1, ArrowRight: 0.1, PageUp: -ROWS, PageDown: ROWS };
    const factors = { '+': 2, '=': 2, '-': 0.5, 0: 0 };
    if (event.ctrlKey || event.metaKey) return;
    if (event.key in rows) this.view(this.start + (rows[event.key] * this.span) / ROWS, this.span);
    else if (event.key in factors) this.zoom(factors[event.key]);
    else return;
    event.preventDefault();
  }

  // ---- Drawing ----

  redraw() {
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  // One pixel for each column of each row; 0 leaves a seam beside a block that is wide enough.
  sample(pixels) {
    const { place, shade, palette, nextLoud } = this;
    const step = this.span / pixels.length;
    const wide = i => place[i + 1] - place[i] > 5 * step;
    for (let x = 0, first = this.indexAt(this.start); x < pixels.length; x++) {
      const from = this.start + x * step;
      const last = place[first + 1] > from + step ? first : this.indexAt(from + step, first);
      // The golden ratio keeps a regular pattern of blocks from beating against the pixels.
      const sampled = indexAtMost(place, from + ((x * 0.6180339887) % 1) * step, first, last);
      const loud = nextLoud[first] <= last;
      const shown = loud ? nextLoud[first] : sampled;
      const seam = last > first && (loud ? wide(shown) : wide(first) || wide(last));
      pixels[x] = seam ? 0 : palette[shade[shown]];
      first = last;
    }
  }

  // Calls `visit(left, top, width)` for each row that the block is seen on.
  eachPiece(index, visit) {
    const rowsBefore = place => Math.min(Math.max(((place - this.start) / this.span) * ROWS, 0), ROWS);
    const from = rowsBefore(this.place[index]), to = rowsBefore(this.place[index + 1]);
    for (let row = Math.floor(from); row < to; row++) {
      const left = Math.max(from - row, 0), right = Math.min(to - row, 1);
      visit(GUTTER + left * this.width, row * this.rowHeight, (right - left) * this.width);
    }
  }

  drawLabels(context) {
    const step = (this.span / ROWS / this.width) * 40; // no narrower block has room for a label
    const inks = ['#ffffff', themeColour('faint')];
    context.font = '11px system-ui, sans-serif';
    for (let place = this.start, done = -1; place < this.start + this.span; place += step) {
      const index = this.indexAt(place);
      if (index === done || this.place[index + 1] - this.place[index] < step) continue;
      done = index;
      let label = this.describe(index);
      context.fillStyle = inks[Number(this.shade[index] === 0)];
      this.eachPiece(index, (left, top, width) => {
        if (!label || context.measureText(label).width + 10 > width) return;
        context.fillText(label, left + 6, top + (this.rowHeight - ROW_GAP) / 2 + 1);
        label = '';
      });
    }
  }

  drawRows(context, ratio) {
    const image = new ImageData(Math.round(this.width * ratio), ROWS);
    const height = this.rowHeight - ROW_GAP;
    this.sample(new Uint32Array(image.data.buffer));
    Object.assign(this.strip, { width: image.width, height: ROWS });
    this.strip.getContext('2d').putImageData(image, 0, 0);
    context.imageSmoothingEnabled = false;
    context.font = '11px ui-monospace, monospace';
    context.fillStyle = themeColour('faint');
    for (let row = 0; row < ROWS; row++) {
      const top = row * this.rowHeight;
      context.drawImage(this.strip, 0, row, image.width, 1, GUTTER, top, this.width, height);
      context.fillText(hex(this.offsetAt(this.start + (row * this.span) / ROWS)), 0, top + height / 2 + 1);
    }
  }

  draw() {
    const { clientWidth, clientHeight } = this.canvas;
    const ratio = devicePixelRatio;
    const context = this.canvas.getContext('2d');
    this.frame = 0;
    this.width = Math.max(clientWidth - GUTTER, 1);
    this.rowHeight = clientHeight / ROWS;
    Object.assign(this.canvas, { width: clientWidth * ratio, height: clientHeight * ratio });
    if (!this.snapshot.count) return;
    context.scale(ratio, ratio);
    context.textBaseline = 'middle';
    this.drawRows(context, ratio);
    this.drawLabels(context);
    context.strokeStyle = themeColour('ink');
    context.lineWidth = 1.5;
    if (this.hovered >= 0)
      this.eachPiece(this.hovered, (left, top, width) =>
        context.strokeRect(left, top + 0.5, Math.max(width, 1), this.rowHeight - ROW_GAP - 1));
    this.onDraw(this.offsetAt(this.start), this.offsetAt(this.start + this.span), this.extent / this.span);
  }
}
