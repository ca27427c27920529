// The pictures page: one card a model, side by side.

import { Call, Latest } from "./api.js";
import { element, meanOrOneOf, percent, setOptions } from "./dom.js";

const CARDS = 2;
const OVERLAY_SIDE = 900;

class Card {
  constructor(models, index) {
    this.root = document.querySelector("#card").content.firstElementChild.cloneNode(true);
    this.models = models;
    this.latest = new Latest(this.root, this.find(".error"));
    [this.chooser, this.layer, this.head, this.plain] = ["model", "layer", "head", "plain"].map(
      (name) => this.find(`[name=${name}]`),
    );
    setOptions(this.chooser, models.map(({ name }) => [name, name]));
    this.chooser.selectedIndex = index;
    for (const radio of this.root.querySelectorAll("[type=radio]")) radio.name = `method-${index}`;
    this.root.addEventListener("change", ({ target }) => {
      if (target === this.chooser) this.#adoptModel();
      if (target === this.plain) this.find(".original").hidden = !this.plain.checked;
      else this.#refresh();
    });
    this.layer.addEventListener("input", () => this.#showControls());
    // A browser cannot show every format that the server reads.
    for (const event of ["load", "error"]) {
      this.find(".original").addEventListener(event, () => (this.plain.disabled = event === "error"));
    }
    this.#adoptModel();
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  get model() {
    return this.models[this.chooser.selectedIndex];
  }

  get method() {
    return this.find("[type=radio]:checked").value;
  }

  show(file) {
    this.file = file;
    this.plain.checked = false;
    this.find(".original").hidden = true;
    setSource(this.find(".original"), file);
    this.#forget();
    this.#refresh();
  }

  #forget() {
    this.classes = this.chosen = null;
    this.find(".answer").hidden = true;
  }

  #adoptModel() {
    const { architecture, precision, device, heads } = this.model;
    const isSwin = architecture === "swin";
    this.root.ariaLabel = this.model.name;
    this.find(".about").textContent = `${isSwin ? "Swin" : "ViT"} · ${precision} · ${device}`;
    this.find(`[value=${isSwin ? "class" : "rollout"}]`).checked = true;
    this.layer.max = heads.raw.length - 1;
    this.layer.value = this.layer.max;
    this.#forget();
  }

  #showControls() {
    this.find(".steps").hidden = this.method !== "raw";
    this.find("output").value = this.layer.value;
    setOptions(this.head, meanOrOneOf(this.model.heads.raw[this.layer.value]));
    for (const [rank, button] of this.root.querySelectorAll(".classes button").entries()) {
      button.ariaPressed = String(this.method === "class" && this.classes?.[rank] === this.chosen);
    }
  }

  #refresh() {
    this.latest.run(async (signal) => {
      const model = this.model.name;
      const classify = new Call("classify", { model }, this.file);
      this.find("pre").textContent = classify.curl();
      if (!this.classes) this.#showClasses(await classify.json(signal));
      this.#showControls();
      const [details, caption] = this.#question();
      const query = { model, method: this.method, ...details, format: "png", size: OVERLAY_SIDE };
      const explain = new Call("attention/image", query, this.file);
      this.find("pre").textContent = `${classify.curl()}\n\n${explain.curl()}`;
      setSource(this.find(".overlay"), await (await explain.send(signal)).blob());
      this.find(".overlay").alt = `The picture under a heat map. ${caption}`;
      this.find(".caption").textContent = `${caption} Yellow is most, and black is least.`;
      this.find(".answer").hidden = false;
    });
  }

  #question() {
    if (this.method === "rollout") {
      return [{}, "How much of each part reaches the answer, whatever the class."];
    }
    if (this.method === "class") {
      return [{ label: this.#labelOf(this.chosen) }, `The evidence for “${this.chosen.label}”.`];
    }
    const [layer, head] = [this.layer.value, this.head.value];
    const heads = head === "" ? "all heads" : `head ${head}`;
    return [{ layer, head }, `The attention that each part gets in layer ${layer}, from ${heads}.`];
  }

  /** The server reads a label as a name first, so a class that is named by a number goes by it. */
  #labelOf({ label, index }) {
    return /^\d+$/.test(label) ? label : index;
  }

  #showClasses(classes) {
    [this.classes, this.chosen] = [classes, classes[0]];
    const items = classes.map((each) => {
      const isValue = this.model.scores === "none";
      const score = isValue ? Number(each.score.toPrecision(4)).toString() : percent(each.score);
      const parts = [each.label, score].map((text) => element("span", {}, text));
      const button = element("button", { type: "button", title: each.label }, ...parts);
      button.style.setProperty("--score", isValue ? "0%" : score);
      button.addEventListener("click", () => {
        this.chosen = each;
        this.find("[value=class]").checked = true;
        this.#refresh();
      });
      return element("li", {}, button);
    });
    this.find(".classes").replaceChildren(...items);
  }
}

function setSource(image, blob) {
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
}

export function startPictures(models) {
  const [drop, input] = ["#drop", "#file"].map((selector) => document.querySelector(selector));
  const cards = models.slice(0, CARDS).map((_, index) => new Card(models, index));

  function take(file) {
    if (!file) return;
    location.hash = "pictures";
    drop.classList.add("filled");
    document.querySelector("#drop-title").textContent = file.name;
    document.querySelector("#drop-hint").textContent = "Drop, paste or pick another.";
    document.querySelector("#cards").replaceChildren(...cards.map((card) => card.root));
    for (const card of cards) card.show(file);
  }

  input.addEventListener("change", () => {
    take(input.files[0]);
    input.value = "";
  });
  addEventListener("paste", ({ target, clipboardData }) => {
    // Text copied from a document often comes with a picture of itself.
    if (!target.closest?.("textarea")) take(clipboardData.files[0]);
  });
  for (const name of ["dragover", "dragleave", "drop"]) {
    addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      drop.classList.toggle("over", name === "dragover");
      if (name === "drop") take(event.dataTransfer.files[0]);
    });
  }
}
