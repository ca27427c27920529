// The text page: streams a translation in, and then asks for its attention.

import { Call, Latest } from "./api.js";
import { meanOrOneOf, setOptions } from "./dom.js";
import { showWords } from "./words.js";

const TYPING_PAUSE_MS = 500;
const [form, result, heat, source, target, warnings] = "ask result heat source target warnings"
  .split(" ")
  .map((id) => document.getElementById(id));
const [kind, layer, head] = heat.querySelectorAll("select");

export function startText(models, languages) {
  const names = new Map(languages.map(({ code, name }) => [code, name]));
  const latest = new Latest(result, form.querySelector(".error"));
  const model = () => models[form.model.selectedIndex];
  const named = (codes) => [...new Set(codes)].map((code) => [code, names.get(code)]);
  let fields, timer;
  let streamed = false;
  let sentenceOnShow = () => 0;

  function showChoices() {
    const directions = model().preprocessing;
    setOptions(form.source, [["auto", "Detect"], ...named(directions.flatMap((d) => d.sources))]);
    const from = form.source.value;
    const open = directions.filter((each) => from === "auto" || each.sources.includes(from));
    setOptions(form.target, named(open.flatMap((each) => each.targets)));
    const heads = model().heads[kind.value];
    setOptions(layer, meanOrOneOf(heads.length));
    setOptions(head, meanOrOneOf(heads[0]));
  }

  const stream = () => new Call("translate", {}, { ...fields, stream: true });

  async function translate(signal) {
    fields = Object.fromEntries(["q", "source", "target", "model"].map((x) => [x, form[x].value]));
    streamed = false;
    sentenceOnShow = () => 0;
    result.hidden = heat.hidden = true;
    if (!fields.q.trim()) return;
    source.textContent = fields.q;
    target.lang = fields.target;
    target.textContent = warnings.textContent = "";
    for await (const event of stream().events(signal)) {
      if (result.hidden) {
        const code = event.detectedLanguage?.language ?? fields.source;
        document.querySelector("#source-title").textContent = names.get(code);
        document.querySelector("#target-title").textContent = names.get(fields.target);
        result.hidden = false;
      }
      target.append(event.translatedText);
      warnings.append(...(event.warnings ?? []).map((warning) => `${warning}\n`));
    }
    streamed = true;
    await explain(signal);
  }

  async function explain(signal) {
    const query = { kind: kind.value, layer: layer.value, head: head.value };
    const call = new Call("attention/text", query, fields);
    heat.querySelector("pre").textContent = `${stream().curl()}\n\n${call.curl()}`;
    const { translatedText, sentences } = await call.json(signal);
    if (!sentences.length) return;
    const texts = { source: fields.q, target: translatedText };
    sentenceOnShow = showWords(texts, sentences, query.kind, sentenceOnShow());
    heat.hidden = false;
  }

  function start(task, delay = 0) {
    clearTimeout(timer);
    showChoices();
    timer = setTimeout(() => latest.run(task), delay);
  }

  setOptions(form.model, models.map(({ name }) => [name, name]));
  form.model.parentElement.hidden = models.length === 1;
  showChoices();
  form.addEventListener("input", (event) => start(translate, event.target === form.q ? TYPING_PAUSE_MS : 0));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    form.q.value ||= form.q.placeholder;
    start(translate);
  });
  heat.addEventListener("change", () => start(streamed && fields.q === form.q.value ? explain : translate));
}
