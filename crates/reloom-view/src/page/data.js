// The data that the page was written with. Rows count from 0, and the lines that a reader sees from 1.

/**
 * @typedef {"input" | "source"} Side The left pane and the right one.
 * @typedef {"cuda" | "hip"} Language
 * @typedef {{title: string, versions?: string[], kernels: Kernel[]}} Index It has versions if it is of a diff.
 *
 * @typedef {object} Kernel
 * @property {string} name
 * @property {string} symbol
 * @property {string} id
 * @property {string} family
 * @property {string} label Its shortened name.
 * @property {string} distinction What tells it from others with that label.
 * @property {string} state "warning", "error", the outcome of a diff, or nothing.
 * @property {string} [digest] Of its source.
 * @property {boolean} [isNamed] A names file gave it names or notes.
 *
 * @typedef {{name: string, text: string[], numbers: number[], isInstruction: string, origins: ?(?string)[]}} Listing
 * @typedef {{first: number, last: number, instructions: number}} Loop
 * @typedef {{kind: "error" | "warning" | "note", text: string, help: ?string, line: ?number}} Message
 *
 * @typedef {object} Source
 * @property {string[]} text
 * @property {[number, number]} definition The rows of the kernel itself.
 * @property {[number, string][]} notes Each with its row.
 * @property {number[][]} origins
 * @property {Loop[]} loops
 * @property {Message[]} messages
 *
 * @typedef {{architecture: ?string, form: string, registers: ?number, sharedBytes: ?number}} Build
 * @typedef {{maxThreads: ?number, barriers: ?number, isProved: ?boolean, variables: [string, string][]}} Facts
 * @typedef {Build & Facts & {input: Listing, cuda: Source, hip: Source}} Decompiled
 *
 * @typedef {object} Change
 * @property {?(Build & {name: string})[]} versions
 * @property {?string} reason
 * @property {string[][]} texts
 * @property {boolean} areInstructions
 * @property {[?number, ?number, boolean][]} rows The line of each text, and whether they differ.
 */

/**
 * @param {number} number
 * @returns {Promise<any>} That kernel's `Decompiled` or `Change`.
 */
async function readDetail(number) {
  // An element is whole once something follows it.
  while (document.readyState === "loading" && !byId(`kernel${number}`)?.nextSibling) {
    await new Promise((done) => setTimeout(done, 5));
  }
  const detail = await unpack(byId(`kernel${number}`).textContent);
  if (detail.input) [[detail.input.numbers], detail.cuda.origins, detail.hip.origins].forEach(addUp);
  return detail;
}

/** @param {number[][]} lists Each number is stored as its difference from the one before. */
function addUp(lists) {
  let last = 0;
  for (const list of lists) list.forEach((step, at) => (list[at] = last += step));
}

/**
 * @param {string} text JSON, or that compressed and in Base64.
 * @returns {Promise<any>}
 */
async function unpack(text) {
  if (text.startsWith("{")) return JSON.parse(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

