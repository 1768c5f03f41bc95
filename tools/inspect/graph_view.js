// A graph on the page: scrolling, zooming, selecting and searching. Only what is in sight has elements.
const SVG = "http://www.w3.org/2000/svg", LEAST_ZOOM = .05, MOST_ZOOM = 2, LEGIBLE_ZOOM = .3;

class GraphView {
  constructor(parent, graph) {
    this.graph = new GraphNodes(graph);
    Object.assign(this, {closed: new Set(), drawn: new Map(), hits: [], isHit: new Set(), selected: -1, zoom: 1});
    this.element = add(parent, "section", "", "graph");
    this.addBar(add(this.element, "div", "", "bar"));
    const body = add(this.element, "div", "", "body");
    this.view = Object.assign(add(body, "div", "", "view"), {tabIndex: 0});
    this.map = add(body, "canvas", "", "map");
    this.panel = add(body, "div", "", "panel");
    this.extent = add(this.view, "div", "", "extent");
    this.world = add(this.extent, "div", "", "world");
    const svg = this.world.appendChild(document.createElementNS(SVG, "svg"));
    this.paths = ["line", "arrow", "line lit", "arrow lit"].map(className => {
      const path = svg.appendChild(document.createElementNS(SVG, "path"));
      path.setAttribute("class", className);
      return path;
    });
    this.listen();
    this.layOut();
    this.zoom = Math.max(.7, Math.min(1, this.view.clientWidth / this.layout.w));
    this.resize();
    const first = this.layout.shapes.reduce((top, shape) => shape.y < top.y ? shape : top, this.layout.shapes[0]);
    if (first) this.centre(first.x + first.w / 2, 0);
    this.select(-1);
  }

  addBar(bar) {
    this.search = Object.assign(add(bar, "input"), {type: "search", placeholder: "Search the graph"});
    this.search.setAttribute("aria-label", "Search the graph");
    this.status = add(bar, "span", "", "status");
    const button = (text, title, action) => Object.assign(add(bar, "button", text), {title, onclick: action});
    const groups = [...this.graph.nodes.keys()].filter(index => this.graph.nodes[index].kind === "group");
    if (groups.length) {
      button("Close all", "Draw each delegate, branch and loop as one box", () => this.setClosed(groups));
      button("Open all", "Show what is inside them", () => this.setClosed([]));
    }
    button("\u2212", "Zoom out", () => this.zoomTo(this.zoom / 1.4));
    button("+", "Zoom in", () => this.zoomTo(this.zoom * 1.4));
    button("Fit", "Show as much as possible", () => this.zoomTo(
        Math.min(1, this.view.clientWidth / this.layout.w, this.view.clientHeight / this.layout.h)));
    button("1:1", "Full size", () => this.zoomTo(1));
  }

  listen() {
    const {view, map, search} = this;
    view.onscroll = () => this.draw();
    new ResizeObserver(() => this.resize()).observe(view);
    view.addEventListener("wheel", event => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const corner = view.getBoundingClientRect();
      const factor = Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 150);
      this.zoomTo(this.zoom * factor, event.clientX - corner.left, event.clientY - corner.top);
    }, {passive: false});
    let dragged = 0;
    this.extent.onpointerdown = () => dragged = 0;
    this.extent.onpointermove = event => {
      if (event.buttons !== 1 || event.pointerType !== "mouse") return;
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      view.scrollBy(-event.movementX, -event.movementY);
    };
    this.extent.onclick = event => {
      if (dragged > 4) return;
      const shape = event.target.closest(".node, .tag, .heading")?.shape;
      if (!shape) return this.select(-1);
      if (shape.tag !== undefined) return this.go(this.graph.values[shape.tag].maker);
      if (event.target.matches(".toggle")) this.toggle(shape);
      this.select(shape.node);
    };
    map.onpointerdown = map.onpointermove = event => {
      if (event.buttons === 1) this.centre(event.offsetX / map.clientWidth * this.layout.w, event.offsetY / map.clientHeight * this.layout.h);
    };
    search.oninput = () => {
      this.hits = this.graph.find(search.value);
      this.isHit = new Set(this.hits);
      if (this.hits.length) this.reveal(this.hits[0]);
      this.select(-1);
    };
    search.onkeydown = event => {
      if (event.key !== "Enter" || !this.hits.length) return;
      const at = this.hits.indexOf(this.selected);
      this.go(this.hits.at(event.shiftKey ? Math.max(at, 0) - 1 : (at + 1) % this.hits.length));
    };
    this.element.onkeydown = event => { if (event.key === "Escape") this.select(-1); };
  }

  layOut() {
    const isOpen = index => this.graph.nodes[index].kind === "group" && !this.closed.has(index);
    this.layout = layOut(this.graph, isOpen, index => this.graph.size(index));
    this.shapeOf = new Map(this.layout.shapes.map(shape => [shape.node, shape]));
    this.resize();
  }

  setClosed(groups) {
    this.closed = new Set(groups);
    this.layOut();
    this.centre(this.layout.w / 2, 0);
  }

  // The group's top stays where it is on the screen.
  toggle(shape) {
    const [x, y] = this.middle();
    if (!this.closed.delete(shape.node)) this.closed.add(shape.node);
    this.layOut();
    const now = this.shapeOf.get(shape.node);
    this.centre(x + now.x + now.w / 2 - shape.x - shape.w / 2, y + now.y - shape.y);
  }

  resize() {
    const {w, h} = this.layout;
    this.margin = Math.max(0, (this.view.clientWidth - w * this.zoom) / 2);
    Object.assign(this.extent.style, {width: `${w * this.zoom}px`, height: `${h * this.zoom}px`});
    this.world.style.transform = `translateX(${this.margin}px) scale(${this.zoom})`;
    this.redraw();
  }

  // The point of the graph at this place in the view.
  middle(x = this.view.clientWidth / 2, y = this.view.clientHeight / 2) {
    return [(this.view.scrollLeft + x - this.margin) / this.zoom, (this.view.scrollTop + y) / this.zoom];
  }

  centre(x, y, atX = this.view.clientWidth / 2, atY = this.view.clientHeight / 2) {
    this.view.scrollTo(x * this.zoom + this.margin - atX, y * this.zoom - atY);
    this.draw();
  }

  zoomTo(zoom, atX, atY) {
    const [x, y] = this.middle(atX, atY);
    this.zoom = Math.max(LEAST_ZOOM, Math.min(MOST_ZOOM, zoom));
    this.resize();
    this.centre(x, y, atX, atY);
  }

  reveal(index) {
    let hidden = false;
    for (let at = this.graph.nodes[index].parent; at >= 0; at = this.graph.nodes[at].parent) hidden = this.closed.delete(at) || hidden;
    if (hidden) this.layOut();
    if (this.zoom < LEGIBLE_ZOOM) this.zoomTo(1);
    const {x, y, w, h, isOpen} = this.shapeOf.get(index);
    this.centre(x + (isOpen ? NODE_WIDTH : w) / 2, y + (isOpen ? 0 : h / 2));
  }

  go(index) {
    this.reveal(index);
    this.select(index);
  }

  // With no node, the panel lists what the search found, or else the places to start from.
  select(index) {
    const {graph, panel} = this, go = target => this.go(target), all = [...graph.nodes.keys()];
    const ends = kind => all.filter(at => graph.nodes[at].kind === kind && graph.nodes[at].parent < 0);
    const isSearching = this.search.value.trim() !== "", at = this.hits.indexOf(index);
    this.selected = index;
    this.status.textContent = isSearching ? `${at < 0 ? "" : `${at + 1} of `}${this.hits.length} found` :
        `${graph.nodes.filter(node => node.kind === "operator").length} operators${graph.isTimed ? `, ${milliseconds(graph.total)}` : ""}`;
    panel.replaceChildren();
    panel.scrollTop = 0;
    if (index >= 0) {
      graph.describe(panel, index, go);
    } else if (isSearching) {
      graph.list(panel, "Found; Enter goes to the next", this.hits, go);
    } else {
      const key = add(panel, "div", "", "families");
      for (const name of [...FAMILIES.map(([family]) => family), "state"]) add(key, "span", name, name);
      add(panel, "p", "Click a node for its details. Drag or scroll to move, and hold Ctrl to zoom.");
      graph.list(panel, "Slowest", all.filter(each => graph.nodes[each].ms > 0)
          .sort((a, b) => graph.nodes[b].ms - graph.nodes[a].ms).slice(0, 20), go);
      graph.list(panel, "Inputs", ends("input"), go);
      graph.list(panel, "Outputs", ends("output"), go);
      graph.list(panel, "State", ends("state").filter(each => !graph.nodes[each].inputs.length), go);
    }
    this.redraw();
  }

  elementFor(shape) {
    const {graph} = this, index = shape.node;
    const element = add(this.world, "div", "", shape.tag !== undefined ? "tag" : shape.isOpen ? "frame" : `node ${graph.family(index)}`);
    Object.assign(element.style, {left: `${shape.x}px`, top: `${shape.y}px`, width: `${shape.w}px`, height: `${shape.h}px`});
    element.shape = shape;
    if (shape.tag !== undefined) return Object.assign(element, {textContent: graph.source(shape.tag), title: graph.values[shape.tag].type});
    const node = graph.nodes[index];
    element.classList.toggle("hit", this.isHit.has(index));
    element.classList.toggle("selected", index === this.selected);
    element.classList.toggle("far", !!shape.hasFarUsers);
    element.style.setProperty("--heat", graph.heat(index));
    if (this.zoom < LEGIBLE_ZOOM && !shape.isOpen) return element.classList.add("small"), element;
    const head = Object.assign(add(element, "div", "", shape.isOpen ? "heading" : "head"), {shape});
    if (node.kind === "group") add(head, "span", shape.isOpen ? "\u25be" : "\u25b8", "toggle").title = shape.isOpen ? "Close" : "Open";
    add(add(head, "b", graph.title(index)), "i", node.remark);
    if (graph.times[index] !== undefined) add(head, "span", milliseconds(graph.times[index]), "time");
    if (!shape.isOpen) for (const [text, className] of graph.lines(index)) add(element, "div", text, className);
    if (!shape.isOpen) element.title = [node.op, node.name, ...node.results.map(value => graph.values[value].type)].join("\n");
    return element;
  }

  redraw() {
    this.drawn.forEach(element => element.remove());
    this.drawn.clear();
    this.overview = null;
    this.draw();
  }

  draw() {
    const spare = 100, {clientWidth, clientHeight} = this.view;
    const [left, top] = this.middle(-spare, -spare), [right, bottom] = this.middle(clientWidth + spare, clientHeight + spare);
    const inSight = ({x, y, w, h}) => x < right && x + w > left && y < bottom && y + h > top;
    this.drawn.forEach((element, shape) => { if (!inSight(shape)) element.remove(), this.drawn.delete(shape); });
    for (const shape of this.layout.shapes) {
      if (inSight(shape) && !this.drawn.has(shape)) this.drawn.set(shape, this.elementFor(shape));
    }
    // The heading of a wide frame stays in sight.
    this.drawn.forEach((element, {x, w, isOpen}) => {
      if (isOpen) element.firstChild.style.left = `${Math.max(0, Math.min(this.middle(0, 0)[0] - x, w - NODE_WIDTH))}px`;
    });
    const node = this.graph.nodes[this.selected];
    const lit = new Set(node ? [...node.results, ...node.inputs.map(({value}) => value)] : []), paths = ["", "", "", ""];
    for (const {value, x1, y1, bend, x2, y2, hasArrow} of this.layout.lines) {
      if (y1 > bottom || y2 < top || Math.min(x1, x2) > right || Math.max(x1, x2) < left) continue;
      const kind = lit.has(value) ? 2 : 0, end = hasArrow ? y2 - 6 : y2, half = (bend + end) / 2;
      paths[kind] += `M${x1} ${y1}V${bend}C${x1} ${half} ${x2} ${half} ${x2} ${end}`;
      if (hasArrow) paths[kind + 1] += `M${x2} ${y2}l-3.5 -7h7z`;
    }
    this.paths.forEach((path, kind) => path.setAttribute("d", paths[kind]));
    this.drawMap();
  }

  // All of the graph in a strip, with what was found, what is slow and what is in sight.
  drawMap() {
    const {map, layout} = this, pen = map.getContext("2d");
    if (!map.clientHeight || !map.clientWidth) return;
    const across = map.clientWidth / layout.w, down = map.clientHeight / layout.h;
    if (!this.overview) {
      Object.assign(map, {width: map.clientWidth, height: map.clientHeight});
      const nodes = layout.shapes.filter(shape => shape.node !== undefined && !shape.isOpen);
      pen.fillStyle = "#8888";
      for (const {x, y, w, h} of nodes) pen.fillRect(x * across, y * down, Math.max(w * across, .5), Math.max(h * down, .2));
      pen.fillStyle = "#e4572e";
      for (const {y, h, node} of nodes) pen.fillRect(0, y * down, this.graph.heat(node) * map.width, Math.max(h * down, 1.5));
      pen.fillStyle = "#f0b400";
      for (const {y, h, node} of nodes) if (this.isHit.has(node)) pen.fillRect(map.width - 12, y * down, 12, Math.max(h * down, 2));
      this.overview = pen.getImageData(0, 0, map.width, map.height);
    }
    pen.putImageData(this.overview, 0, 0);
    const [left, top] = this.middle(0, 0), [right, bottom] = this.middle(this.view.clientWidth, this.view.clientHeight);
    const x = Math.max(left * across, 1);
    Object.assign(pen, {strokeStyle: "#2f7de1", lineWidth: 2});
    pen.strokeRect(x, top * down + 1, Math.min(right * across, map.width - 1) - x, Math.max(Math.min(bottom * down, map.height) - top * down - 2, 2));
  }
}
