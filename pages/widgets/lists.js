// Draws the list that lists.py describes. Users' text is only ever set as a text node.

// Text up to this many characters stays on one line, so that times and names are not broken.
const SHORT_TEXT = 32;
const OPENING_MS = 10_000;

class List {
  constructor(parent, data) {
    this.box = parent.appendChild(element("div", { className: "list" }));
    // Kept here, so that a slow answer from the server cannot undo a later tick.
    this.ticked = new Set(data.ticks?.ticked);
    this.observer = new ResizeObserver(() => requestAnimationFrame(() => this.resized()));
    this.observer.observe(this.box);
  }

  remove() {
    this.observer.disconnect();
    this.box.remove();
    // What a row has just opened took the list's place, and is read from its top.
    if (Date.now() - this.followedAt < OPENING_MS) scrollToTop();
  }

  update(data) {
    this.data = data;
    this.fit();
  }

  resized() {
    if (this.box.clientWidth !== this.width) this.fit();
  }

  // Measures every column at its narrowest, then takes columns out until the others fit.
  fit() {
    const { columns, givingWay, optional } = this.data;
    const focused = this.box.getRootNode().activeElement?.dataset.focus;
    this.width = this.box.clientWidth;
    const table = this.table(columns, []);
    table.className = "measuring";
    this.box.replaceChildren(table);

    const widths = [...table.querySelectorAll("thead .column")].map((th) => th.offsetWidth);
    let needed = table.offsetWidth;
    const gone = [];
    for (const name of givingWay) {
      if (needed <= this.width) break;
      gone.push(name);
      needed -= widths[columns.indexOf(name)];
    }
    table.className = "";
    if (gone.length) {
      const kept = columns.filter((name) => !gone.includes(name));
      const stacked = columns.filter((name) => gone.includes(name) && !optional.includes(name));
      this.box.replaceChildren(this.table(kept, stacked));
    }
    this.box.classList.toggle("cramped", needed > this.width);
    if (focused) {
      const controls = [...this.box.querySelectorAll("[data-focus]")];
      controls.find((each) => each.dataset.focus === focused)?.focus({ preventScroll: true });
    }
  }

  table(kept, stacked) {
    const { alt, columns, rows, ticks } = this.data;
    const numeric = columns.filter((_, at) => rows.some((row) => row[at][0]?.isNumber));
    const headings = kept.map((name) => this.heading(name, numeric.includes(name)));
    if (ticks) headings.unshift(this.checkbox("th", "Every row", ticks.names));
    const head = element("thead", {}, element("tr", {}, ...headings));
    const bodies = rows.map((row) => this.row(row, kept, stacked, numeric));
    return element("table", { ariaLabel: alt }, head, ...bodies);
  }

  heading(name, isNumeric) {
    const th = element("th", { scope: "col", className: "column" }, name);
    th.classList.toggle("number", isNumeric);
    if (!this.data.sortable.includes(name)) return th;
    const sort = this.data.sort?.column === name ? this.data.sort : null;
    if (sort) th.ariaSort = sort.isDescending ? "descending" : "ascending";
    // Up, then down, then back to the page's own order.
    const next = sort?.isDescending ? null : { column: name, isDescending: Boolean(sort) };
    const button = element("button", { type: "button" }, name);
    button.onclick = () => this.component.setStateValue("sort", next);
    button.dataset.focus = `sort ${name}`;
    th.replaceChildren(button);
    return th;
  }

  // Each row is a tbody: one line of cells, and another for the columns that were moved under it.
  row(row, kept, stacked, numeric) {
    const { columns, ticks } = this.data;
    const name = row[0].map((part) => part.text).join(", ");
    const partsOf = (column) => row[columns.indexOf(column)];
    const content = (column) => this.content(partsOf(column), `${name} ${column}`);

    const cells = kept.map((column, at) => {
      const cell = element(at ? "td" : "th", at ? {} : { scope: "row" }, content(column));
      cell.classList.toggle("number", numeric.includes(column));
      return cell;
    });
    const opener = cells[0].querySelector("a");
    if (ticks) cells.unshift(this.checkbox("td", name, [name]));
    const body = element("tbody", {}, element("tr", {}, ...cells));

    const pairs = stacked
      .filter((column) => partsOf(column).length)
      .map((column) =>
        element("div", {}, element("dt", {}, column), " ", element("dd", {}, content(column))),
      );
    if (pairs.length) {
      const under = element("td", { colSpan: kept.length }, element("dl", {}, ...pairs));
      const indent = ticks ? [element("td")] : [];
      body.append(element("tr", { className: "stacked" }, ...indent, under));
    }

    const target = opener ?? body.querySelector("input");
    if (target) {
      body.className = "opens";
      body.onclick = (event) => {
        const isSelecting = String(document.getSelection()) !== "";
        if (!isSelecting && !event.target.closest("a, label")) target.click();
      };
    }
    return body;
  }

  content(parts, place) {
    const length = parts.reduce((sum, part) => sum + (part.square ? 0 : part.text.length), 0);
    const box = element("div", { className: length > SHORT_TEXT ? "long" : "short" });
    parts.forEach((part, at) => {
      if (at) box.append(part.badge || parts[at - 1].badge ? " " : ", ");
      box.append(this.part(part, place));
    });
    return box;
  }

  part(part, place) {
    if (part.badge) return badge(part);
    if (part.percent !== undefined) return share(part);
    if (!part.url && !part.query) return part.text;

    const link = element("a", { href: part.url ?? addressWith(part.query) }, part.text);
    link.dataset.focus = `link ${place} ${part.square ? "" : part.text}`;
    if (part.square) drawAsSquare(link, part);
    link.onclick = (event) => {
      // A download, or a link for a new tab, is left to the browser.
      if (!(part.query || part.isPage) || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      if (part.isPage) return openPage(part.url);
      this.component.setTriggerValue("followed", part.query);
      this.followedAt = Date.now();
    };
    return link;
  }

  checkbox(tag, label, names) {
    const count = names.filter((name) => this.ticked.has(name)).length;
    const input = element("input", {
      type: "checkbox",
      ariaLabel: label,
      checked: count > 0 && count === names.length,
      indeterminate: count > 0 && count < names.length,
    });
    input.dataset.focus = `tick ${label}`;
    input.onchange = () => {
      names.forEach((name) => (input.checked ? this.ticked.add(name) : this.ticked.delete(name)));
      this.component.setStateValue("ticked", [...this.ticked]);
      this.fit();
    };
    return element(tag, { className: "tick" }, element("label", {}, input));
  }
}

export default mounting(List);

function addressWith(query) {
  const url = new URL(location.href);
  Object.entries(query).forEach(([name, value]) => url.searchParams.set(name, value));
  return url.href;
}

function badge({ badge: colour, text }) {
  const span = element("span", { className: "badge" }, text);
  span.style.color = `var(--st-${colour}-text-color)`;
  span.style.background = `var(--st-${colour}-background-color)`;
  return span;
}

function drawAsSquare(link, { square: { colour, mark }, text }) {
  Object.assign(link, { className: "square", textContent: mark, title: text, ariaLabel: text });
  link.style.color = `var(--st-${colour}-text-color)`;
  link.style.background = `var(--st-${colour}-background-color)`;
}

function share({ percent, text }) {
  const bar = element("span", { className: "bar" }, element("span"));
  bar.firstChild.style.width = `${percent}%`;
  return element("span", { className: "share" }, bar, element("span", {}, text));
}
