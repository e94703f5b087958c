// What keys do. Letters work anywhere but in a field. Arrows, Enter and the like belong to whatever has the focus.

/** @typedef {Record<string, () => unknown>} Keys */

/**
 * @param {Viewer} viewer
 * @returns {Keys}
 */
function letterKeys(viewer) {
  const editing = { r: () => viewer.rename(), ";": () => viewer.comment(), s: () => viewer.editor.save(), l: () => viewer.switchLanguage() };
  return {
    j: () => viewer.move(1),
    k: () => viewer.move(-1),
    n: () => viewer.visit(1),
    p: () => viewer.visit(-1),
    u: () => viewer.nextUse(),
    z: () => viewer.fold(),
    "]": () => viewer.stepKernel(1),
    "[": () => viewer.stepKernel(-1),
    "/": () => (viewer.layout.switchList(true), viewer.list.search.focus(), viewer.list.search.select()),
    f: () => (viewer.finders[viewer.active.side].field.focus(), viewer.finders[viewer.active.side].field.select()),
    c: () => copyAll(viewer.active),
    b: () => viewer.switchList(),
    t: () => viewer.switchTheme(),
    "?": () => byId("keys").showModal(),
    ...(viewer.versions ? {} : editing),
  };
}

/**
 * @param {Viewer} viewer
 * @param {Element} focused
 * @returns {Keys}
 */
function keysFor(viewer, focused) {
  const leave = () => viewer.active.focus();
  const inList = { ArrowDown: () => viewer.stepKernel(1), ArrowUp: () => viewer.stepKernel(-1), Escape: leave };
  if (focused === viewer.list.search) return { ...inList, Enter: () => (viewer.openSearched(), leave()) };
  if (focused.matches("input")) return { Escape: leave };
  if (focused.closest("#kernels")) return { ...letterKeys(viewer), ...inList, Enter: leave };
  if (focused !== document.body && !focused.closest(".code")) return { ...letterKeys(viewer), Escape: leave };
  const [top, bottom] = viewer.active.rows.visible();
  return {
    ...letterKeys(viewer),
    ArrowDown: () => viewer.move(1),
    ArrowUp: () => viewer.move(-1),
    PageDown: () => viewer.move(bottom - top),
    PageUp: () => viewer.move(top - bottom),
    Home: () => viewer.move(-Infinity),
    End: () => viewer.move(Infinity),
    Enter: () => viewer.cross(),
    Escape: () => viewer.clear(),
  };
}

/**
 * @param {Viewer} viewer
 * @param {KeyboardEvent} event
 */
function press(viewer, event) {
  // Some layouts need AltGr for brackets, which Windows reports as Ctrl and Alt.
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isShortcut || event.isComposing || document.querySelector("dialog[open]") || !viewer.subject) return;
  const action = keysFor(viewer, document.activeElement)[event.key];
  if (!action) return;
  event.preventDefault();
  // A key that is pressed while a kernel opens is meant for that kernel.
  if (document.body.ariaBusy === "true") viewer.opening.then(action);
  else action();
}

