// A decompiled kernel: what each pane shows of it, and which rows of one go with a row of the other.

/** @typedef {{input: number[], source: number[], description: string}} Marks */

/** @type {Marks} */
const NO_MARKS = { input: [], source: [], description: "" };
/** How nvcc's `-src-in-ptx` quotes a line of source. */
const QUOTED_SOURCE = /^\s*\/\/(?:.*[\\/])?([^\\/:\s]+:\d+) +(\S.*)/;

class Mapping {
  /**
   * @param {Decompiled} detail
   * @param {Language} language
   * @param {Edits} edits
   */
  constructor(detail, language, edits) {
    const [input, source] = [detail.input, detail[language]];
    [this.detail, this.input, this.source, this.edits] = [detail, input, source, edits];
    const rows = new Map(input.numbers.map((number, row) => [number, row]));
    /** @type {number[][]} */
    this.origins = source.origins.map((numbers) => numbers.flatMap((number) => rows.get(number) ?? []));
    /** @type {number[][]} */
    this.destinations = input.text.map(() => []);
    this.origins.forEach((origins, row) => origins.forEach((origin) => this.destinations[origin].push(row)));
    /** @type {Map<number, Loop>} By the row of its head. */
    this.loops = new Map(source.loops.map((loop) => [loop.first - 1, loop]));
    /** @type {Map<number, string[]>} What `--explain` says, by the head of the innermost loop or else by the row. */
    this.explanations = new Map();
    for (const { kind, text, help, line } of source.messages) {
      const [row] = kind === "note" ? (this.destinations[rows.get(line) ?? -1] ?? []) : [];
      if (row === undefined) continue;
      const head = (source.loops.findLast(({ first, last }) => first <= row + 1 && row < last)?.first ?? row + 1) - 1;
      this.explanations.set(head, [...(this.explanations.get(head) ?? []), help ? `${text}; ${help}` : text]);
    }
    const quotations = input.origins ? input.text.map((line) => QUOTED_SOURCE.exec(line.slice(0, MAX_COLOURED))) : [];
    /** @type {Map<string, string>} The text of the original source, by its place. */
    this.quoted = new Map(quotations.flatMap((match) => (match ? [[match[1], match[2]]] : [])));
  }

  /**
   * @param {Side} side
   * @returns {Contents}
   */
  contents(side) {
    if (side === "input") {
      const { text, numbers, origins } = this.input;
      const badges = (/** @type {number} */ row) => (origins?.[row] && origins[row] !== origins[row - 1] ? [origins[row]] : []);
      return { text, numbers, grammar: GRAMMARS[this.detail.form], badges };
    }
    return {
      text: this.edits.apply(this.source),
      numbers: this.source.text.map((_, row) => row + 1),
      grammar: GRAMMARS.source,
      folds: new Map([...this.loops].map(([row, loop]) => [row, loop.last - 1])),
      badges: (row) => {
        const instructions = this.loops.get(row)?.instructions;
        const badges = [instructions && `replaces ${counted(instructions, "instruction")}`, this.explanations.has(row) && "note"];
        return [...badges.filter(Boolean), ...this.places(this.origins[row]).slice(0, 1)];
      },
    };
  }

  /**
   * @param {number[]} rows Of the input.
   * @returns {string[]} The lines of the original source that they came from, the commonest first.
   */
  places(rows) {
    return commonest(rows.flatMap((row) => this.input.origins?.[row] ?? [])).map(([place]) => place);
  }

  /**
   * @param {number[]} rows Of the input.
   * @returns {string}
   */
  provenance(rows) {
    const places = this.places(rows);
    const quotation = this.quoted.has(places[0]) ? ` “${this.quoted.get(places[0])}”` : "";
    const others = places.slice(1, 3).map((place) => `, ${place}`).join("") + (places.length > 3 ? " and others" : "");
    return places.length ? ` Written at ${places[0]}${quotation}${others}.` : "";
  }

  /**
   * @param {Side} side
   * @param {number} row
   * @returns {Marks}
   */
  marks(side, row) {
    return side === "input" ? this.fromInput(row) : this.fromSource(row);
  }

  /**
   * @param {number} row
   * @returns {Marks}
   */
  fromInput(row) {
    const source = this.destinations[row];
    const fate = source.length ? `went into ${lineRanges(source.map((it) => it + 1))}` : "left no line";
    const description = `Line ${this.input.numbers[row]} ${fate} of the source.${this.provenance([row])}`;
    return { input: [row], source, description };
  }

  /**
   * @param {number} row
   * @returns {Marks}
   */
  fromSource(row) {
    const loop = this.loops.get(row);
    const source = Array.from({ length: loop ? loop.last - row : 1 }, (_, offset) => row + offset);
    const input = [...new Set(source.flatMap((it) => this.origins[it]))].sort((a, b) => a - b);
    const instructions = input.filter((it) => this.input.isInstruction[it] === "1");
    const amount = counted(instructions.length, "instruction");
    const subject = loop ? `The loop on lines ${loop.first}–${loop.last} replaces` : `Line ${row + 1} came from`;
    const description = instructions.length
      ? `${subject} ${amount}: ${this.tally(instructions)}.`
      : `Line ${row + 1} has no instructions of its own.`;
    const notes = (this.explanations.get(row) ?? []).map((text) => `Note: ${text}. `).join("");
    return { input, source, description: notes + description + this.provenance(instructions) };
  }

  /**
   * @param {number[]} rows
   * @returns {string} The commonest opcodes, each with its count.
   */
  tally(rows) {
    const opcodes = rows.map((row) => /^(?:\s|\/\*.*?\*\/|\S+:\s|[{@]\S*\s)*(\w*)/.exec(this.input.text[row])?.[1] ?? "");
    const sorted = commonest(opcodes).map(([opcode, count]) => `${count} ${opcode}`);
    return sorted.slice(0, 6).join(", ") + (sorted.length > 6 ? " and others" : "");
  }

  /** @returns {Summary} */
  summary() {
    const { architecture, form, registers, sharedBytes, maxThreads, barriers, isProved } = this.detail;
    const facts = [
      architecture,
      counted(this.input.isInstruction.replaceAll("0", "").length, "instruction"),
      registers !== null && counted(registers, "register"),
      sharedBytes !== null && `${counted(sharedBytes, "byte")} shared`,
      maxThreads !== null && `at most ${counted(maxThreads, "thread")}`,
      barriers !== null && counted(barriers, "barrier"),
    ];
    const verdict = isProved === null ? "refused" : isProved ? "proved" : "not proved";
    const messages = this.source.messages.map((it) => ({ ...it, line: this.input.numbers.includes(it.line) ? it.line : null }));
    return { verdict, facts, messages, heading: form.toUpperCase(), origin: this.input.name };
  }
}

/**
 * @param {string[]} items
 * @returns {[string, number][]} Each with its count.
 */
function commonest(items) {
  const counts = new Map();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

