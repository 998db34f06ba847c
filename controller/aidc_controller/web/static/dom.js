// Building elements. Whatever is not an element becomes a text node, so names stay text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child || child === 0);
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function byId(id) {
  return document.getElementById(id);
}

// Change only what differs, so that a live update disturbs no focus, scrolling or selected text.
export function show(id, ...children) {
  patchChildren(byId(id), html("div", {}, children));
}

// A child is known again by its data-key or id, or else by its tag and its order.
function keyOf(node) {
  return `${node.nodeName} ${node.dataset?.key ?? node.id ?? ""}`;
}

function patchChildren(old, fresh) {
  const unused = Map.groupBy([...old.childNodes].reverse(), keyOf);
  const wanted = [...fresh.childNodes].map((node) => {
    const known = unused.get(keyOf(node))?.pop();
    if (known) patch(known, node);
    return known ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const node of wanted) {
    // Moving an element takes the focus from it, so the others move around that one.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}
