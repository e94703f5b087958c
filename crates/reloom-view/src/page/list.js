// The list of kernels, with the instances of each template under their family.

/** With no more kernels than this, every family starts open. */
const MAX_OPEN = 30;
const SIGNS = { warning: "!", error: "×", changed: "≠", added: "+", removed: "−", undecided: "?", same: "=" };

/**
 * @param {string} name
 * @returns {[string, string]} Its namespaces, and the rest.
 */
function splitScope(name) {
  const end = name.split("<")[0].lastIndexOf("::");
  return end < 0 ? ["", name] : [name.slice(0, end), name.slice(end + 2)];
}

class KernelList {
  /** @param {Kernel[]} kernels */
  constructor(kernels) {
    this.kernels = kernels;
    const counts = new Map();
    /** What an address calls each. `static` kernels may share a symbol. */
    this.keys = kernels.map(({ symbol }) => {
      const count = counts.set(symbol, (counts.get(symbol) ?? 0) + 1).get(symbol);
      return count > 1 ? `${symbol}#${count}` : symbol;
    });
    /** @type {HTMLInputElement} */
    this.search = byId("search");
    /** @type {Set<string>} The families that are open if they started closed, or the reverse. */
    this.toggled = new Set();
    this.open = -1;
    this.rows = new Rows(byId("kernels"), (slot) => this.row(this.entries[slot]));
    this.search.addEventListener("input", () => this.filter());
    byId("kernels").addEventListener("click", (event) => {
      const entry = this.entries[this.rows.slotOf(event.target) ?? -1];
      if (entry?.members) this.toggle(entry.family);
      if (entry) byId("kernels").focus({ preventScroll: true });
    });
    this.filter();
  }

  /**
   * @param {string} wanted
   * @returns {number} The kernel that is called just so, or -1. A symbol comes before a name, and that before a part of one.
   */
  find(wanted) {
    /** @type {((kernel: Kernel, number: number) => string)[]} */
    const names = [
      (_, number) => this.keys[number],
      ({ id }) => id,
      ({ name }) => name,
      ({ label }) => label,
      ({ label }) => splitScope(label)[1],
      ({ family }) => family,
      ({ family }) => splitScope(family)[1],
    ];
    for (const name of names) {
      const number = this.kernels.findIndex((kernel, at) => name(kernel, at) === wanted);
      if (number >= 0) return number;
    }
    return -1;
  }

  /** Keeps the kernels that have every word of the search, and puts first one that is called just so. */
  filter() {
    const wanted = this.search.value.trim();
    const words = wanted.toLowerCase().split(/\s+/);
    let numbers = [...this.kernels.keys()];
    const exact = wanted ? this.find(wanted) : -1;
    if (wanted) {
      this.texts ??= this.kernels.map((it) => `${it.name} ${it.label} ${it.symbol} ${it.id} ${it.state}`.toLowerCase());
      numbers = numbers.filter((number) => number !== exact && words.every((word) => this.texts[number].includes(word)));
      if (exact >= 0) numbers.unshift(exact);
    }
    /** @type {Map<string, number[]>} */
    this.families = Map.groupBy(numbers, (number) => this.kernels[number].family);
    /** The kernels that the search keeps, as they are listed. */
    this.order = [...this.families.values()].flat();
    this.startsOpen = Boolean(wanted) || numbers.length <= MAX_OPEN;
    this.toggled.clear();
    /** Whether keys have moved through it since the search changed. */
    this.isBrowsed = !wanted;
    const all = counted(this.kernels.length, "kernel");
    byId("matches").textContent = numbers.length === this.kernels.length ? all : `${numbers.length.toLocaleString("en")} of ${all}`;
    byId("kernels").scrollTop = 0;
    this.arrange();
  }

  /** @param {string} family */
  isOpen(family) {
    return this.startsOpen !== this.toggled.has(family);
  }

  /** @param {string} family */
  toggle(family) {
    if (!this.toggled.delete(family)) this.toggled.add(family);
    this.arrange();
  }

  arrange() {
    /** @type {{family: string, members?: number[], number?: number, isInner?: boolean}[]} */
    this.entries = [...this.families].flatMap(([family, members]) => {
      if (members.length === 1) return { family, number: members[0] };
      return [{ family, members }, ...(this.isOpen(family) ? members.map((number) => ({ family, number, isInner: true })) : [])];
    });
    this.rows.reset(this.entries.length);
  }

  /**
   * @param {KernelList["entries"][number]} entry
   * @returns {HTMLElement}
   */
  row({ family, members, number, isInner }) {
    if (members) {
      const row = element("button", "family", "", { title: family, ariaExpanded: String(this.isOpen(family)), tabIndex: -1 });
      const [scope, name] = splitScope(family);
      const states = commonest(members.map((it) => this.kernels[it].state).filter((state) => state && state !== "same"));
      const amounts = [counted(members.length, "kernel"), ...states.map(([state, count]) => `${SIGNS[state]}${count}`)];
      row.append(element("span", "name", name), element("span", "scope", [...amounts, scope].join(" ").trim()));
      return row;
    }
    const { name, label, distinction, state, symbol } = this.kernels[number];
    const href = `#${new URLSearchParams({ kernel: this.keys[number] })}`;
    const row = element("a", `${state} ${isInner ? "inner" : ""}`, "", { href, title: name.slice(0, MAX_COLOURED), tabIndex: -1 });
    const [scope, own] = splitScope(label);
    // Under its family, the room goes to what tells it from the others.
    const shown = isInner && own.includes("<") ? own.slice(own.indexOf("<")) : own;
    const details = [isInner ? "" : scope, distinction, this.keys[number].slice(symbol.length)].filter(Boolean).join(" ");
    row.append(element("span", "name", state ? `${SIGNS[state]} ${shown}` : shown), element("span", "scope", details));
    if (number === this.open) row.ariaCurrent = "true";
    return row;
  }

  /**
   * @param {number} from
   * @param {1 | -1} step
   * @returns {number | undefined} The next kernel that the search keeps, or its first if it does not keep that one.
   */
  next(from, step) {
    const at = this.order.indexOf(from);
    return this.order[at < 0 ? 0 : at + step];
  }

  /** @param {number} number */
  select(number) {
    const { family } = this.kernels[(this.open = number)];
    if (this.isOpen(family)) this.rows.reset();
    else this.toggle(family);
    const slot = this.entries.findIndex((entry) => entry.number === number);
    if (slot >= 0) this.rows.follow(slot);
  }
}

