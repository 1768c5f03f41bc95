// What is said of a node: in its box, in the panel beside the graph, and to a search.
const NODE_WIDTH = 250, LINE_HEIGHT = 16, LINE_LENGTH = 35, MOST_WEIGHTS = 3, MOST_LISTED = 200;
// An operator has the colour of the first family whose pattern fits its name.
const FAMILIES = [
  ["products", /conv(?!ert)|separable|depthwise|linear(?!2d)|matmul|^b?mm$|addmm|fullyconnected|matrixmultiply|feed_forward|gate|lstm|gru|rnn/i],
  ["attention", /attention|sdpa|rotary|delta_rule/i],
  ["reductions", /norm|softmax|pool|mean|sum|amax|amin|^var/i],
  ["moves", /view|copy|reshape|transpose|permute|^cat|concat|slice|pad|index|gather|embedding|clone|move|cache|split|select/i],
  ["arithmetic", /./]];

const milliseconds = ms => `${ms >= 100 ? ms.toFixed(0) : ms >= .001 ? ms.toPrecision(3) : ms.toFixed(4)} ms`;

// The end of a name says more than its start, which it shares with its neighbours.
const tail = name => name.length > LINE_LENGTH ? `\u2026${name.slice(3 - LINE_LENGTH)}` : name;

// A long type on up to three lines, cut between its sizes.
function wrapped(type) {
  const lines = [];
  for (const part of type.split(/(?<=,) /)) {
    const fits = lines.length === 3 || `${lines.at(-1)} ${part}`.length <= LINE_LENGTH;
    lines.push(lines.length && fits ? `${lines.pop()} ${part}` : lines.length ? `\u00a0 ${part}` : part);
  }
  return lines;
}

class GraphNodes {
  constructor(graph) {
    Object.assign(this, graph);
    this.users = this.values.map(() => []);
    this.nodes.forEach((node, index) => node.inputs.forEach(({value}) => this.users[value].push(index)));
    this.isTimed = this.nodes.some(node => node.ms !== undefined);
    this.slowest = largest(this.nodes, node => node.ms ?? 0, 0);
    // These include what is inside a group.
    this.times = this.nodes.map(node => node.ms);
    this.counts = this.nodes.map(node => Number(node.kind === "operator"));
    for (let index = this.nodes.length - 1; index >= 0; --index) {
      const {parent} = this.nodes[index];
      if (parent < 0) continue;
      this.counts[parent] += this.counts[index];
      if (this.times[index] !== undefined) this.times[parent] = (this.times[parent] ?? 0) + this.times[index];
    }
    this.total = this.nodes.reduce((sum, node) => sum + (node.ms ?? 0), 0);
  }

  // "aten::add.out" is "add".
  title(index) {
    const {kind, op} = this.nodes[index];
    return kind === "operator" ? op.replace(/^\w+::/, "").replace(/\.\w*$/, "") || op : op;
  }

  family(index) {
    const {kind} = this.nodes[index];
    return kind === "operator" ? (FAMILIES.find(([, pattern]) => pattern.test(this.title(index))) ?? FAMILIES.at(-1))[0] : kind;
  }

  heat(index) { return this.slowest ? (this.nodes[index].ms ?? 0) / this.slowest : 0; }

  time(index) {
    const ms = this.times[index];
    return ms === undefined ? "" : `${milliseconds(ms)}, ${(100 * ms / (this.total || 1)).toFixed(1)}%`;
  }

  // The lines of a box below its title, each with its class.
  lines(index) {
    const node = this.nodes[index], values = node.inputs.map(({value}) => this.values[value]);
    const weights = values.filter(value => value.size !== undefined).sort((a, b) => b.size - a.size);
    const ends = node.kind === "operator" || node.kind === "group" ? [] : values.filter(value => value.size === undefined);
    const results = [...node.results.map(value => this.values[value]), ...ends];
    const listed = (items, className, textOf) => [
      ...items.slice(0, MOST_WEIGHTS).flatMap(textOf).map(text => [text, className]),
      ...(items.length > MOST_WEIGHTS ? [[`and ${items.length - MOST_WEIGHTS} more`, className]] : [])];
    return [...(node.name ? [[tail(node.name.replace(/^XNN\w+ (?=\d+ of )/, "node ")), "name"]] : []),
            ...(node.kind === "group" ? [[`${this.counts[index]} operators inside`, "name"]] : []),
            ...listed(weights, "weight", value => value.format ? `${value.format} ${value.type.replace(/^\w+/, "")}` : value.type),
            ...listed(results, "result", value => wrapped(value.type))];
  }

  size(index) { return {w: NODE_WIDTH, h: 26 + LINE_HEIGHT * this.lines(index).length}; }

  // A value by its maker.
  source(value) {
    const {maker, label} = this.values[value], node = this.nodes[maker];
    return node.kind === "input" || node.kind === "state" ? node.name || node.op : `${this.title(maker)} ${label}`;
  }

  // The nodes that have all the words.
  find(query) {
    const words = query.toLowerCase().split(/\s+/).filter(word => word);
    if (!words.length) return [];
    this.texts ??= this.nodes.map(node => [
      node.op, node.name, node.remark,
      ...[...node.results, ...node.inputs.map(({value}) => value).filter(value => this.values[value].size !== undefined)]
          .map(value => this.values[value]).flatMap(value => [value.label, value.type, value.name, value.format]),
    ].join(" ").toLowerCase());
    return [...this.nodes.keys()].filter(index => words.every(word => this.texts[index].includes(word)));
  }

  // These two fill the panel. `go` selects a node.
  list(panel, heading, indices, go) {
    if (indices.length) add(panel, "h4", heading);
    for (const index of indices.slice(0, MOST_LISTED)) {
      const entry = add(panel, "button", "", "entry");
      const {kind, name, op, results, inputs} = this.nodes[index], isEnd = kind !== "operator" && kind !== "group";
      add(entry, "b", isEnd ? name || op : this.title(index));
      add(entry, "span", this.time(index), "time");
      add(entry, "div", isEnd ? this.values[results[0] ?? inputs[0]?.value]?.type : name);
      entry.onclick = () => go(index);
    }
    if (indices.length > MOST_LISTED) add(panel, "p", `and ${indices.length - MOST_LISTED} more`);
  }

  describe(panel, index, go) {
    const node = this.nodes[index];
    const fact = (key, text) => {
      const line = add(panel, "div", "", "fact");
      if (key) add(line, "span", key, "key");
      add(line, "span", text);
      return line;
    };
    const link = (line, text, target) => add(line, "button", text, "link").onclick = () => go(target);
    add(panel, "h4", node.op, "operator");
    if (node.name) fact("", node.name);
    if (node.remark) fact("", node.remark);
    if (this.isTimed && (node.kind === "operator" || node.kind === "group")) fact("time", this.time(index) || "none of its own");
    if (node.parent >= 0) link(fact("inside", ""), this.title(node.parent), node.parent);
    if (node.inputs.length) add(panel, "h4", "Takes");
    for (const {parameter, value} of node.inputs.slice(0, MOST_LISTED)) {
      const {label, type, maker, size, name, format} = this.values[value], line = fact(parameter, `${label} ${type}`);
      if (maker >= 0) link(line, `from ${this.title(maker)} ${this.nodes[maker].name}`, maker);
      if (size !== undefined) add(line, "div", [name, format, bytes(size)].filter(text => text).join(", "), "stored");
    }
    if (node.attributes.length) add(panel, "h4", "Settings");
    for (const {name, text} of node.attributes) fact(name, text);
    if (node.results.length) add(panel, "h4", "Gives");
    for (const value of node.results.slice(0, MOST_LISTED)) {
      const line = fact("", `${this.values[value].label} ${this.values[value].type}`);
      for (const user of [...new Set(this.users[value])].slice(0, MOST_LISTED)) link(line, `to ${this.title(user)} ${this.nodes[user].name}`, user);
    }
  }
}
