// Which rows of one pane go with a row of the other. Rows count from 0, and the lines that a reader sees from 1.

/**
 * @typedef {"input" | "source"} Side
 * @typedef {{name: string, text: string[], numbers: number[], isInstruction: string}} Listing
 * @typedef {{first: number, last: number, instructions: number}} Loop
 * @typedef {{kind: "error" | "warning", text: string, help: ?string, line: ?number}} Message
 * @typedef {{text: string[], origins: number[][], loops: Loop[], messages: Message[]}} Source
 * @typedef {{input: number[], source: number[], description: string}} Marks
 */

/** @type {Marks} */
const NO_MARKS = { input: [], source: [], description: "" };

/**
 * @param {number} number
 * @param {string} noun
 * @returns {string}
 */
function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

class Mapping {
  /**
   * @param {Listing} input
   * @param {Source} source
   */
  constructor(input, source) {
    this.input = input;
    this.source = source;
    const rows = new Map(input.numbers.map((number, row) => [number, row]));
    /** @type {number[][]} */
    this.origins = source.origins.map((numbers) => numbers.flatMap((number) => rows.get(number) ?? []));
    /** @type {number[][]} */
    this.destinations = input.text.map(() => []);
    this.origins.forEach((origins, row) => origins.forEach((origin) => this.destinations[origin].push(row)));
    /** @type {Map<number, Loop>} By the row of its head. */
    this.loops = new Map(source.loops.map((loop) => [loop.first - 1, loop]));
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
    const lines = `line${source.length > 1 ? "s" : ""} ${source.map((it) => it + 1).join(", ")}`;
    const fate = source.length ? `went into ${lines}` : "left no line";
    return { input: [row], source, description: `Line ${this.input.numbers[row]} ${fate} of the source.` };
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
    const subject = loop ? `The loop on lines ${loop.first} to ${loop.last} replaces` : `Line ${row + 1} came from`;
    const description = instructions.length
      ? `${subject} ${amount}: ${this.tally(instructions)}.`
      : `Line ${row + 1} has no instructions of its own.`;
    return { input, source, description };
  }

  /**
   * @param {number[]} rows
   * @returns {string} The commonest opcodes, each with its count.
   */
  tally(rows) {
    /** @type {Map<string, number>} */
    const counts = new Map();
    for (const row of rows) {
      const opcode = /^(?:\s|\/\*.*?\*\/|\S+:\s|[{@]\S*\s)*(\w*)/.exec(this.input.text[row])?.[1] ?? "";
      counts.set(opcode, (counts.get(opcode) ?? 0) + 1);
    }
    const sorted = [...counts].sort((a, b) => b[1] - a[1]).map(([opcode, count]) => `${count} ${opcode}`);
    return sorted.slice(0, 6).join(", ") + (sorted.length > 6 ? " and others" : "");
  }
}

