// Ties the parts together. The address holds the kernel, the language and the selected line, so each can be linked to.

/** @typedef {{side: Side, row: number}} Place */

/**
 * @param {Side} side
 * @returns {Side}
 */
function opposite(side) {
  return side === "input" ? "source" : "input";
}

class Viewer {
  /** @param {Index} index */
  constructor({ title, versions, kernels }) {
    [this.title, this.versions] = [title, versions];
    Object.assign(byId("title"), { textContent: title, title });
    document.querySelectorAll(versions ? ".of-kernel" : ".of-diff").forEach((part) => (part.hidden = true));
    byId("version").textContent = versions?.[1] ?? "";
    const advice = versions ? "Press n for the next change, and" : "Point at or click a line to mark its counterparts. Press";
    this.hint = `${advice} ? for the keys.`;
    this.layout = new Layout(versions ? 50 : 40);
    this.list = new KernelList(kernels);
    this.editor = new Editor(kernels, () => this.refresh());
    /** @type {Record<string, Pane>} */
    this.panes = {};
    /** @type {Record<string, Finder>} */
    this.finders = {};
    this.addPane("input");
    this.addPane("source");
    this.activate(this.panes.source);
    /** The kernel that is open, and the one that was last asked for. */
    this.number = this.wanted = -1;
    /** @type {Language} */
    this.language = "cuda";
    /** @type {Mapping | Comparison} */
    this.subject;
    /** @type {?Place} */
    this.selected = null;
    this.marks = NO_MARKS;
    /** Which of the counterparts was last shown. */
    this.visited = -1;
    this.opening = Promise.resolve();
    this.listen();
    if (kernels.length) this.followAddress();
  }

  /** @param {Side} side */
  addPane(side) {
    const pane = (this.panes[side] = new Pane(side, (line) => this.link(side, line)));
    this.finders[side] = new Finder(pane, () => this.selectedRow(pane), (row) => this.select({ side, row }));
    offerCopying(pane);
    pane.section.addEventListener("focusin", () => this.activate(pane));
    pane.code.addEventListener("mouseover", (event) => this.point(side, pane.rowOf(event.target)));
    pane.code.addEventListener("mouseleave", () => this.point(side, null));
    pane.code.addEventListener("click", (event) => this.click(pane, event.target));
    if (!this.versions) return;
    pane.code.addEventListener("scroll", () => (this.panes[opposite(side)].code.scrollTop = pane.code.scrollTop), { passive: true });
  }

  listen() {
    addEventListener("hashchange", () => this.followAddress());
    addEventListener("keydown", (event) => press(this, event));
    const buttons = {
      theme: () => this.switchTheme(),
      "toggle-list": () => this.switchList(),
      help: () => byId("keys").showModal(),
      cuda: () => this.switchLanguage("cuda"),
      hip: () => this.switchLanguage("hip"),
      rename: () => this.rename(),
      comment: () => this.comment(),
      save: () => this.editor.save(),
    };
    for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
    // This runs first, so that a dialog too gives the focus back to the pane after a pointer opened it.
    const refocus = (/** @type {MouseEvent} */ event) => event.detail && event.target.matches("main button") && this.active.focus();
    addEventListener("click", refocus, { capture: true });
    // The browser would not follow a link to where the address already is.
    addEventListener("click", (event) => {
      const link = event.target.closest("a[href^='#']");
      if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      if (link.hash !== location.hash) history.pushState(null, "", link.hash);
      this.followAddress();
    });
  }

  /** @param {Pane} pane The one that keys act on. */
  activate(pane) {
    this.active = pane;
    Object.values(this.panes).forEach((it) => it.section.classList.toggle("active", it === pane));
  }

  /**
   * @param {Pane} pane
   * @returns {?number}
   */
  selectedRow(pane) {
    return this.selected?.side === pane.side ? this.selected.row : null;
  }

  /**
   * @param {?Side} side
   * @param {?number} line
   * @returns {string}
   */
  link(side, line) {
    const fields = new URLSearchParams({ kernel: this.list.keys[this.number] });
    if (!this.versions) fields.set("language", this.language);
    if (side && line) fields.set(side, String(line));
    return `#${fields}`;
  }

  followAddress() {
    const fields = new URLSearchParams(location.hash.slice(1));
    const [name, language] = [fields.get("kernel"), fields.get("language")];
    const first = Math.max(this.versions ? this.list.kernels.findIndex(({ state }) => state === "changed") : 0, 0);
    const number = name === null ? first : this.list.find(name);
    this.open(number < 0 ? first : number, language === "cuda" || language === "hip" ? language : this.language, () => {
      const pane = this.panes[fields.has("input") ? "input" : "source"];
      const row = number < 0 ? -1 : pane.contents.numbers.indexOf(Number(fields.get(pane.side)));
      if (row >= 0) pane.goTo(row);
      this.select(row < 0 ? null : { side: pane.side, row });
      if (row >= 0 || document.activeElement === document.body) pane.focus();
      if (number < 0) say(`This page has no kernel ${name}.`);
    });
  }

  /**
   * @param {number} number
   * @param {Language} language
   * @param {() => void} then Is called once it shows, unless another kernel has been asked for by then.
   */
  open(number, language, then) {
    this.wanted = number;
    document.body.ariaBusy = "true";
    const finish = (/** @type {any} */ detail) => {
      if (this.opening !== opening) return;
      document.body.ariaBusy = "false";
      if (number !== this.number || language !== this.language) this.show(number, language, detail);
      then();
    };
    const fail = (/** @type {Error} */ error) => {
      document.body.ariaBusy = "false";
      say(`This kernel's part of the page is damaged or missing: ${error.message}`);
    };
    const opening = (this.opening = (number === this.number ? Promise.resolve(this.detail) : readDetail(number)).then(finish, fail));
  }

  /**
   * @param {number} number
   * @param {Language} language
   * @param {any} detail
   */
  show(number, language, detail) {
    const [kernel, isNew] = [this.list.kernels[number], number !== this.number];
    [this.number, this.language, this.detail] = [number, language, detail];
    this.subject = this.versions
      ? new Comparison(kernel, detail, this.versions)
      : new Mapping(detail, language, this.editor.editsOf(number, detail));
    document.title = `${kernel.label} · ${this.title}`;
    this.list.select(number);
    describe(kernel, this.subject.summary(), (line) => this.link("input", line));
    for (const id of ["cuda", "hip"]) byId(id).ariaPressed = String(id === language);
    for (const pane of Object.values(this.panes)) {
      if (isNew) pane.code.scrollTo(0, 0);
      pane.show(this.subject.contents(pane.side));
      pane.section.querySelectorAll(".copy, #rename, #comment").forEach((it) => (it.disabled = !pane.contents.text.length));
      if (this.finders[pane.side].field.value) this.finders[pane.side].search();
    }
    if (this.versions) this.panes.source.reveal(this.subject.hunks.slice(0, 1));
    performance.mark("shown");
  }

  refresh() {
    this.panes.source.update(this.subject.contents("source"));
    this.finders.source.search();
  }

  /** @param {?Place} place */
  select(place) {
    [this.selected, this.visited] = [place, -1];
    this.marks = place ? this.subject.marks(place.side, place.row) : NO_MARKS;
    for (const pane of Object.values(this.panes)) {
      const selected = place?.side === pane.side ? [place.row] : [];
      pane.mark({ marked: this.marks[pane.side], selected, visited: [], pointed: [] });
      // The panes of a diff scroll together.
      if (!selected.length && !this.versions) pane.reveal(this.marks[pane.side]);
    }
    say(this.marks.description || this.hint);
    history.replaceState(null, "", this.link(place && place.side, place && this.panes[place.side].contents.numbers[place.row]));
  }

  clear() {
    Object.values(this.panes).forEach((pane) => pane.markUses(""));
    this.select(null);
  }

  /**
   * @param {Pane} pane
   * @param {HTMLElement} target
   */
  click(pane, target) {
    const row = pane.rowOf(target);
    if (target.matches(".fold")) return pane.toggleFold(row);
    const word = target.closest(".text > span");
    const name = NAMES.some((kind) => word?.classList.contains(kind)) ? word.textContent : "";
    this.select(row === null ? null : { side: pane.side, row });
    const uses = pane.markUses(name).flatMap((it) => pane.contents.numbers[it]);
    if (name) say(`${this.marks.description} “${name}” is on ${lineRanges(uses)}.`);
  }

  /**
   * @param {Side} side
   * @param {?number} row
   */
  point(side, row) {
    const marks = row === null ? NO_MARKS : this.subject.marks(side, row);
    Object.values(this.panes).forEach((pane) => pane.mark({ pointed: marks[pane.side] }));
    say(marks.description || this.marks.description || this.hint);
  }

  /** @param {number} distance In slots. Without a selection in the pane, a small one starts from what is in view. */
  move(distance) {
    const [pane, selected] = [this.active, this.selectedRow(this.active)];
    const from = selected === null ? pane.rows.visible()[0] : pane.folds.slots[selected];
    const isNear = selected === null && Math.abs(distance) === 1;
    const slot = Math.min(Math.max(isNear ? from : from + distance, 0), pane.rows.count - 1);
    pane.focus();
    if (slot < 0) return;
    pane.rows.follow(slot);
    this.select({ side: pane.side, row: pane.folds.rows[slot] });
  }

  /**
   * Selects the next of some rows of the active pane, going round the end.
   * @param {number[]} rows
   * @param {1 | -1} step
   */
  jump(rows, step) {
    const [pane, from] = [this.active, this.versions ? this.selected?.row : this.selectedRow(this.active)];
    const row = step > 0 ? (rows.find((it) => it > (from ?? -1)) ?? rows[0]) : (rows.findLast((it) => it < from) ?? rows.at(-1));
    if (row === undefined) return;
    pane.goTo(row);
    this.select({ side: pane.side, row });
  }

  nextUse() {
    this.jump([...this.active.classes.used], 1);
  }

  /** @param {1 | -1} step */
  visit(step) {
    if (this.versions) return this.jump(this.subject.hunks, step);
    if (!this.selected) return;
    const pane = this.panes[opposite(this.selected.side)];
    const rows = this.marks[pane.side];
    if (!rows.length) return;
    this.visited = (Math.max(this.visited + step, -1) + rows.length) % rows.length;
    pane.goTo(rows[this.visited]);
    pane.mark({ visited: [rows[this.visited]] });
    say(`Counterpart ${this.visited + 1} of ${rows.length}. ${this.marks.description}`);
  }

  /** Goes to the other pane, and selects the counterpart that was last shown. */
  cross() {
    const pane = this.panes[opposite(this.selected?.side ?? this.active.side)];
    const row = this.marks[pane.side][Math.max(this.visited, 0)];
    pane.focus();
    if (row === undefined) return;
    pane.goTo(row);
    this.select({ side: pane.side, row });
  }

  /** Folds or unfolds the innermost loop that has the selected line. */
  fold() {
    const pane = this.panes.source;
    const head = pane.folds.headOf(this.selectedRow(pane) ?? -1);
    if (head === undefined) return say("Select a line of a loop to fold it.");
    pane.toggleFold(head);
    this.select({ side: "source", row: head });
  }

  rename() {
    const { name, contents } = this.panes.source;
    this.editor.rename(this.subject.edits, [name, ...tokens(contents.text[this.selectedRow(this.panes.source)] ?? "")]);
  }

  comment() {
    this.editor.comment(this.subject, this.selectedRow(this.panes.source));
  }

  /** @param {number | undefined} number */
  switchKernel(number) {
    if (number !== undefined) this.open(number, this.language, () => this.select(null));
  }

  /** @param {1 | -1} step */
  stepKernel(step) {
    this.switchKernel(this.list.next(this.wanted, step));
    this.list.isBrowsed = true;
  }

  /** The kernel that the arrows went to stays. Otherwise it is the first of the list, as one that is called just so is. */
  openSearched() {
    if (!this.list.isBrowsed) this.switchKernel(this.list.order[0]);
  }

  /** @param {Language} language A line of the input stays selected. The source's lines are different ones. */
  switchLanguage(language = this.language === "cuda" ? "hip" : "cuda") {
    this.open(this.number, language, () => this.select(this.selected?.side === "input" ? this.selected : null));
  }

  switchTheme() {
    this.layout.switchTheme();
    Object.values(this.panes).forEach((pane) => pane.drawRuler());
  }

  switchList() {
    if (byId("list").contains(document.activeElement)) this.active.focus();
    this.layout.switchList();
  }
}

new Viewer(JSON.parse(byId("index").textContent));
