// What is kept across a reload. A browser may refuse to keep anything for a local file.

/**
 * @param {string} key
 * @returns {any} Null if nothing is kept.
 */
function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(`reloom:${key}`) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {string} key
 * @param {unknown} value
 * @returns {boolean} Whether it is kept.
 */
function remember(key, value) {
  try {
    localStorage.setItem(`reloom:${key}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

