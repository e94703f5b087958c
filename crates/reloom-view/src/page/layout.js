// The theme, the sizes of the panes and whether the list shows. Each is kept across a reload.

/** In per cent. */
const [LEAST_SHARE, MOST_SHARE, SHARE_STEP] = [8, 85, 2];

class Layout {
  /** @param {number} paneShare How much the left pane has at first. */
  constructor(paneShare) {
    if (recall("theme")) document.documentElement.dataset.theme = recall("theme");
    this.showList(recall("list") ?? true);
    this.offerResizing("list", 18);
    this.offerResizing("pane", paneShare);
  }

  switchTheme() {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    remember("theme", (dataset.theme = isDark ? "light" : "dark"));
  }

  /** @param {boolean} isShown */
  showList(isShown) {
    byId("list").hidden = byId("list-handle").hidden = !isShown;
    byId("toggle-list").ariaPressed = String(isShown);
  }

  /** @param {boolean} isShown */
  switchList(isShown = byId("list").hidden) {
    this.showList(isShown);
    remember("list", isShown);
  }

  /**
   * @param {string} name
   * @param {number} initial The share of what is left of its handle.
   */
  offerResizing(name, initial) {
    const handle = byId(`${name}-handle`);
    const whole = name === "list" ? document.body : byId("panes");
    const resize = (/** @type {number} */ wanted) => {
      const share = Math.round(Math.min(Math.max(wanted, LEAST_SHARE), MOST_SHARE) * 10) / 10;
      handle.ariaValueNow = String(share);
      whole.style.setProperty(`--${name}-share`, `${share}%`);
      return share;
    };
    const change = (/** @type {number} */ wanted) => remember(`${name}-share`, resize(wanted));
    resize(recall(`${name}-share`) ?? initial);
    handle.addEventListener("pointerdown", (/** @type {PointerEvent} */ event) => {
      event.preventDefault();
      handle.setPointerCapture(event.pointerId);
    });
    handle.addEventListener("pointermove", (/** @type {PointerEvent} */ event) => {
      const { left, width } = whole.getBoundingClientRect();
      if (handle.hasPointerCapture(event.pointerId)) change(((event.clientX - left) / width) * 100);
    });
    handle.addEventListener("dblclick", () => change(initial));
    handle.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
      const step = { ArrowLeft: -SHARE_STEP, ArrowRight: SHARE_STEP }[event.key];
      if (step) change(Number(handle.ariaValueNow) + step);
    });
  }
}

