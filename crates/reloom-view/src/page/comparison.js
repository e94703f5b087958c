// Two versions of a kernel. The panes have the same rows, with a gap where only one version has a line.

class Comparison {
  /**
   * @param {Kernel} kernel
   * @param {Change} change
   * @param {string[]} titles
   */
  constructor(kernel, change, titles) {
    [this.kernel, this.change, this.titles] = [kernel, change, titles];
    /** The first row of each run of rows that differ. */
    this.hunks = change.rows.flatMap(([, , isChanged], row) => (isChanged && !change.rows[row - 1]?.[2] ? row : []));
  }

  /**
   * @param {Side} side
   * @returns {Contents}
   */
  contents(side) {
    const { rows, texts, versions, areInstructions } = this.change;
    const at = side === "input" ? 0 : 1;
    const line = (/** @type {number} */ of, /** @type {number} */ row) => texts[of][(rows[row][of] ?? 0) - 1] ?? "";
    const kind = (/** @type {number} */ row) => (rows[row][at] === null ? "gap" : rows[row][2] ? ["removed", "added"][at] : "");
    return {
      text: rows.map((_, row) => line(at, row)),
      numbers: rows.map((lines) => lines[at]),
      grammar: GRAMMARS[areInstructions ? versions[at].form : "source"],
      badges: () => [],
      kind,
      emphasis: (row) => (rows[row][2] && !rows[row].includes(null) ? differingPart(line(at, row), line(1 - at, row)) : []),
      stripes: rows.flatMap(([, , isChanged], row) => (isChanged ? row : [])),
    };
  }

  /**
   * @param {Side} _side
   * @param {number} row
   * @returns {Marks}
   */
  marks(_side, row) {
    const [before, after, isChanged] = this.change.rows[row];
    const fate = after === null ? "is removed" : `${isChanged ? "became" : "is now"} line ${after}`;
    return { input: [row], source: [row], description: before === null ? `Line ${after} is new.` : `Line ${before} ${fate}.` };
  }

  /** @returns {Summary} */
  summary() {
    const { versions, reason } = this.change;
    const fact = (/** @type {(build: Build) => ?(string | number)} */ read, unit = "") => {
      const values = new Set(versions.map((build) => build && read(build)).filter((value) => value !== null));
      return values.size > 0 && `${[...values].join(" → ")}${unit}`;
    };
    const facts = [
      reason,
      fact((build) => `${build.architecture ?? ""} ${build.form.toUpperCase()}`.trim()),
      fact((build) => build.registers, " registers"),
      fact((build) => build.sharedBytes, " bytes shared"),
      this.hunks.length > 0 && counted(this.hunks.length, "change"),
    ];
    return { verdict: this.kernel.state, facts, messages: [], heading: this.titles[0], origin: versions[0]?.name ?? "" };
  }
}

/**
 * @param {string} line
 * @param {string} other
 * @returns {[number, number][]} What is left between the tokens that both start with and those that both end with.
 */
function differingPart(line, other) {
  const [own, others] = [tokens(line), tokens(other)];
  const most = Math.min(own.length, others.length);
  let [start, end] = [0, 0];
  while (start < most && own[start] === others[start]) start++;
  while (start + end < most && own.at(-1 - end) === others.at(-1 - end)) end++;
  const [from, to] = [start, own.length - end].map((count) => own.slice(0, count).join("").length);
  return from < to ? [[from, to]] : [];
}

