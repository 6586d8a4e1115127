// Draws the graph that graph.py describes. Users' text is only ever set as a text node.

const SVG = "http://www.w3.org/2000/svg";

// Sizes in pixels.
const WIDEST_COLUMN = 210;
const LANE_WIDTH = 12;
const CORNER = 5;

class Graph {
  constructor(parent) {
    this.frame = parent.appendChild(element("div", { className: "graph", role: "group" }));
    // The height is watched too, since it changes when the font arrives.
    this.observer = new ResizeObserver(() => requestAnimationFrame(() => this.draw()));
    this.observer.observe(this.frame);
  }

  remove() {
    this.observer.disconnect();
    this.frame.remove();
  }

  update(data) {
    this.data = data;
    this.frame.ariaLabel = this.data.alt;
    this.draw();
  }

  draw() {
    const focused = this.frame.getRootNode().activeElement?.dataset.id;
    const boxes = this.data.columns.flatMap((column) => column.boxes);
    this.nodes = new Map(boxes.map((box) => [box.id, this.box(box)]));
    let route = this.layOutAcross();
    if (this.frame.scrollWidth > this.frame.clientWidth) route = this.layOutDown();

    const picture = document.createElementNS(SVG, "svg");
    picture.ariaHidden = "true";
    // The critical path is drawn last, so that it lies on top.
    for (const arrow of this.data.arrows.toSorted((a, b) => a.is_critical - b.is_critical)) {
      const { left, middle } = this.place(arrow.target);
      const head = `M${left - 6},${middle - 3.5} l5,3.5 l-5,3.5`;
      picture.append(path(route(arrow), arrow), path(head, { is_critical: arrow.is_critical }));
    }
    this.frame.append(picture);
    this.nodes.get(focused)?.focus({ preventScroll: true });
  }

  // Each of the two layouts places the boxes, and returns a function that routes an arrow.
  layOutAcross() {
    const { columns } = this.data;
    const { slots, routes } = withLanes(columns, this.data.arrows);
    const grid = element("div", { className: "across" });
    grid.style.maxWidth = `${columns.length * WIDEST_COLUMN}px`;
    grid.style.minWidth = "min-content";
    columns.forEach(({ heading }, at) => {
      if (heading && heading !== columns[at - 1]?.heading) {
        const title = element("div", { className: "heading" }, heading);
        const span = columns.filter((column) => column.heading === heading).length;
        title.style.gridColumn = `${at + 1} / span ${span}`;
        grid.append(title);
      }
      for (const id of slots[at]) if (!this.nodes.has(id)) this.nodes.set(id, element("div"));
      const nodes = slots[at].map((id) => this.nodes.get(id));
      grid.append(element("div", { className: "column" }, ...nodes));
    });
    this.frame.replaceChildren(grid);

    return (arrow) => {
      const stops = routes.get(arrow).map((id) => this.place(id));
      const curves = stops.slice(1).map((to, at) => {
        const from = stops[at];
        const bend = (from.right + to.left - 6) / 2;
        const curve = `C${bend},${from.middle} ${bend},${to.middle} ${to.left - 6},${to.middle}`;
        return `${curve} H${at === stops.length - 2 ? to.left - 1 : to.right}`;
      });
      return `M${stops[0].right},${stops[0].middle} ${curves.join(" ")}`;
    };
  }

  layOutDown() {
    const { columns, arrows } = this.data;
    const list = element("div", { className: "down" });
    columns.forEach(({ heading, boxes }, at) => {
      if (heading && heading !== columns[at - 1]?.heading) {
        list.append(element("div", { className: "heading" }, heading));
      }
      list.append(...boxes.map((box) => this.nodes.get(box.id)));
    });
    const order = columns.flatMap((column) => column.boxes.map((box) => box.id));
    const lanes = marginLanes(order, arrows);
    const count = Math.max(-1, ...lanes.values()) + 1;
    const laneWidth = Math.min(LANE_WIDTH, this.frame.clientWidth / 3 / count);
    list.style.paddingLeft = `${count ? count * laneWidth + 10 : 0}px`;
    this.frame.replaceChildren(list);

    return ({ source, target }) => {
      const [from, to] = [this.place(source), this.place(target)];
      const x = from.left - 8 - (lanes.get(source) + 1) * laneWidth;
      // It leaves below the middle, where arrows come in.
      const y = from.middle + 8;
      const out = `M${from.left},${y} H${x + CORNER} Q${x},${y} ${x},${y + CORNER}`;
      const turn = `Q${x},${to.middle} ${x + CORNER},${to.middle}`;
      return `${out} V${to.middle - CORNER} ${turn} H${to.left - 1}`;
    };
  }

  place(id) {
    const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = this.nodes.get(id);
    const middle = offsetTop + offsetHeight / 2;
    return { left: offsetLeft, right: offsetLeft + offsetWidth, middle };
  }

  box({ id, title, status, note, colour, isFocus, url }) {
    const words = element("span", {}, note ? `${status} · ${note}` : status);
    const box = element(url ? "a" : "div", {}, element("strong", {}, title), " ", words);
    box.className = isFocus ? "box focus" : "box";
    box.style.setProperty("--tone", colour);
    box.dataset.id = id;
    if (!url) return box;
    box.href = url;
    box.onclick = (event) => {
      // A link for a new tab is left to the browser.
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      openPage(url);
    };
    return box;
  }
}

export default mounting(Graph);

// An arrow that skips a column gets an empty slot there, so that it never runs behind a box.
// Returns each column's slots from top to bottom, and the slots that each arrow goes through.
function withLanes(columns, arrows) {
  const slots = columns.map((column) => column.boxes.map((box) => box.id));
  const columnOf = (id) => slots.findIndex((ids) => ids.includes(id));
  const routes = new Map();
  for (const arrow of arrows) {
    const route = [arrow.source];
    for (let at = columnOf(arrow.source) + 1; at < columnOf(arrow.target); at++) {
      const lane = `\0${at} ${arrow.source}`;
      if (!slots[at].includes(lane)) slots[at].push(lane);
      route.push(lane);
    }
    routes.set(arrow, [...route, arrow.target]);
  }
  // Few arrows cross if each slot is level with the slots that lead to it.
  slots.forEach((ids, at) => {
    const level = (id) => {
      const before = [...routes.values()]
        .filter((route) => route.indexOf(id) > 0)
        .map((route) => slots[at - 1].indexOf(route[route.indexOf(id) - 1]));
      return before.length ? before.reduce((a, b) => a + b) / before.length : -1;
    };
    const levels = new Map(ids.map((id) => [id, level(id)]));
    ids.sort((a, b) => levels.get(a) - levels.get(b));
  });
  return { slots, routes };
}

// A box's arrows share one vertical line in the margin. Returns each box's lane, counted from
// the boxes outwards. Short lines get the inner lanes, and lines that do not overlap share one.
function marginLanes(order, arrows) {
  const lines = [...new Set(arrows.map((arrow) => arrow.source))].map((source) => {
    const targets = arrows.filter((arrow) => arrow.source === source);
    const last = Math.max(...targets.map((arrow) => order.indexOf(arrow.target)));
    return { source, first: order.indexOf(source), last };
  });
  lines.sort((a, b) => a.last - a.first - (b.last - b.first));
  const lanes = new Map();
  for (const line of lines) {
    const overlapping = lines.filter((other) => other.first < line.last && line.first < other.last);
    const taken = overlapping.map((other) => lanes.get(other.source));
    let lane = 0;
    while (taken.includes(lane)) lane++;
    lanes.set(line.source, lane);
  }
  return lanes;
}

function path(outline, { is_critical, is_layer_wait }) {
  const made = document.createElementNS(SVG, "path");
  made.setAttribute("d", outline);
  made.classList.toggle("critical", is_critical);
  made.classList.toggle("wait", Boolean(is_layer_wait));
  return made;
}
