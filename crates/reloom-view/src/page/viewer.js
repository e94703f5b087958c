// Ties the parts together. The address holds the kernel, the language and the selected line, so each can be linked to.

/**
 * @typedef {"cuda" | "hip"} Language
 * @typedef {{side: Side, row: number}} Place
 */

const HINT = "Point at or click a line to mark its counterparts. Press ? for the keys.";

/**
 * @param {string} id
 * @returns {any}
 */
function readData(id) {
  return JSON.parse(byId(id).textContent ?? "");
}

/**
 * @param {Side} side
 * @returns {Side}
 */
function opposite(side) {
  return side === "input" ? "source" : "input";
}

class Viewer {
  /** @param {{title: string, kernels: Kernel[]}} index */
  constructor({ title, kernels }) {
    this.title = byId("title").textContent = byId("title").title = title;
    this.list = new KernelList(kernels);
    this.panes = { input: new Pane(byId("input")), source: new Pane(byId("source")) };
    this.number = -1;
    /** @type {Language} */
    this.language = "cuda";
    /** @type {Mapping} */
    this.mapping;
    /** @type {?Place} */
    this.selected = null;
    this.marks = NO_MARKS;
    /** Which of the counterparts was last shown. */
    this.visited = -1;
    /** The pane that keys act on. */
    this.active = this.panes.source;
    Object.values(this.panes).forEach((pane) => this.listenTo(pane));
    this.listen();
    this.followAddress();
  }

  /** @param {Pane} pane */
  listenTo(pane) {
    const { side, code } = pane;
    code.addEventListener("mouseover", (event) => this.point(side, pane.rowAt(event)));
    code.addEventListener("mouseleave", () => this.point(side, null));
    code.addEventListener("focus", () => (this.active = pane));
    code.addEventListener("click", (event) => {
      const row = pane.rowAt(event);
      this.select(row === null ? null : { side, row });
    });
    pane.copier.addEventListener("click", () => pane.copy());
    pane.finder.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.find(pane, event.shiftKey ? -1 : 1);
    });
  }

  listen() {
    addEventListener("hashchange", () => this.followAddress());
    addEventListener("keydown", (event) => this.press(event));
    byId("theme").addEventListener("click", () => this.switchTheme());
    byId("help").addEventListener("click", () => this.showKeys());
    byId("languages").addEventListener("click", (event) => {
      const language = /** @type {HTMLElement} */ (event.target).dataset.language;
      if (language) this.switchLanguage(/** @type {Language} */ (language));
    });
  }

  /**
   * @param {?Side} side
   * @param {number} line
   * @returns {string}
   */
  link(side, line) {
    const fields = { kernel: this.list.kernels[this.number].symbol, language: this.language };
    return `#${new URLSearchParams(side ? { ...fields, [side]: String(line) } : fields)}`;
  }

  followAddress() {
    const fields = new URLSearchParams(location.hash.slice(1));
    const [symbol, language] = [fields.get("kernel"), fields.get("language")];
    const number = symbol === null ? 0 : this.list.kernels.findIndex((kernel) => kernel.symbol === symbol);
    this.open(Math.max(number, 0), language === "cuda" || language === "hip" ? language : this.language);
    const side = fields.has("input") ? "input" : "source";
    const row = number < 0 ? -1 : this.panes[side].contents.numbers.indexOf(Number(fields.get(side)));
    if (row >= 0) this.panes[side].reveal([row]);
    this.select(row < 0 ? null : { side, row });
    if (row >= 0 || document.activeElement === document.body) this.panes[side].code.focus({ preventScroll: true });
    if (number < 0) byId("status").textContent = `This page has no kernel ${symbol}.`;
  }

  /**
   * @param {number} number
   * @param {Language} language
   */
  open(number, language) {
    if (number === this.number && language === this.language) return;
    if (number !== this.number) Object.values(this.panes).forEach((pane) => pane.code.scrollTo(0, 0));
    [this.number, this.language] = [number, language];
    const [kernel, data] = [this.list.kernels[number], readData(`kernel${number}`)];
    const { input, source, loops } = (this.mapping = new Mapping(data.input, data[language]));
    document.title = `${kernel.name} · ${this.title}`;
    this.list.select(number);
    describe(kernel, this.mapping, (line) => this.link("input", line));
    for (const button of byId("languages").querySelectorAll("button")) {
      button.ariaPressed = String(button.dataset.language === language);
    }
    this.panes.input.show({
      text: input.text,
      numbers: input.numbers,
      grammar: GRAMMARS[kernel.form],
      link: (row) => this.link("input", input.numbers[row]),
      badge: () => "",
    });
    this.panes.source.show({
      text: source.text,
      numbers: source.text.map((_, row) => row + 1),
      grammar: GRAMMARS.source,
      link: (row) => this.link("source", row + 1),
      badge: (row) => {
        const instructions = loops.get(row)?.instructions;
        return instructions ? `replaces ${counted(instructions, "instruction")}` : "";
      },
    });
  }

  /** @param {?Place} place */
  select(place) {
    [this.selected, this.visited] = [place, -1];
    this.marks = place ? this.mapping.marks(place.side, place.row) : NO_MARKS;
    for (const pane of Object.values(this.panes)) {
      const selected = place?.side === pane.side ? [place.row] : [];
      pane.mark({ marked: this.marks[pane.side], selected, visited: [], pointed: [] });
      if (!selected.length) pane.reveal(this.marks[pane.side]);
    }
    byId("status").textContent = this.marks.description || HINT;
    const line = place ? this.panes[place.side].contents.numbers[place.row] : 0;
    history.replaceState(null, "", this.link(place && place.side, line));
  }

  /**
   * @param {Side} side
   * @param {?number} row
   */
  point(side, row) {
    const marks = row === null ? NO_MARKS : this.mapping.marks(side, row);
    Object.values(this.panes).forEach((pane) => pane.mark({ pointed: marks[pane.side] }));
    byId("status").textContent = marks.description || this.marks.description || HINT;
  }

  /** @param {number} distance In rows. Without a selection in the pane, a small one starts from what is in view. */
  move(distance) {
    const pane = this.active;
    const isNear = this.selected?.side !== pane.side && Math.abs(distance) === 1;
    const from = this.selected?.side === pane.side ? this.selected.row : pane.visible()[0];
    const row = Math.min(Math.max(isNear ? from : from + distance, 0), pane.contents.text.length - 1);
    if (row < 0) return;
    pane.follow(row);
    this.select({ side: pane.side, row });
  }

  /** @param {1 | -1} step */
  visit(step) {
    if (!this.selected) return;
    const pane = this.panes[opposite(this.selected.side)];
    const rows = this.marks[pane.side];
    if (!rows.length) return;
    this.visited = (Math.max(this.visited + step, -1) + rows.length) % rows.length;
    pane.reveal([rows[this.visited]]);
    pane.mark({ visited: [rows[this.visited]] });
    byId("status").textContent = `Counterpart ${this.visited + 1} of ${rows.length}. ${this.marks.description}`;
  }

  /** Goes to the other pane, and selects the counterpart that was last shown. */
  cross() {
    const pane = this.panes[opposite(this.selected?.side ?? this.active.side)];
    const row = this.marks[pane.side][Math.max(this.visited, 0)];
    pane.code.focus({ preventScroll: true });
    if (row === undefined) return;
    pane.reveal([row]);
    this.select({ side: pane.side, row });
  }

  /**
   * @param {Pane} pane
   * @param {1 | -1} step
   */
  find(pane, step) {
    const row = pane.find(this.selected?.side === pane.side ? this.selected.row : Math.min(-step, 0), step);
    this.active = pane;
    if (row === null) {
      byId("status").textContent = `No line has “${pane.finder.value}”.`;
      return;
    }
    pane.reveal([row]);
    this.select({ side: pane.side, row });
  }

  /** @param {?number} number */
  switchKernel(number) {
    if (number === null) return;
    this.open(number, this.language);
    this.select(null);
  }

  /** @param {Language} language A line of the input stays selected. The source's lines are different ones. */
  switchLanguage(language) {
    this.open(this.number, language);
    this.select(this.selected?.side === "input" ? this.selected : null);
  }

  switchTheme() {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = isDark ? "light" : "dark";
    Object.values(this.panes).forEach((pane) => pane.drawRuler());
  }

  showKeys() {
    /** @type {HTMLDialogElement} */ (byId("keys")).showModal();
  }

  /** @returns {Record<string, () => unknown>} What keys do where text is being typed. */
  fieldKeys() {
    const leave = () => this.active.code.focus({ preventScroll: true });
    if (document.activeElement !== this.list.search) return { Escape: leave };
    return {
      Escape: leave,
      ArrowDown: () => this.switchKernel(this.list.next(this.number, 1) ?? this.list.next(-1, 1)),
      ArrowUp: () => this.switchKernel(this.list.next(this.number, -1)),
      Enter: () => {
        if (this.list.links[this.number].hidden) this.switchKernel(this.list.next(-1, 1));
        leave();
      },
    };
  }

  /** @returns {Record<string, () => unknown>} */
  keys() {
    const [top, bottom] = this.active.visible();
    const isOnControl = document.activeElement?.matches("button, #messages a");
    return {
      ArrowDown: () => this.move(1),
      ArrowUp: () => this.move(-1),
      j: () => this.move(1),
      k: () => this.move(-1),
      PageDown: () => this.move(bottom - top),
      PageUp: () => this.move(top - bottom),
      Home: () => this.move(-Infinity),
      End: () => this.move(Infinity),
      ...(isOnControl ? {} : { Enter: () => this.cross() }),
      Escape: () => this.select(null),
      n: () => this.visit(1),
      p: () => this.visit(-1),
      "]": () => this.switchKernel(this.list.next(this.number, 1)),
      "[": () => this.switchKernel(this.list.next(this.number, -1)),
      "/": () => this.list.search.select(),
      f: () => this.active.finder.select(),
      l: () => this.switchLanguage(this.language === "cuda" ? "hip" : "cuda"),
      c: () => this.active.copy(),
      t: () => this.switchTheme(),
      "?": () => this.showKeys(),
    };
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    // Some layouts need AltGr for brackets, which Windows reports as Ctrl and Alt.
    const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (isShortcut || byId("keys").hasAttribute("open")) return;
    const action = (event.target instanceof HTMLInputElement ? this.fieldKeys() : this.keys())[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

new Viewer(readData("index"));
