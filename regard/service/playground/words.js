// Shows a translation's attention: words that light up their counterparts, and a heat map.

import { element, percent } from "./dom.js";

const SIDES = ["source", "target"];
const ROWS_AND_COLUMNS = {
  cross: ["target", "source"],
  encoder: ["source", "source"],
  decoder: ["target", "target"],
};
const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const panes = Object.fromEntries(SIDES.map((side) => [side, document.querySelector(`#${side}`)]));
const table = document.querySelector("#heat table");

/** Returns a function that gives the number of the sentence on show. */
export function showWords(texts, sentences, kind, first) {
  let current = null;
  const spans = {};
  let headers = {};

  function select(number) {
    if (number === current) return;
    current = number;
    document.querySelector("#heat-title").textContent = `Sentence ${number + 1} of ${sentences.length}`;
    headers = drawHeatMap(sentences[number], kind);
  }

  function light(number, side, index) {
    select(number);
    const own = SIDES.indexOf(side);
    const pairs = sentences[number].alignment.filter((pair) => pair[own] === index);
    const lit = [[side, index], ...pairs.map((pair) => [SIDES[1 - own], pair[1 - own]])];
    darken();
    for (const [where, word] of lit) {
      spans[where][number][word].classList.add("lit");
      headers[where]?.[word].classList.add("lit");
    }
  }

  for (const side of SIDES) {
    spans[side] = drawWords(panes[side], texts[side], sentences.map((each) => each[side]));
    spans[side].forEach((words, number) =>
      words.forEach((word, index) => {
        word.onpointerenter = word.onfocus = () => light(number, side, index);
        word.onpointerleave = word.onblur = () => word === document.activeElement || darken();
      }),
    );
  }
  select(Math.min(first, sentences.length - 1));
  return () => current;
}

function darken() {
  for (const lit of document.querySelectorAll(".lit")) lit.classList.remove("lit");
}

/** A pane is one stop for the Tab key, and the arrows move within it. */
function drawWords(pane, text, sentences) {
  const characters = Array.from(text); // the server counts code points
  let read = 0;
  pane.replaceChildren();
  const spans = sentences.map((words) =>
    words.map((word) => {
      const span = element("span", { className: "word", tabIndex: read ? -1 : 0 }, word.text);
      pane.append(characters.slice(read, word.start).join(""), span);
      read = word.end;
      return span;
    }),
  );
  pane.append(characters.slice(read).join(""));
  pane.onkeydown = (event) => {
    const words = spans.flat();
    const next = words[words.indexOf(event.target) + STEPS[event.key]];
    if (!next) return;
    event.preventDefault();
    for (const word of words) word.tabIndex = word === next ? 0 : -1;
    next.focus();
  };
  return spans;
}

function drawHeatMap(sentence, kind) {
  const [rowSide, columnSide] = ROWS_AND_COLUMNS[kind];
  const [rows, columns] = [[rowSide, "row"], [columnSide, "col"]].map(([side, scope]) =>
    sentence[side].map(({ text }) => element("th", { scope, title: text }, element("span", {}, text))),
  );
  const most = Math.max(Number.EPSILON, ...sentence.attention.map((row) => Math.max(...row)));
  const body = sentence.attention.map((shares, row) => {
    const cells = shares.map((share, column) => {
      const title = `${rows[row].title} → ${columns[column].title}: ${percent(share)}`;
      const cell = element("td", { title });
      cell.style.setProperty("--share", percent(share / most));
      return cell;
    });
    return element("tr", {}, rows[row], ...cells);
  });
  const head = element("thead", {}, element("tr", {}, element("td"), ...columns));
  table.replaceChildren(head, element("tbody", {}, ...body));
  return { [columnSide]: columns, [rowSide]: rows };
}
