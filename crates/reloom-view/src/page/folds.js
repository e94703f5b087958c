// Which rows of a pane are hidden in folded loops, and so in which slot each of the others is.

class Folds {
  /**
   * @param {number} count Of all rows.
   * @param {Map<number, number>} ends The last row of what can be folded, by its head.
   */
  constructor(count, ends) {
    this.ends = ends;
    /** @type {Set<number>} */
    this.closed = new Set();
    /** The slot of each row. A hidden one has its head's. */
    this.slots = new Int32Array(count);
    /** @type {number[]} The row in each slot. */
    this.rows = [];
    this.arrange();
  }

  arrange() {
    this.rows = [];
    for (let row = 0, hiddenTo = -1; row < this.slots.length; row++) {
      if (row > hiddenTo) {
        this.rows.push(row);
        if (this.closed.has(row)) hiddenTo = this.ends.get(row);
      }
      this.slots[row] = this.rows.length - 1;
    }
  }

  /**
   * @param {number} row
   * @returns {number | undefined} The head of the innermost loop that has it.
   */
  headOf(row) {
    return [...this.ends].findLast(([head, end]) => head <= row && row <= end)?.[0];
  }

  /** @param {number} head */
  toggle(head) {
    if (!this.closed.delete(head)) this.closed.add(head);
    this.arrange();
  }

  /**
   * @param {number} row
   * @returns {boolean} Whether it was hidden.
   */
  uncover(row) {
    const covers = [...this.closed].filter((head) => head < row && row <= this.ends.get(head));
    covers.forEach((head) => this.toggle(head));
    return covers.length > 0;
  }
}

