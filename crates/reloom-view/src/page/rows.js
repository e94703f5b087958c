// A long column of rows of one height. Only those in view are in the document, so its length does not slow it.

/** How many rows are kept ready above and below those in view. */
const SPARE_ROWS = 12;

class Rows {
  /**
   * @param {HTMLElement} scroller
   * @param {(slot: number) => HTMLElement} make Slots count the rows from the top.
   */
  constructor(scroller, make) {
    [this.scroller, this.make] = [scroller, make];
    this.height = parseFloat(getComputedStyle(scroller).getPropertyValue("--row"));
    this.column = scroller.appendChild(element("div", "rows"));
    this.count = 0;
    /** @type {Map<number, HTMLElement>} By slot. */
    this.made = new Map();
    scroller.addEventListener("scroll", () => this.render(), { passive: true });
    new ResizeObserver(() => this.render()).observe(scroller);
  }

  /** @param {number} count Every row is made anew. */
  reset(count = this.count) {
    this.count = count;
    this.column.style.height = `${count * this.height}px`;
    this.column.replaceChildren();
    this.made.clear();
    this.render();
  }

  /** @returns {[number, number]} The first slot that is wholly in view, and the one after the last. */
  visible() {
    const { scrollTop, clientHeight } = this.scroller;
    return [Math.ceil(scrollTop / this.height), Math.floor((scrollTop + clientHeight) / this.height)];
  }

  /** Keeps the rows that stay in view, and those in which selected text starts and ends. */
  render() {
    const [top, bottom] = this.visible();
    const [from, to] = [Math.max(0, top - SPARE_ROWS), Math.min(this.count, bottom + SPARE_ROWS)];
    const { anchorNode, focusNode } = getSelection();
    for (const [slot, row] of this.made) {
      if ((slot >= from && slot < to) || row.contains(anchorNode) || row.contains(focusNode)) continue;
      row.remove();
      this.made.delete(slot);
    }
    let following = this.made.get(Math.min(...[...this.made.keys()].filter((slot) => slot >= to))) ?? null;
    for (let slot = to - 1; slot >= from; slot--) {
      if (!this.made.has(slot)) {
        const row = this.make(slot);
        row.style.top = `${slot * this.height}px`;
        this.made.set(slot, this.column.insertBefore(row, following));
      }
      following = this.made.get(slot);
    }
  }

  /**
   * @param {?Node} node
   * @returns {number | undefined} The slot of the row that it is in.
   */
  slotOf(node) {
    return [...this.made].find(([, row]) => row.contains(node))?.[0];
  }

  /** @param {number} slot */
  centre(slot) {
    this.scroller.scrollTop = (slot + 0.5) * this.height - this.scroller.clientHeight / 2;
    this.render();
  }

  /** @param {number} slot Scrolls no further than it takes to show it. */
  follow(slot) {
    const least = (slot + 1) * this.height - this.scroller.clientHeight;
    this.scroller.scrollTop = Math.min(slot * this.height, Math.max(this.scroller.scrollTop, least));
    this.render();
  }
}

