// The map: a window on the heap, wrapped into rows like text.
//
// Each pixel looks up one block, so a frame costs the same for a million blocks as for a hundred.
// A pixel that covers many shows one of them, and a block that stands out if there is any.

const ROWS = 18;
const GUTTER = 84; // for the offsets
const ROW_GAP = 3;
const MIN_SPAN = 2048;
const TAP_SLACK = 6; // pixels that a press may move and still be a tap

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

// "#rrggbb" as a pixel of an ImageData.
function pixelOf(colour) {
  const channels = [1, 3, 5].map(at => parseInt(colour.slice(at, at + 2), 16));
  return new Uint32Array(Uint8Array.of(...channels, 255).buffer)[0];
}

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

class BlockMap {
  /**
   * Every index is that of a piece. `onHover` gets -1 for none.
   * @param {HTMLCanvasElement} canvas
   * @param {{ describe(index: number): string, onHover(index: number, event?: MouseEvent): void,
   *   onSelect(index: number): void, onDraw(from: number, to: number, zoom: number): void }} listener
   */
  constructor(canvas, listener) {
    this.canvas = canvas;
    this.listener = listener;
    this.strip = document.createElement('canvas');
    this.drawn = new Uint32Array(0); // the piece that each pixel shows
    /** @type {MouseEvent | undefined} where the mouse is, if it is over the map */
    this.pointer = undefined;
    this.current = -1;
    this.animation = 0;
    this.listen();
  }

  /**
   * A guest's extent is vast and mostly empty, so it is given no more than a row of the map.
   * @param {Pieces} pieces
   */
  show(pieces) {
    const { snapshot } = pieces;
    const widestGuest = Math.max((pieces.offset[pieces.count] - snapshot.bytes[GUEST]) / ROWS, MIN_SPAN);
    this.pieces = pieces;
    this.place = new Float64Array(pieces.count + 1);
    for (let i = 0; i < pieces.count; i++) {
      const widest = snapshot.state[pieces.block[i]] === GUEST ? widestGuest : Infinity;
      this.place[i + 1] = this.place[i] + Math.min(pieces.size(i), widest);
    }
    this.extent = Math.max(this.place[pieces.count], 1);
    this.select(-1);
    this.view(0, this.extent);
  }

  // `shadeOf(index)` picks one of `colours`. Those from `firstLoud` on stand out.
  paint({ colours, shadeOf, firstLoud }) {
    const { count } = this.pieces;
    this.palette = Uint32Array.from(colours, pixelOf);
    this.shade = new Uint8Array(count).map((_, i) => shadeOf(i));
    this.nextLoud = new Uint32Array(count);
    for (let i = count, next = i; i--;) this.nextLoud[i] = next = this.shade[i] >= firstLoud ? i : next;
    this.redraw();
  }

  view(start, span) {
    this.span = clamp(span, MIN_SPAN, this.extent);
    this.start = clamp(start, 0, this.extent - this.span);
    this.redraw();
  }

  // `anchor`, a part of the window from 0 to 1, stays where it is.
  zoom(factor, anchor = this.currentAnchor()) {
    const span = clamp(this.span / factor, MIN_SPAN, this.extent);
    this.view(this.start + anchor * (this.span - span), span);
  }

  isInView(index) {
    return index >= 0 && this.place[index + 1] > this.start && this.place[index] < this.start + this.span;
  }

  currentAnchor() {
    return this.isInView(this.current) ? Math.max((this.place[this.current] - this.start) / this.span, 0) : 0.5;
  }

  select(index) {
    this.current = index;
    this.listener.onSelect(index);
    this.redraw();
  }

  // Puts the piece in the middle of the window.
  goTo(index, span = (this.place[index + 1] - this.place[index]) * ROWS * 4) {
    span = clamp(span, MIN_SPAN, this.extent);
    this.select(index);
    this.view((this.place[index] + this.place[index + 1]) / 2 - span * (0.5 + 0.5 / ROWS), span);
  }

  indexAt(place, low = 0) {
    return indexAtMost(this.place, place, low, this.pieces.count - 1);
  }

  offsetAt(place) {
    const i = this.indexAt(place);
    const part = (place - this.place[i]) / (this.place[i + 1] - this.place[i]);
    return Math.floor(this.pieces.offset[i] + part * this.pieces.size(i));
  }

  // ---- Pointer and keys ----

  /** The part of the window, from 0 to just under 1, that comes before the pointer. @param {MouseEvent} event */
  anchorOf(event) {
    const box = this.canvas.getBoundingClientRect();
    const row = Math.floor(((event.clientY - box.top) / box.height) * ROWS);
    const along = (event.clientX - box.left - GUTTER + 0.01) / this.width;
    return (clamp(row, 0, ROWS - 1) + clamp(along, 0, 0.99999)) / ROWS;
  }

  /** The piece that is drawn under the pointer, or -1. @param {MouseEvent} [event] */
  pieceUnder(event) {
    return event && this.pieces.count ? this.drawn[Math.floor(this.anchorOf(event) * this.drawn.length)] : -1;
  }

  /** @param {MouseEvent} [event] */
  hover(event) {
    this.pointer = event;
    this.redraw();
  }

  listen() {
    const on = (type, listener) => this.canvas.addEventListener(type, listener, { passive: false });
    let drag;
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
      if (event.pointerType !== 'touch') this.hover(event);
    });
    on('pointerup', event => {
      if (drag && this.pieces.count && Math.hypot(event.clientX - drag.x, event.clientY - drag.y) < TAP_SLACK)
        this.goTo(this.pieceUnder(event));
      drag = undefined;
    });
    on('pointercancel', () => (drag = undefined));
    on('pointerleave', () => this.hover());
    on('focus', () => drag || this.isInView(this.current) || this.moveTo(this.indexAt(this.start)));
    on('keydown', event => this.press(event));
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  moveTo(wanted) {
    const index = clamp(wanted, 0, this.pieces.count - 1);
    if (index < 0 || this.isInView(index)) this.select(index);
    else this.goTo(index, this.span);
  }

  // Moves by rows of the map, but by at least one piece.
  moveByRows(rows) {
    const index = this.indexAt(this.place[this.current] + (rows * this.span) / ROWS);
    this.moveTo(index === this.current ? index + Math.sign(rows) : index);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const action = {
      ArrowLeft: () => this.moveTo(this.current - 1),
      ArrowRight: () => this.moveTo(this.current + 1),
      ArrowUp: () => this.moveByRows(-1),
      ArrowDown: () => this.moveByRows(1),
      PageUp: () => this.moveByRows(-ROWS),
      PageDown: () => this.moveByRows(ROWS),
      Home: () => this.moveTo(0),
      End: () => this.moveTo(Infinity),
      Enter: () => this.goTo(this.current),
      '+': () => this.zoom(2),
      '=': () => this.zoom(2),
      '-': () => this.zoom(0.5),
      0: () => this.zoom(0),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || !this.pieces.count) return;
    event.preventDefault();
    if (!this.isInView(this.current)) this.select(this.indexAt(this.start));
    action();
  }

  // ---- Drawing ----

  redraw() {
    if (!this.animation) this.animation = requestAnimationFrame(() => this.draw());
  }

  // One pixel for each column of each row; 0 leaves a seam beside a block that is wide enough.
  sample(pixels) {
    const { place, shade, palette, nextLoud } = this;
    const step = this.span / pixels.length;
    const wide = i => place[i + 1] - place[i] > 5 * step;
    this.drawn = new Uint32Array(pixels.length);
    for (let x = 0, first = this.indexAt(this.start); x < pixels.length; x++) {
      const from = this.start + x * step;
      const last = place[first + 1] > from + step ? first : this.indexAt(from + step, first);
      // The golden ratio keeps a regular pattern of blocks from beating against the pixels.
      const sampled = indexAtMost(place, from + ((x * 0.6180339887) % 1) * step, first, last);
      const loud = nextLoud[first] <= last;
      const shown = loud ? nextLoud[first] : sampled;
      const seam = last > first && (loud ? wide(shown) : wide(first) || wide(last));
      this.drawn[x] = shown;
      pixels[x] = seam ? 0 : palette[shade[shown]];
      first = last;
    }
  }

  // Calls `visit(left, top, width)` for each row that the piece is seen on.
  eachRowOf(index, visit) {
    const rowsBefore = place => clamp(((place - this.start) / this.span) * ROWS, 0, ROWS);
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
      let label = this.listener.describe(index);
      context.fillStyle = inks[Number(this.shade[index] === 0)];
      this.eachRowOf(index, (left, top, width) => {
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

  drawOutline(context, index, thickness) {
    Object.assign(context, { strokeStyle: themeColour('ink'), lineWidth: thickness });
    if (index >= 0)
      this.eachRowOf(index, (left, top, width) =>
        context.strokeRect(left, top + 0.5, Math.max(width, 1), this.rowHeight - ROW_GAP - 1));
  }

  draw() {
    const { clientWidth, clientHeight } = this.canvas;
    const ratio = devicePixelRatio;
    const context = this.canvas.getContext('2d');
    this.animation = 0;
    this.width = Math.max(clientWidth - GUTTER, 1);
    this.rowHeight = clientHeight / ROWS;
    Object.assign(this.canvas, { width: clientWidth * ratio, height: clientHeight * ratio });
    if (!this.pieces.count) return;
    context.scale(ratio, ratio);
    context.textBaseline = 'middle';
    this.drawRows(context, ratio);
    this.drawLabels(context);

    // The mouse is over another piece after a zoom, although it has not moved.
    const hovered = this.pieceUnder(this.pointer);
    this.drawOutline(context, hovered, 1);
    this.drawOutline(context, this.current, 2.5);
    this.listener.onHover(hovered, this.pointer);
    this.listener.onDraw(this.offsetAt(this.start), this.offsetAt(this.start + this.span), this.extent / this.span);
  }
}
