// Finds text in a pane. Case does not count, and any run of spaces and tabs matches any other.

class Finder {
  /**
   * @param {Pane} pane
   * @param {() => ?number} selected The pane's selected row.
   * @param {(row: number) => void} select
   */
  constructor(pane, selected, select) {
    [this.pane, this.selected, this.select] = [pane, selected, select];
    /** @type {HTMLInputElement} */
    this.field = pane.section.querySelector(".find");
    this.counter = pane.section.querySelector(".found-count");
    /** @type {{row: number, start: number}[]} */
    this.found = [];
    /** Which of them was last shown. */
    this.current = -1;
    this.field.addEventListener("input", () => {
      this.search();
      this.step(1);
    });
    this.field.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
    });
  }

  /** Marks and counts every match. */
  search() {
    const wanted = this.field.value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
    const pattern = this.field.value.trim() ? new RegExp(wanted, "gi") : null;
    this.pane.matches = (line) => (pattern ? [...line.matchAll(pattern)].map((it) => [it.index, it.index + it[0].length]) : []);
    const lines = pattern ? this.pane.contents.text : [];
    this.found = lines.flatMap((line, row) => this.pane.matches(line).map(([start]) => ({ row, start })));
    this.current = -1;
    this.counter.textContent = pattern ? `${this.found.length.toLocaleString("en")} found` : "";
    this.pane.classes.found = new Set(this.found.map(({ row }) => row));
    this.pane.redraw();
  }

  /** @param {1 | -1} step From the last match, or from the selected row if that has moved since. */
  step(step) {
    const [{ found, pane }, selected] = [this, this.selected()];
    if (!found.length) return;
    const from = selected ?? pane.folds.rows[pane.rows.visible()[0]];
    const nearest = step > 0 ? Math.max(found.findIndex(({ row }) => row >= from), 0) : found.findLastIndex(({ row }) => row <= from);
    const next = found[this.current]?.row === selected ? this.current + step : nearest;
    this.current = (next + found.length) % found.length;
    const { row, start } = found[this.current];
    pane.goTo(row);
    this.select(row);
    this.counter.textContent = `${(this.current + 1).toLocaleString("en")} of ${found.length.toLocaleString("en")}`;
    this.bringInView(byId(`${pane.side}-${row}`), start);
  }

  /**
   * Scrolls sideways, which the line numbers do not.
   * @param {HTMLElement} line
   * @param {number} start
   */
  bringInView(line, start) {
    const { code } = this.pane;
    code.querySelectorAll("mark.current").forEach((mark) => mark.classList.remove("current"));
    const before = document.createRange();
    before.setStart(line.querySelector(".text"), 0);
    const mark = [...line.querySelectorAll("mark")].find((it) => (before.setEndBefore(it), before.toString().length >= start));
    if (!mark) return;
    mark.classList.add("current");
    this.pane.scrolled();
    const [area, gutter] = [mark.getBoundingClientRect(), line.firstElementChild.getBoundingClientRect()];
    const right = gutter.left + code.clientWidth;
    if (area.left < gutter.right || area.right > right) code.scrollLeft += area.left - (gutter.right + right) / 2;
  }
}

