// Small helpers for the document. Text from the server is only ever set as text.

/**
 * An element that index.html is known to have.
 * @param {string} selector
 * @param {ParentNode} parent
 */
export function find(selector, parent = document) {
  return /** @type {HTMLElement} */ (parent.querySelector(selector));
}

/**
 * A new copy of one of index.html's templates.
 * @param {string} selector
 */
export function fromTemplate(selector) {
  const { content } = /** @type {HTMLTemplateElement} */ (find(selector));
  return document.importNode(find("*", content), true);
}

/**
 * Leaves equal text alone, so that a selection of it survives.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Leaves equal children alone, so that the focus survives.
 * @param {HTMLElement} element
 * @param {HTMLElement[]} children
 */
export function setChildren(element, children) {
  const isSame = children.every((child, index) => element.children[index] === child);
  if (!isSame || element.children.length !== children.length) element.replaceChildren(...children);
}
