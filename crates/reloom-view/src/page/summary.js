// What is said above the code about the open kernel.

/**
 * @typedef {object} Summary
 * @property {string} verdict Whether it is proved, or what became of it.
 * @property {(?string | false)[]} facts
 * @property {Message[]} messages
 * @property {string} heading Of the left pane.
 * @property {string} origin Where that comes from.
 */

/**
 * @param {Kernel} kernel
 * @param {Summary} summary
 * @param {(line: number) => string} link To a line of the input.
 */
function describe(kernel, { verdict, facts, messages, heading, origin }, link) {
  Object.assign(byId("name"), { textContent: kernel.label, title: `${kernel.name}\n${kernel.symbol}` });
  Object.assign(byId("form"), { textContent: heading, title: origin });
  const chip = element("li", `verdict ${verdict.replace(" ", "-")}`, verdict);
  byId("resources").replaceChildren(chip, ...facts.flatMap((text) => (text ? element("li", "", text) : [])));
  const item = (/** @type {Message} */ { kind, text, help, line }) => {
    const made = element("li", kind, `${kind}: ${text}${help ? `; ${help}` : ""}`);
    if (line !== null) made.append(element("a", "", `line ${line}`, { href: link(line) }));
    return made;
  };
  const notes = messages.filter(({ kind }) => kind === "note");
  byId("warnings").replaceChildren(...messages.filter(({ kind }) => kind !== "note").map(item));
  byId("notes").hidden = !notes.length;
  byId("notes").querySelector("summary").textContent = `${counted(notes.length, "note")} on what is left as it was, or not proved`;
  byId("notes").querySelector("ul").replaceChildren(...notes.map(item));
  byId("messages").hidden = !messages.length;
}

