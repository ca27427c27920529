// Builds elements. Strings only ever become text nodes.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Fills a select with [value, label] pairs, and keeps its choice where it can. */
export function setOptions(select, pairs) {
  const chosen = select.value;
  select.replaceChildren(...pairs.map(([value, label]) => new Option(label, value)));
  if (pairs.some(([value]) => String(value) === chosen)) select.value = chosen;
}

export function meanOrOneOf(count) {
  return [["", "Mean"], ...Array.from({ length: count }, (_, index) => [index, index])];
}

export function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}
