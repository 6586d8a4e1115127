// Lists everything on the page that a reader cannot see whole. clipping.py runs it.
async () => {
  const TOLERANCE = 1.5; // pixels, for rounding
  const SMALLEST_TEXT = 9; // pixels, after any scaling
  const faults = new Set();
  const report = (fault, text) => faults.add(`${fault}: ${text.trim().slice(0, 60)}`);
  const ruler = document.createElement("canvas").getContext("2d");

  // `clip` is the area that the element's ancestors leave visible.
  function visit(element, clip) {
    const style = getComputedStyle(element);
    const box = element.getBoundingClientRect();
    if (isHiddenOnPurpose(element, style, box)) return;
    if (/auto|scroll/.test(style.overflowX) && element.scrollWidth > element.clientWidth + 1) {
      report("scrolls sideways", element.textContent || element.className);
    }
    if (element.matches("input")) checkField(element, style);
    if (element.matches("svg text")) return checkLabel(element, style, box, clip);
    if (element.matches(".js-plotly-plot")) checkOverlaps(element);

    const inner = clipInside(element, style, box, clip);
    for (const child of [...element.childNodes, ...(element.shadowRoot?.childNodes ?? [])]) {
      if (child instanceof Element) visit(child, inner);
      else if (child instanceof Text && style.visibility === "visible") checkText(child, inner);
    }
  }

  function isHiddenOnPurpose(element, style, box) {
    const isForScreenReaders = style.overflowX === "hidden" && box.width <= 1 && box.height <= 1;
    const isFolded = element.matches(
      '[data-testid="stSidebar"][data-collapsed="true"], details:not([open]) > :not(summary)',
    );
    return style.display === "none" || style.opacity === "0" || isForScreenReaders || isFolded;
  }

  function clipInside(element, style, box, outer) {
    const screen = { left: 0, right: innerWidth, top: -Infinity, bottom: Infinity };
    const clip = { ...(style.position === "fixed" ? screen : outer) };
    if (/^(inline|contents)$/.test(style.display) && !element.matches("svg")) return clip;
    if (style.overflowX !== "visible") {
      clip.left = Math.max(clip.left, box.left);
      clip.right = Math.min(clip.right, box.right);
    }
    if (/auto|scroll/.test(style.overflowY)) {
      // Scrolling down is the normal way to read on.
      Object.assign(clip, { top: -Infinity, bottom: Infinity });
    } else if (style.overflowY !== "visible") {
      clip.top = Math.max(clip.top, box.top);
      clip.bottom = Math.min(clip.bottom, box.bottom);
    }
    return clip;
  }

  // A line's box is taller than its letters, so a fifth of it may be lost above or below.
  function isOutside(box, clip) {
    const sideways = Math.max(clip.left - box.left, box.right - clip.right);
    const upright = Math.max(clip.top - box.top, box.bottom - clip.bottom);
    return sideways > TOLERANCE || upright > Math.max(TOLERANCE, Math.min(box.height / 5, 4));
  }

  function checkText(node, clip) {
    const range = document.createRange();
    // Word by word, since spaces at the end of a wrapped line may hang outside their box.
    range.selectNodeContents(node);
    if (!isOutside(range.getBoundingClientRect(), clip)) return;
    for (const word of node.data.matchAll(/\S+/g)) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const box = range.getBoundingClientRect();
      if (box.width && isOutside(box, clip)) return report("cut", node.data);
    }
  }

  // What a user types may be of any length. Placeholders and chosen options are ours to fit.
  function checkField(input, style) {
    const text = input.role === "combobox" ? input.value || input.placeholder : input.placeholder;
    if (!text || (input.value && text !== input.value)) return;
    const room = input.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
    ruler.font = `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`;
    if (ruler.measureText(text).width > room + TOLERANCE) report("cut", text);
  }

  function checkLabel(label, style, box, clip) {
    if (!box.width || style.visibility !== "visible") return;
    if (isOutside(box, clip)) report("outside its chart", label.textContent);
    const { a, b } = label.getScreenCTM();
    if (parseFloat(style.fontSize) * Math.hypot(a, b) < SMALLEST_TEXT) {
      report("too small to read", label.textContent);
    }
  }

  function checkOverlaps(chart) {
    const kinds = ".xtick, .ytick, .g-xtitle, .g-ytitle, .legend, .annotation";
    const labels = [...chart.querySelectorAll(`:is(${kinds}) text`)]
      .filter((label) => !/rotate\((?!0|-?90)/.test(label.getAttribute("transform")))
      .map((label) => ({ text: label.textContent, box: label.getBoundingClientRect() }));
    labels.forEach(({ text, box }, at) => {
      for (const other of labels.slice(0, at)) {
        const across = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
        const down = Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top);
        if (across > TOLERANCE && down > 4) report("labels overlap", `${other.text} and ${text}`);
      }
    });
    if (chart.querySelector(".legend .scrollbar")?.getBoundingClientRect().height) {
      report("legend scrolls", chart.querySelector(".legend").textContent);
    }
  }

  // Charts and lists redraw themselves a frame or two after a resize.
  const nextFrame = () => new Promise(requestAnimationFrame);
  const isRedrawing = () =>
    [...document.querySelectorAll('[data-testid="stPlotlyChart"]')].some((chart) => {
      const room = chart.closest('[data-testid="stElementContainer"]').clientWidth;
      return room && Math.abs((chart.querySelector(".main-svg")?.clientWidth ?? 0) - room) > 2;
    });
  const giveUpAt = Date.now() + 5000;
  do await nextFrame().then(nextFrame);
  while (isRedrawing() && Date.now() < giveUpAt);

  if (document.documentElement.scrollWidth > innerWidth) report("scrolls sideways", "the page");
  visit(document.body, { left: 0, right: innerWidth, top: -Infinity, bottom: Infinity });
  return [...faults];
}
