// Splits source into words, literals, comments and marks, as reloom's `tokens.rs` does when it places a note.

const TOKEN = /[\w$]+|\/\/.*|"(?:[^"\\]|\\.)*"|./gsu;

/**
 * @param {string} line
 * @returns {string[]} Together they are the whole line.
 */
function tokens(line) {
  return line.match(TOKEN) ?? [];
}

/**
 * @param {string} line
 * @returns {string[]} Without spaces and comments.
 */
function significant(line) {
  return tokens(line).filter((token) => token.trim() && !token.startsWith("//"));
}

/**
 * @param {string} line
 * @param {Map<string, string>} names
 * @returns {string} A member keeps its name.
 */
function renamed(line, names) {
  const isMember = (/** @type {number} */ at) => /(?:\.|->|::)$/.test(line.slice(Math.max(at - 2, 0), at));
  return names.size ? line.replace(TOKEN, (token, at) => (names.has(token) && !isMember(at) ? names.get(token) : token)) : line;
}

