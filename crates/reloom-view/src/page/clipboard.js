// Copies a pane's text. Its rows stand alone and most are not in the document, so the browser could not.

/**
 * @param {Pane} pane
 * @param {number} first
 * @param {number} end
 * @returns {string[]} Those rows, without the gaps of a diff.
 */
function linesOf({ contents }, first = 0, end = contents.text.length) {
  return contents.text.slice(first, end).filter((_, offset) => contents.numbers[first + offset] !== null);
}

/**
 * @param {Pane} pane
 * @returns {?string} What is selected, if it starts or ends in the pane.
 */
function selectedText(pane) {
  const [selection, { text }] = [getSelection(), pane.contents];
  if (selection.isCollapsed || !text.length) return null;
  // Firefox splits a selection at everything that cannot be selected.
  const [opening, closing] = [selection.getRangeAt(0), selection.getRangeAt(selection.rangeCount - 1)];
  if (!pane.code.contains(opening.startContainer) && !pane.code.contains(closing.endContainer)) return null;
  /** @type {(node: Node, offset: number) => ?[number, number]} */
  const place = (node, offset) => {
    const row = pane.rowOf(node);
    if (row === null) return null;
    const [code, before] = [byId(`${pane.side}-${row}`).querySelector(".text"), document.createRange()];
    before.selectNodeContents(code);
    const side = before.comparePoint(node, offset);
    if (side === 0) before.setEnd(node, offset);
    return [row, side < 0 ? 0 : before.toString().length];
  };
  const [first, start] = place(opening.startContainer, opening.startOffset) ?? [0, 0];
  const [last, end] = place(closing.endContainer, closing.endOffset) ?? [text.length - 1, text.at(-1).length];
  const lines = linesOf(pane, first, last + 1).join("\n");
  return lines.slice(start, lines.length - (text[last].length - end));
}

/**
 * @param {Pane} pane
 * @returns {Promise<void>}
 */
async function copyAll(pane) {
  const button = pane.section.querySelector(".copy");
  if (button.disabled) return say("There is nothing to copy.");
  const text = linesOf(pane).join("\n") + "\n";
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page that is served over plain HTTP has only the old way.
    const area = document.body.appendChild(element("textarea", "", "", { value: text }));
    area.select();
    isCopied = document.execCommand("copy");
    area.remove();
    pane.focus();
  }
  button.textContent = isCopied ? "Copied" : "Cannot copy";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

/** @param {Pane} pane */
function offerCopying(pane) {
  pane.section.querySelector(".copy").addEventListener("click", () => copyAll(pane));
  document.addEventListener("copy", (event) => {
    const text = event.defaultPrevented || document.activeElement.matches("input, textarea") ? null : selectedText(pane);
    if (text === null) return;
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  });
  pane.code.addEventListener("keydown", (event) => {
    if (event.key !== "a" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    getSelection().selectAllChildren(pane.code);
  });
}

