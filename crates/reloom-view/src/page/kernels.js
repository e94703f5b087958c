// The list of kernels, and what is said above the code about the open one.

/**
 * @typedef {object} Kernel
 * @property {string} name
 * @property {string} symbol
 * @property {?string} architecture
 * @property {"ptx" | "sass" | "amd"} form
 * @property {?number} registers
 * @property {?number} sharedBytes
 * @property {?number} maxThreads
 * @property {?number} barriers
 * @property {boolean} failed
 * @property {number} warnings
 */

/** In a library these are most of each name, and the same for many. */
const NAMESPACES = /(?:(?:\b\w+|\(anonymous namespace\))::)+/g;

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

class KernelList {
  /** @param {Kernel[]} kernels */
  constructor(kernels) {
    this.kernels = kernels;
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    this.links = kernels.map(({ name, symbol, failed, warnings }) => {
      const link = element("a", failed ? "error" : warnings ? "warning" : "", name.replace(NAMESPACES, ""));
      const href = `#${new URLSearchParams({ kernel: symbol })}`;
      return byId("kernels").appendChild(Object.assign(link, { href, title: name, tabIndex: -1 }));
    });
    this.search.addEventListener("input", () => this.filter());
    this.filter();
  }

  /** Keeps the kernels whose name or symbol has every word of the search. */
  filter() {
    const words = this.search.value.toLowerCase().split(/\s+/);
    this.kernels.forEach(({ name, symbol }, number) => {
      const text = `${name} ${symbol}`.toLowerCase();
      this.links[number].hidden = !words.every((word) => text.includes(word));
    });
    const [shown, all] = [this.links.filter((link) => !link.hidden).length, counted(this.links.length, "kernel")];
    byId("matches").textContent = shown === this.links.length ? all : `${shown} of ${all}`;
  }

  /**
   * @param {number} from
   * @param {1 | -1} step
   * @returns {?number} The next kernel that the search keeps.
   */
  next(from, step) {
    let number = from + step;
    while (this.links[number]?.hidden) number += step;
    return this.links[number] ? number : null;
  }

  /** @param {number} open */
  select(open) {
    byId("kernels").querySelector("[aria-current]")?.removeAttribute("aria-current");
    this.links[open].setAttribute("aria-current", "true");
    this.links[open].scrollIntoView({ block: "nearest" });
  }
}

/**
 * @param {Kernel} kernel
 * @param {Mapping} mapping
 * @param {(line: number) => string} link To a line of the input.
 */
function describe(kernel, { input, source }, link) {
  Object.assign(byId("name"), { textContent: kernel.name, title: `${kernel.name}\n${kernel.symbol}` });
  Object.assign(byId("form"), { textContent: kernel.form.toUpperCase(), title: input.name });
  const resources = [
    kernel.architecture,
    counted(input.isInstruction.replaceAll("0", "").length, "instruction"),
    kernel.registers !== null && counted(kernel.registers, "register"),
    kernel.sharedBytes !== null && `${counted(kernel.sharedBytes, "byte")} shared`,
    kernel.maxThreads !== null && `at most ${counted(kernel.maxThreads, "thread")}`,
    kernel.barriers !== null && counted(kernel.barriers, "barrier"),
  ];
  byId("resources").replaceChildren(...resources.flatMap((text) => (text ? element("li", "", text) : [])));
  const messages = source.messages.map(({ kind, text, help, line }) => {
    const item = element("li", kind, `${kind}: ${text}${help ? `; ${help}` : ""}`);
    if (line !== null && input.numbers.includes(line)) {
      item.append(Object.assign(element("a", "", `line ${line}`), { href: link(line) }));
    }
    return item;
  });
  byId("messages").replaceChildren(...messages);
}

