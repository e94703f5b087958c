// Small helpers for the document. Text only ever goes into text nodes.

/**
 * @param {string} id
 * @returns {any}
 */
function byId(id) {
  return document.getElementById(id);
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {string} text
 * @param {object} properties
 * @returns {any}
 */
function element(tag, className = "", text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { className, textContent: text }, properties);
}

/**
 * @param {number} number
 * @param {string} noun
 * @returns {string}
 */
function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {number[]} numbers In order.
 * @returns {string} Such as "lines 3, 7–12".
 */
function lineRanges(numbers) {
  const runs = [];
  for (const number of numbers) {
    if (runs.at(-1)?.[1] === number - 1) runs[runs.length - 1][1] = number;
    else runs.push([number, number]);
  }
  const ranges = runs.map(([first, last]) => (first === last ? first : `${first}–${last}`));
  return `line${numbers.length > 1 ? "s" : ""} ${ranges.join(", ")}`;
}

/** @param {string} text Goes into the page's last line. */
function say(text) {
  Object.assign(byId("status"), { textContent: text, title: text });
}

