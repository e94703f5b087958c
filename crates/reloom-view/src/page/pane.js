// A column of code, with its line numbers and the strip that shows where marked rows are.

/**
 * @typedef {object} Contents
 * @property {string[]} text
 * @property {(?number)[]} numbers What each row is called. A gap in a diff has no number.
 * @property {Grammar} grammar
 * @property {(row: number) => string[]} badges What follows the row.
 * @property {Map<number, number>} [folds] The last row of each loop, by its head.
 * @property {(row: number) => string} [kind] A class that the row always has.
 * @property {(row: number) => [number, number][]} [emphasis] The part of it that changed.
 * @property {number[]} [stripes] Rows that the strip always shows.
 */

/** How many characters of room there are after the longest row. */
const BADGE_ROOM = 60;
/** How strongly the strip shows the rows of each class. */
const STRIPES = { stripes: 0.5, used: 0.6, found: 0.6, pointed: 0.4, marked: 1 };

class Pane {
  /**
   * @param {Side} side
   * @param {(line: number) => string} link
   */
  constructor(side, link) {
    [this.side, this.link, this.section] = [side, link, byId(side)];
    /** @type {HTMLElement} */
    this.code = this.section.querySelector(".code");
    /** @type {HTMLCanvasElement} */
    this.ruler = this.section.querySelector("canvas");
    // This comes before the rows change, since to ask for a position after that would lay them out once more.
    this.code.addEventListener("scroll", () => this.scrolled(), { passive: true });
    this.rows = new Rows(this.code, (slot) => this.row(this.folds.rows[slot]));
    this.rows.column.role = "rowgroup";
    /** @type {(line: string) => [number, number][]} Where a line has what is being found. */
    this.matches = () => [];
    this.show({ text: [], numbers: [], grammar: GRAMMARS.source, badges: () => [] });
    this.ruler.addEventListener("click", (event) => {
      this.rows.centre(Math.floor((event.offsetY / this.ruler.clientHeight) * this.scale()));
    });
    this.code.addEventListener("scroll", () => this.announce(), { passive: true });
    new ResizeObserver(() => this.drawRuler()).observe(this.code);
  }

  /** @param {Contents} contents */
  show(contents) {
    /** @type {Record<string, Set<number>>} The rows that have each class. */
    this.classes = { stripes: new Set(contents.stripes) };
    this.folds = new Folds(contents.text.length, contents.folds ?? new Map());
    this.update(contents);
  }

  /** @param {Contents} contents It has the same rows, so marks and folds stay. */
  update(contents) {
    this.contents = contents;
    /** The name whose uses are marked. */
    this.name = "";
    this.classes.used = new Set();
    const gutter = String(contents.numbers.findLast(Boolean) ?? "").length + 5;
    const width = contents.text.reduce((most, line) => Math.max(most, line.length), 0) + gutter + BADGE_ROOM;
    this.rows.column.style.cssText = `width: ${width}ch; --gutter: ${gutter}ch`;
    this.code.role = contents.text.length ? "grid" : "group";
    this.rows.column.hidden = !contents.text.length;
    this.redraw();
  }

  redraw() {
    this.rows.reset(this.folds.rows.length);
    this.mark({});
  }

  /**
   * @param {number} row
   * @returns {HTMLElement}
   */
  row(row) {
    const { text, numbers, grammar, badges, emphasis } = this.contents;
    const gutter = element("span", "gutter", "", { role: "rowheader" });
    if (numbers[row]) gutter.append(element("a", "", String(numbers[row]), { href: this.link(numbers[row]), tabIndex: -1 }));
    else gutter.role = "gridcell";
    const isClosed = this.folds.closed.has(row);
    if (this.folds.ends.has(row)) {
      gutter.append(element("button", "fold", "", { ariaExpanded: String(!isClosed), ariaLabel: "Fold the loop", tabIndex: -1 }));
    }
    const [code, found] = [element("span", "text", "", { role: "gridcell" }), this.matches(text[row])];
    code.append(...coloured(text[row], grammar, found.length ? found : (emphasis?.(row) ?? [])));
    const hidden = isClosed ? [`⋯ ${counted(this.folds.ends.get(row) - row, "line")}`] : [];
    const line = element("div", "", "", { id: `${this.side}-${row}`, role: "row" });
    line.append(gutter, code, ...[...hidden, ...badges(row)].map((badge) => element("span", "badge", badge, { role: "gridcell" })));
    this.paint(line, row);
    return line;
  }

  /**
   * @param {HTMLElement} line
   * @param {number} row A folded loop's head has the marks of the rows in it.
   */
  paint(line, row) {
    const end = this.folds.closed.has(row) ? this.folds.ends.get(row) : row;
    const has = (/** @type {Set<number>} */ rows) => (end > row ? [...rows].some((it) => it >= row && it <= end) : rows.has(row));
    const classes = Object.keys(this.classes).filter((name) => has(this.classes[name]));
    if (!classes.includes("used") && line.classList.contains("used")) {
      line.querySelectorAll(".use").forEach((word) => word.classList.remove("use"));
    }
    line.className = ["row", this.contents.kind?.(row) ?? "", ...classes].join(" ");
    line.ariaSelected = String(classes.includes("selected"));
    for (const word of classes.includes("used") ? line.querySelector(".text").children : []) {
      word.classList.toggle("use", word.textContent === this.name);
    }
  }

  /** @param {Record<string, number[]>} classes The rows that now have each of these classes. */
  mark(classes) {
    for (const [name, rows] of Object.entries(classes)) this.classes[name] = new Set(rows);
    this.rows.made.forEach((line, slot) => this.paint(line, this.folds.rows[slot]));
    this.announce();
    this.drawRuler();
  }

  /** The line numbers stay where they are. */
  scrolled() {
    if (this.sideways === this.code.scrollLeft) return;
    this.sideways = this.code.scrollLeft;
    this.code.style.setProperty("--sideways", `${this.sideways}px`);
    this.code.classList.toggle("aside", this.sideways > 0);
  }

  /** Tells a screen reader which row is selected, while that is in the document. */
  announce() {
    const [selected] = this.classes.selected ?? [];
    if (byId(`${this.side}-${selected}`)) this.code.setAttribute("aria-activedescendant", `${this.side}-${selected}`);
    else this.code.removeAttribute("aria-activedescendant");
  }

  /**
   * @param {string} name Empty for none.
   * @returns {number[]} The rows that have it.
   */
  markUses(name) {
    const { text, grammar } = this.contents;
    const has = (/** @type {string} */ line) => line.includes(name) && highlight(line, grammar).some((piece) => piece.text === name);
    const used = name ? text.flatMap((line, row) => (has(line) ? row : [])) : [];
    this.name = name;
    this.mark({ used });
    return used;
  }

  /** @returns {number} How many slots the ruler's height stands for. */
  scale() {
    return Math.max(this.rows.count, this.ruler.clientHeight / this.rows.height);
  }

  drawRuler() {
    const height = (this.ruler.height = this.ruler.clientHeight);
    this.ruler.width = 1;
    const [context, step] = [this.ruler.getContext("2d"), height / this.scale()];
    context.fillStyle = getComputedStyle(this.ruler).color;
    for (const [name, opacity] of Object.entries(STRIPES)) {
      context.globalAlpha = opacity;
      const places = new Set(Array.from(this.classes[name] ?? [], (row) => Math.floor(this.folds.slots[row] * step)));
      places.forEach((place) => context.fillRect(0, place, 1, Math.max(2, Math.ceil(step))));
    }
  }

  /**
   * @param {?Node} node
   * @returns {?number}
   */
  rowOf(node) {
    return this.folds.rows[this.rows.slotOf(node) ?? -1] ?? null;
  }

  /** @param {number} head */
  toggleFold(head) {
    this.folds.toggle(head);
    this.redraw();
  }

  /** @param {number[]} rows In order. Scrolls to where most are, unless at least half as many are in view. */
  reveal(rows) {
    const [slots, [top, bottom]] = [rows.map((row) => this.folds.slots[row]), this.rows.visible()];
    let [start, best] = [0, { count: 0, middle: 0 }];
    slots.forEach((slot, end) => {
      while (start < end && slot - slots[start] >= bottom - top - 1) start++;
      if (end - start >= best.count) best = { count: end - start + 1, middle: (slots[start] + slot) / 2 };
    });
    if (slots.filter((slot) => slot >= top && slot < bottom).length * 2 < best.count) this.rows.centre(best.middle);
  }

  /** @param {number} row It is unfolded if need be. */
  goTo(row) {
    if (this.folds.uncover(row)) this.redraw();
    this.reveal([row]);
  }

  focus() {
    this.code.focus({ preventScroll: true });
  }
}

