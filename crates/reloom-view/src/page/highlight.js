// Colours a line of code. Text only ever goes into text nodes.

/** @typedef {{classes: string[], pattern: RegExp}} Grammar */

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
    ["", WORD],
    ["number", NUMBER],
  ]),
  sass: grammar([
    ["comment", COMMENT],
    ["string", STRING],
    ["label", /\.L_\w+/],
    ["register", /\b(?:U?[RP](?:\d+|[ZT])|B\d+|SR_\w+)\b/],
    ["type", /\.\w+/],
    ["keyword", /\b[A-Z][A-Z\d_]+\b/],
    ["", WORD],
    ["number", NUMBER],
  ]),
  amd: grammar([
    ["comment", /\/\/.*|;.*/],
    ["string", STRING],
    ["label", /\.L\w+/],
    ["register", /\b(?:[vs](?:\d+\b|\[\d+:\d+\])|(?:vcc|exec)(?:_lo|_hi)?\b)/],
    ["keyword", /\b(?:[vs]|ds|global|flat|scratch|buffer)_\w+/],
    ["type", /\.\w+/],
    ["", WORD],
    ["number", NUMBER],
  ]),
  source: grammar([
    ["comment", COMMENT],
    ["string", STRING],
    ["keyword", /#\w+|\b(?:if|else|for|while|do|switch|case|default|break|continue|return|goto|asm)\b/],
    ["keyword", /\b(?:extern|static|struct|namespace|const|volatile|template|true|false|__[a-z_]+__)\b/],
    ["type", /\b(?:void|bool|(?:un)?signed|size_t|u?(?:char|short|int|long|float|double)[1-4]?|__half2?)\b/],
    ["builtin", /\b(?:threadIdx|blockIdx|blockDim|gridDim)\b|\b[A-Za-z_]\w*(?=\()/],
    ["", WORD],
    ["number", NUMBER],
  ]),
};

/**
 * @param {string} tag
 * @param {string} className
 * @param {string} text
 * @returns {HTMLElement}
 */
function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/**
 * @param {string} line
 * @param {Grammar} grammar
 * @returns {(string | HTMLElement)[]}
 */
function highlight(line, { classes, pattern }) {
  const parts = [];
  let done = 0;
  for (const match of line.slice(0, MAX_COLOURED).matchAll(pattern)) {
    const name = classes.find((_, rule) => match[rule + 1] !== undefined);
    if (!name) continue;
    parts.push(line.slice(done, match.index), element("span", name, match[0]));
    done = match.index + match[0].length;
  }
  return [...parts, line.slice(done)];
}

