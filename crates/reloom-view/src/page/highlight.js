// Colours a line of code.

/** @typedef {{classes: string[], pattern: RegExp}} Grammar */

/** The classes of what a click marks the uses of. */
const NAMES = ["word", "register", "label", "builtin"];
/** The rest of a longer line stays plain. */
const MAX_COLOURED = 2000;

/**
 * @param {[string, RegExp][]} rules A class and what gets it. The first to match at a place counts.
 * @returns {Grammar}
 */
function grammar(rules) {
  const pattern = new RegExp(rules.map(([, rule]) => `(${rule.source})`).join("|"), "g");
  return { classes: rules.map(([name]) => name), pattern };
}

const COMMENT = /\/\/.*|\/\*.*?\*\//;
const STRING = /"(?:[^"\\]|\\.)*"/;
const NUMBER = /\b\d(?:[\w.]|(?<=\de)[-+])*/;
const WORD = /[A-Za-z_$][\w$]*/;

/** @type {Record<string, Grammar>} */
const GRAMMARS = {
  ptx: grammar([
    ["comment", COMMENT],
    ["string", STRING],
    ["keyword", /(?<=^[\s{]*(?:@\S+\s+)?)[a-z]\w*(?=[.\s;])/],
    ["register", /%\w+(?:\.[xyz]\b)?/],
    ["type", /\.[a-zA-Z][\w:]*/],
    ["label", /\$L\w*/],
    ["word", WORD],
    ["number", NUMBER],
  ]),
  sass: grammar([
    ["comment", COMMENT],
    ["string", STRING],
    ["label", /\.L_\w+/],
    ["register", /\b(?:U?[RP](?:\d+|[ZT])|B\d+|SR_\w+)\b/],
    ["type", /\.\w+/],
    ["keyword", /\b[A-Z][A-Z\d_]+\b/],
    ["word", WORD],
    ["number", NUMBER],
  ]),
  amd: grammar([
    ["comment", /\/\/.*|;.*/],
    ["string", STRING],
    ["label", /\.L\w+/],
    ["register", /\b(?:[vs](?:\d+\b|\[\d+:\d+\])|(?:vcc|exec)(?:_lo|_hi)?\b)/],
    ["keyword", /\b(?:[vs]|ds|global|flat|scratch|buffer)_\w+/],
    ["type", /\.\w+/],
    ["word", WORD],
    ["number", NUMBER],
  ]),
  source: grammar([
    ["comment", COMMENT],
    ["string", STRING],
    ["keyword", /#\w+|\b(?:if|else|for|while|do|switch|case|default|break|continue|return|goto|asm)\b/],
    ["keyword", /\b(?:extern|static|struct|namespace|const|volatile|template|true|false|__[a-z_]+__)\b/],
    ["type", /\b(?:void|bool|(?:un)?signed|size_t|u?(?:char|short|int|long|float|double)[1-4]?|__half2?)\b/],
    ["builtin", /\b(?:threadIdx|blockIdx|blockDim|gridDim)\b|\b[A-Za-z_]\w*(?=\()/],
    ["word", WORD],
    ["number", NUMBER],
  ]),
};

/**
 * @param {string} line
 * @param {Grammar} grammar
 * @returns {{text: string, className: string}[]} Together they are the whole line.
 */
function highlight(line, { classes, pattern }) {
  const pieces = [];
  let done = 0;
  for (const match of line.slice(0, MAX_COLOURED).matchAll(pattern)) {
    const className = classes.find((_, rule) => match[rule + 1] !== undefined) ?? "";
    pieces.push({ text: line.slice(done, match.index), className: "" }, { text: match[0], className });
    done = match.index + match[0].length;
  }
  return [...pieces, { text: line.slice(done), className: "" }].filter((piece) => piece.text);
}

/**
 * @param {string} line
 * @param {Grammar} grammar
 * @param {[number, number][]} matches Where each starts and ends, in order.
 * @returns {(string | HTMLElement)[]}
 */
function coloured(line, grammar, matches) {
  let end = 0;
  return highlight(line, grammar).flatMap(({ text, className }) => {
    const parts = [];
    let done = end;
    end += text.length;
    for (const [from, to] of matches) {
      if (to <= done || from >= end) continue;
      parts.push(line.slice(done, Math.max(from, done)), element("mark", "", line.slice(Math.max(from, done), Math.min(to, end))));
      done = Math.min(to, end);
    }
    parts.push(line.slice(done, end));
    if (!className) return parts;
    const span = element("span", className);
    span.append(...parts);
    return span;
  });
}

