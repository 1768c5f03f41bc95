// Where the nodes and the lines of a graph go: in rows, from top to bottom.
//
// Each open group is laid out alone, and is then one box of its parent. A value has one line, which
// forks to its users, and crosses the edge of a group at a port. Where that line would pass more
// than LONGEST rows, the far users get a tag that names the value instead. So the work is linear in
// the size of the graph, and an attention mask does not run beside every layer.
const LONGEST = 48, NEAR = 3, ROW_GAP = 30, GAP = 22, LANE_GAP = 12, PADDING = 14, HEADING = 26;
const TAG = {w: 130, h: 20};

const newBox = fields => ({w: 0, h: 0, x: 0, y: 0, row: 0, up: [], down: [], ...fields});
const largest = (items, of, least = -Infinity) => items.reduce((most, item) => Math.max(most, of(item)), least);

// A box goes as high as it can. One that no longest path leads to, such as a late input, then sinks
// to its first user.
function assignRows(boxes, wires) {
  const users = new Map(boxes.map(box => [box, []]));
  for (const wire of wires) for (const end of wire.to) users.get(wire.from.box).push(end.box);
  for (const box of boxes) {
    box.row = Math.max(box.row, box.side === "top" ? 0 : 1);
    for (const user of users.get(box)) user.row = Math.max(user.row, box.row + 1);
  }
  const last = largest(boxes, box => box.row + (box.side === "bottom" ? 0 : 1), 1);
  const lowest = (box, rowOf) => users.get(box).length ? -largest(users.get(box), user => -rowOf(user)) - 1 : box.row;
  const backwards = [...boxes].reverse(), latest = new Map(), held = new Set();
  for (const box of backwards) latest.set(box, lowest(box, user => latest.get(user)));
  for (const box of boxes) {
    if (box.side || latest.get(box) === box.row) held.add(box);
    if (held.has(box) && !box.side) users.get(box).forEach(user => held.add(user));
  }
  for (const box of backwards) {
    if (!held.has(box)) box.row = lowest(box, user => user.row);
  }
  boxes.filter(box => box.side === "bottom").forEach(box => box.row = last);
  return Array.from({length: last + 1}, () => []);
}

// Cuts the wires into links between neighbouring rows, with a lane in each row that they pass.
function linkRows(boxes, wires, rows) {
  const links = [], lanes = [];
  const place = box => (rows[box.row].push(box), box);
  const link = (from, to, value) => {
    const made = {from, to, value};
    from.box.down.push(made);
    to.box.up.push(made);
    links.push(made);
  };
  boxes.forEach(place);
  for (const {value, from, to} of wires) {
    const start = from.box.row;
    const reach = largest(to, end => end.box.row) - start > LONGEST ? NEAR : LONGEST;
    const lane = [from], tags = new Map();
    for (const end of to) {
      const row = end.box.row - 1;
      if (row - start < reach) {
        while (lane.length <= row - start) {
          lane.push({box: place(newBox({isLane: true, row: start + lane.length})), dx: 0});
          link(lane.at(-2), lane.at(-1), value);
        }
        link(lane[row - start], end, value);
      } else {
        if (!tags.has(row)) tags.set(row, place(newBox({...TAG, row, tag: value})));
        link({box: tags.get(row), dx: 0}, end, value);
        from.box.hasFarUsers = true;
      }
    }
    lanes.push(lane.slice(1).map(end => end.box));
  }
  return {links, lanes};
}

// Calls `visit` for each row in turn, with what gives a box's links to the row before as [near, far].
function sweep(rows, isDown, visit) {
  const ends = isDown ? box => box.up.map(link => [link.to, link.from]) : box => box.down.map(link => [link.from, link.to]);
  (isDown ? rows : [...rows].reverse()).forEach(row => visit(row, ends));
}

// Fewer lines cross if each box lies at the mean of its neighbours.
function orderRows(rows) {
  const number = row => row.forEach((box, index) => box.order = (index + .5) / row.length);
  const orderOf = ({box, dx}) => box.order + dx / (box.w + 1) / rows[box.row].length;
  rows.forEach(number);
  for (const isDown of [true, false, true, false, true]) {
    sweep(rows, isDown, (row, ends) => {
      if (row.length < 2) return;
      const linked = row.filter(box => ends(box).length);
      for (const box of linked) box.key = ends(box).reduce((sum, [, far]) => sum + orderOf(far), 0) / ends(box).length;
      linked.sort((a, b) => a.key - b.key);
      let next = 0;
      row.forEach((box, index) => row[index] = ends(box).length ? linked[next++] : box);
      number(row);
    });
  }
}

const distance = (a, b) => (a.w + b.w) / 2 + (a.w && b.w ? GAP : LANE_GAP);

// Puts each box as near to its wish as the order allows: those that collide move as one block.
function settle(row, wishOf) {
  const blocks = [], offsets = [];
  row.forEach((box, index) => {
    offsets.push(index ? offsets[index - 1] + distance(row[index - 1], box) : 0);
    const [x, weight] = wishOf(box);
    let block = {x: x - offsets[index], weight, first: index};
    while (blocks.length && blocks.at(-1).x > block.x) {
      const left = blocks.pop(), total = left.weight + block.weight;
      block = {x: (left.x * left.weight + block.x * block.weight) / total, weight: total, first: left.first};
    }
    blocks.push(block);
  });
  blocks.forEach((block, at) => {
    for (let i = block.first; i < (blocks[at + 1]?.first ?? row.length); ++i) row[i].x = block.x + offsets[i];
  });
}

// Nodes line up with nodes, and lanes give way. The only node of a row is at the centre,
// so that a long model does not drift sideways.
function placeRows(rows) {
  const follow = (box, ends) => {
    const solid = ends.filter(([, far]) => !far.box.isLane && far.box.tag === undefined);
    const wishes = (solid.length ? solid : ends).map(([near, far]) => far.box.x + far.dx - near.dx).sort((a, b) => a - b);
    const middle = (wishes[wishes.length >> 1] + wishes[(wishes.length - 1) >> 1]) / 2;
    return [middle, box.isLane || box.tag !== undefined || !box.w ? 1e-3 : solid.length ? 1 : .03];
  };
  rows.forEach(row => settle(row, () => [0, 1]));
  for (const isDown of [true, false, true]) {
    sweep(rows, isDown, (row, ends) => {
      const [only, other] = row.filter(box => box.node !== undefined);
      settle(row, box => box === only && !other && box.down.length ? [0, 1] :
          ends(box).length ? follow(box, ends(box)) : [box.x, 1e-6]);
    });
  }
  sweep(rows, false, (row, ends) => settle(row, box =>
      box.up.length || !box.down.length ? [box.x, 1] : [follow(box, ends(box))[0], 1e-6]));
}

// Each stretch of a lane that has room for it becomes one straight line.
function straighten(lanes, rows) {
  rows.forEach(row => row.forEach((box, index) => box.index = index));
  for (const lane of lanes) {
    for (let first = 0, end = 0; first < lane.length; first = end) {
      let low = -Infinity, high = Infinity;
      for (; end < lane.length; ++end) {
        const box = lane[end], left = rows[box.row][box.index - 1], right = rows[box.row][box.index + 1];
        const from = Math.max(low, left ? left.x + distance(left, box) : low);
        const to = Math.min(high, right ? right.x - distance(box, right) : high);
        if (end > first && from > to) break;
        [low, high] = [from, to];
      }
      const x = Math.min(Math.max(lane[first].x, low), high);
      for (let i = first; i < end; ++i) lane[i].x = x;
    }
  }
}

// Lines that end at one node do so side by side, in the order in which they come. Those of an
// open group itself, such as a condition, end at its heading.
function spreadEnds(box) {
  const loose = box.up.filter(link => !link.to.port);
  const step = Math.min(24, box.w / (loose.length + 1));
  loose.sort((a, b) => a.from.box.x + a.from.dx - b.from.box.x - b.from.dx)
      .forEach((link, index) => link.to = {box, dx: box.level ? (index + 1) * step - box.w / 2 : (index - (loose.length - 1) / 2) * step});
}

// The boxes come in an order that the wires follow. Each gets its centre as x, and its top as y.
function arrange(boxes, wires) {
  const rows = assignRows(boxes, wires);
  const {links, lanes} = linkRows(boxes, wires, rows);
  orderRows(rows);
  placeRows(rows);
  straighten(lanes, rows);
  const all = rows.flat(), left = -largest(all, box => box.w / 2 - box.x, all.length ? -Infinity : 0);
  let y = 0;
  for (const row of rows) {
    const height = largest(row, box => box.h, 0);
    for (const box of row) {
      box.x -= left;
      box.y = box.up.length || !box.down.length ? y : y + height - box.h;
      box.floor = y + height;
    }
    if (row !== rows.at(-1)) y += height + (row.length || height ? ROW_GAP : 0);
  }
  all.forEach(spreadEnds);
  return {all, links, w: largest(all, box => box.x + box.w / 2, 0), h: y};
}

// The boxes and the wires of the method, and of each open group.
function levelsOf(graph, isOpen, sizeOf) {
  const newLevel = () => ({boxes: [], wires: new Map(), top: new Map(), bottom: new Map()});
  const root = newLevel(), paths = [];
  graph.nodes.forEach((node, index) => {
    const path = paths[node.parent] ?? [], level = path.length ? path.at(-1).level : root;
    if (!level) return paths.push(path);
    const box = newBox({...sizeOf(index), node: index, level: isOpen(index) ? newLevel() : null});
    level.boxes.push(box);
    paths.push([...path, box]);
  });
  const wire = (level, value, from, to) => {
    if (!level.wires.has(value)) level.wires.set(value, {value, from, to: []});
    const ends = level.wires.get(value).to;
    if (ends.at(-1)?.box !== to.box || ends.at(-1).port !== to.port) ends.push(to);
  };
  // The end of a wire at path[depth], through a port of each group on the way to the node.
  const endAt = (path, depth, value, side) => {
    const box = path[depth];
    if (depth === path.length - 1) return {box};
    const ports = box.level[side], isNew = !ports.has(value);
    if (isNew) ports.set(value, newBox({side, value}));
    const port = {box: ports.get(value)}, inner = endAt(path, depth + 1, value, side);
    if (side === "top") wire(box.level, value, port, inner);
    else if (isNew) wire(box.level, value, inner, port);
    return {box, port: port.box};
  };
  graph.nodes.forEach((node, index) => node.inputs.forEach(({value}) => {
    const from = paths[graph.values[value].maker] ?? [], to = paths[index];
    const depth = from.findIndex((box, at) => box !== to[at]);
    if (depth < 0 || depth === to.length) return;
    wire(depth ? from[depth - 1].level : root, value, endAt(from, depth, value, "bottom"), endAt(to, depth, value, "top"));
  }));
  return root;
}

function arrangeLevel(level) {
  for (const box of level.boxes.filter(each => each.level)) {
    arrangeLevel(box.level);
    box.w = Math.max(box.w, box.level.w + 2 * PADDING);
    box.h = HEADING + box.level.h + (box.level.top.size ? 0 : PADDING);
  }
  const wires = [...level.wires.values()];
  for (const end of wires.flatMap(wire => [wire.from, ...wire.to])) end.dx = end.port ? end.port.x - end.box.level.w / 2 : 0;
  Object.assign(level, arrange([...level.top.values(), ...level.boxes, ...level.bottom.values()], wires));
}

// Gives shapes, each a node or a tag with its rectangle, and lines. A line goes straight down from
// (x1, y1) to `bend`, and then curves to (x2, y2).
function layOut(graph, isOpen, sizeOf) {
  const root = levelsOf(graph, isOpen, sizeOf), shapes = [], lines = [];
  const collect = (level, x, y, heading) => {
    for (const {from, to, value} of level.links) {
      const y1 = from.box.side ? y - heading : y + from.box.y + from.box.h;
      lines.push({value, x1: x + from.box.x + from.dx, y1, bend: y + from.box.floor, x2: x + to.box.x + to.dx,
                  y2: y + to.box.y, hasArrow: to.box.w > 0 && !to.port});
    }
    for (const box of level.all.filter(each => each.w)) {
      const {w, h, node, tag, hasFarUsers} = box;
      shapes.push({x: x + box.x - w / 2, y: y + box.y, w, h, node, tag, hasFarUsers, isOpen: !!box.level});
      if (box.level) collect(box.level, x + box.x - box.level.w / 2, y + box.y + h - box.level.h, h - box.level.h);
    }
  };
  arrangeLevel(root);
  collect(root, ROW_GAP, ROW_GAP, 0);
  return {shapes, lines, w: root.w + 2 * ROW_GAP, h: root.h + 2 * ROW_GAP};
}
