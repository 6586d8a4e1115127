// What our components share. component.py puts this and navigation.js before each one's script.

// Returns the function that Streamlit calls on mounting, and again whenever the data or the theme
// changes. It keeps one instance of the class, which needs `update(data)` and `remove()`.
// The instance always has the latest `component`, but is updated only when the data differs.
function mounting(Widget) {
  const mounted = new WeakMap();
  return (component) => {
    const { parentElement, data } = component;
    if (!mounted.has(parentElement)) mounted.set(parentElement, new Widget(parentElement, data));
    const widget = mounted.get(parentElement);
    const json = JSON.stringify(data);
    widget.component = component;
    if (json !== widget.json) {
      widget.json = json;
      widget.update(data);
    }
    return () => {
      widget.remove();
      mounted.delete(parentElement);
    };
  };
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
