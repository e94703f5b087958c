// A reader's own names and comments for one kernel, and their lines of a names file.
//
// They are kept under a digest of the source, so they never land on code that has changed since.

/**
 * A comment goes on the line where its code starts. That holds in either language, and however lines break.
 * @typedef {{code: string, occurrence: number, text: string}} Note
 */

/** Besides those that the source's grammar colours. */
const RESERVED = new Set(
  "alignas alignof and auto catch class constexpr decltype delete enum explicit export friend inline mutable new not nullptr operator or private protected public register sizeof this throw try typedef typename union using virtual xor".split(" "),
);

class Edits {
  /**
   * @param {Kernel} kernel
   * @returns {string}
   */
  static key(kernel) {
    return `edits:${kernel.id}:${kernel.digest}`;
  }

  /**
   * @param {Kernel} kernel
   * @param {Decompiled} detail
   */
  constructor(kernel, detail) {
    [this.kernel, this.detail] = [kernel, detail];
    const kept = recall(Edits.key(kernel));
    /** @type {Map<string, string>} New names, by those that the page was written with. */
    this.names = new Map(kept?.names);
    /** @type {Note[]} Their code has the page's own names. */
    this.notes = kept?.notes ?? detail.cuda.notes.map(([row, text]) => ({ ...anchor(detail.cuda, row), text }));
  }

  /** @returns {string[]} What the variables that the source has are called now. */
  variables() {
    const words = new Set(this.detail.cuda.text.flatMap(tokens));
    const own = new Set(this.detail.variables.map(([, name]) => name).filter((name) => words.has(name)));
    return [...own].map((name) => this.names.get(name) ?? name);
  }

  /**
   * @param {string} current
   * @param {string} name
   * @returns {string} Why it cannot have that name, if so.
   */
  objection(current, name) {
    if (!/^[A-Za-z_]\w*$/.test(name)) return "A name has letters, digits and _, and starts with no digit.";
    const isReserved = RESERVED.has(name) || name.includes("__") || highlight(name, GRAMMARS.source)[0].className !== "word";
    if (isReserved) return `“${name}” is reserved.`;
    const uses = (/** @type {string} */ line) => renamed(line, new Map([[name, ""]])) !== line;
    const isTaken = name !== current && [this.detail.cuda, this.detail.hip].some((source) => this.rename(source).some(uses));
    return isTaken ? `The source already has “${name}”.` : "";
  }

  /**
   * @param {string} current
   * @param {string} name
   */
  setName(current, name) {
    const [own] = [...this.names].find(([, now]) => now === current) ?? [current];
    if (own === name) this.names.delete(own);
    else this.names.set(own, name);
  }

  /**
   * @param {Source} source
   * @param {number} row
   * @returns {?string} Its comment, or null if the row can have none.
   */
  comment(source, row) {
    const [first, end] = source.definition;
    if (row < first || row >= end || !significant(source.text[row]).length) return null;
    return this.notes.filter((note) => rowOf(source, note) === row).map((note) => note.text).join(" ");
  }

  /**
   * @param {Source} source
   * @param {number} row
   * @param {string} text Empty for none.
   */
  setComment(source, row, text) {
    this.notes = this.notes.filter((note) => rowOf(source, note) !== row);
    // A backslash at the end would make a comment of the next line too.
    const line = text.replace(/\s+/g, " ").replace(/[\\ ]+$/, "").trim();
    if (line) this.notes.push({ ...anchor(source, row), text: line });
  }

  /** @returns {boolean} Whether they will outlast a reload. */
  keep() {
    return remember(Edits.key(this.kernel), { names: [...this.names], notes: this.notes });
  }

  /**
   * @param {Source} source
   * @returns {string[]} A struct's field may have the name of a variable, and keeps it.
   */
  rename(source) {
    let isInStruct = false;
    return source.text.map((line) => {
      isInStruct = isInStruct ? line !== "};" : /^struct .*\{$/.test(line);
      return isInStruct ? line : renamed(line, this.names);
    });
  }

  /**
   * @param {Source} source
   * @returns {string[]}
   */
  apply(source) {
    const text = this.rename(source);
    for (const note of this.notes) {
      const row = rowOf(source, note);
      if (row !== undefined) text[row] += `  // ${note.text}`;
    }
    return text;
  }

  /** @returns {string[]} */
  pragmas() {
    const quoted = (/** @type {string} */ text) => `"${text.replace(/["\\]/g, "\\$&")}"`;
    const pairs = this.detail.variables.map(([old, name]) => [old, this.names.get(name) ?? name]);
    const renamings = pairs.filter(([old, name]) => old !== name).map((pair) => pair.join("="));
    const { symbol, label } = this.kernel;
    const notes = this.notes.map(({ code, occurrence, text }) => {
      return `#pragma note ${symbol} ${occurrence > 1 ? `${occurrence} ` : ""}${quoted(renamed(code, this.names))} ${quoted(text)}`;
    });
    const lines = [...(renamings.length ? [`#pragma rename ${symbol} ${renamings.join(" ")}`] : []), ...notes];
    return lines.length ? ["", `// ${label.replace(/[^ -~]/g, "?")}`, ...lines] : [];
  }
}

/** @type {WeakMap<Source, {row: number, token: string}[]>} */
const KERNEL_TOKENS = new WeakMap();

/**
 * @param {Source} source
 * @param {string} code
 * @returns {{row: number, startsRow: boolean}[]} Where the kernel has the code.
 */
function occurrences(source, code) {
  if (!KERNEL_TOKENS.has(source)) {
    const [first, end] = source.definition;
    const lines = source.text.slice(first, end);
    KERNEL_TOKENS.set(source, lines.flatMap((line, at) => significant(line).map((token) => ({ row: first + at, token }))));
  }
  const [all, wanted] = [KERNEL_TOKENS.get(source), significant(code)];
  const startsHere = (/** @type {number} */ at) => wanted.every((token, offset) => all[at + offset]?.token === token);
  return all.flatMap(({ row }, at) => (startsHere(at) ? { row, startsRow: all[at - 1]?.row !== row } : []));
}

/**
 * @param {Source} source
 * @param {Note} note
 * @returns {number | undefined}
 */
function rowOf(source, { code, occurrence }) {
  return occurrences(source, code)[occurrence - 1]?.row;
}

/**
 * @param {Source} source
 * @param {number} row
 * @returns {{code: string, occurrence: number}}
 */
function anchor(source, row) {
  const code = source.text[row].trim();
  return { code, occurrence: occurrences(source, code).findIndex((it) => it.row === row && it.startsRow) + 1 };
}

