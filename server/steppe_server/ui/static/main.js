// Shows the page that the address names, and follows links without reloading.

import { h } from "./core/dom.js";
import { navigate } from "./core/location.js";
import { View } from "./core/view.js";
import { drawSidebar, identify } from "./parts/sidebar.js";
import { resolve } from "./routes.js";

const main = document.getElementById("main");
let view;

function show() {
  view?.close();
  const { section, page, params } = resolve(location.pathname);
  const root = h("div", { class: "page" });
  main.replaceChildren(root);
  view = new View(root);
  drawSidebar(section);
  page(view, ...params);
}

function followLink(event) {
  const link = event.target.closest("a[href^='/ui/']");
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigate(link.href);
}

function focusFilter(event) {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  main.querySelector("input[type=search]")?.focus();
}

document.addEventListener("click", followLink);
document.addEventListener("keydown", focusFilter);
document.querySelector(".skip").onclick = (event) => {
  event.preventDefault();
  main.focus();
};
addEventListener("popstate", show);
addEventListener("steppe:page", () => {
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("steppe:token", () => {
  identify();
  show();
});
identify();
show();
