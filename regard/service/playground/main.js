// Finds out what the server holds, and shows the page that the address names.

import { Call } from "./api.js";
import { startPictures } from "./pictures.js";
import { startText } from "./text.js";

const RETRY_MS = 2000;
const status = document.querySelector("#status");

async function whenReady(path) {
  try {
    return await new Call(path).json();
  } catch (error) {
    status.textContent = error.message;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    return whenReady(path);
  }
}

function show(pages) {
  const wanted = location.hash.slice(1);
  const current = pages.includes(wanted) ? wanted : pages[0];
  for (const link of document.querySelectorAll("nav a")) {
    const page = link.hash.slice(1);
    link.hidden = !pages.includes(page);
    link.ariaCurrent = page === current ? "page" : null;
    document.querySelector(`#${page}-page`).hidden = page !== current;
  }
}

const [models, languages] = await Promise.all(["models", "languages"].map(whenReady));
status.textContent = "";
// The pictures page shows classes beside their maps, so it needs a model that has both.
const classifiers = models.filter(({ capabilities }) =>
  ["classify", "attention"].every((each) => capabilities.includes(each)),
);
const translators = models.filter((model) => model.task === "translation");
const pages = [classifiers.length && "pictures", translators.length && "text"].filter(Boolean);
if (!pages.length) {
  status.textContent = "No model here has both classes and attention maps. Try them at /docs.";
}
if (classifiers.length) startPictures(classifiers);
if (translators.length) startText(translators, languages);
show(pages);
addEventListener("hashchange", () => show(pages));
