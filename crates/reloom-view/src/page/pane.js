// A column of code. Only the rows in view are in the document, so its length does not slow it.

/**
 * @typedef {object} Contents
 * @property {string[]} text
 * @property {number[]} numbers What each row is called.
 * @property {Grammar} grammar
 * @property {(row: number) => string} link
 * @property {(row: number) => string} badge What follows the row, if anything.
 */

const ROW_HEIGHT = parseFloat(getComputedStyle(document.documentElement).getPropertyValue("--row"));
/** How many rows are kept ready above and below those in view. */
const SPARE_ROWS = 12;
/** How many characters of room there are after the longest row. */
const BADGE_ROOM = 30;

class Pane {
  /** @param {HTMLElement} section */
  constructor(section) {
    this.side = /** @type {Side} */ (section.id);
    this.code = /** @type {HTMLElement} */ (section.querySelector(".code"));
    this.finder = /** @type {HTMLInputElement} */ (section.querySelector(".find"));
    this.copier = /** @type {HTMLElement} */ (section.querySelector(".copy"));
    this.ruler = /** @type {HTMLCanvasElement} */ (section.querySelector("canvas"));
    this.rows = this.code.appendChild(element("div", "rows", ""));
    /** @type {Contents} */
    this.contents = { text: [], numbers: [], grammar: GRAMMARS.source, link: () => "", badge: () => "" };
    /** The row that the first child of `rows` shows. */
    this.first = 0;
    /** @type {Record<string, Set<number>>} The rows that have each class. */
    this.classes = {};
    this.code.addEventListener("scroll", () => this.render(), { passive: true });
    this.ruler.addEventListener("click", (event) => {
      this.centre(Math.floor((event.offsetY / this.ruler.clientHeight) * this.scale()));
    });
    new ResizeObserver(() => {
      this.render();
      this.drawRuler();
    }).observe(this.code);
  }

  /** @param {Contents} contents */
  show(contents) {
    this.contents = contents;
    this.classes = {};
    const gutter = String(contents.numbers.at(-1) ?? "").length + 3;
    const width = contents.text.reduce((most, line) => Math.max(most, line.length), 0) + gutter + BADGE_ROOM;
    this.rows.style.cssText = `height: ${contents.text.length * ROW_HEIGHT}px; width: ${width}ch; --gutter: ${gutter}ch`;
    this.rows.replaceChildren();
    this.render();
  }

  /** @returns {[number, number]} The first row that is wholly in view, and the one after the last. */
  visible() {
    const { scrollTop, clientHeight } = this.code;
    return [Math.ceil(scrollTop / ROW_HEIGHT), Math.floor((scrollTop + clientHeight) / ROW_HEIGHT)];
  }

  /** Keeps the rows that stay in view, and with them any text that is selected. */
  render() {
    const [top, bottom] = this.visible();
    const [from, to] = [Math.max(0, top - SPARE_ROWS), Math.min(this.contents.text.length, bottom + SPARE_ROWS)];
    const rows = this.rows;
    for (; this.first < from && rows.firstChild; this.first++) rows.firstChild.remove();
    while (this.first + rows.childElementCount > to && rows.lastChild) rows.lastChild.remove();
    if (!rows.firstChild) this.first = from;
    while (this.first > from) rows.prepend(this.row(--this.first));
    for (let row = this.first + rows.childElementCount; row < to; row++) rows.append(this.row(row));
  }

  /**
   * @param {number} row
   * @returns {HTMLElement}
   */
  row(row) {
    const { text, numbers, grammar, link, badge } = this.contents;
    const line = Object.assign(element("div", "", ""), { id: `${this.side}-${numbers[row]}`, role: "option" });
    const number = Object.assign(element("a", "", String(numbers[row])), { href: link(row), tabIndex: -1 });
    line.append(number, ...highlight(text[row], grammar));
    if (badge(row)) line.append(element("span", "badge", badge(row)));
    line.style.top = `${row * ROW_HEIGHT}px`;
    this.paint(line, row);
    return line;
  }

  /**
   * @param {Element} line
   * @param {number} row
   */
  paint(line, row) {
    line.className = ["row", ...Object.keys(this.classes).filter((name) => this.classes[name].has(row))].join(" ");
    line.ariaSelected = String(line.classList.contains("selected"));
  }

  /** @param {Record<string, number[]>} classes The rows that now have each of these classes. */
  mark(classes) {
    for (const [name, rows] of Object.entries(classes)) this.classes[name] = new Set(rows);
    [...this.rows.children].forEach((line, offset) => this.paint(line, this.first + offset));
    const [selected] = this.classes.selected ?? [];
    const active = selected === undefined ? "" : `${this.side}-${this.contents.numbers[selected]}`;
    this.code.setAttribute("aria-activedescendant", active);
    this.drawRuler();
  }

  /** @returns {number} How many rows the ruler's height stands for. */
  scale() {
    return Math.max(this.contents.text.length, this.ruler.clientHeight / ROW_HEIGHT);
  }

  /** Shows where in the whole text the marked rows are. */
  drawRuler() {
    const height = (this.ruler.height = this.ruler.clientHeight);
    this.ruler.width = 1;
    const context = /** @type {CanvasRenderingContext2D} */ (this.ruler.getContext("2d"));
    const step = height / this.scale();
    context.fillStyle = getComputedStyle(this.ruler).color;
    for (const [name, opacity] of /** @type {const} */ ([["pointed", 0.4], ["marked", 1]])) {
      context.globalAlpha = opacity;
      const places = new Set(Array.from(this.classes[name] ?? [], (row) => Math.floor(row * step)));
      places.forEach((place) => context.fillRect(0, place, 1, Math.max(2, Math.ceil(step))));
    }
  }

  /**
   * @param {Event} event
   * @returns {?number}
   */
  rowAt(event) {
    const line = /** @type {Element} */ (event.target).closest(".row");
    return line && this.first + [...this.rows.children].indexOf(line);
  }

  /** @param {number} row */
  centre(row) {
    this.code.scrollTop = (row + 0.5) * ROW_HEIGHT - this.code.clientHeight / 2;
    this.render();
  }

  /** @param {number[]} rows In order. Scrolls to where most are, unless at least half as many are in view. */
  reveal(rows) {
    const [top, bottom] = this.visible();
    let [start, best] = [0, { count: 0, middle: 0 }];
    rows.forEach((row, end) => {
      while (start < end && row - rows[start] >= bottom - top - 1) start++;
      if (end - start >= best.count) best = { count: end - start + 1, middle: (rows[start] + row) / 2 };
    });
    if (rows.filter((row) => row >= top && row < bottom).length * 2 < best.count) this.centre(best.middle);
  }

  /** @param {number} row Scrolls no further than it takes to show it. */
  follow(row) {
    const least = (row + 1) * ROW_HEIGHT - this.code.clientHeight;
    this.code.scrollTop = Math.min(row * ROW_HEIGHT, Math.max(this.code.scrollTop, least));
    this.render();
  }

  /**
   * @param {number} from
   * @param {1 | -1} step
   * @returns {?number} The next row with the finder's text, going round the end.
   */
  find(from, step) {
    const [text, wanted] = [this.contents.text, this.finder.value.toLowerCase()];
    for (let distance = 1; distance <= text.length; distance++) {
      const row = (from + distance * step + 2 * text.length) % text.length;
      if (text[row].toLowerCase().includes(wanted)) return row;
    }
    return null;
  }

  /** @returns {Promise<void>} */
  async copy() {
    const text = this.contents.text.join("\n") + "\n";
    let isCopied = true;
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      // A page that is served over plain HTTP has only the old way.
      const area = document.body.appendChild(Object.assign(document.createElement("textarea"), { value: text }));
      area.select();
      isCopied = document.execCommand("copy");
      area.remove();
    }
    this.copier.textContent = isCopied ? "Copied" : "Cannot copy";
    setTimeout(() => (this.copier.textContent = "Copy"), 1500);
  }
}

