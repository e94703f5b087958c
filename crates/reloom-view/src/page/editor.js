// The dialogs in which a reader renames and comments, and the names file that saves what they did.

const NAMES_HEADER = "// For `reloom decompile --names` and `reloom view --names`. Declarations of kernels and structs may be added.";

class Editor {
  /**
   * @param {Kernel[]} kernels
   * @param {() => void} refresh Shows the open kernel's source again.
   */
  constructor(kernels, refresh) {
    [this.kernels, this.refresh] = [kernels, refresh];
    /** @type {Map<number, Edits>} Those of this visit, which hold even where the browser keeps nothing. */
    this.changed = new Map();
    for (const button of document.querySelectorAll("dialog .cancel")) {
      button.addEventListener("click", () => button.closest("dialog").close());
    }
  }

  /**
   * @param {number} number
   * @param {Decompiled} detail
   * @returns {Edits}
   */
  editsOf(number, detail) {
    return this.changed.get(number) ?? new Edits(this.kernels[number], detail);
  }

  /**
   * @param {string} id Of the dialog.
   * @param {Edits} edits
   * @param {string} value What its field starts with.
   * @param {(value: string) => string | void} accept Gives any objection.
   */
  ask(id, edits, value, accept) {
    const [dialog, field, objection] = [byId(id), byId(id).querySelector("input"), byId(id).querySelector(".error")];
    [field.value, objection.textContent] = [value, ""];
    dialog.querySelector("form").onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      objection.textContent = accept(field.value.trim()) || "";
      if (objection.textContent) return;
      dialog.close();
      this.changed.set(this.kernels.indexOf(edits.kernel), edits);
      this.refresh();
      say(edits.keep() ? "Kept in this browser. Save makes a names file." : "This browser keeps nothing, so use Save before you leave.");
    };
    dialog.showModal();
    field.focus();
    field.select();
  }

  /**
   * @param {Edits} edits
   * @param {string[]} candidates The first that is a variable is offered.
   */
  rename(edits, candidates) {
    const [variables, choice] = [edits.variables(), byId("variable")];
    if (!variables.length) return say("This kernel has no variable to rename.");
    choice.replaceChildren(...variables.map((name) => element("option", "", name)));
    choice.value = candidates.find((name) => variables.includes(name)) ?? variables[0];
    choice.onchange = () => (byId("renaming").querySelector("input").value = choice.value);
    this.ask("renaming", edits, choice.value, (name) => edits.objection(choice.value, name) || edits.setName(choice.value, name));
  }

  /**
   * @param {Mapping} mapping
   * @param {?number} row
   */
  comment({ edits, source }, row) {
    const text = row === null ? null : edits.comment(source, row);
    if (text === null) return say("Select a line of the kernel's source to comment on.");
    this.ask("commenting", edits, text, (value) => edits.setComment(source, row, value));
  }

  /** @returns {Promise<void>} */
  async save() {
    const lines = [];
    for (const [number, kernel] of this.kernels.entries()) {
      if (!this.changed.has(number) && !kernel.isNamed && !recall(Edits.key(kernel))) continue;
      lines.push(...this.editsOf(number, await readDetail(number)).pragmas());
    }
    if (!lines.length) return say("There is nothing to save. Rename a variable or comment on a line first.");
    const href = URL.createObjectURL(new Blob([[NAMES_HEADER, ...lines, ""].join("\n")], { type: "application/octet-stream" }));
    element("a", "", "", { href, download: "names.h" }).click();
    say("Saved as names.h.");
  }
}

